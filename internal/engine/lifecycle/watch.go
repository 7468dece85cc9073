package lifecycle

import (
	"errors"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// watchNode notices that a ready node has been taken out of Neap's hands.
func (l *Lifecycle) watchNode(c *store.Claim, w *watch) {
	if c.Node == w.node {
		return
	}
	_, labelled := c.Node.Labels[model.LabelPool]
	if fleet.Foreign(c.Node) || w.labelled && !labelled && c.Spec.Group == "" {
		l.Turn.Log.Info("letting go of a node that is no longer Neap's", "object", c.Object())
		c.Drop()
	}
	w.node = c.Node
	w.labelled = labelled
}

// missNode gives a machine back once its node has been gone for too long to be coming back.
func (l *Lifecycle) missNode(c *store.Claim, w *watch) {
	w.node = nil
	if l.Fleet.Stale() != nil || w.missingSince.IsZero() {
		w.missingSince = l.Turn.Now
	}
	grace := l.Turn.Timers.Missing
	if !l.Turn.Past(w.missingSince, grace) || !l.Turn.Open(&c.Gate) {
		return
	}
	c.Tell(effect.ScaleDown, model.NodeGone, "giving back %s: its node %s has been gone for %s", c.Describe(), c.Status.Node, grace)
	l.Removals.Lose(c, model.NodeGone)
	c.Status.Node = ""
	l.Removals.Terminate(c, model.NodeGone)
}

// inDoubt reports whether the claim's machine may be gone.
func (l *Lifecycle) inDoubt(c *store.Claim) bool {
	m := &c.Machine
	switch listed := l.Inventory.Listing().Began; {
	case c.Status.ProviderID == "", c.Dropped(), m.Gone:
		return false
	case c.Is(v1alpha1.Terminating) && (!m.TerminatedAt.IsZero() || l.Fleet.Stale() == nil):
		// While a stale view holds its termination back, it is watched like any other.
		return !m.TerminatedAt.IsZero()
	case m.ListedAt.IsZero():
		// The list holds no adopted machine, and may not hold a new one yet.
		return !c.NodeReady() && (c.Spec.Found || listed.Sub(c.Born) >= l.Turn.Timers.Refresh)
	default:
		return !m.ListedAt.Equal(listed) || m.Instance.State == cloud.Stopping
	}
}

// watchMachine asks the cloud about a machine that is in doubt.
func (l *Lifecycle) watchMachine(c *store.Claim, w *watch) {
	if !l.inDoubt(c) || !l.Turn.Open(&w.lookup) {
		return
	}
	w.lookup.Next = l.Turn.Now.Add(l.Turn.Timers.Poll)
	call := &lookUp{Lookup: inventory.Lookup{Provider: l.Cloud, ID: c.Status.ProviderID}, lifecycle: l, claim: c, watch: w}
	l.Turn.Ask(effect.Request{Name: "cloud.Instance", Object: c.Object(), Gate: &w.lookup, Call: call})
}

type lookUp struct {
	inventory.Lookup
	lifecycle *Lifecycle
	claim     *store.Claim
	watch     *watch
}

func (u *lookUp) Finish(err error) {
	c := u.claim
	if err != nil || c.Dropped() {
		return
	}
	switch {
	case u.Absence == nil:
		u.found()
	case errors.Is(u.Absence, errors.ErrUnsupported):
		u.unanswered()
	default:
		u.notFound()
	}
}

func (u *lookUp) found() {
	turn := u.lifecycle.Turn
	m := &u.claim.Machine
	m.Instance = u.Instance
	m.NotFound = 0
	if u.Instance.State == cloud.Stopping {
		u.lifecycle.loseMachine(u.claim)
	} else if m.TerminatedAt.IsZero() {
		u.watch.lookup.Next = turn.Now.Add(turn.Timers.Refresh)
	}
}

// unanswered is for a provider that cannot look a machine up. Only the list and the node are left to go by, and both must agree.
func (u *lookUp) unanswered() {
	l := u.lifecycle
	m := &u.claim.Machine
	listed := l.Inventory.Listing().Began
	terminated := !m.TerminatedAt.IsZero()
	longUnlisted := !m.ListedAt.IsZero() && listed.Sub(m.ListedAt) >= l.Turn.Timers.ListLag
	m.Gone = listed.After(m.ListedAt) && (terminated && listed.After(m.TerminatedAt) || longUnlisted && !u.claim.NodeReady())
	if m.Gone {
		l.loseMachine(u.claim)
	} else if terminated && l.Turn.Past(listed, l.Turn.Timers.Poll) {
		l.Inventory.Relist()
	}
}

func (u *lookUp) notFound() {
	turn := u.lifecycle.Turn
	c := u.claim
	m := &c.Machine
	terminated := !m.TerminatedAt.IsZero()
	neverSeen := m.Instance.ID == "" && !c.Spec.Found && c.Status.Node == ""
	if neverSeen && !turn.Past(c.Status.Since.Time, turn.Timers.Launch) {
		// A cloud may deny a machine that it has only just started. Its termination then did nothing, and is repeated.
		if terminated {
			m.TerminatedAt = time.Time{}
			c.Gate.Next = turn.Now.Add(turn.Timers.Poll)
		}
		return
	}
	// A node that still looks well is given the benefit of one doubt.
	m.NotFound++
	m.Gone = terminated || !c.NodeReady() || m.NotFound > 1
	if m.Gone {
		u.lifecycle.loseMachine(c)
	}
}

// loseMachine takes in that a machine has stopped, or is stopping. That is no news if Neap is terminating it.
func (l *Lifecycle) loseMachine(c *store.Claim) {
	if c.Is(v1alpha1.Terminating) {
		l.Fleet.Reshow(c)
		return
	}
	c.Tell(effect.ScaleDown, model.InstanceGone, "%s has been stopped or taken away", c.Describe())
	if c.Coming() && !c.Spec.Found {
		l.Backoffs.Avoid(c.Key(), "such a machine was lost as it started")
	}
	l.Removals.Lose(c, model.InstanceGone)
	l.Removals.Terminate(c, model.InstanceGone)
}
