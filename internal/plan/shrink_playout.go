package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// playOut plays a move as the scheduler will, which knows nothing of the plan and spreads pods.
// If that strands some, the move gets machines for them as well, and has to pay for those.
func (s *shrinker) playOut(m *move, arrivals []*fit.Resident) []*fit.Resident {
	var pods, reserved []evictee
	var lifted []*fit.Resident
	for _, r := range arrivals {
		if !s.placeholder(r.Pod) {
			pods, lifted = append(pods, evictee{r.Pod, r.Class}), append(lifted, r)
		}
	}
	if len(pods) == 0 {
		return arrivals
	}
	if m.reason().SavesMoney() {
		m.harm = s.strays(lifted, pods)
	}
	// Room that is kept free draws pods, by more rules than are modelled here. So they are taken to use all that they can.
	var keepers []*fit.Node
	for _, n := range s.state.Nodes() {
		if len(s.placeholders) == 0 || n.Closed {
			continue
		}
		for _, r := range n.Residents {
			if r.Arrival > 0 && s.placeholder(r.Pod) {
				reserved, lifted = append(reserved, evictee{r.Pod, r.Class}), append(lifted, r)
				if len(keepers) == 0 || keepers[len(keepers)-1] != n {
					keepers = append(keepers, n)
				}
			}
		}
	}
	slices.SortFunc(pods, func(a, b evictee) int {
		return cmp.Or(turn(a.pod.Shape)-turn(b.pod.Shape), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	s.state.Try(func() bool {
		var stranded []*model.Pod
		played := s.state.Arrivals(func() {
			for _, r := range lifted {
				s.state.Remove(r)
			}
			stranded = podsIn(slices.Concat(s.homes.loosely(s.homes.onto(keepers, pods)), s.homes.tightly(reserved)))
			if len(stranded) > 0 {
				bought := len(m.bought)
				if m.left = s.replace(m, stranded); len(m.left) > 0 {
					m.bought = m.bought[:bought]
				}
			}
		})
		if len(m.left) > 0 && !m.reason().SavesMoney() {
			// A node that has to go takes its chance.
			m.left = nil
			return false
		}
		if len(stranded) > 0 {
			arrivals = played
		}
		return len(stranded) > 0
	})
	return arrivals
}

// turn orders evicted pods by when they come back. A StatefulSet's comes only once the old one has stopped.
func turn(shape *model.Shape) int {
	if strings.HasPrefix(shape.Owner, "statefulset/") {
		return 1
	}
	return 0
}
