package consolidate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/protect"
)

// triage finds all that keeps a node and can be told without a search.
type triage struct {
	draft   *draft.Draft
	snap    *model.Snapshot
	budgets *budgets
	// compute is the resource by which processor time is measured.
	compute model.Resource
	// draining is that of the fleet.
	draining bool
}

// examine gives a candidate its reason, its blockers and the weight of its pods.
func (t *triage) examine(c *candidate) {
	node := c.Source
	switch {
	case c.pool == nil && node.Pinned != nil:
		c.blockers = []model.Blocker{*node.Pinned}
		return
	case c.pool == nil:
		c.blockers = []model.Blocker{unowned(node, t.snap.Pools)}
		return
	case node.State == model.Upcoming:
		c.blockers = []model.Blocker{{Reason: model.NotReadyYet, Object: "node/" + c.Name, Detail: "is still starting"}}
		return
	}
	t.weigh(c)
	c.disruptions = t.budgets.guard.Disruptions(node, &c.pool.Disruption)
	c.due = node.Due
	if c.due == "" && makesRoom(t.draft, node) {
		c.due = model.DaemonWithoutRoom
	}
	if c.due != "" {
		t.obstruct(c, c.due)
		if len(c.blockers) == 0 || c.due.Forced() {
			return
		}
	}
	// A node that may not go as due may still go as unneeded.
	due := *c
	c.nextCheck = time.Time{}
	if c.pods == 0 {
		t.obstruct(c, model.Empty)
	} else {
		t.obstruct(c, model.Underutilized)
	}
	t.applyPolicy(c)
	t.applyTimers(c)
	c.overdue = due.blockers
	if c.due != "" && len(c.blockers) > 0 {
		*c = due
	}
	c.mayEmpty = c.reason.SavesMoney() && node.State == model.Ready && !c.pool.frozen(c.reason) && !slices.ContainsFunc(c.blockers, t.lasts)
}

// lasts reports whether a blocker is one that does not end by itself.
func (t *triage) lasts(b model.Blocker) bool {
	switch b.Reason {
	case model.NotUnneededLongEnough, model.BlockedByOnCompletionPod:
		return false
	case model.NotEnoughPdb, model.AwaitingSuccessors, model.LastReadyReplica:
		// Most likely the drains are what the workload has to recover from.
		return !t.draining
	default:
		return true
	}
}

// obstruct finds what keeps a node from going for a reason.
func (t *triage) obstruct(c *candidate, reason model.Reason) {
	node := c.Source
	rules := &c.pool.Disruption
	c.reason = reason
	c.blockers = slices.Concat(t.budgets.guard.Node(node, rules), t.budgets.guard.Jobs(node, rules, reason), t.budgets.tally.Overdrawn(c.disruptions), t.budgets.guard.Availability(node, rules, reason))
	c.overrides = nil
	c.overriding = t.snap.Overrides(node, rules, reason)
	if c.overriding {
		c.overrides = c.blockers
		c.blockers = nil
		if protect.Holds(node.Pinned, reason) {
			c.blockers = []model.Blocker{*node.Pinned}
		}
	}
	c.blockers = append(c.blockers, t.budgets.allow.halts(c.pool.Pool, reason)...)
	if reason.Forced() {
		return
	}
	if t.reopened(node) || slices.ContainsFunc(c.Residents, t.draft.Starts) {
		c.blockers = append(c.blockers, receiving(c, "waiting pods"))
	}
	for _, pod := range node.Pods {
		if pod.ProtectedUntil.After(t.snap.Now) && pod.ProtectedUntil.After(c.nextCheck) {
			c.nextCheck = pod.ProtectedUntil
		}
	}
	if rules.HasGrace(reason) && !c.overriding && !node.DueSince.IsZero() && len(c.blockers) > 0 {
		ends := node.DueSince.Add(*rules.TerminationGracePeriod)
		if c.nextCheck.IsZero() || ends.Before(c.nextCheck) {
			c.nextCheck = ends
		}
	}
	if budget, until := c.pool.exhausted(reason); budget != nil && c.due == reason {
		c.block(until, *budget)
	}
}

// reopened reports whether the plan takes a closed node back for waiting work, which may have gone elsewhere in the end.
func (t *triage) reopened(node *model.Node) bool {
	return node.State == model.Closing || node.Mark == model.Closed && slices.Contains(t.draft.Plan.Reopen, node.Name)
}

// weigh works out the harm in evicting a node's pods.
func (t *triage) weigh(c *candidate) {
	for _, pod := range c.Source.Pods {
		if t.snap.KeepsNode(pod) {
			c.pods++
			c.weight += evictionWeight(pod)
		}
	}
}

// applyPolicy adds what the pool and the group say against consolidating a node.
func (t *triage) applyPolicy(c *candidate) {
	rules := &c.pool.Disruption
	disabled := func(detail, remedy string) {
		c.blockers = append(c.blockers, model.Blocker{Reason: model.ConsolidationDisabled, Object: "nodepool/" + c.Pool, Detail: detail, Remedy: remedy})
	}
	const enable = "set disruption.consolidation to WhenEmptyOrUnderutilized"
	switch {
	case c.pool.Fixed && c.pool.staying <= c.pool.MinNodes:
		c.blockers = append(c.blockers, model.Blocker{
			Reason: model.NodeGroupMinSizeReached, Object: "nodepool/" + c.Pool,
			Detail: "is fixed at " + model.Counted(c.pool.MinNodes, "node"), Remedy: "lower the pool's replicas",
		})
	case c.pool.Fixed:
	case rules.Consolidation == model.Never:
		disabled("never consolidates", enable)
	case c.pods == 0:
	case c.pool.Deleted:
		disabled("has been deleted, and its nodes go only once they are empty", "create the pool again, or drain the node")
	case rules.Consolidation == model.WhenEmpty:
		disabled("removes only empty nodes", enable)
	case rules.Order == "empty" || rules.Order == "empty_ignore_system":
		disabled("removes only empty nodes", "choose another node_selector_strategy")
	}

	options := c.options
	threshold := options.UtilizationThreshold
	over := []model.Resource{t.compute, model.Memory}
	if c.Allocatable[model.GPU] > 0 && options.GPUUtilizationThreshold != nil {
		threshold = options.GPUUtilizationThreshold
		over = []model.Resource{model.GPU}
	}
	if threshold == nil || c.pods == 0 || c.Source.State == model.Unready {
		return
	}
	for _, name := range over {
		if used := utilization(c.Source, name, options.IgnoreDaemonUtilization); used >= *threshold {
			c.blockers = append(c.blockers, model.Blocker{
				Reason: model.NotUnderutilized, Object: "group/" + c.Group,
				Detail: fmt.Sprintf("removes nodes below %.0f%% utilization, and this one has %.0f%% of its %s requested", 100**threshold, 100*used, name),
				Remedy: "raise the group's utilization threshold",
			})
			return
		}
	}
}

func utilization(node *model.Node, name model.Resource, ignoreDaemons bool) float64 {
	used := int64(0)
	has := node.Allocatable[name]
	for _, pod := range node.Pods {
		switch {
		case pod.Terminating:
		case pod.Shape.Daemon && ignoreDaemons:
			has -= pod.Shape.Requests[name]
		default:
			used += pod.Shape.Requests[name]
		}
	}
	return float64(used) / float64(max(has, 1))
}

func (t *triage) applyTimers(c *candidate) {
	if t.snap.Destination {
		return
	}
	node := c.Source
	options := c.options
	if node.State == model.Unready {
		wait := *cmp.Or(options.UnreadyTime, &t.snap.Settings.UnreadyTime)
		if until := node.Since.Add(wait); until.After(t.snap.Now) {
			c.block(until, model.Blocker{
				Reason: model.NotUnreadyLongEnough, Object: "node/" + c.Name, Detail: "has been unready for less than " + wait.String(), Remedy: "wait",
			})
		}
		return
	}
	wait := *cmp.Or(options.UnneededTime, &c.pool.Disruption.After)
	changed := node.PodsChanged
	// A pod that is ending is a change to come, which only an empty node need not wait for.
	if c.pods > 0 && slices.ContainsFunc(node.Pods, t.aboutToEnd) {
		changed = t.snap.Now
	}
	if until := changed.Add(wait); until.After(t.snap.Now) {
		c.block(until, model.Blocker{
			Reason: model.NotUnneededLongEnough, Object: "node/" + c.Name, Detail: "has had its present pods for less than " + wait.String(),
			Remedy: "wait, or lower disruption.consolidateAfter",
		})
	}
}

func (t *triage) aboutToEnd(pod *model.Pod) bool {
	return pod.Terminating && !pod.Shape.Daemon && pod.GraceEnds.After(t.snap.Now) && pod.GraceEnds.Sub(t.snap.Now) < time.Minute
}
