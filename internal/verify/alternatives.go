package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// checkAlternatives checks that each alternative of a launch would do as well for its pods.
func (c *hostCheck) checkAlternatives(h *host, arriving *load) {
	if len(h.launch.Alternatives) == 0 {
		return
	}
	keys := topologyKeys(h.arriving)
	work := c.distinctRules(h.arriving)
	chosen := h.launch.Labels.Spelled()
	h.alternatives = make([]*model.Offering, 0, len(h.launch.Alternatives))
	for _, alt := range h.launch.Alternatives {
		o := c.offerings[offeringID{h.Pool, alt.Key, chosen}]
		if o == nil || !near(alt.Price, o.Price) {
			c.fail(Alternative, c.blameHost(h), "launch %s: pool %s has no offering %v at %v", h.name, h.Pool, alt.Key, alt.Price)
			continue
		}
		h.alternatives = append(h.alternatives, o)
		if f := holds(&o.Machine, c.loads.overhead(&o.Machine), arriving, work); f != nil {
			c.fail(Alternative, c.blameHost(h), "launch %s as %s: %s", h.name, alt.InstanceType, f.Detail)
		}
		if c.loads.cramped(&o.Machine) {
			c.fail(Alternative, c.blameHost(h), "launch %s as %s would leave a daemon pending", h.name, alt.InstanceType)
		}
		// With no pods to ask for anything, a machine is of use only if its daemons fit.
		if len(h.arriving) == 0 && c.loads.holdsDaemons(h.Machine) && !c.loads.holdsDaemons(&o.Machine) {
			c.fail(Alternative, c.blameHost(h), "launch %s as %s would be too small for its daemons", h.name, alt.InstanceType)
		}
		for _, key := range keys {
			if o.Labels[key] != h.Labels[key] || slices.Contains(o.Uncertain, key) {
				c.fail(Alternative, c.blameHost(h), "launch %s as %s would have another %s", h.name, alt.InstanceType, key)
			}
		}
	}
}

// distinctRules keeps one batch for each set of node rules and tolerations. A machine has dozens of
// alternatives, and most of its pods ask the same of them.
func (c *hostCheck) distinctRules(work []batch) []batch {
	var kept []batch
	var seen []string
	for _, b := range work {
		shape := b.pod.Shape
		if _, ok := c.rules[shape]; !ok {
			var sig signature
			sig.nodeRules(shape.NodeRules)
			sig.tolerations(shape.Tolerations)
			c.rules[shape] = sig.String()
		}
		if rules := c.rules[shape]; !slices.Contains(seen, rules) {
			seen = append(seen, rules)
			kept = append(kept, b)
		}
	}
	return kept
}

// topologyKeys returns the labels, other than its name, by which the work's rules place a machine.
func topologyKeys(work []batch) []string {
	var keys []string
	note := func(key string, soft bool) {
		if !soft && !unique(key) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, b := range work {
		shape := b.pod.Shape
		for _, rules := range [][]model.PodRule{shape.Affinity, shape.AntiAffinity} {
			for _, rule := range rules {
				note(rule.TopologyKey, rule.Soft)
			}
		}
		for _, rule := range shape.Spreads {
			note(rule.TopologyKey, rule.Soft)
		}
		for _, rule := range shape.DomainCaps {
			note(rule.TopologyKey, false)
		}
	}
	return keys
}
