package lifecycle

import (
	"context"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/launch"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// terminate has the cloud terminate the machine, waits until it is gone, and only then forgets its
// node, which a live machine would register again. A claim with no machine is its group's to cancel.
func (l *Lifecycle) terminate(c *store.Claim, w *watch) {
	m := &c.Machine
	switch {
	case c.Status.ProviderID == "" || !l.Turn.Open(&c.Gate) || !c.Stored():
	case m.TerminatedAt.IsZero():
		l.terminateMachine(c, w)
	case !m.Gone:
		// A termination that has had no effect is repeated.
		if m.Live() && l.Turn.Past(m.TerminatedAt, l.Turn.Timers.Terminate) {
			m.TerminatedAt = time.Time{}
		}
	case c.Node != nil:
		l.Inventory.EnsurePool(c.Spec.Pool)
		call := &forgetNode{lifecycle: l, claim: c, cluster: l.Cluster, node: c.Node, pool: l.Inventory.Pool(c.Spec.Pool).NodePool}
		l.Turn.Ask(effect.Request{Name: "cluster.Forget", Object: c.Object(), Gate: &c.Gate, Fenced: true, Call: call})
	case l.Fleet.View().Stale == nil && l.Groups.Accounted(c.Spec.Group):
		l.end(c)
	}
}

func (l *Lifecycle) terminateMachine(c *store.Claim, w *watch) {
	if l.Fleet.Stale() != nil || !l.Groups.MayTerminate(c.Spec.Group) {
		return
	}
	if c.Node != nil && c.Status.Node == "" && c.Machine.Live() && c.Status.Removal != nil {
		// It joined after it was given up, and may have work by now.
		l.Removals.BeginAlone(c, c.RemovalReason())
		return
	}
	call := &terminateMachine{
		turn: l.Turn, claim: c, watch: w, inGroup: l.Groups.BeginTermination(c.Spec.Group),
		provider: l.Cloud, id: c.Status.ProviderID, wasLive: c.Machine.Live(),
	}
	l.Turn.Ask(effect.Request{Name: "cloud.Terminate", Object: c.Object(), Gate: &c.Gate, Fenced: true, Call: call})
}

type terminateMachine struct {
	turn    *effect.Turn
	claim   *store.Claim
	watch   *watch
	inGroup launch.Termination

	provider cloud.Provider
	id       string
	wasLive  bool
	// accepted is false for a machine that the cloud does not know, which is no failure.
	accepted bool
}

func (t *terminateMachine) Run(ctx context.Context) error {
	err := t.provider.Terminate(ctx, t.id)
	t.accepted = err == nil
	return effect.Ignore(err, cloud.ErrNotFound)
}

func (t *terminateMachine) Finish(err error) {
	t.inGroup.End(t.accepted, t.wasLive)
	if t.accepted {
		t.claim.Machine.Instance.ID = t.id
	}
	if err == nil {
		t.claim.Machine.TerminatedAt = t.turn.Now
		t.watch.lookup.Next = t.turn.Now
	}
}

type forgetNode struct {
	lifecycle *Lifecycle
	claim     *store.Claim
	cluster   adapter.Cluster
	node      *model.Node
	pool      *v1alpha1.NodePool
}

func (f *forgetNode) Run(ctx context.Context) error {
	return effect.Ignore(f.cluster.Forget(ctx, f.node, f.pool), adapter.ErrGone)
}

func (f *forgetNode) Finish(err error) {
	l := f.lifecycle
	switch {
	case err != nil:
	case l.Groups.Accounted(f.claim.Spec.Group):
		l.end(f.claim)
	default:
		// The view needs a moment to show that the node is gone.
		f.claim.Gate.Next = l.Turn.Now.Add(l.Turn.Timers.ViewLag)
	}
}

// end is where a removal ends: the machine and its node are both gone.
func (l *Lifecycle) end(c *store.Claim) {
	c.Tell(effect.Terminated, c.RemovalReason(), "%s is gone: %s", c.Describe(), c.Status.ProviderID)
	l.Fleet.Terminated.Add(c.Status.ProviderID)
	c.Drop()
	if catalog := l.Inventory.Catalog(c.Spec.Pool); catalog != nil && c.Spec.CapacityType == string(model.Reserved) {
		// The reservation is free again, and is paid for whether used or not.
		catalog.ReadBy(l.Turn.Now.Add(l.Turn.Timers.Refresh))
	}
}
