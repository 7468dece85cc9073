package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/sim/scenario"
)

// limitCheck holds pools to their limits, and groups to their bounds.
type limitCheck struct {
	*findings
	pools *poolSet
	fleet *fleet
	// changes are those that someone else has made to groups, oldest first.
	changes []*outsideChange
}

// outsideChange is one machine more or less in a group's target, which Neap cannot know of until a list shows it.
type outsideChange struct {
	group string
	by    int
	at    time.Duration
	// told is when each process first had such a list, and recorded when a claim was stored for the machine.
	told     map[*process]time.Duration
	recorded time.Duration
}

// decision is when a process chose to do something.
type decision struct {
	by *process
	at time.Duration
}

// planTime is how long before its first write the snapshot of a plan is taken.
const planTime = 3 * quantum

// newLimitCheck takes the sizes that groups start with for someone else's doing.
func newLimitCheck(f *findings, pools *poolSet, fleet *fleet) *limitCheck {
	c := &limitCheck{findings: f, pools: pools, fleet: fleet}
	for _, g := range pools.cloud.PeekGroups() {
		c.changedOutside(g.Name, g.Target, -1)
	}
	return c
}

func (c *limitCheck) changedOutside(group string, by int, at time.Duration) {
	for range max(by, -by) {
		c.changes = append(c.changes, &outsideChange{group: group, by: cmp.Compare(by, 0), at: at, told: map[*process]time.Duration{}, recorded: scenario.Never})
	}
}

// groupsListed follows every list of groups, which shows them as they were when it was taken.
func (c *limitCheck) groupsListed(p *process, listed []cloud.Group, taken time.Duration) {
	task := p.supervisor.task
	task.onEnd = append(task.onEnd, func() { c.pools.listed(p, listed) })
	for _, change := range c.changes {
		_, told := change.told[p]
		if !told && change.at < taken && slices.ContainsFunc(listed, func(g cloud.Group) bool { return g.Name == change.group }) {
			task.onEnd = append(task.onEnd, func() { change.told[p] = c.elapsed })
		}
	}
}

// found follows the storing of a claim for a machine that Neap has not ordered.
func (c *limitCheck) found(group string) {
	for _, change := range c.changes {
		if change.group == group && change.by > 0 && change.recorded == scenario.Never {
			change.recorded = c.elapsed
			return
		}
	}
}

// unknown is by how much others had changed a group's target, or have since, with nothing to show it to a decision.
func (c *limitCheck) unknown(group string, d decision) (by int) {
	for _, change := range c.changes {
		known := change.recorded
		if at, told := change.told[d.by]; told {
			known = min(known, at)
		}
		if change.group == group && known > d.at-planTime {
			by += change.by
		}
	}
	return by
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

// launched follows every launch of single machines.
func (c *limitCheck) launched(pool *v1alpha1.NodePool, d decision) {
	known := func(g cloud.Group) bool { return c.pools.owner(g) == pool && !c.pools.unheardOf(g.Name, d) }
	if slices.ContainsFunc(c.pools.cloud.PeekGroups(), known) {
		c.violate(Limits, "pool %s has groups, and bought a machine outside them", pool.Name)
	}
	c.withinLimits(pool, d)
}

// withinLimits leaves out the machines that someone else has added, and that nothing had shown when the purchase was decided.
func (c *limitCheck) withinLimits(pool *v1alpha1.NodePool, d decision) {
	used := c.fleet.usage(pool)
	for _, g := range c.pools.cloud.PeekGroups() {
		if unknown := c.unknown(g.Name, d); unknown > 0 && c.pools.owner(g) == pool {
			c.fleet.addMembers(&used, g, -min(unknown, g.Target))
		}
	}
	if excess := used.excess(pool.Spec.Limits); excess != "" {
		c.violate(Limits, "pool %s has %s", pool.Name, excess)
	}
}

// aboveMinimum judges the termination of a node against the minimum of its group. A target that someone else
// has lowered counts only if a list had shown that when the node's removal could last be called off.
func (c *limitCheck) aboveMinimum(n *node) {
	r := n.removal
	g, grouped := c.pools.group(n.machine.Group)
	if grouped && r != nil && r.reason.SavesMoney() && g.Target-min(0, c.unknown(g.Name, r.begunBy)) <= g.Min {
		c.violate(Limits, "%s was removed as %s from group %s, which is at its minimum of %d", n.name, r.reason, g.Name, g.Min)
	}
}
