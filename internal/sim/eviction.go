package sim

import (
	"time"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// evictionAPI carries out the evictions that the engine asks for, and has each judged first.
type evictionAPI struct {
	*env
	cluster     *cluster
	controllers *controllers
	meter       *meter
	check       *checker
}

// evict plays the Eviction API, which knows of disruption budgets and of no other protection.
func (a *evictionAPI) evict(n *node, eviction disrupt.Eviction) disrupt.Outcome {
	var outcome disrupt.Outcome
	for _, target := range eviction.Pods {
		p := a.cluster.pods[target.Name]
		blocked := func(reason model.Reason, detail string) {
			outcome.Blockers = append(outcome.Blockers, model.Blocker{Reason: reason, Object: "pod/" + p.name, Detail: detail})
		}
		switch {
		case p == nil || p.uid != target.UID || p.terminating:
		case eviction.Surge && a.surges(p):
			outcome.Surged = append(outcome.Surged, target)
			blocked(model.AwaitingSurge, "has no ready successor yet")
		case !eviction.Force && a.cluster.overBudget(p):
			blocked(model.NotEnoughPdb, "has a disruption budget that allows no eviction")
		default:
			a.evictPod(p, n, eviction.Force)
			outcome.Evicted = append(outcome.Evicted, target)
		}
	}
	return outcome
}

func (a *evictionAPI) evictPod(p *pod, n *node, forced bool) {
	a.log("evict", p.name, n.name)
	if !n.chosen() {
		a.cluster.disturb()
	}
	a.check.removals.evicting(p)
	a.check.harm.evicting(p)
	if !p.workload.Shape.Daemon {
		a.meter.evicted(p)
		if stuck := a.faults.find(scenario.StuckDrain); stuck != nil && a.rng.Float64() < stuck.Rate {
			p.stuckUntil = time.Duration(stuck.At + stuck.For)
		}
	}
	p.evicted = a.now
	n.evicted = append(n.evicted, p)
	a.cluster.stopPod(p)
	if !p.surged {
		a.check.placement.departing(p, forced)
	}
	// Successors reach the scheduler in the order of the evictions.
	a.controllers.reconcileOne(p.workload)
}

// surges reports whether a pod has to wait for a second one to be ready. It starts one that is due.
func (a *evictionAPI) surges(p *pod) bool {
	load := p.workload
	if load.Kind != scenario.Deployment || load.want != 1 || !p.ready || expendable(load) {
		return false
	}
	if !p.surged {
		a.log("surge", p.name, "")
		p.surged = true
		a.check.placement.departing(p, false)
		load.dirty = true
	}
	return load.ready < 2
}
