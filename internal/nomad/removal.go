package nomad

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// drainMeta is how Nomad Autoscaler, too, signs its drains.
var drainMeta = map[string]string{"drained_by": "neap"}

func drainedByNeap(node *api.Node) bool {
	return node.LastDrain != nil && node.LastDrain.Meta["drained_by"] == drainMeta["drained_by"]
}

func (c *Cluster) fetch(ctx context.Context, node *model.Node) (*api.Node, *client, error) {
	info, fresh, err := c.readClient(ctx, node.UID)
	if err == nil && info == nil {
		err = engine.ErrGone
	}
	return info, fresh, err
}

// ReadNode reads a client and its allocations from the leader.
func (c *Cluster) ReadNode(ctx context.Context, node *model.Node) (*model.Node, error) {
	_, fresh, err := c.fetch(ctx, node)
	if err != nil {
		return nil, err
	}
	owners := ownersOf(c.pools.Config().Pools)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodeOf(fresh, owners), nil
}

// Mark makes a client ineligible, or eligible again. The engine holds none, as Nomad takes no hints.
func (c *Cluster) Mark(ctx context.Context, node *model.Node, mark model.Mark) error {
	info, fresh, err := c.fetch(ctx, node)
	if err != nil {
		return err
	}
	closedAt, err := c.notedAt(ctx, note{closed, info.ID})
	if err != nil {
		return err
	}
	// The note is made first and deleted last, so that a crash never leaves a client closed with no note.
	switch {
	case mark == model.Closed && fresh.eligible():
		if err := c.setNote(ctx, note{closed, info.ID}, true); err != nil {
			return err
		}
		return c.setEligible(ctx, info.ID, false)
	case mark == model.Closed && closedAt.IsZero():
		return c.setNote(ctx, note{closedTwice, info.ID}, true)
	case mark == model.Closed:
		return c.setNote(ctx, note{closed, info.ID}, true)
	}
	// Nomad keeps the start of a drain to the second.
	takenOver := info.LastDrain != nil && !drainedByNeap(info) && !info.LastDrain.StartedAt.Before(closedAt.Truncate(time.Second))
	if err := c.stopDrain(ctx, info); err != nil {
		return err
	}
	if !closedAt.IsZero() && !takenOver && !fresh.eligible() {
		if err := c.setEligible(ctx, info.ID, true); err != nil {
			return err
		}
	}
	return errors.Join(c.setNote(ctx, note{closed, info.ID}, false), c.setNote(ctx, note{closedTwice, info.ID}, false))
}

func (c *Cluster) setEligible(ctx context.Context, id string, eligible bool) error {
	if _, err := c.api.Nodes().ToggleEligibility(id, eligible, write(ctx)); err != nil {
		return fmt.Errorf("set the eligibility of node %s: %w", shortID(id), err)
	}
	_, _, err := c.readClient(ctx, id)
	return err
}

// Evict has Nomad drain the client, which moves services as their migrate blocks say and lets
// batch work finish. It keeps no state: each call compares the client's drain with the one wanted.
func (c *Cluster) Evict(ctx context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	info, _, err := c.fetch(ctx, eviction.Node)
	if err != nil {
		return disrupt.Outcome{}, err
	}
	spec := drainSpec(eviction, time.Now())
	if current := info.DrainStrategy; current == nil || hastens(spec, current) || current.IgnoreSystemJobs && !spec.IgnoreSystemJobs {
		if _, err := c.api.Nodes().UpdateDrainOpts(info.ID, &api.DrainOptions{DrainSpec: &spec, Meta: drainMeta}, write(ctx)); err != nil {
			return disrupt.Outcome{}, fmt.Errorf("drain node %s: %w", eviction.Node.Name, err)
		}
	}
	var outcome disrupt.Outcome
	for _, pod := range eviction.Pods {
		if eviction.Force || !pod.Shape.Guards.RunToCompletion {
			outcome.Evicted = append(outcome.Evicted, pod)
		}
		outcome.Blockers = append(outcome.Blockers, model.Blocker{Reason: model.BlockedByPod, Object: "pod/" + pod.Name, Detail: "has yet to be stopped by Nomad"})
	}
	return outcome, nil
}

// drainSpec gives Nomad a deadline only if work may be killed at it. Otherwise the drain has
// none, and the engine undoes it when the pool's deadline passes. System jobs get a drain of their own.
func drainSpec(eviction disrupt.Eviction, now time.Time) api.DrainSpec {
	spec := api.DrainSpec{IgnoreSystemJobs: !eviction.Pods[0].Shape.Daemon}
	switch {
	case eviction.Force, !eviction.Deadline.IsZero() && !eviction.Deadline.After(now):
		spec.Deadline = -1
	case !eviction.Deadline.IsZero():
		spec.Deadline = eviction.Deadline.Sub(now)
	}
	return spec
}

// Serves reports whether an allocation still runs, and is meant to.
func (c *Cluster) Serves(ctx context.Context, pod *model.Pod) (bool, error) {
	alloc, _, err := c.api.Allocations().Info(pod.UID, query(ctx, pod.Shape.Namespace))
	if missing(err) {
		return false, nil
	}
	return err == nil && alloc.ClientStatus == api.AllocClientStatusRunning && alloc.DesiredStatus == api.AllocDesiredStatusRun, err
}

// Replicas is not supported: Nomad's own drain knows each group's count.
func (c *Cluster) Replicas(context.Context, string) (int, error) { return 0, errors.ErrUnsupported }

// Lingering finds nothing.
func (c *Cluster) Lingering(context.Context, *model.Node) ([]model.Blocker, error) { return nil, nil }

// hastens reports whether the wanted drain ends sooner than the current one, by more than clocks differ.
func hastens(wanted api.DrainSpec, current *api.DrainStrategy) bool {
	if wanted.Deadline == 0 || current.Deadline < 0 {
		return false
	}
	return wanted.Deadline < 0 || current.Deadline == 0 || time.Until(current.ForceDeadline) > wanted.Deadline+time.Minute
}

// Undrain stops a drain that Neap began. The client stays ineligible.
func (c *Cluster) Undrain(ctx context.Context, node *model.Node) error {
	info, _, err := c.fetch(ctx, node)
	if err != nil {
		return err
	}
	return c.stopDrain(ctx, info)
}

func (c *Cluster) stopDrain(ctx context.Context, info *api.Node) error {
	if info.DrainStrategy == nil || !drainedByNeap(info) {
		return nil
	}
	if _, err := c.api.Nodes().UpdateDrainOpts(info.ID, &api.DrainOptions{Meta: drainMeta}, write(ctx)); err != nil {
		return fmt.Errorf("stop the drain of node %s: %w", info.Name, err)
	}
	return nil
}

// Forget purges the client if its pool says so. Otherwise the client is left out of the view
// until Nomad collects it.
func (c *Cluster) Forget(ctx context.Context, node *model.Node, pool *v1alpha1.NodePool) error {
	if pool != nil && pool.Spec.Nomad != nil && pool.Spec.Nomad.Purge {
		if _, _, err := c.api.Nodes().Purge(node.UID, query(ctx, "")); err != nil && !missing(err) {
			return fmt.Errorf("purge node %s: %w", node.Name, err)
		}
	}
	_, fresh, err := c.readClient(ctx, node.UID)
	if err == nil && fresh != nil {
		// Nomad would place work here until it misses the client's heartbeat.
		if err = c.setNote(ctx, note{gone, node.UID}, true); err == nil && fresh.eligible() {
			err = c.setEligible(ctx, node.UID, false)
		}
	}
	if err != nil {
		return err
	}
	return c.sweepNotes(ctx)
}

// Join has only a mark to set: a client takes its labels from its configuration.
func (c *Cluster) Join(ctx context.Context, node *model.Node, _ model.Labels, mark model.Mark) error {
	if mark != model.Closed {
		return nil
	}
	return c.Mark(ctx, node, mark)
}

// JoinTaints returns none, as Nomad's scheduler takes no hints.
func (c *Cluster) JoinTaints() []model.Taint { return nil }

// Nominate does nothing.
func (c *Cluster) Nominate(context.Context, *model.Pod, string) error { return nil }

// Admit does nothing, as no client is ever earmarked.
func (c *Cluster) Admit(context.Context, *model.Pod, *model.Node) error { return nil }

// Answer does nothing: Nomad has no capacity requests.
func (c *Cluster) Answer(context.Context, model.RequestAnswer) error { return nil }

// Report does nothing: a pool's status is on the dashboard and in the metrics.
func (c *Cluster) Report(context.Context, string, v1alpha1.NodePoolStatus) error { return nil }

// Record does nothing: Nomad takes no events from outside.
func (c *Cluster) Record(engine.Event) {}
