package place

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Compute returns the dimension of processor time: CPU, or MHz where work is measured so.
// The state gains that dimension only when it is first asked for.
func (p *Placer) Compute() int {
	if p.compute < 0 {
		p.compute = fit.CPU
		if slices.ContainsFunc(p.snap.Nodes, func(n *model.Node) bool { return n.Allocatable[model.MHz] > 0 }) {
			p.compute = p.state.Dim(model.MHz)
		}
	}
	return p.compute
}

// scale holds only for its machine, as the index of a node that a trial has added is used again.
type scale struct {
	machine         *model.Machine
	compute, memory float64
}

// free is the share of a node's compute, and of its memory, that would be free with so many more pods.
func (p *Placer) free(c *fit.Class, n *fit.Node, pods int64) (compute, memory float64) {
	dim := p.Compute()
	for n.Index >= len(p.scales) {
		p.scales = append(p.scales, scale{})
	}
	s := &p.scales[n.Index]
	if s.machine != n.Machine {
		inverse := func(of int) float64 { return 1 / float64(max(n.Allocatable[p.state.Resources()[of]], 1)) }
		*s = scale{n.Machine, inverse(dim), inverse(fit.Memory)}
	}
	return float64(n.Free[dim]-pods*c.Demand(dim)) * s.compute, float64(n.Free[fit.Memory]-pods*c.Request[fit.Memory]) * s.memory
}

// slack is how much of a node's compute and memory would be free with so many more pods, from 0 to 2.
func (p *Placer) slack(c *fit.Class, n *fit.Node, pods int64) float64 {
	compute, memory := p.free(c, n, pods)
	return compute + memory
}
