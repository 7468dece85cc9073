package protect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// slowRecovery is how long successors may take before no new drain is planned for their workload.
const slowRecovery = time.Minute

// Replicas counts the pods of one workload.
type Replicas struct {
	// Live counts all that are not terminating, Ready those that serve, and Waiting those with no node.
	Live, Ready, Waiting int
	// Doomed counts those that look ready, and are not counted as such.
	Doomed int
}

// Census has the replicas of each workload, by Shape.Workload. Daemons and bare pods are in none.
type Census map[string]*Replicas

// Count takes a census. Ready pods for which doomed is true count as Doomed; it may be nil.
func Count(cluster *model.Cluster, doomed func(*model.Pod, *model.Node) bool) Census {
	census := make(Census, 4*len(cluster.Nodes))
	var shape *model.Shape
	var replicas *Replicas
	count := func(pod *model.Pod, node *model.Node) {
		if !pod.IsWork() || pod.Shape.Owner == "" {
			return
		}
		// Pods are sorted by name, so those of one shape mostly follow each other.
		if pod.Shape != shape {
			shape = pod.Shape
			replicas = census.Of(shape.Workload())
		}
		replicas.Live++
		switch {
		case node == nil:
			replicas.Waiting++
		case !pod.Ready:
		case doomed != nil && doomed(pod, node):
			replicas.Doomed++
		default:
			replicas.Ready++
		}
	}
	for _, pod := range cluster.Pending {
		count(pod, nil)
	}
	for _, node := range cluster.Nodes {
		for _, pod := range node.Pods {
			count(pod, node)
		}
	}
	return census
}

// Of returns the replicas of a workload, which the caller may change.
func (c Census) Of(workload string) *Replicas {
	replicas := c[workload]
	if replicas == nil {
		replicas = &Replicas{}
		c[workload] = replicas
	}
	return replicas
}

func (g *Guard) replicasOf(pod *model.Pod) *Replicas {
	if g.census == nil {
		g.census = Count(&g.snap.Cluster, nil)
	}
	return g.census.Of(pod.Shape.Workload())
}

// Wave is how many ready replicas a workload with no budget may still lose: as many as it has said,
// or else a quarter and at least one, less those that it has lost already.
func (r Replicas) Wave(shape *model.Shape, short model.Shortfall) int {
	lost := max(0, short.Ready-r.Ready)
	return cmp.Or(shape.Guards.MaxParallel, max(1, max(r.Ready, short.Ready)/4)) - lost
}

// Outlives reports whether the workload still serves once that many ready replicas are gone. One
// with a single replica cannot, and is not held to it.
func (r Replicas) Outlives(evictions int, short model.Shortfall) bool {
	return r.Ready > evictions || max(r.Live, short.Replicas) < 2
}

// Availability lists the workloads for whose sake the drain of a node could not finish as things stand.
func (g *Guard) Availability(node *model.Node, rules *model.Disruption, reason model.Reason) []model.Blocker {
	var all []model.Blocker
	var seen []*model.Shape
	for _, pod := range node.Pods {
		if !g.snap.NeedsHome(pod) || pod.Shape.Owner == "" {
			continue
		}
		b, blocked := g.availability(pod, node, rules, reason)
		if blocked && !slices.Contains(seen, pod.Shape) {
			seen = append(seen, pod.Shape)
			all = append(all, b)
		}
	}
	return all
}

const narrow = "list the taints that it tolerates, so that " + model.TaintDraining + " is not among them"

// CouldReturn says why a pod that tolerates every taint is not evicted from a node that need not go.
func CouldReturn(pod *model.Pod) model.Blocker {
	return blocker(pod, model.ToleratesCordon, "tolerates every taint, so its successor could come straight back", narrow)
}

func (g *Guard) availability(pod *model.Pod, node *model.Node, rules *model.Disruption, reason model.Reason) (b model.Blocker, blocked bool) {
	returns := MayReturn(pod.Shape)
	if returns && reason.Optional() {
		return CouldReturn(pod), true
	}
	if !pod.Ready {
		return b, false
	}
	replicas := *g.replicasOf(pod)
	if g.snap.Destination {
		// By then the waiting replicas serve as well.
		replicas.Ready += replicas.Waiting
	}
	short := g.snap.History.Shortfalls[pod.Shape.Workload()]
	switch {
	case !replicas.Outlives(1, short):
		return LastReady(pod), true
	case !g.Covered(pod.Shape) && replicas.Wave(pod.Shape, short) < 1 && g.snap.Now.Sub(short.At) > slowRecovery:
		return Recovering(pod, replicas, short), true
	case !returns:
		return b, false
	case g.Surges(pod, rules):
		return blocker(pod, model.ToleratesCordon, "is to be surged and tolerates every taint, so its second pod could start on this very node", narrow), true
	}
	// None of these can wait for the successor of another.
	together := 0
	for _, other := range node.Pods {
		if other.Ready && other.IsWork() && other.Shape.Workload() == pod.Shape.Workload() {
			together++
		}
	}
	if replicas.Outlives(together, short) && (g.Covered(pod.Shape) || together <= replicas.Wave(pod.Shape, model.Shortfall{})) {
		return b, false
	}
	detail := fmt.Sprintf("tolerates every taint, and its workload cannot do without all %d replicas on this node at once", together)
	return blocker(pod, model.ToleratesCordon, detail, narrow), true
}

// LastReady says that a pod stays because its workload has no other that is ready.
func LastReady(pod *model.Pod) model.Blocker {
	return blocker(pod, model.LastReadyReplica, "is the last ready replica of "+pod.Shape.Workload(), "wait for the others to be ready, or find out why they are not")
}

// Starting says that a pod stays because it may be about to be the only ready replica of its workload.
func Starting(pod *model.Pod) model.Blocker {
	return blocker(pod, model.LastReadyReplica, "may be starting, and "+pod.Shape.Workload()+" has no ready replica", "wait")
}

// Recovering says that a pod stays until the successors of earlier ones are ready.
func Recovering(pod *model.Pod, replicas Replicas, short model.Shortfall) model.Blocker {
	detail := fmt.Sprintf("belongs to %s, which has %d ready of the %d that it had before its last evictions", pod.Shape.Workload(), replicas.Ready, short.Ready)
	return blocker(pod, model.AwaitingSuccessors, detail, "wait for its new pods to be ready, or find out why they are not")
}
