// Package disrupt takes nodes out of a cluster without taking a service down.
//
// A move is a set of nodes that go together, and the machines that replace them. Each node's claim
// stores its phase, so that another leader carries on where this one stopped:
//
//	Cordoning → Replacing → Evicting → Leaving → Done
//	                            └──────────┴───→ RolledBack
//
// Work that lands on a node in Leaving, or in Done before its machine is terminated, takes it back to Evicting.
//
// The nodes of a move pass the first two phases together, and until then the move can be abandoned
// at no cost. From Evicting on each node drains by itself, in waves that one survey grants for all.
//
// The package has no clock, client or goroutine. The time and a view go into Step, and effects come
// out as values. The caller runs those that make calls, and hands each back once it has finished.
package disrupt

import (
	"maps"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// Timers are the waiting times of moves.
type Timers struct {
	// Step is the pause between the steps of a drain that waits.
	Step time.Duration
	// Lag is how far the view may trail a write without saying so.
	Lag time.Duration
	// Abandoned is how long the nodes of a move are left alone after it has failed a check, and
	// RolledBack how long after it has run out of time or was rolled back.
	Abandoned, RolledBack time.Duration
	// Force is how long a drain may last once it is forced.
	Force time.Duration
}

// Controller holds what moves need beyond their claims. All of it but the shortfalls may be lost at
// any moment. It is not safe for concurrent use.
type Controller struct {
	timers Timers
	// moves has those whose nodes are not evicting yet, and drains the rest, by claim.
	moves  map[string]*move
	drains map[string]*drain
	// checking lets one batch of checks run at a time, so that no two moves count on the same room.
	checking bool
	waves    waves
}

// New returns a controller that knows of no move.
func New(timers Timers) *Controller {
	return &Controller{
		timers: timers, moves: map[string]*move{}, drains: map[string]*drain{},
		waves: waves{shortfalls: map[string]model.Shortfall{}, starting: map[string]string{}, going: map[string]departure{}},
	}
}

// Input is the world at one moment.
type Input struct {
	Now time.Time
	// Nodes are all that have a removal under way, in an order that does not change.
	Nodes []Node
	// Cluster is the view, and Revision grows with its every change.
	Cluster  model.Cluster
	Revision uint64
	Settings model.Settings
	// Unreplaced has the moves that wait for a machine.
	Unreplaced map[string]bool

	// Trusted is false after a stale, partial or failed read. Only interruptions go on then.
	Trusted bool
	// Replanned says that the machines which a restart may have dropped have been bought again.
	Replanned bool
	// Reopening says that some node is to stay after all, and is not open yet.
	Reopening bool
	// WaveStored says that another leader would know what the latest wave takes: of shortfalls, and of rations.
	WaveStored bool
	Steering   SteeringState
}

// SteeringState is how far the steering of the latest wave has come.
type SteeringState int

// The states of steering.
const (
	Unsteered SteeringState = iota
	// Marking waves wait for the scheduler to be told where their pods belong.
	Marking
	// Landing waves have their pods evicted, and wait for the successors to have nodes.
	Landing
)

// Node is a node on its way out.
type Node struct {
	Claim   string
	Removal v1alpha1.Removal
	// Seen is the node as the view has it, or nil if it is missing. Shown is the node as plans see it.
	Seen, Shown *model.Node
	Rules       model.Disruption
	// Closed says that the removal is stored as it stands, and that the node is closed to new work.
	Closed bool
	// Idle says that a call about the node may be made now.
	Idle bool
	// Steered nodes lose their pods one target at a time.
	Steered bool

	// overrides says that the node goes though its pods protect it.
	overrides bool
}

func (n *Node) reason() model.Reason { return model.Reason(n.Removal.Reason) }

// Reversible reports whether nothing has been evicted yet, so that the node can be reopened at no cost.
func Reversible(removal *v1alpha1.Removal) bool {
	return removal.Phase == v1alpha1.Cordoning || removal.Phase == v1alpha1.Replacing
}

// Migrate gives a phase to the removal of a draining claim that was stored without one.
func Migrate(removal *v1alpha1.Removal) {
	switch {
	case removal.Phase != "":
	case removal.Evicting:
		removal.Phase = v1alpha1.Evicting
	default:
		removal.Phase = v1alpha1.Cordoning
	}
	removal.Evicting = false
}

// Effects are what the caller must do, in the order of the fields.
type Effects struct {
	Saves     []Save
	Overrides []Override
	Delays    []Delay
	Abandons  []Abandon
	Reopens   []Reopen

	// Checks are run together, and handed to Checked.
	Checks []*Check
	// Visits are each handed to Visited, and Survey, if it is set, to Surveyed.
	Visits []*Visit
	Survey *Survey
}

// Save replaces the removal in a claim. In the phase Done, the machine is then terminated.
type Save struct {
	Claim   string
	Removal v1alpha1.Removal
	// Returned, if set, is the UID of a pod that came back to the node.
	Returned string
}

// Override is the news that a drain sets protections aside.
type Override struct {
	Claim, Why string
}

// Delay is the news that a drain has been waiting for the same thing for a while.
type Delay struct {
	Claim    string
	Blockers []model.Blocker
}

// Abandon reopens the nodes of a move from which nothing has been evicted, and keeps them for a pause.
type Abandon struct {
	Move, Why string
	Pause     time.Duration
}

// Reopen ends a removal that has been rolled back, and keeps its node for a pause.
type Reopen struct {
	Claim, Why string
	Pause      time.Duration
}

// step is one call of Step.
type step struct {
	*Controller
	Input
	effects Effects
}

// Step moves every removal on as far as it can without a call.
func (c *Controller) Step(in Input) Effects {
	s := &step{Controller: c, Input: in}
	for i := range s.Nodes {
		n := &s.Nodes[i]
		n.overrides = s.snapshot().Overrides(n.Shown, &n.Rules, n.reason())
	}
	s.stepMoves()
	draining := s.trackDrains()
	for _, n := range draining {
		s.stepDrain(n, s.drains[n.Claim])
	}
	s.survey(draining)
	return s.effects
}

// Waits returns, by node, what each drain waits for.
func (c *Controller) Waits() map[string][]model.Blocker {
	if len(c.drains) == 0 {
		return nil
	}
	waits := make(map[string][]model.Blocker, len(c.drains))
	for _, d := range c.drains {
		waits[d.node] = d.blockers
	}
	return waits
}

// trackDrains returns the nodes that are past Replacing, and keeps state for just those.
func (s *step) trackDrains() []*Node {
	var draining []*Node
	current := make(map[string]bool, len(s.drains))
	for i := range s.Nodes {
		n := &s.Nodes[i]
		if Reversible(&n.Removal) {
			continue
		}
		// An interruption takes the place of whatever removal the node had.
		if d := s.drains[n.Claim]; d == nil || d.move != n.Removal.Move {
			s.drains[n.Claim] = &drain{move: n.Removal.Move, node: n.Shown.Name}
		}
		current[n.Claim] = true
		draining = append(draining, n)
	}
	maps.DeleteFunc(s.drains, func(claim string, _ *drain) bool { return !current[claim] })
	return draining
}

// save has the node's removal stored as it now is. No call about the node is made until that is done.
func (s *step) save(n *Node, returned string) {
	n.Closed = false
	s.effects.Saves = append(s.effects.Saves, Save{Claim: n.Claim, Removal: n.Removal, Returned: returned})
}

func (s *step) late(n *Node) bool { return !s.Now.Before(n.Removal.Deadline.Time) }
