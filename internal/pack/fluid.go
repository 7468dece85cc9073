package pack

import (
	"cmp"
	"slices"
)

// fluid is the relaxation in which items can be divided at will: a family of like items needs so much of each
// dimension, from bins that could hold one of them. Its cheapest answer is a lower bound, and the
// prices of its rows say what each item is worth.
type fluid struct {
	*instance
	// work counts the steps that solve has taken.
	work      int
	things    int
	families  []family
	conflicts []conflictSet
	// serves says, by type, which families it can hold: one bit each.
	serves []uint64
	// needs is by row: first each family's dimensions, then the conflict sets. Rows are scaled to need 1.
	needs []float64
	rows  [][]int
}

type family struct {
	members []Take
	// rows is by dimension; -1 where the family needs none.
	rows []int
}

// conflictSet is the items that raise a counter which they also cap. They need a number of bins, however small they are.
type conflictSet struct {
	members      []Take
	things, most int
	families     uint64
}

const (
	mostConflictSets = 6
	// conflictBonus makes a bin the better buy for holding things of a conflict set.
	conflictBonus = 0.1
)

func newFluid(in *instance, demand []Take, mostFamilies int) *fluid {
	f := &fluid{instance: in, rows: make([][]int, in.dims)}
	familyOf := f.gather(demand, mostFamilies)
	for i := range f.families {
		fam := &f.families[i]
		for d := range in.dims {
			need := 0.0
			for _, m := range fam.members {
				need += in.items[m.Item].at(d) * float64(m.Count)
			}
			fam.rows = append(fam.rows, -1)
			if need > 0 {
				fam.rows[d] = len(f.needs)
				f.rows[d] = append(f.rows[d], i)
				f.needs = append(f.needs, need)
			}
		}
	}
	conflicts := make([]conflictSet, in.counters)
	for i, d := range demand {
		f.things += d.Count
		it := &in.items[d.Item]
		for k, c := range it.Caps {
			again := slices.ContainsFunc(it.Caps[:k], func(other Cap) bool { return other.Counter == c.Counter })
			if set := &conflicts[c.Counter]; !again && slices.Contains(it.Marks, c.Counter) {
				set.members = append(set.members, d)
				set.things += d.Count
				set.most = max(set.most, c.Most, 1)
				set.families |= 1 << familyOf[i]
			}
		}
	}
	conflicts = slices.DeleteFunc(conflicts, func(c conflictSet) bool { return c.things <= c.most })
	slices.SortStableFunc(conflicts, func(a, b conflictSet) int { return cmp.Compare(b.things*a.most, a.things*b.most) })
	f.conflicts = conflicts[:min(len(conflicts), mostConflictSets)]
	for _, c := range f.conflicts {
		f.needs = append(f.needs, float64((c.things+c.most-1)/c.most))
	}
	return f
}

// supply is the most that one bin of a type can be worth at the given prices, with the rows it
// supplies then. Each dimension goes to the families that pay most for it; f.rows is in that order.
func (f *fluid) supply(typ int, prices []float64, entries []entry) (float64, []entry) {
	worth := 0.0
	serves := f.serves[typ]
	for d, families := range f.rows {
		free := f.types[typ].at(d)
		for _, k := range families {
			if free <= 0 {
				break
			}
			if serves>>k&1 == 0 {
				continue
			}
			row := f.families[k].rows[d]
			given := f.needs[row]
			if free < given {
				given = free
			}
			free -= given
			share := given / f.needs[row]
			worth += prices[row] * share
			entries = append(entries, entry{row, share})
		}
	}
	for k, c := range f.conflicts {
		if row := len(f.needs) - len(f.conflicts) + k; serves&c.families != 0 {
			worth += prices[row] / f.needs[row]
			entries = append(entries, entry{row, 1 / f.needs[row]})
		}
	}
	return worth, entries
}

// solve returns a lower bound and the prices that prove it. The bound does not rest on the simplex
// method being right: at any prices, the items are worth their sum, and each bin bought can beat
// its price only by so much. With stocks, all the types that have one share a single row, on which
// a column is one choice of which to buy.
func (f *fluid) solve(price func(*binType) float64, stocks bool) (bound float64, best []float64) {
	rows := len(f.needs)
	needs := make([]float64, rows+1)
	outright := make([]float64, rows+1)
	dearest := tiny
	for i := range f.types {
		dearest = max(dearest, price(&f.types[i]))
	}
	for r := range needs {
		needs[r] = 1
		outright[r] = 2 * dearest * float64(f.things)
	}
	needs[rows] = -1
	lp := newProgram(needs, outright)
	prices := make([]float64, rows)
	best = make([]float64, rows)
	for range 40 + 4*rows {
		total := 0.0
		for r := range prices {
			prices[r] = max(lp.duals[r], 0)
			total += prices[r]
		}
		before := len(lp.columns)
		overpriced, gain := f.generate(lp, prices, price, stocks)
		if proven := (total - gain) / overpriced; proven > bound {
			bound = proven
			for r := range best {
				best[r] = prices[r] / overpriced
			}
		}
		if len(lp.columns) == before || bound >= lp.cost()*(1-5e-4) {
			break
		}
		f.work += lp.optimise()
	}
	return bound, best
}

// sortRows puts first, for each dimension, the families that pay most for it.
func (f *fluid) sortRows(prices []float64) {
	for d, families := range f.rows {
		rate := func(k int) float64 { row := f.families[k].rows[d]; return prices[row] / f.needs[row] }
		slices.SortStableFunc(families, func(a, b int) int { return cmp.Compare(rate(b), rate(a)) })
	}
}

// generate adds the columns that beat their price by most. It returns the highest ratio of worth to
// price among types without a stock, at least 1, and all that could be gained from the other types.
func (f *fluid) generate(lp *program, prices []float64, price func(*binType) float64, stocks bool) (overpriced, gain float64) {
	f.sortRows(prices)
	var bargains []offer
	var entries []entry
	stocked := make([]float64, len(prices))
	cost := 0.0
	for i := range f.types {
		t := &f.types[i]
		var worth float64
		worth, entries = f.supply(i, prices, entries[:0])
		f.work += 4 + len(entries)
		switch p := price(t); {
		case worth <= p:
		case stocks && t.Stock > 0 || p <= 0:
			// No packing needs more bins than there are things.
			n := float64(f.things)
			if t.Stock > 0 {
				n = float64(min(t.Stock, f.things))
			}
			gain += n * (worth - p)
			cost += n * p
			for _, e := range entries {
				stocked[e.row] += n * e.amount
			}
		default:
			bargains = f.keepBest(bargains, offer{i, worth / p})
		}
	}
	overpriced = 1
	slices.SortStableFunc(bargains, func(a, b offer) int { return cmp.Compare(b.ratio, a.ratio) })
	for _, o := range bargains[:min(len(bargains), 2+len(f.families))] {
		overpriced = max(overpriced, o.ratio)
		if o.ratio > 1+1e-6 {
			_, entries = f.supply(o.typ, prices, entries[:0])
			lp.columns = append(lp.columns, column{price(&f.types[o.typ]), slices.Clone(entries)})
		}
	}
	if limit := len(prices); gain > lp.duals[limit]*(1+1e-6)+tiny {
		choice := column{cost, []entry{{limit, -1}}}
		for row, amount := range stocked {
			choice.entries = append(choice.entries, entry{row, amount})
		}
		lp.columns = append(lp.columns, choice)
	}
	return overpriced, gain
}

// keepBest adds a bargain to a list that has only the best of the types which serve the same families.
func (f *fluid) keepBest(bargains []offer, o offer) []offer {
	at := slices.IndexFunc(bargains, func(other offer) bool { return f.serves[other.typ] == f.serves[o.typ] })
	if at < 0 {
		return append(bargains, o)
	}
	if o.ratio > bargains[at].ratio {
		bargains[at] = o
	}
	return bargains
}

// appraise gives each item of the demand a value, and returns a lower bound on the cost of packing it.
func (s *solver) appraise(demand []Take) float64 {
	f := newFluid(s.instance, demand, min(8, 1+len(demand)/3))
	bound, prices := f.solve(func(t *binType) float64 { return t.price }, false)
	s.work += f.work
	for _, fam := range f.families {
		for _, m := range fam.members {
			it := &s.items[m.Item]
			value := 0.0
			for d, row := range fam.rows {
				if row >= 0 {
					value += prices[row] * it.at(d) / f.needs[row]
				}
			}
			// The share keeps an item that rides free in the fluid from being worth nothing.
			s.value[m.Item] = 0.95*value + 0.05*it.share
		}
	}
	for k, c := range f.conflicts {
		for _, m := range c.members {
			s.value[m.Item] += prices[len(prices)-len(f.conflicts)+k] / float64(c.things)
			s.value[m.Item] *= 1 + conflictBonus
		}
	}
	s.pacing = conflictSet{}
	s.capsDecide = false
	if len(f.conflicts) > 0 {
		s.pacing = f.conflicts[0]
		s.capsDecide = s.pacing.things*10 > f.things*s.pacing.most
	}
	for _, d := range demand {
		s.left[d.Item] = d.Count
	}
	even := s.evenPart(bound)
	f.sortRows(prices)
	promises := make([]offer, len(s.types))
	var entries []entry
	for i := range s.types {
		t := &s.types[i]
		worth := 0.0
		worth, entries = f.supply(i, prices, entries[:0])
		promises[i] = offer{i, worth / paced(t.price, even) * optimism}
	}
	s.rank(promises)
	return bound
}
