package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// buyAhead enlarges one new machine of each pool whose demand keeps rising. Pods that come one by one would otherwise
// each get a small machine, with daemons and scraps of its own, and only evictions could mend that.
func (p *planner) buyAhead() {
	if len(p.unmet) > 0 {
		return
	}
	for _, pool := range p.snap.Pools {
		rise := p.snap.History.Outlooks[pool.Name].Rise
		if len(rise) == 0 {
			continue
		}
		for _, l := range slices.Backward(p.launches) {
			if l.node.Pool == pool.Name && !l.node.Removed && !l.offer.allOrNone() && slices.ContainsFunc(l.node.Residents, p.lastingWork) {
				p.enlarge(l, rise)
				break
			}
		}
	}
}

// lastingWork reports whether a pod is a service for which the plan buys.
func (p *planner) lastingWork(r *fit.Resident) bool {
	return r.Arrival > 0 && !p.placeholder(r.Pod) && !r.Pod.Shape.Finite() && r.Pod.Shape.Gang == ""
}

// enlarge trades a launch for the cheapest that no rule tells apart from it, and that has room for a rise too, or for much of it.
func (p *planner) enlarge(l *launch, rise model.Resources) {
	const smallestPart = 64
	sh := p.shop()
	old := l.offer
	planned := slices.DeleteFunc(slices.Clone(l.node.Residents), func(r *fit.Resident) bool { return r.Arrival == 0 })
	for part := int64(1); part <= smallestPart; part *= 2 {
		load := sh.loadOf(l.node)
		for dim := range load {
			// A machine without some resource is not traded for one that has it.
			if load[dim] > 0 {
				load[dim] += rise[p.state.Resources()[dim]] / part
			}
		}
		if old.holds(load) || p.state.Try(func() bool {
			p.cancel(l)
			o := p.choose(sh.tierOf(old).from(old.Price), order{load: load, admits: func(o *offer) bool {
				return o.profile == old.profile && o.CapacityType == old.CapacityType && !o.needsNewGroup() && !o.overfills() && !o.crowdsSpot()
			}})
			if o == nil {
				return false
			}
			n := p.open(o).node
			for _, r := range planned {
				p.state.Add(r.Pod, n)
			}
			return true
		}) {
			return
		}
	}
}
