package engine

import (
	"context"
	"slices"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// steer guides pods to the nodes that were bought for them.
//
// A new node is held until its daemons have their room. Then it is earmarked, and takes only the pods
// that have been admitted to it, until those have landed. They are admitted while their machine boots.
func (e *Engine) steer() {
	var held []*claim
	for _, c := range e.claims.awake {
		if c.coming() && !c.admitted && c.Status.ProviderID != "" && e.steers() {
			e.admit(c)
		}
		if c.coming() && c.Status.Held && c.node != nil {
			held = append(held, c)
		}
	}
	if len(held) == 0 {
		return
	}
	// awaited are the times at which the machines were bought that spread pods still wait for.
	var awaited []time.Time
	for _, c := range e.claims.awake {
		if c.coming() && !slices.Contains(awaited, c.born) && slices.ContainsFunc(e.waitingFor(c), isSpread) {
			awaited = append(awaited, c.born)
		}
	}
	for _, c := range held {
		if c.steeredAt.IsZero() {
			if !e.fitToOpen(c) {
				continue
			}
			c.steeredAt = e.now
			c.earmarked = e.steers() && e.settledIn(c) && slices.ContainsFunc(e.waitingFor(c), c.suits)
		}
		if !c.earmarked || c.refused || !e.keepsEarmarked(c, awaited) {
			c.Status.Held = false
			e.touch(c)
		}
	}
}

// fitToOpen reports whether a held node has nothing of its own left to wait for. What lifts a
// start-up taint may itself need the node open, so only a gang waits for longer than Timers.Hold.
func (e *Engine) fitToOpen(c *claim) bool {
	return e.overdue(c) || e.gangsWhole(c) && (e.settledIn(c) || !c.upAt.IsZero() && e.past(c.upAt, e.timers.Hold))
}

// settledIn reports whether the node has started and its daemons have taken their room. An earmark
// would keep them off.
func (e *Engine) settledIn(c *claim) bool {
	machine := &c.node.Machine
	return !e.starting(c) && !slices.ContainsFunc(e.fleet.view.Daemons, func(daemon *model.Shape) bool {
		return fit.BrokenRule(daemon, machine) == nil && fit.Untolerated(daemon, machine) == nil &&
			!slices.ContainsFunc(c.node.Pods, func(pod *model.Pod) bool { return pod.Shape.Owner == daemon.Owner })
	})
}

// suits reports whether the node has turned out such that a pod could run on it. An earmark is no use to one that could not.
func (c *claim) suits(pod *model.Pod) bool {
	machine := &c.node.Machine
	for name, amount := range pod.Shape.Requests {
		if amount > machine.Allocatable.Supply(name) {
			return false
		}
	}
	return fit.BrokenRule(pod.Shape, machine) == nil && fit.Untolerated(pod.Shape, machine) == nil
}

// keepsEarmarked reports whether an earmark has time left, and a purpose. It lasts while spread pods
// wait for any machine of the same purchase: one that strayed into a gap here would take the turn of
// a pod that has its room in this zone.
func (e *Engine) keepsEarmarked(c *claim, awaited []time.Time) bool {
	if e.past(c.steeredAt, e.timers.Hold) && e.past(c.upAt, 2*e.timers.Hold) {
		return false
	}
	return len(e.waitingFor(c)) > 0 || slices.ContainsFunc(awaited, func(at time.Time) bool { return at.Sub(c.born).Abs() <= e.timers.BatchMax })
}

func (e *Engine) waitingFor(c *claim) []*model.Pod {
	var pods []*model.Pod
	for _, name := range c.Status.Pods {
		if w := e.demand.waiters[name]; w != nil && w.pod != nil && w.claim == c {
			pods = append(pods, w.pod)
		}
	}
	return pods
}

// admit lets the pods that are planned for a machine past its earmark. Where the orchestrator refuses, the node opens to all.
func (e *Engine) admit(c *claim) {
	c.admitted = true
	cluster := e.opts.Cluster
	instance := c.Status.ProviderID
	for _, pod := range e.waitingFor(c) {
		w := e.demand.waiters[pod.Name]
		if w.admitted == instance {
			continue
		}
		w.admitted = instance
		e.do(&gate{}, "cluster.Admit", "pod/"+pod.Name, func(ctx context.Context) error {
			return unless(cluster.(adapter.Steerer).Admit(ctx, pod, instance), ErrGone)
		}, func(err error) { c.refused = c.refused || err != nil })
	}
}

// isSpread reports whether it matters which of a purchase's nodes a pod lands on. A soft rule does not
// keep the scheduler from putting all replicas on the first that opens.
func isSpread(pod *model.Pod) bool {
	return len(pod.Shape.Spreads) > 0 || slices.ContainsFunc(pod.Shape.AntiAffinity, func(rule model.PodRule) bool { return rule.Soft })
}
