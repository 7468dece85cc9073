package demand

import (
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// patience is how many ready nodes may fail to take a pod before Neap stops buying for it.
const patience = 3

// NominateWaiting returns waiting pods with what is remembered of them: the machine that each is
// planned for, or why nothing may be bought for it. It changes neither the slice nor a pod.
func (d *Demand) NominateWaiting(pods []*model.Pod) []*model.Pod {
	out := slices.Clone(pods)
	for i, pod := range pods {
		w := d.waiting[pod.Name]
		if w == nil || pod.Refused != nil {
			continue
		}
		nominated := pod.Nominated
		refused := d.Backoffs.Gang(pod.Shape.Gang)
		lastChance := w.misses >= patience-1
		switch c := w.claim; {
		case c == nil:
		case c.Coming():
			nominated = d.Fleet.Show(c).Name
		case c.ReadyAt.IsZero():
		case !lastChance && nominated == "" && !d.Turn.Past(c.ReadyAt, d.Turn.Timers.Settle):
			// The scheduler may still be placing pods that were not steered.
			nominated = c.Status.Node
		case lastChance && !crowded(c.Node, pod):
			if brake := d.brake(w); brake != nil {
				refused = brake
			}
		}
		if nominated != pod.Nominated || refused != nil {
			out[i] = new(*pod)
			out[i].Nominated = nominated
			out[i].Refused = refused
		}
	}
	return out
}

// brake says why nothing is bought for a pod that node after node has not taken, or returns nil once the pause is over.
func (d *Demand) brake(w *waitingPod) *model.Blocker {
	pause := min(d.Turn.Timers.Backoff<<min(w.misses-(patience-1), 16), d.Turn.Timers.BackoffMax)
	until := w.claim.ReadyAt.Add(pause)
	if !d.Turn.Now.Before(until) {
		return nil
	}
	return &model.Blocker{
		Reason: model.NewNodesNotTaken, Object: w.claim.Object(),
		Detail: fmt.Sprintf("is the last of %d nodes in a row that were bought for the pod and did not take it; no more before %s", w.misses+1, until.UTC().Format(time.TimeOnly+" MST")),
		Remedy: "compare the new nodes' taints, labels and allocatable with what the pod needs",
	}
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
	if n == nil {
		return false
	}
	daemons := model.Resources{}
	all := model.Resources{}
	for _, p := range n.Pods {
		all.Add(p.Shape.Requests, 1)
		if p.Shape.Daemon {
			daemons.Add(p.Shape.Requests, 1)
		}
	}
	full := int64(len(n.Pods)) >= n.Allocatable.Supply(model.Pods)
	for name, amount := range pod.Shape.Requests {
		supply := n.Allocatable.Supply(name)
		if daemons[name]+amount > supply {
			return false
		}
		full = full || all[name]+amount > supply
	}
	return full
}
