package disrupt

import (
	"math"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// residents are the pods of a draining node, by what the drain does about them. Those that are in
// none of the lists go with the machine.
type residents struct {
	// work is to be evicted, in this order, and stopping is waited for.
	work, stopping []*model.Pod
	// daemons and stoppingDaemons are the same, for when the work has gone.
	daemons, stoppingDaemons []*model.Pod
	// returned are successors that must not go with the machine, and so cannot be got rid of.
	returned []*model.Pod
	// stranded are the successors that do. One that is not ready yet may be so by the time that the machine ends.
	stranded []*model.Pod
	// unwelcome is the part of work that has landed since the check, and would have failed it.
	unwelcome []*model.Pod
}

func sortResidents(node *model.Node, n *Node, pace pace, s *model.Snapshot) residents {
	var r residents
	for _, pod := range node.Pods {
		daemon := pod.Shape.Daemon
		switch {
		case daemon && (pod.Shape.Guards.Spared || n.Rules.SpareDaemons):
		case pod.Terminating && (protect.Overstayed(pod, s.Now) || pace == byForce && node.State != model.Ready):
		case pod.Terminating && daemon:
			r.stoppingDaemons = append(r.stoppingDaemons, pod)
		case pod.Terminating:
			r.stopping = append(r.stopping, pod)
		case n.succeeds(pod):
			// Only a node that has to go is worth a pod that is stopped without an eviction, and
			// only if the plan allowed for it.
			foreseen := n.reason().Replaces() && protect.MayReturn(pod.Shape)
			switch {
			case pace == byForce:
			case !s.KeepsNode(pod):
				// It keeps no node, but its disruption budget still has a say.
				r.stranded = append(r.stranded, pod)
			case !foreseen && !n.overrides:
				r.returned = append(r.returned, pod)
			case foreseen:
				r.stranded = append(r.stranded, pod)
			}
		case daemon:
			r.daemons = append(r.daemons, pod)
		default:
			r.work = append(r.work, pod)
			if n.reason().Optional() && protect.MayReturn(pod.Shape) && s.NeedsHome(pod) {
				r.unwelcome = append(r.unwelcome, pod)
			}
		}
	}
	slices.SortStableFunc(r.work, func(a, b *model.Pod) int { return model.LargestFirst(a.Shape, b.Shape) })
	return r
}

// Reoccupied reports whether the view shows work on a node whose drain has found none, and may still wait for it.
// No taint keeps off a pod that tolerates all, so one can land at any time until the machine is terminated.
func Reoccupied(n *Node, s *model.Snapshot) bool {
	reason := n.reason()
	if n.Seen == nil || n.Seen.State != model.Ready || !reason.Planned() || reason.Forced() {
		return false
	}
	forced := n.Rules.Force || s.Overrides(n.Shown, &n.Rules, reason)
	if forced && !s.Now.Before(n.Removal.Deadline.Time) {
		return false
	}
	r := sortResidents(n.Seen, n, inWaves, s)
	return slices.ContainsFunc(slices.Concat(r.work, r.returned), s.KeepsNode)
}

// succeeds reports whether a pod came to the node after one of its workload was evicted from it.
// Both times are by the orchestrator's clock, and as exact as a claim stores them.
func (n *Node) succeeds(pod *model.Pod) bool {
	newest, evicted := n.Removal.Evicted[pod.Shape.Workload()]
	return evicted && pod.Created.Truncate(time.Microsecond).After(newest.Time)
}

// turn orders the pods of a node. One whose disk migrates goes first, before the successors of
// others can take its room. Expendable pods wait for the work whose room theirs would take, and
// critical pods for all that may need them in order to stop. Those that may come back go last,
// so that their successors do not run here for long. Only on a node whose work may not preempt do
// expendable pods wait even for those, as they would never give the room back.
func (n *Node) turn(pod *model.Pod, s *model.Snapshot) int {
	switch {
	case !pod.Shape.Daemon && s.Expendable(pod.Shape) && n.Removal.NeedsFreeRoom:
		return 4
	case !pod.Shape.Daemon && protect.MayReturn(pod.Shape):
		return 3
	case pod.Shape.Guards.MigratesDisk:
		return -1
	case pod.Shape.Critical():
		return 2
	case s.Expendable(pod.Shape):
		return 1
	default:
		return 0
	}
}

// inTurn returns those of some pods that need wait for no other, running or stopping.
func (n *Node) inTurn(pods, stopping []*model.Pod, s *model.Snapshot) []*model.Pod {
	now := math.MaxInt
	for _, pod := range slices.Concat(pods, stopping) {
		now = min(now, n.turn(pod, s))
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod *model.Pod) bool { return n.turn(pod, s) > now })
}

func stillStopping(pods []*model.Pod) []model.Blocker {
	var blockers []model.Blocker
	for _, pod := range pods {
		blockers = append(blockers, model.Blocker{Reason: model.PodTerminating, Object: "pod/" + pod.Name, Detail: "is still stopping"})
	}
	return blockers
}

// object finds what stands against going on with a drain, given the node as it is now.
func object(node *model.Node, n *Node, r residents, pace pace, guard *protect.Guard) objection {
	var blockers []model.Blocker
	switch reason := n.reason(); {
	case len(r.returned) > 0:
		pod := r.returned[0]
		return objection{why: "pod/" + pod.Name + " came back to it after its predecessor was evicted", returned: pod.UID}
	case !reason.Planned():
		// Neap gave the machine up before it was of use, so its daemons have nothing to protect.
		if node.HasWork() {
			return objection{why: "it has work now"}
		}
	case len(r.unwelcome) > 0:
		blockers = []model.Blocker{protect.CouldReturn(r.unwelcome[0])}
	case pace == byForce || n.overrides:
		if protect.Holds(node.Pinned, reason) {
			blockers = []model.Blocker{*node.Pinned}
		}
	default:
		blockers = slices.Concat(guard.Node(node, &n.Rules), guard.Jobs(node, &n.Rules, reason))
	}
	if len(blockers) == 0 {
		return objection{}
	}
	return objection{why: "it is protected now: " + Describe(blockers)}
}

// respects lists the protections of a pod that the drain waits for until its deadline. A hard
// lifetime that is over has waited for them long enough.
func (n *Node) respects(pod *model.Pod, guard *protect.Guard) []model.Blocker {
	reason := n.reason()
	if !reason.Planned() || n.overrides && !reason.Forced() {
		return nil
	}
	return guard.Pod(pod, &n.Rules)
}
