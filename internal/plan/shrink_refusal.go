package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// whyNot explains a move that is not sound.
func (s *shrinker) whyNot(c *candidate, m *move) []model.Blocker {
	node := "node/" + c.Name
	switch {
	case len(m.blockers) > 0:
		return m.blockers
	case m.harm != nil:
		return []model.Blocker{*m.harm}
	case m.entangled:
		return []model.Blocker{{Reason: model.ReceivesPods, Object: node, Detail: "is needed for the spread, affinity or gang of a planned pod"}}
	case m.sinks && len(m.left) == 0:
		return []model.Blocker{{
			Reason: model.NoPlaceToMovePods, Object: "nodepool/" + c.Pool,
			Detail: "prefers this node to its cheaper replacement, by pool weight, by group priority, or because it is reserved",
			Remedy: "give pools the same weight, and groups the same priority, to let them compete on price",
		}}
	case len(m.left) == 0:
		return []model.Blocker{notWorthIt(c, m)}
	}
	pod := m.left[0]
	if s.placeholder(pod) {
		return []model.Blocker{{
			Reason: model.ForHeadroom, Object: "nodepool/" + c.Pool, Detail: "keeps room free here that no other node has",
			Remedy: "lower the pool's headroom, or wait for booked capacity to lapse",
		}}
	}
	if harm := s.harmAvoided(m); harm != nil {
		return []model.Blocker{*harm}
	}
	if harm := s.harmOfReplacing(m); harm != nil {
		return []model.Blocker{*harm}
	}
	swap := s.cheaperSwap(c)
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
			if miss := s.missIn(c.pool.Pool, s.state.ClassOf(pod)); miss.Reason == model.LimitReached {
				b.Detail += ", and a limit stands in the way of a cheaper machine"
				return []model.Blocker{b, miss.Blocker}
			}
		}
		b.Detail += ", and no replacement was found that is cheaper by enough"
		return []model.Blocker{b}
	}
	b.Detail += fmt.Sprintf(", and no replacement can be bought for this %s node", c.reason)
	return append([]model.Blocker{b}, s.ruleOut(pod)...)
}

// cheaperSwap returns, untried, the move of all a node's pods to the cheapest other machine of its zone, if that costs less.
func (s *shrinker) cheaperSwap(c *candidate) *move {
	if !c.reason.SavesMoney() || c.pods == 0 {
		return nil
	}
	sh := s.shop()
	load := make([]int64, sh.dims)
	var audiences []audience
	for _, r := range c.Residents {
		if s.needsHome(r.Pod) {
			class := s.state.ClassOf(r.Pod)
			addLoad(load, class, 1)
			audiences = append(audiences, sh.audience(class))
		}
	}
	for _, o := range sh.everything.offers {
		if o.Price >= c.Price {
			break
		}
		refused := func(a audience) bool { return !a.has(o.profile) }
		if o.holds(load) && o.Pool == c.Pool && o.Zone == c.Zone && !slices.ContainsFunc(audiences, refused) {
			m := s.newMove([]*candidate{c}, withReplacements)
			m.bought = []*launch{{node: &fit.Node{Machine: &o.Machine}}}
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
