package nomad

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// drainMeta is how Nomad Autoscaler, too, signs its drains.
var drainMeta = map[string]string{"drained_by": "neap"}

func drainedByNeap(node *api.Node) bool {
	return node.LastDrain != nil && node.LastDrain.Meta["drained_by"] == drainMeta["drained_by"]
}

// Evict has Nomad drain the client, which moves services as their migrate blocks say and lets
// batch work finish. It keeps no state: each call compares the client's drain with the one wanted.
func (c *Cluster) Evict(ctx context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	var outcome disrupt.Outcome
	info, _, err := c.fetch(ctx, eviction.Node)
	if err != nil {
		return outcome, err
	}
	spec := drainSpec(eviction, time.Now())
	if supersedes(spec, info) {
		_, err := c.api.Nodes().UpdateDrainOpts(info.ID, &api.DrainOptions{DrainSpec: &spec, Meta: drainMeta}, write(ctx))
		if err != nil {
			return outcome, fmt.Errorf("drain node %s: %w", eviction.Node.Name, err)
		}
	}
	for _, pod := range eviction.Pods {
		blocker := model.Blocker{Reason: model.BlockedByPod, Object: "pod/" + pod.Name, Detail: "has yet to be stopped by Nomad"}
		if pod.Shape.Guards.RunToCompletion && spec.Deadline >= 0 {
			blocker.Reason = model.BlockedByOnCompletionPod
			blocker.Detail = "is left to finish"
		} else {
			outcome.Evicted = append(outcome.Evicted, pod)
		}
		outcome.Blockers = append(outcome.Blockers, blocker)
	}
	return outcome, nil
}

// drainSpec gives Nomad a deadline only if work may be killed at it. Otherwise the drain has
// none, and the engine undoes it when the pool's deadline passes. System jobs get a drain of their
// own, as Nomad would stop them the moment that the work has ended, while its disks are still being copied.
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

// supersedes reports whether the wanted drain must take the place of the one that the client has.
// An operator's drain is left as it is, unless it would do too little.
func supersedes(wanted api.DrainSpec, node *api.Node) bool {
	current := node.DrainStrategy
	switch {
	case current == nil, hastens(wanted, current):
		return true
	case wanted.IgnoreSystemJobs:
		// Earlier releases drained work and system jobs together.
		return !current.IgnoreSystemJobs && drainedByNeap(node)
	default:
		return current.IgnoreSystemJobs
	}
}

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
