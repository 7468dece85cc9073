package sim

import (
	"cmp"
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// This file is the simulated scheduler's own idea of what fits where. It counts afresh for every
// pod and shares nothing with the planner's, so that a mistake in one shows against the other.

// podRules are a workload's rules about other pods, with each selector resolved to workloads.
type podRules struct {
	near, apart []podRule
	spreads     []spreadRule
	soft        softRules
}

func (r *podRules) anyHard() bool { return len(r.near)+len(r.apart)+len(r.spreads) > 0 }

type podRule struct {
	key      string
	selected []*workload
}

type spreadRule struct {
	model.Spread
	selected []*workload
	// index is the rule's place in a node's domains, and numbers gives each value of its key a number from 1.
	index   int
	numbers map[string]int32
}

func (c *cluster) selected(selector model.PodSelector) []*workload {
	var selected []*workload
	for _, load := range c.workloads {
		if selector.Matches(load.Shape, c.scenario.Namespaces[load.Shape.Namespace]) {
			selected = append(selected, load)
		}
	}
	return selected
}

func (c *cluster) resolveRules(load *workload) {
	c.resolveSoftRules(load)
	for _, rule := range load.Shape.Affinity {
		if !rule.Soft {
			load.rules.near = append(load.rules.near, podRule{rule.TopologyKey, c.selected(rule.Selector)})
		}
	}
	for _, rule := range load.Shape.AntiAffinity {
		if rule.Soft {
			continue
		}
		selected := c.selected(rule.Selector)
		load.rules.apart = append(load.rules.apart, podRule{rule.TopologyKey, selected})
		for _, other := range selected {
			if other != load {
				other.rules.apart = append(other.rules.apart, podRule{rule.TopologyKey, []*workload{load}})
			}
		}
	}
	for _, spread := range load.Shape.Spreads {
		if !spread.Soft {
			load.rules.spreads = append(load.rules.spreads, spreadRule{spread, c.selected(spread.Selector), c.spreads, map[string]int32{}})
			c.spreads++
		}
	}
}

func tolerates(shape *model.Shape, taint model.Taint) bool {
	return slices.ContainsFunc(shape.Tolerations, func(t model.Toleration) bool { return t.Tolerates(taint) })
}

func (n *node) tolerable(shape *model.Shape) bool {
	return !slices.ContainsFunc(n.taints, func(t model.Taint) bool { return t.Effect != model.PreferNoSchedule && !tolerates(shape, t) })
}

func (n *node) meets(rules []model.NodeRule, volumes bool) bool {
	for _, rule := range rules {
		if (volumes || !rule.Volume) && !slices.ContainsFunc(rule.Terms, func(s model.Selector) bool { return s.Matches(n.labels) }) {
			return false
		}
	}
	return true
}

// admits reports whether the node's labels and taints let the workload in.
func (n *node) admits(load *workload) bool {
	if n.admitted[load.index] == 0 {
		n.admitted[load.index] = -1
		if n.meets(load.Shape.NodeRules, true) && n.tolerable(load.Shape) {
			n.admitted[load.index] = 1
		}
	}
	return n.admitted[load.index] > 0
}

var (
	cordon      = model.Taint{Key: model.TaintUnschedulable, Effect: model.NoSchedule}
	earmarked   = model.Taint{Key: "neap.dev/earmarked", Effect: model.NoSchedule}
	discouraged = model.Taint{Key: "neap.dev/discouraged", Effect: model.PreferNoSchedule}
)

func (n *node) openTo(shape *model.Shape) bool {
	if n.mark == model.Earmarked {
		return n.ready && tolerates(shape, earmarked)
	}
	return n.ready && (n.mark == model.Open || n.mark == model.Discouraged || tolerates(shape, cordon))
}

// holds reports whether the node has room for requests beside used.
func (n *node) holds(requests, used amounts) bool {
	for i, amount := range requests {
		if amount > 0 && used[i]+amount > n.capacity[i] {
			return false
		}
	}
	return true
}

// takes reports whether labels, taints and room let one more pod of the workload onto the node.
func (n *node) takes(load *workload) bool { return n.admits(load) && n.holds(load.requests, n.used) }

// refuses reports whether a filter that Neap does not model keeps a pod off the node.
func (n *node) refuses(p *pod) bool {
	filter := p.workload.Filter
	return filter == scenario.NoNode || filter == scenario.NewNodes && n.created.Before(p.created)
}

func (n *node) portsFree(shape *model.Shape) bool {
	return len(shape.Ports) == 0 || !slices.ContainsFunc(n.pods, func(p *pod) bool { return portsClash(shape, p.workload.Shape) })
}

func portsClash(a, b *model.Shape) bool {
	for _, want := range a.Ports {
		for _, taken := range b.Ports {
			if want.Number == taken.Number && want.Protocol == taken.Protocol && (want.IP == "" || taken.IP == "" || want.IP == taken.IP) {
				return true
			}
		}
	}
	return false
}

// census counts the scheduled pods of some workloads in each domain of a label key.
func census(key string, selected []*workload) map[string]int {
	domains := map[string]int{}
	for _, load := range selected {
		for _, p := range load.pods {
			if p.node == nil {
				continue
			}
			if value, ok := p.node.labels[key]; ok {
				domains[value]++
			}
		}
	}
	return domains
}

// podRulesTest returns a test of all of a workload's rules about other pods, as they lie now.
func podRulesTest(load *workload, nodes []*node) func(*node) bool {
	var tests []func(*node) bool
	for _, rule := range load.rules.apart {
		domains := census(rule.key, rule.selected)
		tests = append(tests, func(n *node) bool {
			value, ok := n.labels[rule.key]
			return !ok || domains[value] == 0
		})
	}
	for _, rule := range load.rules.near {
		domains := census(rule.key, rule.selected)
		first := len(domains) == 0 && slices.Contains(rule.selected, load)
		tests = append(tests, func(n *node) bool {
			value, ok := n.labels[rule.key]
			return ok && (first || domains[value] > 0)
		})
	}
	for _, rule := range load.rules.spreads {
		tests = append(tests, evenly(load, rule, nodes))
	}
	return func(n *node) bool {
		return n.portsFree(load.Shape) && !slices.ContainsFunc(tests, func(test func(*node) bool) bool { return !test(n) })
	}
}

// domain numbers the node's domain under one of a workload's spread rules, or is -1 if the rule does not count the node.
func (n *node) domain(load *workload, rule *spreadRule) int32 {
	if n.domains[rule.index] != 0 {
		return n.domains[rule.index]
	}
	unlabelled := slices.ContainsFunc(load.rules.spreads, func(other spreadRule) bool {
		_, ok := n.labels[other.TopologyKey]
		return !ok
	})
	number := int32(-1)
	if !unlabelled && (rule.IgnoreNodeRules || n.meets(load.Shape.NodeRules, false)) &&
		(!rule.HonorTaints || n.tolerable(load.Shape) && n.openTo(load.Shape)) {
		value := n.labels[rule.TopologyKey]
		number = cmp.Or(rule.numbers[value], int32(len(rule.numbers)+1))
		rule.numbers[value] = number
	}
	n.domains[rule.index] = number
	return number
}

func evenly(load *workload, rule spreadRule, nodes []*node) func(*node) bool {
	var (
		counts []int32
		exists []bool
	)
	for _, n := range nodes {
		domain := n.domain(load, &rule)
		for len(counts) <= int(domain) {
			counts = append(counts, 0)
			exists = append(exists, false)
		}
		if domain > 0 {
			exists[domain] = true
			for _, other := range rule.selected {
				counts[domain] += n.running[other.index]
			}
		}
	}
	least := int32(math.MaxInt32)
	domains := 0
	for domain, count := range counts {
		if exists[domain] {
			least = min(least, count)
			domains++
		}
	}
	if domains < rule.MinDomains {
		least = 0
	}
	self := 0
	if slices.Contains(rule.selected, load) {
		self = 1
	}
	return func(n *node) bool {
		value, ok := n.labels[rule.TopologyKey]
		count := int32(0)
		if domain := int(rule.numbers[value]); domain < len(counts) {
			count = counts[domain]
		}
		return ok && int(count-least)+self <= rule.MaxSkew
	}
}
