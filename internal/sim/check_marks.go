package sim

import (
	"math"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// This file judges the marks that nodes still have in a cluster at rest. A mark has to be earned by
// the node's own state, and the latest plan has to want it too, or it is left over from something else.

func (c *convergenceCheck) mayKeepMark(n *node, plan *model.Plan) bool {
	switch n.mark {
	case model.Open:
		return true
	case model.Discouraged:
		return slices.Contains(plan.Discourage, n.name) && c.spare()
	case model.Closed:
		return slices.Contains(plan.Close, n.name) && (c.awaitsGrace(n) || c.awaitsJobs(n))
	}
	return false
}

// spare reports whether the work of all discouraged nodes together has room on the open ones.
func (c *convergenceCheck) spare() bool {
	var work []*pod
	for _, n := range c.cluster.nodes {
		if n.mark == model.Discouraged {
			work = append(work, n.work()...)
		}
	}
	return findRoom(work, c.cluster.nodes, func(n *node) bool { return n.mark != model.Open }) == enoughRoom
}

// awaitsGrace reports whether a node has to go once its pool's hard lifetime overrides its protections.
func (c *convergenceCheck) awaitsGrace(n *node) bool {
	ends, hard := c.pools.graceEnds(n.machine)
	return hard && c.now.Before(ends)
}

// awaitsJobs reports whether only jobs keep a node that is worth giving back, and no waiting pod needs it.
func (c *convergenceCheck) awaitsJobs(n *node) bool {
	pool := n.machine.pool
	isJob := func(p *pod) bool { return p.workload.Kind == scenario.Job }
	pinned := func(p *pod) bool { return !isJob(p) && c.cluster.guard(p, pool) != "" }
	wanted := func(p *pod) bool {
		return !expendable(p.workload) && n.takes(p.workload) && !n.refuses(p) && podRulesTest(p.workload, c.cluster.nodes)(n)
	}
	if !slices.ContainsFunc(n.work(), isJob) || slices.ContainsFunc(n.work(), pinned) || slices.ContainsFunc(c.cluster.pending, wanted) {
		return false
	}
	// A group that spans zones has one price, whatever the zone.
	price := n.machine.price
	if o := c.pools.market.Offering(pool.Name, model.Key{Group: n.machine.Group}); o != nil {
		price = max(price, o.Price)
	}
	return pool.Spec.Disruption.Drain.CloseWhileProtected || c.leastWorth(n.work(), pool) < price/2
}

// leastWorth is what the compute or the memory of some pods costs, whichever is more, at a pool's best price for each.
func (c *convergenceCheck) leastWorth(work []*pod, pool *v1alpha1.NodePool) (worth float64) {
	for i := range 2 {
		rate := math.Inf(1)
		for _, o := range c.offers.all() {
			if o.Pool == pool.Name || c.pools.pool(o.Pool).Spec.Weight >= pool.Spec.Weight {
				rate = min(rate, o.Price/float64(max(1, c.offers.nodeOf(o).capacity[i])))
			}
		}
		cost := 0.0
		for _, p := range work {
			if !expendable(p.workload) {
				cost += rate * float64(p.workload.requests[i])
			}
		}
		worth = max(worth, cost)
	}
	return worth
}
