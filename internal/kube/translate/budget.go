package translate

import (
	policyv1 "k8s.io/api/policy/v1"

	"github.com/neap/neap/internal/model"
)

// Budget translates a PodDisruptionBudget by its status, as the Eviction API reads it.
func Budget(pdb *policyv1.PodDisruptionBudget) model.DisruptionBudget {
	status, policy := &pdb.Status, pdb.Spec.UnhealthyPodEvictionPolicy
	out := model.DisruptionBudget{
		Name:     pdb.Namespace + "/" + pdb.Name,
		Selector: model.PodSelector{Labels: Selector(pdb.Spec.Selector), Namespaces: []string{pdb.Namespace}},
		EvictUnready: policy != nil && *policy == policyv1.AlwaysAllow ||
			status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy,
	}
	if status.ObservedGeneration >= pdb.Generation {
		out.Allowed = int(max(status.DisruptionsAllowed, 0))
	}
	return out
}
