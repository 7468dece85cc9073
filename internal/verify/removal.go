package verify

import (
	"cmp"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// removal is one that the plan begins, with its node and the pool that owns it, if any.
type removal struct {
	*model.Removal
	node *model.Node
	pool *model.Pool
}

func (rm removal) consolidates() bool {
	return rm.Reason == model.Empty || rm.Reason == model.Underutilized
}

// optional reports whether nothing compels the removal, so that it waits for jobs and draws on rations.
func (rm removal) optional() bool { return rm.consolidates() || rm.Reason == model.DaemonWithoutRoom }

// escalates reports whether the pool has opted into removing such a node though its pods protect it.
func (rm removal) escalates() bool {
	return rm.pool.Disruption.TerminationGracePeriod != nil && !rm.optional()
}

// removalCheck holds the removals that a plan begins to protections, policies and budgets.
type removalCheck struct {
	*endState
	*report
	pdbs *pdbIndex
}

func checkRemovals(end *endState, loads *loads, faults *report) {
	var chosen []removal
	c := &removalCheck{endState: end, report: faults, pdbs: &pdbIndex{s: end.s}}
	replicas := &replicas{index: end.index}
	evictions := &evictions{endState: end, report: faults, pdbs: c.pdbs, replicas: replicas}
	rations := &rations{endState: end, report: faults, replicas: replicas}
	for i := range c.p.Remove {
		r := &c.p.Remove[i]
		node := c.nodes[r.Node]
		if going(node) {
			continue
		}
		rm := removal{r, node, c.pools[node.Pool]}
		switch {
		case rm.pool == nil:
			c.fail(Ownership, blameRemoval(rm.Node), "node %s belongs to no pool", node.Name)
			continue
		case r.Move <= 0 || !rm.optional() && (node.Due == "" || r.Reason != node.Due):
			c.fail(Policy, blameRemoval(rm.Node), "node %s is in no move, or is not due as %q", node.Name, r.Reason)
		}
		c.checkHalts(rm)
		c.checkPin(rm)
		obstacle := cmp.Or(c.protector(rm), replicas.endangered(rm))
		if r.Reason.Forced() {
			if obstacle != "" && len(r.Overrides) == 0 {
				c.fail(Protection, blameRemoval(rm.Node), "node %s goes despite %s, and this is not recorded", node.Name, obstacle)
			}
			continue
		}
		switch {
		case obstacle == "":
		case !c.overdue(rm):
			c.fail(Protection, blameRemoval(rm.Node), "node %s is protected by %s", node.Name, obstacle)
		case len(r.Overrides) == 0:
			c.fail(Protection, blameRemoval(rm.Node), "node %s goes despite %s, and this is not recorded", node.Name, obstacle)
		}
		if rm.consolidates() {
			c.checkPolicy(rm)
		}
		if r.Reason == model.DaemonWithoutRoom {
			c.checkRoomMaking(rm, loads)
		}
		if rm.optional() {
			rations.charge(rm)
		}
		evictions.charge(rm)
		chosen = append(chosen, rm)
	}
	if len(chosen) == 0 {
		return
	}
	c.checkHealth()
	floors := &floorCheck{endState: end, report: faults, loads: loads}
	floors.checkFloors(chosen)
	for _, pool := range c.s.Pools {
		own := slices.DeleteFunc(slices.Clone(chosen), func(rm removal) bool { return rm.pool != pool })
		floors.checkHeadroom(pool, own)
		if !c.s.Destination {
			c.checkBudgets(pool, own)
		}
	}
}

func (c *removalCheck) checkHalts(rm removal) {
	if !rm.Reason.Forced() && (c.s.Settings.Paused || rm.pool.Disruption.Paused) {
		c.fail(Policy, blameRemoval(rm.Node), "node %s is removed while removals are paused", rm.Node)
	}
	for _, halt := range c.s.History.Halts {
		if (halt.Pool == "" || halt.Pool == rm.pool.Name) && (halt.For == rm.Reason.Listed() || halt.For == "" && rm.Reason != model.Interrupted) {
			c.fail(Policy, blameRemoval(rm.Node), "node %s is removed during a halt: %s", rm.Node, halt.Cause.Detail)
		}
	}
}

func (c *removalCheck) checkHealth() {
	unready := 0
	for _, node := range c.s.Nodes {
		if node.State == model.Unready {
			unready++
		}
	}
	if set := c.s.Settings; unready > set.MaxUnreadyNodes && unready*100 > set.MaxUnreadyPercent*len(c.s.Nodes) {
		c.fail(Policy, blame{{Kind: model.SearchCulprit}}, "nodes are removed by choice while %d of %d are unready", unready, len(c.s.Nodes))
	}
}

func (c *removalCheck) checkPolicy(rm removal) {
	node := rm.node
	policy := rm.pool.Disruption.Consolidation
	empty := !slices.ContainsFunc(node.Pods, c.matters)
	if rm.Reason == model.Empty && !empty {
		c.fail(Policy, blameRemoval(rm.Node), "node %s is not empty", node.Name)
	}
	// A fixed pool that is too large sheds nodes whatever its policy.
	if !rm.pool.Fixed && (policy == model.Never || policy == model.WhenEmpty && !empty) {
		c.fail(Policy, blameRemoval(rm.Node), "node %s is consolidated, but the policy of its pool is %s", node.Name, policy)
	}
	var options model.GroupOptions
	if group := c.groups[node.Group]; group != nil {
		options = group.Options
	}
	wait := rm.pool.Disruption.After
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
		c.fail(Policy, blameRemoval(rm.Node), "node %s is removed before its time", node.Name)
	}
}

func (c *removalCheck) checkBudgets(pool *model.Pool, begun []removal) {
	for _, budget := range pool.Disruption.Budgets {
		covers := func(r model.Reason) bool {
			return slices.Contains(budget.Reasons, r.Listed()) || len(budget.Reasons) == 0 && r != "" && !r.Forced()
		}
		var size, now, underWay, lastHour int
		moves := map[int]bool{}
		whole := true
		for _, rm := range begun {
			if covers(rm.Reason) {
				now++
				moves[rm.Move] = true
				whole = whole && c.groups[rm.node.Group] != nil && c.groups[rm.node.Group].Options.ZeroOrMax
			}
		}
		if now == 0 {
			continue
		}
		for _, node := range c.s.Nodes {
			if node.Pool == pool.Name && node.State != model.Upcoming {
				size++
				if c.underWay(node) && covers(node.Going) {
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
			c.fail(Budget, blameRemovals(begun), "pool %s begins %d removals, with %d under way and %d begun in the last hour", pool.Name, now, underWay, lastHour)
		}
	}
}
