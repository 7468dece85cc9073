package grow

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/supply"
)

// reopenClosing takes back the closing nodes that waiting work can use, or whose pods would lose their new room to it.
func (g *Grower) reopenClosing(d *demand) {
	var closing, reopened []*fit.Node
	for _, n := range g.state.Nodes() {
		if node := n.Source; node.State == model.Closing && node.Due == "" && (node.Going == "" || node.Going.SavesMoney()) {
			closing = append(closing, n)
		}
	}
	if len(closing) == 0 || len(d.units) == 0 {
		return
	}
	moves := func(n *fit.Node) bool {
		return g.state.Try(func() bool { return len(g.placer.Waiting(g.vacate(n))) == 0 })
	}
	// A node whose pods have no room anyway is not the waiting work's doing.
	stuck := map[*fit.Node]bool{}
	g.state.WhatIf(func() {
		for _, n := range closing {
			stuck[n] = !moves(n)
		}
	})
	g.state.WhatIf(func() {
		left := g.placer.Waiting(podsOf(d.units))
		for _, n := range closing {
			wanted := len(left) > 0 && g.state.Try(func() bool {
				g.state.SetClosed(n, false)
				before := len(left)
				left = g.placer.Waiting(left)
				return len(left) < before
			})
			needed := wanted || !stuck[n] && !moves(n)
			if needed {
				reopened = append(reopened, n)
			}
		}
	})
	g.reopen(reopened)
}

// reopenIdle takes back the nodes that were closed to let their jobs run out, where waiting work would make good use of them.
func (g *Grower) reopenIdle(d *demand) { g.reopen(g.idleFor(d.units, g.earnsItsPrice)) }

// reopenForUnmet takes back more of those, for the work that can have no other.
func (g *Grower) reopenForUnmet() {
	units := g.unmetUnits()
	// A gang is of no use in part, and has had its chance as a job.
	loose := slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u.gang != "" })
	if reopened := g.idleFor(loose, func(*fit.Node) bool { return true }); len(reopened) > 0 {
		g.reopen(reopened)
		g.unmet = g.serve(units)
	}
}

// idleFor returns the idle nodes that would take some of the work, and then pass a test.
func (g *Grower) idleFor(units []*unit, worthIt func(*fit.Node) bool) (wanted []*fit.Node) {
	if len(units) == 0 {
		return nil
	}
	closed := slices.DeleteFunc(slices.Clone(g.state.Nodes()), func(n *fit.Node) bool {
		return !n.Closed || n.Source == nil || n.Source.State != model.Ready || n.Source.Mark != model.Closed || n.Source.Due != ""
	})
	if len(closed) == 0 {
		return nil
	}
	g.state.WhatIf(func() {
		left := g.placer.Waiting(podsOf(units))
		for _, n := range closed {
			takes := len(left) > 0 && g.state.Try(func() bool {
				g.state.SetClosed(n, false)
				rest := g.placer.Waiting(left)
				if len(rest) == len(left) || !worthIt(n) {
					return false
				}
				left = rest
				return true
			})
			if takes {
				wanted = append(wanted, n)
			}
		}
	})
	return wanted
}

func (g *Grower) reopen(nodes []*fit.Node) {
	for _, n := range nodes {
		g.state.SetClosed(n, false)
		g.plan.Reopen = append(g.plan.Reopen, n.Name)
	}
}

// earnsItsPrice reports whether a node is no longer idle, if its new pods count as the machine that they would need otherwise.
// A job is always welcome: the node is paid for until its present jobs end, and nothing says that those will end first.
func (g *Grower) earnsItsPrice(n *fit.Node) bool {
	var running, arriving, ownMachine float64
	for _, r := range n.Residents {
		switch {
		case !g.snap.KeepsNode(r.Pod):
		case !r.Planned():
			running += g.draft.Catalog().Estimate.Share(g.state.Moves.ClassIfLost(r))
		case r.Pod.Shape.Finite():
			return true
		default:
			arriving += g.draft.Catalog().Estimate.Share(r.Class)
			ownMachine = max(ownMachine, g.draft.Catalog().Estimate.Alone(r.Class, 0))
		}
	}
	return running+max(arriving, ownMachine) >= supply.IdleShare*n.Price
}
