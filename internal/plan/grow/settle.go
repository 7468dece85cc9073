package grow

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
)

// mostResettlings is how often pods that later machines have unsettled are served again, before they are left to the next plan.
const mostResettlings = 3

var unsettled = model.Blocker{
	Reason: model.NoOfferingFits,
	Detail: "has a spread, an affinity or a cap that counts daemons or nodes, and the other machines of this plan would break it",
	Remedy: "wait for those machines, or narrow the rule to the workload's own pods",
}

// settle finds other places for the pods whose rules have been broken by machines that were bought, or cancelled, after
// they were placed. So the pod that has the rule bears its cost, and holds up nobody else's machine.
func (g *Grower) settle() {
	for round := 0; ; round++ {
		units := g.liftUnsettled()
		if len(units) == 0 {
			return
		}
		if round < mostResettlings {
			g.unmet = append(g.unmet, g.serve(units)...)
		} else {
			g.giveUp(units)
		}
		g.cancelUnused()
	}
}

// placeSettled is for pods that come after settle and buy nothing. It returns those that have no room, or
// only a place that rests on the pods of a booked request, which do not exist yet.
func (g *Grower) placeSettled(pods []*model.Pod) (left []*model.Pod) {
	arrivals := g.state.Arrivals(func() { left = g.placer.Waiting(pods) })
	for {
		lifted := g.placer.Lift(g.draft.Unsettled(arrivals))
		if len(lifted) == 0 {
			return left
		}
		left = append(left, place.Unwrap(lifted)...)
	}
}

// liftUnsettled takes the unsettled pods off their nodes, with their gangs, and returns them in the order in which they are served.
func (g *Grower) liftUnsettled() []*unit {
	var lifted []*model.Pod
	gangs := map[string]bool{}
	left := map[*fit.Node]bool{}
	lift := func(r *fit.Resident) {
		g.state.Remove(r)
		left[r.Node] = true
		lifted = append(lifted, r.Pod)
		if g.draft.InGang(r.Pod) {
			gangs[r.Pod.Shape.Gang] = true
		}
	}
	for _, r := range slices.Backward(g.draft.Unsettled(g.draft.Starting())) {
		// Those that were lifted before it may have made room.
		if len(g.draft.Unsettled([]*fit.Resident{r})) > 0 {
			lift(r)
		}
	}
	// A pod that filled up a machine takes its gang along, which may leave further machines in doubt.
	for before := 0; len(lifted) > before; {
		before = len(lifted)
		for _, r := range g.draft.Starting() {
			if g.draft.InGang(r.Pod) && gangs[r.Pod.Shape.Gang] {
				lift(r)
			}
		}
		g.releaseDoubtful(left, lift)
	}
	return g.unitsWithGangs(lifted)
}

// releaseDoubtful sees that neither a last resort nor a machine too small for its daemons is bought for the pods
// that only filled it up. left has the nodes from which a pod was lifted.
func (g *Grower) releaseDoubtful(left map[*fit.Node]bool, lift func(*fit.Resident)) {
	for _, l := range g.draft.LaunchesSince(0) {
		doubtful := l.Offer.Profile.Cramped && left[l.Node] || !g.draft.Catalog().Eligible.Justifies(l.Offer, l.Node)
		if l.Reason == "" && !l.Offer.AllOrNone() && doubtful {
			for _, r := range slices.Clone(l.Node.Residents) {
				if g.draft.Starts(r) {
					lift(r)
				}
			}
			g.release(l)
		}
	}
}

func (g *Grower) giveUp(units []*unit) {
	for _, u := range units {
		causes := map[*model.Pod]model.Blocker{}
		for _, pod := range u.pods {
			causes[pod] = unsettled
		}
		g.unmet = append(g.unmet, shortfall{u, causes})
	}
}

// cancelUnused takes back the machines that were bought for pods, and have none left.
func (g *Grower) cancelUnused() {
	for _, l := range g.draft.LaunchesSince(0) {
		if l.Reason == "" && l.Idle() {
			g.release(l)
		}
	}
}

// release cancels a launch that its pods no longer call for, unless something else is on it or a floor counts on it.
func (g *Grower) release(l *draft.Launch) {
	o := l.Offer
	holdsFloor := o.AllOrNone() || o.NodeGroup != nil && g.draft.Catalog().Limits.Peers(o) <= o.NodeGroup.Min ||
		o.CapacityType != model.Spot && o.Usage.OnDemandNodes() <= o.Usage.OnDemandFloor || o.Usage.Nodes() <= o.Usage.MinNodes
	switch {
	case holdsFloor:
		l.Reason = model.BelowFloor
	case l.Idle():
		g.draft.Cancel(l)
	}
}
