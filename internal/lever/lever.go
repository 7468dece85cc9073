// Package lever works out what each further step would save by itself: opting into a risk, or lifting a protection.
//
// A step is weighed by planning again from the same snapshot with that one thing changed. So its figure is the one
// that an operator gets who takes the step and plans again.
package lever

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// Step is a lever that has yet to be weighed.
type Step struct {
	lever model.Lever
	base  *model.Plan
	// taken returns the snapshot as it would be after the step.
	taken func() *model.Snapshot
	// needs, if set, tells the machines without which the step cannot be weighed.
	needs func(*model.Machine) bool
	// affected, if set, names the workloads that a plan after the step puts at risk.
	affected func(*model.Snapshot, *model.Plan) []string
}

// Steps lists the levers that bear on a plan. The market is the one that the snapshot's supply came from. Without
// it, no pool's requirements can be widened, and only what they already let in is weighed.
func Steps(s *model.Snapshot, plan *model.Plan, from *market.Market) []Step {
	return slices.Concat(riskSteps(s, plan, from), protectionSteps(s, plan))
}

// Weigh plans for after the step. A step that would leave more work unable to run saves nothing.
func (step Step) Weigh(before *model.Snapshot) (model.Lever, error) {
	s := step.taken()
	lever := step.lever
	lever.Workloads = append([]string{}, lever.Workloads...)
	if step.needs != nil && !slices.ContainsFunc(s.Offerings, func(o *model.Offering) bool { return step.needs(&o.Machine) }) {
		lever.NotOnOffer = true
		return lever, nil
	}
	s.Unbounded = true
	// The step may lift what these refusals rested on.
	s.History.Unremovable = nil
	outcome, err := contain.Plan(s)
	if err != nil {
		return lever, err
	}
	plan := outcome.Plan
	// Sums of the same prices in another order differ in their last bits.
	saving := math.Round((step.base.Cost.After-plan.Cost.After)*1e9) / 1e9
	if saving > 0 && len(plan.Unschedulable) <= len(step.base.Unschedulable) {
		lever.Saving = saving
		lever.Evictions = plan.Evictions(s) - step.base.Evictions(before)
		if step.affected != nil {
			lever.Workloads = append(lever.Workloads, step.affected(s, plan)...)
		}
	}
	return lever, nil
}

// Sort puts the largest saving first.
func Sort(levers []model.Lever) {
	slices.SortStableFunc(levers, func(a, b model.Lever) int { return cmp.Compare(b.Saving, a.Saving) })
}

// byWeight lists names with the heaviest first.
func byWeight(weights map[string]int) []string {
	return slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(weights[b]-weights[a], cmp.Compare(a, b)) })
}
