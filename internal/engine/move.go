package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// move is a set of nodes that go together, and the machines that replace them. It is made from
// their claims on each tick, so a successor takes it up where it stood. Once evictions begin, each
// node drains by itself.
type move struct {
	// retry is when a node that could not be read is tried again.
	retry                 time.Time
	id                    string
	closing, replacements []*claim
	draining              int
	// vetted is set once the closed nodes have passed a first check, before their replacements are ready.
	vetted bool
}

// beginMove reports whether the move's nodes were still as its plan saw them.
func (e *Engine) beginMove(s *model.Snapshot, removals []model.Removal, launches []model.Launch) bool {
	claims := make([]*claim, len(removals))
	for i, r := range removals {
		c := e.claimNamed(r.Node)
		if c == nil || !c.is(v1alpha1.Ready) || c.node == nil {
			return false
		}
		claims[i] = c
	}
	id, wait := e.newID(10), e.timers.Join
	for _, launch := range launches {
		c := e.buy(launch, s)
		c.Status.Replaces = id
		wait = max(wait, e.timers.CreateGroup+e.timers.Launch+e.joinTime(c))
	}
	for i, c := range claims {
		r := removals[i]
		e.tell(c, ScaleDown, r.Reason, "removing %s, at %.4g an hour, in a move of %s for %s", c.machine(), e.show(c).Price,
			model.Counted(len(claims), "node"), model.Counted(len(launches), "new one"))
		if len(r.Overrides) > 0 {
			e.tell(c, ProtectionOverride, r.Reason, "its removal overrides %s", describe(r.Overrides))
		}
		e.close(c, &v1alpha1.Removal{Reason: string(r.Reason), Move: id, Deadline: metav1.NewMicroTime(e.now.Add(wait))})
		e.ledger.removals = append(e.ledger.removals, model.PastRemoval{Pool: c.Spec.Pool, Reason: r.Reason, At: e.now})
		c.recorded, c.unsteered = e.ledger.change(), !s.SteersMoves
	}
	return true
}

// close starts a node's removal.
func (e *Engine) close(c *claim, removal *v1alpha1.Removal) {
	c.Status.Removal, c.Status.Node = removal, c.node.Name
	c.Status.Held, c.Status.WindingDown, c.Status.Pods, c.Status.Gangs, c.Status.Replaces = false, false, nil, nil, ""
	c.blockers, c.overridden, c.undoing, c.cleared = nil, false, "", false
	e.enter(c, v1alpha1.Draining)
}

// committed reports whether a successor would know all that the engine knows of the claim.
func (e *Engine) committed(c *claim) bool { return c.stored() && e.ledger.saved >= c.recorded }

// giveUp gives back a machine that is still on its way. If it has joined, it goes through a move,
// for work may land on it at any moment.
func (e *Engine) giveUp(c *claim, reason model.Reason) {
	switch {
	case !c.coming():
	case c.is(v1alpha1.Requested):
		e.inventory.outdated = e.inventory.outdated || c.Status.AwaitsGroup
		e.drop(c)
	case c.node == nil:
		e.condemn(c, reason)
	default:
		e.close(c, &v1alpha1.Removal{Reason: string(reason), Move: e.newID(10), Deadline: metav1.NewMicroTime(e.now.Add(e.timers.Join))})
	}
}

func (e *Engine) stepMoves() {
	for _, m := range e.moves {
		m.closing, m.replacements, m.draining = nil, nil, 0
	}
	of := func(id string) *move {
		if e.moves[id] == nil {
			e.moves[id] = &move{id: id}
		}
		return e.moves[id]
	}
	for _, c := range e.claims.awake {
		switch {
		case c.dropped:
		case c.Status.Replaces != "":
			m := of(c.Status.Replaces)
			m.replacements = append(m.replacements, c)
		case c.Status.Phase == v1alpha1.Draining:
			m := of(c.Status.Removal.Move)
			if m.draining++; !c.Status.Removal.Evicting {
				m.closing = append(m.closing, c)
			}
		}
	}
	if len(e.moves) == 0 {
		return
	}
	var checks []*check
	// A node that stays after all has no room to count on, and keeps its place in budgets, until it is open again.
	mayCheck := e.rechecking.open(e.now) && e.distrust() == nil && !slices.ContainsFunc(e.claims.awake, (*claim).reopening)
	for _, id := range slices.Sorted(maps.Keys(e.moves)) {
		switch m := e.moves[id]; {
		case m.draining == 0:
			for _, c := range m.replacements {
				c.Status.Replaces = ""
				e.touch(c)
			}
			delete(e.moves, id)
		case len(m.closing) > 0:
			if due, final := e.stepMove(m); due && mayCheck {
				checks = append(checks, e.newCheck(m, final))
			}
		}
	}
	e.recheck(checks)
}

// stepMove reports whether the move is due for a check, and whether that is its last.
func (e *Engine) stepMove(m *move) (due, final bool) {
	removal := m.closing[0].Status.Removal
	late := !e.now.Before(removal.Deadline.Time)
	closed := !slices.ContainsFunc(m.closing, func(c *claim) bool {
		return c.node == nil || c.act.busy || !e.committed(c) || e.markOf(c) != model.Closed
	})
	replaced := !slices.ContainsFunc(m.replacements, func(c *claim) bool {
		return !c.is(v1alpha1.Ready) || c.node == nil || c.node.State != model.Ready
	})
	switch forced := model.Reason(removal.Reason).Forced(); {
	case e.growth.replanned == 0 && !late:
		// A restart may have dropped replacements that the first plan will buy again.
	case forced && (late || replaced):
		e.beginEvictions(m.closing)
	case forced:
	case late:
		e.abandon(m.id, e.timers.Backoff, "it could not be closed and replaced in time")
	default:
		return closed && !e.now.Before(m.retry) && (replaced || !m.vetted), replaced
	}
	return false, false
}

func (e *Engine) closingOf(id string) []*claim {
	var claims []*claim
	for _, c := range e.claims.awake {
		if c.is(v1alpha1.Draining) && c.Status.Removal.Move == id && !c.Status.Removal.Evicting {
			claims = append(claims, c)
		}
	}
	return claims
}

// movesByPod gives the move of each pod that is on a closing node.
func (e *Engine) movesByPod() map[string]string {
	moves := map[string]string{}
	for _, c := range e.claims.awake {
		if c.is(v1alpha1.Draining) && c.node != nil && !c.Status.Removal.Evicting {
			for _, pod := range c.node.Pods {
				moves[pod.Name] = c.Status.Removal.Move
			}
		}
	}
	return moves
}

// abandon reopens the nodes of a move from which nothing has been evicted, and keeps them for a pause.
// Replacements that the cloud has not been asked for are dropped; the rest are room like any other.
func (e *Engine) abandon(id string, pause time.Duration, why string) {
	closing := e.closingOf(id)
	if len(closing) == 0 || model.Reason(closing[0].Status.Removal.Reason).Forced() {
		return
	}
	for _, c := range closing {
		e.reopen(c, pause, why)
	}
	for _, c := range e.claims.awake {
		if c.Status.Replaces == id && unattempted(c) {
			e.giveUp(c, model.NoLongerNeeded)
		}
	}
}

func (c *claim) reopening() bool {
	return c.is(v1alpha1.Ready) && !c.gone && c.node != nil && c.node.Mark == model.Closed && c.wantedMark() != model.Closed
}

func (e *Engine) reopen(c *claim, pause time.Duration, why string) {
	reason := model.Reason(c.Status.Removal.Reason)
	e.tell(c, ScaleDownFailed, reason, "the node stays after all: %s", why)
	longest := e.timers.BackoffMax
	if reason == model.Underutilized {
		longest = e.longestSavingPause()
	}
	if pause > 0 {
		e.backoffs.removals.impose(c.Name, e.now, pause, longest, model.Blocker{
			Reason: model.RemovalUndone, Object: c.object(), Detail: fmt.Sprintf("had its removal as %s undone: %s", reason, why),
		})
	}
	c.Status.Removal, c.undoing = nil, ""
	if planned(reason) {
		e.enter(c, v1alpha1.Ready)
	} else {
		// It was given up while it was starting, perhaps before it had its labels.
		e.enter(c, v1alpha1.Launched)
	}
}
