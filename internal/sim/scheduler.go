package sim

import (
	"cmp"
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// scheduler plays kube-scheduler, or Nomad's.
type scheduler struct {
	*env
	cluster   *cluster
	fleet     *fleet
	placement *placementCheck
	// cursor is the node at which the next search begins.
	cursor int
}

// schedule gives every pending pod one attempt, highest priority first.
//
// Its own nominations work as in kube-scheduler 1.34: a pod's nominated node is tried before any other, its
// room there is kept from pods of no higher priority, and a failed attempt leaves the hint in place.
func (s *scheduler) schedule() {
	if !s.cluster.schedulingDue {
		return
	}
	s.cluster.schedulingDue = false
	var nominees []*node
	for _, p := range s.cluster.pending {
		if n := s.cluster.node(p.nominated); n != nil {
			n.nominees = append(n.nominees, p)
			nominees = append(nominees, n)
		}
	}
	queue := slices.Clone(s.cluster.pending)
	slices.SortStableFunc(queue, func(a, b *pod) int { return cmp.Compare(b.workload.Shape.Priority, a.workload.Shape.Priority) })
	// A pod need not search where its twin has just failed. Each bind brings another round.
	failed := map[*workload]bool{}
	for _, p := range queue {
		if n := s.place(p, !failed[p.workload]); n != nil {
			s.placement.landing(p, n)
			s.cluster.bind(p, n)
			s.cluster.schedulingDue = true
		} else {
			failed[p.workload] = true
			s.explain(p)
		}
	}
	for _, n := range nominees {
		n.nominees = nil
	}
	s.cluster.pending = slices.DeleteFunc(s.cluster.pending, func(p *pod) bool { return p.node != nil })
}

// explain gives a pod that has found no node the scheduler's message.
func (s *scheduler) explain(p *pod) {
	message := "no nodes are available: none has the room, the labels or the neighbours that the pod needs"
	if p.workload.Filter != scenario.NoFilter {
		message = "no nodes are available: node(s) did not have enough free storage"
	}
	if p.refusal != message {
		p.refusal = message
		s.cluster.podChanged(p)
	}
}

func (s *scheduler) place(p *pod, search bool) *node {
	load := p.workload
	if load.Shape.Unmodelled != "" {
		return nil
	}
	var neighbours func(*node) bool
	allows := func(n *node) bool {
		if neighbours == nil {
			neighbours = podRulesTest(load, s.cluster.nodes)
		}
		return neighbours(n)
	}
	fits := func(n *node) bool {
		return n.holds(load.requests, n.used) && n.admits(load) && !n.refuses(p) &&
			(n.openTo(load.Shape) || n.ready && n.mark == model.Earmarked && slices.Contains(p.admitted, n.machine.ID)) &&
			allows(n) && (n.nominees == nil || n.holds(load.requests, n.promised(p)))
	}
	if n := s.cluster.node(p.nominated); n != nil && fits(n) {
		return n
	}
	if !search {
		// Only here could it do better than its twin.
		for _, instance := range p.admitted {
			if m := s.fleet.byID[instance]; m != nil && m.node != nil && m.node.mark == model.Earmarked && fits(m.node) {
				return m.node
			}
		}
		return nil
	}
	if s.nomad() {
		return s.binpack(load, fits)
	}
	if feasible := s.search(fits); len(feasible) > 0 {
		return s.best(load, feasible)
	}
	s.preempt(p, allows)
	return nil
}

// promised is what is in use on the node, and what is kept there for pods other than p.
func (n *node) promised(p *pod) amounts {
	used := slices.Clone(n.used)
	for _, other := range n.nominees {
		if other != p && other.node == nil && other.workload.Shape.Priority >= p.workload.Shape.Priority {
			used.add(other.workload.requests, 1)
		}
	}
	return used
}

// search returns nodes that fit. Like kube-scheduler, in a large cluster it stops once it has
// enough to choose from, and next time goes on from there.
func (s *scheduler) search(fits func(*node) bool) []*node {
	total := len(s.cluster.nodes)
	enough := max(100, total*max(5, 50-total/125)/100)
	var feasible []*node
	for range total {
		s.cursor = (s.cursor + 1) % total
		if n := s.cluster.nodes[s.cursor]; fits(n) {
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
func (s *scheduler) best(load *workload, feasible []*node) *node {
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
		score = math.Floor(score*100) + s.rng.Float64()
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
