package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// startupTaints are the prefixes of taints that any node may have while it starts.
var startupTaints = []string{
	"node.kubernetes.io/not-ready",
	"node.kubernetes.io/unreachable",
	"node.kubernetes.io/network-unavailable",
	"node.cloudprovider.kubernetes.io/uninitialized",
	"node.cluster.x-k8s.io/uninitialized",
	"startup-taint.cluster-autoscaler.kubernetes.io/",
	"ignore-taint.cluster-autoscaler.kubernetes.io/",
}

func (e *Engine) steers() bool {
	_, able := e.opts.Cluster.(adapter.Steerer)
	return able && !e.opts.NoSteering
}

// joinTime is how long the claim's machine has to become a ready node.
func (e *Engine) joinTime(c *claim) time.Duration {
	if g := e.inventory.market.Group(c.Spec.Group); g != nil && g.Options.ProvisionTime != nil {
		return *g.Options.ProvisionTime
	}
	return e.timers.Join
}

// overdue reports whether a launched machine should be ready by now. One that was found counts from its own start.
func (e *Engine) overdue(c *claim) bool {
	began := c.Status.Since.Time
	if c.Spec.Found {
		began = earliest(began, c.instance.Created)
		if c.node != nil {
			began = earliest(began, c.node.Created)
		}
	}
	return !c.is(v1alpha1.Requested) && e.past(began, e.joinTime(c))
}

// awaitNode waits for a launched machine to join.
func (e *Engine) awaitNode(c *claim) {
	switch {
	case c.node == nil:
		if c.shown != nil && c.shown.State == model.Upcoming && e.overdue(c) {
			e.reshow(c)
		}
		if e.past(c.Status.Since.Time, e.joinTime(c)) && e.distrust() == nil && !e.spared(c) {
			e.failToJoin(c, "it never joined the cluster")
		}
	case foreign(c.node) && c.Spec.Found:
		e.drop(c)
	case c.act.open(e.now):
		e.join(c)
	}
}

func (e *Engine) join(c *claim) {
	mark := model.Open
	if !c.Spec.Found && !hasWork(c.node) && (len(c.Status.Gangs) > 0 || e.steers() && e.wouldBeRushed(c)) {
		mark = model.Held
	}
	cluster := e.opts.Cluster
	node := c.node
	labels := e.joinLabels(c)
	e.do(&c.act, "cluster.Join", c.object(), func(ctx context.Context) error {
		if labeler, able := cluster.(adapter.Labeler); able {
			return labeler.Join(ctx, node, labels, mark)
		}
		return nil
	}, func(err error) {
		if err != nil {
			return
		}
		c.mark = mark
		c.markedAt = e.now
		if c.is(v1alpha1.Launched) {
			c.Status.Phase = v1alpha1.Registered
			c.Status.Node = node.Name
			c.Status.Held = mark == model.Held
			e.touch(c)
		}
	})
}

// wouldBeRushed reports whether waiting pods are about to take a new node. Even if its own have found
// room elsewhere, others would take that of its daemons.
func (e *Engine) wouldBeRushed(c *claim) bool {
	return len(e.waitingFor(c)) > 0 || c.Spec.Reason == "" && len(e.demand.waiters) > 0 && len(e.fleet.view.Daemons) > 0
}

// joinLabels are those that plans have counted on and the node lacks. A launched machine gets its
// offering's, as a kubelet may not set them all; any other gets its pool's alone.
func (e *Engine) joinLabels(c *claim) model.Labels {
	labels := model.Labels{}
	if c.Spec.Group == "" && !c.Spec.Found {
		maps.Copy(labels, c.offered.Labels)
	} else if p := e.inventory.pools[c.Spec.Pool]; p != nil {
		maps.Copy(labels, p.Spec.Labels)
	}
	if c.Spec.Group != "" && len(validation.IsValidLabelValue(c.Spec.Group)) == 0 {
		labels[model.LabelGroup] = c.Spec.Group
	}
	if kind := cmp.Or(c.Spec.CapacityType, string(c.offered.CapacityType)); kind != "" {
		labels[model.LabelCapacityType], labels[model.LabelKarpenterCapacityType] = kind, kind
	}
	maps.DeleteFunc(labels, func(key, _ string) bool {
		_, has := c.node.Labels[key]
		return has
	})
	labels[model.LabelPool] = c.Spec.Pool
	return labels
}

func (e *Engine) startupTaint(c *claim, t model.Taint) bool {
	if p := e.inventory.pools[c.Spec.Pool]; p != nil &&
		slices.ContainsFunc(p.Spec.StartupTaints, func(s v1alpha1.Taint) bool { return s.Key == t.Key && string(s.Effect) == string(t.Effect) }) {
		return true
	}
	return slices.ContainsFunc(startupTaints, func(prefix string) bool { return strings.HasPrefix(t.Key, prefix) })
}

func (e *Engine) starting(c *claim) bool { return e.lacks(c) != "" }

// lacks says what keeps a node that has joined from being ready for its work, or returns "".
func (e *Engine) lacks(c *claim) string {
	n := c.node
	if n.State != model.Ready {
		return "it is not ready"
	}
	if i := slices.IndexFunc(n.Taints, func(t model.Taint) bool { return e.startupTaint(c, t) }); i >= 0 {
		return "it still has the taint " + n.Taints[i].Key
	}
	var devices []model.Resource
	for name, amount := range c.offered.Allocatable {
		// Of a group of mixed types, or an adopted machine, the offering may promise too much.
		if amount > 0 && !c.Spec.Found && isDevice(name) {
			devices = append(devices, name)
		}
	}
	gpus := e.inventory.gpus
	if kind, ok := n.Labels[gpus.Label]; ok && (len(gpus.Types) == 0 || slices.Contains(gpus.Types, kind)) {
		devices = append(devices, cmp.Or(model.Resource(gpus.Resource), model.GPU))
	}
	devices = slices.DeleteFunc(devices, func(name model.Resource) bool { return n.Allocatable[name] > 0 })
	if len(devices) > 0 {
		return "it does not advertise " + string(slices.Min(devices))
	}
	return ""
}

// isDevice reports whether a resource appears only once a plugin on the node has started.
func isDevice(name model.Resource) bool { return strings.Contains(string(name), "/") }

// awaitReadiness waits for a node to start, steers its pods to it, and opens it.
func (e *Engine) awaitReadiness(c *claim) {
	if c.node == nil {
		e.missNode(c)
		return
	}
	e.show(c)
	if c.upAt.IsZero() && c.node.State == model.Ready {
		c.upAt = e.now
	}
	lack := e.lacks(c)
	switch overdue := e.overdue(c); {
	case lack != "" && overdue && (c.Spec.Found || hasWork(c.node)):
		// It is of use to something, or is not Neap's doing. From now on it counts as what it is.
		e.open(c)
	case lack != "" && overdue:
		if e.distrust() == nil {
			e.failToJoin(c, lack)
		}
	case c.Status.Held:
		// steer ends the hold.
	case lack == "" && e.markOf(c) == model.Open:
		e.open(c)
	}
}

func (e *Engine) open(c *claim) {
	if !c.Spec.Found {
		c.readyAt = e.now
		e.tell(c, NodeReady, "", "%s is ready, %s after its launch", c.machine(), e.now.Sub(c.Status.Since.Time).Round(time.Second))
	}
	c.Status.Pods = nil
	c.Status.Gangs = nil
	c.Status.Held = false
	e.enter(c, v1alpha1.Ready)
	e.scan.unlearned = true
	e.planAgain()
	if len(e.fleet.view.Requests) > 0 {
		e.growth.urgent = true
	}
}

func (e *Engine) failToJoin(c *claim, why string) {
	detail := fmt.Sprintf("gave up on %s after %s: %s", c.machine(), e.joinTime(c), why)
	e.tell(c, ScaleUpTimedOut, model.FailedToJoin, "%s", detail)
	e.backOff(c.key(), detail)
	e.backoffs.replacements.impose(c.Spec.Pool, e.now, e.timers.Backoff, e.timers.BackoffMax,
		model.Blocker{Reason: model.ReplacementsFailing, Object: "nodepool/" + c.Spec.Pool, Detail: "has new machines that fail: " + detail})
	e.lose(c, model.FailedToJoin)
}

// markOf is the node's mark. The engine's own latest write goes before a view that may not show it yet.
func (e *Engine) markOf(c *claim) model.Mark {
	if !c.markedAt.IsZero() {
		if c.node.Mark != c.mark && !e.past(c.markedAt, e.timers.Settle) {
			return c.mark
		}
		c.markedAt = time.Time{}
	}
	return c.node.Mark
}

func (c *claim) wantedMark() model.Mark {
	switch {
	case c.Status.Removal != nil, c.Status.WindingDown:
		return model.Closed
	case c.Status.Held && c.earmarked:
		return model.Earmarked
	case c.Status.Held:
		return model.Held
	case c.role == rival, c.spare && c.role != target:
		return model.Discouraged
	}
	return model.Open
}

// keepMark makes the node's mark what its claim calls for, which also lifts any that a crash left.
func (e *Engine) keepMark(c *claim) {
	if c.node == nil || c.dropped || c.gone || c.Status.Phase == v1alpha1.Launched {
		return
	}
	want := c.wantedMark()
	if want == e.markOf(c) || !c.act.open(e.now) || want == model.Closed && !e.committed(c) {
		return
	}
	cluster := e.opts.Cluster
	node := c.node
	e.do(&c.act, "cluster.Mark", c.object(), e.fenced(func(ctx context.Context) error {
		return cluster.Mark(ctx, node, want)
	}), func(err error) {
		if err == nil || errors.Is(err, ErrGone) {
			c.mark = want
			c.markedAt = e.now
		}
	})
}
