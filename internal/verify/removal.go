package verify

import (
	"cmp"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// departure is a removal that the plan begins.
type departure struct {
	*model.Removal
	node *model.Node
	pool *model.Pool
}

func (d departure) consolidates() bool {
	return d.Reason == model.Empty || d.Reason == model.Underutilized
}

// escalates reports whether the pool has opted into removing such a node though its pods protect it.
func (d departure) escalates() bool {
	return d.pool.Disruption.TerminationGracePeriod != nil && !d.consolidates()
}

func (c *check) checkRemovals() {
	var chosen []departure
	replicas := &replicas{check: c}
	pdbs := &evictions{check: c, replicas: replicas}
	rations := &rations{check: c, replicas: replicas}
	for i := range c.p.Remove {
		r := &c.p.Remove[i]
		node := c.nodes[r.Node]
		if going(node) {
			continue
		}
		d := departure{r, node, c.pools[node.Pool]}
		switch {
		case d.pool == nil:
			c.fail(Ownership, "node %s belongs to no pool", node.Name)
			continue
		case r.Move <= 0 || !d.consolidates() && (node.Due == "" || r.Reason != node.Due):
			c.fail(Policy, "node %s is in no move, or is not due as %q", node.Name, r.Reason)
		}
		c.checkHalts(d)
		c.checkPin(d)
		obstacle := cmp.Or(c.protector(d), replicas.endangered(d))
		if r.Reason.Forced() {
			if obstacle != "" && len(r.Overrides) == 0 {
				c.fail(Protection, "node %s goes despite %s, and this is not recorded", node.Name, obstacle)
			}
			continue
		}
		switch {
		case obstacle == "":
		case !c.overdue(d):
			c.fail(Protection, "node %s is protected by %s", node.Name, obstacle)
		case len(r.Overrides) == 0:
			c.fail(Protection, "node %s goes despite %s, and this is not recorded", node.Name, obstacle)
		}
		if d.consolidates() {
			c.checkPolicy(d)
			rations.charge(d)
		}
		pdbs.charge(d)
		chosen = append(chosen, d)
	}
	if len(chosen) == 0 {
		return
	}
	c.checkHealth()
	c.checkFloors(chosen)
	for _, pool := range c.s.Pools {
		own := slices.DeleteFunc(slices.Clone(chosen), func(d departure) bool { return d.pool != pool })
		c.checkHeadroom(pool, own)
		if !c.s.Destination {
			c.checkBudgets(pool, own)
		}
	}
}

func (c *check) checkHalts(d departure) {
	if !d.Reason.Forced() && (c.s.Settings.Paused || d.pool.Disruption.Paused) {
		c.fail(Policy, "node %s is removed while removals are paused", d.Node)
	}
	for _, halt := range c.s.History.Halts {
		if (halt.Pool == "" || halt.Pool == d.pool.Name) && (halt.For == d.Reason || halt.For == "" && d.Reason != model.Interrupted) {
			c.fail(Policy, "node %s is removed during a halt: %s", d.Node, halt.Cause.Detail)
		}
	}
}

func (c *check) checkHealth() {
	unready := 0
	for _, node := range c.s.Nodes {
		if node.State == model.Unready {
			unready++
		}
	}
	if set := c.s.Settings; unready > set.MaxUnreadyNodes && unready*100 > set.MaxUnreadyPercent*len(c.s.Nodes) {
		c.fail(Policy, "nodes are removed by choice while %d of %d are unready", unready, len(c.s.Nodes))
	}
}

func (c *check) checkPolicy(d departure) {
	node := d.node
	policy := d.pool.Disruption.Consolidation
	empty := !slices.ContainsFunc(node.Pods, c.matters)
	if d.Reason == model.Empty && !empty {
		c.fail(Policy, "node %s is not empty", node.Name)
	}
	// A fixed pool that is too large sheds nodes whatever its policy.
	if !d.pool.Fixed && (policy == model.Never || policy == model.WhenEmpty && !empty) {
		c.fail(Policy, "node %s is consolidated, but the policy of its pool is %s", node.Name, policy)
	}
	var options model.GroupOptions
	if group := c.groups[node.Group]; group != nil {
		options = group.Options
	}
	wait := d.pool.Disruption.After
	since := node.PodsChanged
	option := options.UnneededTime
	if node.State == model.Unready {
		wait = c.s.Settings.UnreadyTime
		since = node.Since
		option = options.UnreadyTime
	}
	if option != nil {
		wait = *option
	}
	if node.State == model.Upcoming || !c.s.Destination && since.Add(wait).After(c.s.Now) {
		c.fail(Policy, "node %s is removed before its time", node.Name)
	}
}

func (c *check) checkBudgets(pool *model.Pool, begun []departure) {
	for _, budget := range pool.Disruption.Budgets {
		covers := func(r model.Reason) bool {
			return slices.Contains(budget.Reasons, r) || len(budget.Reasons) == 0 && r != "" && !r.Forced()
		}
		var size, now, underWay, lastHour int
		moves := map[int]bool{}
		whole := true
		for _, d := range begun {
			if covers(d.Reason) {
				now++
				moves[d.Move] = true
				whole = whole && c.groups[d.node.Group] != nil && c.groups[d.node.Group].Options.ZeroOrMax
			}
		}
		if now == 0 {
			continue
		}
		for _, node := range c.s.Nodes {
			if node.Pool == pool.Name && node.State != model.Upcoming {
				size++
				if going(node) && c.staying[node.Name] == nil && covers(node.Going) {
					underWay++
				}
			}
		}
		for _, past := range c.s.History.Removals {
			if past.Pool == pool.Name && covers(past.Reason) && c.s.Now.Sub(past.At) < time.Hour {
				lastHour++
			}
		}
		// A group that can only go whole may overdraw a budget that it has to itself.
		over := func(share *model.Share, used int) bool {
			return share != nil && used+now > share.Of(size) && (!whole || len(moves) > 1 || used > 0 || share.Of(size) == 0)
		}
		if over(budget.AtOnce, underWay) || over(budget.PerHour, lastHour) {
			c.fail(Budget, "pool %s begins %d removals, with %d under way and %d begun in the last hour", pool.Name, now, underWay, lastHour)
		}
	}
}
