package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// restWeight is the weight of a pod that a move has started of late, against 1 for any other.
const restWeight = 2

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
		if s.obstruct(c, node.Due); len(c.blockers) == 0 || node.Due.Forced() {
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
	if c.overdue = due.blockers; node.Due != "" && len(c.blockers) > 0 {
		*c = due
	}
}

// obstruct finds what keeps a node from going for a reason.
func (s *shrinker) obstruct(c *candidate, reason model.Reason) {
	node := c.Source
	rules := &c.pool.Disruption
	c.reason = reason
	c.blockers = slices.Concat(s.guard.Node(node, rules), s.tally.Overdrawn(c.disruptions), s.guard.Availability(node, reason))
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
	history := &s.snap.History
	for _, pod := range c.Source.Pods {
		if !s.snap.KeepsNode(pod) {
			continue
		}
		weight := harm(pod)
		if history.Resting(pod, c.Source, s.snap.Now) {
			weight *= restWeight
			if history.MovedTwice(pod) {
				c.movedTwice++
			}
			if pod.Created.After(c.tookMoved) {
				c.tookMoved = pod.Created
			}
		}
		c.pods++
		c.weight += weight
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
	threshold, over := options.UtilizationThreshold, []model.Resource{s.state.Resources()[s.homes.compute], model.Memory}
	if c.Allocatable[model.GPU] > 0 && options.GPUUtilizationThreshold != nil {
		threshold, over = options.GPUUtilizationThreshold, []model.Resource{model.GPU}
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
	used, has := int64(0), node.Allocatable[name]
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
	node, options := c.Source, s.options(c)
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
	if until := node.PodsChanged.Add(wait); until.After(s.snap.Now) {
		c.block(until, model.Blocker{
			Reason: model.NotUnneededLongEnough, Object: "node/" + c.Name, Detail: "has had its present pods for less than " + wait.String(),
			Remedy: "wait, or lower disruption.consolidateAfter",
		})
	}
	if 2*c.movedTwice > c.pods && !c.pool.Fixed {
		c.block(c.tookMoved.Add(model.RestTime), model.Blocker{
			Reason: model.RecentlyMoved, Object: "node/" + c.Name, Detail: "runs mostly pods that have been moved twice in a row", Remedy: "wait",
		})
	}
}

// rationed says which budgets, of pods or of the pool, have nothing left for a node.
func (s *shrinker) rationed(c *candidate) (blockers []model.Blocker, until time.Time) {
	if c.reason.Forced() {
		return nil, until
	}
	if !c.overriding {
		blockers = s.tally.Overdrawn(c.disruptions)
	}
	budget, until := c.pool.exhausted(c.reason)
	if budget != nil {
		blockers = append(blockers, *budget)
	}
	return blockers, until
}

// awaitsItsEnd reports whether a node is to take no new work, because it has to go and cannot yet:
// an operator has retired it, or its protections are running out. New pods could otherwise keep it
// for ever, or be stopped with no grace of their own.
func (s *shrinker) awaitsItsEnd(c *candidate) bool {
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
func (s *shrinker) waitsForJobs(c *candidate) bool {
	node := c.Source
	if c.pool == nil || !c.pool.Disruption.CloseWhileProtected || node.State != model.Ready || node.Pinned != nil || len(c.blockers) == 0 {
		return false
	}
	jobs := false
	for _, b := range c.blockers {
		switch b.Reason {
		case model.BlockedByOnCompletionPod, model.NotSafeToEvictAnnotation:
			jobs = true
		case model.NotUnneededLongEnough:
			// The end of one job must not open the node again.
			if node.Mark != model.Closed {
				return false
			}
		default:
			return false
		}
	}
	endless := slices.ContainsFunc(node.Pods, func(pod *model.Pod) bool {
		return !pod.Terminating && pod.Shape.Guards.Pinned != "" && !isJob(pod.Shape)
	})
	busy := max(utilization(node, s.state.Resources()[s.homes.compute], true), utilization(node, model.Memory, true), utilization(node, model.GPU, true))
	return jobs && !endless && (node.Due != "" || busy < 0.5 && s.spare(c))
}

// spare reports whether no floor and no headroom needs the node.
func (s *shrinker) spare(c *candidate) bool {
	return s.aboveFloors(c) && !slices.ContainsFunc(c.Residents, func(r *fit.Resident) bool { return r.Arrival > 0 })
}

func (s *shrinker) aboveFloors(c *candidate) bool {
	s.allow.count(c.Machine, -1)
	defer s.allow.count(c.Machine, 1)
	return len(s.allow.floors(c.Machine)) == 0
}

func isJob(shape *model.Shape) bool {
	kind, _, _ := strings.Cut(shape.Owner, "/")
	return shape.Guards.RunToCompletion || kind == "job" || kind == "cronjob"
}
