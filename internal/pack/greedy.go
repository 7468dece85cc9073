package pack

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

const (
	// margin is how much better another type must promise to be, to be worth filling.
	margin = 0.01
	// optimism lets a type be tried whose promise is a shade under the best ratio found.
	optimism = 1.01
	// nearMiss is the part of the best ratio from which trades may still make a filling win.
	nearMiss = 0.97
)

// offer is a type and the value for money that it gave when last filled.
type offer struct {
	typ   int
	ratio float64
}

// greedy packs the demand by buying, again and again, the bin that holds most value for its price.
// As items run out a type's ratio can only fall, so only the types that look best are filled again.
func (s *solver) greedy(demand []Take, under float64) packing {
	budgets := slices.Clone(s.budgets)
	rest := slices.Clone(demand)
	for _, m := range s.pacing.members {
		s.left[m.Item] = 0
	}
	for _, d := range demand {
		s.left[d.Item] = d.Count
	}
	offers := s.offers(s.shortlist, under)
	everyType := false
	var bins []Bin
	spent := 0.0
	shortcut := packing{cost: math.Inf(1)}
	for len(rest) > 0 {
		// Value for money is no guide to the last bin, which may as well be half empty.
		if len(rest) <= 64 && s.bin.compatible(&s.types[0], rest) {
			if t := s.cheapest(rest, shortcut.cost-spent, budgets); t >= 0 {
				shortcut = packing{bins: append(slices.Clone(bins), Bin{t, 1, slices.Clone(rest)}), cost: spent + s.types[t].price}
			}
		}
		var b Bin
		b, offers = s.bestBin(offers, rest, budgets)
		if b.Takes == nil {
			if everyType {
				break
			}
			offers = s.offers(s.unranked(), under)
			everyType = true
			continue
		}
		b.Count = s.types[b.Type].affords(budgets)
		for _, take := range b.Takes {
			b.Count = min(b.Count, s.left[take.Item]/take.Count)
		}
		for _, take := range b.Takes {
			s.left[take.Item] -= take.Count * b.Count
		}
		s.types[b.Type].spend(budgets, b.Count)
		spent += s.types[b.Type].price * float64(b.Count)
		bins = append(bins, b)
		rest = s.remaining(rest)
	}
	if shortcut.bins != nil && (len(rest) > 0 || shortcut.cost < spent) {
		bins = shortcut.bins
		rest = nil
	}
	return s.leave(s.rightSize(bins), rest)
}

// remaining cuts a demand down, in place, to what s.left has of it.
func (s *solver) remaining(demand []Take) []Take {
	rest := demand[:0]
	for _, d := range demand {
		if n := s.left[d.Item]; n > 0 {
			rest = append(rest, Take{d.Item, n})
		}
	}
	return rest
}

// offers copies the entries whose type is under a price.
func (s *solver) offers(ranked []offer, under float64) []offer {
	offers := make([]offer, 0, len(ranked))
	for _, o := range ranked {
		if s.types[o.typ].price < under {
			offers = append(offers, o)
		}
	}
	s.work += len(ranked)
	return offers
}

// rank makes the shortlist from the ratios that the types promise. Of types that are nearly alike it keeps the best.
func (s *solver) rank(promises []offer) {
	const alike = 1.12
	slices.SortStableFunc(promises, func(a, b offer) int { return cmp.Compare(b.ratio, a.ratio) })
	s.shortlist = nil
	kept := map[int][]*binType{}
	for _, o := range promises {
		t := &s.types[o.typ]
		if len(t.Draws) > 0 && t.affords(s.budgets) < 1000 || !slices.ContainsFunc(kept[t.Profile], func(k *binType) bool {
			return t.within(vector{}.plus(k.vector, alike)) && k.within(vector{}.plus(t.vector, alike))
		}) {
			s.shortlist = append(s.shortlist, o)
			kept[t.Profile] = append(kept[t.Profile], t)
		}
	}
}

// evenPart is what each bin would cost if an amount were shared among the bins that the pacing conflict set still needs.
func (s *solver) evenPart(amount float64) float64 {
	things := 0
	for _, m := range s.pacing.members {
		things += s.left[m.Item]
	}
	if things == 0 {
		return math.Inf(1)
	}
	return amount * float64(s.pacing.most) / float64(things)
}

// paced marks up a bin that is dearer than its even part. With too many of those, the other items
// run out first, and the last things of the conflict set sit in bins of their own.
func paced(price, even float64) float64 {
	if price <= even {
		return price
	}
	return price * (1 + 0.06*math.Log2(price/even))
}

// bestBin fills the most promising types until one is nearly as good as any other could be.
func (s *solver) bestBin(offers []offer, demand []Take, budgets []float64) (Bin, []offer) {
	var best Bin
	bestRatio := 0.0
	worth := s.value.of(demand)
	even := s.evenPart(worth)
	for len(offers) > 0 && offers[0].ratio > bestRatio*(1+margin) {
		o := offers[0]
		t := &s.types[o.typ]
		price := paced(t.price, even)
		switch {
		case o.ratio > worth/price*(1+margin):
			o.ratio = worth / price
		case t.affords(budgets) <= 0:
			o.ratio = 0
		default:
			o.ratio = s.bin.fill(t, demand, &s.pacing) / price
			if o.ratio > bestRatio*nearMiss {
				o.ratio = s.bin.improve() / price
			}
			if o.ratio > bestRatio {
				best = Bin{Type: o.typ, Takes: append(best.Takes[:0], s.bin.takes...)}
				bestRatio = o.ratio
			}
		}
		if o.ratio == 0 {
			offers = offers[1:]
			continue
		}
		at := sort.Search(len(offers)-1, func(i int) bool { return offers[i+1].ratio <= o.ratio })
		copy(offers, offers[1:at+1])
		offers[at] = o
		s.work += 8
	}
	return best, offers
}
