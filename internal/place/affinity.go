package place

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// WithAffinity has place find nodes for pods, and returns those that are left. The first pod of a set that is
// drawn to itself decides where the rest must go, and some may be unable to. Those then get to go first.
// undo takes back what place has changed outside the state.
func (p *Placer) WithAffinity(pods []*model.Pod, place func([]*model.Pod) []*model.Pod, undo func()) (left []*model.Pod) {
	drawn := func(pod *model.Pod) bool {
		return slices.ContainsFunc(pod.Shape.Affinity, func(rule model.PodRule) bool { return !rule.Soft })
	}
	if !slices.ContainsFunc(pods, drawn) {
		return place(pods)
	}

	var stranded []*model.Pod
	settled := p.state.Try(func() bool {
		left = place(pods)
		stranded = slices.DeleteFunc(slices.Clone(left), func(pod *model.Pod) bool { return !drawn(pod) })
		return len(stranded) == 0 || len(left) == len(pods)
	})
	if settled {
		return left
	}
	undo()

	early := make(map[*model.Pod]bool, len(stranded))
	for _, pod := range stranded {
		early[pod] = true
	}
	before := len(left)
	better := p.state.Try(func() bool {
		left = place(stranded)
		if len(left) >= len(stranded) {
			return false
		}
		others := slices.DeleteFunc(slices.Clone(pods), func(pod *model.Pod) bool { return early[pod] })
		left = append(left, place(others)...)
		return len(left) < before
	})
	if better {
		return left
	}
	undo()
	return place(pods)
}
