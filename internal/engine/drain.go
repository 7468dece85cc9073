package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// disruption is how the claim's pool removes nodes now.
func (e *Engine) disruption(c *claim) model.Disruption {
	d := e.inventory.disruptions[c.Spec.Pool]
	d.DrainDeadline = cmp.Or(d.DrainDeadline, e.timers.Join)
	return d
}

func (e *Engine) poolOf(c *claim) *v1alpha1.NodePool {
	e.retire(c.Spec.Pool)
	return e.inventory.pools[c.Spec.Pool].NodePool
}

func (e *Engine) beginEvictions(claims []*claim) {
	for _, c := range claims {
		c.Status.Removal.Evicting, c.reread, c.cleared = true, true, !e.steered(c)
		c.Status.Removal.Deadline = metav1.NewMicroTime(e.now.Add(e.disruption(c).DrainDeadline))
		e.touch(c)
	}
}

// drain takes one step in emptying a node, or in undoing or forcing a drain that is past its deadline.
func (e *Engine) drain(c *claim) {
	if c.node == nil {
		e.missNode(c)
		return
	}
	removal := c.Status.Removal
	if !removal.Evicting || !c.act.open(e.now) || !e.committed(c) || e.markOf(c) != model.Closed {
		return
	}
	reason, terms := model.Reason(removal.Reason), e.disruption(c)
	late := !e.now.Before(removal.Deadline.Time)
	// Pods on a dead node never finish stopping by themselves.
	force := reason.Forced() && (late || c.node.State != model.Ready) || late && terms.Force
	switch {
	case reason.Forced():
		c.undoing = ""
	case c.undoing != "":
	case late && c.node.State != model.Ready && !hasWork(c.node):
		// All that is left is stopping, which it never will on a dead node. Undoing would keep the machine for ever.
		if e.distrust() == nil {
			e.condemn(c, reason)
		}
		return
	case late && !force:
		c.undoing = "its drain was not done by its deadline: " + cmp.Or(describe(c.blockers), "its pods were still stopping")
	case planned(reason) && (terms.Paused || e.opts.Settings.Paused):
		c.undoing = "removals are paused"
	}
	switch {
	case c.undoing != "":
		e.undrain(c)
	case e.distrust() != nil && reason != model.Interrupted:
	case c.overridden && e.past(removal.Deadline.Time, e.timers.Force):
		e.condemn(c, reason)
	case !force && awaitsUsher(c):
		if due := e.usher.due(c.node); len(due) > 0 {
			e.evict(c, DrainRequest{Node: c.node, Pool: e.poolOf(c), Deadline: removal.Deadline.Time, Only: due})
		}
	default:
		if force && !c.overridden {
			c.overridden = true
			e.tell(c, ProtectionOverride, reason, "stopping what is left on the node, whatever protects it: %s", cmp.Or(describe(c.blockers), "there is no time to wait"))
		}
		e.evict(c, DrainRequest{Node: c.node, Pool: e.poolOf(c), Deadline: removal.Deadline.Time, Force: force, Surge: terms.Surge})
	}
}

func (e *Engine) evict(c *claim, request DrainRequest) {
	cluster, removal := e.opts.Cluster, c.Status.Removal
	reason := model.Reason(removal.Reason)
	var progress DrainProgress
	e.do(&c.act, "cluster.Drain", c.object(), e.fenced(func(ctx context.Context) (err error) {
		progress, err = cluster.Drain(ctx, request)
		return err
	}), func(err error) {
		for _, pod := range progress.Evicted {
			e.record(Event{Kind: Evicted, Object: "pod/" + pod.Name, UID: pod.UID, Pool: c.Spec.Pool, Reason: reason, Message: "evicted from node " + request.Node.Name})
			if pod.Shape.Owner != "" && !reason.Forced() && !pod.Shape.Daemon {
				e.ledger.noteMove(pod, request.Node, e.now)
			}
		}
		switch {
		case err != nil || !c.is(v1alpha1.Draining):
		case progress.Done:
			e.condemn(c, model.Reason(c.Status.Removal.Reason))
		case !reason.Forced() && !request.Force && slices.ContainsFunc(progress.Blockers, protects):
			c.undoing = "protected work has landed: " + describe(progress.Blockers)
		default:
			c.blockers, c.act.next = progress.Blockers, e.now.Add(e.timers.Retry)
		}
	})
}

// protects reports whether a blocker is a pod's own protection, which no wait will lift.
func protects(b model.Blocker) bool {
	return slices.Contains([]model.Reason{
		model.NotSafeToEvictAnnotation, model.BlockedByOnCompletionPod, model.NotReplicated,
		model.ControllerNotFound, model.LocalStorageRequested, model.UnmovableKubeSystemPod,
	}, b.Reason)
}

func (e *Engine) undrain(c *claim) {
	cluster, node := e.opts.Cluster, c.node
	e.do(&c.act, "cluster.Undrain", c.object(), e.fenced(func(ctx context.Context) error {
		return unless(cluster.Undrain(ctx, node), ErrGone)
	}), func(err error) {
		if err == nil && c.is(v1alpha1.Draining) && c.undoing != "" {
			e.reopen(c, e.timers.Backoff, c.undoing)
		}
	})
}

// condemn has a machine terminated, or cancelled if its group has not delivered it.
func (e *Engine) condemn(c *claim, reason model.Reason) {
	if c.Status.Removal == nil {
		c.Status.Removal = &v1alpha1.Removal{Reason: string(reason)}
	}
	c.Status.Held, c.Status.Pods, c.Status.Gangs, c.Status.Replaces = false, nil, nil, ""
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
		cluster, node, pool := e.opts.Cluster, c.node, e.poolOf(c)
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
		e.close(c, &v1alpha1.Removal{Reason: removal.Reason, Move: e.newID(10), Deadline: metav1.NewMicroTime(e.now.Add(e.timers.Join))})
		return
	}
	if g != nil {
		g.terminations++
	}
	provider, id, live := e.opts.Cloud, c.Status.ProviderID, !c.gone && c.instance.State != cloud.Stopping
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
			} else if live {
				g.known = false
			}
		}
		if found {
			c.instance.ID = id
		}
		if err == nil {
			c.terminatedAt, c.lookup.next = e.now, e.now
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

// lastGrace is how long before a machine goes its protected pods are stopped, so that they end in order.
const lastGrace = 30 * time.Second

// heedNotice drains a machine that is about to go. A rebalance, or maintenance that is far off, is
// left to be replaced as drift is, within budgets and protections.
func (e *Engine) heedNotice(c *claim) {
	notice, removal := c.Status.Notice, c.Status.Removal
	if notice == nil || notice.Kind == string(cloud.Rebalance) || c.dropped || c.is(v1alpha1.Terminating) ||
		removal != nil && removal.Reason == string(model.Interrupted) {
		return
	}
	if notice.Kind == string(cloud.Maintenance) && notice.Deadline.Sub(e.now) > e.timers.Join {
		return
	}
	e.tell(c, ScaleDown, model.Interrupted, "draining at once: the cloud takes the machine at %s", notice.Deadline.UTC().Format(time.TimeOnly+" MST"))
	e.growth.losses++
	e.growth.urgent = true
	if move := c.Status.Replaces; move != "" {
		e.abandon(move, e.timers.Settle, "a replacement was interrupted")
	}
	if c.node == nil {
		e.condemn(c, model.Interrupted)
		return
	}
	e.close(c, &v1alpha1.Removal{Reason: string(model.Interrupted), Evicting: true, Deadline: metav1.NewMicroTime(notice.Deadline.Add(-lastGrace))})
}
