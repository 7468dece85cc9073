package sim

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// searchBudget bounds the search in couldFit, in nodes tried.
const searchBudget = 200_000

// couldFit is false only if the node's work certainly has no room on the other ready nodes. It
// searches all assignments, by resources, labels and taints, and counts as free the room of pods
// that are terminating or could be preempted. Against a view that lags unseen it proves nothing.
func (c *removalCheck) couldFit(from *node) bool {
	work := slices.DeleteFunc(from.work(), func(p *pod) bool { return expendable(p.workload) || p.surged })
	if len(work) == 0 || c.faults.viewLag() > 0 {
		return true
	}
	slices.SortStableFunc(work, func(a, b *pod) int { return cmp.Compare(b.workload.requests[0], a.workload.requests[0]) })
	width := len(c.cluster.resources)
	used := make(amounts, 0, width*len(c.cluster.nodes))
	for _, n := range c.cluster.nodes {
		used = append(used, n.used...)
		used[len(used)-width:].add(n.yielding, -1)
	}
	budget := searchBudget
	var place func(i, first int) bool
	place = func(i, first int) bool {
		if i == len(work) {
			return true
		}
		load := work[i].workload
		// Twins are placed in the order of the nodes, which loses no assignment.
		if i == 0 || work[i-1].workload != load {
			first = 0
		}
		for j := first; j < len(c.cluster.nodes); j++ {
			budget--
			if budget < 0 {
				return true
			}
			n := c.cluster.nodes[j]
			taken := used[j*width : (j+1)*width]
			if !n.ready || n.mark == model.Closed || !n.admits(load) || !n.holds(load.requests, taken) {
				continue
			}
			taken.add(load.requests, 1)
			if place(i+1, j) {
				return true
			}
			taken.add(load.requests, -1)
		}
		return false
	}
	return place(0, 0)
}
