package sim

import (
	"context"
	"maps"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// nomadPort is a process's adapter.Cluster on Nomad. Of the optional abilities it has only the dialect.
type nomadPort struct {
	basicPort
	nomadDialect
}

var _ adapter.Dialect = nomadPort{}

// Evict stops allocations one by one. What is forced out, and system jobs, get a drain, which takes all of their kind.
func (c nomadPort) Evict(ctx context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	eviction.Surge = false
	daemons := eviction.Pods[0].Shape.Daemon
	if !eviction.Force && !daemons {
		return c.basicPort.Evict(ctx, eviction)
	}
	err := c.change("drained", eviction.Node, func(n *node) {
		c.check.removals.draining(n, eviction)
		drain := eviction
		drain.Pods = slices.DeleteFunc(slices.Clone(n.show().Pods), func(p *model.Pod) bool { return p.Shape.Daemon && !daemons })
		c.evictions.evict(n, drain)
	})
	if err != nil {
		return disrupt.Outcome{}, err
	}
	return disrupt.Outcome{Evicted: eviction.Pods}, nil
}

// nomadDialect describes machines as the simulated Nomad sees them.
type nomadDialect struct{}

func (nomadDialect) Describe(pool *v1alpha1.NodePool, machine *model.Machine) {
	machine.Allocatable = clientResources(pool, machine.Allocatable)
	machine.Taints = nil
}

func (nomadDialect) LaunchLabels(pool *v1alpha1.NodePool) model.Labels {
	return merged(model.Labels{model.LabelPool: pool.Name}, pool.Spec.Labels)
}

// clientResources is what a machine offers as a client of a pool, or of none: a clock rate, and no limit on allocations.
func clientResources(pool *v1alpha1.NodePool, allocatable model.Resources) model.Resources {
	spec := &v1alpha1.NomadPool{}
	if pool != nil && pool.Spec.Nomad != nil {
		spec = pool.Spec.Nomad
	}
	size := maps.Clone(allocatable)
	size[model.MHz] = max(0, size[model.CPU]*spec.CoreMHz()/1000-int64(spec.Reserved.CPU))
	size[model.Memory] = max(0, size[model.Memory]-int64(spec.Reserved.Memory)<<20)
	delete(size, model.Pods)
	return size
}

// nomadPin is what forbids moving a service's allocation for now, or nil.
func (p *pod) nomadPin() *model.Blocker {
	load := p.workload
	switch {
	case load.Kind != scenario.Deployment || p.node == nil || p.terminating:
		return nil
	case load.rolling:
		return &model.Blocker{Reason: model.RolloutInProgress, Object: "pod/" + p.name, Detail: "belongs to a job whose deployment is running"}
	case load.Shape.Guards.MaxParallel == 0:
		return &model.Blocker{Reason: model.NotEnoughPdb, Object: "pod/" + p.name, Detail: "has a migrate.max_parallel of 0"}
	}
	return nil
}
