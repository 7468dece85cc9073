package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// An evicted pod may take the room of an expendable one, by preempting it. The scheduler then chooses
// the node by its victims alone, and steering has no say.

// needsFreeRoom reports whether a move must not count on preemption, as its pods could then be worse off.
// Expendable pods may wait for ever, so an operator's order waits for them only where consent is at stake.
func (s *shrinker) needsFreeRoom(m *move, placed []*fit.Resident) bool {
	if slices.ContainsFunc(m.nodes, func(c *candidate) bool { return c.reason == model.Retired || s.mustGo(c) }) {
		return slices.ContainsFunc(placed, s.state.RisksConsent)
	}
	return slices.ContainsFunc(placed, s.state.Delicate)
}

// preemptAll frees the room of expendable pods for the pods of some nodes, unless one of those needs free room.
func preemptAll(s *model.Snapshot, state *fit.State, nodes []string) {
	if slices.ContainsFunc(s.Nodes, func(n *model.Node) bool { return n.NeedsFreeRoom && slices.Contains(nodes, n.Name) }) {
		return
	}
	for _, c := range state.Classes() {
		if s.Expendable(c.Shape) {
			for _, r := range slices.Clone(c.Residents()) {
				state.Remove(r)
			}
		}
	}
}

// contested objects to a move that needs free room, if waiting expendable pods would take the room that it buys.
// They are bound as soon as a machine opens, which is before any pod of the move is evicted.
func (s *shrinker) contested(m *move, placed []*fit.Resident) *model.Blocker {
	if len(s.roomless) == 0 || len(m.bought) == 0 || !s.needsFreeRoom(m, placed) {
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
	remedy := "scale down the expendable work that is waiting"
	if !m.reason().SavesMoney() && !slices.ContainsFunc(placed, s.state.RisksConsent) {
		remedy += ", retire the node, or set disruption.terminationGracePeriod in the pool"
	}
	return &model.Blocker{
		Reason: model.RoomContested, Object: "pod/" + rival.Name, Remedy: remedy,
		Detail: "is waiting and would take the room on the replacement, and pods that have to preempt may land where they are worse off",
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
