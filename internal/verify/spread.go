package verify

import (
	"math"
	"strconv"

	"github.com/neap/neap/internal/model"
)

// checkSpreads judges each domain in the order kindest to it: every other domain has all its pods
// by the time that the last carrier of the rule starts here, and selected pods that do not carry the
// rule start after that. Skew is therefore a fault only in a domain to which the plan adds.
func (n *census) checkSpreads() {
	type spread struct {
		model.Spread
		*layout
	}
	var book ruleSet[spread]
	narrowed := map[string]*layout{}
	for _, f := range n.families {
		for _, rule := range f.Spreads {
			if rule.Soft || !f.arriving {
				continue
			}
			sig := eligibility(f.Shape, rule)
			l := narrowed[sig.String()]
			if l == nil {
				l = n.narrow(f.Shape, rule)
				narrowed[sig.String()] = l
			}
			sig.rule(rule.Selector, rule.TopologyKey, rule.MaxSkew, rule.MinDomains)
			book.add(sig, spread{rule, l}, f)
		}
	}
	for _, r := range book.rules {
		rule := r.rule
		least := 0
		// In a spread, and only there, kube-scheduler takes an empty selector to select nothing.
		var selected []*family
		if len(rule.Selector.Labels) > 0 {
			selected = n.selected(rule.Selector)
		}
		if final := tally(selected, rule.layout, nil); len(final) == rule.domains && rule.domains >= max(rule.MinDomains, 1) {
			least = math.MaxInt
			for _, count := range final {
				least = min(least, count)
			}
		}
		n.capDomains(Spread, rule.TopologyKey, rule.layout, selected, r.carriers, least+rule.MaxSkew, least+rule.MaxSkew)
	}
}

// eligibility spells all that decides which hosts count in a pod's spread.
func eligibility(shape *model.Shape, rule model.Spread) *signature {
	sig := &signature{}
	sig.words(rule.TopologyKey, strconv.FormatBool(rule.HonorTaints))
	for _, other := range shape.Spreads {
		if !other.Soft {
			sig.words(other.TopologyKey)
		}
	}
	for i, r := range shape.NodeRules {
		if !r.Volume && !rule.IgnoreNodeRules {
			sig.nodeRules(shape.NodeRules[i : i+1])
		}
	}
	if rule.HonorTaints {
		sig.tolerations(shape.Tolerations)
	}
	return sig
}

// narrow returns the layout of the hosts that count in a pod's spread.
func (n *census) narrow(shape *model.Shape, rule model.Spread) *layout {
	var keys []*layout
	for _, other := range shape.Spreads {
		if !other.Soft {
			keys = append(keys, n.layout(other.TopologyKey))
		}
	}
	whole := n.layout(rule.TopologyKey)
	l := &layout{domainOf: make([]int, len(n.hosts))}
	seen := make([]bool, whole.domains)
	for i, h := range n.hosts {
		counts := rule.IgnoreNodeRules || brokenRule(shape, h.Machine, false) == nil
		if rule.HonorTaints {
			cordoned := h.node != nil && h.node.Cordoned && !tolerates(shape, cordon)
			counts = counts && !cordoned && untolerated(shape, h.Machine) == nil
		}
		// The scheduler asks only that a node has the other keys, and a machine has those whose value is uncertain.
		for _, key := range keys {
			counts = counts && key.domainOf[i] != nowhere
		}
		l.domainOf[i] = nowhere
		if domain := whole.domainOf[i]; counts && domain >= 0 {
			l.domainOf[i] = domain
			if !seen[domain] {
				seen[domain] = true
				l.domains++
			}
		}
	}
	return l
}

func (n *census) checkDomainCaps() {
	var book ruleSet[model.DomainCap]
	for _, f := range n.families {
		for _, rule := range f.DomainCaps {
			if f.arriving {
				var sig signature
				sig.rule(rule.Selector, rule.TopologyKey, rule.Max)
				book.add(&sig, rule, f)
			}
		}
	}
	for _, r := range book.rules {
		rule := r.rule
		n.capDomains(DomainCap, rule.TopologyKey, n.layout(rule.TopologyKey), n.selected(rule.Selector), r.carriers, rule.Max, rule.Max-1)
	}
}

// capDomains checks the domains to which carriers of a rule go. One that is selected itself may
// bring its domain to most; one that is not may start first, and find mostBefore there.
func (n *census) capDomains(kind Kind, key string, l *layout, selected, carriers []*family, most, mostBefore int) {
	isSelected := setOf(selected)
	carries := setOf(carriers)
	before := tally(selected, l, func(_ *family, at site) bool { return at.pod == nil })
	added := tally(selected, l, func(f *family, at site) bool { return at.pod != nil && carries[f] })
	arrivals(carriers, func(f *family, at site) {
		domain := l.domainOf[at.host]
		count := before[domain]
		limit := mostBefore
		if isSelected[f] {
			count += added[domain]
			limit = most
		}
		if domain < 0 {
			n.fail(kind, n.blamePod(at.pod), "pod %s is on %s, which has no known %s", at.pod.Name, n.hosts[at.host].name, key)
		} else if count > limit {
			n.fail(kind, n.blamePod(at.pod), "pod %s on %s has %d selected pods in its %s, where %d are allowed", at.pod.Name, n.hosts[at.host].name, count, key, limit)
		}
	})
}
