package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Steered reports whether the pods of a node that goes to save money are guided to their planned homes.
// They are not where pools surge, as a pod and its successor then need room at the same time.
func Steered(canSteer bool, rules *model.Disruption, reason model.Reason) bool {
	return canSteer && reason == model.Underutilized && !rules.Surge
}

func (s *shrinker) steered(m *move) bool {
	return !slices.ContainsFunc(m.nodes, func(c *candidate) bool { return !Steered(s.snap.SteersMoves, &c.pool.Disruption, c.reason) })
}

// heedScheduler holds a move to the forecast of the scheduler, as far as that has the last word. It returns the pods as they will land.
func (s *shrinker) heedScheduler(m *move, arrivals []*fit.Resident) []*fit.Resident {
	moved := slices.DeleteFunc(slices.Clone(arrivals), func(r *fit.Resident) bool { return s.placeholder(r.Pod) })
	if len(moved) == 0 || len(m.left) > 0 {
		return arrivals
	}
	if m.reason().SavesMoney() && (!s.steered(m) || slices.ContainsFunc(moved, s.eludesSteering)) {
		m.harm = s.strays(moved)
	}
	// A node that has to go takes its chance, so the forecast only decides how much is bought ahead for it.
	if s.steered(m) || s.snap.Destination && !m.reason().SavesMoney() {
		return arrivals
	}
	return s.provideForStranded(m, arrivals, moved)
}

func (s *shrinker) eludesSteering(r *fit.Resident) bool {
	return s.state.Particular(r.Class) && !steerable(s.state, r.Class)
}

// strays returns the harm that would be done if the scheduler put some moved pods where it pleases.
// It knows nothing of what a pod has agreed to, or of its memory limit.
func (s *shrinker) strays(moved []*fit.Resident) (harm *model.Blocker) {
	if !slices.ContainsFunc(moved, func(r *fit.Resident) bool { return s.state.Particular(r.Class) }) {
		return nil
	}
	s.state.Try(func() bool {
		pods := s.lift(moved)
		var landed []*fit.Resident
		s.state.AsScheduler(func() { landed = s.state.Arrivals(func() { s.homes.forecast(pods) }) })
		for _, r := range landed {
			if harm == nil {
				harm = s.state.Unforeseen(r)
			}
		}
		return false
	})
	return harm
}

// lift takes pods off their nodes.
func (s *shrinker) lift(residents []*fit.Resident) []evictee {
	pods := make([]evictee, len(residents))
	for i, r := range residents {
		s.state.Remove(r)
		pods[i] = evictee{r.Pod, r.Class}
	}
	return pods
}

// provideForStranded buys machines for the pods that the forecast leaves without room, and the move has to pay for those.
func (s *shrinker) provideForStranded(m *move, arrivals, moved []*fit.Resident) []*fit.Resident {
	placeholders, keepers := s.keptRoom()
	s.state.Try(func() bool {
		bought := len(m.bought)
		var stranded []*model.Pod
		played := s.state.Arrivals(func() {
			pods := s.lift(moved)
			reserved := s.lift(placeholders)
			// Room that is kept free draws pods, by more rules than are modelled here. So they are taken to use all that they can.
			stranded = podsIn(slices.Concat(s.homes.forecast(s.homes.onto(keepers, pods)), s.homes.tightly(reserved)))
			m.left = s.replace(m, stranded)
		})
		if len(m.left) > 0 {
			m.bought = m.bought[:bought]
		}
		if len(m.left) > 0 && !m.reason().SavesMoney() {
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

// keptRoom returns the placeholders on open nodes, and those nodes.
func (s *shrinker) keptRoom() (placeholders []*fit.Resident, keepers []*fit.Node) {
	if len(s.placeholders) == 0 {
		return nil, nil
	}
	for _, n := range s.state.Nodes() {
		before := len(placeholders)
		for _, r := range n.Residents {
			if !n.Closed && r.Arrival > 0 && s.placeholder(r.Pod) {
				placeholders = append(placeholders, r)
			}
		}
		if len(placeholders) > before {
			keepers = append(keepers, n)
		}
	}
	return placeholders, keepers
}
