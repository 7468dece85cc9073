package launch

import (
	"context"
	"errors"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/mark"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// nodeRelease paces the lifting of Neap's mark, and of its finalizer, from a node that has no claim.
type nodeRelease struct{ mark, finalizer pace.Gate }

// Step adopts the unclaimed nodes that name a pool, and lifts what Neap has left on any unclaimed node.
func (ss *Strays) Step() {
	if ss.Turn.Now.Before(ss.next) || ss.Fleet.View().Stale != nil {
		return
	}
	ss.next = ss.Turn.Now.Add(ss.Turn.Timers.Step)
	before := ss.releases
	ss.releases = map[*fleet.Member]*nodeRelease{}
	for m := range ss.Fleet.Unclaimed() {
		n := m.Node
		r := before[m]
		if r == nil && (n.Mark != model.Open || n.Finalizer) {
			r = &nodeRelease{}
		}
		if r != nil {
			ss.releases[m] = r
			ss.release(r, n)
		}
		mayBeNeaps := ss.poolOf(n) != "" || ss.Fleet.Terminated.Has(n.ProviderID)
		if mayBeNeaps && n.ProviderID != "" && !fleet.Foreign(n) && ss.Claims.OfInstance(n.ProviderID) == nil {
			ss.lookUp(n)
		}
	}
}

// poolOf returns the pool that a node names, or that has the group which it names.
func (ss *Strays) poolOf(n *model.Node) string {
	if g := ss.Inventory.Market().Group(n.Labels[model.LabelGroup]); g != nil && n.Pool == "" {
		return g.Pool
	}
	return n.Pool
}

func (ss *Strays) release(r *nodeRelease, n *model.Node) {
	if n.Mark != model.Open && ss.Turn.Open(&r.mark) {
		r.mark.Next = ss.Turn.Now.Add(ss.Turn.Timers.ViewLag)
		call := &liftMark{cluster: ss.Cluster, node: n}
		ss.Turn.Ask(effect.Request{Name: "cluster.Mark", Object: "node/" + n.Name, Gate: &r.mark, Fenced: true, Call: call})
	}
	// The finalizer goes once it is plain that the node will get no claim: nothing would finish its deletion.
	if n.Finalizer && (n.Pool == "" || fleet.Foreign(n) || ss.Turn.Past(ss.see(n.ProviderID).since, ss.Turn.Timers.Orphan)) {
		mark.SetFinalizer(ss.Turn, ss.Cluster, &r.finalizer, n, false)
	}
}

type liftMark struct {
	effect.Unheeded
	cluster adapter.Cluster
	node    *model.Node
}

func (l *liftMark) Run(ctx context.Context) error {
	return effect.Ignore(l.cluster.Mark(ctx, l.node, model.Open), adapter.ErrGone)
}

func (ss *Strays) lookUp(n *model.Node) {
	s := ss.see(n.ProviderID)
	if !ss.Turn.Open(&s.gate) {
		return
	}
	s.gate.Next = ss.Turn.Now.Add(ss.Turn.Timers.Refresh)
	call := &lookUpStray{Lookup: inventory.Lookup{Provider: ss.Cloud, ID: n.ProviderID}, strays: ss, stray: s}
	ss.Turn.Ask(effect.Request{Name: "cloud.Instance", Object: "node/" + n.Name, Gate: &s.gate, Call: call})
}

// lookUpStray asks the cloud about the machine of an unclaimed node. A label alone never makes a node Neap's.
type lookUpStray struct {
	inventory.Lookup
	strays *Strays
	stray  *stray
}

func (l *lookUpStray) Finish(err error) {
	ss := l.strays
	n := ss.Fleet.NodeOfInstance(l.ID)
	if err != nil || n == nil || fleet.Foreign(n) || ss.Claims.OfInstance(l.ID) != nil {
		return
	}
	switch {
	case l.Absence == nil && l.Instance.State != cloud.Stopping:
		ss.Fleet.Terminated.Remove(l.ID)
		ss.adopt(n, l.Instance)
	case l.Absence == nil:
	case ss.Fleet.Terminated.Has(l.ID):
		ss.forget(l.stray, n)
	case errors.Is(l.Absence, cloud.ErrNotFound) && n.State != model.Ready && ss.Turn.Past(n.Created, ss.Turn.Timers.Launch):
		ss.forget(l.stray, n)
	}
}

func (ss *Strays) adopt(n *model.Node, instance cloud.Instance) {
	instance.ID = n.ProviderID
	ordered := ss.deliver(instance)
	if ordered || instance.Group != "" || n.Pool == "" {
		return
	}
	if pool := ss.Inventory.Pool(n.Pool); (pool == nil || pool.Deleted()) && !launchedByNeap(instance) {
		return
	}
	ss.Inventory.EnsurePool(n.Pool)
	ss.Fleet.RefreshMarket()
	c := ss.newFound(n.Pool, market.Key(instance.Choice))
	c.Machine.Instance = instance
	ss.Fleet.Bind(c, instance)
	ss.Turn.Log.Info("adopting a node", "object", c.Object(), "pool", n.Pool, "instance", instance.ID)
}

// forget removes a pool's node whose machine is gone.
func (ss *Strays) forget(s *stray, n *model.Node) {
	pool := ss.Inventory.Pool(ss.poolOf(n))
	if pool == nil && !ss.Fleet.Terminated.Has(n.ProviderID) || ss.Fleet.Stale() != nil {
		return
	}
	if pool == nil {
		pool = inventory.DeletedPool(n.Pool, ss.Turn.Now)
	}
	call := &forgetStray{cluster: ss.Cluster, node: n, pool: pool.NodePool}
	ss.Turn.Ask(effect.Request{Name: "cluster.Forget", Object: "node/" + n.Name, Gate: &s.gate, Fenced: true, Call: call})
}

type forgetStray struct {
	effect.Unheeded
	cluster adapter.Cluster
	node    *model.Node
	pool    *v1alpha1.NodePool
}

func (f *forgetStray) Run(ctx context.Context) error {
	return effect.Ignore(f.cluster.Forget(ctx, f.node, f.pool), adapter.ErrGone)
}
