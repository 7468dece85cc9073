package pack

import (
	"math"
	"slices"
)

// mostSubsets is the largest demand, counted in its distinct parts, that is solved by trying everything.
const mostSubsets = 256

// enumerate finds the cheapest packing of a small demand. It fails if the demand is too large, or
// if that packing is beyond the budgets.
func (s *solver) enumerate(demand []Take) (packing, bool) {
	// A part of the demand is a number whose digits, in mixed radix, are the counts of the items.
	subsets := 1
	for _, d := range demand {
		subsets *= d.Count + 1
		if subsets > mostSubsets {
			return packing{}, false
		}
	}
	type part struct {
		takes []Take
		// typ is the cheapest single bin for the part. cost is that of its best packing, one of whose bins holds first.
		typ, first int
		cost       float64
	}
	parts := make([]part, subsets)
	digits := make([]int, subsets)
	for i := 1; i < subsets; i++ {
		p := &parts[i]
		for rest, k := i, 0; rest > 0; k++ {
			n := rest % (demand[k].Count + 1)
			rest /= demand[k].Count + 1
			if n > 0 {
				p.takes = append(p.takes, Take{demand[k].Item, n})
				digits[i] += n
			}
		}
		p.typ = -1
		p.cost = math.Inf(1)
		if s.bin.compatible(&s.types[0], p.takes) {
			p.typ = s.cheapest(p.takes, math.Inf(1), s.budgets)
		}
		for j := i; j > 0; j-- {
			// j is within i if subtracting it borrows nothing, and each borrow raises the sum of the digits.
			if parts[j].typ < 0 || digits[j]+digits[i-j] != digits[i] {
				continue
			}
			if cost := s.types[parts[j].typ].price + parts[i-j].cost; cost < p.cost*(1-tiny) {
				p.first = j
				p.cost = cost
			}
		}
	}
	if math.IsInf(parts[subsets-1].cost, 1) {
		return packing{}, false
	}
	var bins []Bin
	for i := subsets - 1; i > 0; i -= parts[i].first {
		first := parts[parts[i].first]
		bins = append(bins, Bin{first.typ, 1, first.takes})
	}
	for _, d := range demand {
		s.value[d.Item] = s.items[d.Item].share
	}
	return s.priced(bins), !slices.ContainsFunc(s.after(bins), func(rest float64) bool { return rest < -tiny })
}
