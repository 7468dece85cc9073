package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
)

// besideWhatLingers places a move's pods while a closed machine stands for each of its nodes, if their rules count pods
// that the scheduler will still see there. Daemons run until the work has left, and a surged pod until its successor is ready.
func (mv *mover) besideWhatLingers(m *move, pods []*model.Pod, placePods func()) {
	countsLingering := func(pod *model.Pod) bool { return mv.state.Exposed(mv.state.ClassOf(pod)) }
	surges := func(c *candidate) bool { return len(mv.surgedApart(c)) > 0 }
	if m.reason().Forced() || !slices.ContainsFunc(pods, countsLingering) && !slices.ContainsFunc(m.nodes, surges) {
		placePods()
		return
	}
	var old []*fit.Node
	for _, c := range m.nodes {
		// It is in no pool, so that it counts towards no floor and no group's size.
		lingering := *c.Machine
		lingering.Pool = ""
		n := mv.state.AddNode("", &lingering)
		mv.state.SetClosed(n, true)
		for _, pod := range mv.surgedApart(c) {
			mv.state.Add(new(*pod), n)
		}
		old = append(old, n)
	}
	arrivals := mv.resettle(m, mv.state.Arrivals(placePods))
	m.left = append(m.left, place.Unwrap(mv.placer.Lift(mv.draft.Unsettled(arrivals)))...)
	for _, n := range old {
		mv.state.RemoveNode(n)
	}
}

// surgedApart lists the pods of a node that are surged, and whose hard rules could keep the second pod from the domain of the first.
func (mv *mover) surgedApart(c *candidate) (pods []*model.Pod) {
	rules := &c.pool.Disruption
	if !rules.Surge {
		return nil
	}
	spreads := func(rule model.Spread) bool { return !rule.Soft && !fit.PerNode(rule.TopologyKey) }
	repels := func(rule model.PodRule) bool { return !rule.Soft && !fit.PerNode(rule.TopologyKey) }
	for _, pod := range c.Source.Pods {
		ruled := slices.ContainsFunc(pod.Shape.Spreads, spreads) || slices.ContainsFunc(pod.Shape.AntiAffinity, repels)
		if ruled && mv.budgets.guard.Surges(pod, rules) {
			pods = append(pods, pod)
		}
	}
	return pods
}
