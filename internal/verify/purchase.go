package verify

import (
	"fmt"
	"slices"

	"github.com/neap/neap/internal/model"
)

// total is the size of a set of machines, as far as some limits care.
type total struct {
	limits    model.Limits
	nodes     int
	cost      float64
	resources model.Resources
}

func (t *total) add(m *model.Machine) {
	t.nodes++
	t.enlarge(m.Price, m.Allocatable)
}

func (t *total) enlarge(price float64, resources model.Resources) {
	t.cost += price
	for name := range t.limits.Resources {
		if t.resources == nil {
			t.resources = model.Resources{}
		}
		t.resources[name] += resources[name]
	}
}

// broken names the limit that a machine helps to break, were it to take the place of old.
func (t *total) broken(m, old *model.Machine) string {
	if t.limits.Nodes != nil && t.nodes > *t.limits.Nodes {
		return fmt.Sprintf("%d nodes", *t.limits.Nodes)
	}
	if t.limits.HourlyCost != nil && m.Price > 0 && exceeds(t.cost-old.Price+m.Price, *t.limits.HourlyCost) {
		return fmt.Sprintf("%v an hour", *t.limits.HourlyCost)
	}
	for name, limit := range t.limits.Resources {
		if has := m.Allocatable[name]; has > 0 && t.resources[name]-old.Allocatable[name]+has > limit {
			return name.Format(limit)
		}
	}
	return ""
}

// usage counts every machine that is paid for while the plan is carried out, those that go included.
// A destination has time to let those go first.
type usage struct {
	cluster total
	pools   map[string]*total
	groups  map[string]int
	bought  map[model.Key]int
}

func countMachines(end *endState) *usage {
	u := &usage{
		cluster: total{limits: end.s.Settings.Ceiling},
		pools:   map[string]*total{}, groups: map[string]int{}, bought: map[model.Key]int{},
	}
	for _, pool := range end.s.Pools {
		u.pools[pool.Name] = &total{limits: pool.Limits}
	}
	count := func(m *model.Machine) {
		u.cluster.add(m)
		if t := u.pools[m.Pool]; t != nil {
			t.add(m)
		}
		if m.Group != "" {
			u.groups[m.Group]++
		}
	}
	for _, node := range end.s.Nodes {
		if !end.s.Destination || end.removed[node.Name] == nil {
			count(&node.Machine)
		}
	}
	for _, pledge := range end.s.Pledges {
		u.cluster.enlarge(pledge.Price, pledge.Resources)
		if t := u.pools[pledge.Pool]; t != nil {
			t.enlarge(pledge.Price, pledge.Resources)
		}
	}
	for _, h := range end.launches() {
		count(h.Machine)
		u.bought[h.Key()]++
	}
	return u
}

// purchaseCheck holds the launches to stocks, limits and the sizes of groups.
type purchaseCheck struct {
	*endState
	*report
	usage *usage
}

func checkPurchases(end *endState, faults *report) {
	if len(end.p.Launch) == 0 {
		return
	}
	c := &purchaseCheck{endState: end, report: faults, usage: countMachines(end)}
	for _, h := range c.launches() {
		if h.launch.Reason == "" && len(h.launch.Gangs) == 0 && !slices.ContainsFunc(h.arriving, c.mayBuy) {
			c.fail(Purchase, c.blameHost(h), "launch %s has no reason, and no pod that may buy a machine", h.name)
		}
		if !near(h.launch.Price, h.Price) {
			c.fail(Cost, c.blameHost(h), "launch %s costs %v, not %v", h.name, h.Price, h.launch.Price)
		}
		if f := c.onSale(h.offering, h.Machine); f != nil {
			c.fail(f.Kind, c.blameHost(h), "launch %s: %s", h.name, f.Detail)
		}
		for _, o := range h.alternatives {
			if f := c.onSale(o, h.Machine); f != nil {
				c.fail(Alternative, c.blameHost(h), "launch %s as %s: %s", h.name, o.InstanceType, f.Detail)
			}
		}
		c.checkMinValues(h)
	}
	c.checkPoolMakeUp()
	c.checkWorstCase("the cluster", &c.usage.cluster, func(*host) bool { return true })
	for _, pool := range c.s.Pools {
		c.checkWorstCase("pool "+pool.Name, c.usage.pools[pool.Name], func(h *host) bool { return h.Pool == pool.Name })
	}
}

// checkMinValues checks that a launch leaves the cloud as much choice as its pool asks, or that the plan says otherwise.
func (c *purchaseCheck) checkMinValues(h *host) {
	for key, least := range c.pools[h.Pool].MinValues {
		values := map[string]bool{}
		for _, o := range append(slices.Clip(h.alternatives), h.offering) {
			if value, has := o.Labels[key]; has && o.CapacityType == h.CapacityType {
				values[value] = true
			}
		}
		if len(values) < least && h.CapacityType != model.Reserved && !c.warns(model.TooFewValues, "nodepool/"+h.Pool) {
			c.fail(Alternative, c.blameHost(h), "launch %s has %d of the %d values of %s that its pool asks for", h.name, len(values), least, key)
		}
	}
}

// checkWorstCase checks that limits hold if every launch takes its dearest alternative, or its largest.
func (c *purchaseCheck) checkWorstCase(whose string, t *total, counts func(*host) bool) {
	excess := func(size func(*model.Machine) float64) float64 {
		sum := 0.0
		for _, h := range c.launches() {
			most := 0.0
			for _, o := range h.alternatives {
				if counts(h) {
					most = max(most, size(&o.Machine)-size(h.Machine))
				}
			}
			sum += most
		}
		return sum
	}
	if limit := t.limits.HourlyCost; limit != nil {
		if more := excess(func(m *model.Machine) float64 { return m.Price }); more > 0 && exceeds(t.cost+more, *limit) {
			c.fail(Alternative, c.blameLaunches(counts), "with the dearest alternatives, %s would pass its limit of %v an hour", whose, *limit)
		}
	}
	for name, limit := range t.limits.Resources {
		more := excess(func(m *model.Machine) float64 { return float64(m.Allocatable[name]) })
		if more > 0 && exceeds(float64(t.resources[name])+more, float64(limit)) {
			c.fail(Alternative, c.blameLaunches(counts), "with the largest alternatives, %s would pass its limit of %s", whose, name.Format(limit))
		}
	}
}

func (c *purchaseCheck) mayBuy(b batch) bool {
	return b.pod.Refused == nil && b.pod.Shape.Unmodelled == "" && !c.expendable(b.pod.Shape)
}

// onSale says why an offering may not be bought in the place of a planned machine, which may be itself.
func (c *purchaseCheck) onSale(o *model.Offering, planned *model.Machine) *Fault {
	if o.Avoid != nil {
		return &Fault{Kind: Purchase, Detail: "the offering is avoided: " + o.Avoid.Detail}
	}
	if o.Available != nil {
		wanted := c.usage.bought[o.Key()]
		if &o.Machine != planned {
			wanted++
		}
		if wanted > *o.Available {
			return &Fault{Kind: Stock, Detail: fmt.Sprintf("%d are bought, and %d are to be had", wanted, *o.Available)}
		}
	}
	if limit := c.usage.pools[o.Pool].broken(&o.Machine, planned); limit != "" {
		return &Fault{Kind: Limit, Detail: fmt.Sprintf("pool %s would pass its limit of %s", o.Pool, limit)}
	}
	if limit := c.usage.cluster.broken(&o.Machine, planned); limit != "" {
		return &Fault{Kind: Limit, Detail: "the cluster would pass its ceiling of " + limit}
	}
	if o.Group == "" {
		return nil
	}
	size := c.usage.groups[o.Group]
	if o.Group != planned.Group {
		size++
	}
	if group := c.groups[o.Group]; group == nil || size > group.Max {
		return &Fault{Kind: Group, Detail: fmt.Sprintf("group %s is unknown or would pass its maximum", o.Group)}
	}
	return nil
}

// checkPoolMakeUp checks what the pools that buy end up made of.
func (c *purchaseCheck) checkPoolMakeUp() {
	type makeUp struct {
		nodes, steady, bought, boughtSpot int
		newGroups                         []string
	}
	pools := map[string]*makeUp{}
	groups := map[string]int{}
	lost := map[string]int{}
	grown := map[string]bool{}
	for _, pool := range c.s.Pools {
		pools[pool.Name] = &makeUp{}
	}
	for _, h := range c.hosts {
		m := pools[h.Pool]
		if m == nil {
			continue
		}
		m.nodes++
		groups[h.Group]++
		if h.CapacityType != model.Spot {
			m.steady++
		}
		if h.launch == nil {
			continue
		}
		m.bought++
		if h.CapacityType == model.Spot {
			m.boughtSpot++
		}
		if group := c.groups[h.Group]; group != nil && group.State == model.GroupTheoretical && !grown[h.Group] {
			m.newGroups = append(m.newGroups, h.Group)
		}
		grown[h.Group] = true
	}
	// What is lost to a failure is not the plan's doing.
	for name, r := range c.removed {
		if node := c.nodes[name]; r.Reason.Forced() && !going(node) && pools[node.Pool] != nil {
			lost[node.Group]++
			if node.CapacityType != model.Spot {
				pools[node.Pool].steady++
			}
		}
	}
	for _, pool := range c.s.Pools {
		inPool := func(h *host) bool { return h.Pool == pool.Name }
		switch m := pools[pool.Name]; {
		case pool.Fixed && m.bought > 0 && m.nodes > pool.MinNodes:
			c.fail(Limit, c.blameLaunches(inPool), "pool %s is fixed at %d nodes, and would have %d", pool.Name, pool.MinNodes, m.nodes)
		case m.boughtSpot > 0 && m.steady < pool.OnDemandFloor:
			c.fail(Floor, c.blameLaunches(inPool), "pool %s buys spot with %d of its %d on-demand nodes", pool.Name, m.steady, pool.OnDemandFloor)
		case len(m.newGroups) > pool.MaxNewGroups:
			c.fail(Group, c.blameLaunches(inPool), "pool %s may create %d more groups, not %v", pool.Name, pool.MaxNewGroups, m.newGroups)
		}
	}
	for _, group := range c.s.Groups {
		inGroup := func(h *host) bool { return h.Group == group.Name }
		if size := groups[group.Name]; group.Options.ZeroOrMax && grown[group.Name] && size+lost[group.Name] < group.Max {
			c.fail(Group, c.blameLaunches(inGroup), "group %s is empty or has %d nodes, never %d", group.Name, group.Max, size)
		}
	}
}
