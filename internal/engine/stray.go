package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// strays are the machines and nodes that have no claim.
type strays struct {
	byInstance map[string]*stray
	// buried are the machines that are known to be gone, though lists and views may still show them.
	buried map[string]time.Time
	// next is when unclaimed nodes are looked over again.
	next time.Time
}

type stray struct {
	gate
	// since is when the machine was first seen without a claim, and seen when last.
	since, seen time.Time
}

func (e *Engine) stray(id string) *stray {
	s := e.strays.byInstance[id]
	if s == nil {
		s = &stray{since: e.now}
		e.strays.byInstance[id] = s
	}
	s.seen = e.now
	return s
}

// observeListing matches the cloud's machines with claims.
func (e *Engine) observeListing(l *listing) {
	if e.opts.DryRun {
		groupOf := map[string]string{}
		for _, instance := range l.instances {
			groupOf[instance.ID] = instance.Group
		}
		if !maps.Equal(groupOf, e.fleet.groupOf) {
			e.fleet.groupOf = groupOf
			e.reshowAll()
		}
		return
	}
	foreigners := map[string]int{}
	for _, instance := range l.instances {
		_, buried := e.strays.buried[instance.ID]
		node := e.fleet.byInstance[instance.ID]
		switch {
		case buried, e.claims.byInstance[instance.ID] != nil, instance.State == cloud.Stopping:
		case node != nil && foreign(node):
			foreigners[instance.Group]++
		case !e.place(instance) && node == nil && ours(instance):
			e.sweep(instance)
		}
		if c := e.claims.byInstance[instance.ID]; c != nil {
			c.instance = instance
			c.listedAt = l.began
			c.notFound = 0
		}
	}
	for _, c := range e.claims.all {
		if e.inDoubt(c) {
			e.claims.wake(c)
		}
	}
	e.observeGroups(l, foreigners)
	maps.DeleteFunc(e.strays.buried, func(_ string, at time.Time) bool { return e.past(at, e.timers.Launch) })
	maps.DeleteFunc(e.strays.byInstance, func(_ string, s *stray) bool { return !s.busy && e.past(s.seen, e.timers.Launch+e.timers.Refresh) })
}

// ours reports whether Neap launched the machine.
func ours(instance cloud.Instance) bool {
	return instance.Pool != "" && instance.Token != "" && instance.Group == ""
}

// place gives an unclaimed machine to the launch or the group that it came from, and reports whether there is one.
func (e *Engine) place(instance cloud.Instance) bool {
	if instance.Group == "" {
		a := e.attemptOf(instance.Token)
		return a != nil && e.fill(a, instance)
	}
	g := e.inventory.market.Group(instance.Group)
	if g == nil {
		return false
	}
	c := e.undelivered(g.Name)
	switch listed := e.inventory.listing.group(g.Name); {
	case c == nil:
		c = e.find(g.Pool, model.Key{Group: g.Name})
	case c.Status.Attempt != nil && (listed == nil || listed.Target < int(c.Status.Attempt.To)):
		// The machine may be one that the group started in the place of a failed one. If it took a
		// claim from a growth that is yet to happen, that growth would buy a machine for nobody.
		return true
	}
	var cancelled model.Reason
	if c.Status.Removal != nil {
		cancelled = model.Reason(c.Status.Removal.Reason)
	}
	c.instance = instance
	e.bind(c, instance)
	if cancelled == model.GangIncomplete {
		e.giveUp(c, cancelled)
	}
	return true
}

// find makes a claim for a machine that Neap did not ask for.
func (e *Engine) find(pool string, key model.Key) *claim {
	c := e.newClaim(pool, key, v1alpha1.Launched)
	c.Spec.Found = true
	return c
}

// sweep terminates a machine that Neap launched, and that has had neither a claim nor a node for too long.
func (e *Engine) sweep(instance cloud.Instance) {
	s := e.stray(instance.ID)
	if e.fleet.view.Stale != nil {
		s.since = e.now
	}
	if !e.past(s.since, e.timers.Orphan) || !s.open(e.now) || e.distrust() != nil {
		return
	}
	provider := e.opts.Cloud
	e.do(&s.gate, "cloud.Terminate", "instance/"+instance.ID, e.fenced(func(ctx context.Context) error {
		return unless(provider.Terminate(ctx, instance.ID), cloud.ErrNotFound)
	}), func(err error) {
		if err == nil {
			e.strays.buried[instance.ID] = e.now
			e.record(Event{
				Kind: OrphanRemoved, Object: "nodepool/" + instance.Pool, Pool: instance.Pool, Warning: true,
				Message: "terminated " + instance.ID + ", which had neither a claim nor a node",
			})
		}
	})
}

// claimStrays adopts the nodes that name a pool, and lifts Neap's marks from those that it does not own.
func (e *Engine) claimStrays() {
	if e.now.Before(e.strays.next) || e.fleet.view.Stale != nil {
		return
	}
	e.strays.next = e.now.Add(e.timers.Retry)
	for _, m := range e.fleet.members {
		n := m.node
		if m.claim != nil && !m.claim.dropped && m.claim.node == n {
			continue
		}
		if n.ProviderID != "" && e.fleet.byInstance[n.ProviderID] == nil {
			// Another node of the same machine has gone.
			e.fleet.byInstance[n.ProviderID] = n
			m.shown = nil
			e.attach(n.ProviderID, n)
			e.fleet.outdate()
		}
		m.claim = e.claimOf(n)
		if m.claim != nil {
			continue
		}
		if n.Mark != model.Open && m.mark.open(e.now) {
			cluster := e.opts.Cluster
			m.mark.next = e.now.Add(e.timers.Settle)
			e.do(&m.mark, "cluster.Mark", "node/"+n.Name, e.fenced(func(ctx context.Context) error {
				return unless(cluster.Mark(ctx, n, model.Open), ErrGone)
			}), func(error) {})
		}
		e.liftFinalizer(m)
		_, buried := e.strays.buried[n.ProviderID]
		if (n.Pool != "" || buried) && n.ProviderID != "" && !foreign(n) && e.claims.byInstance[n.ProviderID] == nil {
			e.lookUpStray(n)
		}
	}
}

func (e *Engine) lookUpStray(n *model.Node) {
	s := e.stray(n.ProviderID)
	if !s.open(e.now) {
		return
	}
	provider := e.opts.Cloud
	var instance cloud.Instance
	var answer error
	s.next = e.now.Add(e.timers.Refresh)
	e.do(&s.gate, "cloud.Instance", "node/"+n.Name, func(ctx context.Context) error {
		instance, answer = provider.Instance(ctx, n.ProviderID)
		return unless(answer, cloud.ErrNotFound, errors.ErrUnsupported)
	}, func(err error) {
		n := e.fleet.byInstance[n.ProviderID]
		if err != nil || n == nil || foreign(n) || e.claims.byInstance[n.ProviderID] != nil {
			return
		}
		_, buried := e.strays.buried[n.ProviderID]
		switch {
		case answer == nil && instance.State != cloud.Stopping:
			delete(e.strays.buried, n.ProviderID)
			e.adopt(n, instance)
		case answer == nil:
		case buried, errors.Is(answer, cloud.ErrNotFound) && n.State != model.Ready && e.past(n.Created, e.timers.Launch):
			e.forgetStray(s, n)
		}
	})
}

func (e *Engine) adopt(n *model.Node, instance cloud.Instance) {
	instance.ID = n.ProviderID
	if p := e.inventory.pools[n.Pool]; e.place(instance) || instance.Group != "" || n.Pool == "" || (p == nil || p.retired()) && !ours(instance) {
		return
	}
	e.retire(n.Pool)
	e.openMarket()
	c := e.find(n.Pool, market.Key(instance.Choice))
	c.instance = instance
	e.bind(c, instance)
	e.log.Info("adopting a node", "object", c.object(), "pool", n.Pool, "instance", instance.ID)
}

// forgetStray removes a pool's node whose machine is gone.
func (e *Engine) forgetStray(s *stray, n *model.Node) {
	_, buried := e.strays.buried[n.ProviderID]
	p := e.inventory.pools[n.Pool]
	if p == nil && !buried || e.distrust() != nil {
		return
	}
	cluster := e.opts.Cluster
	pool := cmp.Or(p, retiredPool(n.Pool, e.now)).NodePool
	e.do(&s.gate, "cluster.Forget", "node/"+n.Name, e.fenced(func(ctx context.Context) error {
		return unless(cluster.Forget(ctx, n, pool), ErrGone)
	}), func(error) {})
}
