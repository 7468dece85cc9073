package regroup

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

const zones = 2

// randomProblem is small enough for every answer to be tried.
func randomProblem(seed uint64) *Problem {
	r := rand.New(rand.NewPCG(seed, 1))
	p := &Problem{Seed: seed, Effort: 30_000}
	for range 3 {
		k := Kind{Size: []int64{1 + r.Int64N(4), 1 + r.Int64N(4)}}
		if r.IntN(4) == 0 {
			k.MaxSkew, k.Spread = 1, make([]int, zones)
		}
		p.Kinds = append(p.Kinds, k)
	}
	bin := func(room int64) Bin {
		b := Bin{Price: float64(2 + r.IntN(9)), Room: []int64{r.Int64N(room), r.Int64N(room)}, Zone: r.IntN(zones)}
		for range p.Kinds {
			b.Takes = append(b.Takes, []int{0, 1, math.MaxInt, math.MaxInt, math.MaxInt}[r.IntN(5)])
		}
		return b
	}
	for range 4 {
		b := bin(10)
		for range 1 + r.IntN(2) {
			kind := r.IntN(len(p.Kinds))
			if b.Tenants, b.Toll = append(b.Tenants, kind), b.Toll+0.25; p.Kinds[kind].Spread != nil {
				p.Kinds[kind].Spread[b.Zone]++
			}
		}
		if r.IntN(5) == 0 {
			b.Toll = math.Inf(1)
		}
		p.Bins = append(p.Bins, b)
	}
	p.Types = []Bin{bin(14), bin(14)}
	return p
}

// judge returns the cost of an answer, which is infinite if it breaks a rule.
func judge(p *Problem, a Answer) (cost float64) {
	homeless := make([]int, len(p.Kinds))
	var left, came [zones][3]int
	for i, b := range p.Bins {
		if !slices.Contains(a.Emptied, i) {
			cost += b.Price
			continue
		}
		cost += b.Toll
		for _, kind := range b.Tenants {
			homeless[kind]++
			left[b.Zone][kind]++
		}
	}
	sound := true
	receive := func(b Bin, kinds []int) {
		room, takes := slices.Clone(b.Room), slices.Clone(b.Takes)
		for _, kind := range kinds {
			room[0], room[1] = room[0]-p.Kinds[kind].Size[0], room[1]-p.Kinds[kind].Size[1]
			homeless[kind]--
			takes[kind]--
			came[b.Zone][kind]++
		}
		sound = sound && slices.Min(room) >= 0 && slices.Min(takes) >= 0
	}
	for _, in := range a.Filled {
		receive(p.Bins[in.Bin], in.Kinds)
		sound = sound && !slices.Contains(a.Emptied, in.Bin)
	}
	for _, in := range a.Bought {
		receive(p.Types[in.Bin], in.Kinds)
		cost += p.Types[in.Bin].Price
	}
	for kind, k := range p.Kinds {
		sound = sound && homeless[kind] == 0
		for zone := range k.Spread {
			has := func(zone int) int { return k.Spread[zone] - left[zone][kind] + came[zone][kind] }
			sound = sound && (came[zone][kind] == 0 || has(zone)-has(1-zone) <= k.MaxSkew)
		}
	}
	if !sound {
		return math.Inf(1)
	}
	return cost
}

// cheapest tries every answer that empties up to two bins and buys each type at most once.
func cheapest(p *Problem) float64 {
	best := judge(p, Answer{})
	var place func(emptied, things []int, intakes []Intake)
	place = func(emptied, things []int, intakes []Intake) {
		if len(things) == 0 {
			used := func(some []Intake) []Intake {
				return slices.DeleteFunc(slices.Clone(some), func(in Intake) bool { return len(in.Kinds) == 0 })
			}
			best = min(best, judge(p, Answer{emptied, used(intakes[:len(p.Bins)]), used(intakes[len(p.Bins):])}))
			return
		}
		for i := range intakes {
			if before := intakes[i].Kinds; !slices.Contains(emptied, i) {
				intakes[i].Kinds = append(before, things[0])
				place(emptied, things[1:], intakes)
				intakes[i].Kinds = before
			}
		}
	}
	intakes := []Intake{{Bin: 0}, {Bin: 1}, {Bin: 2}, {Bin: 3}, {Bin: 0}, {Bin: 1}}
	for i, b := range p.Bins {
		place([]int{i}, b.Tenants, intakes)
		for j, other := range p.Bins[:i] {
			place([]int{j, i}, slices.Concat(b.Tenants, other.Tenants), intakes)
		}
	}
	return best
}

func TestAnswersAreSoundAndRarelyBeaten(t *testing.T) {
	const problems = 150
	saving, beaten := 0, 0
	for seed := range uint64(problems) {
		p := randomProblem(seed)
		a := Solve(p)
		cost, before := judge(p, a), judge(p, Answer{})
		if cost > before {
			t.Errorf("seed %d: %+v costs %v, and doing nothing %v", seed, a, cost, before)
		}
		if seed%10 == 0 && !reflect.DeepEqual(a, Solve(randomProblem(seed))) {
			t.Errorf("seed %d: a second search gave another answer", seed)
		}
		if cost < before {
			saving++
		}
		if cost > cheapest(p) {
			beaten++
		}
	}
	if saving < problems*3/4 || beaten > problems/50 {
		t.Errorf("%d answers of %d save anything, and %d are beaten", saving, problems, beaten)
	}
}

func TestWhatIsBoughtIsPaidForByOneMove(t *testing.T) {
	for atOnce, want := range map[int]int{0: 3, 2: 0, 3: 3} {
		full := Bin{Price: 4, Room: []int64{0}, Takes: []int{math.MaxInt}, Tenants: []int{0}}
		p := &Problem{
			Kinds: []Kind{{Size: []int64{1}}}, Bins: []Bin{full, full, full}, AtOnce: atOnce, Effort: 10_000,
			Types: []Bin{{Price: 9, Room: []int64{3}, Takes: []int{math.MaxInt}}},
		}
		if got := len(Solve(p).Emptied); got != want {
			t.Errorf("with %d at once, %d bins are emptied, want %d", atOnce, got, want)
		}
	}
}

func TestNoBins(t *testing.T) {
	if a := Solve(&Problem{Effort: 100}); !reflect.DeepEqual(a, Answer{}) {
		t.Errorf("got %+v", a)
	}
}
