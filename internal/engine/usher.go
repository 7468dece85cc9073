package engine

import (
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
)

// mostSteered is the largest cluster in which moved pods are steered. In a larger one kube-scheduler
// scores only some of the nodes, and may never see the one that is meant.
const mostSteered = 100

// usher guides evicted pods to the nodes planned for them, one node at a time.
//
// A pod's successor is scheduled before it could be nominated. So the scheduler is told instead to
// prefer no other node that has room, for as long as it takes the pods of one leg to land. That keeps
// no pod off any node, so a mark that outlives a crash does no harm.
type usher struct {
	leg *leg
	// discouraged are the claims that are marked so. They stay so from leg to leg, which saves writes.
	discouraged []*claim
}

type leg struct {
	plan.Leg
	began time.Time
	// open is set once the marks are in place, and pods may be evicted.
	open bool
	// running is how many pods of the same workloads ran when the leg began.
	running int
}

func (e *Engine) canSteerMoves() bool { return e.steers() && len(e.fleet.members) <= mostSteered }

// steersMoves reports whether a plan may count on steering for room. It may not where pools surge, as a
// pod and its successor then need room at the same time.
func (e *Engine) steersMoves() bool {
	return e.canSteerMoves() &&
		!slices.ContainsFunc(e.inventory.order, func(p *pool) bool { return p.Spec.Disruption.Drain.SurgeSingleReplicas })
}

// steered reports whether a node's pods leave a leg at a time. Half of its drain's time is left to finish it unsteered.
func (e *Engine) steered(c *claim) bool {
	if !c.is(v1alpha1.Draining) || c.node == nil {
		return false
	}
	removal := c.Status.Removal
	forRoom := !c.unsteered && removal.Reason == string(model.Underutilized) && e.steersMoves()
	forPlacement := removal.Delicate && e.canSteerMoves()
	return removal.Phase == v1alpha1.Evicting && (forRoom || forPlacement) &&
		removal.Deadline.Sub(e.now) > e.disruption(c).DrainDeadline/2 && hasWork(c.node)
}

func (e *Engine) stepUsher() {
	u := &e.usher
	var draining []*claim
	for _, c := range e.claims.awake {
		if e.steered(c) {
			draining = append(draining, c)
		}
	}
	if l := u.leg; l != nil && !e.past(l.began, e.timers.Hold) && (e.running(l) < l.running || slices.ContainsFunc(draining, l.evictsFrom)) {
		l.open = l.open || e.marksShow(l)
		return
	}
	u.leg = nil
	if len(draining) > 0 {
		return
	}
	for _, c := range u.discouraged {
		e.discourage(c, false)
	}
	u.discouraged = nil
}

func (u *usher) state() disrupt.LegState {
	switch {
	case u.leg == nil:
		return disrupt.NoLeg
	case u.leg.open:
		return disrupt.Landing
	default:
		return disrupt.Marking
	}
}

func (e *Engine) beginLeg(next plan.Leg) {
	u := &e.usher
	u.leg = &leg{Leg: next, began: e.now}
	u.leg.running = e.running(u.leg)
	if c := e.claimNamed(next.Node); c != nil {
		e.discourage(c, false)
	}
	for _, name := range next.Rivals {
		if c := e.claimNamed(name); c != nil && c.is(v1alpha1.Ready) {
			if e.discourage(c, true); !slices.Contains(u.discouraged, c) {
				u.discouraged = append(u.discouraged, c)
			}
		}
	}
}

func (e *Engine) discourage(c *claim, discouraged bool) {
	c.discouraged = discouraged
	e.claims.wake(c)
}

// marksShow reports whether the view has the leg's marks, and so the scheduler most likely has too.
func (e *Engine) marksShow(l *leg) bool {
	return !slices.ContainsFunc(append([]string{l.Node}, l.Rivals...), func(name string) bool {
		c := e.claimNamed(name)
		return c != nil && c.node != nil && (c.act.busy || e.markOf(c) != c.wantedMark() || c.node.Mark != c.wantedMark())
	})
}

// running counts the pods of a leg's workloads that have a node and are not ending.
func (e *Engine) running(l *leg) (pods int) {
	for _, n := range e.fleet.view.Nodes {
		for _, pod := range n.Pods {
			if !pod.Terminating && slices.ContainsFunc(l.Pods, func(moved *model.Pod) bool { return moved.Shape.Owner == pod.Shape.Owner }) {
				pods++
			}
		}
	}
	return pods
}

// evictsFrom reports whether some of the leg's pods are still to be evicted from a node.
func (l *leg) evictsFrom(c *claim) bool {
	return slices.ContainsFunc(c.node.Pods, func(pod *model.Pod) bool { return !pod.Terminating && l.Takes(pod) })
}
