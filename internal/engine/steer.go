package engine

import (
	"context"
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// steer hints pods towards the held nodes that were bought for them, and then ends the holds.
//
// A pod that lands in a gap on another node does no harm, unless it is spread over zones: then it
// takes the place of one that has room only there. So where such pods wait, the nodes that were
// bought together open together, unless one has waited for Timers.Hold.
func (e *Engine) steer() {
	var (
		due, hinted []*claim
		// These are when the first machine was bought whose pods, and whose spread pods, have nowhere to go yet.
		anyAwaited, spreadAwaited time.Time
	)
	for _, c := range e.claims.awake {
		switch held := c.Status.Held && c.node != nil; {
		case !c.coming():
		case held && !c.steeredAt.IsZero():
			hinted = append(hinted, c)
		case held && e.fitToOpen(c):
			due = append(due, c)
		case c.steeredAt.IsZero() && e.steers() && len(c.Status.Pods) > 0:
			if anyAwaited = earliest(anyAwaited, c.born); slices.ContainsFunc(e.waitingFor(c), isSpread) {
				spreadAwaited = earliest(spreadAwaited, c.born)
			}
		}
	}
	if slices.ContainsFunc(due, func(c *claim) bool { return e.heldOut(c) || !e.boughtWith(c, spreadAwaited) }) {
		for _, c := range e.nextToOpen(due, anyAwaited) {
			e.hint(c)
			hinted = append(hinted, c)
		}
	}
	if !slices.ContainsFunc(hinted, func(c *claim) bool { return c.hints > 0 && !e.past(c.steeredAt, e.timers.Hold) }) {
		for _, c := range hinted {
			c.Status.Held = false
			e.touch(c)
			// A plan made while the scheduler is half way through pods with no hint would buy for some that it will place.
			if pods := e.waitingFor(c); !e.growth.again.IsZero() && len(hintable(pods)) < len(pods) {
				e.growth.again = e.now.Add(e.timers.Scan)
			}
		}
	}
}

// boughtWith reports whether a machine that was bought at that time is not much younger than the claim's.
func (e *Engine) boughtWith(c *claim, at time.Time) bool {
	return !at.IsZero() && at.Sub(c.born) <= e.timers.BatchMax
}

func (e *Engine) heldOut(c *claim) bool {
	return e.overdue(c) || !c.upAt.IsZero() && e.past(c.upAt, e.timers.Hold)
}

// fitToOpen reports whether a held node has nothing of its own left to wait for. What lifts a
// start-up taint may itself need the node open, so only a gang waits for longer than Timers.Hold.
func (e *Engine) fitToOpen(c *claim) bool {
	return e.overdue(c) || e.gangsWhole(c) && (e.heldOut(c) || !e.starting(c) && e.hasDaemons(c))
}

// hasDaemons reports whether the node's daemons have taken their room. No hint keeps it for them.
func (e *Engine) hasDaemons(c *claim) bool {
	machine := &c.node.Machine
	return !slices.ContainsFunc(e.fleet.view.Daemons, func(daemon *model.Shape) bool {
		return fit.BrokenRule(daemon, machine) == nil && fit.Untolerated(daemon, machine) == nil &&
			!slices.ContainsFunc(c.node.Pods, func(pod *model.Pod) bool { return pod.Shape.Owner == daemon.Owner })
	})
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

// nextToOpen puts off the nodes on which some room is kept by no hint. They open last, once the
// spread pods of the others have landed: any pod that still waited could take that room.
func (e *Engine) nextToOpen(due []*claim, awaited time.Time) []*claim {
	var kept []*claim
	later := map[string]bool{}
	for _, c := range due {
		pods := e.waitingFor(c)
		if !e.steers() || len(hintable(pods)) == len(pods) || e.past(c.upAt, 2*e.timers.Hold) {
			kept = append(kept, c)
		}
		for _, pod := range pods {
			later[pod.Shape.Owner] = true
		}
	}
	if len(kept) > 0 || !slices.ContainsFunc(due, func(c *claim) bool { return !e.boughtWith(c, awaited) }) {
		return kept
	}
	for _, w := range e.demand.waiters {
		// A workload with pods for these very nodes may not be able to land without them.
		if w.pod != nil && w.claim != nil && !w.claim.steeredAt.IsZero() && !e.past(w.claim.steeredAt, e.timers.Hold/2) &&
			isSpread(w.pod) && !later[w.pod.Shape.Owner] {
			return nil
		}
	}
	return due
}

// hint sends the hints for a node that is about to open. They go out at the last moment, because
// some schedulers clear one after a failed attempt.
func (e *Engine) hint(c *claim) {
	if c.steeredAt = e.now; !e.steers() {
		return
	}
	cluster, node := e.opts.Cluster, c.node.Name
	for _, pod := range hintable(e.waitingFor(c)) {
		c.hints++
		e.do(&gate{}, "cluster.Nominate", "pod/"+pod.Name, func(ctx context.Context) error {
			return unless(cluster.Nominate(ctx, pod, node), ErrGone)
		}, func(error) { c.hints-- })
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

// hintable returns those of a node's pods that can be hinted to it together. When the scheduler
// tries a pod on a node, it counts the others hinted there towards the pod's skew, so more than
// MaxSkew of them block each other. The pods that get no hint find the room that the rest leave.
func hintable(planned []*model.Pod) (chosen []*model.Pod) {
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

func isSpread(pod *model.Pod) bool {
	return slices.ContainsFunc(pod.Shape.Spreads, func(spread model.Spread) bool { return !spread.Soft })
}
