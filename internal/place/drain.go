package place

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// EvictGoing has the state apply Neap's own rules to the pods of nodes whose removal has been decided.
// Pods whose node was ordered to go keep only their consent, and those of a forced removal nothing.
func (p *Placer) EvictGoing(pods []*fit.Resident, usual fit.Strictness) {
	p.state.ApplyOwnRules()
	chosen := slices.DeleteFunc(slices.Clone(pods), func(r *fit.Resident) bool { return r.Node.Source.Going.Forced() })
	p.state.Moves.Evict(chosen, func(from *fit.Node) fit.Strictness {
		if p.stakesOn(from) == NoStakes {
			return fit.ConsentOnly
		}
		return usual
	})
}

// stakesOn returns those of a node whose removal has been decided.
func (p *Placer) stakesOn(n *fit.Node) Stakes {
	at := slices.IndexFunc(p.snap.Pools, func(pool *model.Pool) bool { return pool.Name == n.Pool })
	return StakesOf(n.Source.Going, at < 0 || protect.MustGo(p.snap, n.Source, p.snap.Pools[at], n.Source.Going))
}

// CheckRoom says what stands against placing the pods of some nodes, which have been taken out of the state, if the
// pods ahead come first. It names the pods that find no room, or else the harm that the room which there is would do.
// It takes out of the state the expendable pods that could be preempted.
func (p *Placer) CheckRoom(nodes []string, pods, ahead []Pod) []model.Blocker {
	forecast := p.Forecast()
	forecast.preemptAll(nodes)
	var left []Pod
	var harm *model.Blocker
	// A machine on its way looks emptier than it will be. The last check of a move has all those closed.
	final := !slices.ContainsFunc(p.state.Nodes(), func(n *fit.Node) bool { return n.Upcoming() && !n.Closed })
	for _, strategy := range []func([]Pod) []Pod{p.AsPlanned, forecast.Place} {
		p.state.WhatIf(func() {
			p.state.AsScheduler(func() { p.AsPlanned(ahead) })
			placed := p.state.Arrivals(func() { left = strategy(pods) })
			if len(left) == 0 {
				harm = p.state.Moves.Harm(placed, p.snap.KeepsNode)
			}
			if len(left) == 0 && harm == nil && final {
				harm = forecast.LeftToChance(placed, p.stakesOn, func() []*fit.Resident { return nil })
			}
		})
		if len(left) == 0 && harm == nil {
			return nil
		}
	}
	if harm != nil {
		return []model.Blocker{*harm}
	}
	blockers := make([]model.Blocker, len(left))
	for i, pod := range left {
		blockers[i] = noLongerFits(pod)
	}
	return blockers
}

func noLongerFits(pod Pod) model.Blocker {
	return model.Blocker{Reason: model.NoPlaceToMovePods, Object: "pod/" + pod.Name, Detail: "no longer fits on any other node"}
}
