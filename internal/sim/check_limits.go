package sim

import (
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// limitCheck holds pools to their limits, and groups to their bounds.
type limitCheck struct {
	*findings
	pools *poolSet
	fleet *fleet
	store *store
	// outsideChange is when a pool last had machines of someone else's ordering that Neap could not know of.
	outsideChange map[string]time.Duration
}

// changedOutside notes that a pool has such machines as of now.
func (c *limitCheck) changedOutside(pool string) { c.outsideChange[pool] = c.elapsed }

// groupsListed notes the machines that a list has hidden before Neap could have had any record of them.
func (c *limitCheck) groupsListed(listed []cloud.Group) {
	if c.faults.find(scenario.PartialLists) == nil {
		return
	}
	for _, g := range c.pools.cloud.PeekGroups() {
		claimed := slices.ContainsFunc(c.store.sorted(), func(claim *v1alpha1.NodeClaim) bool { return claim.Spec.Group == g.Name })
		hidden := !slices.ContainsFunc(listed, func(l cloud.Group) bool { return l.Name == g.Name })
		if pool := c.pools.owner(g); pool != nil && !g.Created && g.Target > 0 && hidden && !claimed {
			c.changedOutside(pool.Name)
		}
	}
}

func (c *limitCheck) groupCreated(name string) {
	c.acted()
	pool := c.pools.pool(name)
	if pool == nil || pool.Spec.Groups.AutoProvision == nil {
		c.violate(Limits, "a group was created for pool %s, which does not allow that", name)
	} else if have, most := c.pools.createdGroups(name), maxGroups(pool); have > most {
		c.violate(Limits, "pool %s has %d created groups, and may have %d", name, have, most)
	}
}

func (c *limitCheck) withinLimits(pool *v1alpha1.NodePool) {
	// What someone else has only just added cannot have been known when the purchase was decided.
	if at, ok := c.outsideChange[pool.Name]; ok && c.elapsed-at < decisionLag {
		return
	}
	if excess := c.fleet.usage(pool).excess(pool.Spec.Limits); excess != "" {
		c.violate(Limits, "pool %s has %s", pool.Name, excess)
	}
}

// aboveMinimum judges the termination of a node against the minimum of its group.
func (c *limitCheck) aboveMinimum(n *node) {
	m := n.machine
	if g, ok := c.pools.group(m.Group); ok && g.Target <= g.Min && n.removal != nil && (n.removal.reason == model.Empty || n.removal.reason == model.Underutilized) {
		if _, changed := c.outsideChange[m.pool.Name]; !changed {
			c.violate(Limits, "%s was removed as %s from group %s, which is at its minimum of %d", n.name, n.removal.reason, g.Name, g.Min)
		}
	}
}
