package consolidate

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// candidate is a node that is not on its way out yet.
type candidate struct {
	*fit.Node
	// pool is nil for a node that is in none. options are those of its group, and are never nil.
	pool    *poolAllowance
	options *model.GroupOptions
	// due, if set, is why the node is to be replaced, and reason is why it would go.
	due, reason model.Reason
	disruptions protect.Disruptions
	// draws is nil until it is needed.
	draws protect.Draws
	// overriding says that it would go though its pods protect it, and overrides are those protections.
	overriding bool
	overrides  []model.Blocker
	// pods counts those that would be evicted, and weight is the harm in that; a plain pod weighs 1.
	pods   int
	weight float64
	// worth estimates the price of the node's work on machines that suit it.
	worth float64
	// use is its place in the latest queue.
	use float64

	// blockers stop the node from being tried at all. refusal is what came of trying.
	blockers, refusal []model.Blocker
	// overdue is what keeps a due node from going for that reason, while it may yet go as unneeded.
	overdue   []model.Blocker
	nextCheck time.Time
	basis     string
	// remembered refusals come from an earlier plan.
	remembered bool
	// leaving is set while the closer has the node out of the count of those that stay.
	leaving bool
	// receives is set once a move relies on the node.
	receives bool
	// mayEmpty says that nothing keeps the node which time will not lift, and spare that its work has room elsewhere.
	mayEmpty, spare bool
	// failed is the move into free room that was tried for the node in this round, if that came to nothing.
	failed *move
}

// open reports whether the node may be tried.
func (c *candidate) open() bool { return len(c.blockers) == 0 && !c.Removed && !c.receives }

func (c *candidate) block(until time.Time, b model.Blocker) {
	c.blockers = append(c.blockers, b)
	if until.After(c.nextCheck) {
		c.nextCheck = until
	}
}

// forgetRefusal has the next scan look at a node afresh.
func (c *candidate) forgetRefusal() {
	c.refusal = nil
	c.basis = ""
	c.nextCheck = time.Time{}
}

// goesEmpty reports whether the node has no work, and nothing keeps it that time will not lift.
func (c *candidate) goesEmpty() bool { return c.pods == 0 && c.mayEmpty }

// mustGo reports whether the operator has ordered the node's removal, so that no soft rule may hold it up.
func (c *candidate) mustGo(s *model.Snapshot) bool {
	return protect.MustGo(s, c.Source, c.pool.Pool, c.reason)
}

// keptByJobs reports whether all that keeps a node is jobs: those that do so by default and, if the pool says so, annotated ones.
func (c *candidate) keptByJobs() bool {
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
		annotated := guards.Pinned != "" || guards.RunToCompletion && !guards.Job && !guards.Everywhere
		return annotated && (!c.pool.Disruption.CloseWhileProtected || !pod.Terminating && !pod.Shape.Finite())
	})
}

// keptByPassingRuns reports whether a node would go at once, but for jobs that run on every node. A closed
// node misses their next runs, so nothing else may stand in its way.
func (c *candidate) keptByPassingRuns(s *model.Snapshot) bool {
	holdsWhenEmpty := func(b model.Blocker) bool {
		onlyIfEmpty := b.Reason == model.ConsolidationDisabled && c.pool.Disruption.Consolidation != model.Never
		return b.Reason != model.BlockedByOnCompletionPod && !onlyIfEmpty
	}
	other := func(pod *model.Pod) bool { return s.KeepsNode(pod) && !pod.Shape.Guards.Everywhere }
	return len(c.blockers) > 0 && !slices.ContainsFunc(c.blockers, holdsWhenEmpty) && !slices.ContainsFunc(c.Source.Pods, other)
}

// hasOwnJobs reports whether a job or an annotation protects the node, other than a job that runs on every node.
func (c *candidate) hasOwnJobs(now time.Time) bool {
	return slices.ContainsFunc(c.Source.Pods, func(pod *model.Pod) bool {
		guards := &pod.Shape.Guards
		evictable := guards.Job && c.pool.Disruption.EvictJobs
		return guards.Pinned != "" || pod.ProtectedUntil.After(now) || pod.Shape.Finite() && !guards.Everywhere && !evictable
	})
}

func nodesOf(candidates []*candidate) []*fit.Node {
	nodes := make([]*fit.Node, len(candidates))
	for i, c := range candidates {
		nodes[i] = c.Node
	}
	return nodes
}

func podsOn(nodes []*candidate) (pods int) {
	for _, c := range nodes {
		pods += c.pods
	}
	return pods
}

func takesWork(node *model.Node) bool {
	return node.State == model.Ready && node.Mark != model.Closed && !node.Cordoned
}

// RunsOnlyJobs reports whether a node will empty by itself. A pod that was moved there would keep it.
func RunsOnlyJobs(s *model.Snapshot, node *model.Node) bool {
	service := func(pod *model.Pod) bool { return s.KeepsNode(pod) && !pod.Shape.Finite() }
	protects := func(pool *model.Pool) bool { return pool.Name == node.Pool && !pool.Disruption.EvictJobs }
	return !slices.ContainsFunc(node.Pods, service) && slices.ContainsFunc(node.Pods, s.KeepsNode) && slices.ContainsFunc(s.Pools, protects)
}
