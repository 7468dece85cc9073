package plan

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
)

// avoidPerils makes the leg one for pods that have too many choices to be sent to one node, and must keep off
// some. It has no Node. Its rivals are the emptiest of those, which the scheduler would be the likeliest to choose.
func (l *Steering) avoidPerils(h *placer, movers []*fit.Resident) {
	for _, r := range movers {
		perils := h.perils(r)
		if len(perils) == 0 {
			continue
		}
		rivals := slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Rivals, perils))))
		pods := append(slices.Clip(l.Pods), r.Pod)
		keepsHomes := true
		for _, pod := range pods {
			keepsHomes = keepsHomes && !slices.Contains(rivals, l.Homes[pod.Name])
		}
		if keepsHomes && len(rivals) <= mostChoices {
			l.Pods = pods
			l.Rivals = rivals
		}
	}
}

// perils names up to mostChoices nodes on which a moving pod would be worse off in a way that the scheduler does not prevent.
func (h *placer) perils(r *fit.Resident) []string {
	c := h.state.ClassOf(r.Pod)
	var nodes []*fit.Node
	h.state.Try(func() bool {
		h.state.Remove(r)
		nodes = h.state.Perils(c)
		return false
	})
	// The order does not depend on the pod, so that pods in the same peril share a leg.
	free := func(n *fit.Node) float64 {
		compute, memory := h.free(c, n, 0)
		return compute + memory
	}
	slices.SortStableFunc(nodes, func(a, b *fit.Node) int { return cmp.Compare(free(b), free(a)) })
	names := make([]string, min(len(nodes), mostChoices))
	for i := range names {
		names[i] = nodes[i].Name
	}
	return names
}
