package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// keepFloors buys what the floors need in the place of the nodes that have to go, and notes those that stand in the way.
func (mv *mover) keepFloors(m *move, movesPlaceholders bool) {
	for _, c := range m.nodes {
		if !c.reason.SavesMoney() && len(mv.budgets.allow.floors(c.Machine)) > 0 && !mv.standsIn(m, c) {
			mv.buyStandIn(m, c)
		}
		if !mv.standsIn(m, c) {
			m.blockers = append(m.blockers, mv.budgets.allow.floors(c.Machine)...)
		}
		// Like a floor, headroom that is not met gives up nothing to save money.
		if movesPlaceholders && c.reason.SavesMoney() && mv.draft.LacksHeadroomThatFits(c.Machine) {
			m.blockers = append(m.blockers, model.Blocker{
				Reason: model.ForHeadroom, Object: "nodepool/" + c.Pool,
				Detail: "has less than its headroom", Remedy: "lower the pool's headroom, or raise its limits",
			})
		}
	}
	m.blockers = distinct(m.blockers)
}

// standsIn reports whether a lone node has a replacement that counts towards every floor as it did.
// Such a move may go ahead even where a floor is not met.
func (mv *mover) standsIn(m *move, c *candidate) bool {
	return len(m.nodes) == 1 && !c.reason.SavesMoney() && slices.ContainsFunc(m.bought, func(l *draft.Launch) bool {
		return mv.budgets.allow.replaces(l.Node.Machine, c.Machine, 0)
	})
}

// buyStandIn buys the cheapest machine that holds up the floors in the place of a node that has to go.
func (mv *mover) buyStandIn(m *move, c *candidate) {
	if mv.fleet.hasSurged(c.Pool) || mv.budgets.allow.awaitsStandIn(c.Machine) {
		return
	}
	catalog := mv.draft.Catalog()
	usual := catalog.Eligible.Default(c.Pool)
	want := buy.Order{Load: make([]int64, catalog.Dims), Admits: func(o *supply.Offer) bool {
		// A floor may be one that only the node's like can hold up: its group's, or one of GPUs.
		alike := o.Group != "" && o.Group == c.Group || o.Resort > model.Ordinary && o.Key() == c.Key()
		return (alike || usual.Has(o.Profile)) && mv.budgets.allow.replaces(&o.Machine, c.Machine, 1) && o.HoldsDaemons()
	}}
	for _, t := range slices.Concat(catalog.Tiers, catalog.Cramped) {
		if o := mv.buyer.Choose(t.Offers, want); o != nil {
			mv.adopt(m, []*draft.Launch{mv.draft.Launch(o)})
			return
		}
	}
}
