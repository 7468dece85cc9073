package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// draining is the taint of a node that is out of service.
var draining = model.Taint{Key: model.TaintDraining, Effect: model.NoSchedule}

func (c basicPort) Serves(_ context.Context, target *model.Pod) (bool, error) {
	if err := c.p.read(); err != nil {
		return false, err
	}
	p := c.cluster.pods[target.Name]
	return p != nil && p.uid == target.UID && p.ready, nil
}

func (c basicPort) Replicas(_ context.Context, name string) (int, error) {
	if err := c.p.read(); err != nil {
		return 0, err
	}
	i := slices.IndexFunc(c.cluster.workloads, func(load *workload) bool { return load.Shape.Workload() == name })
	if i < 0 {
		return 0, errors.ErrUnsupported
	}
	load := c.cluster.workloads[i]
	if slices.ContainsFunc(load.pods, func(p *pod) bool { return p.surged && !p.terminating }) {
		return load.want + 1, nil
	}
	return load.want, nil
}

// Lingering finds nothing, as the simulated cluster attaches no volumes.
func (c basicPort) Lingering(context.Context, *model.Node) ([]model.Blocker, error) {
	return nil, c.p.read()
}

// restore puts a node back in service.
func (n *node) restore() {
	n.withdrawn = time.Time{}
	n.taints = n.ownTaints()
	n.evicted = nil
	n.stopped = nil
	for _, p := range n.pods {
		p.returned = false
	}
}

// ownTaints leaves out the one that stands for being withdrawn.
func (n *node) ownTaints() []model.Taint {
	if !slices.Contains(n.taints, draining) {
		return n.taints
	}
	return without(slices.Clone(n.taints), draining)
}

func (c basicPort) Undrain(_ context.Context, target *model.Node) error {
	return c.change("undrained", target, func(n *node) {
		c.p.log("undrain", n.name, "")
		c.check.removals.undrained(n)
		for _, p := range n.pods {
			if p.surged {
				p.surged = false
				p.workload.dirty = true
			}
		}
		n.restore()
		c.cluster.nodeChanged(n)
	})
}

func (c basicPort) Evict(_ context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	var outcome disrupt.Outcome
	err := c.change("drained", eviction.Node, func(n *node) {
		c.check.removals.draining(n, eviction)
		outcome = c.evictions.evict(n, eviction)
	})
	if err != nil {
		return disrupt.Outcome{}, err
	}
	return outcome, nil
}
