package place

import (
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// gauge measures the room on nodes, as shares of their compute and their memory.
type gauge struct {
	snap  *model.Snapshot
	state *fit.State
	// compute is negative until computeDim has been asked.
	compute int
	// scales holds, by node index, the inverse of each machine's compute and memory.
	scales []scale
}

func (g *gauge) computeDim() int {
	if g.compute < 0 {
		g.compute = fit.CPU
		if slices.ContainsFunc(g.snap.Nodes, func(n *model.Node) bool { return n.Allocatable[model.MHz] > 0 }) {
			g.compute = g.state.Dim(model.MHz)
		}
	}
	return g.compute
}

// scale holds only for its machine, as the index of a node that a trial has added is used again.
type scale struct {
	machine         *model.Machine
	compute, memory float64
}

// free is the share of a node's compute, and of its memory, that would be free with so many more pods.
func (g *gauge) free(c *fit.Class, n *fit.Node, pods int64) (compute, memory float64) {
	dim := g.computeDim()
	for n.Index >= len(g.scales) {
		g.scales = append(g.scales, scale{})
	}
	s := &g.scales[n.Index]
	if s.machine != n.Machine {
		inverse := func(of int) float64 { return 1 / float64(max(n.Allocatable[g.state.Resources()[of]], 1)) }
		*s = scale{n.Machine, inverse(dim), inverse(fit.Memory)}
	}
	demand := c.Demand(dim) + c.Surcharge(n.Machine)
	return float64(n.Free[dim]-pods*demand) * s.compute, float64(n.Free[fit.Memory]-pods*c.Request[fit.Memory]) * s.memory
}

// slack is how much of a node's compute and memory would be free with so many more pods, from 0 to 2.
func (g *gauge) slack(c *fit.Class, n *fit.Node, pods int64) float64 {
	compute, memory := g.free(c, n, pods)
	return compute + memory
}

// waste scores a node for a pod, lowest best. Above all it counts the room that would be stranded, because one
// of compute and memory is used up before the other.
func (g *gauge) waste(c *fit.Class, n *fit.Node) float64 {
	const slackWeight = 0.3
	computeBefore, memoryBefore := g.free(c, n, 0)
	compute, memory := g.free(c, n, 1)
	size := computeBefore - compute + memoryBefore - memory
	stranded := math.Abs(compute-memory) - math.Abs(computeBefore-memoryBefore)
	return stranded/max(size, 1e-9) + slackWeight*(compute+memory)
}
