package place

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// A pod may take the room of an expendable one, by preempting it. The scheduler then chooses the node
// by its victims alone, and steering has no say.

// AwaitsVictims reports whether all that keeps a pod off the node it is nominated for is pods that are ending.
func (f *Forecast) AwaitsVictims(pod *model.Pod) (awaits bool) {
	if pod.Nominated == "" {
		return false
	}
	n := f.state.Node(pod.Nominated)
	c := f.state.Class(pod.Shape)
	if n == nil || !slices.ContainsFunc(n.Residents, func(r *fit.Resident) bool { return r.Pod.Terminating }) || f.state.Fits(c, n) {
		return false
	}
	f.state.WhatIf(func() {
		b := Batch{c, []*model.Pod{pod}}
		f.placer.preemptOn(&b, n)
		if len(b.Pods) > 0 {
			f.endTerminating(n)
			awaits = f.state.Fits(c, n)
		}
	})
	return awaits
}

// preemptAll frees the room of expendable pods for the pods of some nodes, unless one of those needs free room.
func (f *Forecast) preemptAll(nodes []string) {
	if slices.ContainsFunc(f.snap.Nodes, func(n *model.Node) bool { return n.NeedsFreeRoom && slices.Contains(nodes, n.Name) }) {
		return
	}
	giveWay := f.state.Remove
	if f.awaitsFreeRoom(nodes) {
		// For a pod that never preempts they are still there, with their ports and their rules.
		giveWay = f.state.Preempt
	}
	for _, c := range f.state.Classes() {
		if f.snap.Expendable(c.Shape) {
			for _, r := range slices.Clone(c.Residents()) {
				giveWay(r)
			}
		}
	}
}

// awaitsFreeRoom reports whether a pod that never preempts is waiting, or has to leave one of some nodes or a node that is being drained.
func (f *Forecast) awaitsFreeRoom(nodes []string) bool {
	neverPreempts := func(pod *model.Pod) bool { return pod.Shape.NeverPreempts && f.snap.KeepsNode(pod) }
	return slices.ContainsFunc(f.snap.Pending, neverPreempts) || slices.ContainsFunc(f.snap.Nodes, func(n *model.Node) bool {
		return (n.State == model.Leaving || slices.Contains(nodes, n.Name)) && slices.ContainsFunc(n.Pods, neverPreempts)
	})
}

// CrowdsOut returns one of some waiting pods that the scheduler would bind to a new node as soon as it opens, if
// those leave too little for the pods planned on it. Otherwise it returns nil.
func (f *Forecast) CrowdsOut(waiting []*Batch, n *fit.Node) (rival *model.Pod) {
	planned := slices.DeleteFunc(slices.Clone(n.Residents), func(r *fit.Resident) bool { return !r.Planned() })
	f.state.AsScheduler(func() {
		f.placer.Try(waiting, func() bool {
			f.placer.Lift(planned)
			early := f.state.Arrivals(func() {
				for _, b := range waiting {
					f.placer.FillNode(b, n)
				}
			})
			for _, r := range planned {
				if len(early) > 0 && !f.state.FitsNode(r.Class, n) {
					rival = early[0].Pod
				}
				f.state.Add(r.Pod, n)
			}
			return false
		})
	})
	return rival
}
