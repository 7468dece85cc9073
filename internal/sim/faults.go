package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/neap/neap/internal/sim/scenario"
)

// faultSet is the faults that are in force.
type faultSet struct {
	rng   *rand.Rand
	trace *tracer
	// active are in the order in which they began, and calmSince is when the last one ended.
	active    []*scenario.Fault
	calmSince time.Duration
	// struck counts the calls that faults have struck, those that only go unanswered aside.
	struck int
}

// find returns a fault of that kind that is in force, or nil.
func (s *faultSet) find(kind scenario.FaultKind) *scenario.Fault {
	for _, f := range s.active {
		if f.Kind == kind {
			return f
		}
	}
	return nil
}

// strikes draws whether a fault of that kind strikes this time.
func (s *faultSet) strikes(kind scenario.FaultKind) bool {
	f := s.find(kind)
	if f == nil || s.rng.Float64() >= f.Rate {
		return false
	}
	if kind != scenario.CallTimeout {
		s.struck++
	}
	return true
}

// strikesMachine draws whether a fault of that kind strikes one of Neap's machines, and returns the fault if so.
func (s *faultSet) strikesMachine(kind scenario.FaultKind, m *machine) *scenario.Fault {
	for _, f := range s.active {
		if f.Kind == kind && s.hits(f, m) {
			s.trace.log("fault", m.ID, string(kind))
			return f
		}
	}
	return nil
}

func (s *faultSet) hits(f *scenario.Fault, m *machine) bool {
	return m.pool != nil && f.Scope().Covers(m.Choice) && s.rng.Float64() < f.Rate
}

// cutOff reports whether a machine is in a zone that is out.
func (s *faultSet) cutOff(m *machine) bool {
	return slices.ContainsFunc(s.active, func(f *scenario.Fault) bool { return f.Kind == scenario.ZoneOutage && f.Scope().Covers(m.Choice) })
}

// viewLag is how far the view may be behind without saying so.
func (s *faultSet) viewLag() time.Duration {
	if lag := s.find(scenario.LaggingView); lag != nil {
		return time.Duration(lag.Delay)
	}
	return 0
}
