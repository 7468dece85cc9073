// Package plan decides what to do about a snapshot: which machines to buy, where waiting work
// goes, and which nodes to give back. It is pure, and the same snapshot always gives the same plan.
//
// Begin with Make. The packages below this one change a draft, in trials that are kept or undone, and
// the plan is read off the draft at the end. Each imports only those that come after it:
//
//   - grow serves waiting work and floors, and consolidate chooses the nodes that go;
//   - lowerbound proves a cost that no fleet can beat;
//   - buy chooses machines for given pods;
//   - explain says why a pod cannot run;
//   - draft is the plan in the making;
//   - supply is the offerings, compiled, with their limits.
//
// docs/planner.md describes growth, and docs/disruption.md removal.
package plan

import (
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/consolidate"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/grow"
	"github.com/neap/neap/internal/plan/lowerbound"
)

// Make plans for a snapshot, which it does not change.
func Make(s *model.Snapshot) *model.Plan {
	// Each round refuses more pods, so the rounds end.
	for round := 0; ; round++ {
		p := decide(s)
		s = refuseThoseBehind(s, p, round)
		if s == nil {
			return p
		}
	}
}

func decide(s *model.Snapshot) *model.Plan {
	d := draft.New(s)

	growth := grow.New(d)
	growth.Run()
	if !s.GrowOnly {
		consolidate.Run(d, growth.Roomless())
	}
	if s.Destination {
		growth.UseFreedLimits()
	}
	growth.Report()
	refuseWaitingDaemons(d)

	listPlacements(d)
	listLaunches(d)
	d.Plan.Cost = costOf(d)
	d.Plan.Warnings = warningsOf(d)
	if !s.GrowOnly && !s.Unbounded {
		d.Plan.Cost.LowerBound = lowerbound.Of(d, d.Plan.Cost.After)
	}
	return d.Plan
}
