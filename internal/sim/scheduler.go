package sim

import (
	"cmp"
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
)

// schedule gives every pending pod one attempt, highest priority first.
//
// Its own nominations work as in kube-scheduler 1.34: a pod's nominated node is tried before any other, its
// room there is kept from pods of no higher priority, and a failed attempt leaves the hint in place.
func (c *cluster) schedule() {
	if !c.stirred {
		return
	}
	c.stirred = false
	var hinted []*node
	for _, p := range c.pending {
		if n := c.node(p.nominated); n != nil {
			n.hinted = append(n.hinted, p)
			hinted = append(hinted, n)
		}
	}
	queue := slices.Clone(c.pending)
	slices.SortStableFunc(queue, func(a, b *pod) int { return cmp.Compare(b.workload.Shape.Priority, a.workload.Shape.Priority) })
	// A pod need not search where its twin has just failed. Each bind brings another round.
	failed := map[*workload]bool{}
	for _, p := range queue {
		if n := c.place(p, !failed[p.workload]); n != nil {
			c.bind(p, n)
			c.stirred = true
		} else {
			failed[p.workload] = true
		}
	}
	for _, n := range hinted {
		n.hinted = nil
	}
	c.pending = slices.DeleteFunc(c.pending, func(p *pod) bool { return p.node != nil })
}

func (c *cluster) place(p *pod, search bool) *node {
	load := p.workload
	if load.Shape.Unmodelled != "" {
		return nil
	}
	var neighbours func(*node) bool
	allows := func(n *node) bool {
		if neighbours == nil {
			neighbours = neighbourly(load, c.nodes)
		}
		return neighbours(n)
	}
	fits := func(n *node) bool {
		return n.holds(load.requests, n.used) && n.admits(load) &&
			(n.openTo(load.Shape) || n.ready && n.mark == model.Earmarked && slices.Contains(p.admitted, n.machine.ID)) &&
			allows(n) && (n.hinted == nil || n.holds(load.requests, n.promised(p)))
	}
	if n := c.node(p.nominated); n != nil && fits(n) {
		return n
	}
	if !search {
		// Only here could it do better than its twin.
		for _, instance := range p.admitted {
			if m := c.fleet.byID[instance]; m != nil && m.node != nil && m.node.mark == model.Earmarked && fits(m.node) {
				return m.node
			}
		}
		return nil
	}
	if feasible := c.search(fits); len(feasible) > 0 {
		return c.best(load, feasible)
	}
	c.preempt(p, allows)
	return nil
}

// promised is what is in use on the node, and what is kept there for pods other than p.
func (n *node) promised(p *pod) amounts {
	used := slices.Clone(n.used)
	for _, other := range n.hinted {
		if other != p && other.node == nil && other.workload.Shape.Priority >= p.workload.Shape.Priority {
			used.add(other.workload.requests, 1)
		}
	}
	return used
}

// search returns nodes that fit. Like kube-scheduler, in a large cluster it stops once it has
// enough to choose from, and next time goes on from there.
func (c *cluster) search(fits func(*node) bool) []*node {
	total := len(c.nodes)
	enough := max(100, total*max(5, 50-total/125)/100)
	var feasible []*node
	for range total {
		c.cursor = (c.cursor + 1) % total
		if n := c.nodes[c.cursor]; fits(n) {
			feasible = append(feasible, n)
			if len(feasible) == enough {
				break
			}
		}
	}
	return feasible
}

// best scores nodes with the weights of kube-scheduler's default profile, which favours the
// emptiest node and spreads a workload over hosts and zones.
func (c *cluster) best(load *workload, feasible []*node) *node {
	if len(feasible) == 1 {
		return feasible[0]
	}
	crowding := crowding(load, feasible)
	attraction := attraction(load, feasible)
	least := slices.Min(crowding)
	most := slices.Max(crowding)
	var best *node
	top := math.Inf(-1)
	for i, n := range feasible {
		cpu := float64(n.used[0]+load.requests[0]) / float64(max(1, n.capacity[0]))
		memory := float64(n.used[1]+load.requests[1]) / float64(max(1, n.capacity[1]))
		score := (1 - (cpu+memory)/2) + (1 - math.Abs(cpu-memory)/2) + 2*n.preferred(load.Shape) + 3*n.welcoming(load.Shape) + 2*attraction[i]
		if most > 0 {
			score += 2 * (most + least - crowding[i]) / most
		}
		// Scores are whole percentages, so ties are common, and are broken at random.
		score = math.Floor(score*100) + c.rng.Float64()
		if score > top {
			best = n
			top = score
		}
	}
	return best
}

// crowding is the raw score of the default spread constraints: skews of 3 by host and 5 by zone.
func crowding(load *workload, feasible []*node) []float64 {
	if len(load.rules.soft.spreads) > 0 {
		return ownCrowding(load, feasible)
	}
	perHost := math.Log(float64(len(feasible) + 2))
	perZone := math.Log(float64(len(load.zones) + 2))
	scores := make([]float64, len(feasible))
	for i, n := range feasible {
		scores[i] = math.Round(float64(n.running[load.index])*perHost + 2 + float64(load.zones[n.machine.Zone])*perZone + 4)
	}
	return scores
}

// preferred is the share, by weight, of the shape's preferences that the node meets.
func (n *node) preferred(shape *model.Shape) float64 {
	var met, all int32
	for _, preference := range shape.Preferences {
		all += preference.Weight
		if preference.Selector.Matches(n.labels) {
			met += preference.Weight
		}
	}
	return float64(met) / float64(max(1, all))
}

func (n *node) welcoming(shape *model.Shape) float64 {
	if n.mark == model.Discouraged && !tolerates(shape, discouraged) || slices.ContainsFunc(n.taints, func(t model.Taint) bool { return !tolerates(shape, t) }) {
		return 0
	}
	return 1
}
