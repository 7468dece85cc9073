package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

const (
	// quietPeriod is how long the engine must have done nothing for the cluster to count as converged.
	// It outlasts the waits between the moves of a cycle.
	quietPeriod = 20 * time.Minute
	// convergenceDeadline is how long it has to get there, once demand is steady and faults have stopped.
	convergenceDeadline = 3 * time.Hour
)

// convergenceCheck says whether the cluster has come to rest, and what keeps it from that.
type convergenceCheck struct {
	*findings
	pools      *poolSet
	fleet      *fleet
	cluster    *cluster
	store      *store
	supervisor *supervisor
	consent    *consentCheck
}

// converged reports whether the cluster is at rest, given when the last fault ended.
func (c *convergenceCheck) converged(calm time.Duration) bool {
	return c.elapsed >= max(calm, c.lastAction)+quietPeriod && len(c.leaks())+len(c.unconverged()) == 0
}

// timedOut reports as violations all that is not at rest when the time for it is up.
func (c *convergenceCheck) timedOut() {
	for _, leak := range c.leaks() {
		c.violate(NoLeaks, "%s", leak)
	}
	for _, detail := range c.unconverged() {
		c.violate(Convergence, "%s", detail)
	}
	if c.elapsed < c.lastAction+quietPeriod {
		c.violate(Convergence, "the fleet is still being changed after %s of steady demand", convergenceDeadline)
	}
}

// leaks lists what is paid for, or may come to be, and is of no use or on no record.
func (c *convergenceCheck) leaks() []string {
	var leaks []string
	members := map[string]int{}
	for _, m := range c.fleet.machines {
		members[m.Group]++
		switch {
		case m.pool == nil:
		case m.claims != 1:
			leaks = append(leaks, fmt.Sprintf("%s has %d claims", m.ID, m.claims))
		case m.node == nil:
			leaks = append(leaks, fmt.Sprintf("%s has no node", m.ID))
		}
	}
	for _, g := range c.pools.cloud.PeekGroups() {
		switch {
		case c.pools.owner(g) == nil:
		case g.Target > max(members[g.Name], g.Min):
			leaks = append(leaks, fmt.Sprintf("group %s has a target of %d, and %d machines", g.Name, g.Target, members[g.Name]))
		case g.Created && members[g.Name] == 0:
			leaks = append(leaks, fmt.Sprintf("group %s was created by Neap, and is empty", g.Name))
		}
	}
	return leaks
}

// unconverged lists what is not yet as it should be in a cluster at rest.
func (c *convergenceCheck) unconverged() []string {
	var unconverged []string
	add := func(format string, args ...any) { unconverged = append(unconverged, fmt.Sprintf(format, args...)) }
	if placeable := c.placeable(); len(placeable) > 0 {
		add("%d pods are pending that could run, such as %s", len(placeable), placeable[0])
	}
	for _, claim := range c.store.sorted() {
		if claim.Status.Phase != v1alpha1.Ready {
			add("claim %s is still %s", claim.Name, claim.Status.Phase)
		} else if c.fleet.byID[claim.Status.ProviderID] == nil {
			add("claim %s has no machine", claim.Name)
		}
	}
	for _, n := range c.cluster.nodes {
		switch pool := n.machine.pool; {
		case pool == nil:
		case n.machine.gone:
			add("node %s has outlived its machine", n.name)
		case n.mark == model.Held, n.mark == model.Earmarked, n.mark == model.Discouraged && !c.spare(n), n.mark == model.Closed && !c.mayStayClosed(n.machine):
			add("node %s is still %s", n.name, n.mark)
		}
	}
	if e := c.supervisor.newest(); e == nil || e.Status() == nil || e.Status().Plan == nil {
		add("no plan has been made")
	} else if last := e.Status().Plan; len(last.Launch)+len(last.Remove) > 0 {
		add("the last plan launches %d nodes and removes %d", len(last.Launch), len(last.Remove))
	} else if i := slices.IndexFunc(last.Keep, awaitsRetry); i >= 0 {
		// A back-off that outlasts quietPeriod is no rest.
		add("the removal of %s was undone, and is to be tried again", last.Keep[i].Node)
	}
	return unconverged
}

// latestPlan is empty while no engine has made one.
func (c *convergenceCheck) latestPlan() *model.Plan {
	if e := c.supervisor.newest(); e != nil && e.Status() != nil && e.Status().Plan != nil {
		return e.Status().Plan
	}
	return &model.Plan{}
}

// spare reports whether the latest plan has a node discouraged. Any other such mark is left over from steering.
func (c *convergenceCheck) spare(n *node) bool {
	return slices.Contains(c.latestPlan().Discourage, n.name)
}

// mayStayClosed reports whether a node is meant to finish a job, or its pool has asked that it be closed while its protections run out.
func (c *convergenceCheck) mayStayClosed(m *machine) bool {
	ends, hard := c.pools.graceEnds(m)
	runsJob := slices.ContainsFunc(m.node.work(), func(p *pod) bool { return p.workload.Kind == scenario.Job })
	finishing := runsJob && slices.Contains(c.latestPlan().Close, m.node.name)
	return finishing || m.pool.Spec.Disruption.Drain.CloseWhileProtected || hard && c.now.Before(ends)
}

// awaitsRetry reports whether a node's removal was undone for some other cause than that the cloud
// had no replacement. A stock that has run out behind a group is a fault that never stops.
func awaitsRetry(k model.Keep) bool {
	return k.Reason == model.RemovalUndone && !strings.Contains(k.Blockers[0].Detail, string(model.OfferingUnavailable))
}

// placeable lists the pending pods for which one more machine could be bought, with that machine.
func (c *convergenceCheck) placeable() []string {
	var placeable []string
	offers := map[*workload]string{}
	for _, p := range c.cluster.pending {
		offer, ok := offers[p.workload]
		if !ok {
			offer = c.offerFor(p.workload)
			offers[p.workload] = offer
		}
		if offer != "" {
			placeable = append(placeable, p.name+" on "+offer)
		}
	}
	return placeable
}

// offerFor names an offering within every limit that may be bought for a pod of the workload, and on which the scheduler would put it.
func (c *convergenceCheck) offerFor(load *workload) string {
	if expendable(load) || load.Shape.Unmodelled != "" {
		return ""
	}
	// A gang needs every member placed. One machine each is more than enough.
	count := 1
	if gang := load.Shape.Gang; gang != "" {
		count = len(slices.DeleteFunc(slices.Clone(c.cluster.pending), func(p *pod) bool { return p.workload.Shape.Gang != gang }))
	}
	for _, o := range c.pools.market.Supply(c.now).Offerings {
		if len(o.Uncertain) > 0 && (len(load.Shape.NodeRules) > 0 || len(load.rules.spreads)+len(load.rules.near)+len(load.rules.apart) > 0) {
			continue
		}
		n := c.cluster.newNode(o)
		if n.admits(load) && n.holds(load.requests, n.used) && c.buyable(o, count) && podRulesTest(load, append(slices.Clip(c.cluster.nodes), n))(n) &&
			c.pools.agrees(load, o) && c.consent.needs(load, o) {
			return fmt.Sprintf("%s %s %s of pool %s", o.CapacityType, o.InstanceType, o.Zone, o.Pool)
		}
	}
	return ""
}

// buyable reports whether limits and stock allow that many more machines of an offering.
func (c *convergenceCheck) buyable(o *model.Offering, count int) bool {
	pool := c.pools.pool(o.Pool)
	used := c.fleet.usage(pool)
	used.add(count, o.Price, o.Allocatable)
	if used.excess(pool.Spec.Limits) != "" || pool.Spec.Replicas != nil {
		return false
	}
	if g, ok := c.pools.group(o.Group); ok {
		if g.Target+count > g.Max || g.Options.ZeroOrMax && pool.Spec.Limits.Nodes != nil {
			return false
		}
	} else if o.Group != "" && c.pools.createdGroups(o.Pool) >= maxGroups(pool) {
		return false
	}
	for _, m := range c.fleet.machines {
		if m.MachineType == o.InstanceType && (o.Zone == "" || m.Zone == o.Zone) && m.CapacityType == cloud.CapacityType(o.CapacityType) {
			count++
		}
	}
	return !slices.ContainsFunc(c.scenario.Catalog, func(t cloud.MachineType) bool {
		return t.Name == o.InstanceType && slices.ContainsFunc(t.Offerings, func(sold cloud.Offering) bool {
			choice := market.Choice(o.Key())
			return (o.Zone == "" || sold.Zone == o.Zone) && sold.CapacityType == choice.CapacityType && sold.Available != nil && *sold.Available < count
		})
	})
}
