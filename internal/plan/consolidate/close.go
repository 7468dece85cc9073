package consolidate

import (
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// closer closes the nodes that are to take no new work: for the length of the search, or in the cluster too.
type closer struct {
	draft    *draft.Draft
	snap     *model.Snapshot
	budgets  *budgets
	reserves *reserves
}

// closeAll keeps moved work off the nodes on which a move cannot rely, and has the plan close those that wait to go.
func (cl closer) closeAll(candidates []*candidate) {
	for _, n := range cl.draft.State.Nodes() {
		coming := n.Source == nil || n.Source.State == model.Upcoming
		due := n.Source != nil && (n.Source.Due != "" || makesRoom(cl.draft, n.Source))
		// What preemption would free beyond its purpose is not free yet, and for headroom never will be.
		if !n.Removed && (coming && !cl.snap.Destination || due || cl.draft.Placer.Preempts(n)) {
			cl.draft.State.SetClosed(n, true)
		}
	}
	// While the nodes are judged, those that are empty or closed count for no floor. One that is closed already has the first claim to go.
	for _, c := range candidates {
		cl.setLeaving(c, c.Source.Mark == model.Closed || c.goesEmpty())
	}
	for _, c := range candidates {
		cl.setLeaving(c, false)
		closes := len(c.blockers) > 0 && cl.awaitsItsEnd(c) || cl.waitsForJobs(c)
		cl.setLeaving(c, closes || c.goesEmpty())
		if wasClosed := c.Source.Mark == model.Closed; closes != wasClosed && c.pool != nil && c.Source.State == model.Ready {
			cl.reserves.recount(c, closes)
		}
		if closes {
			cl.draft.State.SetClosed(c.Node, true)
			cl.draft.Plan.Close = append(cl.draft.Plan.Close, c.Name)
		}
	}
	for _, c := range candidates {
		cl.setLeaving(c, false)
	}
}

// setLeaving takes a node out of the count of those that stay, or puts it back. A due one always counts, as a floor would have it replaced.
func (cl closer) setLeaving(c *candidate, leaving bool) {
	if c.Source.Due != "" || c.leaving == leaving {
		return
	}
	c.leaving = leaving
	if leaving {
		cl.budgets.allow.count(c.Machine, -1)
	} else {
		cl.budgets.allow.count(c.Machine, 1)
	}
}

// awaitsItsEnd reports whether a node is to take no new work, because it has to go and cannot yet:
// an operator has retired it, or its protections are running out. New pods could otherwise keep it
// for ever, or be stopped with no grace of their own.
func (cl closer) awaitsItsEnd(c *candidate) bool {
	node := c.Source
	if c.pool == nil || node.State != model.Ready || node.Due == "" {
		return false
	}
	protected := slices.ContainsFunc(slices.Concat(c.overdue, c.blockers), func(b model.Blocker) bool { return byPod(b.Reason) })
	// Once closed, it stays so while it waits for a budget.
	return node.Due == model.Retired || c.pool.Disruption.HasGrace(node.Due) && (protected || node.Mark == model.Closed)
}

// waitsForJobs reports whether a node is to take no new work, because it would go but for pods that
// will end. Closing one that is well used would only have another bought.
func (cl closer) waitsForJobs(c *candidate) bool {
	node := c.Source
	if c.pool == nil || node.State != model.Ready || node.Pinned != nil {
		return false
	}
	passing := c.keptByPassingRuns(cl.snap)
	if !passing && !c.keptByJobs() {
		return false
	}
	if node.Due != "" {
		return c.pool.Disruption.CloseWhileProtected
	}
	idleBelow := supply.IdleShare*c.Price - cl.reserves.inDemand(c)
	// Runs that come to every node show no need for this one, however large they are.
	idle := passing && idleBelow >= 0 || c.hasOwnJobs(cl.snap.Now) && c.worth < idleBelow && cl.worthInRank(c) < idleBelow
	return idle && cl.goesAfterItsJobs(c) && cl.dispensable(c)
}

// worthInRank is what a node's work would cost on the tiers that are bought from no later than its own. A later
// tier may be cheaper, but the work that the closed node turns away would not be bought for there.
func (cl closer) worthInRank(c *candidate) float64 {
	catalog := cl.draft.Catalog()
	own := catalog.RankOf(c.Machine, c.pool.Pool, cl.budgets.allow.group(c.Group))
	later := slices.IndexFunc(catalog.Tiers, func(t *supply.Tier) bool { return t.Rank.Compare(own) > 0 })
	if later <= 0 {
		return c.worth
	}
	worth := math.Inf(1)
	for _, t := range catalog.Tiers[:later] {
		worth = min(worth, catalog.Estimate.WorthOn(t, workOf(cl.draft, c)))
	}
	return worth
}

// goesAfterItsJobs reports whether budgets and rations would let a node go, once it has only its other pods.
func (cl closer) goesAfterItsJobs(c *candidate) bool {
	rest := *c.Source
	rest.Pods = slices.DeleteFunc(slices.Clone(rest.Pods), func(pod *model.Pod) bool { return pod.Shape.Finite() })
	reason := model.Empty
	if slices.ContainsFunc(rest.Pods, cl.snap.KeepsNode) {
		reason = model.Underutilized
	}
	return !c.pool.frozen(reason) && cl.budgets.rations.Bears(cl.budgets.guard.Draws(&rest, c.pool.Pool, reason))
}

// dispensable reports whether no floor and no headroom needs the node.
func (cl closer) dispensable(c *candidate) bool {
	cl.budgets.allow.count(c.Machine, -1)
	defer cl.budgets.allow.count(c.Machine, 1)
	return len(cl.budgets.allow.floors(c.Machine)) == 0 && !slices.ContainsFunc(c.Residents, (*fit.Resident).Planned)
}
