package lever

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

// Each of these returns a copy of a snapshot, which shares all that it does not change.

func withPools(s *model.Snapshot, change func(*model.Pool)) *model.Snapshot {
	out := *s
	out.Pools = changed(s.Pools, change)
	return &out
}

func inPools(change func(*model.Pool)) func(*model.Snapshot) *model.Snapshot {
	return func(s *model.Snapshot) *model.Snapshot { return withPools(s, change) }
}

// inPods changes the pods that run. Those that shared a shape still do.
func inPods(changePod func(*model.Pod), changeGuards func(*model.Guards)) func(*model.Snapshot) *model.Snapshot {
	return func(s *model.Snapshot) *model.Snapshot {
		shapes := map[*model.Shape]*model.Shape{}
		change := func(pod *model.Pod) {
			changePod(pod)
			guards := pod.Shape.Guards
			changeGuards(&guards)
			if guards == pod.Shape.Guards {
				return
			}
			if shapes[pod.Shape] == nil {
				shapes[pod.Shape] = new(*pod.Shape)
				shapes[pod.Shape].Guards = guards
			}
			pod.Shape = shapes[pod.Shape]
		}
		out := *s
		out.Nodes = changed(s.Nodes, func(node *model.Node) { node.Pods = changed(node.Pods, change) })
		return &out
	}
}

// withLooseBudgets leaves alone a budget that covers a pod which is not ready, as that pod is the one that may be unavailable.
func withLooseBudgets(s *model.Snapshot) *model.Snapshot {
	out := *s
	out.Budgets = slices.Clone(s.Budgets)
	unready := map[*model.Shape]bool{}
	for pod := range s.Work() {
		if !pod.Ready && !pod.Terminating {
			unready[pod.Shape] = true
		}
	}
	shapes := slices.Collect(maps.Keys(unready))
	for i, budget := range out.Budgets {
		covered := func(shape *model.Shape) bool { return budget.Selector.Matches(shape, s.Namespaces[shape.Namespace]) }
		if budget.Allowed < 1 && !slices.ContainsFunc(shapes, covered) {
			out.Budgets[i].Allowed = 1
		}
	}
	return &out
}

func withoutNodePins(s *model.Snapshot) *model.Snapshot {
	out := *s
	out.Nodes = changed(s.Nodes, func(node *model.Node) {
		if node.Pinned != nil && node.Pinned.Reason == model.ScaleDownDisabledAnnotation {
			node.Pinned = nil
		}
	})
	return &out
}

func changed[T any](all []*T, change func(*T)) []*T {
	out := make([]*T, len(all))
	for i, item := range all {
		out[i] = new(*item)
		change(out[i])
	}
	return out
}
