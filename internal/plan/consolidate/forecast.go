package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
)

// applyForecast holds a move to the forecast of the scheduler, as far as that has the last word. It returns the pods as they will land.
func (mv *mover) applyForecast(m *move, arrivals []*fit.Resident) []*fit.Resident {
	moved := slices.DeleteFunc(slices.Clone(arrivals), func(r *fit.Resident) bool { return mv.draft.Placeholder(r.Pod) })
	if len(moved) == 0 || len(m.left) > 0 {
		return arrivals
	}
	if m.reason().SavesMoney() && slices.ContainsFunc(moved, mv.eludesSteering) {
		m.harm = mv.forecast.Harm(moved)
	}
	steered := m.steered(mv.snap) && !slices.ContainsFunc(moved, func(r *fit.Resident) bool { return !r.Class.Discourageable() })
	// A node that has to go takes its chance, so the forecast only decides how much is bought ahead for it.
	if steered || mv.snap.Destination && !m.reason().SavesMoney() {
		return arrivals
	}
	return mv.provideForStranded(m, arrivals, moved)
}

// eludesSteering reports whether a pod has so many choices that steering can keep it off only some of the harmful ones.
func (mv *mover) eludesSteering(r *fit.Resident) bool {
	return mv.snap.SteersMoves && mv.state.Moves.RisksHiddenHarm(r.Class) && !mv.forecast.Steerable(r.Class)
}

// provideForStranded buys machines for the pods that the forecast leaves without room, and the move has to pay for those.
func (mv *mover) provideForStranded(m *move, arrivals, moved []*fit.Resident) []*fit.Resident {
	placeholders := mv.draft.PlacedPlaceholders()
	mv.state.Try(func() bool {
		bought := len(m.bought)
		var stranded []*model.Pod
		replayed := mv.state.Arrivals(func() {
			stranded = place.Unwrap(mv.forecast.Replay(moved, placeholders))
			m.left = mv.replace(m, stranded)
		})
		if len(m.left) > 0 {
			m.bought = m.bought[:bought]
		}
		// A machine that is too small for its daemons is bought only for the pods that can have no other.
		cramped := slices.ContainsFunc(m.bought, func(l *draft.Launch) bool { return mv.state.Daemons.Cramped(l.Node.Machine) })
		if (len(m.left) > 0 || cramped) && !m.reason().SavesMoney() {
			m.bought = m.bought[:bought]
			m.left = nil
			return false
		}
		if len(stranded) > 0 {
			arrivals = replayed
		}
		return len(stranded) > 0
	})
	return arrivals
}
