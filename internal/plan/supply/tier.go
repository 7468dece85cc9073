package supply

import (
	"cmp"
	"slices"
	"sort"

	"github.com/neap/neap/internal/model"
)

// Tier is offers that compete on price. Its offers must not change once a frontier has been asked for.
type Tier struct {
	Rank Rank
	// Offers are cheapest first.
	Offers []*Offer
	// Whole are the offers of ZeroOrMax groups, which are not among the others.
	Whole []*Offer
	// IgnoresSoftRules says that some pool of the tier does.
	IgnoresSoftRules bool

	frontiers map[ProfileSet][]*Offer
}

// Rank orders tiers, lowest first.
type Rank struct {
	weight     int64
	unreserved int
	inflexible int
	// behind counts the higher priorities among the pool's groups.
	behind int
}

// Compare is negative if a is tried before b.
func (a Rank) Compare(b Rank) int {
	return cmp.Or(cmp.Compare(b.weight, a.weight), a.unreserved-b.unreserved, a.inflexible-b.inflexible, a.behind-b.behind)
}

// Frontier lists, cheapest first, the tier's offers of some profiles that no plentiful offer of their pool matches for the money.
func (t *Tier) Frontier(set ProfileSet) []*Offer {
	kept, ok := t.frontiers[set]
	if ok {
		return kept
	}
	for _, o := range t.Offers {
		outdone := !set.Has(o.Profile)
		for k := len(kept) - 1; k >= 0 && !outdone; k-- {
			outdone = kept[k].Holds(o.Room) && !kept[k].Scarce && kept[k].Usage == o.Usage && kept[k].Resort <= o.Resort
		}
		if !outdone {
			kept = append(kept, o)
		}
	}
	if t.frontiers == nil {
		t.frontiers = map[ProfileSet][]*Offer{}
	}
	t.frontiers[set] = kept
	return kept
}

// From returns the tier's offers that cost at least so much.
func (t *Tier) From(price float64) []*Offer {
	return t.Offers[sort.Search(len(t.Offers), func(i int) bool { return t.Offers[i].Price >= price }):]
}

// RankOf returns the rank of a machine of a pool, and of a group if that is not nil.
func (c *Catalog) RankOf(m *model.Machine, pool *model.Pool, group *model.Group) Rank {
	r := Rank{weight: int64(pool.Weight), unreserved: 1}
	if m.CapacityType == model.Reserved {
		r.unreserved = 0
	}
	if group != nil {
		for _, priority := range c.priorities[pool.Name] {
			if priority > group.Priority {
				r.behind++
			}
		}
	}
	return r
}

func (c *Catalog) rankOfOffer(o *Offer) Rank {
	r := c.RankOf(&o.Machine, o.Usage.Pool, o.NodeGroup)
	if o.Inflexible {
		r.inflexible = 1
	}
	return r
}

// TierOf returns the tier of an offer that is on sale.
func (c *Catalog) TierOf(o *Offer) *Tier {
	own := c.rankOfOffer(o)
	tiers := *c.tiersFor(o)
	return tiers[slices.IndexFunc(tiers, func(t *Tier) bool { return t.Rank == own })]
}

func (c *Catalog) tiersFor(o *Offer) *[]*Tier {
	if o.Profile.Cramped {
		return &c.Cramped
	}
	return &c.Tiers
}

// arrange sorts the offers that are not avoided into tiers.
func (c *Catalog) arrange(groups []*model.Group) {
	c.priorities = map[string][]int32{}
	for _, g := range groups {
		if !slices.Contains(c.priorities[g.Pool], g.Priority) {
			c.priorities[g.Pool] = append(c.priorities[g.Pool], g.Priority)
		}
	}
	c.OnSale = &Tier{Offers: make([]*Offer, 0, len(c.Offers))}
	for _, o := range c.Offers {
		if o.Avoid != nil {
			continue
		}
		r := c.rankOfOffer(o)
		tiers := c.tiersFor(o)
		at, found := slices.BinarySearchFunc(*tiers, r, func(t *Tier, r Rank) int { return t.Rank.Compare(r) })
		if !found {
			*tiers = slices.Insert(*tiers, at, &Tier{Rank: r})
		}
		t := (*tiers)[at]
		t.IgnoresSoftRules = t.IgnoresSoftRules || !o.Usage.KeepsSoftRules
		if o.AllOrNone() {
			t.Whole = append(t.Whole, o)
			continue
		}
		t.Offers = append(t.Offers, o)
		if !o.Profile.Cramped {
			c.OnSale.Offers = append(c.OnSale.Offers, o)
		}
	}
}
