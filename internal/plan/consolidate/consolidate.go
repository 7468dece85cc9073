// Package consolidate chooses the nodes that go: those that are empty, those whose work has room elsewhere or on
// cheaper machines, and those that have to be replaced. It gives a reason for every node that stays.
//
// Begin with Run, which lists the steps. Each node is a candidate, and a move is some candidates that go
// together, with the machines that replace them. The parts, each of which uses only those before it, are:
//
//   - allowance and budgets: what the operator and the workloads let go;
//   - fleet: the candidates, and how wasteful each is;
//   - triage and closer: what keeps a node that can be told without a search;
//   - mover: what would come of one move, with harmCheck for what it would leave worse off;
//   - recorder: the moves that are made, as entries of the plan;
//   - refusals and memory: why a move is not made, and for how long that stands;
//   - search: which moves are tried, and in which order.
//
// Recheck judges a chosen move again, once its nodes are closed. docs/disruption.md describes the whole.
package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/protect"
)

// Run fills in the plan's Remove, Keep, Close and Discourage, once all waiting work has its place.
// roomless are the waiting expendable pods that have none.
func Run(d *draft.Draft, roomless []*place.Batch) {
	compute := d.Placer.Compute()
	budgets := newBudgets(d.Snap, protect.NewTally(d.Snap))
	fleet := newFleet(d, budgets)
	reserves := newReserves(d, fleet)
	mover := newMover(d, fleet, budgets, reserves, roomless)

	triage := triage{draft: d, snap: d.Snap, budgets: budgets, compute: d.State.Resources()[compute], draining: fleet.draining}
	for _, c := range fleet.all {
		triage.examine(c)
	}
	fleet.appraise()
	closer{draft: d, snap: d.Snap, budgets: budgets, reserves: reserves}.closeAll(fleet.all)
	memory := newMemory(d, len(fleet.all))
	memory.recall(fleet.all)

	s := newSearch(d, fleet, budgets, mover, memory)
	s.replaceDue()
	s.removeWholeGroups()
	s.removeEmpty()
	s.consolidate()
	s.replaceInStages()

	d.Plan.Keep = slices.Grow(d.Plan.Keep, len(fleet.all))
	for _, c := range fleet.all {
		if !c.Removed {
			d.Plan.Keep = append(d.Plan.Keep, c.verdict(budgets))
		}
	}
	d.Plan.Discourage = fleet.discouraged()
}
