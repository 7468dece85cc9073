package pack

import (
	"math"
	"slices"
)

// Bound returns a cost under which no packing holds all the items that some type can hold. It
// honours Type.Stock, and ignores budgets. If a quick bound is below aim, it works on a better one.
func Bound(p *Problem, aim float64) float64 {
	in := compile(&Problem{Items: p.Items, Types: p.Types, Admits: p.Admits})
	unlimited, stocked := in.undominated()
	in.setTypes(append(unlimited, stocked...))
	demand := in.packable()
	if len(demand) == 0 {
		return 0
	}
	bound, _ := newFluid(in, demand, 16).solve(func(t *binType) float64 { return t.Price }, true)
	if bound < aim {
		bound = max(bound, wholeBinBound(&Problem{Items: coarsen(p.Items), Types: p.Types, Admits: p.Admits}, bound))
	}
	// Rounding must not lift the bound above a packing that meets it.
	return max(bound*(1-tiny)-tiny*tiny, 0)
}

// wholeBinBound sees the waste that the fluid cannot: items that do not add up to a bin. It prices
// the items by column generation, and then scales the prices until it has proved that no bin is
// worth more than it costs.
func wholeBinBound(p *Problem, toBeat float64) float64 {
	in := compile(p)
	unlimited, stocked := in.undominated()
	in.setTypes(unlimited)
	demand := in.packable()
	if len(demand) == 0 {
		return 0
	}
	s := newSolver(in, nil, 0, 0)
	s.appraise(demand)
	until := s.work + effort(demand)
	first := s.greedy(demand, math.Inf(1))
	if first.cost < toBeat*1.02 || thingsPerBin(demand, first.bins) > mostThingsPerBin {
		return 0
	}
	known := first.bins
	bound := 0.0
	for range 4 {
		r := s.relax(demand, known, nil, s.work+(until-s.work)/2)
		if r.cost < max(toBeat, bound)*1.01 {
			break
		}
		known = r.patterns
		for row, d := range demand {
			s.value[d.Item] = max(r.prices[row], 0)
		}
		overpriced := 1.0
		for i := range s.types {
			t := &s.types[i]
			worth, takes := s.mostWorth(t, demand, t.Price*(1+closeEnough), until)
			overpriced = max(overpriced, worth/(t.Price+1e-300))
			if takes != nil {
				known = append(known, Bin{Type: i, Takes: takes})
			}
		}
		total := s.value.of(demand) / overpriced
		for i := range stocked {
			t := &stocked[i]
			worth, _ := s.mostWorth(t, demand, t.Price*overpriced, until)
			total -= float64(t.Stock) * max(worth/overpriced-t.Price, 0)
		}
		bound = max(bound, total)
		if overpriced < 1+3*closeEnough || s.work >= until {
			break
		}
	}
	return bound
}

// mostThingsPerBin is where whole bins stop wasting much, and proving what they can hold gets slow.
const mostThingsPerBin = 48

func thingsPerBin(demand []Take, bins []Bin) int {
	count := 1
	for _, b := range bins {
		count += b.Count
	}
	return things(demand) / count
}

// coarsen rounds sizes down on a grid, which it widens until there are few enough items for column generation.
func coarsen(items []Item) []Item {
	coarse := items
	for step := 1.02; len(coarse) > mostRows && step < 8; step *= math.Sqrt(step) {
		coarse = nil
		cells := map[string]int{}
		for _, it := range items {
			cell := []byte{byte(it.Filter), byte(it.Filter >> 8), byte(it.Filter >> 16)}
			for _, size := range it.Size {
				n := int(math.Log1p(float64(size)) / math.Log(step))
				cell = append(cell, byte(n), byte(n>>8))
			}
			at, ok := cells[string(cell)]
			if !ok {
				at = len(coarse)
				cells[string(cell)] = at
				coarse = append(coarse, Item{Size: slices.Clone(it.Size), Filter: it.Filter})
			}
			coarse[at].Count += it.Count
			for d, size := range it.Size {
				coarse[at].Size[d] = min(coarse[at].Size[d], size)
			}
		}
	}
	// Leaving items out can only lower the bound.
	return coarse[:min(len(coarse), mostRows)]
}
