package market

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

const (
	// mostOfferings bounds what a pool's own labels may multiply its offerings to.
	mostOfferings = 200_000
	// turnLasts is how long the same choices are offered, where there are too many for all.
	turnLasts = 10 * time.Minute
	// mostPerShape bounds the choices that the rules of one pod can call for.
	mostPerShape = 256
)

// Wanted is the choices of a pool's own labels that a cluster has a use for, beyond the pool's first.
type Wanted struct {
	// Choices are in order, and each has a value of every such label.
	Choices []model.Labels
	// LeftOut counts those that have to wait for their turn.
	LeftOut int
}

func (w Wanted) equal(other Wanted) bool {
	return w.LeftOut == other.LeftOut && slices.EqualFunc(w.Choices, other.Choices, maps.Equal)
}

// wanted has the choices that waiting pods call for, and those of the pool's nodes, which a replacement would need.
// If they are too many, waiting pods come first and then the nodes that must go. The other nodes take turns.
func (p *pool) wanted(c *model.Cluster, now time.Time) Wanted {
	first := p.firstChoice()
	if first == nil || p.perChoice == 0 {
		return Wanted{}
	}
	seen := map[string]bool{first.Spelled(): true}
	fresh := func(choices []model.Labels) []model.Labels {
		return slices.DeleteFunc(choices, func(choice model.Labels) bool {
			repeated := seen[choice.Spelled()]
			seen[choice.Spelled()] = true
			return repeated
		})
	}
	pressing := fresh(p.choicesOfPods(c.Pending))
	pressing = append(pressing, fresh(p.choicesOfNodes(c.Nodes, func(n *model.Node) bool { return n.Due != "" || n.State != model.Ready }))...)
	others := fresh(p.choicesOfNodes(c.Nodes, func(*model.Node) bool { return true }))

	room := max(1, mostOfferings/p.perChoice-1)
	if spare := room - len(pressing); spare > 0 && spare < len(others) {
		sortChoices(others)
		turn := int(max(0, now.Unix())/int64(turnLasts.Seconds())) * spare % len(others)
		others = slices.Concat(others[turn:], others[:turn])
	}
	all := slices.Concat(pressing, others)
	offered := all[:min(len(all), room)]
	sortChoices(offered)
	return Wanted{Choices: offered, LeftOut: len(all) - len(offered)}
}

func sortChoices(choices []model.Labels) {
	slices.SortFunc(choices, func(a, b model.Labels) int { return cmp.Compare(a.Spelled(), b.Spelled()) })
}

func (p *pool) choicesOfNodes(nodes []*model.Node, counts func(*model.Node) bool) (choices []model.Labels) {
	first := p.firstChoice()
	for _, node := range nodes {
		if cmp.Or(node.Pool, node.Labels[model.LabelPool]) != p.Name || !counts(node) {
			continue
		}
		choice := maps.Clone(first)
		for _, key := range p.own {
			if value, has := node.Labels[key]; has && p.allows(key, value) {
				choice[key] = value
			}
		}
		choices = append(choices, choice)
	}
	return choices
}

// choicesOfPods has namespaces take turns, so that one which calls for many crowds out no other.
func (p *pool) choicesOfPods(pods []*model.Pod) []model.Labels {
	type call struct {
		choice model.Labels
		turn   int
	}
	var calls []call
	turns := map[string]int{}
	seen := map[*model.Shape]bool{}
	for _, pod := range pods {
		if seen[pod.Shape] {
			continue
		}
		seen[pod.Shape] = true
		for _, choice := range p.choicesOfShape(pod.Shape) {
			calls = append(calls, call{choice, turns[pod.Shape.Namespace]})
			turns[pod.Shape.Namespace]++
		}
	}
	slices.SortStableFunc(calls, func(a, b call) int { return a.turn - b.turn })
	choices := make([]model.Labels, len(calls))
	for i, c := range calls {
		choices[i] = c.choice
	}
	return choices
}

// choicesOfShape has, for each way in which a pod's rules can be met, one value of each label. Of a label over whose
// values the pod spreads, or about which it has a preference, it has every value that could matter.
func (p *pool) choicesOfShape(shape *model.Shape) (all []model.Labels) {
	var preferred model.Selector
	for _, preference := range shape.Preferences {
		preferred = append(preferred, preference.Selector...)
	}
	for _, way := range p.waysToMeet(shape.NodeRules) {
		choices := []model.Labels{nil}
		for _, key := range p.own {
			required := about(way, key)
			values := p.valuesOf(key, slices.Concat(required, preferred))
			values = slices.DeleteFunc(values, func(value string) bool { return !required.Matches(model.Labels{key: value}) })
			if len(about(preferred, key)) == 0 && !spreadsOver(shape, key) {
				values = values[:min(1, len(values))]
			}
			var next []model.Labels
			for _, choice := range choices {
				for _, value := range values {
					next = append(next, merged(choice, model.Labels{key: value}))
				}
			}
			choices = next[:min(len(next), mostPerShape)]
		}
		all = append(all, choices...)
	}
	return all[:min(len(all), mostPerShape)]
}

// waysToMeet multiplies out those rules that speak of the pool's own labels.
func (p *pool) waysToMeet(rules []model.NodeRule) []model.Selector {
	isOwn := func(r model.Requirement) bool { return slices.Contains(p.own, r.Key) }
	ways := []model.Selector{nil}
	for _, rule := range rules {
		if !slices.ContainsFunc(slices.Concat(rule.Terms...), isOwn) {
			continue
		}
		var next []model.Selector
		for _, way := range ways {
			for _, term := range rule.Terms {
				next = append(next, slices.Concat(way, term))
			}
		}
		ways = next[:min(len(next), mostPerShape)]
	}
	return ways
}

func spreadsOver(shape *model.Shape, key string) bool {
	return slices.ContainsFunc(shape.Spreads, func(s model.Spread) bool { return s.TopologyKey == key }) ||
		slices.ContainsFunc(shape.AntiAffinity, func(r model.PodRule) bool { return r.TopologyKey == key })
}
