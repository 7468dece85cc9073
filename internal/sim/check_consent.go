package sim

import (
	"slices"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// risk is something about a machine that a pool or a pod has to ask for.
type risk struct {
	name string
	// asks reports whether a rule asks for it.
	asks func(model.Wish) bool
	// on reports whether a machine with these labels has it.
	on func(model.Labels) bool
}

var risks = []risk{
	{
		name: "spot",
		asks: func(w model.Wish) bool { return w.WelcomesSpot() || w.Lists() && w.Key == model.LabelGroup },
		on:   func(labels model.Labels) bool { return labels[model.LabelCapacityType] == string(model.Spot) },
	},
	{
		name: "another architecture",
		asks: func(w model.Wish) bool { return w.WelcomesArch(true) || picksType(w) },
		on: func(labels model.Labels) bool {
			return labels[model.LabelArch] != "" && labels[model.LabelArch] != model.DefaultArch
		},
	},
}

func picksType(w model.Wish) bool { return w.Lists() && slices.Contains(model.TypeKeys, w.Key) }

// has reports whether any rule of the workload passes a test.
func (load *workload) has(test func(model.Wish) bool) bool {
	within := func(s model.Selector, against bool) bool {
		return slices.ContainsFunc(s, func(r model.Requirement) bool { return test(model.Wish{Requirement: r, Against: against}) })
	}
	shape := load.Shape
	return slices.ContainsFunc(shape.NodeRules, func(rule model.NodeRule) bool { return within(slices.Concat(rule.Terms...), false) }) ||
		slices.ContainsFunc(shape.Preferences, func(p model.Preference) bool { return within(p.Selector, p.Weight < 0) }) ||
		slices.ContainsFunc(shape.Spreads, func(s model.Spread) bool {
			return within(model.Selector{{Key: s.TopologyKey, Operator: model.Exists}}, false)
		})
}

// consentCheck holds what is ordered to what pools and workloads have asked for.
type consentCheck struct {
	*findings
	pools   *poolSet
	cluster *cluster
	// justified are the offerings whose purchase has been judged, and ranOn the risks that some node has had.
	justified map[*model.Offering]bool
	ranOn     map[string]bool
}

// needs reports whether nothing short of an offering's resort can hold a pod of the workload. To lack
// consent for the plain machines is no need for an accelerator.
func (c *consentCheck) needs(load *workload, o *model.Offering) bool {
	if o.Burstable && !load.has(func(wish model.Wish) bool { return picksType(wish) || wish.Lists() && wish.Key == model.LabelCategory }) {
		return false
	}
	return !slices.ContainsFunc(c.pools.market.Supply(c.now).Offerings, func(plainer *model.Offering) bool {
		if plainer.Resort >= o.Resort || plainer.Burstable {
			return false
		}
		n := c.cluster.newNode(plainer)
		spareAccelerator := o.Resort >= model.Accelerated && plainer.Resort < model.Accelerated
		return n.admits(load) && n.holds(load.requests, n.used) && (spareAccelerator || c.pools.agrees(load, plainer))
	})
}

// ordering judges each machine that the cloud is allowed to deliver.
func (c *consentCheck) ordering(pool string, choices []cloud.Choice) {
	for _, choice := range choices {
		if o := c.pools.market.Offering(pool, market.Key(choice)); o != nil {
			c.wanted(o)
		}
	}
}

// wanted demands that some workload has agreed to an offering, and needs it if it is a last resort.
// The checker cannot tell whom a machine is for, so any workload will do that has, or that may have
// been running on such a machine.
func (c *consentCheck) wanted(o *model.Offering) {
	pool := c.pools.pool(o.Pool)
	if pool == nil || c.justified[o] {
		return
	}
	c.justified[o] = true
	for _, r := range risks {
		asked := slices.ContainsFunc(c.cluster.workloads, func(load *workload) bool { return load.has(r.asks) })
		if r.on(o.Labels) && !asked && !c.ranOn[r.name] && !c.pools.takes(pool, r) {
			c.violate(Consent, "pool %s orders %s %s, and nothing has agreed to %s", o.Pool, o.CapacityType, o.InstanceType, r.name)
		}
	}
	forNoPod := pool.Spec.Replicas != nil || len(pool.Spec.Floors)+len(pool.Spec.Headroom.Pods)+len(pool.Spec.Headroom.Resources) > 0
	special := o.Resort != model.Ordinary || o.Burstable
	if special && !forNoPod && !slices.ContainsFunc(c.cluster.workloads, func(load *workload) bool { return c.needs(load, o) }) {
		c.violate(Consent, "pool %s orders a %s, which no workload needs", o.Pool, o.InstanceType)
	}
}

// joined notes the risks of a node, as the scheduler may put any pod there.
func (c *consentCheck) joined(n *node) {
	for _, r := range risks {
		c.ranOn[r.name] = c.ranOn[r.name] || r.on(n.labels)
	}
}
