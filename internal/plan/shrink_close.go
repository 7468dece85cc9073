package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// idle is the worth of a node's work, as a part of its price, below which it is closed so that its jobs run out.
const idle = 0.5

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
	if c.pool == nil || node.State != model.Ready || node.Pinned != nil || !s.keptByJobs(c) {
		return false
	}
	if node.Due != "" {
		return c.pool.Disruption.CloseWhileProtected
	}
	return c.worth+s.inDemand(c) < idle*c.Price && s.goesAfterItsJobs(c) && s.dispensable(c)
}

// keptByJobs reports whether all that keeps a node is jobs: those that do so by default and, if the pool says so, annotated ones.
func (s *shrinker) keptByJobs(c *candidate) bool {
	jobs := false
	for _, b := range c.blockers {
		switch b.Reason {
		case model.BlockedByOnCompletionPod, model.NotSafeToEvictAnnotation:
			jobs = true
		case model.NotUnneededLongEnough:
		default:
			return false
		}
	}
	return jobs && !slices.ContainsFunc(c.Source.Pods, func(pod *model.Pod) bool {
		guards := &pod.Shape.Guards
		annotated := guards.Pinned != "" || guards.RunToCompletion && !guards.Job
		return annotated && (!c.pool.Disruption.CloseWhileProtected || !pod.Terminating && !pod.Shape.Finite())
	})
}

// goesAfterItsJobs reports whether budgets and rations would let a node go, once it has only its other pods.
func (s *shrinker) goesAfterItsJobs(c *candidate) bool {
	rest := *c.Source
	rest.Pods = slices.DeleteFunc(slices.Clone(rest.Pods), func(pod *model.Pod) bool { return pod.Shape.Finite() })
	reason := model.Empty
	if slices.ContainsFunc(rest.Pods, s.snap.KeepsNode) {
		reason = model.Underutilized
	}
	return !c.pool.frozen(reason) && s.rations.Bears(s.guard.Draws(&rest, c.pool.Pool, reason))
}

// dispensable reports whether no floor and no headroom needs the node.
func (s *shrinker) dispensable(c *candidate) bool {
	s.allow.count(c.Machine, -1)
	defer s.allow.count(c.Machine, 1)
	return len(s.allow.floors(c.Machine)) == 0 && !slices.ContainsFunc(c.Residents, func(r *fit.Resident) bool { return r.Arrival > 0 })
}
