package demand

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// patience is how many ready nodes may fail to take a pod before Neap stops buying for it.
const patience = 3

// NominateWaiting returns waiting pods with what is remembered of them: the machine that each is planned
// for, that it needs a new one, or why nothing may be bought for it. It changes neither the slice nor a pod.
func (d *Demand) NominateWaiting(pods []*model.Pod) []*model.Pod {
	out := slices.Clone(pods)
	newOnly := newNodesOnly{}
	for i, pod := range pods {
		w := d.waiting[pod.Name]
		if w == nil || pod.Refused != nil {
			continue
		}
		shown := *pod
		shown.Refused = d.Backoffs.Gang(pod.Shape.Gang)
		hopeful := w.claim != nil && d.followClaim(w, &shown)
		if w.overruled && !hopeful {
			shown.Shape = newOnly.of(pod.Shape)
		}
		if shown != *pod {
			out[i] = new(shown)
		}
	}
	return out
}

// followClaim adds to a pod what follows from the latest machine that it was planned for. It reports
// whether that has only just become a node, on which the scheduler may yet put the pod.
func (d *Demand) followClaim(w *waitingPod, pod *model.Pod) (hopeful bool) {
	c := w.claim
	if c.Coming() && (!c.NodeReady() || Suits(d.Fleet.Show(c), pod)) {
		pod.Nominated = d.Fleet.Show(c).Name
		return false
	}
	opened := c.ReadyAt
	if c.Coming() {
		opened = d.Turn.Now
	}
	if opened.IsZero() {
		return false
	}
	lastTry := w.misses+1 >= patience && !crowded(c.Node, pod)
	settled := opened.Add(d.Turn.Timers.Settle)
	switch {
	case d.Turn.Now.Before(settled):
		if !c.Coming() && pod.Nominated == "" {
			pod.Nominated = c.Status.Node
		}
		// What keeps the pod off may be passing, as a start-up taint that nobody has declared is.
		if unsuited := c.Node != nil && !Suits(c.Node, pod); (unsuited || lastTry) && pod.NotBefore.Before(settled) {
			pod.NotBefore = settled
		}
		return true
	case lastTry:
		pod.Refused = cmp.Or(d.brake(w), pod.Refused)
	}
	return false
}

// brake says why nothing is bought for a pod that node after node has not taken, or returns nil once the pause is over.
func (d *Demand) brake(w *waitingPod) *model.Blocker {
	tried := w.misses + 1
	longest := d.Turn.Timers.BackoffMax
	if w.overruled {
		// The nodes were sound, so the next is likely to be bought in vain too.
		longest = d.Turn.Timers.LongestVainPause()
	}
	pause := min(d.Turn.Timers.Backoff<<min(tried-patience, 16), longest)
	until := w.claim.ReadyAt.Add(pause)
	if !d.Turn.Now.Before(until) {
		return nil
	}
	blocker := &model.Blocker{
		Reason: model.NewNodesNotTaken, Object: w.claim.Object(),
		Detail: fmt.Sprintf("is the last of %d nodes in a row that were bought for the pod and did not take it; no more before %s", tried, until.UTC().Format(time.TimeOnly+" MST")),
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
}

// Suits reports whether a node has turned out such that a pod could run on it, if it had only its daemons.
func Suits(n *model.Node, pod *model.Pod) bool {
	daemons := requestsOn(n, func(p *model.Pod) bool { return p.Shape.Daemon })
	for name, amount := range pod.Shape.Requests {
		if amount > 0 && daemons[name]+amount > n.Allocatable.Supply(name) {
			return false
		}
	}
	return fit.BrokenRule(pod.Shape, &n.Machine) == nil && fit.Untolerated(pod.Shape, &n.Machine) == nil
}

// NominateLeaving does the same for the pods of nodes on their way out, and forgets the destinations of all other pods.
func (d *Demand) NominateLeaving(nodes []*model.Node) []*model.Node {
	if len(d.destinations) == 0 {
		return nodes
	}
	nodes = slices.Clone(nodes)
	kept := map[string]*store.Claim{}
	for i, n := range nodes {
		if n.State != model.Closing && n.State != model.Leaving {
			continue
		}
		nodes[i] = new(*n)
		nodes[i].Pods = slices.Clone(n.Pods)
		for j, pod := range n.Pods {
			if c := d.destinations[pod.Name]; c != nil && (c.Coming() || c.Is(v1alpha1.Ready)) {
				kept[pod.Name] = c
				nodes[i].Pods[j] = new(*pod)
				nodes[i].Pods[j].Nominated = d.Fleet.Show(c).Name
			}
		}
	}
	d.destinations = kept
	return nodes
}

// missed reports whether a machine became a ready node, and did not take a pod for which it had room.
func missed(c *store.Claim, pod *model.Pod) bool {
	return (!c.ReadyAt.IsZero() || c.NodeReady()) && !crowded(c.Node, pod)
}

// crowded reports whether other work took the room that the node had for the pod, which is no
// fault of the node's.
func crowded(n *model.Node, pod *model.Pod) bool {
	if n == nil || !Suits(n, pod) {
		return false
	}
	all := requestsOn(n, func(*model.Pod) bool { return true })
	for name, amount := range pod.Shape.Requests {
		if all[name]+amount > n.Allocatable.Supply(name) {
			return true
		}
	}
	return int64(len(n.Pods)) >= n.Allocatable.Supply(model.Pods)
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
