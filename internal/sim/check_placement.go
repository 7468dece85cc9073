package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// This file judges where the scheduler really put the pods of a removal by choice. That is Neap's
// doing only while nothing else moves pods, so a removal is not judged if, after the view that it was
// decided on, a workload was scaled or rolled out, or a node failed.

// landingTime is how long after the end of a removal its pods are looked at.
const landingTime = time.Minute

// placement is how well a workload is placed.
type placement struct {
	pods, nodes, zones int
	// unmet counts, for each thing that the workload would rather not have, how much of it there is.
	unmet map[string]int
	// exposed counts, by risk, the pods that have it, and unasked those of them for which nothing has opted in.
	exposed, unasked map[string]int
	// pools are those whose nodes run its pods.
	pools []*v1alpha1.NodePool
}

func (s placement) gathers(before placement) bool {
	return before.nodes > 1 && s.nodes == 1 || before.zones > 1 && s.zones == 1
}

// placedBefore is how a node's workloads were placed when its removal was decided.
type placedBefore struct {
	// shown is the moment whose state the view had then.
	shown      time.Duration
	workloads  []*workload
	placements []placement
	// excused is what each workload had been excused by then.
	excused []excused
}

// placementCheck compares how well workloads are placed before a removal and after it.
type placementCheck struct {
	*findings
	pools   *poolSet
	cluster *cluster
	watch   *watch
	// flights are the evicted pods whose successors have no node yet, oldest first.
	flights map[*workload][]flight
	excused map[*workload]excused
}

// whereabouts gives the node of each pod of a workload.
type whereabouts func(*workload) []*node

// actual is the whereabouts of the pods that are on nodes, and are not ending.
func actual(load *workload) (nodes []*node) {
	for _, p := range load.pods {
		if p.node != nil && !p.terminating {
			nodes = append(nodes, p.node)
		}
	}
	return nodes
}

func (c *placementCheck) placementOf(load *workload, at whereabouts) placement {
	s := placement{unmet: map[string]int{}, exposed: map[string]int{}, unasked: map[string]int{}}
	nodes := map[*node]bool{}
	zones := map[string]bool{}
	for _, n := range at(load) {
		s.pods++
		nodes[n] = true
		if pool := n.machine.pool; pool != nil && !slices.Contains(s.pools, pool) {
			s.pools = append(s.pools, pool)
		}
		zones[n.labels[model.LabelZone]] = true
		for _, r := range risks {
			if !r.on(n.labels) {
				continue
			}
			s.exposed[r.name]++
			if c.unasked(load, n, r) {
				s.unasked[r.name]++
			}
		}
		if load.Shape.MemoryLimit > n.allocatable[model.Memory] {
			s.unmet["pods on machines too small for their memory limit"]++
		}
		for _, preference := range load.Shape.Preferences {
			if preference.Selector.Matches(n.labels) == (preference.Weight < 0) {
				s.unmet["unmet node preferences"]++
			}
		}
		for _, rule := range load.rules.soft.pulls {
			others := neighbours(load, n, rule.podRule, at)
			if rule.weight < 0 {
				s.unmet["unwanted neighbours"] += others
			} else if others == 0 && slices.ContainsFunc(load.Shape.Affinity, func(own model.PodRule) bool { return own.Soft }) {
				s.unmet["pods without the neighbours that they prefer"]++
			}
		}
	}
	for _, rule := range load.rules.soft.spreads {
		s.unmet["pods beyond the skew over "+rule.key] += c.beyondSkew(rule, at)
	}
	s.nodes = len(nodes)
	s.zones = len(zones)
	return s
}

// unasked reports whether a node has a risk that neither its pool nor the workload has opted into.
func (c *placementCheck) unasked(load *workload, n *node, r risk) bool {
	return r.on(n.labels) && !load.has(r.asks) && (n.machine.pool == nil || !c.pools.takes(n.machine.pool, r, decision{at: c.elapsed}))
}

// neighbours counts the other selected pods in the domain of a workload's pod on a node.
func neighbours(own *workload, n *node, rule podRule, at whereabouts) (others int) {
	for _, load := range rule.selected {
		for _, other := range at(load) {
			if other.labels[rule.key] == n.labels[rule.key] {
				others++
			}
		}
		if load == own {
			others--
		}
	}
	return others
}

// beyondSkew measures a spread over all the domains that machines are sold in, so that one does not stop counting when its last node goes.
func (c *placementCheck) beyondSkew(rule softSpread, at whereabouts) (beyond int) {
	pods := map[string]int{}
	for _, o := range c.pools.market.Supply(c.now).Offerings {
		pods[o.Labels[rule.key]] = 0
	}
	for _, load := range rule.selected {
		for _, n := range at(load) {
			pods[n.labels[rule.key]]++
		}
	}
	if len(pods) == 0 {
		return 0
	}
	emptiest := slices.Min(slices.Collect(maps.Values(pods)))
	for _, count := range pods {
		beyond += max(count-emptiest-rule.maxSkew, 0)
	}
	return beyond
}

// leaving follows the storing of a machine's removal.
func (c *placementCheck) leaving(m *machine, decided time.Duration) {
	if m.node == nil || m.pool == nil || !slices.Contains(byChoice, m.reason) {
		return
	}
	d := placedBefore{shown: min(c.watch.shows, decided-planTime)}
	for _, p := range m.node.work() {
		if load := p.workload; !expendable(load) && !slices.Contains(d.workloads, load) {
			d.workloads = append(d.workloads, load)
			d.placements = append(d.placements, c.standardOf(load))
			d.excused = append(d.excused, c.excused[load])
		}
	}
	m.placedBefore = d
}

// standardOf is how a workload is placed now, less what it owes to drains that are half done. Replicas that
// leave one node for another are apart for a while, and the next removal does not answer for their meeting again.
func (c *placementCheck) standardOf(load *workload) placement {
	s := c.placementOf(load, actual)
	for _, n := range c.cluster.nodes {
		d := n.machine.placedBefore
		i := slices.Index(d.workloads, load)
		halfDone := slices.Contains(n.stopped, load) && n.running[load.index] > 0
		if i < 0 || !halfDone || d.placements[i].pods != s.pods {
			continue
		}
		earlier := d.placements[i]
		s.nodes = min(s.nodes, earlier.nodes)
		s.zones = min(s.zones, earlier.zones)
		for rule, unmet := range earlier.unmet {
			s.unmet[rule] = max(s.unmet[rule], unmet)
		}
	}
	return s
}

// left judges a removal once its pods have landed.
func (c *placementCheck) left(m *machine) {
	d := m.placedBefore
	m.placedBefore = placedBefore{}
	if len(d.workloads) == 0 || m.excused() {
		return
	}
	name := m.node.name
	c.after(landingTime, func() {
		if c.cluster.disturbed > d.shown {
			return
		}
		for i, load := range d.workloads {
			c.compare(name, load, d.placements[i], c.placementOf(load, actual), c.excused[load].since(d.excused[i]))
		}
	})
}

// compare lets a workload off a rule if any pool that ran it does, or has orders that go before it: several removals may have overlapped.
func (c *placementCheck) compare(node string, load *workload, before, after placement, chance excused) {
	all := func(keeps func(v1alpha1.Placement) bool) bool {
		return !slices.ContainsFunc(before.pools, func(pool *v1alpha1.NodePool) bool {
			grace := pool.Spec.Disruption.TerminationGracePeriod
			return !keeps(pool.Spec.Placement) || pool.Spec.Replicas != nil || grace != nil && c.elapsed >= grace.Duration.Duration
		})
	}
	if before.pods != after.pods {
		return
	}
	for _, r := range risks {
		if after.unasked[r.name] > max(before.exposed[r.name], before.unasked[r.name]+chance.carried[r.name]) {
			c.violate(NoHarm, "with the removal of %s, %s has %d pods on %s, and had %d", node, load.Name, after.unasked[r.name], r.name, before.exposed[r.name])
		}
	}
	if after.gathers(before) && chance.gatherings == 0 && all(func(p v1alpha1.Placement) bool { return p.Gathering != v1alpha1.AllowGathering }) {
		c.violate(NoHarm, "with the removal of %s, %s has gone from %d nodes in %d zones to %d in %d", node, load.Name, before.nodes, before.zones, after.nodes, after.zones)
	}
	for _, rule := range slices.Sorted(maps.Keys(after.unmet)) {
		if after.unmet[rule] > before.unmet[rule]+chance.unmet[rule] && all(func(p v1alpha1.Placement) bool { return p.SoftRules != v1alpha1.IgnoreSoftRules }) {
			c.violate(NoHarm, "with the removal of %s, %s has %d %s, and had %d", node, load.Name, after.unmet[rule], rule, before.unmet[rule])
		}
	}
}
