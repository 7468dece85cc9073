package place

import (
	"cmp"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Forecast predicts the scheduler, which knows of no plan. Whether it spreads pods or packs them is in the snapshot.
type Forecast struct {
	placer *Placer
	snap   *model.Snapshot
	state  *fit.State
}

// Forecast returns the forecast for the placer's state.
func (p *Placer) Forecast() *Forecast { return &Forecast{placer: p, snap: p.snap, state: p.state} }

// Place places pods as the scheduler will: as they come back, each on the emptiest node or, if it packs,
// on the fullest. A discouraged node is its last choice. It returns the pods that find no room.
func (f *Forecast) Place(pods []Pod) []Pod { return f.placeAmong(pods, anyNode) }

func (f *Forecast) placeAmong(pods []Pod, among func(*fit.Node) bool) []Pod {
	pods = slices.SortedFunc(slices.Values(pods), func(a, b Pod) int {
		return cmp.Or(turn(a.Shape)-turn(b.Shape), cmp.Compare(a.Name, b.Name))
	})
	return f.placer.greedy(pods, func(c *fit.Class) *fit.Node { return f.choose(c, among) }, false)
}

func (f *Forecast) choose(c *fit.Class, among func(*fit.Node) bool) *fit.Node {
	var best *fit.Node
	top := 0.0
	for n := range f.state.WithRoom(c, 0) {
		if score := f.score(c, n); (best == nil || score > top) && among(n) && f.state.Fits(c, n) {
			best = n
			top = score
		}
	}
	return best
}

// score is how much the scheduler likes a node for a pod.
func (f *Forecast) score(c *fit.Class, n *fit.Node) float64 {
	const mostSlack = 2
	score := f.placer.gauge.slack(c, n, 1)
	if f.snap.Packs && !c.Shape.WorstFit {
		score = mostSlack - score
	}
	if n.Source != nil && n.Source.Mark == model.Discouraged {
		score -= mostSlack
	}
	return score
}

// turn orders evicted pods by when they come back. A StatefulSet's comes only once the old one has stopped.
func turn(shape *model.Shape) int {
	if strings.HasPrefix(shape.Owner, "statefulset/") {
		return 1
	}
	return 0
}

// Replay places some moved pods anew as the scheduler will, and then the placeholders that keep room free on
// open nodes. It returns those of both that are left without room.
//
// Room that is kept free draws pods, by more rules than are modelled here. So they are taken to use all of it that they can.
func (f *Forecast) Replay(moved, placeholders []*fit.Resident) []Pod {
	keepers := map[*fit.Node]bool{}
	for _, r := range placeholders {
		keepers[r.Node] = true
	}
	pods := f.placer.Lift(moved)
	reserved := f.placer.Lift(placeholders)
	if len(keepers) > 0 {
		pods = f.placeAmong(pods, func(n *fit.Node) bool { return keepers[n] })
	}
	stranded := f.Place(pods)
	return append(stranded, f.placer.Tightly(reserved)...)
}

// Harm returns the harm that would be done if the scheduler put some moved pods where it pleases.
// It knows nothing of what a pod has agreed to, or of its memory limit.
func (f *Forecast) Harm(moved []*fit.Resident) (harm *model.Blocker) {
	if !slices.ContainsFunc(moved, func(r *fit.Resident) bool { return f.state.Moves.RisksHiddenHarm(r.Class) }) {
		return nil
	}
	f.state.WhatIf(func() {
		pods := f.placer.Lift(moved)
		var landed []*fit.Resident
		f.state.AsScheduler(func() { landed = f.state.Arrivals(func() { f.Place(pods) }) })
		for _, r := range landed {
			if harm == nil {
				harm = f.state.Moves.HiddenHarm(r)
			}
		}
	})
	return harm
}

// mostChoices is how many nodes with room kube-scheduler is sure to compare. Where more have room for
// a pod, it may never see the one that is meant. But then room is not scarce either.
const mostChoices = 100

// Steerable reports whether the scheduler can be made to choose one node for a pod of the class.
func (f *Forecast) Steerable(c *fit.Class) bool {
	choices := 0
	for n := range f.state.WithRoom(c, 0) {
		if f.state.FitsNode(c, n) {
			choices++
		}
		if choices > mostChoices {
			return false
		}
	}
	return true
}

// rivals names the other nodes on which the scheduler could put one of the pods that are meant for a node. It
// leaves out rules about other pods, whose verdicts change as the pods land. It counts the nodes that may open
// meanwhile, as one does whose drain is rolled back. It counts as free the room of pods that are ending, and takes those out of the state.
func (f *Forecast) rivals(to *fit.Node, pods []*model.Pod) (names []string) {
	f.state.AsScheduler(func() {
		for _, n := range f.state.Nodes() {
			if n == to || n.Source.State == model.Unready || slices.ContainsFunc(pods, func(pod *model.Pod) bool { return f.state.Moves.From(pod) == n }) {
				continue
			}
			f.endTerminating(n)
			if slices.ContainsFunc(pods, func(pod *model.Pod) bool { return f.state.FitsIfOpen(f.state.Class(pod.Shape), n) }) {
				names = append(names, n.Name)
			}
		}
	})
	return names
}

// endTerminating takes the pods that are ending off a node.
func (f *Forecast) endTerminating(n *fit.Node) {
	for _, r := range slices.Clone(n.Residents) {
		if r.Pod.Terminating {
			f.state.Remove(r)
		}
	}
}

// harmfulNodes names up to mostChoices nodes on which a moving pod would be worse off in a way that the scheduler
// does not prevent. They are the emptiest of those, which it would be the likeliest to choose.
func (f *Forecast) harmfulNodes(r *fit.Resident) []string {
	c := f.state.ClassOf(r.Pod)
	var nodes []*fit.Node
	f.state.WhatIf(func() {
		f.state.Remove(r)
		nodes = f.state.Moves.HarmfulNodes(c)
	})
	// The order does not depend on the pod, so that pods which must avoid the same nodes share a step.
	slices.SortStableFunc(nodes, func(a, b *fit.Node) int {
		return cmp.Compare(f.placer.gauge.slack(c, b, 0), f.placer.gauge.slack(c, a, 0))
	})
	names := make([]string, min(len(nodes), mostChoices))
	for i := range names {
		names[i] = nodes[i].Name
	}
	return names
}
