package translate

import (
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/internal/model"
)

// Budget translates a PodDisruptionBudget by its status, as the Eviction API reads it.
func Budget(pdb *policyv1.PodDisruptionBudget) model.DisruptionBudget {
	status := &pdb.Status
	policy := pdb.Spec.UnhealthyPodEvictionPolicy
	out := model.DisruptionBudget{
		Name:     pdb.Namespace + "/" + pdb.Name,
		Selector: model.PodSelector{Labels: Selector(pdb.Spec.Selector), Namespaces: []string{pdb.Namespace}},
		EvictUnready: policy != nil && *policy == policyv1.AlwaysAllow ||
			status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy,
	}
	if status.ObservedGeneration >= pdb.Generation {
		out.Allowed = int(max(status.DisruptionsAllowed, 0))
		out.AllowsSurge = int(status.CurrentHealthy)+1 > DesiredHealthy(&pdb.Spec, int(status.ExpectedPods)+1)
	}
	return out
}

// DesiredHealthy is how many of that many pods a budget keeps ready, as the disruption controller works it out.
func DesiredHealthy(spec *policyv1.PodDisruptionBudgetSpec, expected int) int {
	// A value that does not parse is refused by the API server, and on reading a file.
	switch {
	case spec.MaxUnavailable != nil:
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, expected, true)
		return max(0, expected-unavailable)
	case spec.MinAvailable != nil:
		desired, _ := intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, expected, true)
		return desired
	default:
		return expected
	}
}
