package nomad

import (
	"context"
	"fmt"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// drainMeta is how Nomad Autoscaler, too, signs its drains.
var drainMeta = map[string]string{"drained_by": "neap"}

func drainedByNeap(node *api.Node) bool {
	return node.LastDrain != nil && node.LastDrain.Meta["drained_by"] == drainMeta["drained_by"]
}

// drainer stops a client's allocations. It remembers nothing: Nomad keeps who began a drain.
type drainer struct {
	api     *api.Client
	clients *clientReader
}

// Evict stops allocations one by one, so that each gets a successor on another client.
//
// Nomad's own drain is not used for that. It cannot spare an allocation or wait for room, it takes an
// unhealthy successor for a healthy one, and on a client with several jobs it may stop two of a group
// where one is allowed. It serves only where all are to go at once: system jobs, and what is forced out.
func (d *drainer) Evict(ctx context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	info, _, err := d.clients.readExisting(ctx, eviction.Node.UID)
	if err != nil {
		return disrupt.Outcome{}, err
	}
	if eviction.Force || eviction.Pods[0].Shape.Daemon {
		return d.drain(ctx, info, eviction)
	}
	// An earlier release may have left its drain running. Nomad acts on a drain's choices up to a second
	// after it has made them, so nothing more is stopped until the client has been read again.
	if info.DrainStrategy != nil && drainedByNeap(info) {
		return disrupt.Outcome{}, d.stopDrain(ctx, info)
	}
	var outcome disrupt.Outcome
	for _, pod := range eviction.Pods {
		_, err := d.api.Allocations().Stop(&api.Allocation{ID: pod.UID}, query(ctx, pod.Shape.Namespace))
		switch {
		case err == nil:
			outcome.Evicted = append(outcome.Evicted, pod)
		case status(err) == http.StatusForbidden:
			outcome.Blockers = append(outcome.Blockers, model.Blocker{
				Reason: model.EvictionRefused, Object: "pod/" + pod.Name, Detail: "cannot be stopped, as Neap's token lacks the capability alloc-lifecycle",
				Remedy: "apply deploy/nomad/policy.hcl again",
			})
		case !missing(err):
			return outcome, fmt.Errorf("stop allocation %s: %w", shortID(pod.UID), err)
		}
	}
	return outcome, nil
}

// drain has Nomad stop all of a client's work, or else its system jobs. Those get a drain of their
// own, as Nomad would stop them the moment that the work has ended, while its disks are still being copied.
func (d *drainer) drain(ctx context.Context, info *api.Node, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	spec := api.DrainSpec{IgnoreSystemJobs: !eviction.Pods[0].Shape.Daemon}
	if eviction.Force {
		spec.Deadline = -1
	}
	if supersedes(spec, info.DrainStrategy) {
		_, err := d.api.Nodes().UpdateDrainOpts(info.ID, &api.DrainOptions{DrainSpec: &spec, Meta: drainMeta}, write(ctx))
		if err != nil {
			return disrupt.Outcome{}, fmt.Errorf("drain node %s: %w", eviction.Node.Name, err)
		}
	}
	return disrupt.Outcome{Evicted: eviction.Pods}, nil
}

// supersedes reports whether the wanted drain must take the place of the one that a client has.
// An operator's drain is left as it is, unless it would do too little.
func supersedes(wanted api.DrainSpec, current *api.DrainStrategy) bool {
	return current == nil || wanted.Deadline < 0 && current.Deadline >= 0 || !wanted.IgnoreSystemJobs && current.IgnoreSystemJobs
}

// Undrain stops a drain that Neap began. The client stays ineligible.
func (d *drainer) Undrain(ctx context.Context, node *model.Node) error {
	info, _, err := d.clients.readExisting(ctx, node.UID)
	if err != nil {
		return err
	}
	return d.stopDrain(ctx, info)
}

func (d *drainer) stopDrain(ctx context.Context, info *api.Node) error {
	if info.DrainStrategy == nil || !drainedByNeap(info) {
		return nil
	}
	if _, err := d.api.Nodes().UpdateDrainOpts(info.ID, &api.DrainOptions{Meta: drainMeta}, write(ctx)); err != nil {
		return fmt.Errorf("stop the drain of node %s: %w", info.Name, err)
	}
	return nil
}
