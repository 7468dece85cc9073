package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// reopen takes back the closing nodes that waiting work can use, or whose pods would lose their new room to it.
func (p *planner) reopen(d *demand) {
	var closing, reopened []*fit.Node
	for _, n := range p.state.Nodes() {
		if node := n.Source; node.State == model.Closing && node.Due == "" && (node.Going == "" || node.Going.SavesMoney()) {
			closing = append(closing, n)
		}
	}
	if len(closing) == 0 || len(d.units) == 0 {
		return
	}
	moves := func(n *fit.Node) bool {
		return p.state.Try(func() bool { return len(p.placeExisting(p.vacate(n))) == 0 })
	}
	// A node whose pods have no room anyway is not the waiting work's doing.
	stuck := map[*fit.Node]bool{}
	p.state.Try(func() bool {
		for _, n := range closing {
			stuck[n] = !moves(n)
		}
		return false
	})
	p.state.Try(func() bool {
		left := p.placeExisting(podsOf(d.units))
		for _, n := range closing {
			wanted := len(left) > 0 && p.state.Try(func() bool {
				p.state.SetClosed(n, false)
				before := len(left)
				left = p.placeExisting(left)
				return len(left) < before
			})
			if wanted || !stuck[n] && !moves(n) {
				reopened = append(reopened, n)
			}
		}
		return false
	})
	for _, n := range reopened {
		p.state.SetClosed(n, false)
		p.plan.Reopen = append(p.plan.Reopen, n.Name)
	}
}

// reopenIdle takes back the nodes that were closed to let their jobs run out, where waiting work would
// make good use of them, or can have no other.
func (p *planner) reopenIdle(d *demand) {
	closed := slices.DeleteFunc(slices.Clone(p.state.Nodes()), func(n *fit.Node) bool {
		return n.Source.State != model.Ready || n.Source.Mark != model.Closed || n.Source.Due != ""
	})
	if len(closed) == 0 || len(d.units) == 0 {
		return
	}
	var reopened []*fit.Node
	p.state.Try(func() bool {
		left := p.placeExisting(podsOf(d.units))
		for _, n := range closed {
			wanted := len(left) > 0 && p.state.Try(func() bool {
				p.state.SetClosed(n, false)
				rest := p.placeExisting(left)
				if len(rest) == len(left) || !p.earnsItsPrice(n) {
					return false
				}
				left = rest
				return true
			})
			if wanted {
				reopened = append(reopened, n)
			}
		}
		return false
	})
	for _, n := range reopened {
		p.state.SetClosed(n, false)
		p.plan.Reopen = append(p.plan.Reopen, n.Name)
	}
}

// earnsItsPrice reports whether a node is no longer idle, if its new pods count as the machine that they would need otherwise.
// A job is always welcome: the node is paid for until its present jobs end, and nothing says that those will end first.
func (p *planner) earnsItsPrice(n *fit.Node) bool {
	var running, arriving, ownMachine float64
	for _, r := range n.Residents {
		switch {
		case !p.snap.KeepsNode(r.Pod):
		case r.Arrival == 0:
			running += p.share(p.state.Settled(r))
		case r.Pod.Shape.Finite(), p.nearestMiss(r.Class).hurdle != cleared:
			return true
		default:
			arriving += p.share(r.Class)
			ownMachine = max(ownMachine, p.alone(burden{class: r.Class}))
		}
	}
	return running+max(arriving, ownMachine) >= idle*n.Price
}
