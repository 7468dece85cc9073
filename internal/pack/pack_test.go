package pack

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// randomProblem has items of up to most things each, two filters, two counters and, now and then, six dimensions.
func randomProblem(r *rand.Rand, items, most int) *Problem {
	dims := []int{2, 3, 6}[r.IntN(3)]
	amounts := func(least, spread int) []int64 {
		a := make([]int64, dims)
		for d := range a {
			a[d] = int64(least + r.IntN(spread))
		}
		return a
	}
	p := &Problem{Admits: [][]bool{{true, true}, {true, false}}}
	for range items {
		it := Item{Size: amounts(0, 9), Count: 1 + r.IntN(most), Filter: r.IntN(2)}
		if r.IntN(4) == 0 {
			it.Marks = []int{r.IntN(2)}
		}
		if r.IntN(4) == 0 {
			it.Caps = []Cap{{r.IntN(2), 1 + r.IntN(2)}}
		}
		p.Items = append(p.Items, it)
	}
	for i := range 2 + r.IntN(5) {
		t := Type{Capacity: amounts(2, 24), Profile: r.IntN(2)}
		if i == 0 {
			t = Type{Capacity: amounts(8, 10)}
		}
		t.Price = float64(t.Capacity[0]+t.Capacity[1]) * (0.7 + 0.6*r.Float64())
		p.Types = append(p.Types, t)
	}
	return p
}

// holds is the definition of a sound bin.
func holds(p *Problem, t Type, things []int) bool {
	free := slices.Clone(t.Capacity)
	counters := map[int]int{}
	for _, i := range things {
		for d, size := range p.Items[i].Size {
			free[d] -= size
		}
		for _, c := range p.Items[i].Marks {
			counters[c]++
		}
	}
	return slices.Min(free) >= 0 && !slices.ContainsFunc(things, func(i int) bool {
		it := p.Items[i]
		return !p.Admits[it.Filter][t.Profile] || slices.ContainsFunc(it.Caps, func(c Cap) bool { return counters[c.Counter] > c.Most })
	})
}

// audit checks every bin and budget, and returns the cost and how many things are not packed.
func audit(t *testing.T, p *Problem, bins []Bin) (cost float64, left int) {
	t.Helper()
	taken := make([]int, len(p.Items))
	budgets := slices.Clone(p.Budgets)
	for _, b := range bins {
		var things []int
		for _, take := range b.Takes {
			things = append(things, slices.Repeat([]int{take.Item}, take.Count)...)
			taken[take.Item] += take.Count * b.Count
		}
		if b.Count <= 0 || len(things) == 0 || !holds(p, p.Types[b.Type], things) {
			t.Fatalf("bin %+v is not sound", b)
		}
		cost += p.Types[b.Type].Price * float64(b.Count)
		for _, d := range p.Types[b.Type].Draws {
			budgets[d.Budget] -= d.Amount * float64(b.Count)
			if budgets[d.Budget] < -1e-6 {
				t.Fatalf("budget %d is overdrawn", d.Budget)
			}
		}
	}
	for i, it := range p.Items {
		if taken[i] > it.Count {
			t.Fatalf("item %d is packed %d times, of %d", i, taken[i], it.Count)
		}
		left += it.Count - taken[i]
	}
	return cost, left
}

// bruteForce tries every subset of the things in every type of bin, within the stocks.
func bruteForce(p *Problem) float64 {
	var things []int
	for i, it := range p.Items {
		things = append(things, slices.Repeat([]int{i}, it.Count)...)
	}
	best := slices.Repeat([]float64{math.Inf(1)}, 1<<len(things))
	best[0] = 0
	for _, t := range p.Types {
		fits := make([]bool, len(best))
		for set := range fits {
			var some []int
			for k, i := range things {
				if set>>k&1 == 1 {
					some = append(some, i)
				}
			}
			fits[set] = holds(p, t, some)
		}
		for range max(t.Stock, 1) {
			from := best
			if t.Stock > 0 {
				from = slices.Clone(best)
			}
			for set := range best {
				for part := set; part > 0; part = (part - 1) & set {
					if fits[part] {
						best[set] = min(best[set], from[set^part]+t.Price)
					}
				}
			}
		}
	}
	return best[len(best)-1]
}

func TestSolveAndBoundAgainstBruteForce(t *testing.T) {
	var paid, least, proved float64
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 1))
		p := randomProblem(r, 1+int(seed%9), max(1, 9/(1+int(seed%9))))
		cost, left := audit(t, p, Solve(p))
		optimum := bruteForce(p)
		bound := Bound(p, math.Inf(1))
		if left > 0 || bound > optimum || cost < optimum-1e-6 || cost > optimum*1.1 {
			t.Fatalf("seed %d: cost %v with %d left, optimum %v, bound %v", seed, cost, left, optimum, bound)
		}
		paid += cost
		least += optimum
		proved += bound
	}
	if paid > least*1.005 || proved < least*0.85 {
		t.Errorf("in all, packings cost %v and bounds are %v, where the optimum is %v", paid, proved, least)
	}
}

func TestBoundHoldsWithStocksAndFreeBins(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 2))
		p := randomProblem(r, 1+r.IntN(3), 2)
		for i := 1; i < len(p.Types); i++ {
			p.Types[i].Stock = r.IntN(3)
			p.Types[i].Price *= []float64{0, 0.2, 1}[r.IntN(3)]
		}
		if bound, optimum := Bound(p, math.Inf(1)), bruteForce(p); bound > optimum || bound < 0 || math.IsNaN(bound) {
			t.Fatalf("seed %d: bound %v, optimum %v", seed, bound, optimum)
		}
	}
}

func TestLargerProblemsAreSoundAndNearTheirBound(t *testing.T) {
	for _, size := range []struct{ items, most int }{{12, 8}, {30, 200}, {200, 10}, {900, 3}} {
		t.Run(fmt.Sprint(size.items), func(t *testing.T) {
			p := randomProblem(rand.New(rand.NewPCG(uint64(size.items), 3)), size.items, size.most)
			bins := Solve(p)
			cost, left := audit(t, p, bins)
			if bound := Bound(p, cost*0.9); left > 0 || bound > cost || bound < cost*0.7 {
				t.Errorf("cost %v with %d left, bound %v", cost, left, bound)
			}
			if size.items < 100 && !reflect.DeepEqual(bins, Solve(p)) {
				t.Error("a second run gave another answer")
			}
		})
	}
}

func TestBudgetsAreKept(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 4))
		p := randomProblem(r, 1+r.IntN(8), 6)
		p.Budgets = []float64{float64(r.IntN(12)), float64(r.IntN(200)), 2}
		for i := range p.Types {
			p.Types[i].Draws = []Draw{{0, 1}, {1, float64(p.Types[i].Capacity[0])}, {2, 1}}[:2+i%2]
		}
		audit(t, p, Solve(p))
	}
}

func TestATightBudgetBuysLargerBins(t *testing.T) {
	p := &Problem{
		Items: []Item{{Size: []int64{1}, Count: 200}},
		Types: []Type{
			{Capacity: []int64{10}, Price: 10, Draws: []Draw{{0, 1}}},
			{Capacity: []int64{50}, Price: 60, Draws: []Draw{{0, 1}}},
		},
		Admits: [][]bool{{true}}, Budgets: []float64{4},
	}
	if cost, left := audit(t, p, Solve(p)); cost != 240 || left != 0 {
		t.Errorf("cost %v with %d left, want 240 and none", cost, left)
	}
}

func TestWholeBinsTightenTheBound(t *testing.T) {
	p := &Problem{Items: []Item{{Size: []int64{6}, Count: 1000}}, Types: []Type{{Capacity: []int64{10}, Price: 1}}, Admits: [][]bool{{true}}}
	if quick, tight := Bound(p, 0), Bound(p, 1000); math.Abs(quick-600) > 1 || tight < 990 || tight > 1000 {
		t.Errorf("the quick bound is %v and the tight one %v, want 600 and about 1000", quick, tight)
	}
}

func TestTheSeedDecidesTheSearch(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	for range 100 {
		// With few of each item, the search has more left to try at random.
		p := randomProblem(r, 40, 3)
		first := Solve(p)
		if !reflect.DeepEqual(first, Solve(p)) {
			t.Fatal("one seed gave two packings")
		}
		p.Seed = 1
		if !reflect.DeepEqual(first, Solve(p)) {
			return
		}
	}
	t.Error("another seed changed no packing")
}
