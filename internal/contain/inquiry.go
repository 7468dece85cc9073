package contain

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

const (
	// MostReplans bounds the plans that one call of Plan makes after its first.
	MostReplans = 128
	// mostRounds is how often the verifier's culprits are set aside, before they are sought as those of a panic are.
	mostRounds = 6
	// mostHalvings bounds the plans that narrow down one list. It finds one culprit among a million.
	mostHalvings = 40
)

// inquiry finds what to set aside for one snapshot.
type inquiry struct {
	makePlan planner
	snap     *model.Snapshot
	// held stay aside in every plan. lapsed were aside until now, and so are the first suspects.
	held, lapsed []model.Aside
	// replans counts those that have been made.
	replans int
}

// replan is try, counted.
func (in *inquiry) replan(more []model.Aside) (*Outcome, error) {
	in.replans++
	return in.try(more)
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
		outcome, fault = in.replan(named)
		if fault == nil {
			// What hurts the most to do without is the first to be let back in.
			slices.SortStableFunc(named, func(a, b model.Aside) int { return breadth(b.Kind) - breadth(a.Kind) })
			return in.narrow(named, outcome)
		}
	}
	return in.hunt(fault)
}

func breadth(kind model.CulpritKind) int {
	return slices.Index([]model.CulpritKind{model.BoundCulprit, model.RemovalCulprit, model.WorkloadCulprit, model.SearchCulprit, model.PoolCulprit}, kind)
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

// hunt finds the culprits of a fault that names none. Suspects of several kinds may each be a cure: a pool fails on
// no workload if it buys nothing. One workload is taken at its word, and otherwise the cure that hurts the least.
func (in *inquiry) hunt(fault error) *Outcome {
	if outcome := in.cure(in.accuse(fault, in.formerCulprits()...)); outcome != nil {
		return outcome
	}
	var best *Outcome
	lineups := in.lineups()
	for _, suspects := range lineups {
		outcome := in.cure(in.accuse(fault, suspects...))
		if outcome == nil {
			continue
		}
		if best == nil && len(outcome.Aside) == len(in.held)+1 {
			return outcome
		}
		if best == nil || compareHarm(outcome, best) < 0 {
			best = outcome
		}
	}
	if best != nil {
		return best
	}
	slices.Reverse(lineups)
	return in.cure(in.accuse(fault, slices.Concat(lineups...)...))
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

// lineups lists the suspects of each kind, in the order in which the kinds are tried.
func (in *inquiry) lineups() [][]model.Culprit {
	s := in.snap
	var bound, pools, removals, search []model.Culprit
	for _, pool := range s.Pools {
		pools = append(pools, model.Culprit{Kind: model.PoolCulprit, Name: pool.Name})
	}
	if !s.GrowOnly {
		for _, node := range s.Nodes {
			removals = append(removals, model.Culprit{Kind: model.RemovalCulprit, Name: node.Name})
		}
		search = []model.Culprit{{Kind: model.SearchCulprit}}
	}
	if !s.GrowOnly && !s.Unbounded {
		bound = []model.Culprit{{Kind: model.BoundCulprit}}
	}
	return [][]model.Culprit{bound, workloadsOf(s), pools, removals, search}
}

// workloadsOf lists all workloads by namespace, so that the halving clears other tenants first.
func workloadsOf(s *model.Snapshot) (culprits []model.Culprit) {
	namespaces := map[string]string{}
	note := func(pods []*model.Pod) {
		for _, pod := range pods {
			namespaces[pod.Subject()] = pod.Shape.Namespace
		}
	}
	note(s.Pending)
	for _, node := range s.Nodes {
		note(node.Pods)
		note(node.WaitingDaemons)
	}
	for _, request := range s.Requests {
		note(request.Pods)
	}
	for _, daemon := range s.Daemons {
		namespaces[daemon.Workload()] = daemon.Namespace
	}
	byNamespace := func(a, b string) int {
		return cmp.Or(strings.Compare(namespaces[a], namespaces[b]), strings.Compare(a, b))
	}
	for _, name := range slices.SortedFunc(maps.Keys(namespaces), byNamespace) {
		culprits = append(culprits, model.Culprit{Kind: model.WorkloadCulprit, Name: name})
	}
	return culprits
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
	outcome, fault := in.replan(suspects)
	if fault != nil {
		return nil
	}
	return in.narrow(suspects, outcome)
}

// narrow lets suspects back in, half of a run of them at a time, given the outcome without them all. It takes the longest runs
// first, so that few of the innocent are left if its plans run out. Whatever it returns has been verified.
func (in *inquiry) narrow(suspects []model.Aside, outcome *Outcome) *Outcome {
	// Each later list needs a plan to be tried at all.
	const reserve = 8
	last := min(in.replans+mostHalvings, MostReplans-reserve)
	cleared := map[model.Culprit]bool{}
	release := func(run []model.Aside) bool {
		if in.replans >= last {
			return false
		}
		without := maps.Clone(cleared)
		for _, aside := range run {
			without[aside.Culprit] = true
		}
		better, fault := in.replan(slices.DeleteFunc(slices.Clone(suspects), func(a model.Aside) bool { return without[a.Culprit] }))
		if fault == nil {
			outcome = better
			cleared = without
		}
		return fault == nil
	}
	// Each run holds a culprit.
	for runs := [][]model.Aside{suspects}; len(runs) > 0 && in.replans < last; runs = runs[1:] {
		run := runs[0]
		if len(run) == 1 {
			continue
		}
		first := run[:len(run)/2]
		second := run[len(run)/2:]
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
