package grow

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/draft"
)

// recoverNominations places pods that have lost their nominations on the empty nodes that were bought for them. The
// planner is deterministic: planning without those nodes buys them again, and shows what each was for.
// It reports whether that placed all the pods, and otherwise changes nothing.
func (g *Grower) recoverNominations(pods []*model.Pod) bool {
	return g.state.Try(func() bool {
		pods = g.placer.Nominated(pods)
		var empty []*fit.Node
		for _, n := range g.state.Nodes() {
			idle := !slices.ContainsFunc(n.Residents, func(r *fit.Resident) bool { return !r.Pod.Shape.Daemon })
			if idle && n.Source != nil && n.Pool != "" && !n.Closed && !n.Removed {
				empty = append(empty, n)
			}
		}
		if len(empty) == 0 || !roomInAll(g.state, pods) {
			return false
		}
		assignments := g.planWithout(empty, pods)
		return len(assignments) == len(pods) && len(g.placer.Assign(assignments)) == 0
	})
}

// planWithout returns where pods would go if some empty nodes were not there, with each machine that would
// be bought replaced by one of those. It returns nil if a machine has no like among them.
func (g *Grower) planWithout(empty []*fit.Node, pods []*model.Pod) (assignments []place.Assignment) {
	type kind struct {
		pool string
		model.Key
	}
	g.state.WhatIf(func() {
		spare := map[kind][]*fit.Node{}
		for _, n := range empty {
			k := kind{n.Pool, n.Key()}
			spare[k] = append(spare[k], n)
			g.state.RemoveNode(n)
		}
		var bought []*draft.Launch
		arrivals := g.state.Arrivals(func() { bought, _ = g.buyer.ForPods(pods, buy.Terms{UseRoom: true}) })
		twins := map[*fit.Node]*fit.Node{}
		for _, l := range bought {
			k := kind{l.Node.Pool, l.Node.Key()}
			i := slices.IndexFunc(spare[k], func(n *fit.Node) bool { return n.Labels.Include(l.Offer.Chosen) })
			if i < 0 {
				return
			}
			twins[l.Node] = spare[k][i]
			spare[k] = slices.Delete(spare[k], i, i+1)
		}
		for _, r := range arrivals {
			assignments = append(assignments, place.Assignment{Pod: place.Pod{Pod: r.Pod, Class: r.Class}, Node: cmp.Or(twins[r.Node], r.Node)})
		}
	})
	return assignments
}

// roomInAll reports whether the open nodes together have the resources that the pods ask for.
func roomInAll(state *fit.State, pods []*model.Pod) bool {
	free := make([]float64, len(state.Resources()))
	for _, n := range state.Nodes() {
		for dim := range free {
			if !n.Closed && !n.Removed {
				free[dim] += float64(max(n.Free[dim], 0))
			}
		}
	}
	for _, pod := range pods {
		for dim, amount := range state.Class(pod.Shape).Request {
			free[dim] -= float64(amount)
		}
	}
	return slices.Min(free) >= 0
}
