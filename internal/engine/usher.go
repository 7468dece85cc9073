package engine

import (
	"context"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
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
	gate
	leg *leg
	// last is the node of the latest leg.
	last string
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

// steersMoves is false where pools surge, as a pod and its successor then need room at the same time.
func (e *Engine) steersMoves() bool {
	return e.steers() && len(e.fleet.members) <= mostSteered &&
		!slices.ContainsFunc(e.inventory.order, func(p *pool) bool { return p.Spec.Disruption.Drain.SurgeSingleReplicas })
}

func (e *Engine) steered(c *claim) bool {
	return !c.unsteered && c.Status.Removal.Reason == string(model.Underutilized) && e.steersMoves()
}

// awaitsUsher reports whether a draining node's pods may go only as the usher says. That also holds
// for any drain by choice that an earlier leader began, as the room that it saw may be gone.
func awaitsUsher(c *claim) bool {
	if !c.is(v1alpha1.Draining) || !c.Status.Removal.Evicting || c.cleared || c.undoing != "" || c.node == nil {
		return false
	}
	reason := model.Reason(c.Status.Removal.Reason)
	return planned(reason) && !reason.Forced() && hasWork(c.node)
}

func (e *Engine) stepUsher() {
	u := &e.usher
	var draining []*claim
	for _, c := range e.claims.awake {
		if awaitsUsher(c) {
			draining = append(draining, c)
		}
	}
	if l := u.leg; l != nil && !e.past(l.began, e.timers.Hold) && (e.running(l) < l.running || slices.ContainsFunc(draining, l.evictsFrom)) {
		l.open = l.open || e.marksShow(l)
		return
	}
	if u.leg = nil; len(draining) == 0 {
		for _, c := range u.discouraged {
			e.discourage(c, false)
		}
		u.discouraged = nil
	} else if u.open(e.now) && e.distrust() == nil {
		e.planLeg(draining)
	}
}

func (e *Engine) planLeg(draining []*claim) {
	s, after, cluster := *e.snapshot(), e.usher.last, e.opts.Cluster
	resumed := e.reading(slices.DeleteFunc(slices.Clone(draining), func(c *claim) bool { return c.reread }))
	names := make([]string, len(draining))
	for i, c := range draining {
		names[i] = c.node.Name
	}
	var next plan.Leg
	var blockers []model.Blocker
	e.do(&e.usher.gate, "plan.leg", "cluster", func(ctx context.Context) (err error) {
		defer recoverInto(&err)
		if err := resumed.read(ctx, cluster); err != nil {
			return err
		}
		s.Nodes = slices.Clone(s.Nodes)
		for _, n := range resumed.shown {
			put(s.Nodes, *n, n.State)
		}
		next, blockers = plan.NextLeg(&s, names, after)
		return nil
	}, func(err error) {
		for _, c := range resumed.claims {
			c.reread = err == nil
		}
		switch {
		case err != nil || slices.ContainsFunc(draining, func(c *claim) bool { return !awaitsUsher(c) }):
		case len(blockers) > 0:
			// The others may yet go, without this one's pods and with its room.
			c := draining[max(slices.IndexFunc(draining, func(c *claim) bool { return runs(c.node, blockers[0].Object) }), 0)]
			c.undoing = describe(blockers[:1])
		case len(next.Pods) == 0 || !slices.ContainsFunc(draining, e.hasTimeForLegs):
			for _, c := range draining {
				c.cleared = true
			}
		default:
			e.beginLeg(next)
		}
	})
}

func runs(n *model.Node, object string) bool {
	return slices.ContainsFunc(n.Pods, func(pod *model.Pod) bool { return "pod/"+pod.Name == object })
}

// hasTimeForLegs leaves half of a drain's time to finish it unsteered.
func (e *Engine) hasTimeForLegs(c *claim) bool {
	return e.steered(c) && c.Status.Removal.Deadline.Sub(e.now) > e.disruption(c).DrainDeadline/2
}

func (e *Engine) beginLeg(next plan.Leg) {
	u := &e.usher
	u.leg, u.last = &leg{Leg: next, began: e.now}, next.Node
	u.leg.running = e.running(u.leg)
	for pod, node := range next.Homes {
		if c := e.claimNamed(node); c != nil {
			e.demand.homes[pod] = c
		}
	}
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

// podsOn names those of the leg's pods that are still to be evicted from a node.
func (l *leg) podsOn(n *model.Node) (names []string) {
	for _, pod := range n.Pods {
		if !pod.Terminating && slices.ContainsFunc(l.Pods, func(moved *model.Pod) bool { return moved.Name == pod.Name }) {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (l *leg) evictsFrom(c *claim) bool { return len(l.podsOn(c.node)) > 0 }

// due names the pods that may be evicted from a node now.
func (u *usher) due(n *model.Node) []string {
	if u.leg == nil || !u.leg.open {
		return nil
	}
	return u.leg.podsOn(n)
}
