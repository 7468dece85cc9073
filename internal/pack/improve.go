package pack

import (
	"math"
	"slices"
)

// correct improves on a greedy packing by making several more. After each, items that ended up in bins worth less than
// their price gain value, so that the next packing sees to them while there is still a choice.
func (s *solver) correct(demand []Take, best packing, floor float64, until int) packing {
	first := slices.Clone(s.value)
	paid := make([]float64, len(s.items))
	for last, round := best, 0; round < 12 && s.work < until && best.cost > floor*(1+closeEnough); round++ {
		clear(paid)
		for _, b := range last.bins {
			markup := s.types[b.Type].price / s.value.of(b.Takes)
			for _, take := range b.Takes {
				paid[take.Item] += markup * float64(take.Count*b.Count)
			}
		}
		for _, d := range last.left {
			paid[d.Item] += 2 * float64(d.Count)
		}
		for _, d := range demand {
			s.value[d.Item] *= 0.5 + 0.5*min(paid[d.Item]/float64(d.Count), 3)
		}
		last = s.greedy(demand, math.Inf(1))
		if last.beats(best) {
			best = last
		}
	}
	copy(s.value, first)
	return best
}

// polish takes a few bins apart, wasteful ones by preference, and keeps any cheaper packing of their contents.
func (s *solver) polish(p packing, floor float64, until int) packing {
	first := slices.Clone(s.value)
	for failures := 0; len(p.bins) > 0 && s.work < until && p.cost > floor*(1+closeEnough) && failures < 20+10*len(p.bins); failures++ {
		kept := slices.Clone(p.bins)
		s.work += len(kept)
		var ruined []Bin
		for n := 2 + s.random.IntN(3); n > 0 && len(kept) > 0; n-- {
			at := s.wasteful(kept, 1+8/(1+3*len(ruined)))
			ruined = append(ruined, Bin{kept[at].Type, 1, kept[at].Takes})
			kept[at].Count--
			if kept[at].Count == 0 {
				kept = slices.Delete(kept, at, at+1)
			}
		}
		demand := contents(ruined)
		before := s.priced(ruined).cost
		for _, d := range demand {
			s.value[d.Item] *= 0.85 + 0.3*s.random.Float64()
		}
		again := s.beside(kept, func() packing { return s.greedy(demand, before) })
		for _, d := range demand {
			s.value[d.Item] = first[d.Item]
		}
		// An equal packing is taken too: it is a new place to search from.
		if len(again.left) == 0 && again.cost <= before {
			if again.cost < before*(1-tiny) {
				failures = 0
			}
			p.bins = append(kept, again.bins...)
			p.cost += again.cost
			p.cost -= before
		}
	}
	return p
}

// wasteful returns the bin that wastes most among a few drawn at random.
func (s *solver) wasteful(bins []Bin, draws int) int {
	worst := 0
	most := math.Inf(-1)
	for range draws {
		at := s.random.IntN(len(bins))
		if waste := s.types[bins[at].Type].price - s.value.of(bins[at].Takes); waste > most {
			worst = at
			most = waste
		}
	}
	return worst
}
