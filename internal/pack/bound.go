package pack

import (
	"math/bits"
	"slices"
)

// Bound returns a cost under which no packing holds all the items that some type can hold. It
// honours Type.Stock, and ignores budgets.
func Bound(p *Problem) float64 {
	s := compile(&Problem{Items: p.Items, Types: p.Types, Admits: p.Admits})
	s.pruneUnlimited()
	s.findShares()
	demand := s.packable()
	if len(demand) == 0 {
		return 0
	}
	bound, _ := s.newFluid(demand, 16).solve(func(t *binType) float64 { return t.Price }, true)
	// Rounding must not lift the bound above a packing that meets it.
	return bound * (1 - tiny)
}

// pruneUnlimited drops the types that one without a stock dominates.
func (s *solver) pruneUnlimited() {
	s.sortTypes()
	var unlimited, stocked []binType
	for _, i := range s.byPrice {
		t := &s.types[i]
		switch {
		case slices.ContainsFunc(unlimited, func(u binType) bool { return t.within(u.vector) && u.Price <= t.Price && u.dominates(t) }):
		case t.Stock > 0:
			stocked = append(stocked, *t)
		default:
			unlimited = append(unlimited, *t)
		}
	}
	s.types = append(unlimited, stocked...)
	s.sortTypes()
}

func unionSize(a, b []uint64) int {
	size := 0
	for w := range a {
		size += bits.OnesCount64(a[w] | b[w])
	}
	return size
}
