package nomad

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// marker closes clients to new work and opens them again, and takes those whose machine is gone
// out of the view. A note is made before a client is closed and deleted after it is opened, so a
// crash never leaves a client closed with no note.
type marker struct {
	api     *api.Client
	clients *clientReader
	notes   *notes
	drainer *drainer
}

// Mark makes a client ineligible, or eligible again. The engine holds none, as Nomad cannot be steered.
func (m *marker) Mark(ctx context.Context, node *model.Node, mark model.Mark) error {
	info, fresh, err := m.clients.readExisting(ctx, node.UID)
	if err != nil {
		return err
	}
	closedAt, err := m.notes.madeAt(ctx, note{closed, info.ID})
	if err != nil {
		return err
	}
	if mark == model.Closed {
		return m.cordon(ctx, info.ID, fresh.eligible(), closedAt)
	}
	return m.uncordon(ctx, info, fresh.eligible(), closedAt)
}

// cordon takes the time at which Neap made the client ineligible, which is zero if it has not.
func (m *marker) cordon(ctx context.Context, id string, eligible bool, closedAt time.Time) error {
	if !eligible && closedAt.IsZero() {
		return m.notes.add(ctx, note{closedTwice, id})
	}
	if err := m.notes.add(ctx, note{closed, id}); err != nil {
		return err
	}
	if !eligible {
		return nil
	}
	return m.setEligible(ctx, id, false)
}

// uncordon leaves a client ineligible if someone else made it so, or has drained it since Neap did.
func (m *marker) uncordon(ctx context.Context, info *api.Node, eligible bool, closedAt time.Time) error {
	// Nomad keeps the start of a drain to the second.
	takenOver := info.LastDrain != nil && !drainedByNeap(info) && !info.LastDrain.StartedAt.Before(closedAt.Truncate(time.Second))
	if err := m.drainer.stopDrain(ctx, info); err != nil {
		return err
	}
	if !closedAt.IsZero() && !takenOver && !eligible {
		if err := m.setEligible(ctx, info.ID, true); err != nil {
			return err
		}
	}
	return errors.Join(m.notes.remove(ctx, note{closed, info.ID}), m.notes.remove(ctx, note{closedTwice, info.ID}))
}

func (m *marker) setEligible(ctx context.Context, id string, eligible bool) error {
	if _, err := m.api.Nodes().ToggleEligibility(id, eligible, write(ctx)); err != nil {
		return fmt.Errorf("set the eligibility of node %s: %w", shortID(id), err)
	}
	_, _, err := m.clients.read(ctx, id)
	return err
}

// Forget purges the client if its pool says so. Otherwise the client is left out of the view
// until Nomad collects it.
func (m *marker) Forget(ctx context.Context, node *model.Node, pool *v1alpha1.NodePool) error {
	if pool != nil && pool.Spec.Nomad != nil && pool.Spec.Nomad.Purge {
		if err := m.purge(ctx, node); err != nil {
			return err
		}
	}
	if err := m.hide(ctx, node.UID); err != nil {
		return err
	}
	return m.notes.sweep(ctx)
}

// hide notes that the machine of a client is gone, if Nomad still has the client.
func (m *marker) hide(ctx context.Context, id string) error {
	_, fresh, err := m.clients.read(ctx, id)
	if fresh == nil {
		return err
	}
	if err := m.notes.add(ctx, note{gone, id}); err != nil {
		return err
	}
	if !fresh.eligible() {
		return nil
	}
	// Nomad would place work here until it misses the client's heartbeat.
	return m.setEligible(ctx, id, false)
}

// purge spares a client with an allocation that is not to be replaced, which a purge would have Nomad do.
func (m *marker) purge(ctx context.Context, node *model.Node) error {
	_, fresh, err := m.clients.read(ctx, node.UID)
	if fresh == nil || fresh.irreplaceable() != nil {
		return err
	}
	if _, _, err := m.api.Nodes().Purge(node.UID, query(ctx, "")); err != nil && !missing(err) {
		return fmt.Errorf("purge node %s: %w", node.Name, err)
	}
	return nil
}
