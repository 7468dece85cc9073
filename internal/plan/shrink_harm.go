package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// The rules for what a move may do to its pods are in package fit. A search calls uproot before it
// lifts the pods, and judge once it has placed them.

// mustGo reports whether the operator has ordered a removal in a way that no soft rule may hold up:
// by a hard lifetime whose grace is over, or by lowering the size of a fixed pool.
func mustGo(s *model.Snapshot, node *model.Node, pool *model.Pool, reason model.Reason) bool {
	if reason.SavesMoney() {
		return pool.Fixed
	}
	return pool.Disruption.HasGrace(reason) && s.Overrides(node, &pool.Disruption, reason)
}

func (s *shrinker) mustGo(c *candidate) bool { return mustGo(s.snap, c.Source, c.pool.Pool, c.reason) }

func (s *shrinker) latitude(from *fit.Node) fit.Latitude {
	if s.leeway == fit.Strict && s.mustGo(s.byIndex[from.Index]) {
		return fit.Lenient
	}
	return s.leeway
}

// with runs a step in which moves have another latitude than usual.
func (s *shrinker) with(leeway fit.Latitude, step func()) {
	s.leeway = leeway
	step()
	s.leeway = fit.Strict
}

// uprootGoing has a state heed Neap's own rules for the pods of nodes whose removal has been decided.
func uprootGoing(s *model.Snapshot, state *fit.State, pods []*fit.Resident, usual fit.Latitude) {
	state.Heed()
	chosen := slices.DeleteFunc(slices.Clone(pods), func(r *fit.Resident) bool { return r.Node.Source.Going.Forced() })
	state.Uproot(chosen, func(from *fit.Node) fit.Latitude {
		at := slices.IndexFunc(s.Pools, func(pool *model.Pool) bool { return pool.Name == from.Pool })
		if at < 0 || mustGo(s, from.Source, s.Pools[at], from.Source.Going) {
			return fit.Free
		}
		return usual
	})
}

// uproot gives the pods of a move the classes as which they are placed.
func (s *shrinker) uproot(m *move) {
	var pods []*fit.Resident
	for _, c := range m.nodes {
		for _, r := range c.Residents {
			if s.needsHome(r.Pod) {
				pods = append(pods, r)
			}
		}
	}
	if !m.reason().Forced() {
		s.state.Uproot(pods, s.latitude)
		return
	}
	for _, r := range pods {
		s.state.Displace(r)
	}
}

// judge notes what a move that is otherwise possible would leave worse off, given the pods that it placed.
func (s *shrinker) judge(m *move, placed []*fit.Resident) {
	if m.reason().Forced() || !m.possible() {
		return
	}
	m.harm = s.state.Harm(placed, func(pod *model.Pod) bool { return s.snap.KeepsNode(pod) && !s.placeholder(pod) })
	if m.harm == nil {
		m.harm = s.beyondSteering(m, placed)
	}
	if m.harm != nil || !m.reason().SavesMoney() || s.onSale == nil {
		return
	}
	for _, l := range m.bought {
		if m.harm == nil {
			m.harm = s.needless(l)
		}
	}
	if m.harm == nil {
		// A smaller bill raises the share of the markets in which earlier moves bought.
		earlier := slices.DeleteFunc(slices.Clone(s.launches), func(l *launch) bool { return !l.reason.SavesMoney() })
		m.harm = s.onSale.concentration(append(earlier, m.bought...))
	}
}

// beyondSteering returns the harm that could come of a move in ways that no steering prevents.
func (s *shrinker) beyondSteering(m *move, placed []*fit.Resident) *model.Blocker {
	if !slices.ContainsFunc(m.nodes, s.mustGo) {
		for _, r := range placed {
			if harm := s.state.Lured(r); harm != nil {
				return harm
			}
		}
	}
	return s.contested(m, placed)
}

// needless objects to a last resort that none of its pods needs.
func (s *shrinker) needless(l *launch) *model.Blocker {
	if s.onSale.needed(l) {
		return nil
	}
	return &model.Blocker{
		Reason: model.NotAgreed, Object: "nodepool/" + l.node.Pool, Detail: "would buy " + l.node.InstanceType + " for pods that do not need it",
		Remedy: "set placement.specialTypes to Compete",
	}
}

// harmAvoided explains a move that found no room: it returns the harm that the move would have
// done, if it could have been made but for Neap's own rules.
func (s *shrinker) harmAvoided(failed *move) (harm *model.Blocker) {
	if !slices.ContainsFunc(failed.left, func(pod *model.Pod) bool {
		return s.state.Particular(s.state.ClassOf(pod)) || s.state.ClassOf(pod).Guided()
	}) {
		return nil
	}
	s.state.Try(func() bool {
		m := s.newMove(failed.nodes, intoFreeRoom)
		var placed []*fit.Resident
		s.state.AsScheduler(func() { placed = s.state.Arrivals(func() { s.house(m, s.clear(m)) }) })
		if len(m.crowded) == 0 {
			s.judge(m, placed)
			harm = m.harm
		}
		return false
	})
	return harm
}

// harmOfReplacing explains a move for which nothing was bought: it returns the harm that a replacement
// would have done, if one would have repaid the move but for the pods' soft rules about their machine.
func (s *shrinker) harmOfReplacing(failed *move) (harm *model.Blocker) {
	if failed.scope == intoFreeRoom || !slices.ContainsFunc(failed.left, func(pod *model.Pod) bool {
		c := s.state.ClassOf(pod)
		return s.shop().audience(c) != s.shop().pleasing(c, 0)
	}) {
		return nil
	}
	// An explanation must not cost the search any of its effort.
	effort := s.effort
	s.with(fit.Heedless, func() { harm = s.weighUp(failed.nodes).harm })
	s.effort = effort
	return harm
}
