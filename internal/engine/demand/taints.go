package demand

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// DoubtedGroups names, in order, the groups that are worth another try although all their nodes have a taint.
//
// Neap expects such a taint of a group's next node too. But it may come from a fault that has passed, or from someone's hand, and only
// a new node can show that. So one is tried once the newest is old, for a pod that has gone without and that nothing else keeps off.
func (d *Demand) DoubtedGroups() (groups []string) {
	timers := &d.Turn.Timers
	starved := map[*model.Shape]*model.Pod{}
	for _, w := range d.waiting {
		if w.pod != nil && w.pod.Shape.Priority >= d.Settings.ExpendableBelow && d.Turn.Now.Sub(w.pod.Created) >= timers.Settle {
			starved[w.pod.Shape] = w.pod
		}
	}
	if len(starved) == 0 {
		return nil
	}
	for group, n := range d.newestOfGroups() {
		if len(n.Taints) > 0 && d.Turn.Now.Sub(n.Created) >= timers.BackoffMax && onlyTaintsKeepOff(starved, n) {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return groups
}

func (d *Demand) newestOfGroups() map[string]*model.Node {
	newest := map[string]*model.Node{}
	for _, n := range d.Fleet.Nodes() {
		if known := newest[n.Group]; n.Group != "" && n.State == model.Ready && (known == nil || n.Created.After(known.Created)) {
			newest[n.Group] = n
		}
	}
	return newest
}

// onlyTaintsKeepOff reports whether that is so for any of the pods.
func onlyTaintsKeepOff(pods map[*model.Shape]*model.Pod, n *model.Node) bool {
	untainted := *n
	untainted.Taints = nil
	for shape, pod := range pods {
		if fit.Untolerated(shape, &n.Machine) != nil && Suits(&untainted, pod) {
			return true
		}
	}
	return false
}
