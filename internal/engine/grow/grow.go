// Package grow plans for waiting work, and turns each launch of the plan into a Requested claim. That is where a launch begins.
//
// These plans are quick, and are made beside the scans for removals, so that no pod waits for a search.
package grow

import (
	"cmp"
	"maps"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/demand"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/launch"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/engine/removal"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/engine/supply"
	"github.com/neap/neap/internal/model"
)

// Grower buys machines.
type Grower struct {
	Turn      *effect.Turn
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Demand    *demand.Demand
	Backoffs  *backoff.Backoffs
	Supply    *supply.Supply
	Planner   *planning.Planner
	Removals  *removal.Removals
	Groups    *launch.Groups
	Savings   *savings.Book
	Requests  *Requests
	Pace      *pace.Growth

	bought int
}

// Bought counts the machines that Buy has ordered. A plan that began at a lower count has not held them against limits.
func (g *Grower) Bought() int { return g.bought }

// Step has a plan made, if one is due. A stale view does not stop that: it is old, but whole.
func (g *Grower) Step() {
	g.Supply.ReadFloors()
	if !g.Pace.Due(g.Turn.Now) || !g.Inventory.Settled() {
		return
	}
	g.Fleet.LearnFromNew()
	g.Fleet.RefreshMarket()
	round := g.Pace.Begin()
	if !round.Wanted && !g.anythingToPlan() {
		g.Pace.Done(round)
		g.Demand.SetUnschedulable(nil)
		return
	}
	d := g.Planner.ForGrowth(&g.Pace.Gate)
	g.Turn.Ask(d.Request(&makePlan{Decision: d, grower: g, round: round, bought: g.bought, fresh: g.Fleet.View().Stale == nil}))
}

// anythingToPlan spares a large cluster a plan for each burst of pods that found room by themselves.
// Whatever else calls for machines is found by the next scan.
func (g *Grower) anythingToPlan() bool {
	keepsHeadroom := func(p *inventory.Pool) bool { return len(p.Spec.Headroom.Pods)+len(p.Spec.Headroom.Resources) > 0 }
	return g.Demand.Any() || g.Supply.HasFloors() || !g.Pace.CaughtUp() ||
		slices.ContainsFunc(g.Inventory.Pools(), keepsHeadroom) || slices.ContainsFunc(g.Claims.Awake(), (*store.Claim).AwaitsInstance)
}

type makePlan struct {
	*planning.Decision
	grower *Grower
	round  pace.Round
	bought int
	fresh  bool
}

func (m *makePlan) Finish(err error) {
	g := m.grower
	accepted := g.Planner.Accept(m.Decision, err)
	if !accepted || m.bought != g.bought || g.Planner.Overtaken(m.Decision) {
		g.Pace.PlanNow()
		return
	}
	g.carryOut(m.Decision, m.fresh)
	g.Pace.Done(m.round)
}

// carryOut gives nothing back unless the plan was made from a fresh view.
func (g *Grower) carryOut(d *planning.Decision, fresh bool) {
	g.reopen(d.Plan.Reopen)
	g.assign(d.Plan.Place)
	g.Demand.NoteRoom(d.Plan.Place)
	if fresh {
		// A gang's machines go first. One that was merely cancelled would be kept if it came after all.
		g.rollBackGangs(d)
		g.cancelUnneeded(d.Snapshot)
	}
	g.buyAll(d.Plan)
	g.Requests.answer(d)
	g.Demand.SetUnschedulable(d.Plan.Unschedulable)
	g.scheduleNext(d.Snapshot, fresh)
}

// reopen takes back the nodes that were closed, and that waiting work needs.
func (g *Grower) reopen(nodes []string) {
	for _, name := range nodes {
		switch c := g.Fleet.ClaimNamed(name); {
		case c == nil:
		case c.Is(v1alpha1.Draining) && !c.RemovalReason().Planned() && !c.NodeReady():
			// A plan cannot tell that a closing node is not ready. One that was given up would count as starting again.
		case c.Is(v1alpha1.Draining):
			g.Removals.Abandon(c.Status.Removal.Move, 0, "waiting work needs the node")
		case c.Status.WindingDown:
			c.Status.WindingDown = false
			c.Touch()
		}
	}
}

// assign replaces what earlier plans meant for the machines on their way.
func (g *Grower) assign(placements []model.Placement) {
	for _, c := range g.Claims.Awake() {
		if c.Coming() {
			c.Status.Pods = nil
		}
	}
	for _, place := range placements {
		if c := g.Fleet.ClaimNamed(place.Node); c != nil {
			g.Demand.Assign(place.Pod, c)
		}
	}
}

func (g *Grower) buyAll(plan *model.Plan) {
	if len(plan.Launch) == 0 {
		return
	}
	moves := g.movesByPod()
	for _, l := range plan.Launch {
		c := g.Buy(l)
		// A machine for the pods of a closing node is one that its move must wait for.
		for _, pod := range l.Pods {
			c.Status.Replaces = cmp.Or(c.Status.Replaces, moves[pod])
		}
		g.chargeMoves(l, c.Status.Replaces)
	}
	// Warnings are told only beside a purchase, as the plans that follow would say the same again.
	for _, w := range plan.Warnings {
		if !planning.Tells(w) {
			g.Turn.Record(effect.Event{Kind: effect.Compromised, Object: w.Object, Reason: w.Reason, Message: w.Detail, Warning: true})
		}
	}
}

// movesByPod gives the move of each pod that is on a closing node.
func (g *Grower) movesByPod() map[string]string {
	moves := map[string]string{}
	for _, c := range g.Claims.Awake() {
		if c.Closing() && c.Node != nil {
			for _, pod := range c.Node.Pods {
				moves[pod.Name] = c.Status.Removal.Move
			}
		}
	}
	return moves
}

// chargeMoves takes a new machine's price off the savings of the moves that have made it necessary.
func (g *Grower) chargeMoves(l model.Launch, replaces string) {
	if replaces != "" {
		g.Savings.Added(replaces, l.Price)
		return
	}
	if l.Reason == model.ForHeadroom {
		g.Savings.BoughtForHeadroom(l.Price)
	}
	growth := l.Price
	for _, name := range l.Pods {
		pod := g.Demand.Pod(name)
		if pod == nil {
			continue
		}
		share := l.Price / float64(len(l.Pods))
		answered := g.Savings.BoughtFor(pod.Shape.Workload(), share)
		if answered {
			growth -= share
		}
	}
	g.Savings.Grown(l.Pool, growth, g.Turn.Now)
}

// Buy makes the claim for a launch. Package launch calls the cloud for it, once it is stored.
func (g *Grower) Buy(l model.Launch) *store.Claim {
	c := g.Claims.New(l.Pool, g.Inventory.PoolHash(l.Pool), l.Key, v1alpha1.Requested)
	c.Spec.Price = l.Price
	c.Spec.Labels = maps.Clone(l.Labels)
	c.Spec.Reason = string(l.Reason)
	c.Status.Gangs = l.Gangs
	if group := g.Inventory.Market().Group(l.Group); group != nil && group.State != model.GroupExisting {
		c.Status.AwaitsGroup = true
		g.Inventory.Outdate()
	}
	for _, alternative := range l.Alternatives {
		if l.Group == "" && alternative.Group == "" && alternative.CapacityType == l.CapacityType {
			c.Alternatives = append(c.Alternatives, alternative.Key)
		}
	}
	for _, pod := range l.Pods {
		g.Demand.Assign(pod, c)
	}
	g.bought++
	purpose := "for " + model.Counted(len(l.Pods), "pod")
	if l.Reason != "" {
		purpose = "because of " + string(l.Reason)
	}
	c.Tell(effect.TriggeredScaleUp, l.Reason, "buying %s at %.4g an hour %s", c.Describe(), l.Price, purpose)
	return c
}

// scheduleNext asks for the next plan. Pods whose machines are on their way need none before one of those is ready or lost.
func (g *Grower) scheduleNext(s *model.Snapshot, fresh bool) {
	undelivered := func(c *store.Claim) bool { return c.Spec.Group != "" && c.AwaitsInstance() }
	if !fresh || g.Demand.Unprovided() || slices.ContainsFunc(g.Claims.Awake(), undelivered) {
		g.Pace.PlanBy(g.Turn.Now.Add(g.Turn.Timers.Replan))
	}
	for _, pod := range s.Pending {
		if pod.NotBefore.After(s.Now) {
			g.Pace.PlanBy(pod.NotBefore)
		}
	}
}
