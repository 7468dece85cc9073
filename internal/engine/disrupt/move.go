package disrupt

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// mostChecks bounds the moves in one batch, so that it ends well within the time for a call.
const mostChecks = 100

// move is a move whose nodes are Cordoning or Replacing.
type move struct {
	// retry is when a node that could not be read is tried again.
	retry time.Time
	// checked is a finished check on which no step has acted yet.
	checked *Check
}

func (s *step) stepMoves() {
	nodes := map[string][]*Node{}
	for i := range s.Nodes {
		if n := &s.Nodes[i]; Reversible(&n.Removal) {
			nodes[n.Removal.Move] = append(nodes[n.Removal.Move], n)
		}
	}
	maps.DeleteFunc(s.moves, func(id string, _ *move) bool { return nodes[id] == nil })
	var due []*Check
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		if s.moves[id] == nil {
			s.moves[id] = &move{}
		}
		if check := s.stepMove(s.moves[id], nodes[id]); check != nil {
			due = append(due, check)
		}
	}
	// A node that stays after all has no room to count on, and keeps its place in budgets, until it is open again.
	reopening := s.Reopening || len(s.effects.Abandons) > 0
	if len(due) > 0 && !s.checking && s.Trusted && !reopening {
		s.checking = true
		s.effects.Checks = due[:min(len(due), mostChecks)]
	}
}

// stepMove returns the check for which a move is due, if any.
func (s *step) stepMove(m *move, nodes []*Node) *Check {
	check := m.checked
	m.checked = nil
	if check != nil && slices.Equal(check.claims, claimsOf(nodes)) {
		s.heedCheck(m, check, nodes)
		return nil
	}
	first := nodes[0]
	forced := first.reason().Forced()
	replaced := !s.Unreplaced[first.Removal.Move]
	closed := !slices.ContainsFunc(nodes, func(n *Node) bool { return !n.Closed || !n.Idle })
	switch {
	case !s.Replanned && !s.late(first):
	case forced && (replaced || s.late(first)):
		s.beginEvictions(nodes)
	case forced:
	case slices.ContainsFunc(nodes, (*Node).reprieved):
		s.abandon(first, 0, reprieve)
	case s.late(first):
		s.abandon(first, s.timers.RolledBack, "it could not be closed and replaced in time")
	case closed && !s.Now.Before(m.retry) && (replaced || first.Removal.Phase == v1alpha1.Cordoning):
		return newCheck(nodes, replaced)
	}
	return nil
}

// heedCheck acts on a finished check of just these nodes.
func (s *step) heedCheck(m *move, check *Check, nodes []*Node) {
	switch {
	case check.Err != nil:
		m.retry = s.Now.Add(s.timers.Step)
	case len(check.blockers) > 0:
		s.abandon(nodes[0], s.timers.Abandoned, Describe(check.blockers))
	case check.final && s.Trusted:
		s.beginEvictions(nodes)
	default:
		for _, n := range nodes {
			n.Removal.Phase = v1alpha1.Replacing
			s.save(n, "")
		}
	}
}

// Checked takes back a batch of checks. An error stands for all of them.
func (c *Controller) Checked(checks []*Check, err error) {
	c.checking = false
	for _, check := range checks {
		if err != nil {
			check.Err = err
		}
		if m := c.moves[check.Move]; m != nil {
			m.checked = check
		}
	}
}

func (s *step) beginEvictions(nodes []*Node) {
	for _, n := range nodes {
		n.Removal.Phase = v1alpha1.Evicting
		n.Removal.Deadline = metav1.NewMicroTime(s.Now.Add(n.Rules.DrainDeadline))
		s.save(n, "")
	}
}

func (s *step) abandon(n *Node, pause time.Duration, why string) {
	s.effects.Abandons = append(s.effects.Abandons, Abandon{Move: n.Removal.Move, Why: why, Pause: pause})
}

const reprieve = "it is no longer to be retired"

// reprieved reports whether an operator has taken back the request to retire the node.
func (n *Node) reprieved() bool {
	return n.reason() == model.Retired && n.Seen != nil && !n.Seen.Retiring
}

func claimsOf(nodes []*Node) []string {
	claims := make([]string, len(nodes))
	for i, n := range nodes {
		claims[i] = n.Claim
	}
	return claims
}
