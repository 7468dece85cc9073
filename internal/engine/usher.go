package engine

import (
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
)

// usher guides evicted pods to the nodes planned for them, one node at a time.
//
// A pod's successor is scheduled before it could be admitted anywhere. So the scheduler is told instead to
// prefer no other node that has room, for as long as it takes the pods of one leg to land. That keeps
// no pod off any node, so a mark that outlives a crash does no harm.
type usher struct {
	leg *leg
	// cast are the claims that have a role. Rivals stay so from leg to leg, which saves writes.
	cast []*claim
}

// role is a node's part in a leg.
type role uint8

const (
	bystander role = iota
	// A target is where the pods are meant to go, and a rival is where else they could.
	target
	rival
)

type leg struct {
	plan.Steering
	began time.Time
	// open is set once the marks are in place, and pods may be evicted.
	open bool
	// running is how many pods of the same workloads ran when the leg began.
	running int
	// counted has that count for each node as it was last seen. A view gives a node anew when it changes.
	counted map[*model.Node]int
}

// steered reports whether a node's pods leave a leg at a time. Half of its drain's time is left to finish it unsteered.
func (e *Engine) steered(c *claim) bool {
	if !c.is(v1alpha1.Draining) || c.node == nil {
		return false
	}
	removal := c.Status.Removal
	rules := e.disruption(c)
	wanted := plan.Steered(e.steers(), &rules, model.Reason(removal.Reason)) || removal.Delicate && e.steers()
	return wanted && removal.Phase == v1alpha1.Evicting && removal.Deadline.Sub(e.now) > rules.DrainDeadline/2 && hasWork(c.node)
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
		l.open = l.open || e.marksShow()
		return
	}
	u.leg = nil
	if len(draining) > 0 {
		return
	}
	e.dismissCast()
}

func (e *Engine) dismissCast() {
	for _, c := range e.usher.cast {
		c.role = bystander
		e.claims.wake(c)
	}
	e.usher.cast = nil
}

func (u *usher) state() disrupt.SteeringState {
	switch {
	case u.leg == nil:
		return disrupt.Unsteered
	case u.leg.open:
		return disrupt.Landing
	default:
		return disrupt.Marking
	}
}

func (e *Engine) beginLeg(next plan.Steering) {
	u := &e.usher
	u.leg = &leg{Steering: next, began: e.now, counted: map[*model.Node]int{}}
	u.leg.running = e.running(u.leg)
	if next.Node == "" {
		// Any node but its rivals will do.
		for _, c := range u.cast {
			c.role = bystander
			e.claims.wake(c)
		}
	}
	e.cast(next.Node, target)
	for _, name := range next.Rivals {
		e.cast(name, rival)
	}
}

func (e *Engine) cast(node string, as role) {
	c := e.claimNamed(node)
	if c == nil || !c.is(v1alpha1.Ready) {
		return
	}
	if !slices.Contains(e.usher.cast, c) {
		e.usher.cast = append(e.usher.cast, c)
	}
	c.role = as
	e.claims.wake(c)
}

// marksShow reports whether the view has the marks of all roles, and so the scheduler most likely has too.
func (e *Engine) marksShow() bool {
	return !slices.ContainsFunc(e.usher.cast, func(c *claim) bool {
		return c.is(v1alpha1.Ready) && c.node != nil && (c.act.busy || e.markOf(c) != c.wantedMark() || c.node.Mark != c.wantedMark())
	})
}

// running counts the pods of a leg's workloads that have a node and are not ending.
func (e *Engine) running(l *leg) (pods int) {
	for _, n := range e.fleet.view.Nodes {
		if _, known := l.counted[n]; !known {
			l.counted[n] = l.runningOn(n)
		}
		pods += l.counted[n]
	}
	return pods
}

func (l *leg) runningOn(n *model.Node) (pods int) {
	for _, pod := range n.Pods {
		if !pod.Terminating && slices.ContainsFunc(l.Pods, func(moved *model.Pod) bool { return moved.Shape.Owner == pod.Shape.Owner }) {
			pods++
		}
	}
	return pods
}

// evictsFrom reports whether some of the leg's pods are still to be evicted from a node.
func (l *leg) evictsFrom(c *claim) bool {
	return slices.ContainsFunc(c.node.Pods, func(pod *model.Pod) bool { return !pod.Terminating && l.Takes(pod) })
}
