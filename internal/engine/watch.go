package engine

import (
	"context"
	"errors"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// watchNode notices that a ready node has vanished, or has been taken out of Neap's hands.
func (e *Engine) watchNode(c *claim) {
	if c.node == nil {
		e.missNode(c)
		return
	}
	if c.node == c.watched {
		return
	}
	c.watched = c.node
	_, labelled := c.node.Labels[model.LabelPool]
	if foreign(c.node) || c.labelled && !labelled && c.Spec.Group == "" {
		e.log.Info("letting go of a node that is no longer Neap's", "object", c.object())
		e.drop(c)
	}
	c.labelled = labelled
}

// missNode gives a machine back once its node has been gone for too long to be coming back.
func (e *Engine) missNode(c *claim) {
	c.watched = nil
	if e.distrust() != nil || c.missingSince.IsZero() {
		c.missingSince = e.now
	}
	if !e.past(c.missingSince, e.timers.Orphan) || !c.act.open(e.now) {
		return
	}
	e.tell(c, ScaleDown, model.NodeGone, "giving back %s: its node %s has been gone for %s", c.machine(), c.Status.Node, e.timers.Orphan)
	e.lose(c, model.NodeGone)
	c.Status.Node = ""
	e.condemn(c, model.NodeGone)
}

// inDoubt reports whether the claim's machine may be gone.
func (e *Engine) inDoubt(c *claim) bool {
	switch l := e.inventory.listing; {
	case c.Status.ProviderID == "", c.dropped, c.gone:
		return false
	case c.Status.Phase == v1alpha1.Terminating:
		return !c.terminatedAt.IsZero()
	case c.listedAt.IsZero():
		// The list holds no adopted machine, and may not hold a new one yet.
		return (c.node == nil || c.node.State != model.Ready) && (c.Spec.Found || l.began.Sub(c.born) >= e.timers.Refresh)
	default:
		return !c.listedAt.Equal(l.began) || c.instance.State == cloud.Stopping
	}
}

// watchInstance notices that a machine is gone. Absence from a list proves nothing, so it asks by id.
func (e *Engine) watchInstance(c *claim) {
	if !e.inDoubt(c) || !c.lookup.open(e.now) {
		return
	}
	provider := e.opts.Cloud
	id := c.Status.ProviderID
	var instance cloud.Instance
	var answer error
	c.lookup.next = e.now.Add(e.timers.Poll)
	e.do(&c.lookup, "cloud.Instance", c.object(), func(ctx context.Context) error {
		instance, answer = provider.Instance(ctx, id)
		return unless(answer, cloud.ErrNotFound, errors.ErrUnsupported)
	}, func(err error) {
		if err == nil && !c.dropped {
			e.lookedUp(c, instance, answer)
		}
	})
}

func (e *Engine) lookedUp(c *claim, instance cloud.Instance, answer error) {
	terminated := !c.terminatedAt.IsZero()
	healthy := c.node != nil && c.node.State == model.Ready
	known := c.instance.ID != ""
	switch l := e.inventory.listing; {
	case answer == nil:
		c.instance = instance
		c.notFound = 0
		if instance.State != cloud.Stopping {
			if !terminated {
				c.lookup.next = e.now.Add(e.timers.Refresh)
			}
			return
		}
	case errors.Is(answer, errors.ErrUnsupported):
		// Only the list and the node are left to go by, and both must agree.
		unlisted := l.began.After(c.listedAt)
		c.gone = unlisted && (terminated && l.began.After(c.terminatedAt) ||
			!healthy && !c.listedAt.IsZero() && l.began.Sub(c.listedAt) >= e.timers.Orphan)
		if !c.gone {
			e.inventory.relist = e.inventory.relist || terminated && e.past(l.began, e.timers.Poll)
			return
		}
	case !known && !c.Spec.Found && !e.past(c.Status.Since.Time, e.timers.Launch) && c.Status.Node == "":
		// A cloud may deny a machine that it has only just started.
		if terminated {
			c.terminatedAt = time.Time{}
			c.act.next = e.now.Add(e.timers.Poll)
		}
		return
	default:
		// A node that still looks well is given the benefit of one doubt.
		c.notFound++
		c.gone = terminated || !healthy || c.notFound > 1
		if !c.gone {
			return
		}
	}
	if !c.is(v1alpha1.Terminating) {
		e.tell(c, ScaleDown, model.InstanceGone, "%s has been stopped or taken away", c.machine())
		if c.coming() && !c.Spec.Found {
			e.avoid(c.key(), "such a machine was lost as it started")
		}
		e.lose(c, model.InstanceGone)
		e.condemn(c, model.InstanceGone)
	}
}
