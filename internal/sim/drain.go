package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// draining is the taint of a node that is out of service.
var draining = model.Taint{Key: model.TaintDraining, Effect: model.NoSchedule}

func (c clusterPort) Serves(_ context.Context, target *model.Pod) (bool, error) {
	if err := c.p.read(); err != nil {
		return false, err
	}
	p := c.p.orch.pods[target.Name]
	return p != nil && p.uid == target.UID && p.ready, nil
}

func (c clusterPort) Replicas(_ context.Context, name string) (int, error) {
	if err := c.p.read(); err != nil {
		return 0, err
	}
	i := slices.IndexFunc(c.p.orch.workloads, func(load *workload) bool { return load.Shape.Workload() == name })
	if i < 0 {
		return 0, errors.ErrUnsupported
	}
	load := c.p.orch.workloads[i]
	if slices.ContainsFunc(load.pods, func(p *pod) bool { return p.surged && !p.terminating }) {
		return load.want + 1, nil
	}
	return load.want, nil
}

// Lingering finds nothing, as the simulated cluster attaches no volumes.
func (c clusterPort) Lingering(context.Context, *model.Node) ([]model.Blocker, error) {
	return nil, c.p.read()
}

func (c clusterPort) Withdraw(_ context.Context, target *model.Node) error {
	return c.change("withdrawn", target, func(n *node) {
		c.p.check.lastAction = c.p.elapsed
		if n.withdrawn.IsZero() {
			c.p.log("withdraw", n.name, "")
			n.withdrawn = c.p.now
			n.taints = append(slices.Clone(n.taints), draining)
			c.p.orch.nodeChanged(n)
		}
	})
}

// restore puts a node back in service.
func (n *node) restore() {
	n.withdrawn = time.Time{}
	n.taints = n.ownTaints()
	n.left = nil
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

func (c clusterPort) Undrain(_ context.Context, target *model.Node) error {
	return c.change("undrained", target, func(n *node) {
		c.p.log("undrain", n.name, "")
		c.p.check.undrained(n)
		for _, p := range n.pods {
			if p.surged {
				p.surged = false
				p.workload.dirty = true
			}
		}
		n.restore()
		c.p.orch.nodeChanged(n)
	})
}

func (c clusterPort) Evict(_ context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	var outcome disrupt.Outcome
	err := c.change("drained", eviction.Node, func(n *node) {
		c.p.check.draining(n, eviction)
		outcome = c.p.orch.evict(n, eviction)
	})
	if err != nil {
		return disrupt.Outcome{}, err
	}
	return outcome, nil
}

// evict plays the Eviction API, which knows of disruption budgets and of no other protection.
func (c *cluster) evict(n *node, eviction disrupt.Eviction) disrupt.Outcome {
	var outcome disrupt.Outcome
	for _, target := range eviction.Pods {
		p := c.pods[target.Name]
		blocked := func(reason model.Reason, detail string) {
			outcome.Blockers = append(outcome.Blockers, model.Blocker{Reason: reason, Object: "pod/" + p.name, Detail: detail})
		}
		switch {
		case p == nil || p.uid != target.UID || p.terminating:
		case eviction.Surge && c.surges(p):
			outcome.Surged = append(outcome.Surged, target)
			blocked(model.AwaitingSurge, "has no ready successor yet")
		case !eviction.Force && c.overBudget(p):
			blocked(model.NotEnoughPdb, "has a disruption budget that allows no eviction")
		default:
			c.evictPod(p, n)
			outcome.Evicted = append(outcome.Evicted, target)
		}
	}
	return outcome
}

func (c *cluster) evictPod(p *pod, n *node) {
	c.log("evict", p.name, n.name)
	c.check.evicting(p)
	c.check.harming(p)
	if !p.workload.Shape.Daemon {
		c.meter.evicted(p)
		if stuck := c.fault(scenario.StuckDrain); stuck != nil && c.rng.Float64() < stuck.Rate {
			p.stuckUntil = time.Duration(stuck.At + stuck.For)
		}
	}
	n.left = append(n.left, p.workload)
	c.stopPod(p)
	// Successors reach the scheduler in the order of the evictions.
	c.reconcileOne(p.workload)
}

// surges reports whether a pod has to wait for a second one to be ready. It starts one that is due.
func (c *cluster) surges(p *pod) bool {
	load := p.workload
	if load.Kind != scenario.Deployment || load.want != 1 || !p.ready || expendable(load) {
		return false
	}
	if !p.surged {
		c.log("surge", p.name, "")
		p.surged = true
		load.dirty = true
	}
	return load.ready < 2
}

// overBudget reports whether the Eviction API would refuse the pod. It refuses any that has started and that two budgets cover.
func (c *cluster) overBudget(p *pod) bool {
	budgets := c.budgetsOf(p)
	return p.started && (len(budgets) > 1 || len(budgets) == 1 && p.ready && budgets[0].allowed(0) == 0)
}
