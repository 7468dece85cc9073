package pack

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

const (
	// patience is how much better another type must promise to be, to be worth filling.
	patience = 0.01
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
	for _, m := range s.pace.members {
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
		if len(rest) <= 64 && s.compatible(rest) {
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

// unranked lists every type, with nothing known of it.
func (s *solver) unranked() []offer {
	offers := make([]offer, len(s.types))
	for k, i := range s.byPrice {
		offers[k] = offer{i, math.Inf(1)}
	}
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

// evenPart is what each bin would cost if an amount were shared among the bins that the pacing crowd still needs.
func (s *solver) evenPart(amount float64) float64 {
	things := 0
	for _, m := range s.pace.members {
		things += s.left[m.Item]
	}
	if things == 0 {
		return math.Inf(1)
	}
	return amount * float64(s.pace.most) / float64(things)
}

// paced marks up a bin that is dearer than its even part. With too many of those, the other items
// run out first, and the last things of the crowd sit in bins of their own.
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
	worth := s.worth(demand)
	even := s.evenPart(worth)
	for len(offers) > 0 && offers[0].ratio > bestRatio*(1+patience) {
		o := offers[0]
		t := &s.types[o.typ]
		price := paced(t.price, even)
		if o.ratio > worth/price*(1+patience) {
			o.ratio = worth / price
		} else if o.ratio = 0; t.affords(budgets) > 0 {
			o.ratio = s.fill(t, demand) / price
			if o.ratio > bestRatio*nearMiss {
				o.ratio = s.improve() / price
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

// correct improves on a greedy packing by making several more. After each, items that ended up in bins worth less than
// their price gain value, so that the next packing sees to them while there is still a choice.
func (s *solver) correct(demand []Take, best packing, floor float64, until int) packing {
	first := slices.Clone(s.value)
	paid := make([]float64, len(s.items))
	for last, round := best, 0; round < 12 && s.work < until && best.cost > floor*(1+closeEnough); round++ {
		clear(paid)
		for _, b := range last.bins {
			markup := s.types[b.Type].price / s.worth(b.Takes)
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
			p.cost = p.cost + again.cost - before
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
		if waste := s.types[bins[at].Type].price - s.worth(bins[at].Takes); waste > most {
			worst = at
			most = waste
		}
	}
	return worst
}

// inParts deals the demand into parts of about so many items, each a fair sample of the whole,
// packs them apart, and then packs the worst bins of all the parts together.
func (s *solver) inParts(demand []Take, size int, solve func([]Take) packing) packing {
	var all packing
	var left []Take
	var ratios []offer
	for _, part := range s.deal(demand, size) {
		p := s.beside(all.bins, func() packing { return solve(part) })
		for i, b := range p.bins {
			ratios = append(ratios, offer{len(all.bins) + i, s.worth(b.Takes) / s.types[b.Type].price})
		}
		all = all.join(p)
		left = append(left, p.left...)
	}
	slices.SortStableFunc(ratios, func(a, b offer) int { return cmp.Compare(a.ratio, b.ratio) })
	var worst, kept []Bin
	items := 0
	for _, r := range ratios {
		items += len(all.bins[r.typ].Takes)
		if items <= size {
			worst = append(worst, all.bins[r.typ])
		} else {
			kept = append(kept, all.bins[r.typ])
		}
	}
	if len(worst) > 1 {
		if again := s.beside(kept, func() packing { return solve(contents(worst)) }); again.beats(s.priced(worst)) {
			all = s.priced(kept).join(again)
		}
	}
	return s.leave(all, left)
}

// deal splits a demand. The items that weigh most are shared among all the parts.
func (s *solver) deal(demand []Take, size int) [][]Take {
	weight := func(d Take) float64 { return s.items[d.Item].share * float64(d.Count) }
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
