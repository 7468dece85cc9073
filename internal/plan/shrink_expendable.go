package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// An evicted pod may take the room of an expendable one, by preempting it. The scheduler then chooses
// the node by its victims alone, and steering has no say. So a delicate move counts on no such room.

// preemptAll frees the room of expendable pods for the pods of some nodes, unless it matters where those land.
func preemptAll(s *model.Snapshot, state *fit.State, nodes []string) {
	if slices.ContainsFunc(nodes, func(name string) bool { return mustNotPreempt(s, state.Node(name)) }) {
		return
	}
	for _, c := range state.Classes() {
		if !c.Shape.Daemon && c.Shape.Priority < s.Settings.ExpendableBelow {
			for _, r := range slices.Clone(c.Residents()) {
				state.Remove(r)
			}
		}
	}
}

func mustNotPreempt(s *model.Snapshot, n *fit.Node) bool {
	return n != nil && n.Source.Delicate && !ordered(s, n)
}

// contested objects to a delicate move if waiting expendable pods would take the room that it buys.
// They are bound as soon as a machine opens, which is before any pod of the move is evicted.
func (s *shrinker) contested(m *move, placed []*fit.Resident) *model.Blocker {
	if len(s.roomless) == 0 || len(m.bought) == 0 || !slices.ContainsFunc(placed, s.state.Delicate) {
		return nil
	}
	var rival *model.Pod
	s.state.AsScheduler(func() {
		for _, l := range m.bought {
			if rival == nil {
				rival = s.crowdsOut(l.node)
			}
		}
	})
	if rival == nil {
		return nil
	}
	return &model.Blocker{
		Reason: model.RoomContested, Object: "pod/" + rival.Name,
		Detail: "is waiting and would take the room on the replacement, and pods that have to preempt may land where they are worse off",
		Remedy: "wait until it has a node, or delete it",
	}
}

// crowdsOut returns a waiting expendable pod that would come to a new node first, if those leave too little for the pods planned on it.
func (s *shrinker) crowdsOut(n *fit.Node) (rival *model.Pod) {
	planned := slices.DeleteFunc(slices.Clone(n.Residents), func(r *fit.Resident) bool { return r.Arrival == 0 })
	s.rehearse(s.roomless, func() bool {
		for _, r := range planned {
			s.state.Remove(r)
		}
		early := s.state.Arrivals(func() {
			for _, b := range s.roomless {
				s.fillWith(b, n)
			}
		})
		for _, r := range planned {
			if len(early) > 0 && !s.state.Suits(r.Class, n) {
				rival = early[0].Pod
			}
			s.state.Add(r.Pod, n)
		}
		return false
	})
	return rival
}
