package grow

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// shortfall is a unit and its pods that found no room. If it is a gang, none of it was placed.
type shortfall struct {
	*unit
	causes map[*model.Pod]model.Blocker
}

// unmetUnits returns the work that has found no room, in the order in which it is served.
func (g *Grower) unmetUnits() []*unit {
	var units []*unit
	for _, left := range g.unmet {
		if left.gang != "" {
			units = append(units, left.unit)
		} else {
			placed := func(pod *model.Pod) bool { return left.causes[pod].Reason == "" }
			units = append(units, unitsOf(slices.DeleteFunc(slices.Clone(left.pods), placed))...)
		}
	}
	sortUnits(units)
	return units
}

// serveDespiteSpreads buys for the work that went without because a new machine would upset the spread of other pods.
// Those may wait long for machines of their own, and settle finds them other places.
func (g *Grower) serveDespiteSpreads() {
	if !g.state.Spreads.Relied() {
		return
	}
	limited := func(left shortfall) bool {
		return slices.ContainsFunc(left.pods, func(pod *model.Pod) bool { return left.causes[pod].Reason == model.LimitReached })
	}
	others := slices.DeleteFunc(slices.Clone(g.unmet), limited)
	g.unmet = slices.DeleteFunc(g.unmet, func(left shortfall) bool { return !limited(left) })
	units := g.byClass(g.unmetUnits())
	g.unmet = others
	for _, u := range units {
		var classes []*fit.Class
		for _, b := range g.placer.Batches(u.pods) {
			classes = append(classes, b.Class)
		}
		g.state.Spreads.OnlyOwn(classes, func() { g.unmet = append(g.unmet, g.serve([]*unit{u})...) })
	}
}

// UseFreedLimits serves again the work that found no room, once removals have given back what they took of limits.
func (g *Grower) UseFreedLimits() {
	if len(g.unmet) == 0 || len(g.plan.Remove) == 0 {
		return
	}
	units := g.unmetUnits()
	causes := map[*model.Pod]model.Blocker{}
	for _, left := range g.unmet {
		maps.Copy(causes, left.causes)
	}
	g.unmet = nil
	served := g.serveBesideMoves(units)
	if served {
		return
	}
	for _, u := range g.byClass(units) {
		served = g.serveBesideMoves([]*unit{u})
		if !served {
			g.unmet = append(g.unmet, shortfall{u, causesOf(u, causes)})
		}
	}
}

// serveBesideMoves serves units once removals have been chosen, and reports whether it did. The pods that
// those move cannot be placed again, so it changes nothing if any would be unsettled or worse off.
func (g *Grower) serveBesideMoves(units []*unit) bool {
	return g.state.Try(func() bool {
		var unmet []shortfall
		arrivals := g.state.Arrivals(func() { unmet = g.serve(units) })
		if len(g.draft.Unsettled(g.draft.Starting())) > 0 || g.draft.Harm(arrivals) != nil {
			return false
		}
		g.unmet = append(g.unmet, unmet...)
		return true
	})
}

// causesOf picks out the causes of a unit's pods.
func causesOf(u *unit, all map[*model.Pod]model.Blocker) map[*model.Pod]model.Blocker {
	own := map[*model.Pod]model.Blocker{}
	for _, pod := range u.pods {
		if cause, ok := all[pod]; ok {
			own[pod] = cause
		}
	}
	return own
}

// refuseLeft reports the pods of a unit that found no room.
func (g *Grower) refuseLeft(s shortfall) {
	if s.gang != "" {
		g.refuseGang(s.unit, s.causes)
		return
	}
	for _, pod := range s.pods {
		if cause, ok := s.causes[pod]; ok {
			g.draft.Refuse(pod, cause)
		}
	}
}
