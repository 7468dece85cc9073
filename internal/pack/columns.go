package pack

import (
	"cmp"
	"math"
	"slices"
)

// mostRows is the most items that column generation takes on at once: a pivot costs their square.
const mostRows = 128

// byColumns looks for a better packing by linear programming over whole bins. It returns the best
// packing known and the cost that is worth aiming for.
func (s *solver) byColumns(demand []Take, best packing, floor float64, until int) (packing, float64) {
	if len(demand) <= mostRows {
		return s.dive(demand, best, floor, until)
	}
	// Splitting costs more than it gains unless bins hold few things, and then the gap is wide. If
	// it fails on one sample of a larger demand, it will on the others.
	if best.cost < floor*1.04 || s.capsDecide || s.splitInVain {
		return best, floor
	}
	parts := s.inParts(demand, mostRows)
	s.appraise(demand)
	s.splitInVain = !parts.beats(best)
	if s.splitInVain {
		return best, floor
	}
	return parts, floor
}

// dive solves the linear program, buys the whole bins of its answer, and starts again on the rest.
// At each depth the greedy search completes the packing, guided by the program's prices.
func (s *solver) dive(demand []Take, best packing, floor float64, until int) (packing, float64) {
	var bought packing
	var values []float64
	known := best.bins
	for rest := slices.Clone(demand); len(rest) > 0; {
		budgets := s.after(bought.bins)
		r := s.relax(rest, known, budgets, s.work+(until-s.work)*3/4)
		if values == nil {
			values = slices.Clone(s.value)
			if r.settled {
				floor = r.cost
			}
		}
		if bought.cost+r.cost >= best.cost*(1-closeEnough/2) {
			break
		}
		whole := s.round(r.used, budgets)
		if len(whole) == 0 {
			break
		}
		bought = bought.join(s.priced(whole))
		known = r.patterns
		rest = s.remaining(rest)
		if p := bought.join(s.beside(bought.bins, func() packing { return s.greedy(rest, math.Inf(1)) })); p.beats(best) {
			best = p
		}
		if s.work >= until || best.cost <= floor*(1+closeEnough) {
			break
		}
	}
	copy(s.value, values)
	return s.rightSize(best.bins), floor
}

// relaxation is a packing that may use fractions of bins.
type relaxation struct {
	cost float64
	// settled says that no better bin could be found.
	settled  bool
	used     []fraction
	patterns []Bin
	// prices are by place in the demand.
	prices []float64
}

type fraction struct {
	Bin
	level float64
}

// relax generates columns until none helps. It leaves the demand in s.left and its prices in s.value.
func (s *solver) relax(demand []Take, known []Bin, budgets []float64, until int) relaxation {
	// The program sees to conflict sets by itself.
	s.pacing = conflictSet{}
	rowOf := make(map[int]int, len(demand))
	needs := make([]float64, len(demand))
	outright := make([]float64, len(demand))
	for r, d := range demand {
		rowOf[d.Item] = r
		s.left[d.Item] = d.Count
		needs[r] = float64(d.Count)
		outright[r] = 1.01 * s.types[s.byPrice[len(s.byPrice)-1]].price
	}
	lp := newProgram(needs, outright)
	var r relaxation
	add := func(typ int, takes []Take) {
		c := column{cost: s.types[typ].price}
		b := Bin{Type: typ}
		for _, take := range takes {
			if row, ok := rowOf[take.Item]; ok {
				n := min(take.Count, demand[row].Count)
				c.entries = append(c.entries, entry{row, float64(n)})
				b.Takes = append(b.Takes, Take{take.Item, n})
			}
		}
		if len(b.Takes) > 0 && s.types[typ].affords(budgets) > 0 {
			lp.columns = append(lp.columns, c)
			r.patterns = append(r.patterns, b)
		}
	}
	for _, b := range known {
		add(b.Type, b.Takes)
	}
	var all, likely []offer
	for _, i := range s.byPrice {
		if s.types[i].affords(budgets) > 0 {
			all = append(all, offer{typ: i})
		}
	}
	// Most types are never near paying for themselves, so all are tried only when the rest stop helping.
	for round, everyType := 0, true; ; round++ {
		s.work += lp.optimise()
		for row, d := range demand {
			s.value[d.Item] = lp.duals[row]
		}
		if s.work >= until {
			break
		}
		before := len(lp.columns)
		if everyType {
			s.price(all, demand, add)
			slices.SortStableFunc(all, func(a, b offer) int { return cmp.Compare(b.ratio, a.ratio) })
			likely = promising(all, lp, r.patterns)
		} else {
			s.price(likely, demand, add)
		}
		stuck := len(lp.columns) == before
		r.settled = stuck && everyType
		if r.settled {
			break
		}
		everyType = stuck || round%8 == 7
	}
	for row, c := range lp.basis {
		if c >= 2*lp.rows && lp.level[row] > 1e-6 {
			r.used = append(r.used, fraction{r.patterns[c-2*lp.rows], lp.level[row]})
		}
	}
	for _, d := range demand {
		s.value[d.Item] = 0.98*max(s.value[d.Item], 0) + 0.02*s.items[d.Item].share
	}
	r.cost = lp.cost()
	r.prices = lp.duals
	if likely != nil {
		for i, o := range all {
			all[i].ratio = min(o.ratio, 1) * optimism
		}
		s.rank(all)
	}
	return r
}

// promising picks the best-ranked types and those in the program's answer.
func promising(ranked []offer, lp *program, patterns []Bin) []offer {
	picked := slices.Clone(ranked[:min(len(ranked), 12)])
	for _, c := range lp.basis {
		c -= 2 * lp.rows
		if c >= 0 && !slices.ContainsFunc(picked, func(o offer) bool { return o.typ == patterns[c].Type }) {
			picked = append(picked, offer{typ: patterns[c].Type})
		}
	}
	return picked
}

// price fills a bin of each type, notes its ratio, and reports those worth more than they cost.
func (s *solver) price(offers []offer, demand []Take, found func(int, []Take)) {
	for i := range offers {
		o := &offers[i]
		t := &s.types[o.typ]
		o.ratio = s.bin.fill(t, demand, &s.pacing) / t.price
		if o.ratio > 0.8 {
			o.ratio = s.bin.improve() / t.price
		}
		if o.ratio > 1+closeEnough/4 {
			found(o.typ, s.bin.takes)
		}
	}
}

// round buys the whole bins of a relaxation or, if there are none, the bin nearest to whole. It takes them from s.left.
func (s *solver) round(used []fraction, budgets []float64) []Bin {
	slices.SortStableFunc(used, func(a, b fraction) int { return cmp.Compare(b.level, a.level) })
	var bins []Bin
	for _, f := range used {
		n := int(f.level + 1e-4)
		if len(bins) == 0 {
			n = max(n, 1)
		}
		t := &s.types[f.Type]
		// The program may oversupply an item, so later copies of a bin can hold less.
		for n = min(n, t.affords(budgets)); n > 0; {
			b := Bin{Type: f.Type, Count: n}
			for _, take := range f.Takes {
				if count := min(take.Count, s.left[take.Item]); count > 0 {
					b.Takes = append(b.Takes, Take{take.Item, count})
					b.Count = min(b.Count, s.left[take.Item]/count)
				}
			}
			if b.Takes == nil {
				break
			}
			for _, take := range b.Takes {
				s.left[take.Item] -= take.Count * b.Count
			}
			t.spend(budgets, b.Count)
			bins = append(bins, b)
			n -= b.Count
		}
	}
	return bins
}
