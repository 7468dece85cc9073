package place

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Pod is a pod that needs a node, and the class as which it is placed.
type Pod struct {
	*model.Pod
	Class *fit.Class
}

// Placer finds room for pods on the nodes that a state has already. Its changes are the state's, so a trial undoes them.
type Placer struct {
	snap  *model.Snapshot
	state *fit.State
	// preemptible says that some node of the snapshot runs an expendable pod.
	preemptible bool
	gauge       gauge
	// receivers are those of the snapshot's nodes that Tightly may use, best first. admitting has them by filter, once asked for.
	receivers []*fit.Node
	admitting map[*fit.Filter][]*fit.Node
	// unmarked are those of the snapshot's nodes that may be beyond steering, once asked for.
	unmarked []*fit.Node
	searches int
}

// New returns the placer of a state that was compiled from the snapshot.
func New(snap *model.Snapshot, state *fit.State) *Placer {
	p := &Placer{snap: snap, state: state, gauge: gauge{snap: snap, state: state, compute: -1}}
	p.preemptible = slices.ContainsFunc(state.Classes(), func(c *fit.Class) bool { return snap.Expendable(c.Shape) })
	p.SetReceivers(state.Nodes()[:len(snap.Nodes)])
	return p
}

// Compute returns the dimension of processor time: CPU, or MHz where work is measured so.
// The state gains that dimension only when it is first asked for.
func (p *Placer) Compute() int { return p.gauge.computeDim() }

// Searches counts the searches for a node that Tightly, Onto and the forecast have made. It measures effort.
func (p *Placer) Searches() int { return p.searches }

// Classify pairs pods with the classes as which they are placed now.
func (p *Placer) Classify(pods []*model.Pod) []Pod {
	classified := make([]Pod, len(pods))
	for i, pod := range pods {
		classified[i] = Pod{pod, p.state.ClassOf(pod)}
	}
	return classified
}

// Lift takes pods off their nodes, so that they can be placed again as the same classes.
func (p *Placer) Lift(residents []*fit.Resident) []Pod {
	pods := make([]Pod, len(residents))
	for i, r := range residents {
		p.state.Remove(r)
		pods[i] = Pod{r.Pod, r.Class}
	}
	return pods
}

// Unwrap returns pods without their classes.
func Unwrap(pods []Pod) []*model.Pod {
	plain := make([]*model.Pod, len(pods))
	for i, pod := range pods {
		plain[i] = pod.Pod
	}
	return plain
}

// put places a pod on a node if it may run there, and reports whether it did.
func (p *Placer) put(pod Pod, n *fit.Node) bool {
	if !p.state.Fits(pod.Class, n) {
		return false
	}
	p.add(pod, n)
	return true
}

// add is the step in which every strategy ends. The pod must fit.
func (p *Placer) add(pod Pod, n *fit.Node) {
	p.state.Spreads.NotePlacement(pod.Class, n)
	p.state.Add(pod.Pod, n)
}

// greedy puts each pod in turn on the node that choose returns for it, and returns the pods for which that is nil.
// A pod that waits on others gets another turn. With giveUp, it returns only the first pod that can have no room.
func (p *Placer) greedy(pods []Pod, choose func(*fit.Class) *fit.Node, giveUp bool) []Pod {
	var left []Pod
	for {
		var waiting []Pod
		// Until a pod has been placed, a class that was refused would be refused again.
		var refused *fit.Class
		progress := false
		for _, pod := range pods {
			var n *fit.Node
			if pod.Class != refused {
				p.searches++
				n = choose(pod.Class)
			}
			switch {
			case n != nil:
				p.add(pod, n)
				refused = nil
				progress = progress || len(waiting) > 0
			case giveUp && !p.mayYetFit(pod.Class):
				return []Pod{pod}
			case pod.Class.DependsOnPods():
				waiting = append(waiting, pod)
				refused = pod.Class
			default:
				left = append(left, pod)
				refused = pod.Class
			}
		}
		if !progress {
			return append(left, waiting...)
		}
		pods = waiting
	}
}

// mayYetFit reports whether some node refuses the class only for where other pods are.
func (p *Placer) mayYetFit(c *fit.Class) bool {
	if !c.DependsOnPods() {
		return false
	}
	for n := range p.state.WithRoom(c, 0) {
		if p.state.FitsNode(c, n) {
			return true
		}
	}
	return false
}

// HasRoom reports whether a pod of the class may run on some node, from index from on.
func (p *Placer) HasRoom(c *fit.Class, from int) bool {
	for n := range p.state.WithRoom(c, from) {
		if p.state.Fits(c, n) {
			return true
		}
	}
	return false
}
