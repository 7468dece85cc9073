package buy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/supply"
)

// part is the pods of a batch that are bound for one set of domains.
type part struct {
	*place.Batch
	constraints *fit.Constraints
	profiles    supply.ProfileSet
	// count is how many of them have yet to be given a machine.
	count int
	// ordered parts have rules over domains, and are placed in the order in which those were met.
	ordered bool
	// nodes has a node for each pod, once machines are bought.
	nodes []*fit.Node
}

// destination is a set of domains in which machines for a batch are on offer.
type destination struct {
	part
	// standIn is a machine there, on which pods are counted while domains are chosen.
	standIn *fit.Node
	// later says that only another tier sells there.
	later bool
}

// ruledBatch is a batch with rules over domains or with volume claims, while its pods' domains are being settled.
type ruledBatch struct {
	constraints *fit.Constraints
	// keys are the topology keys for which its pods' domains must be settled.
	keys []string
	// inRoom is the pods that need no machine, and the nodes that have room for them.
	inRoom part
	// spare lists, for each set of domains, the nodes that may have room.
	spare        [][]*fit.Node
	destinations []*destination
	waiting      int
}

// division is how many pods of each batch go where.
type division struct {
	// parts are to be packed.
	parts []*part
	// order has an entry for each pod of an ordered part, in the order of their admission.
	order []*part
	// deferred says that some pods can be placed only after another tier has bought its part.
	deferred bool
}

// slots lists the room that the parts have been given: first that of ordered parts, in the order of their admission.
func (div *division) slots() (slots []place.Slot) {
	take := func(pt *part) {
		slots = append(slots, place.Slot{Batch: pt.Batch, Node: pt.nodes[0]})
		pt.nodes = pt.nodes[1:]
	}
	for _, pt := range div.order {
		if len(pt.nodes) > 0 {
			take(pt)
		}
	}
	for _, pt := range div.parts {
		for len(pt.nodes) > 0 {
			take(pt)
		}
	}
	return slots
}

// divider decides, before any machine is chosen, how many pods of each batch go to each zone or other
// domain. It puts them one by one in spare room or on stand-in machines of endless size, so the fit
// check itself keeps every rule. It serves for one division.
type divider struct {
	state   *fit.State
	catalog *supply.Catalog
	// tier is the one that is bought from, and lastTier says that no other comes after it.
	tier     *supply.Tier
	lastTier bool
	// firstUsable and forSale are the purchase's.
	firstUsable int
	forSale     func(*supply.Tier, supply.ProfileSet) []*supply.Offer
	// resort is the latest that any of the batches needs. Any pod may share such a machine with pods that need it.
	resort   model.Resort
	standIns map[*supply.Profile]*fit.Node
	regions  map[regionKey][]region
	result   division
}

type regionKey struct {
	tier     *supply.Tier
	profiles supply.ProfileSet
	keys     string
}

// region is some profiles that agree on some topology keys, and their offers that may be bought.
type region struct {
	profiles supply.ProfileSet
	offers   []*supply.Offer
}

func (u *purchase) newDivider(t *supply.Tier, resort model.Resort) *divider {
	return &divider{
		state: u.state, catalog: u.catalog, tier: t, lastTier: t == u.tiers[len(u.tiers)-1], firstUsable: u.firstUsable(), forSale: u.forSale,
		resort: resort, standIns: map[*supply.Profile]*fit.Node{}, regions: map[regionKey][]region{},
	}
}

func (dv *divider) divide(batches []*place.Batch) *division {
	div := &dv.result
	constraints := constraintsOf(batches)
	keys := domainKeys(constraints)
	var ruled []*ruledBatch
	for i, b := range batches {
		switch {
		case b.Class.NeedsColocation():
		case len(keys[i]) > 0 || len(b.Class.Shape.VolumeClaims) > 0:
			ruled = append(ruled, &ruledBatch{
				constraints: &constraints[i], keys: keys[i], inRoom: part{Batch: b}, spare: dv.spareByDomain(b.Class, keys[i]), waiting: len(b.Pods),
			})
		default:
			div.parts = append(div.parts, &part{Batch: b, constraints: &constraints[i], profiles: dv.profilesOf(b), count: len(b.Pods)})
		}
	}
	dv.state.WhatIf(func() {
		for _, rb := range ruled {
			rb.destinations = dv.destinations(rb)
		}
		// Pods with the fewest choices go first, so that others do not take the only domain they have.
		slices.SortStableFunc(ruled, func(a, b *ruledBatch) int { return len(a.destinations) - len(b.destinations) })
		for again := true; again; {
			again = false
			for _, rb := range ruled {
				again = dv.admitAll(rb) > 0 || again
			}
		}
	})
	for _, rb := range ruled {
		for _, d := range rb.destinations {
			if d.count > 0 {
				div.parts = append(div.parts, &d.part)
			}
		}
	}
	return div
}

func (dv *divider) profilesOf(b *place.Batch) supply.ProfileSet {
	return dv.catalog.Eligible.Beside(b.Class, b.Class.Enforced(), dv.resort)
}

// spareByDomain groups the nodes that the terms allow, and that have room for the class, by their values for the keys.
func (dv *divider) spareByDomain(c *fit.Class, keys []string) [][]*fit.Node {
	var spare [][]*fit.Node
	var key []byte
	index := map[string]int{}
	for n := range dv.state.WithRoom(c, dv.firstUsable) {
		key = supply.AppendDomains(key[:0], n.Machine, keys)
		at, ok := index[string(key)]
		if !ok {
			at = len(spare)
			index[string(key)] = at
			spare = append(spare, nil)
		}
		spare[at] = append(spare[at], n)
	}
	return spare
}

// domainKeys lists, by batch, the topology keys for which its pods' domain must be settled: those of
// its own rules, and those by which other pods are drawn to it.
func domainKeys(constraints []fit.Constraints) [][]string {
	drawn := map[int][]string{}
	for _, t := range constraints {
		for _, need := range t.Affinities {
			if !fit.PerNode(need.Key) && !slices.Contains(drawn[need.Set], need.Key) {
				drawn[need.Set] = append(drawn[need.Set], need.Key)
			}
		}
	}
	keys := make([][]string, len(constraints))
	for i, t := range constraints {
		keys[i] = slices.Clone(t.Keys)
		for _, set := range t.Sets {
			keys[i] = append(keys[i], drawn[set]...)
		}
		slices.Sort(keys[i])
		keys[i] = slices.Compact(keys[i])
	}
	return keys
}

// admitAll admits pods of the batch until one is refused, and returns how many.
func (dv *divider) admitAll(rb *ruledBatch) (pods int) {
	for rb.waiting > 0 {
		admitted := dv.admit(rb)
		if !admitted {
			break
		}
		rb.waiting--
		pods++
	}
	return pods
}

// admit counts one pod in spare room or else in the first destination that its rules allow, and reports whether it could.
func (dv *divider) admit(rb *ruledBatch) bool {
	div := &dv.result
	c := rb.inRoom.Class
	pod := rb.inRoom.Pods[0]
	for i, nodes := range rb.spare {
		if len(nodes) == 0 || !dv.state.FitsDomains(c, nodes[0]) {
			continue
		}
		for len(nodes) > 0 && !dv.state.Fits(c, nodes[0]) {
			nodes = nodes[1:]
		}
		rb.spare[i] = nodes
		if len(nodes) > 0 {
			dv.state.Add(pod, nodes[0])
			rb.inRoom.nodes = append(rb.inRoom.nodes, nodes[0])
			div.order = append(div.order, &rb.inRoom)
			return true
		}
	}
	for _, d := range rb.destinations {
		if !dv.state.FitsDomains(c, d.standIn) {
			continue
		}
		dv.state.Add(pod, d.standIn)
		if d.later {
			div.deferred = true
		} else {
			d.count++
			div.order = append(div.order, &d.part)
		}
		return true
	}
	return false
}

// destinations lists where the tier sells machines for the batch, and then where only other tiers do.
// Without those, a tier that covers some zones would get no more of a spread than its skew.
func (dv *divider) destinations(rb *ruledBatch) []*destination {
	own := dv.within(dv.tier, rb)
	if len(own) == 0 || dv.lastTier {
		return own
	}
	for _, d := range dv.within(dv.catalog.OnSale, rb) {
		d.later = !slices.ContainsFunc(own, func(o *destination) bool { return o.profiles == d.profiles })
		if d.later {
			own = append(own, d)
		}
	}
	return own
}

// within lists a tier's destinations for the batch, cheapest first.
func (dv *divider) within(t *supply.Tier, rb *ruledBatch) []*destination {
	b := rb.inRoom.Batch
	size := dv.catalog.Size(b.Class)
	own := dv.catalog.Eligible.For(b.Class)
	var all []*destination
	var firsts []*supply.Offer
	for _, r := range dv.regionsOf(t, dv.profilesOf(b), rb.keys) {
		at := slices.IndexFunc(r.offers, func(o *supply.Offer) bool { return o.Holds(size) && own.Has(o.Profile) })
		if at < 0 {
			continue
		}
		o := r.offers[at]
		if dv.standIns[o.Profile] == nil {
			// No pool owns a stand-in, or it would count towards a fixed size.
			standIn := *o.Profile.Machine
			standIn.Pool = ""
			dv.standIns[o.Profile] = dv.state.AddNode("", &standIn)
		}
		d := &destination{part: part{Batch: b, constraints: rb.constraints, profiles: r.profiles, ordered: true}, standIn: dv.standIns[o.Profile]}
		position, _ := slices.BinarySearchFunc(firsts, o, func(other, o *supply.Offer) int {
			penalty := fit.MachinePenalty(b.Class.Shape, &other.Machine) - fit.MachinePenalty(b.Class.Shape, &o.Machine)
			return cmp.Or(cmp.Compare(other.Price, o.Price), penalty, -1)
		})
		all = slices.Insert(all, position, d)
		firsts = slices.Insert(firsts, position, o)
	}
	return all
}

func (dv *divider) regionsOf(t *supply.Tier, profiles supply.ProfileSet, keys []string) []region {
	key := regionKey{t, profiles, strings.Join(keys, "\x00")}
	regions, ok := dv.regions[key]
	if ok {
		return regions
	}
	byDomains := func(key []byte, pr *supply.Profile) []byte { return supply.AppendDomains(key, pr.Machine, keys) }
	for _, alike := range dv.catalog.Profiles.Partition(profiles, byDomains) {
		regions = append(regions, region{alike, dv.forSale(t, alike)})
	}
	dv.regions[key] = regions
	return regions
}
