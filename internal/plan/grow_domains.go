package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// piece is the pods of a batch that are bound for one set of domains.
type piece struct {
	*batch
	ties     *fit.Ties
	audience audience
	count    int
	// ordered pieces have rules over domains, and are placed in the order in which those were met.
	ordered bool
	// seats has a node for each pod, once machines are bought.
	seats []*fit.Node
}

// destination is a set of domains in which machines for a batch are on offer.
type destination struct {
	piece
	// standIn is a machine there, on which pods are counted while domains are chosen.
	standIn *fit.Node
	// later says that only another tier sells there.
	later bool
}

// traveller is a batch whose pods' domains are being settled.
type traveller struct {
	// housed is the pods that need no machine. Its seats are on nodes that there are.
	housed piece
	// spare lists, for each set of domains, the nodes that may have room.
	spare        [][]*fit.Node
	destinations []*destination
	waiting      int
}

// division is how many pods of each batch go where.
type division struct {
	// pieces are to be packed.
	pieces []*piece
	// order has an entry for each pod of an ordered piece, in the order of their admission.
	order []*piece
	// deferred says that some pods can be placed only after another tier has bought its part.
	deferred bool
}

// divide decides, before any machine is chosen, how many pods of each batch go to each zone or other
// domain. It puts them one by one in spare room or on stand-in machines of endless size, so the fit
// check itself keeps every rule. Any pod may share a machine of the resort given with pods that need it.
func (u *purchase) divide(t *tier, batches []*batch, resort model.Resort) division {
	var div division
	ties := u.tiesOf(batches)
	keys := domainKeys(ties)
	var ruled []int
	for i, b := range batches {
		switch {
		case u.state.Clings(b.class):
		case len(keys[i]) > 0:
			ruled = append(ruled, i)
		default:
			div.pieces = append(div.pieces, &piece{batch: b, ties: &ties[i], audience: u.shop.beside(b.class, b.class.Insisted(), resort), count: len(b.pods)})
		}
	}
	travellers := make([]*traveller, len(ruled))
	for k, i := range ruled {
		b := batches[i]
		travellers[k] = &traveller{housed: piece{batch: b}, spare: u.spareByDomain(b.class, keys[i]), waiting: len(b.pods)}
	}
	u.state.Try(func() bool {
		m := atlas{purchase: u, resort: resort, standIns: map[*profile]*fit.Node{}, regions: map[regionKey][]region{}}
		for k, i := range ruled {
			travellers[k].destinations = m.destinations(t, batches[i], &ties[i], keys[i])
		}
		// Pods with the fewest choices go first, so that others do not take the only domain they have.
		slices.SortStableFunc(travellers, func(a, b *traveller) int { return len(a.destinations) - len(b.destinations) })
		for again := true; again; {
			again = false
			for _, tr := range travellers {
				for ; tr.waiting > 0 && u.admit(tr, &div); tr.waiting-- {
					again = true
				}
			}
		}
		return false
	})
	for _, tr := range travellers {
		for _, d := range tr.destinations {
			if d.count > 0 {
				div.pieces = append(div.pieces, &d.piece)
			}
		}
	}
	return div
}

// spareByDomain groups the nodes that the terms allow, and that have room for the class, by their values for the keys.
func (u *purchase) spareByDomain(c *fit.Class, keys []string) [][]*fit.Node {
	from := 0
	if !u.terms.useRoom {
		from = u.nodesBefore
	}
	var spare [][]*fit.Node
	var look []byte
	index := map[string]int{}
	for n := range u.state.Roomy(c, from) {
		look = appendDomains(look[:0], n.Machine, keys)
		at, ok := index[string(look)]
		if !ok {
			at = len(spare)
			index[string(look)] = len(spare)
			spare = append(spare, nil)
		}
		spare[at] = append(spare[at], n)
	}
	return spare
}

func appendDomains(look []byte, m *model.Machine, keys []string) []byte {
	return appendLook(look, &model.Machine{Labels: m.Labels, Uncertain: m.Uncertain}, keys)
}

// domainKeys lists, by batch, the topology keys for which its pods' domain must be settled: those of
// its own rules, and those by which other pods are drawn to it.
func domainKeys(ties []fit.Ties) [][]string {
	drawn := map[int][]string{}
	for _, t := range ties {
		for _, need := range t.Needs {
			if !fit.PerNode(need.Key) && !slices.Contains(drawn[need.Set], need.Key) {
				drawn[need.Set] = append(drawn[need.Set], need.Key)
			}
		}
	}
	keys := make([][]string, len(ties))
	for i, t := range ties {
		keys[i] = slices.Clone(t.Keys)
		for _, set := range t.Sets {
			keys[i] = append(keys[i], drawn[set]...)
		}
		slices.Sort(keys[i])
		keys[i] = slices.Compact(keys[i])
	}
	return keys
}

// admit counts one pod in spare room or else in the first destination that its rules allow, and reports whether it could.
func (u *purchase) admit(tr *traveller, div *division) bool {
	c := tr.housed.class
	pod := tr.housed.pods[0]
	for i, nodes := range tr.spare {
		if len(nodes) == 0 || !u.state.FitsDomains(c, nodes[0]) {
			continue
		}
		for len(nodes) > 0 && !u.state.Fits(c, nodes[0]) {
			nodes = nodes[1:]
		}
		tr.spare[i] = nodes
		if len(nodes) > 0 {
			u.state.Add(pod, nodes[0])
			tr.housed.seats = append(tr.housed.seats, nodes[0])
			div.order = append(div.order, &tr.housed)
			return true
		}
	}
	for _, d := range tr.destinations {
		if !u.state.FitsDomains(c, d.standIn) {
			continue
		}
		u.state.Add(pod, d.standIn)
		if d.later {
			div.deferred = true
		} else {
			d.count++
			div.order = append(div.order, &d.piece)
		}
		return true
	}
	return false
}

// atlas finds the destinations of batches.
type atlas struct {
	*purchase
	// resort is the latest that any of the batches needs.
	resort   model.Resort
	standIns map[*profile]*fit.Node
	regions  map[regionKey][]region
}

type regionKey struct {
	tier     *tier
	audience audience
	keys     string
}

// region is the profiles of an audience that agree on some topology keys, and their offers that may be bought.
type region struct {
	audience audience
	offers   []*offer
}

// destinations lists where the tier sells machines for the batch, and then where only other tiers do.
// Without those, a tier that covers some zones would get no more of a spread than its skew.
func (m *atlas) destinations(t *tier, b *batch, ties *fit.Ties, keys []string) []*destination {
	own := m.within(t, b, ties, keys)
	if len(own) == 0 || t == m.tiers[len(m.tiers)-1] {
		return own
	}
	for _, d := range m.within(m.shop.everything, b, ties, keys) {
		d.later = !slices.ContainsFunc(own, func(o *destination) bool { return o.audience == d.audience })
		if d.later {
			own = append(own, d)
		}
	}
	return own
}

// within lists a tier's destinations for the batch, cheapest first.
func (m *atlas) within(t *tier, b *batch, ties *fit.Ties, keys []string) []*destination {
	size := m.shop.size(b.class)
	own := m.shop.audience(b.class)
	var all []*destination
	var firsts []*offer
	for _, r := range m.regionsOf(t, m.shop.beside(b.class, b.class.Insisted(), m.resort), keys) {
		at := slices.IndexFunc(r.offers, func(o *offer) bool { return o.holds(size) && own.has(o.profile) })
		if at < 0 {
			continue
		}
		o := r.offers[at]
		if m.standIns[o.profile] == nil {
			// No pool owns a stand-in, or it would count towards a fixed size.
			standIn := *o.profile.Machine
			standIn.Pool = ""
			m.standIns[o.profile] = m.state.AddNode("", &standIn)
		}
		d := &destination{piece: piece{batch: b, ties: ties, audience: r.audience, ordered: true}, standIn: m.standIns[o.profile]}
		place, _ := slices.BinarySearchFunc(firsts, o, func(other, o *offer) int {
			dislike := fit.Dislike(b.class.Shape, &other.Machine) - fit.Dislike(b.class.Shape, &o.Machine)
			return cmp.Or(cmp.Compare(other.Price, o.Price), dislike, -1)
		})
		all = slices.Insert(all, place, d)
		firsts = slices.Insert(firsts, place, o)
	}
	return all
}

func (m *atlas) regionsOf(t *tier, a audience, keys []string) []region {
	key := regionKey{t, a, strings.Join(keys, "\x00")}
	regions, ok := m.regions[key]
	if ok {
		return regions
	}
	for _, part := range m.shop.partition(a, func(look []byte, pr *profile) []byte { return appendDomains(look, pr.Machine, keys) }) {
		regions = append(regions, region{part, m.forSale(t, part)})
	}
	m.regions[key] = regions
	return regions
}
