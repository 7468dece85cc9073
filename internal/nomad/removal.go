package nomad

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

func (c *Cluster) fetch(ctx context.Context, node *model.Node) (*api.Node, *client, error) {
	info, fresh, err := c.readClient(ctx, node.UID)
	if err == nil && info == nil {
		err = adapter.ErrGone
	}
	return info, fresh, err
}

// ReadNode reads a client, its allocations and their jobs from the leader.
func (c *Cluster) ReadNode(ctx context.Context, node *model.Node) (*model.Node, error) {
	_, fresh, err := c.fetch(ctx, node)
	if err != nil {
		return nil, err
	}
	rollouts, err := c.readRollouts(ctx, fresh)
	if err != nil {
		return nil, err
	}
	owners := ownersOf(c.pools.Config().Pools)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodeOf(fresh, owners, standing{rollouts: rollouts}), nil
}

// Mark makes a client ineligible, or eligible again. The engine holds none, as Nomad cannot be steered.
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

// Forget purges the client if its pool says so. Otherwise the client is left out of the view
// until Nomad collects it.
func (c *Cluster) Forget(ctx context.Context, node *model.Node, pool *v1alpha1.NodePool) error {
	if pool != nil && pool.Spec.Nomad != nil && pool.Spec.Nomad.Purge {
		if err := c.purge(ctx, node); err != nil {
			return err
		}
	}
	_, fresh, err := c.readClient(ctx, node.UID)
	if err == nil && fresh != nil {
		// Nomad would place work here until it misses the client's heartbeat.
		err = c.setNote(ctx, note{gone, node.UID}, true)
		if err == nil && fresh.eligible() {
			err = c.setEligible(ctx, node.UID, false)
		}
	}
	if err != nil {
		return err
	}
	return c.sweepNotes(ctx)
}

// purge spares a client with an allocation that is not to be replaced, which a purge would have Nomad do.
func (c *Cluster) purge(ctx context.Context, node *model.Node) error {
	_, fresh, err := c.readClient(ctx, node.UID)
	if fresh == nil || fresh.irreplaceable() != nil {
		return err
	}
	if _, _, err := c.api.Nodes().Purge(node.UID, query(ctx, "")); err != nil && !missing(err) {
		return fmt.Errorf("purge node %s: %w", node.Name, err)
	}
	return nil
}
