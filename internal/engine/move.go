package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
)

// move is a set of nodes that go together, and the machines that replace them. It is made from
// their claims on each tick, so a successor takes it up where it stood. Once evictions begin, each
// node drains by itself.
type move struct {
	gate
	id                    string
	closing, replacements []*claim
	draining              int
	// vetted is set once the closed nodes have passed a first check, before their replacements are ready.
	vetted bool
}

func (e *Engine) beginMove(s *model.Snapshot, removals []model.Removal, launches []model.Launch) {
	claims := make([]*claim, len(removals))
	for i, r := range removals {
		c := e.claimNamed(r.Node)
		if c == nil || !c.is(v1alpha1.Ready) || c.node == nil {
			return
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
		e.tell(c, ScaleDown, r.Reason, "removing %s, at %.4g an hour, in a move of %d nodes for %d new ones", c.machine(), e.show(c).Price, len(claims), len(launches))
		if len(r.Overrides) > 0 {
			e.tell(c, ProtectionOverride, r.Reason, "its removal overrides %s", describe(r.Overrides))
		}
		e.close(c, &v1alpha1.Removal{Reason: string(r.Reason), Move: id, Deadline: metav1.NewMicroTime(e.now.Add(wait))})
		e.ledger.removals = append(e.ledger.removals, model.PastRemoval{Pool: c.Spec.Pool, Reason: r.Reason, At: e.now})
		c.recorded = e.ledger.change()
	}
}

// close starts a node's removal.
func (e *Engine) close(c *claim, removal *v1alpha1.Removal) {
	c.Status.Removal, c.Status.Node = removal, c.node.Name
	c.Status.Held, c.Status.WindingDown, c.Status.Pods, c.Status.Gangs, c.Status.Replaces = false, false, nil, nil, ""
	c.blockers, c.overridden, c.undoing = nil, false, ""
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
	for _, id := range slices.Sorted(maps.Keys(e.moves)) {
		switch m := e.moves[id]; {
		case m.draining == 0:
			for _, c := range m.replacements {
				c.Status.Replaces = ""
				e.touch(c)
			}
			delete(e.moves, id)
		case len(m.closing) > 0:
			e.stepMove(m)
		}
	}
}

func (e *Engine) stepMove(m *move) {
	removal := m.closing[0].Status.Removal
	late := !e.now.Before(removal.Deadline.Time)
	closed := !slices.ContainsFunc(m.closing, func(c *claim) bool {
		return c.node == nil || c.act.busy || !e.committed(c) || e.markOf(c) != model.Closed
	})
	replaced := !slices.ContainsFunc(m.replacements, func(c *claim) bool {
		return !c.is(v1alpha1.Ready) || c.node == nil || c.node.State != model.Ready
	})
	switch forced := model.Reason(removal.Reason).Forced(); {
	case forced && (late || replaced):
		e.beginEvictions(m.closing)
	case forced:
	case late:
		e.abandon(m.id, e.timers.Backoff, "it could not be closed and replaced in time")
	case closed && m.open(e.now) && e.distrust() == nil && (replaced || !m.vetted):
		e.recheck(m, replaced)
	}
}

// recheck reads the closed nodes again, past every cache, and asks whether they may still go.
// The final check counts no room on machines that are not ready.
func (e *Engine) recheck(m *move, final bool) {
	claims, cluster := m.closing, e.opts.Cluster
	nodes, shown := make([]*model.Node, len(claims)), make([]*model.Node, len(claims))
	for i, c := range claims {
		nodes[i], shown[i] = c.node, e.show(c)
	}
	reason := model.Reason(claims[0].Status.Removal.Reason)
	var s *model.Snapshot
	if planned(reason) {
		s = e.snapshot()
	}
	var blockers []model.Blocker
	e.do(&m.gate, "plan.recheck", claims[0].object(), func(ctx context.Context) (err error) {
		defer recoverInto(&err)
		for i, n := range nodes {
			fresh, err := cluster.ReadNode(ctx, n)
			if err != nil {
				return err
			}
			if fresh.Mark != model.Closed {
				return errors.New("the node is not closed")
			}
			if s == nil && hasWork(fresh) {
				blockers = append(blockers, model.Blocker{Object: "node/" + n.Name, Detail: "has work now"})
			}
			shown[i] = new(*shown[i])
			shown[i].Pods, shown[i].Pinned = fresh.Pods, fresh.Pinned
		}
		if s != nil {
			blockers = recheck(s, shown, final)
		}
		return nil
	}, func(err error) {
		switch {
		case err != nil || !slices.Equal(claims, e.closingOf(m.id)):
		case len(blockers) > 0:
			e.abandon(m.id, e.timers.Settle, describe(blockers))
		case final && e.distrust() == nil:
			e.beginEvictions(claims)
		default:
			m.vetted = true
		}
	})
}

// recheck puts freshly read nodes into a snapshot of its own, and asks the planner about them.
func recheck(s *model.Snapshot, fresh []*model.Node, final bool) []model.Blocker {
	s.Nodes = slices.Clone(s.Nodes)
	var names []string
	for i, n := range s.Nodes {
		if j := slices.IndexFunc(fresh, func(f *model.Node) bool { return f.Name == n.Name }); j >= 0 {
			s.Nodes[i], names = fresh[j], append(names, n.Name)
		} else if final && n.State == model.Upcoming {
			s.Nodes[i] = new(*n)
			s.Nodes[i].State = model.Unready
		}
	}
	return plan.Recheck(s, names)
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

func (e *Engine) reopen(c *claim, pause time.Duration, why string) {
	reason := model.Reason(c.Status.Removal.Reason)
	e.tell(c, ScaleDownFailed, reason, "the node stays after all: %s", why)
	if pause > 0 {
		e.backoffs.removals.impose(c.Name, e.now, pause, e.timers.BackoffMax, model.Blocker{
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
