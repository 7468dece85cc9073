package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/verify"
)

// growth paces the plans for waiting work. They are quick, and run beside the search for removals.
type growth struct {
	gate
	// urgent asks for a plan now, and again for one at that time.
	urgent bool
	again  time.Time
	floors map[string]Floor
	// bought counts new claims. A plan made before the latest cannot have counted it against limits.
	bought int
	// losses counts machines that will not come after all; replanned is how many plans have made up for.
	losses, replanned int
}

// decision is a verified plan and its input. It is immutable.
type decision struct {
	snapshot *model.Snapshot
	plan     *model.Plan
}

// decide plans and verifies away from the loop. A plan that fails is dropped: done gets nil.
func (e *Engine) decide(g *gate, name string, s *model.Snapshot, done func(*decision)) {
	// The same input would be rejected again; another seed may not be.
	s.Seed += uint64(g.failures)
	d := &decision{snapshot: s}
	e.do(g, name, "cluster", func(context.Context) (err error) {
		defer recoverInto(&err)
		d.plan = plan.Make(s)
		return verify.Plan(s, d.plan)
	}, func(err error) {
		if err != nil {
			e.record(Event{Kind: PlanRejected, Object: "plan/" + name, Message: fmt.Sprintf("%.1000s", err.Error()), Warning: true})
			done(nil)
			return
		}
		if last := e.lastPlan.Load(); last == nil || !s.Now.Before(last.snapshot.Now) {
			e.lastPlan.Store(d)
		}
		done(d)
	})
}

// recoverInto keeps a fault in the pure planner from taking down launches and drains in progress.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the planner failed: %v\n%s", cause, debug.Stack())
	}
}

func (e *Engine) readFloors() {
	if e.opts.Floors == nil {
		return
	}
	if floors := e.opts.Floors.Floors(); !maps.Equal(floors, e.growth.floors) {
		e.growth.floors = maps.Clone(floors)
		e.growth.urgent = true
		e.scan.stirred = true
	}
}

func (e *Engine) planGrowth() {
	g := &e.growth
	e.readFloors()
	due := earliest(e.batchCloses(), g.again)
	if !g.urgent && (due.IsZero() || e.now.Before(due)) || !g.open(e.now) || e.fleet.view.Stale != nil || !e.inventory.settled() {
		return
	}
	if e.scan.unlearned {
		e.scan.unlearned = false
		e.learn()
	}
	e.openMarket()
	g.urgent = false
	g.again = time.Time{}
	e.demand.first = time.Time{}
	if e.nothingToGrow() {
		g.replanned = g.losses
		e.demand.unschedulable = nil
		return
	}
	s := e.snapshot()
	s.GrowOnly = true
	s.History.Outlooks = e.scan.outlooks
	bought := g.bought
	losses := g.losses
	revision := e.inventory.config.Revision
	e.decide(&g.gate, "plan.grow", s, func(d *decision) {
		switch {
		case d == nil, bought != g.bought, revision != e.opts.Pools.Config().Revision:
			g.urgent = true
		default:
			e.grow(d)
			g.replanned = losses
		}
	})
}

// nothingToGrow spares a large cluster a plan for each burst of pods that found room by themselves.
// Whatever else calls for machines is found by the next scan.
func (e *Engine) nothingToGrow() bool {
	wanted := e.scan.wantsGrowth || slices.ContainsFunc(e.inventory.order, func(p *pool) bool {
		return len(p.Spec.Headroom.Pods)+len(p.Spec.Headroom.Resources) > 0
	})
	e.scan.wantsGrowth = false
	return !wanted && len(e.demand.waiters) == 0 && len(e.growth.floors) == 0 && e.growth.replanned == e.growth.losses &&
		!slices.ContainsFunc(e.claims.awake, awaitsListing)
}

// grow carries out a plan for waiting work.
func (e *Engine) grow(d *decision) {
	for _, name := range d.plan.Reopen {
		switch c := e.claimNamed(name); {
		case c == nil:
		case c.is(v1alpha1.Draining):
			e.abandon(c.Status.Removal.Move, 0, "waiting work needs the node")
		case c.Status.WindingDown:
			c.Status.WindingDown = false
			e.touch(c)
		}
	}
	for _, c := range e.claims.awake {
		if c.coming() {
			c.Status.Pods = nil
		}
	}
	for _, place := range d.plan.Place {
		if c := e.claimNamed(place.Node); c != nil {
			e.intend(place.Pod, c)
		}
	}
	// A gang's machines go first. One that was merely cancelled would be kept if it came after all.
	e.rollBackGangs(d)
	e.cancelUnneeded(d)
	moves := e.movesByPod()
	for _, launch := range d.plan.Launch {
		// A machine for the pods of a closing node is one that its move must wait for.
		c := e.buy(launch)
		for _, pod := range launch.Pods {
			c.Status.Replaces = cmp.Or(c.Status.Replaces, moves[pod])
		}
		e.noteBought(launch, c.Status.Replaces)
	}
	e.tellWarnings(d.plan)
	e.answerRequests(d)
	e.tellUnschedulable(d.plan.Unschedulable)

	// Pods whose machines are on their way need no new plan before one of those is ready or lost.
	if e.unprovided() || slices.ContainsFunc(e.claims.awake, awaitsGroup) {
		e.planAgain()
	}
	for _, pod := range d.snapshot.Pending {
		if pod.NotBefore.After(d.snapshot.Now) {
			e.growth.again = earliest(e.growth.again, pod.NotBefore)
		}
	}
}

// tellWarnings speaks only when something is bought, as the plans that follow would say the same again.
func (e *Engine) tellWarnings(p *model.Plan) {
	if len(p.Launch) == 0 {
		return
	}
	for _, w := range p.Warnings {
		e.record(Event{Kind: Compromised, Object: w.Object, Reason: w.Reason, Message: w.Detail, Warning: true})
	}
}

func (e *Engine) planAgain() { e.growth.again = earliest(e.growth.again, e.now.Add(e.timers.Scan)) }

// unprovided reports whether some pod waits with no machine coming for it.
func (e *Engine) unprovided() bool {
	for _, w := range e.demand.waiters {
		if w.claim == nil || !w.claim.coming() {
			return true
		}
	}
	return len(e.demand.unschedulable) > 0
}

func awaitsGroup(c *claim) bool { return c.Spec.Group != "" && awaitsListing(c) }

// buy makes the claim for a launch.
func (e *Engine) buy(launch model.Launch) *claim {
	c := e.newClaim(launch.Pool, launch.Key, v1alpha1.Requested)
	c.Spec.Price = launch.Price
	c.Spec.Reason = string(launch.Reason)
	c.Status.Gangs = launch.Gangs
	if g := e.inventory.market.Group(launch.Group); g != nil && g.State != model.GroupExisting {
		c.Status.AwaitsGroup = true
		e.inventory.outdated = true
	}
	if launch.Group == "" {
		for _, alternative := range launch.Alternatives {
			if alternative.Group == "" && alternative.CapacityType == launch.CapacityType {
				c.alternatives = append(c.alternatives, alternative.Key)
			}
		}
	}
	for _, pod := range launch.Pods {
		e.intend(pod, c)
	}
	e.growth.bought++
	purpose := "for " + model.Counted(len(launch.Pods), "pod")
	if launch.Reason != "" {
		purpose = "because of " + string(launch.Reason)
	}
	e.tell(c, TriggeredScaleUp, launch.Reason, "buying %s at %.4g an hour %s", c.machine(), launch.Price, purpose)
	return c
}

func poolIn(s *model.Snapshot, name string) *model.Pool {
	for _, p := range s.Pools {
		if p.Name == name {
			return p
		}
	}
	return &model.Pool{}
}

// cancelUnneeded gives up machines that a group has not delivered, and that nothing waits for any more.
func (e *Engine) cancelUnneeded(d *decision) {
	for _, c := range e.claims.awake {
		if !c.coming() || c.Spec.Group == "" || c.Status.ProviderID != "" || c.Status.Attempt != nil ||
			c.Spec.Found || c.Spec.Reason != "" || c.Status.Replaces != "" || len(c.Status.Pods) > 0 {
			continue
		}
		// A floor, headroom or a group that must be whole may be counting on it.
		p := poolIn(d.snapshot, c.Spec.Pool)
		g := e.inventory.market.Group(c.Spec.Group)
		if g != nil && !g.Options.ZeroOrMax && p.MinNodes == 0 && len(p.Headroom) == 0 && e.groupSize(c.Spec.Group) > g.Min {
			e.tell(c, ScaleDown, model.NoLongerNeeded, "cancelling %s, which nothing waits for any more", c.machine())
			e.giveUp(c, model.NoLongerNeeded)
		}
	}
}

// lose gives up a machine that has failed to come, and has its work planned again at once.
func (e *Engine) lose(c *claim, reason model.Reason) {
	e.growth.losses++
	e.growth.urgent = true
	if move := c.Status.Replaces; move != "" {
		e.abandon(move, e.timers.Settle, "a replacement failed: "+string(reason))
	}
	e.giveUp(c, reason)
}

// rollBackGangs gives up every machine that was bought for a gang that can no longer be whole.
func (e *Engine) rollBackGangs(d *decision) {
	unmet := map[string]string{}
	for _, u := range d.plan.Unschedulable {
		if w := e.demand.waiters[u.Pod]; w != nil && w.pod != nil && w.pod.Shape.Gang != "" {
			unmet[w.pod.Shape.Gang] = u.Detail
		}
	}
	for _, outcome := range d.plan.Requests {
		if pods := requestPods(d.snapshot, outcome.Request); !outcome.Met && len(pods) > 0 {
			unmet[pods[0].Shape.Gang] = outcome.Detail
		}
	}
	if len(unmet) == 0 {
		return
	}
	for _, c := range e.claims.awake {
		for _, gang := range c.Status.Gangs {
			// A call that has not been answered may still deliver; the next plan comes back to it.
			if detail, ok := unmet[gang]; ok && c.coming() && c.Status.Attempt == nil {
				e.backoffs.gangs.impose(gang, e.now, e.timers.Backoff, e.timers.BackoffMax, model.Blocker{
					Reason: model.GangIncomplete, Object: "gang/" + strings.TrimPrefix(gang, "gang/"), Detail: "gave its machines back, as not all could be had: " + detail,
				})
				e.tell(c, ScaleUpFailed, model.GangIncomplete, "giving back %s: gang %s cannot have all its machines", c.machine(), gang)
				e.giveUp(c, model.GangIncomplete)
			}
		}
	}
}

// gangsWhole reports whether every machine of the claim's gangs has started.
func (e *Engine) gangsWhole(c *claim) bool {
	if len(c.Status.Gangs) == 0 {
		return true
	}
	return e.growth.replanned == e.growth.losses && !slices.ContainsFunc(e.claims.awake, func(other *claim) bool {
		return other.coming() && slices.ContainsFunc(other.Status.Gangs, func(gang string) bool { return slices.Contains(c.Status.Gangs, gang) }) &&
			(other.node == nil || e.starting(other))
	})
}
