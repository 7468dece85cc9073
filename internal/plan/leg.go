package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Leg is one step of a steered drain: some pods that may be evicted now, and the node that has room for them all.
type Leg struct {
	Node string
	Pods []*model.Pod
	// Rivals are the other nodes on which the scheduler could put one of the pods.
	Rivals []string
	// Homes is where each pod of the draining nodes is now meant to go.
	Homes map[string]string
}

// NextLeg chooses what to evict next from some draining nodes. Nodes take their pods in turn, from the
// first whose name comes after the one given, so that a pod which cannot be evicted holds up no others.
//
// There are blockers if the pods no longer all have room. With neither those nor pods, what is left
// cannot be steered, and may go at once.
func NextLeg(s *model.Snapshot, draining []string, after string) (Leg, []model.Blocker) {
	state := fit.New(s)
	state.LookAhead()
	preemptAll(s, state)
	var movers []*fit.Resident
	for _, n := range state.Nodes() {
		if n.Source.State == model.Upcoming {
			state.SetClosed(n, true)
		}
		if slices.Contains(draining, n.Name) {
			movers = append(movers, slices.DeleteFunc(slices.Clone(n.Residents), func(r *fit.Resident) bool { return !s.NeedsHome(r.Pod) })...)
		}
	}
	homes, left := homesOf(s, state, movers)
	if len(left) > 0 {
		return Leg{}, noLongerFit(left)
	}
	leg := Leg{Homes: homes}
	nodes := state.Nodes()
	first := max(slices.IndexFunc(nodes, func(n *fit.Node) bool { return n.Name > after }), 0)
	for _, n := range slices.Concat(nodes[first:], nodes[:first]) {
		if leg.board(state, n, movers); len(leg.Pods) > 0 {
			leg.Node, leg.Rivals = n.Name, rivals(state, n, leg.Pods)
			break
		}
	}
	return leg, nil
}

// homesOf returns a node for each of some running pods, by name, or else the pods that have none.
func homesOf(s *model.Snapshot, state *fit.State, movers []*fit.Resident) (homes map[string]string, left []evictee) {
	h := newHoming(s, state)
	for _, place := range []func([]evictee) []evictee{h.asPlanned, h.tightly, h.loosely} {
		state.Try(func() bool {
			pods := make([]evictee, len(movers))
			for i, r := range movers {
				state.Remove(r)
				pods[i] = evictee{r.Pod, r.Class}
			}
			homes = map[string]string{}
			for _, r := range state.Arrivals(func() { left = place(pods) }) {
				homes[r.Pod.Name] = r.Node.Name
			}
			return false
		})
		if len(left) == 0 {
			break
		}
	}
	return homes, left
}

// board moves to a node those of its pods that it would admit while all others are still where they
// are. A spread may admit a pod's twin from another zone and not the pod, and the two then swap homes.
func (l *Leg) board(state *fit.State, to *fit.Node, movers []*fit.Resident) {
	moves := func(r *fit.Resident) bool {
		return r.Present() && !goesLast(r) && state.Try(func() bool {
			if state.Remove(r); !state.Fits(r.Class, to) {
				return false
			}
			state.Add(r.Pod, to)
			l.Pods = append(l.Pods, r.Pod)
			return true
		})
	}
	for _, r := range movers {
		if l.Homes[r.Pod.Name] != to.Name || !r.Present() || moves(r) {
			continue
		}
		if i := slices.IndexFunc(movers, func(twin *fit.Resident) bool {
			return twin.Class == r.Class && l.Homes[twin.Pod.Name] != to.Name && moves(twin)
		}); i >= 0 {
			twin := movers[i].Pod.Name
			l.Homes[r.Pod.Name], l.Homes[twin] = l.Homes[twin], to.Name
		}
	}
}

// goesLast reports whether a drain would hold a pod back for the others of its node.
func goesLast(r *fit.Resident) bool {
	return r.Pod.Shape.Critical() && slices.ContainsFunc(r.Node.Residents, func(other *fit.Resident) bool {
		return !other.Pod.Shape.Daemon && !other.Pod.Shape.Critical()
	})
}

// rivals leaves out rules about other pods, whose verdicts change as the pods of a leg land, and
// counts as free the room of pods that are ending.
func rivals(state *fit.State, to *fit.Node, pods []*model.Pod) (names []string) {
	for _, n := range state.Nodes() {
		if n == to || n.Closed {
			continue
		}
		for _, r := range slices.Clone(n.Residents) {
			if r.Pod.Terminating {
				state.Remove(r)
			}
		}
		if slices.ContainsFunc(pods, func(pod *model.Pod) bool { return state.Suits(state.Class(pod.Shape), n) }) {
			names = append(names, n.Name)
		}
	}
	return names
}
