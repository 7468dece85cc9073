package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// triage finds all that keeps a node and can be told without a search.
func (s *shrinker) triage(c *candidate) {
	node := c.Source
	switch {
	case c.pool == nil && node.Pinned != nil:
		c.blockers = []model.Blocker{*node.Pinned}
		return
	case c.pool == nil:
		c.blockers = []model.Blocker{unowned(node)}
		return
	case node.State == model.Upcoming:
		c.blockers = []model.Blocker{{Reason: model.NotReadyYet, Object: "node/" + c.Name, Detail: "is still starting"}}
		return
	}
	s.weigh(c)
	c.disruptions = s.guard.Disruptions(node, &c.pool.Disruption)
	if node.Due != "" {
		s.obstruct(c, node.Due)
		if len(c.blockers) == 0 || node.Due.Forced() {
			return
		}
	}
	// A node that may not go as due may still go as unneeded.
	due := *c
	c.nextCheck = time.Time{}
	if c.pods == 0 {
		s.obstruct(c, model.Empty)
	} else {
		s.obstruct(c, model.Underutilized)
	}
	s.applyPolicy(c)
	s.applyTimers(c)
	c.overdue = due.blockers
	if node.Due != "" && len(c.blockers) > 0 {
		*c = due
	}
	c.mayEmpty = c.reason.SavesMoney() && node.State == model.Ready && !c.pool.frozen(c.reason) && !slices.ContainsFunc(c.blockers, s.lasts)
}

// lasts reports whether a blocker is one that does not end by itself.
func (s *shrinker) lasts(b model.Blocker) bool {
	switch b.Reason {
	case model.NotUnneededLongEnough, model.BlockedByOnCompletionPod:
		return false
	case model.NotEnoughPdb, model.AwaitingSuccessors, model.LastReadyReplica:
		// Most likely the drains are what the workload has to recover from.
		return !s.draining
	default:
		return true
	}
}

// keptForHours reports whether a node waits for a ration to renew, or for a job to end.
func (s *shrinker) keptForHours(c *candidate) bool {
	return !s.rations.Bears(s.draws(c)) || slices.ContainsFunc(c.blockers, func(b model.Blocker) bool { return b.Reason == model.BlockedByOnCompletionPod })
}

// obstruct finds what keeps a node from going for a reason.
func (s *shrinker) obstruct(c *candidate, reason model.Reason) {
	node := c.Source
	rules := &c.pool.Disruption
	c.reason = reason
	c.blockers = slices.Concat(s.guard.Node(node, rules), s.guard.Jobs(node, rules, reason), s.tally.Overdrawn(c.disruptions), s.guard.Availability(node, reason))
	c.overrides = nil
	c.overriding = s.snap.Overrides(node, rules, reason)
	if c.overriding {
		c.overrides = c.blockers
		c.blockers = nil
		if protect.Holds(node.Pinned, reason) {
			c.blockers = []model.Blocker{*node.Pinned}
		}
	}
	c.blockers = append(c.blockers, s.allow.switches(c.pool.Pool, reason)...)
	if reason.Forced() {
		return
	}
	if node.State == model.Closing || slices.ContainsFunc(c.Residents, s.awaited) {
		c.blockers = append(c.blockers, receiving(c, "waiting pods"))
	}
	for _, pod := range node.Pods {
		if pod.ProtectedUntil.After(s.snap.Now) && pod.ProtectedUntil.After(c.nextCheck) {
			c.nextCheck = pod.ProtectedUntil
		}
	}
	if rules.HasGrace(reason) && !c.overriding && !node.DueSince.IsZero() && len(c.blockers) > 0 {
		ends := node.DueSince.Add(*rules.TerminationGracePeriod)
		if c.nextCheck.IsZero() || ends.Before(c.nextCheck) {
			c.nextCheck = ends
		}
	}
	if budget, until := c.pool.exhausted(reason); budget != nil && node.Due == reason {
		c.block(until, *budget)
	}
}

// awaited reports whether a pod is one that the plan has yet to start.
func (s *shrinker) awaited(r *fit.Resident) bool { return r.Arrival > 0 && !s.placeholder(r.Pod) }

func (c *candidate) block(until time.Time, b model.Blocker) {
	c.blockers = append(c.blockers, b)
	if until.After(c.nextCheck) {
		c.nextCheck = until
	}
}

// weigh works out the harm in evicting a node's pods.
func (s *shrinker) weigh(c *candidate) {
	for _, pod := range c.Source.Pods {
		if s.snap.KeepsNode(pod) {
			c.pods++
			c.weight += harm(pod)
		}
	}
}

// harm weighs one eviction. Priorities and deletion costs span nine orders of magnitude, so each
// thousandfold adds the weight of one more plain pod.
func harm(pod *model.Pod) float64 {
	factor := func(value int32) float64 {
		if value == 0 {
			return 1
		}
		f := 1 + math.Log10(1+math.Abs(float64(value)))/3
		if value < 0 {
			return 1 / f
		}
		return f
	}
	return factor(pod.Shape.Priority) * factor(pod.DeletionCost)
}

func (s *shrinker) options(c *candidate) *model.GroupOptions {
	if group := s.allow.groups[c.Group]; group != nil {
		return &group.Options
	}
	return &model.GroupOptions{}
}

// applyPolicy adds what the pool and the group say against consolidating a node.
func (s *shrinker) applyPolicy(c *candidate) {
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
	case rules.Consolidation == model.WhenEmpty:
		disabled("removes only empty nodes", enable)
	case rules.Order == "empty" || rules.Order == "empty_ignore_system":
		disabled("removes only empty nodes", "choose another node_selector_strategy")
	}

	options := s.options(c)
	threshold := options.UtilizationThreshold
	over := []model.Resource{s.state.Resources()[s.homes.compute], model.Memory}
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

func (s *shrinker) applyTimers(c *candidate) {
	if s.snap.Destination {
		return
	}
	node := c.Source
	options := s.options(c)
	if node.State == model.Unready {
		wait := *cmp.Or(options.UnreadyTime, &s.snap.Settings.UnreadyTime)
		if until := node.Since.Add(wait); until.After(s.snap.Now) {
			c.block(until, model.Blocker{
				Reason: model.NotUnreadyLongEnough, Object: "node/" + c.Name, Detail: "has been unready for less than " + wait.String(), Remedy: "wait",
			})
		}
		return
	}
	wait := *cmp.Or(options.UnneededTime, &c.pool.Disruption.After)
	changed := node.PodsChanged
	// A pod that is ending is a change to come, which only an empty node need not wait for.
	if c.pods > 0 && slices.ContainsFunc(node.Pods, s.aboutToEnd) {
		changed = s.snap.Now
	}
	if until := changed.Add(wait); until.After(s.snap.Now) {
		c.block(until, model.Blocker{
			Reason: model.NotUnneededLongEnough, Object: "node/" + c.Name, Detail: "has had its present pods for less than " + wait.String(),
			Remedy: "wait, or lower disruption.consolidateAfter",
		})
	}
}

func (s *shrinker) aboutToEnd(pod *model.Pod) bool {
	return pod.Terminating && !pod.Shape.Daemon && pod.GraceEnds.After(s.snap.Now) && pod.GraceEnds.Sub(s.snap.Now) < time.Minute
}

// overdrawn says which budgets and rations have nothing left for a node, and until when if that is known.
func (s *shrinker) overdrawn(c *candidate) (blockers []model.Blocker, until time.Time) {
	if c.reason.Forced() {
		return nil, until
	}
	blockers, until = s.rations.Overdrawn(s.draws(c))
	if !c.overriding {
		blockers = append(blockers, s.tally.Overdrawn(c.disruptions)...)
	}
	budget, renews := c.pool.exhausted(c.reason)
	if budget != nil {
		blockers = append(blockers, *budget)
	}
	if renews.After(until) {
		until = renews
	}
	return blockers, until
}
