// Package contain makes a plan that can be carried out, even where the planner is at fault. If the verifier
// rejects a plan, or the planner panics, it sets aside what is to blame and plans for the rest. It is pure.
//
// Begin with Plan. The planner is given a reduced snapshot, and the verifier always the whole one. The verifier names
// the culprits of a rejection. A panic names nobody, so its culprits are found by halving.
package contain

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/verify"
)

// Hold is how long a culprit stays aside. A controller's plans cost no more than usual for that long.
const Hold = 5 * time.Minute

// Outcome is a verified plan, and what it does without.
type Outcome struct {
	Plan *model.Plan
	// Aside is for the History of the next snapshot of the same kind.
	Aside []model.Aside
	// Fault is why the first plan was dropped, or nil if it was not.
	Fault error

	// whole is what the verifier was given, and reduced what the planner was.
	whole, reduced *model.Snapshot
}

// Plan returns a plan that the verifier accepts for the snapshot, which it does not change. It does without what
// the snapshot's history holds aside, and whatever else it must. It fails only if nothing that it can set aside helps.
func Plan(s *model.Snapshot) (*Outcome, error) { return planWith(plan.Make, s) }

// planner is plan.Make, or a faulty one in a test.
type planner func(*model.Snapshot) *model.Plan

func planWith(makePlan planner, s *model.Snapshot) (*Outcome, error) {
	in := &inquiry{makePlan: makePlan, snap: s}
	for _, aside := range s.History.Aside {
		if aside.Until.After(s.Now) {
			in.held = append(in.held, aside)
		} else {
			in.lapsed = append(in.lapsed, aside)
		}
	}
	outcome, fault := in.try(nil)
	if fault == nil {
		return outcome, nil
	}
	outcome = in.resolve(fault)
	if outcome == nil {
		return nil, fault
	}
	outcome.Fault = fault
	return outcome, nil
}

// try plans without some culprits, beside those that are held. A panic may have come of anything about its culprit, so
// the planner is first shown as little as can be. If that gets the plan rejected, it is shown what others depend on.
func (in *inquiry) try(more []model.Aside) (*Outcome, error) {
	aside := slices.Concat(in.held, more)
	outcome, fault := in.verified(aside, bare)
	if !rejected(fault) || !slices.ContainsFunc(aside, func(a model.Aside) bool { return a.Reason == model.PlannerFailed }) {
		return outcome, fault
	}
	outcome, again := in.verified(aside, binding)
	if again == nil || rejected(again) {
		return outcome, again
	}
	return nil, fault
}

// verified makes one plan, and verifies it.
func (in *inquiry) verified(aside []model.Aside, shown detail) (outcome *Outcome, fault error) {
	defer Recover(&fault)
	if in.plans > mostReplans {
		return nil, errSpent
	}
	in.plans++
	reduced := reduce(in.snap, aside, shown)
	made := in.makePlan(reduced)
	complete(in.snap, made, aside)
	if err := verify.Plan(in.snap, made); err != nil {
		return nil, err
	}
	return &Outcome{Plan: made, Aside: aside, whole: in.snap, reduced: reduced}, nil
}
