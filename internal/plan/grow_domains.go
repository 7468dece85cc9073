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
}

// divide decides, before any machine is chosen, how many pods of each batch go to each zone or other
// domain. It puts them one by one on stand-in machines of endless size, so the fit check itself keeps
// every rule. It returns the pieces, and the order in which the pods of ordered pieces were admitted.
func (u *purchase) divide(t *tier, batches []*batch) (pieces, order []*piece) {
	ties := u.tiesOf(batches)
	keys := domainKeys(ties)
	var ruled []int
	for i, b := range batches {
		switch {
		case clings(b.class):
		case len(keys[i]) > 0:
			ruled = append(ruled, i)
		default:
			pieces = append(pieces, &piece{batch: b, ties: &ties[i], audience: u.shop.audience(b.class), count: len(b.pods)})
		}
	}
	if len(ruled) == 0 {
		return pieces, nil
	}
	choices := make([][]*destination, len(batches))
	u.state.Try(func() bool {
		m := atlas{purchase: u, tier: t, standIns: map[*profile]*fit.Node{}, regions: map[string][]region{}}
		waiting := make([]int, len(batches))
		for _, i := range ruled {
			choices[i], waiting[i] = m.destinations(batches[i], &ties[i], keys[i]), len(batches[i].pods)
		}
		// Pods with the fewest choices go first, so that others do not take the only domain they have.
		slices.SortStableFunc(ruled, func(a, b int) int { return len(choices[a]) - len(choices[b]) })
		for before := -1; before < len(order); {
			before = len(order)
			for _, i := range ruled {
				for ; waiting[i] > 0; waiting[i]-- {
					d := u.admit(choices[i])
					if d == nil {
						break
					}
					order = append(order, &d.piece)
				}
			}
		}
		return false
	})
	for _, d := range slices.Concat(choices...) {
		if d.count > 0 {
			pieces = append(pieces, &d.piece)
		}
	}
	return pieces, order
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

// admit counts one pod in the first destination that its rules allow.
func (u *purchase) admit(choices []*destination) *destination {
	for _, d := range choices {
		if u.state.CheckDomains(d.class, d.standIn).OK() {
			u.state.Add(d.pods[0], d.standIn)
			d.count++
			return d
		}
	}
	return nil
}

// atlas finds the destinations of batches within a tier.
type atlas struct {
	*purchase
	tier     *tier
	standIns map[*profile]*fit.Node
	regions  map[string][]region
}

// region is the profiles of an audience that agree on some topology keys, and their offers that may be bought.
type region struct {
	audience audience
	offers   []*offer
}

// destinations lists where machines for the batch can be bought, cheapest first.
func (m *atlas) destinations(b *batch, ties *fit.Ties, keys []string) []*destination {
	size := m.shop.size(b.class)
	var all []*destination
	var firsts []*offer
	for _, r := range m.regionsOf(m.shop.audience(b.class), keys) {
		at := slices.IndexFunc(r.offers, func(o *offer) bool { return o.holds(size) })
		if at < 0 {
			continue
		}
		o := r.offers[at]
		if m.standIns[o.profile] == nil {
			m.standIns[o.profile] = m.state.AddNode("", o.profile.Machine)
		}
		d := &destination{piece{batch: b, ties: ties, audience: r.audience, ordered: true}, m.standIns[o.profile]}
		place, _ := slices.BinarySearchFunc(firsts, o, func(other, o *offer) int {
			dislike := fit.Dislike(b.class.Shape, &other.Machine) - fit.Dislike(b.class.Shape, &o.Machine)
			return cmp.Or(cmp.Compare(other.Price, o.Price), dislike, -1)
		})
		all, firsts = slices.Insert(all, place, d), slices.Insert(firsts, place, o)
	}
	return all
}

func (m *atlas) regionsOf(a audience, keys []string) []region {
	name := string(a) + strings.Join(keys, "\x00")
	regions, ok := m.regions[name]
	if ok {
		return regions
	}
	for _, part := range m.shop.partition(a, func(look []byte, pr *profile) []byte {
		return appendLook(look, &model.Machine{Labels: pr.Labels, Uncertain: pr.Uncertain}, keys)
	}) {
		regions = append(regions, region{part, m.forSale(m.tier, part)})
	}
	m.regions[name] = regions
	return regions
}
