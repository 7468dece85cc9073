package contain

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

const (
	// mostReplans bounds the plans that one call of Plan makes after its first.
	mostReplans = 128
	// mostRounds is how often the verifier's culprits are set aside, before they are sought as those of a panic are.
	mostRounds = 6
	// mostHalvings bounds the plans that narrow down one list. It finds one culprit among a million.
	mostHalvings = 40
	// reserve is the plans that no halving may use, as each later list needs one to be tried at all.
	reserve = 16
)

var errSpent = errors.New("too many plans have been made")

// inquiry finds what to set aside for one snapshot.
type inquiry struct {
	makePlan planner
	snap     *model.Snapshot
	// held stay aside in every plan. lapsed were aside until now, and so are the first suspects.
	held, lapsed []model.Aside
	// plans counts those that have been made.
	plans int
}

// resolve returns an outcome that does without as little as it can find, or nil if there is none.
func (in *inquiry) resolve(fault error) *Outcome {
	var named []model.Aside
	for range mostRounds {
		more := in.named(fault, named)
		if len(more) == 0 {
			break
		}
		named = append(named, more...)
		var outcome *Outcome
		outcome, fault = in.try(named)
		if fault == nil && len(named) == 1 {
			return outcome
		}
		if fault == nil {
			return cmp.Or(in.leastHarm(named), outcome)
		}
	}
	if outcome := in.cure(in.accuse(fault, in.formerCulprits()...)); outcome != nil {
		return outcome
	}
	return in.leastHarm(in.accuse(fault, suspectsOf(in.snap)...))
}

// named returns the culprits of a rejection that are not aside yet.
func (in *inquiry) named(fault error, known []model.Aside) (more []model.Aside) {
	rejection, _ := errors.AsType[verify.Rejection](fault)
	seen := map[model.Culprit]bool{}
	for _, aside := range slices.Concat(in.held, known) {
		seen[aside.Culprit] = true
	}
	for _, finding := range rejection {
		for _, culprit := range finding.Culprits {
			if !seen[culprit] {
				seen[culprit] = true
				more = append(more, in.accuse(finding, culprit)...)
			}
		}
	}
	return more
}

func (in *inquiry) accuse(fault error, culprits ...model.Culprit) []model.Aside {
	charge := model.Aside{Reason: model.PlanRejected, Fault: headline(fault), Until: in.snap.Now.Add(Hold)}
	if _, failed := errors.AsType[*panicked](fault); failed {
		charge.Reason = model.PlannerFailed
	}
	all := make([]model.Aside, len(culprits))
	for i, culprit := range culprits {
		all[i] = charge
		all[i].Culprit = culprit
	}
	return all
}

// formerCulprits leaves out pools. One may have been the lesser harm, and be so no longer for the work that waits now.
func (in *inquiry) formerCulprits() (culprits []model.Culprit) {
	for _, aside := range in.lapsed {
		if aside.Kind != model.PoolCulprit {
			culprits = append(culprits, aside.Culprit)
		}
	}
	return culprits
}

// leastHarm tries the suspects of each kind, and then all together, and returns the cure that hurts the least, or nil.
// Several may be cures: a pool fails on no workload if it buys nothing.
func (in *inquiry) leastHarm(suspects []model.Aside) (best *Outcome) {
	weigh := func(outcome *Outcome) {
		if outcome != nil && (best == nil || compareHarm(outcome, best) < 0) {
			best = outcome
		}
	}
	for _, kind := range byBreadth {
		outcome := in.cure(slices.DeleteFunc(slices.Clone(suspects), func(a model.Aside) bool { return a.Kind != kind }))
		weigh(outcome)
		if outcome != nil && conclusive(outcome, kind) {
			return best
		}
	}
	if slices.ContainsFunc(suspects, func(a model.Aside) bool { return a.Kind != suspects[0].Kind }) {
		weigh(in.cure(suspects))
	}
	return best
}

// conclusive reports whether a cure is so narrow that no broader one is tried, or one workload could have a pool set aside
// for all. A second culprit of its kind, even from an earlier plan, suggests that the fault lies in what they share.
func conclusive(cure *Outcome, kind model.CulpritKind) bool {
	culprits := 0
	for _, aside := range cure.Aside {
		if aside.Kind == kind {
			culprits++
		}
	}
	return culprits == 1 && breadth(kind) <= breadth(model.WorkloadCulprit)
}

// compareHarm prefers the outcome that leaves fewer pods waiting, and then the one that removes more nodes.
func compareHarm(a, b *Outcome) int {
	return cmp.Or(len(a.Plan.Unschedulable)-len(b.Plan.Unschedulable), len(b.Plan.Remove)-len(a.Plan.Remove))
}

// cure sets some suspects aside and, if that helps, narrows them down. Otherwise it returns nil.
func (in *inquiry) cure(suspects []model.Aside) *Outcome {
	if len(suspects) == 0 {
		return nil
	}
	suspects = slices.SortedFunc(slices.Values(suspects), compareSuspects)
	outcome, fault := in.try(suspects)
	if fault != nil {
		return nil
	}
	return in.narrow(suspects, outcome)
}

// narrow lets suspects back in, half of a run of them at a time, given the outcome without them all. It takes the longest runs
// first, so that few of the innocent are left if its plans run out. Whatever it returns has been verified.
func (in *inquiry) narrow(suspects []model.Aside, outcome *Outcome) *Outcome {
	last := min(in.plans+mostHalvings, mostReplans-reserve)
	cleared := map[model.Culprit]bool{}
	release := func(run []model.Aside) bool {
		without := maps.Clone(cleared)
		for _, aside := range run {
			without[aside.Culprit] = true
		}
		better, fault := in.try(slices.DeleteFunc(slices.Clone(suspects), func(a model.Aside) bool { return without[a.Culprit] }))
		if fault == nil {
			outcome = better
			cleared = without
		}
		return fault == nil
	}
	// Each run holds a culprit.
	for runs := [][]model.Aside{suspects}; len(runs) > 0 && in.plans < last; runs = runs[1:] {
		if len(runs[0]) == 1 {
			continue
		}
		first, second := halve(runs[0])
		released := release(first)
		if released {
			runs = append(runs, second)
			continue
		}
		runs = append(runs, first)
		released = release(second)
		if !released {
			runs = append(runs, second)
		}
	}
	return outcome
}
