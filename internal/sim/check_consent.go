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

// consentCheck holds what is ordered to what pools and workloads have asked for.
type consentCheck struct {
	*findings
	pools   *poolSet
	fleet   *fleet
	cluster *cluster
	offers  *offers
}

// ordering judges each machine that the cloud is allowed to deliver for some orders.
func (c *consentCheck) ordering(pool string, choices []cloud.Choice, orders []order) {
	for _, choice := range choices {
		if o := c.pools.market.Offering(pool, market.Key(choice)); o != nil {
			c.wanted(o, orders)
		}
	}
}

// wanted demands that each pod for which a machine is bought has agreed to its offering, or runs on such a
// machine already, and that one of them needs it if it is a last resort.
func (c *consentCheck) wanted(o *model.Offering, orders []order) {
	pool := c.pools.pool(o.Pool)
	if pool == nil {
		return
	}
	for _, r := range risks {
		if r.on(o.Labels) && !c.pools.takes(pool, r, latest(orders)) {
			c.agreed(o, r, orders)
		}
	}
	if o.Resort == model.Ordinary && !o.Burstable || c.keepsMinimum(o) {
		return
	}
	forNoPod := pool.Spec.Replicas != nil || len(pool.Spec.Floors)+len(pool.Spec.Headroom.Pods)+len(pool.Spec.Headroom.Resources) > 0
	for _, order := range orders {
		if forNoPod && (order.forFloor || len(order.pods) == 0) {
			continue
		}
		if !slices.ContainsFunc(c.workloadsOf(order), func(load *workload) bool { return c.offers.needs(load, o, order.decision) }) {
			c.violate(Consent, "pool %s orders a %s, which no workload needs that it is for", o.Pool, o.InstanceType)
		}
	}
}

// workloadsOf returns those that an order is for. One that names no pod may be for any.
func (c *consentCheck) workloadsOf(o order) []*workload {
	if len(o.pods) == 0 {
		return c.cluster.workloads
	}
	workloads := make([]*workload, len(o.pods))
	for i, p := range o.pods {
		workloads[i] = p.workload
	}
	return workloads
}

// keepsMinimum reports whether a group needs all that it has been asked for, once its machines that are on their way out or given up have gone.
func (c *consentCheck) keepsMinimum(o *model.Offering) bool {
	g, grouped := c.pools.group(o.Group)
	staying := g.Target
	for _, m := range c.fleet.machines {
		if m.Group == g.Name && m.running() && m.reason != "" {
			staying--
		}
	}
	for _, claim := range c.offers.store.claims {
		if claim.Spec.Group == g.Name && claim.Status.Phase == v1alpha1.Terminating && claim.Status.ProviderID == "" {
			staying--
		}
	}
	return grouped && staying <= g.Min
}

func (c *consentCheck) agreed(o *model.Offering, r risk, orders []order) {
	for _, order := range orders {
		for _, p := range order.pods {
			if !p.workload.has(r.asks) && !r.on(p.from) && !expendable(p.workload) {
				c.violate(Consent, "pool %s orders %s %s for %s, and nothing has agreed to %s", o.Pool, o.CapacityType, o.InstanceType, p.workload.Name, r.name)
			}
		}
		asks := func(load *workload) bool { return load.has(r.asks) }
		replaced := func(n *node) bool { return order.move != "" && n.machine.move == order.move && r.on(n.labels) }
		if len(order.pods) == 0 && !c.keepsMinimum(o) && !slices.ContainsFunc(c.cluster.workloads, asks) && !slices.ContainsFunc(c.cluster.nodes, replaced) {
			c.violate(Consent, "pool %s orders %s %s for no pod, and nothing has agreed to %s", o.Pool, o.CapacityType, o.InstanceType, r.name)
		}
	}
}
