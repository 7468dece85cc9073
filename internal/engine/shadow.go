package engine

import (
	"context"
	"fmt"

	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/model"
)

const hoursInMonth = 730

// Shadow is shadow mode: it watches a cluster, and reports what Neap would do with it. It has none of the
// parts that write to the cluster, the store or the cloud.
// Status, Snapshot and Why are safe from any goroutine; the rest belongs to the loop.
type Shadow struct {
	*core
	levers *planning.Levers
	// told is the latest that has been reported of each subject. Nothing is reported again while that stays the same.
	told map[string]string
}

// Run ticks until the context ends. No call is in flight once it has returned.
func (s *Shadow) Run(ctx context.Context) error { return s.run(ctx, s.Tick) }

// Tick observes and plans. It never blocks.
func (s *Shadow) Tick() {
	s.calls.beginTurn()
	s.readInventory()
	if s.inventory.Ready() {
		s.step()
	}
	status := s.newStatus(nil)
	status.DryRun = true
	status.Levers = s.levers.Latest()
	s.endTick(status)
}

func (s *Shadow) step() {
	s.observeCluster()
	listing := s.inventory.TakeListing()
	if listing != nil {
		s.fleet.SetGroups(listing.GroupsByInstance())
	}
	s.bound.Step()
	s.levers.Step()
	if s.scanner.Due() {
		d := s.scanner.Begin()
		// No move is ever made, so the plan shows where all of them would end.
		d.Snapshot.Destination = true
		s.turn.Ask(d.Request(&shadowPlan{Decision: d, shadow: s}))
	}
}

type shadowPlan struct {
	*planning.Decision
	shadow *Shadow
}

func (p *shadowPlan) Finish(err error) {
	accepted := p.shadow.scanner.Accept(p.Decision, err)
	if accepted {
		p.shadow.report(p.Plan)
	}
}

func (s *Shadow) report(plan *model.Plan) {
	before := s.told
	s.told = map[string]string{}
	for _, l := range plan.Launch {
		message := fmt.Sprintf("would buy %s at %.4g an hour for %s", backoff.Object(l.Key), l.Price, model.Counted(len(l.Pods), "pod"))
		s.told[l.Name] = message
		if before[l.Name] != message {
			s.turn.Record(effect.Event{Kind: effect.TriggeredScaleUp, Object: "nodepool/" + l.Pool, Pool: l.Pool, Reason: l.Reason, Message: message})
		}
	}
	for _, r := range plan.Remove {
		object := "node/" + r.Node
		s.told[object] = string(r.Reason)
		if before[object] != string(r.Reason) {
			s.turn.Record(effect.Event{Kind: effect.ScaleDown, Object: object, Reason: r.Reason, Message: "would remove the node"})
		}
	}
	s.demand.SetUnschedulable(plan.Unschedulable)

	const wholePlan = ""
	cost := plan.Cost
	summary := fmt.Sprintf("dry run: would buy %d machines and remove %d, taking the hourly cost from %.2f to %.2f, which saves %.2f a month",
		len(plan.Launch), len(plan.Remove), cost.Before, cost.After, (cost.Before-cost.After)*hoursInMonth)
	s.told[wholePlan] = summary
	if before[wholePlan] != summary {
		s.turn.Log.Info(summary, "before", cost.Before, "after", cost.After, "lowerBound", cost.LowerBound)
	}
}
