package fit

import "github.com/neap/neap/internal/model"

// A reserved core takes as many MHz as its machine's cores have. A class's Request counts them at the
// lowest rate of any machine, so that it is never too much, and a faster machine adds a surcharge.

// slowestCore returns the lowest rate of any node or offering, or 0 if none has one.
func slowestCore(snap *model.Snapshot) (coreMHz int64) {
	consider := func(m *model.Machine) {
		if m.CoreMHz > 0 && (coreMHz == 0 || m.CoreMHz < coreMHz) {
			coreMHz = m.CoreMHz
		}
	}
	for _, n := range snap.Nodes {
		consider(&n.Machine)
	}
	for _, o := range snap.Offerings {
		consider(&o.Machine)
	}
	return coreMHz
}

// chargeCores sets the MHz of a new base class that reserves cores.
func (c *Class) chargeCores(set *nodeSet) {
	c.mhzDim = set.dim(model.MHz)
	if c.mhzDim < len(c.Request) {
		c.Request[c.mhzDim] = c.Shape.MHzOn(&model.Machine{CoreMHz: set.slowestCore})
	}
}

// Surcharge returns the MHz that a pod takes of a machine beyond the class's Request.
func (c *Class) Surcharge(m *model.Machine) int64 {
	if c.Shape.CorePhases == nil {
		return 0
	}
	return c.Shape.MHzOn(m) - c.Demand(c.base.mhzDim)
}

// CoreSurcharge returns the most that each reserved core adds to Surcharge on a machine.
func (s *State) CoreSurcharge(m *model.Machine) int64 { return max(0, m.CoreMHz-s.nodes.slowestCore) }
