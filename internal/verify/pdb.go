package verify

import (
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

// pdbIndex finds the disruption budgets that cover a shape.
type pdbIndex struct {
	s *model.Snapshot
	// selectors is nil until it is needed.
	selectors *model.SelectorIndex[int]
}

// over returns places in the snapshot's Budgets.
func (x *pdbIndex) over(shape *model.Shape) []int {
	if x.selectors == nil {
		x.selectors = &model.SelectorIndex[int]{}
		for i := range x.s.Budgets {
			x.selectors.Add(&x.s.Budgets[i].Selector, i)
		}
	}
	return x.selectors.Selecting(&x.s.Cluster, shape)
}

// evictions counts a plan's evictions, and those of drains under way, against disruption budgets.
type evictions struct {
	*endState
	*report
	pdbs     *pdbIndex
	replicas *replicas
	// over remembers the answers of pdbs, and used is by budget. Both are nil until the first charge.
	over map[*model.Shape][]int
	used []int
}

// disruption is what the pods of a node take from one budget: all of them, and those that have no
// successor to give it back.
type disruption struct{ pods, forGood int }

// count returns what the node takes from each budget, and a pod that is under two.
func (e *evictions) count(node *model.Node) (disruptions map[int]disruption, doubled *model.Pod) {
	disruptions = map[int]disruption{}
	pool := e.pools[node.Pool]
	for _, pod := range node.Pods {
		if pod.Terminating || pod.NotStarted {
			continue
		}
		over, ok := e.over[pod.Shape]
		if !ok {
			over = e.pdbs.over(pod.Shape)
			e.over[pod.Shape] = over
		}
		if len(over) > 1 {
			doubled = pod
		}
		for _, i := range over {
			budget := &e.s.Budgets[i]
			if !pod.Ready && budget.EvictUnready || budget.AllowsSurge && pool != nil && pool.Disruption.Surge && e.surgeable(pod) {
				continue
			}
			t := disruptions[i]
			t.pods++
			if !e.needsHome(pod) || toleratesDrain(pod.Shape) {
				t.forGood++
			}
			disruptions[i] = t
		}
	}
	return disruptions, doubled
}

// surgeable reports whether a pod is a Deployment's only replica, and a second could start on another node while it runs.
func (e *evictions) surgeable(pod *model.Pod) bool {
	exclusive := slices.ContainsFunc(pod.Shape.VolumeClaims, func(claim model.VolumeClaim) bool { return claim.OnePod })
	tied := slices.ContainsFunc(pod.Shape.DeviceClaims, func(claim model.DeviceClaim) bool { return claim.Shared != "" })
	return !exclusive && !tied && pod.Ready && e.needsHome(pod) && strings.HasPrefix(pod.Shape.Owner, "deployment/") && e.replicas.of(pod) == 1
}

// book counts all of a drain's pods or, in a destination, only those that do not come back.
func (e *evictions) book(disruptions map[int]disruption) {
	for i, t := range disruptions {
		if e.s.Destination {
			e.used[i] += t.forGood
		} else {
			e.used[i] += t.pods
		}
	}
}

func (e *evictions) charge(rm removal) {
	if len(e.s.Budgets) == 0 {
		return
	}
	if e.used == nil {
		e.over = map[*model.Shape][]int{}
		e.used = make([]int, len(e.s.Budgets))
		for _, node := range e.s.Nodes {
			if e.underWay(node) {
				disruptions, _ := e.count(node)
				e.book(disruptions)
			}
		}
	}
	disruptions, doubled := e.count(rm.node)
	defer e.book(disruptions)
	if e.overdue(rm) && len(rm.Overrides) > 0 {
		return
	}
	if doubled != nil {
		e.fail(Protection, blameRemoval(rm.Node), "pod %s is under two disruption budgets, and cannot be evicted", doubled.Name)
	}
	for i, t := range disruptions {
		// Pods that come back go in turn.
		atOnce := min(t.pods, t.forGood+1)
		if budget := e.s.Budgets[i]; e.used[i]+atOnce > budget.Allowed {
			e.fail(Protection, blameRemoval(rm.Node), "removing %s overdraws disruption budget %s, which allows %d", rm.Node, budget.Name, budget.Allowed)
		}
	}
}
