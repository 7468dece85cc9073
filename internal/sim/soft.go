package sim

import (
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
)

// This file scores soft rules as kube-scheduler's PodTopologySpread and InterPodAffinity plugins do.

// softRules are a workload's soft rules about other pods, with each selector resolved to workloads.
type softRules struct {
	// pulls are its own preferred affinities and anti-affinities, and those of the workloads that select it.
	pulls   []pull
	spreads []softSpread
}

// pull draws a pod to the domains of some others or, with a negative weight, pushes it away.
type pull struct {
	podRule
	weight int
}

type softSpread struct {
	podRule
	maxSkew int
}

func (c *cluster) resolveSoftRules(load *workload) {
	add := func(rules []model.PodRule, sign int) {
		for _, rule := range rules {
			if !rule.Soft {
				continue
			}
			selected := c.selected(rule.Selector)
			weight := sign * int(max(rule.Weight, 1))
			load.rules.soft.pulls = append(load.rules.soft.pulls, pull{podRule{rule.TopologyKey, selected}, weight})
			for _, other := range selected {
				other.rules.soft.pulls = append(other.rules.soft.pulls, pull{podRule{rule.TopologyKey, []*workload{load}}, weight})
			}
		}
	}
	add(load.Shape.Affinity, 1)
	add(load.Shape.AntiAffinity, -1)
	for _, rule := range load.Shape.Spreads {
		if rule.Soft {
			load.rules.soft.spreads = append(load.rules.soft.spreads, softSpread{podRule{rule.TopologyKey, c.selected(rule.Selector)}, rule.MaxSkew})
		}
	}
}

// attraction scores each node from 0 to 1 by the pods in its domains.
func attraction(load *workload, feasible []*node) []float64 {
	scores := make([]float64, len(feasible))
	for _, p := range load.rules.soft.pulls {
		domains := census(p.key, p.selected)
		for i, n := range feasible {
			if value, ok := n.labels[p.key]; ok {
				scores[i] += float64(p.weight * domains[value])
			}
		}
	}
	least := slices.Min(scores)
	most := slices.Max(scores)
	for i := range scores {
		scores[i] = (scores[i] - least) / max(most-least, 1)
	}
	return scores
}

// ownCrowding is the raw score of a workload's own soft spreads, which take the place of the default ones.
func ownCrowding(load *workload, feasible []*node) []float64 {
	scores := make([]float64, len(feasible))
	for _, rule := range load.rules.soft.spreads {
		pods := map[string]int32{}
		domains := map[string]bool{}
		for _, other := range rule.selected {
			for _, p := range other.pods {
				if p.node != nil && !p.terminating {
					pods[p.node.labels[rule.key]]++
				}
			}
		}
		for _, n := range feasible {
			domains[n.labels[rule.key]] = true
		}
		for i, n := range feasible {
			scores[i] += float64(pods[n.labels[rule.key]])*math.Log(float64(len(domains)+2)) + float64(rule.maxSkew-1)
		}
	}
	for i := range scores {
		scores[i] = math.Round(scores[i])
	}
	return scores
}
