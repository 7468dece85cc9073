package sim

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/internal/sim/scenario"
)

// budget is a PodDisruptionBudget and the workloads that it covers.
type budget struct {
	scenario.Budget
	covers []*workload
}

// allowed is how many ready pods may be evicted now, given that many more ready replicas.
func (b *budget) allowed(more int) int {
	expected := more
	healthy := more
	for _, load := range b.covers {
		expected += load.want
		healthy += load.ready
	}
	// The loader has refused values that cannot be scaled.
	needed := 0
	if b.MinAvailable != nil {
		needed, _ = intstr.GetScaledValueFromIntOrPercent(b.MinAvailable, expected, true)
	} else if b.MaxUnavailable != nil {
		spare, _ := intstr.GetScaledValueFromIntOrPercent(b.MaxUnavailable, expected, true)
		needed = max(0, expected-spare)
	}
	return max(0, healthy-needed)
}

func (c *cluster) budgetsOf(p *pod) []*budget {
	var covering []*budget
	for _, b := range c.budgets {
		if slices.Contains(b.covers, p.workload) {
			covering = append(covering, b)
		}
	}
	return covering
}

// overBudget reports whether the Eviction API would refuse the pod. It refuses any that has started and that two budgets cover.
func (c *cluster) overBudget(p *pod) bool {
	budgets := c.budgetsOf(p)
	return p.started && (len(budgets) > 1 || len(budgets) == 1 && p.ready && budgets[0].allowed(0) == 0)
}
