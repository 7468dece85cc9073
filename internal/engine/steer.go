package engine

import (
	"context"
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// steer guides pods to the held nodes that were bought for them, and then ends the holds.
//
// A nomination keeps a pod's room, so most nodes open once theirs are sent. That fails for pods with
// a hard spread: the scheduler counts those nominated for a node towards each other's skew, and they
// block each other. Nor does it keep softly spread pods off a node that opens before their own. A node
// with such pods is earmarked instead, and its pods are admitted by name.
func (e *Engine) steer() {
	var (
		held []*claim
		// awaited are the times at which the machines were bought that spread pods still wait for.
		awaited []time.Time
	)
	for _, c := range e.claims.awake {
		if c.coming() && c.Status.Held && c.node != nil {
			held = append(held, c)
		}
	}
	if len(held) == 0 {
		return
	}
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
			if c.earmarked = e.steers() && e.settledIn(c) && slices.ContainsFunc(e.waitingFor(c), isSpread); !c.earmarked {
				e.nominate(c)
			}
		}
		switch {
		case c.earmarked && e.keepsEarmarked(c, awaited):
			e.admit(c)
		case c.earmarked, c.hints == 0, e.past(c.steeredAt, e.timers.Hold):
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

// settledIn reports whether the node has started and its daemons have taken their room. No hint
// keeps that room for them, and an earmark would keep them off.
func (e *Engine) settledIn(c *claim) bool {
	machine := &c.node.Machine
	return !e.starting(c) && !slices.ContainsFunc(e.fleet.view.Daemons, func(daemon *model.Shape) bool {
		return fit.BrokenRule(daemon, machine) == nil && fit.Untolerated(daemon, machine) == nil &&
			!slices.ContainsFunc(c.node.Pods, func(pod *model.Pod) bool { return pod.Shape.Owner == daemon.Owner })
	})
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

// nominate sends the hints for a node that is about to open. They go out at the last moment, because
// some schedulers clear one after a failed attempt.
func (e *Engine) nominate(c *claim) {
	if !e.steers() {
		return
	}
	cluster, node := e.opts.Cluster, c.node.Name
	for _, pod := range nominees(e.waitingFor(c)) {
		c.hints++
		e.do(&gate{}, "cluster.Nominate", "pod/"+pod.Name, func(ctx context.Context) error {
			return unless(cluster.Nominate(ctx, pod, node), ErrGone)
		}, func(error) { c.hints-- })
	}
}

// admit lets the pods that are planned for an earmarked node onto it. Where the orchestrator refuses,
// the node makes do with nominations.
func (e *Engine) admit(c *claim) {
	cluster, node := e.opts.Cluster, c.node
	for _, pod := range e.waitingFor(c) {
		w := e.demand.waiters[pod.Name]
		if w.admitted == c {
			continue
		}
		w.admitted = c
		e.do(&gate{}, "cluster.Admit", "pod/"+pod.Name, func(ctx context.Context) error {
			return unless(cluster.Admit(ctx, pod, node), ErrGone)
		}, func(err error) {
			if err != nil && c.earmarked && c.Status.Held && c.node != nil {
				c.earmarked = false
				e.nominate(c)
			}
		})
	}
}

// withdrawHints takes back the hints of pods that have no place. The scheduler would go on keeping
// their room, on which plans count for other pods.
func (e *Engine) withdrawHints(unplaced []model.Unschedulable) {
	for _, u := range unplaced {
		w := e.demand.waiters[u.Pod]
		if !e.steers() || w == nil || w.pod == nil || w.pod.Nominated == "" || !w.unhint.open(e.now) {
			continue
		}
		cluster, pod := e.opts.Cluster, w.pod
		w.unhint.next = e.now.Add(e.timers.Backoff)
		e.do(&w.unhint, "cluster.Nominate", "pod/"+pod.Name, func(ctx context.Context) error {
			return unless(cluster.Nominate(ctx, pod, ""), ErrGone)
		}, func(error) {})
	}
}

// nominees returns those of a node's pods that do not block each other when all are nominated for it.
// The rest find the room that these leave.
func nominees(planned []*model.Pod) (chosen []*model.Pod) {
	for _, pod := range planned {
		if !slices.ContainsFunc(pod.Shape.Spreads, func(spread model.Spread) bool {
			return !spread.Soft && selected(chosen, spread.Selector) >= spread.MaxSkew
		}) {
			chosen = append(chosen, pod)
		}
	}
	return chosen
}

func selected(pods []*model.Pod, selector model.PodSelector) (n int) {
	for _, pod := range pods {
		if selector.Matches(pod.Shape, nil) {
			n++
		}
	}
	return n
}

// isSpread reports whether it matters which of a purchase's nodes a pod lands on. A soft rule does not
// keep the scheduler from putting all replicas on the first that opens.
func isSpread(pod *model.Pod) bool {
	return len(pod.Shape.Spreads) > 0 || slices.ContainsFunc(pod.Shape.AntiAffinity, func(rule model.PodRule) bool { return rule.Soft })
}
