package market

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// Requiring returns the market as it would be if each pool had a requirement in the place of its own on the same subject.
// A pool that the requirement would add nothing to, as its own already let the last of its values in, stays as it is.
func (m *Market) Requiring(r model.Requirement) *Market {
	subject := func(key string) string {
		if key == model.LabelKarpenterCapacityType {
			return model.LabelCapacityType
		}
		return model.StandardKey(key)
	}
	added := r.Values[len(r.Values)-1]
	in := m.in
	in.Pools = slices.Clone(in.Pools)
	for i, pool := range in.Pools {
		own := slices.DeleteFunc(Selector(pool), func(own model.Requirement) bool { return subject(own.Key) != r.Key })
		shutsOut := func(own model.Requirement) bool { return !own.Matches(model.Labels{own.Key: added}) }
		if len(own) > 0 && !slices.ContainsFunc(own, shutsOut) {
			continue
		}
		pool = pool.DeepCopy()
		others := slices.DeleteFunc(pool.Spec.Requirements, func(own v1alpha1.Requirement) bool { return subject(own.Key) == r.Key })
		pool.Spec.Requirements = append(others, v1alpha1.Requirement{Key: r.Key, Operator: corev1.NodeSelectorOpIn, Values: r.Values})
		in.Pools[i] = pool
	}
	return New(in)
}
