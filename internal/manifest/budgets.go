package manifest

import (
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// headcount is how many pods of one shape there should be, and how many of them are ready.
type headcount struct{ expected, healthy int }

func (b *builder) addBudgets(pdbs []*policyv1.PodDisruptionBudget) {
	var counts map[string]map[*model.Shape]headcount
	for _, pdb := range pdbs {
		if b.in.noStatus[pdb] {
			if counts == nil {
				counts = b.countPods()
			}
			pdb = reckon(pdb, counts[pdb.Namespace])
		}
		b.cluster.Budgets = append(b.cluster.Budgets, translate.Budget(pdb))
	}
	slices.SortFunc(b.cluster.Budgets, func(a, b model.DisruptionBudget) int { return strings.Compare(a.Name, b.Name) })
}

// countPods counts by namespace and shape.
func (b *builder) countPods() map[string]map[*model.Shape]headcount {
	counts := map[string]map[*model.Shape]headcount{}
	add := func(pods []*model.Pod) {
		for _, pod := range pods {
			if pod.Terminating {
				continue
			}
			namespace := pod.Shape.Namespace
			if counts[namespace] == nil {
				counts[namespace] = map[*model.Shape]headcount{}
			}
			count := counts[namespace][pod.Shape]
			count.expected++
			if pod.Ready {
				count.healthy++
			}
			counts[namespace][pod.Shape] = count
		}
	}
	add(b.cluster.Pending)
	for _, node := range b.cluster.Nodes {
		add(node.Pods)
	}
	return counts
}

// reckon returns the budget with the status that the disruption controller would give it.
func reckon(pdb *policyv1.PodDisruptionBudget, counts map[*model.Shape]headcount) *policyv1.PodDisruptionBudget {
	var total headcount
	selector := translate.Selector(pdb.Spec.Selector)
	for shape, count := range counts {
		if selector.Matches(shape.Labels) {
			total.expected += count.expected
			total.healthy += count.healthy
		}
	}
	desired := translate.DesiredHealthy(&pdb.Spec, total.expected)
	pdb = new(*pdb)
	pdb.Status = policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: pdb.Generation,
		ExpectedPods:       int32(total.expected),
		CurrentHealthy:     int32(total.healthy),
		DesiredHealthy:     int32(desired),
		DisruptionsAllowed: int32(max(0, total.healthy-desired)),
	}
	return pdb
}
