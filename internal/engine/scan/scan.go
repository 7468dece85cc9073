// Package scan prepares the plans that weigh removals, and takes in what they say of the nodes that stay.
// What becomes of such a plan is up to its caller: package shrink carries it out, and shadow mode reports it.
package scan

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/due"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/engine/supply"
	"github.com/neap/neap/internal/model"
)

// Scanner is what one scan leaves for the next.
type Scanner struct {
	Turn      *effect.Turn
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Backoffs  *backoff.Backoffs
	Supply    *supply.Supply
	Finder    *due.Finder
	Planner   *planning.Planner
	Pace      *pace.Scan

	// unremovable are the refusals that were costly to find, by node. Each scan replaces them, which
	// forgets the nodes that are gone.
	unremovable map[string]model.Keep
	// told has the latest cause, given in an event, for which each node stays.
	told map[*fleet.Member]told
}

// told is news again once the node has become due, or is so no longer.
type told struct{ stays, due model.Reason }

func (s *Scanner) revisions() pace.Revisions {
	return pace.Revisions{Fleet: s.Fleet.Revision(), Config: s.Inventory.Revision()}
}

// Due reports whether a scan is to begin. None is made on a stale view.
func (s *Scanner) Due() bool {
	return s.Pace.Due(s.Turn.Now, s.revisions()) && s.Fleet.Stale() == nil && s.Inventory.Settled()
}

// Begin brings up to date all that only scans look at, and returns the decision to be made. The caller may add to its snapshot.
func (s *Scanner) Begin() *planning.Decision {
	s.Pace.Begin()
	s.Supply.ReadFloors()
	s.Backoffs.ForgetOld()
	s.Finder.Step()
	for _, c := range s.Claims.All() {
		s.Fleet.ReshowIf(c, func(shown *model.Node) bool { return shown.Pinned != nil && shown.Pinned.Reason == model.RemovalUndone })
	}
	s.Fleet.Learn()

	d := s.Planner.ForScan(&s.Pace.Gate)
	d.Snapshot.History.Unremovable = s.unremovable
	d.Snapshot.History.Halts = s.Finder.Halts()
	s.Pace.Saw(s.revisions())
	return d
}

// Accept takes in a decision that has run, and reports whether it has a plan that may be acted on.
func (s *Scanner) Accept(d *planning.Decision, err error) bool {
	if !s.Planner.Accept(d, err) {
		s.Pace.Rest(s.Turn.Now, nil, s.Fleet.Pods())
		return false
	}
	s.Pace.Rest(s.Turn.Now, d.Plan, s.Fleet.Pods())
	s.unremovable = make(map[string]model.Keep, len(s.unremovable))
	for _, keep := range d.Plan.Keep {
		if keep.Basis != "" && !keep.NextCheck.IsZero() {
			s.unremovable[keep.Node] = keep
		}
	}
	s.tellBlocked(d.Plan.Keep)
	return true
}

// ordinary are the reasons for which a node stays that are no news to anyone.
var ordinary = []model.Reason{
	model.NotAutoscaled, model.OwnedByAnotherAutoscaler, model.NotUnneededLongEnough, model.NotUnderutilized,
	model.CurrentlyBeingDeleted, model.ReplacesOtherNodes, model.RemovalUndone, model.NotReadyYet, model.ReceivesPods,
	model.NotUnneededOtherReason, model.RoomInDemand,
	// Package planning tells of these.
	model.PlanRejected, model.PlannerFailed,
}

func (s *Scanner) tellBlocked(keeps []model.Keep) {
	if s.told == nil {
		s.told = map[*fleet.Member]told{}
	}
	maps.DeleteFunc(s.told, func(m *fleet.Member, t told) bool { return s.Fleet.Member(m.Node.Name) != m || m.Due() != t.due })
	for _, keep := range keeps {
		m := s.Fleet.Member(keep.Node)
		if m == nil || len(keep.Blockers) == 0 || slices.Contains(ordinary, keep.Reason) || s.told[m].stays == keep.Reason {
			continue
		}
		s.told[m] = told{stays: keep.Reason, due: m.Due()}
		s.Turn.Record(effect.Event{
			Kind: effect.DisruptionBlocked, Object: "node/" + keep.Node, UID: m.Node.UID, Pool: m.Node.Pool,
			Reason: keep.Reason, Message: disrupt.Describe(keep.Blockers),
		})
	}
}
