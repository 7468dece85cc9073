package grow

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// buyAhead enlarges one new machine of each pool whose demand keeps rising. Pods that come one by one would otherwise
// each get a small machine, with daemons and scraps of its own, and only evictions could mend that.
func (g *Grower) buyAhead() {
	if len(g.unmet) > 0 {
		return
	}
	for _, pool := range g.snap.Pools {
		rise := g.snap.History.Outlooks[pool.Name].Rise
		if len(rise) == 0 {
			continue
		}
		for _, l := range slices.Backward(g.draft.Launches()) {
			if l.Node.Pool == pool.Name && !l.Node.Removed && !l.Offer.AllOrNone() && slices.ContainsFunc(l.Node.Residents, g.lastingWork) {
				g.enlarge(l, rise)
				break
			}
		}
	}
}

// lastingWork reports whether a pod is a service for which the plan buys.
func (g *Grower) lastingWork(r *fit.Resident) bool {
	return g.draft.Starts(r) && !r.Pod.Shape.Finite() && r.Pod.Shape.Gang == ""
}

// enlarge trades a launch for the cheapest that no rule tells apart from it, and that has room for a rise too, or for much of it.
func (g *Grower) enlarge(l *draft.Launch, rise model.Resources) {
	const smallestPart = 64
	catalog := g.draft.Catalog()
	old := l.Offer
	residents := slices.Clone(l.Node.Residents)
	admits := func(o *supply.Offer) bool {
		return o.Profile == old.Profile && o.CapacityType == old.CapacityType && !o.NeedsNewGroup() && !o.OverfillsMarket() && !o.CrowdsType()
	}
	for part := int64(1); part <= smallestPart; part *= 2 {
		load := catalog.LoadOf(l.Node)
		for dim := range load {
			// A machine without some resource is not traded for one that has it.
			if load[dim] > 0 {
				load[dim] += rise[g.state.Resources()[dim]] / part
			}
		}
		if old.Holds(load) {
			return
		}
		traded := g.state.Try(func() bool {
			g.draft.Cancel(l)
			o := g.buyer.Choose(catalog.TierOf(old).From(old.Price), buy.Order{Load: load, Admits: admits})
			if o != nil {
				g.buyer.Succeed(o, residents)
			}
			return o != nil
		})
		if traded {
			return
		}
	}
}
