package consolidate

import (
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
	"github.com/neap/neap/internal/plan/supply"
)

// refusals explains the moves that are not made. To find the cause it may try others, which it undoes.
type refusals struct {
	draft     *draft.Draft
	state     *fit.State
	explainer *explain.Explainer
	mover     *mover
}

// whyNot explains a move that is not sound.
func (rf *refusals) whyNot(c *candidate, m *move) []model.Blocker {
	node := "node/" + c.Name
	switch {
	case len(m.blockers) > 0:
		return m.blockers
	case m.harm != nil:
		return []model.Blocker{*m.harm}
	case m.upsets:
		return []model.Blocker{{Reason: model.ReceivesPods, Object: node, Detail: "is needed for the spread, affinity or gang of a planned pod"}}
	case m.demotes && len(m.left) == 0:
		return []model.Blocker{{
			Reason: model.NoPlaceToMovePods, Object: "nodepool/" + c.Pool,
			Detail: "prefers this node to its cheaper replacement, by pool weight, by group priority, or because it is reserved",
			Remedy: "give pools the same weight, and groups the same priority, to let them compete on price",
		}}
	case len(m.left) == 0:
		return []model.Blocker{notWorthIt(c, m)}
	}
	pod := m.left[0]
	if pod.Refused != nil {
		return []model.Blocker{*pod.Refused}
	}
	if rf.draft.Placeholder(pod) {
		return []model.Blocker{{
			Reason: model.ForHeadroom, Object: "nodepool/" + c.Pool, Detail: "keeps room free here that no other node has",
			Remedy: "lower the pool's headroom, or wait for booked capacity to lapse",
		}}
	}
	if harm := rf.harmAvoided(m); harm != nil {
		return []model.Blocker{*harm}
	}
	if slices.Contains(rf.mover.surgedApart(c), pod) {
		return []model.Blocker{{
			Reason: model.NoPlaceToMovePods, Object: "pod/" + pod.Name,
			Detail: "is to be surged, and no place was found for a second pod that its spread and anti-affinity allow beside the first",
			Remedy: "loosen those rules, let a pool buy in another zone, or switch drain.surgeSingleReplicas off",
		}}
	}
	if harm := rf.harmOfReplacing(m); harm != nil {
		return []model.Blocker{*harm}
	}
	swap := rf.cheaperSwap(c)
	if swap != nil && !swap.pays() {
		return []model.Blocker{notWorthIt(c, swap)}
	}
	b := model.Blocker{
		Reason: model.NoPlaceToMovePods, Object: "pod/" + pod.Name, Detail: "fits on no other node",
		Remedy: "lower its requests, loosen its rules, or let a pool buy a machine that suits it",
	}
	if len(m.left) > 1 {
		b.Detail = "is one of " + model.Counted(len(m.left), "pod") + " that fit on no other node"
	}
	if len(m.crowded) == 0 {
		b.Detail = "would find no room if the scheduler placed the node's pods as it usually does"
	}
	if m.scope == intoFreeRoom {
		b.Detail += ", and the node is too well used for a replacement to repay the evictions"
		return []model.Blocker{b}
	}
	if c.reason.SavesMoney() {
		if swap != nil {
			if cause := rf.explainer.Pool(c.pool.Pool, pod); cause.Reason == model.LimitReached {
				b.Detail += ", and a limit stands in the way of a cheaper machine"
				return []model.Blocker{b, cause}
			}
		}
		b.Detail += ", and no replacement was found that is cheaper by enough"
		return []model.Blocker{b}
	}
	b.Detail += fmt.Sprintf(", and no replacement can be bought for this %s node", c.reason)
	return append([]model.Blocker{b}, rf.explainer.Pools(pod)...)
}

// harmAvoided explains a move that found no room: it returns the harm that the move would have
// done, if it could have been made but for Neap's own rules.
func (rf *refusals) harmAvoided(failed *move) (harm *model.Blocker) {
	if !slices.ContainsFunc(failed.left, func(pod *model.Pod) bool {
		return rf.state.Moves.RisksHiddenHarm(rf.state.ClassOf(pod)) || rf.state.ClassOf(pod).HasMoveRules()
	}) {
		return nil
	}
	rf.state.WhatIf(func() {
		m := rf.mover.newMove(failed.nodes, intoFreeRoom)
		var placed []*fit.Resident
		rf.state.AsScheduler(func() { placed = rf.state.Arrivals(func() { rf.mover.placePods(m, rf.mover.clear(m)) }) })
		if len(m.crowded) == 0 {
			rf.mover.harm.judge(m, placed)
			harm = m.harm
		}
	})
	return harm
}

// harmOfReplacing explains a move for which nothing was bought: it returns the harm that a replacement
// would have done, if one would have repaid the move but for the pods' soft rules about their machine.
func (rf *refusals) harmOfReplacing(failed *move) (harm *model.Blocker) {
	if failed.scope == intoFreeRoom || !slices.ContainsFunc(failed.left, func(pod *model.Pod) bool {
		c := rf.state.ClassOf(pod)
		eligible := rf.draft.Catalog().Eligible
		return eligible.For(c) != eligible.Keeping(c, 0)
	}) {
		return nil
	}
	// An explanation must not cost the search any of its effort.
	effort := rf.mover.effort
	rf.mover.with(fit.Diagnostic, func() { harm = rf.mover.evaluate(failed.nodes).harm })
	rf.mover.effort = effort
	return harm
}

// cheaperSwap returns, untried, the move of all a node's pods to the cheapest other machine of its zone, if that costs less.
func (rf *refusals) cheaperSwap(c *candidate) *move {
	if !c.reason.SavesMoney() || c.pods == 0 {
		return nil
	}
	catalog := rf.draft.Catalog()
	load := make([]int64, catalog.Dims)
	var sets []supply.ProfileSet
	for _, r := range c.Residents {
		if rf.draft.NeedsHome(r.Pod) {
			class := rf.state.ClassOf(r.Pod)
			supply.AddLoad(load, class)
			sets = append(sets, catalog.Eligible.For(class))
		}
	}
	for _, o := range catalog.OnSale.Offers {
		if o.Price >= c.Price {
			break
		}
		if o.Holds(load) && o.Pool == c.Pool && o.Zone == c.Zone && o.Profile.InAll(sets) {
			m := rf.mover.newMove([]*candidate{c}, withReplacements)
			m.bought = []*draft.Launch{{Node: &fit.Node{Machine: &o.Machine}}}
			return m
		}
	}
	return nil
}

// notWorthIt explains a move that could be made, and does not pay.
func notWorthIt(c *candidate, m *move) model.Blocker {
	lasting := *m
	lasting.reserved = 0
	if lasting.pays() {
		return model.Blocker{
			Reason: model.RoomInDemand, Object: "nodepool/" + c.Pool, Remedy: "wait",
			Detail: "has demand that falls and comes back, and will probably need the node's room again soon",
		}
	}
	return model.Blocker{
		Reason: model.NotWorthDisruption, Object: "node/" + c.Name, Remedy: "lower the pods' priority or deletion cost",
		Detail: fmt.Sprintf("would save %.4f an hour for about %d minutes, which does not repay the %.4f that moving its %s is taken to cost",
			m.saving(), m.lasts/time.Minute, m.cost(), model.Counted(c.pods, "pod")),
	}
}
