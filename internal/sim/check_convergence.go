package sim

import (
	"fmt"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/model"
)

const (
	// quietPeriod is how long the engine must have done nothing for the cluster to count as converged.
	// It outlasts the waits between the moves of a cycle.
	quietPeriod = 20 * time.Minute
	// convergenceDeadline is how long it has to get there, once demand is steady and faults have stopped.
	convergenceDeadline = 3 * time.Hour
	// mostPauses is how often a run waits out a pause that is in force at its deadline, to see whether the next try
	// comes to rest. A move may fail once by the scheduler's choice. One that fails each time never gets there.
	mostPauses = 2
)

// convergenceCheck says whether the cluster has come to rest, and what keeps it from that.
type convergenceCheck struct {
	*findings
	pools      *poolSet
	fleet      *fleet
	cluster    *cluster
	store      *store
	supervisor *supervisor
	offers     *offers
	pauses     *pauseCheck
}

// deadline is called when faults have stopped, and says by when the cluster has to be at rest. A pause that they have left comes first.
func (c *convergenceCheck) deadline() time.Duration {
	return max(c.elapsed, c.pauses.faultsStopped(c.status())) + convergenceDeadline
}

// status is nil while no engine has made a plan.
func (c *convergenceCheck) status() *engine.Status {
	if e := c.supervisor.newest(); e != nil && e.Status() != nil && e.Status().Plan != nil {
		return e.Status()
	}
	return nil
}

// converged reports whether the cluster is at rest, given when the last fault ended.
func (c *convergenceCheck) converged(calm time.Duration) bool {
	return c.elapsed >= max(calm, c.lastAction)+quietPeriod && len(c.leaks())+len(c.unconverged()) == 0
}

// paused reports whether some move has failed, and waits for another try.
func (c *convergenceCheck) paused() bool {
	status := c.status()
	return status != nil && len(c.pauses.pauses(status)) > 0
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
	status := c.status()
	if status == nil {
		return append(unconverged, "no plan has been made")
	}
	for _, n := range c.cluster.nodes {
		switch {
		case n.machine.pool == nil:
		case n.machine.gone:
			add("node %s has outlived its machine", n.name)
		case !c.mayKeepMark(n, status.Plan):
			add("node %s is still %s", n.name, n.mark)
		}
	}
	if last := status.Plan; len(last.Launch)+len(last.Remove) > 0 {
		add("the last plan launches %d nodes and removes %d", len(last.Launch), len(last.Remove))
	}
	return append(unconverged, c.pauses.pauses(status)...)
}

// placeable lists the pending pods for which one more machine could be bought, with that machine.
func (c *convergenceCheck) placeable() []string {
	var placeable []string
	offers := map[*workload]string{}
	for _, p := range c.cluster.pending {
		offer, ok := offers[p.workload]
		if !ok {
			offer = c.offers.offerFor(p.workload, func(*model.Offering) bool { return true })
			offers[p.workload] = offer
		}
		if offer != "" {
			placeable = append(placeable, p.name+" on "+offer)
		}
	}
	return placeable
}
