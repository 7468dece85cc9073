package pack

import (
	"math"
	"math/rand/v2"
	"slices"
)

// solver searches for a cheap packing of an instance.
type solver struct {
	*instance
	// budgets are those of the search under way: beside narrows them for a while. They are never written to.
	budgets []float64
	below   float64
	gaveUp  bool

	// shortlist is the types that the greedy search tries, each with the ratio that it promises, best first.
	shortlist []offer
	// pacing is the conflict set that needs the most bins.
	pacing conflictSet
	// capsDecide says that caps, more than sizes, decide how many bins the demand last appraised needs.
	capsDecide, splitInVain bool

	// left is how many of each item are still to be packed. bin reads value and left, so neither slice is ever replaced.
	value values
	left  []int
	bin   openBin
	// work counts the steps taken, each about one look at one item.
	work   int
	random *rand.Rand
}

func newSolver(in *instance, budgets []float64, below float64, seed uint64) *solver {
	s := &solver{
		instance: in, budgets: budgets, below: below,
		value: make(values, len(in.items)), left: make([]int, len(in.items)), random: rand.New(rand.NewPCG(1+seed, 2)),
	}
	s.bin = openBin{
		items: in.items, value: s.value, left: s.left, work: &s.work,
		place: make([]int32, len(in.items)), counters: make([]counter, in.counters),
	}
	return s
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

// values says what each item is taken to be worth.
type values []float64

func (v values) of(takes []Take) float64 {
	worth := 0.0
	for _, take := range takes {
		worth += v[take.Item] * float64(take.Count)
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

// solve packs the demand within s.budgets, which it leaves as it found them.
func (s *solver) solve(demand []Take) packing {
	if exact, ok := s.enumerate(demand); ok {
		return exact
	}
	if len(demand) > mostItems {
		return s.inParts(demand, mostItems)
	}
	effort := effort(demand)
	floor := s.appraise(demand)
	if s.below > 0 && floor >= s.below {
		s.gaveUp = true
		return s.leave(packing{}, demand)
	}
	until := s.work + effort/4
	best := s.greedy(demand, math.Inf(1))
	if len(best.left) == 0 && thingsPerBin(demand, best.bins) >= fineGrained && best.cost <= floor*(1+closeEnoughIfFine) {
		return best
	}
	best = s.correct(demand, best, floor, until)
	if best.cost > floor*(1+closeEnough) && len(best.left) == 0 {
		best, floor = s.byColumns(demand, best, floor, s.work+effort)
	}
	return s.polish(best, floor, s.work+max(effort/6, min(effort, 50_000)))
}

// effort is the work that a demand deserves. It grows with the bill, for which the count of things stands in.
func effort(demand []Take) int {
	n := things(demand)
	return min(n*(2000+n*20), 1_000_000+n*1000, 20_000_000)
}

// stretch looks for a packing that leaves less, by charging bins for the budgets that ran out.
// The charge falls while everything is packed, so that no more is paid for thrift than it takes.
func (s *solver) stretch(demand []Take, best packing) packing {
	remaining := s.after(best.bins)
	strain := make([]float64, len(s.types))
	for b, budget := range s.budgets {
		spent := slices.ContainsFunc(s.types, func(t binType) bool { return t.draw(b) > remaining[b] })
		for i := range s.types {
			if spent && budget > 0 {
				strain[i] += s.types[i].draw(b) / budget
			}
		}
	}
	reprice := func(charge float64) {
		for i := range s.types {
			s.types[i].price = s.types[i].listed + charge*strain[i]
		}
		s.sortTypes()
	}
	charge := 64 * (best.cost + best.lost)
	for range 5 {
		reprice(charge)
		tried := s.solve(demand)
		reprice(0)
		tried = s.leave(s.rightSize(tried.bins), tried.left)
		if tried.beats(best) {
			best = tried
		}
		if len(tried.left) > 0 {
			break
		}
		charge /= 6
	}
	return best
}
