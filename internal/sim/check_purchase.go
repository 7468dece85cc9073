package sim

import (
	"slices"

	"github.com/neap/neap/api/v1alpha1"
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

// takes reports whether a pool has opted into a risk, by naming it or by offering nothing without it.
func (w *World) takes(pool *v1alpha1.NodePool, r risk) bool {
	names := func(named v1alpha1.Requirement) bool {
		return r.asks(model.Wish{Requirement: model.Requirement{Key: named.Key, Operator: model.Exists}})
	}
	return slices.ContainsFunc(pool.Spec.Requirements, names) ||
		!slices.ContainsFunc(w.market.Supply(w.now).Offerings, func(o *model.Offering) bool { return o.Pool == pool.Name && o.Avoid == nil && !r.on(o.Labels) })
}

// agrees reports whether a waiting pod of the workload has agreed to an offering.
func (w *World) agrees(load *workload, o *model.Offering) bool {
	return !slices.ContainsFunc(risks, func(r risk) bool { return r.on(o.Labels) && !load.has(r.asks) && !w.takes(w.pool(o.Pool), r) })
}

// newNode returns the node that an offering would become, with its daemons.
func (w *World) newNode(o *model.Offering) *node {
	n := &node{labels: merged(o.Labels, model.Labels{model.LabelHostname: "a new node"}), taints: o.Taints, allocatable: o.Allocatable, ready: true}
	w.orch.describe(n)
	for _, daemon := range w.orch.daemons {
		if n.admits(daemon) {
			n.used.add(daemon.requests, 1)
		}
	}
	return n
}

// needs reports whether nothing short of an offering's resort can hold a pod of the workload. To lack
// consent for the plain machines is no need for an accelerator.
func (w *World) needs(load *workload, o *model.Offering) bool {
	if o.Burstable && !load.has(func(w model.Wish) bool { return picksType(w) || w.Lists() && w.Key == model.LabelCategory }) {
		return false
	}
	return !slices.ContainsFunc(w.market.Supply(w.now).Offerings, func(plainer *model.Offering) bool {
		if plainer.Resort >= o.Resort || plainer.Burstable {
			return false
		}
		n := w.newNode(plainer)
		spareAccelerator := o.Resort >= model.Accelerated && plainer.Resort < model.Accelerated
		return n.admits(load) && n.holds(load.requests, n.used) && (spareAccelerator || w.agrees(load, plainer))
	})
}

// ordering judges each machine that the cloud is allowed to deliver.
func (c *checker) ordering(pool string, choices []cloud.Choice) {
	for _, choice := range choices {
		if o := c.market.Offering(pool, market.Key(choice)); o != nil {
			c.wanted(o)
		}
	}
}

// wanted demands that some workload has agreed to an offering, and needs it if it is a last resort.
// The checker cannot tell whom a machine is for, so any workload will do that has, or that may have
// been running on such a machine.
func (c *checker) wanted(o *model.Offering) {
	pool := c.pool(o.Pool)
	if pool == nil || c.justified[o] {
		return
	}
	c.justified[o] = true
	for _, r := range risks {
		asked := slices.ContainsFunc(c.orch.workloads, func(load *workload) bool { return load.has(r.asks) })
		if r.on(o.Labels) && !asked && !c.ranOn[r.name] && !c.takes(pool, r) {
			c.violate(Consent, "pool %s orders %s %s, and nothing has agreed to %s", o.Pool, o.CapacityType, o.InstanceType, r.name)
		}
	}
	forNoPod := pool.Spec.Replicas != nil || len(pool.Spec.Floors)+len(pool.Spec.Headroom.Pods)+len(pool.Spec.Headroom.Resources) > 0
	special := o.Resort != model.Ordinary || o.Burstable
	if special && !forNoPod && !slices.ContainsFunc(c.orch.workloads, func(load *workload) bool { return c.needs(load, o) }) {
		c.violate(Consent, "pool %s orders a %s, which no workload needs", o.Pool, o.InstanceType)
	}
}

// joined notes the risks of a node, as the scheduler may put any pod there.
func (c *checker) joined(n *node) {
	for _, r := range risks {
		c.ranOn[r.name] = c.ranOn[r.name] || r.on(n.labels)
	}
}
