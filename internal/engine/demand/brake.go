package demand

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// patience is how many ready nodes may fail to take a pod before Neap stops buying for it.
const patience = 3

// latestTries has, by shape, when the latest node became ready that did not take a pod which is under the brake.
// What one such pod has shown holds for its twins, so they are tried together.
type latestTries map[*model.Shape]time.Time

func (d *Demand) latestTries() latestTries {
	tries := latestTries{}
	for _, w := range d.waiting {
		if w.pod != nil && w.claim != nil && w.misses+1 >= patience && w.claim.ReadyAt.After(tries[w.pod.Shape]) {
			tries[w.pod.Shape] = w.claim.ReadyAt
		}
	}
	return tries
}

// brake says why nothing is bought for a pod that node after node has not taken, or returns nil once the pause is over.
func (d *Demand) brake(w *waitingPod, pod *model.Pod, tries latestTries) *model.Blocker {
	tried := w.misses + 1
	longest := d.Turn.Timers.BackoffMax
	if w.overruled {
		// The nodes were sound, so the next is likely to be bought in vain too.
		longest = d.Turn.Timers.LongestVainPause()
	}
	pause := min(d.Turn.Timers.Backoff<<min(tried-patience, 16), longest)
	until := w.claim.ReadyAt.Add(pause)
	if latest := tries[pod.Shape]; latest.After(w.claim.ReadyAt) {
		until = latest.Add(pause)
	}
	if !d.Turn.Now.Before(until) {
		return nil
	}
	blocker := &model.Blocker{
		Reason: model.NewNodesNotTaken, Object: w.claim.Object(),
		Detail: fmt.Sprintf("the last %d nodes that were bought for the pod did not take it; no more before %s", tried, pace.TimeOfDay(until)),
		Remedy: "compare the new nodes' taints, labels and allocatable with what the pod needs",
	}
	if w.pod.Unschedulable != "" {
		blocker.Detail += "; the scheduler says: " + w.pod.Unschedulable
	}
	return blocker
}

// PoolsChanged takes the brake off, as the change may be the cure.
func (d *Demand) PoolsChanged() {
	for _, w := range d.waiting {
		w.misses = 0
	}
	clear(d.unserved)
}

// forgetGone lets go of the pods that wait no more, and keeps the count of those that went away without a node.
func (d *Demand) forgetGone() {
	for name, w := range d.waiting {
		if w.seen == d.views {
			continue
		}
		delete(d.waiting, name)
		if w.pod == nil || w.claim == nil || w.pod.Shape.Owner == "" {
			continue
		}
		workload := w.pod.Shape.Workload()
		spurned := w.misses > 0 || w.overruled || w.claim.NodeReady() && !Suits(w.claim.Node, w.pod)
		switch {
		case !spurned && d.unserved[workload] == nil:
		case d.runs(w.pod):
			delete(d.unserved, workload)
		case spurned:
			d.unserved[workload] = w
			w.gone = d.Turn.Now
		}
	}
	maps.DeleteFunc(d.unserved, func(_ string, w *waitingPod) bool { return d.Turn.Past(w.gone, d.Turn.Timers.BackoffMax) })
}

func (d *Demand) runs(pod *model.Pod) bool {
	same := func(other *model.Pod) bool { return other.UID == pod.UID }
	return slices.ContainsFunc(d.Fleet.View().Nodes, func(n *model.Node) bool { return slices.ContainsFunc(n.Pods, same) })
}

// successor returns the record of a pod that is new. One that asks for something else than its predecessor may well fit.
func (d *Demand) successor(pod *model.Pod) *waitingPod {
	before := d.unserved[pod.Shape.Workload()]
	if before == nil || before.claim.Coming() || !reflect.DeepEqual(before.pod.Shape, pod.Shape) {
		return &waitingPod{}
	}
	return &waitingPod{claim: before.claim, misses: before.misses}
}

// missed reports whether a machine became a ready node, and did not take a pod for which it had room.
func (d *Demand) missed(c *store.Claim, pod *model.Pod) bool {
	return (!c.ReadyAt.IsZero() || c.NodeReady()) && !d.crowded(c.Node, pod)
}

// crowded reports whether other work took the room that the node had for the pod, which is no
// fault of the node's. Expendable pods are no excuse for a pod that would preempt them.
func (d *Demand) crowded(n *model.Node, pod *model.Pod) bool {
	if n == nil || !Suits(n, pod) {
		return false
	}
	stays := func(p *model.Pod) bool {
		return pod.Shape.NeverPreempts || p.Shape.Priority >= min(pod.Shape.Priority, d.Settings.ExpendableBelow)
	}
	all := requestsOn(n, stays)
	for name, amount := range pod.Shape.RequestsOn(&n.Machine) {
		if all[name]+amount > n.Allocatable.Supply(name) {
			return true
		}
	}
	return int64(len(n.Pods)) >= n.Allocatable.Supply(model.Pods) || !fit.HasFreeDevicesFor(&n.Machine, pod.Shape)
}

func requestsOn(n *model.Node, counts func(*model.Pod) bool) model.Resources {
	total := model.Resources{}
	for _, p := range n.Pods {
		if counts(p) {
			total.Add(p.Shape.Requests, 1)
		}
	}
	return total
}
