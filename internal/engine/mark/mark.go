// Package mark keeps each node's mark at what its claim calls for. A mark says which pods may land on a node:
// all, none (Held, Closed), those that were admitted (Earmarked), or all but as a last choice (Discouraged).
//
// The wanted mark is worked out afresh on each tick, and never stored. So a mark that a crash left behind is lifted by the next leader.
package mark

import (
	"context"
	"errors"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// Role is a node's part in the steering of evicted pods.
type Role uint8

const (
	// Bystander is a node that has no part.
	Bystander Role = iota
	// Target is where the pods are meant to go.
	Target
	// Rival is where else the scheduler could put them.
	Rival
)

// Marks writes the marks of claimed nodes. None of its maps has a dropped claim.
type Marks struct {
	turn    *effect.Turn
	cluster adapter.Cluster

	// unseen has the writes that the view may not show yet.
	unseen map[*store.Claim]write
	// earmarked has the nodes whose hold lets in the pods planned for them.
	earmarked map[*store.Claim]bool
	// roles has no Bystander.
	roles map[*store.Claim]Role
}

type write struct {
	mark model.Mark
	at   time.Time
}

// New returns marks of which none has been written.
func New(turn *effect.Turn, claims *store.Claims, cluster adapter.Cluster) *Marks {
	m := &Marks{
		turn: turn, cluster: cluster,
		unseen: map[*store.Claim]write{}, earmarked: map[*store.Claim]bool{}, roles: map[*store.Claim]Role{},
	}
	claims.OnDrop(func(c *store.Claim) {
		delete(m.unseen, c)
		delete(m.earmarked, c)
		delete(m.roles, c)
	})
	return m
}

// Earmark turns a node's hold into one that lets admitted pods in.
func (m *Marks) Earmark(c *store.Claim) { m.earmarked[c] = true }

// Earmarked reports whether Earmark has been called for the claim.
func (m *Marks) Earmarked(c *store.Claim) bool { return m.earmarked[c] }

// SetRole gives a node its part, which shows while the node is open.
func (m *Marks) SetRole(c *store.Claim, role Role) {
	if role == Bystander {
		delete(m.roles, c)
	} else {
		m.roles[c] = role
	}
	c.Wake()
}

// Wanted is the mark that the claim calls for.
func (m *Marks) Wanted(c *store.Claim) model.Mark {
	switch {
	case c.Status.Removal != nil, c.Status.WindingDown:
		return model.Closed
	case c.Status.Held && m.earmarked[c]:
		return model.Earmarked
	case c.Status.Held:
		return model.Held
	}
	return m.WhenOpen(c)
}

// WhenOpen is the mark that the claim calls for while nothing closes or holds its node.
func (m *Marks) WhenOpen(c *store.Claim) model.Mark {
	if m.roles[c] == Rival || c.Spare && m.roles[c] != Target {
		return model.Discouraged
	}
	return model.Open
}

// Current is the mark of the claim's node. The engine's own latest write goes before a view that may not show it yet.
func (m *Marks) Current(c *store.Claim) model.Mark {
	if w, ok := m.unseen[c]; ok {
		if c.Node.Mark != w.mark && !m.turn.Past(w.at, m.turn.Timers.ViewLag) {
			return w.mark
		}
		delete(m.unseen, c)
	}
	return c.Node.Mark
}

// Settled reports whether the view shows the wanted mark on the claim's node, and no write could change that.
func (m *Marks) Settled(c *store.Claim) bool {
	_, unseen := m.unseen[c]
	return !unseen && c.Node.Mark == m.Wanted(c)
}

// Reopening reports whether a node is to stay after all, and the view still shows it closed.
func (m *Marks) Reopening(c *store.Claim) bool {
	return c.Is(v1alpha1.Ready) && !c.Machine.Gone && c.Node != nil && c.Node.Mark == model.Closed && m.Wanted(c) != model.Closed
}

// Wrote notes a mark that has just been written.
func (m *Marks) Wrote(c *store.Claim, mark model.Mark) {
	if !c.Dropped() {
		m.unseen[c] = write{mark: mark, at: m.turn.Now}
	}
}

// Keep has the node's mark written if it is not the wanted one. A node is closed only once a successor would know why.
func (m *Marks) Keep(c *store.Claim) {
	if c.Node == nil || c.Dropped() || c.Machine.Gone || c.Is(v1alpha1.Launched) {
		return
	}
	want := m.Wanted(c)
	if want == m.Current(c) || !m.turn.Open(&c.Gate) || want == model.Closed && !c.Committed() {
		return
	}
	call := &setMark{marks: m, claim: c, cluster: m.cluster, node: c.Node, mark: want}
	m.turn.Ask(effect.Request{Name: "cluster.Mark", Object: c.Object(), Gate: &c.Gate, Fenced: true, Call: call})
}

type setMark struct {
	marks   *Marks
	claim   *store.Claim
	cluster adapter.Cluster
	node    *model.Node
	mark    model.Mark
}

func (s *setMark) Run(ctx context.Context) error { return s.cluster.Mark(ctx, s.node, s.mark) }

func (s *setMark) Finish(err error) {
	if err == nil || errors.Is(err, adapter.ErrGone) {
		s.marks.Wrote(s.claim, s.mark)
	}
}
