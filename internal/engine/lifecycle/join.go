package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// awaitNode waits for a launched machine to join.
func (l *Lifecycle) awaitNode(c *store.Claim) {
	switch {
	case c.Node == nil:
		l.Fleet.ReshowIf(c, func(shown *model.Node) bool {
			return shown.State == model.Upcoming && l.Fleet.Startup.Overdue(c) && l.Fleet.View().Stale == nil
		})
		if l.Turn.Past(c.Status.Since.Time, l.Fleet.Startup.JoinTime(c)) && l.Fleet.Stale() == nil && !l.spared(c) {
			l.failToJoin(c, "it never joined the cluster")
		}
	case fleet.Foreign(c.Node) && c.Spec.Found:
		c.Drop()
	case l.Turn.Open(&c.Gate):
		l.join(c)
	}
}

// spared reports whether a machine that Neap found is kept although it has no node. If there are
// nodes and not one machine can be matched with any, the provider's ids may not be the nodes', and
// the machines could be hard at work.
func (l *Lifecycle) spared(c *store.Claim) bool {
	if !c.Spec.Found || c.Status.ProviderID == "" {
		return false
	}
	joined := func(other *store.Claim) bool { return other.Node != nil && !other.Dropped() }
	isNode := func(instance cloud.Instance) bool { return l.Fleet.NodeOfInstance(instance.ID) != nil }
	matched := slices.ContainsFunc(l.Claims.All(), joined) || slices.ContainsFunc(l.Inventory.Listing().Instances, isNode)
	return !matched && slices.ContainsFunc(l.Fleet.Members(), func(m *fleet.Member) bool { return !m.Node.ControlPlane })
}

func (l *Lifecycle) join(c *store.Claim) {
	mark := l.Marks.WhenOpen(c)
	if l.Holds.Wanted(c) {
		mark = model.Held
	}
	labeler, able := l.Cluster.(adapter.Labeler)
	if !able {
		l.register(c, c.Node.Name, mark)
		return
	}
	call := &joinNode{lifecycle: l, claim: c, labeler: labeler, node: c.Node, labels: l.Fleet.Startup.MissingLabels(c), mark: mark}
	if pool := l.Inventory.Pool(c.Spec.Pool); pool != nil {
		call.annotations = pool.Spec.Annotations
	}
	l.Turn.Ask(effect.Request{Name: "cluster.Join", Object: c.Object(), Gate: &c.Gate, Call: call})
}

type joinNode struct {
	lifecycle           *Lifecycle
	claim               *store.Claim
	labeler             adapter.Labeler
	node                *model.Node
	labels, annotations model.Labels
	mark                model.Mark
}

func (j *joinNode) Run(ctx context.Context) error {
	return j.labeler.Join(ctx, j.node, j.labels, j.annotations, j.mark)
}

func (j *joinNode) Finish(err error) {
	if err == nil {
		j.lifecycle.register(j.claim, j.node.Name, j.mark)
	}
}

// register leaves the claim's Since as it is: one deadline runs from the launch until the node is ready.
func (l *Lifecycle) register(c *store.Claim, node string, mark model.Mark) {
	l.Marks.Wrote(c, mark)
	if c.Is(v1alpha1.Launched) {
		c.Status.Phase = v1alpha1.Registered
		c.Status.Node = node
		c.Status.Held = mark == model.Held
		c.Touch()
	}
}

// awaitReadiness waits for a node to start and for its hold to end, and then counts it as Ready.
func (l *Lifecycle) awaitReadiness(c *store.Claim) {
	// That brings what is expected of the machine up to date.
	l.Fleet.Show(c)
	lack := l.Fleet.Startup.Lacks(c)
	late := lack != "" && l.Fleet.Startup.Overdue(c)
	switch {
	case late && (c.Spec.Found || c.Node.HasWork()):
		// It is of use to something, or is not Neap's doing. From now on it counts as what it is.
		l.open(c)
	case late:
		if l.Fleet.Stale() == nil {
			l.failToJoin(c, lack)
		}
	case lack == "" && !c.Status.Held && (l.Marks.Current(c) == model.Open || l.Marks.Current(c) == model.Discouraged):
		l.open(c)
	}
}

// open is where a launch ends.
func (l *Lifecycle) open(c *store.Claim) {
	now := l.Turn.Now
	if !c.Spec.Found {
		c.ReadyAt = now
		c.Tell(effect.NodeReady, "", "%s is ready, %s after its launch", c.Describe(), now.Sub(c.Status.Since.Time).Round(time.Second))
	}
	c.Status.Pods = nil
	c.Status.Gangs = nil
	c.Status.Held = false
	c.Enter(v1alpha1.Ready)
	l.Fleet.NodeOpened()
	l.Growth.PlanBy(now.Add(l.Turn.Timers.Replan))
	// A capacity request hears that it is met only from a plan.
	if len(l.Fleet.View().Requests) > 0 {
		l.Growth.PlanNow()
	}
}

func (l *Lifecycle) failToJoin(c *store.Claim, why string) {
	detail := fmt.Sprintf("gave up on %s after %s: %s", c.Describe(), l.Fleet.Startup.JoinTime(c), why)
	c.Tell(effect.ScaleUpTimedOut, model.FailedToJoin, "%s", detail)
	l.Backoffs.FailOffering(c.Key(), detail)
	l.Backoffs.FailReplacements(c.Spec.Pool, detail)
	l.Removals.Lose(c, model.FailedToJoin)
}
