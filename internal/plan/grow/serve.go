package grow

import (
	"math"
	"slices"
	"sort"

	"github.com/neap/neap/internal/model"
)

// serve places the units. Packing them together is cheapest, so it finds the longest run of them,
// from the first, that limits leave whole, and serves the rest one by one.
func (g *Grower) serve(units []*unit) []shortfall {
	var short []shortfall
	alone := len(units) == 1
	together := func(units []*unit, keep bool) bool {
		met := false
		g.state.Try(func() bool {
			left := g.placeOrBuy(podsOf(units))
			broken := len(left) > 0 && slices.ContainsFunc(units, func(u *unit) bool { return g.breaks(u, left) })
			met = !broken && (alone || !g.explainer.Limited(left))
			if met && keep && len(left) > 0 {
				short = append(short, shortfall{&unit{pods: left}, g.explainer.Pods(left)})
			}
			return met && keep
		})
		return met
	}
	served := len(units) == 0 || together(units, true)
	if served {
		return short
	}
	// A gang that needs a pod that nothing on offer can hold must not end the run.
	var hopeless []*unit
	units = slices.DeleteFunc(slices.Clone(units), func(u *unit) bool {
		if u.gang != "" && g.breaks(u, slices.DeleteFunc(slices.Clone(u.pods), g.onOffer)) {
			hopeless = append(hopeless, u)
			return true
		}
		return false
	})
	units, further := g.splitGangs(units)
	whole := sort.Search(len(units), func(last int) bool { return !together(units[:last+1], false) })
	if whole > 0 {
		together(units[:whole], true)
	}
	short = append(short, g.serveInTurn(slices.Concat(units[whole:], hopeless))...)
	return g.serveFurther(short, further)
}

// onOffer reports whether any machine on offer can hold a pod.
func (g *Grower) onOffer(pod *model.Pod) bool { return !math.IsInf(g.share(pod), 1) }

// share is what a pod is estimated to cost, as its part of a machine.
func (g *Grower) share(pod *model.Pod) float64 {
	return g.draft.Catalog().Estimate.Share(g.state.ClassOf(pod))
}

// serveInTurn serves units one by one. Pods get a second turn if what they need may have come after
// them: a pod that draws them, or the on-demand nodes that a pool must have before it buys spot.
func (g *Grower) serveInTurn(units []*unit) []shortfall {
	var short []shortfall
	floored := slices.ContainsFunc(g.snap.Pools, func(pool *model.Pool) bool { return pool.OnDemandFloor > 0 })
	for i, turns := 0, len(units); i < len(units); i++ {
		u := units[i]
		g.state.Try(func() bool {
			left := g.placeOrBuy(u.pods)
			again := i < turns-1 && slices.ContainsFunc(left, func(pod *model.Pod) bool { return floored || len(pod.Shape.Affinity) > 0 })
			broken := g.breaks(u, left)
			if !broken && (again || u.gang != "") {
				u = &unit{pods: left}
			}
			switch {
			case again:
				units = append(units, u)
			case len(left) > 0:
				short = append(short, shortfall{u, g.explainer.Pods(left)})
			}
			return !broken
		})
	}
	return short
}

// placeOrBuy places pods on the nodes that there are, or else on the cheapest new ones, and returns those that are left.
func (g *Grower) placeOrBuy(pods []*model.Pod) []*model.Pod {
	// Machines that floors will buy later may open new domains, so with those to come, spreads count them from the start.
	if !g.floors.unmet() {
		placed := g.buyer.PlaceWithoutBuying(pods) || g.recoverNominations(pods)
		if placed {
			return nil
		}
	}
	return g.placer.WithAffinity(pods, g.buyByLifetime, func() {})
}
