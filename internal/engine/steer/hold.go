package steer

import (
	"context"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/demand"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Holds keeps new nodes for the pods that they were bought for.
//
// A new node is held until its daemons have their room. Then it is earmarked, and takes only the pods
// that have been admitted to it, until those have landed. They are admitted while their machine boots.
type Holds struct {
	Parts
	// holds has no dropped claim.
	holds map[*store.Claim]*hold
}

type hold struct {
	// upAt is when the node was first seen ready, and clearedAt when it had nothing of its own left to wait for.
	upAt, clearedAt time.Time
	// refused says that the orchestrator would not admit one of its pods. The node then opens to all.
	refused bool
}

// NewHolds returns holds that have seen no claim.
func NewHolds(parts Parts) *Holds {
	hs := &Holds{Parts: parts, holds: map[*store.Claim]*hold{}}
	parts.Claims.OnDrop(func(c *store.Claim) { delete(hs.holds, c) })
	return hs
}

func (hs *Holds) of(c *store.Claim) *hold {
	if hs.holds[c] == nil {
		hs.holds[c] = &hold{}
	}
	return hs.holds[c]
}

// Wanted reports whether a node that has just joined is to be held.
func (hs *Holds) Wanted(c *store.Claim) bool {
	if c.Spec.Found || c.Node.HasWork() {
		return false
	}
	// Even if its own pods have found room elsewhere, other waiting pods would take that of its daemons.
	daemonsAtRisk := c.Spec.Reason == "" && hs.Demand.Any() && len(hs.Fleet.View().Daemons) > 0
	return len(c.Status.Gangs) > 0 || hs.Steerer != nil && (daemonsAtRisk || len(hs.Demand.WaitingFor(c)) > 0)
}

// Step admits the pods of machines on their way, and ends the holds that have served their purpose.
func (hs *Holds) Step() {
	var held []*store.Claim
	for _, c := range hs.Claims.Awake() {
		if !c.Coming() {
			continue
		}
		if hs.Steerer != nil && c.Status.ProviderID != "" {
			hs.admit(c)
		}
		if c.Status.Held && c.Node != nil {
			held = append(held, c)
		}
	}
	if len(held) == 0 {
		return
	}
	awaited := hs.awaitedPurchases()
	for _, c := range held {
		h := hs.of(c)
		hs.advance(c, h)
		earmarked := hs.Marks.Earmarked(c) && !h.refused && hs.earmarkLasts(c, h, awaited)
		if !h.clearedAt.IsZero() && !earmarked {
			c.Status.Held = false
			c.Touch()
		}
	}
}

// awaitedPurchases returns when the machines were bought that spread pods still wait for.
func (hs *Holds) awaitedPurchases() []time.Time {
	var awaited []time.Time
	for _, c := range hs.Claims.Awake() {
		if c.Coming() && !slices.Contains(awaited, c.Born) && slices.ContainsFunc(hs.Demand.WaitingFor(c), isSpread) {
			awaited = append(awaited, c.Born)
		}
	}
	return awaited
}

// advance clears a node that has nothing of its own left to wait for, and earmarks it if that is of use.
func (hs *Holds) advance(c *store.Claim, h *hold) {
	if h.upAt.IsZero() && c.Is(v1alpha1.Registered) && c.NodeReady() {
		h.upAt = hs.Turn.Now
	}
	if !h.clearedAt.IsZero() || !hs.cleared(c, h) {
		return
	}
	h.clearedAt = hs.Turn.Now
	useful := slices.ContainsFunc(hs.Demand.WaitingFor(c), func(pod *model.Pod) bool { return demand.Suits(c.Node, pod) })
	if hs.Steerer != nil && useful && hs.daemonsRun(c) {
		hs.Marks.Earmark(c)
	}
}

// cleared reports whether a held node has nothing of its own left to wait for. What lifts a
// start-up taint may itself need the node open, so only a gang waits for longer than Timers.Hold.
func (hs *Holds) cleared(c *store.Claim, h *hold) bool {
	waitedEnough := !h.upAt.IsZero() && hs.Turn.Past(h.upAt, hs.Turn.Timers.Hold)
	return hs.Fleet.Startup.Overdue(c) || hs.gangsWhole(c) && (waitedEnough || hs.daemonsRun(c))
}

// gangsWhole reports whether every machine of the claim's gangs has started.
func (hs *Holds) gangsWhole(c *store.Claim) bool {
	if len(c.Status.Gangs) == 0 {
		return true
	}
	shared := func(gang string) bool { return slices.Contains(c.Status.Gangs, gang) }
	return hs.Growth.CaughtUp() && !slices.ContainsFunc(hs.Claims.Awake(), func(other *store.Claim) bool {
		return other.Coming() && slices.ContainsFunc(other.Status.Gangs, shared) && !hs.Fleet.Startup.Done(other)
	})
}

// daemonsRun reports whether the node has started and its daemons have taken their room. An earmark would keep them off.
func (hs *Holds) daemonsRun(c *store.Claim) bool {
	machine := &c.Node.Machine
	return hs.Fleet.Startup.Done(c) && !slices.ContainsFunc(hs.Fleet.View().Daemons, func(daemon *model.Shape) bool {
		return fit.BrokenRule(daemon, machine) == nil && fit.Untolerated(daemon, machine) == nil && fit.HoldsAlone(machine, daemon) &&
			!slices.ContainsFunc(c.Node.Pods, func(pod *model.Pod) bool { return pod.Shape.Owner == daemon.Owner })
	})
}

// earmarkLasts reports whether an earmark has time left, and a purpose. It lasts while spread pods
// wait for any machine of the same purchase: one that strayed into a gap here would take the turn of
// a pod that has its room in this zone.
func (hs *Holds) earmarkLasts(c *store.Claim, h *hold, awaited []time.Time) bool {
	timers := &hs.Turn.Timers
	if hs.Turn.Past(h.clearedAt, timers.Steer) && hs.Turn.Past(h.upAt, timers.Hold+timers.Steer) {
		return false
	}
	samePurchase := func(at time.Time) bool { return at.Sub(c.Born).Abs() <= timers.BatchMax }
	return len(hs.Demand.WaitingFor(c)) > 0 || slices.ContainsFunc(awaited, samePurchase)
}

// isSpread reports whether it matters which of a purchase's nodes a pod lands on. A soft rule does not
// keep the scheduler from putting all replicas on the first that opens.
func isSpread(pod *model.Pod) bool {
	return len(pod.Shape.Spreads) > 0 || slices.ContainsFunc(pod.Shape.AntiAffinity, func(rule model.PodRule) bool { return rule.Soft })
}

// admit lets the pods that are planned for a machine past its earmark.
func (hs *Holds) admit(c *store.Claim) {
	for _, pod := range hs.Demand.ToAdmit(c) {
		call := &admitPod{hold: hs.of(c), steerer: hs.Steerer, pod: pod, instance: c.Status.ProviderID}
		hs.Turn.Ask(effect.Request{Name: "cluster.Admit", Object: "pod/" + pod.Name, Call: call})
	}
}

type admitPod struct {
	hold     *hold
	steerer  adapter.Steerer
	pod      *model.Pod
	instance string
}

func (a *admitPod) Run(ctx context.Context) error {
	return effect.Ignore(a.steerer.Admit(ctx, a.pod, a.instance), adapter.ErrGone)
}

func (a *admitPod) Finish(err error) {
	if err != nil {
		a.hold.refused = true
	}
}
