package engine

import (
	"context"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// condemn has a machine terminated, or cancelled if its group has not delivered it.
func (e *Engine) condemn(c *claim, reason model.Reason) {
	if c.Status.Removal == nil {
		c.Status.Removal = &v1alpha1.Removal{Reason: string(reason)}
	}
	c.Status.Held = false
	c.Status.Pods = nil
	c.Status.Gangs = nil
	c.Status.Replaces = ""
	c.act.next = time.Time{}
	e.enter(c, v1alpha1.Terminating)
}

// terminate destroys the machine, waits until it is gone, and only then forgets its node, which
// a live machine would register again.
func (e *Engine) terminate(c *claim) {
	switch {
	case c.Status.ProviderID == "" || !c.act.open(e.now) || !c.stored():
	case c.terminatedAt.IsZero():
		e.destroy(c)
	case !c.gone:
		if c.instance.State != cloud.Stopping && e.past(c.terminatedAt, e.timers.Launch) {
			c.terminatedAt = time.Time{}
		}
	case c.node == nil:
		if e.fleet.view.Stale == nil {
			e.bury(c)
		}
	default:
		cluster := e.opts.Cluster
		node := c.node
		pool := e.poolOf(c)
		e.do(&c.act, "cluster.Forget", c.object(), e.fenced(func(ctx context.Context) error {
			return unless(cluster.Forget(ctx, node, pool), ErrGone)
		}), func(err error) {
			if err == nil {
				e.bury(c)
			}
		})
	}
}

func (e *Engine) destroy(c *claim) {
	g := e.groups[c.Spec.Group]
	if e.distrust() != nil || g != nil && (g.busy || e.growing(g)) {
		return
	}
	removal := c.Status.Removal
	if c.node != nil && c.Status.Node == "" && !c.gone && c.instance.State != cloud.Stopping && removal != nil {
		// It joined after it was given up, and may have work by now.
		e.closeAlone(c, model.Reason(removal.Reason))
		return
	}
	if g != nil {
		g.terminations++
	}
	provider := e.opts.Cloud
	id := c.Status.ProviderID
	live := !c.gone && c.instance.State != cloud.Stopping
	var found bool
	e.do(&c.act, "cloud.Terminate", c.object(), e.fenced(func(ctx context.Context) error {
		err := provider.Terminate(ctx, id)
		found = err == nil
		return unless(err, cloud.ErrNotFound)
	}), func(err error) {
		if g != nil {
			g.terminations--
			e.wroteGroup(g)
			// A group at its minimum may keep its target, and replace the machine.
			if listed := e.inventory.listing.group(g.name); found && live && listed != nil && g.target > listed.Min {
				g.target--
			} else if live || !found {
				// One that has lost the machine is about to replace it, and must not be grown for it as well.
				g.known = false
			}
		}
		if found {
			c.instance.ID = id
		}
		if err == nil {
			c.terminatedAt = e.now
			c.lookup.next = e.now
		}
	})
}

func (e *Engine) bury(c *claim) {
	var reason model.Reason
	if c.Status.Removal != nil {
		reason = model.Reason(c.Status.Removal.Reason)
	}
	e.tell(c, Terminated, reason, "%s is gone: %s", c.machine(), c.Status.ProviderID)
	e.strays.buried[c.Status.ProviderID] = e.now
	e.drop(c)
	if catalog := e.inventory.catalogs[c.Spec.Pool]; catalog != nil && c.Spec.CapacityType == string(model.Reserved) {
		// The reservation is free again, and is paid for whether used or not.
		catalog.next = earliest(catalog.next, e.now.Add(e.timers.Refresh))
	}
}
