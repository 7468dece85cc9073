package pack

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// vector holds the four scarcest dimensions, which guide the search. Any others only constrain it.
// Whole amounts up to 2^53 are exact in a float64.
type vector struct{ a, b, c, d float64 }

func (v vector) within(w vector) bool { return v.a <= w.a && v.b <= w.b && v.c <= w.c && v.d <= w.d }
func (v vector) dot(w vector) float64 { return v.a*w.a + v.b*w.b + v.c*w.c + v.d*w.d }
func (v vector) array() [4]float64    { return [4]float64{v.a, v.b, v.c, v.d} }

func (v vector) plus(w vector, n float64) vector {
	return vector{v.a + n*w.a, v.b + n*w.b, v.c + n*w.c, v.d + n*w.d}
}

func (v vector) inverse() vector {
	return vector{1 / (v.a + tiny), 1 / (v.b + tiny), 1 / (v.c + tiny), 1 / (v.d + tiny)}
}

// peak is the largest of v's products with w.
func (v vector) peak(w vector) float64 {
	return larger(larger(v.a*w.a, v.b*w.b), larger(v.c*w.c, v.d*w.d))
}

// larger is max without its care for NaN and signed zeros, which the inner loops cannot afford.
func larger(x, y float64) float64 {
	if x > y {
		return x
	}
	return y
}

// amount is a size or a capacity.
type amount struct {
	vector
	more []float64
}

func (a *amount) fits(capacity *amount) bool {
	if !a.within(capacity.vector) {
		return false
	}
	for d, size := range a.more {
		if size > capacity.more[d] {
			return false
		}
	}
	return true
}

func (a *amount) add(other *amount, n int) {
	a.vector = a.plus(other.vector, float64(n))
	for d, size := range other.more {
		a.more[d] += size * float64(n)
	}
}

func (a *amount) at(d int) float64 {
	if d < 4 {
		return a.array()[d]
	}
	return a.more[d-4]
}

type item struct {
	amount
	*Item
	// intricate items have more to check than their vector.
	intricate bool
	// share is the least that the item could cost, were bins divisible and filled with nothing else.
	share float64
	best  *binType
	// holders has a bit for each type that can hold the item.
	holders []uint64
}

type binType struct {
	amount
	*Type
	source   int
	scarcity vector
	// listed is the price, raised a little so that the smaller of two free bins wins. price is what
	// the search goes by, and may include a charge.
	listed, price float64
	// admits is by Item.Filter.
	admits []bool
}

func (t *binType) draw(budget int) float64 {
	for _, d := range t.Draws {
		if d.Budget == budget {
			return d.Amount
		}
	}
	return 0
}

func (t *binType) holds(it *item) bool { return t.admits[it.Filter] && it.fits(&t.amount) }

// affords is how many bins of the type the budgets allow.
func (t *binType) affords(budgets []float64) int {
	most := math.MaxInt32
	for _, d := range t.Draws {
		if n := budgets[d.Budget]/d.Amount + tiny; d.Amount > 0 && n < float64(most) {
			most = max(int(n), 0)
		}
	}
	return most
}

func (t *binType) spend(budgets []float64, n int) {
	for _, d := range t.Draws {
		budgets[d.Budget] -= d.Amount * float64(n)
	}
}

type solver struct {
	items   []item
	types   []binType
	byPrice []int
	// shortlist is the types that the greedy search tries, each with the ratio that it promises, best first.
	shortlist []offer
	dims      int
	budgets   []float64
	below     float64
	gaveUp    bool
	// pace is the crowd that needs the most bins.
	pace crowd
	// crowded says that caps, more than sizes, decide how many bins the demand last appraised needs.
	crowded, splitInVain bool

	// value is what each item is taken to be worth, and left how many of it are still to be packed.
	value []float64
	left  []int
	bin   openBin
	// work counts the steps taken, each about one look at one item.
	work   int
	random *rand.Rand
}

func newSolver(p *Problem) *solver {
	s := compile(p)
	s.setTypes(s.useful())
	return s
}

// setTypes settles the types, and works out which hold each item and which does so most cheaply.
func (s *solver) setTypes(types []binType) {
	s.types = types
	s.sortTypes()
	for i := range s.types {
		s.types[i].scarcity = s.types[i].inverse()
	}
	words := (len(s.types) + 63) / 64
	holders := make([]uint64, words*len(s.items))
	for j := range s.items {
		it := &s.items[j]
		it.share = math.Inf(1)
		it.holders = holders[j*words : (j+1)*words]
		for i := range s.types {
			if t := &s.types[i]; t.admits[it.Filter] && it.within(t.vector) && (it.more == nil || it.fits(&t.amount)) {
				it.holders[i/64] |= 1 << (i % 64)
				if share := t.price * (it.peak(t.scarcity) + tiny); share < it.share {
					it.share = share
					it.best = t
				}
			}
		}
	}
}

func compile(p *Problem) *solver {
	s := &solver{
		items: make([]item, len(p.Items)), types: make([]binType, 0, len(p.Types)),
		value: make([]float64, len(p.Items)), left: make([]int, len(p.Items)),
		budgets: p.Budgets, below: p.Below, random: rand.New(rand.NewPCG(1, 2)),
	}
	dims, total := scarcest(p)
	s.dims = len(dims)
	// No bin can use more than all the items together, and saying so lets more types dominate others.
	convert := func(amounts []int64) amount {
		var a amount
		var first [4]float64
		for i, d := range dims {
			if x := min(float64(max(amounts[d], 0)), total[d]); i < 4 {
				first[i] = x
			} else {
				a.more = append(a.more, x)
			}
		}
		a.vector = vector{first[0], first[1], first[2], first[3]}
		return a
	}
	counters := 0
	for i := range p.Items {
		it := &p.Items[i]
		s.items[i] = item{amount: convert(it.Size), Item: it, intricate: len(it.Marks)+len(it.Caps) > 0 || s.dims > 4}
		for _, counter := range it.Marks {
			counters = max(counters, counter+1)
		}
		for _, c := range it.Caps {
			counters = max(counters, c.Counter+1)
		}
	}
	s.bin = openBin{place: make([]int32, len(p.Items)), counters: make([]counter, counters)}
	var admits [][]bool
	for i := range p.Types {
		t := &p.Types[i]
		for len(admits) <= t.Profile {
			admits = append(admits, nil)
		}
		if admits[t.Profile] == nil {
			admits[t.Profile] = make([]bool, len(p.Admits))
			for filter := range p.Admits {
				admits[t.Profile][filter] = p.Admits[filter][t.Profile]
			}
		}
		price := max(t.Price, 1e-7*(1+math.Log1p(float64(max(t.Capacity[0], 0)))))
		s.types = append(s.types, binType{amount: convert(t.Capacity), Type: t, source: i, listed: price, price: price, admits: admits[t.Profile]})
	}
	return s
}

// scarcest lists the dimensions that any item asks for, those that would fill the most bins first,
// and the total asked of each.
func scarcest(p *Problem) (dims []int, total []float64) {
	if len(p.Items) == 0 {
		return nil, nil
	}
	total = make([]float64, len(p.Items[0].Size))
	for _, it := range p.Items {
		for d, size := range it.Size {
			total[d] += float64(size) * float64(it.Count)
		}
	}
	pressure := make([]float64, len(total))
	for d := range total {
		if total[d] == 0 {
			continue
		}
		dims = append(dims, d)
		for _, t := range p.Types {
			pressure[d] += total[d] / float64(max(t.Capacity[d], 1))
		}
	}
	slices.SortStableFunc(dims, func(a, b int) int { return cmp.Compare(pressure[b], pressure[a]) })
	return dims, total
}

// useful leaves out the types that hold nothing, or that another matches in every way for no more money.
func (s *solver) useful() []binType {
	s.sortTypes()
	kept := make([]binType, 0, min(len(s.types), 64))
	for _, i := range s.byPrice {
		t := &s.types[i]
		useless := t.affords(s.budgets) == 0 || s.below > 0 && t.Price >= s.below
		for k := len(kept) - 1; k >= 0 && !useless; k-- {
			useless = t.within(kept[k].vector) && kept[k].dominates(t)
		}
		for j := 0; j < len(s.items) && !useless; j++ {
			if t.holds(&s.items[j]) {
				kept = append(kept, *t)
				break
			}
		}
	}
	return kept
}

func (t *binType) dominates(other *binType) bool {
	if !other.fits(&t.amount) {
		return false
	}
	for filter, admitted := range other.admits {
		if admitted && !t.admits[filter] {
			return false
		}
	}
	return !slices.ContainsFunc(t.Draws, func(d Draw) bool { return other.draw(d.Budget) == 0 })
}

func (s *solver) sortTypes() {
	s.byPrice = s.byPrice[:0]
	for i := range s.types {
		s.byPrice = append(s.byPrice, i)
	}
	slices.SortFunc(s.byPrice, func(a, b int) int {
		if x, y := s.types[a].price, s.types[b].price; x != y {
			return cmp.Compare(x, y)
		}
		return a - b
	})
}

// packable is the demand that some type can hold.
func (s *solver) packable() []Take {
	var demand []Take
	for i := range s.items {
		it := &s.items[i]
		selfDefeating := slices.ContainsFunc(it.Caps, func(c Cap) bool {
			return c.Most < 0 || c.Most == 0 && slices.Contains(it.Marks, c.Counter)
		})
		if it.Count > 0 && !math.IsInf(it.share, 1) && !selfDefeating {
			demand = append(demand, Take{i, it.Count})
		}
	}
	return demand
}

// after returns the budgets that remain once the bins are bought.
func (s *solver) after(bins []Bin) []float64 {
	budgets := slices.Clone(s.budgets)
	for _, b := range bins {
		s.types[b.Type].spend(budgets, b.Count)
	}
	return budgets
}

// beside runs a search with the budgets that the bins leave.
func (s *solver) beside(bins []Bin, search func() packing) packing {
	whole := s.budgets
	defer func() { s.budgets = whole }()
	s.budgets = s.after(bins)
	return search()
}

func (s *solver) leave(p packing, left []Take) packing {
	p.left = left
	p.lost = 0
	for _, d := range left {
		p.lost += s.items[d.Item].share * float64(d.Count)
	}
	return p
}

func (s *solver) priced(bins []Bin) packing {
	p := packing{bins: bins}
	for _, b := range bins {
		p.cost += s.types[b.Type].price * float64(b.Count)
	}
	return p
}

func (s *solver) worth(takes []Take) float64 {
	worth := 0.0
	for _, take := range takes {
		worth += s.value[take.Item] * float64(take.Count)
	}
	return worth
}

// contents adds up what the bins hold, by item.
func contents(bins []Bin) []Take {
	var all []Take
	for _, b := range bins {
		for _, take := range b.Takes {
			all = append(all, Take{take.Item, take.Count * b.Count})
		}
	}
	slices.SortFunc(all, func(a, b Take) int { return a.Item - b.Item })
	merged := all[:0]
	for _, take := range all {
		if last := len(merged) - 1; last >= 0 && merged[last].Item == take.Item {
			merged[last].Count += take.Count
		} else {
			merged = append(merged, take)
		}
	}
	return merged
}

// cheapest returns the cheapest type under a price that holds the takes and that the budgets
// allow, or -1. It does not look at caps.
func (s *solver) cheapest(takes []Take, under float64, budgets []float64) int {
	load := amount{more: make([]float64, max(s.dims-4, 0))}
	for _, take := range takes {
		load.add(&s.items[take.Item].amount, take.Count)
	}
	s.work += len(takes)
	for _, i := range s.byPrice {
		t := &s.types[i]
		if t.price >= under {
			break
		}
		s.work++
		if load.within(t.vector) && load.fits(&t.amount) && t.affords(budgets) > 0 &&
			!slices.ContainsFunc(takes, func(take Take) bool { return !t.admits[s.items[take.Item].Filter] }) {
			return i
		}
	}
	return -1
}

// rightSize gives each bin the cheapest type that holds its contents.
func (s *solver) rightSize(bins []Bin) packing {
	budgets := s.after(bins)
	for i := range bins {
		b := &bins[i]
		s.types[b.Type].spend(budgets, -b.Count)
		if t := s.cheapest(b.Takes, s.types[b.Type].price, budgets); t >= 0 && s.types[t].affords(budgets) >= b.Count {
			b.Type = t
		}
		s.types[b.Type].spend(budgets, b.Count)
	}
	return s.priced(bins)
}
