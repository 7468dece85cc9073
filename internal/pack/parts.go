package pack

import (
	"cmp"
	"slices"
)

// inParts deals the demand into parts of about so many items, each a fair sample of the whole,
// packs them apart, and then packs the worst bins of all the parts together.
func (s *solver) inParts(demand []Take, size int) packing {
	// rated is a place in all.bins, and what that bin holds for its price.
	type rated struct {
		bin   int
		ratio float64
	}
	var all packing
	var left []Take
	var ratios []rated
	for _, part := range s.deal(demand, size) {
		p := s.beside(all.bins, func() packing { return s.solve(part) })
		for i, b := range p.bins {
			ratios = append(ratios, rated{len(all.bins) + i, s.value.of(b.Takes) / s.types[b.Type].price})
		}
		all = all.join(p)
		left = append(left, p.left...)
	}
	slices.SortStableFunc(ratios, func(a, b rated) int { return cmp.Compare(a.ratio, b.ratio) })
	var worst, kept []Bin
	items := 0
	for _, r := range ratios {
		items += len(all.bins[r.bin].Takes)
		if items <= size {
			worst = append(worst, all.bins[r.bin])
		} else {
			kept = append(kept, all.bins[r.bin])
		}
	}
	if len(worst) > 1 {
		if again := s.beside(kept, func() packing { return s.solve(contents(worst)) }); again.beats(s.priced(worst)) {
			all = s.priced(kept).join(again)
		}
	}
	return s.leave(all, left)
}

// deal splits a demand. The items that weigh most are shared among all the parts.
func (in *instance) deal(demand []Take, size int) [][]Take {
	weight := func(d Take) float64 { return in.items[d.Item].share * float64(d.Count) }
	demand = slices.Clone(demand)
	slices.SortStableFunc(demand, func(a, b Take) int { return cmp.Compare(weight(b), weight(a)) })
	shared := size / 5
	parts := make([][]Take, (len(demand)-shared-1)/(size-shared)+1)
	for i, d := range demand[:shared] {
		for j := range parts {
			if n := (d.Count + (i+j)%len(parts)) / len(parts); n > 0 {
				parts[j] = append(parts[j], Take{d.Item, n})
			}
		}
	}
	for i, d := range demand[shared:] {
		parts[i%len(parts)] = append(parts[i%len(parts)], d)
	}
	return parts
}
