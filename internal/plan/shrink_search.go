package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// The search is bounded by counted work. Trying a pod costs 1, and a purchase costs purchaseEffort
// more. A running controller goes on where its last plan stopped; a destination is found at once.
const (
	routineEffort  = 6_000
	fullEffort     = 100_000
	purchaseEffort = 100
	// Large clusters get this much more for each node.
	routineEffortPerNode = 4
	fullEffortPerNode    = 40
)

const (
	// widestMove caps the nodes of a move in a running cluster, where one that fails undoes the rest.
	widestMove = 16
	// widestRepack caps the pods of a move in a destination.
	widestRepack = 20_000
	// wasteful is the worth of a node's work, as a part of its price, below which it joins large moves.
	wasteful = 0.98
	// smallFleet is the size up to which a destination seeks a replacement even for a node that is not wasteful.
	smallFleet = 150
)

// rank orders the candidates, most wasteful first.
func (s *shrinker) rank() {
	var price, pods float64
	for _, c := range s.all {
		if c.pool != nil {
			price, pods = price+c.Price, pods+float64(c.pods)
		}
		if !c.open() && !s.settling(c) {
			continue
		}
		c.worth = s.appraise(func(yield func(*fit.Class) bool) {
			for _, r := range c.Residents {
				if s.snap.KeepsNode(r.Pod) && !yield(s.state.Settled(r)) {
					return
				}
			}
		})
	}
	s.podPrice = price / max(pods, 1)
	s.recall()
}

// use is the part of a node's price that its work is worth, or that moving it would cost.
func (s *shrinker) use(c *candidate) float64 {
	if c.Price <= 0 {
		return min(float64(c.pods), 1)
	}
	return (c.worth + repayShare*c.weight*min(s.podPrice, c.Price/float64(max(c.pods, 1)))) / c.Price
}

// wellUsed reports whether a node is too unlikely to have a cheaper replacement for one to be sought.
func (s *shrinker) wellUsed(c *candidate) bool {
	return (len(s.all) > smallFleet || !s.snap.Destination) && c.reason == model.Underutilized && s.use(c) >= wasteful
}

// queue returns the open candidates that meet a condition, in the order in which they should go.
func (s *shrinker) queue(wanted func(*candidate) bool) []*candidate {
	var queue []*candidate
	for _, c := range s.all {
		if c.open() && wanted(c) {
			c.use = s.use(c)
			queue = append(queue, c)
		}
	}
	slices.SortFunc(queue, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.use, b.use), cmp.Compare(b.Price, a.Price), a.Index-b.Index)
	})
	for _, pool := range s.snap.Pools {
		if direction := map[string]int{"oldest_create_index": 1, "newest_create_index": -1}[pool.Disruption.Order]; direction != 0 {
			byAge(queue, pool.Name, direction)
		}
	}
	return queue
}

// byAge reorders the nodes of a pool that cost the same, within the places that they hold in a queue.
func byAge(queue []*candidate, pool string, direction int) {
	alike := map[float64][]*candidate{}
	for _, c := range queue {
		if c.Pool == pool {
			alike[c.Price] = append(alike[c.Price], c)
		}
	}
	for _, nodes := range alike {
		slices.SortStableFunc(nodes, func(a, b *candidate) int { return direction * a.Source.Created.Compare(b.Source.Created) })
	}
	for i, c := range queue {
		if c.Pool == pool {
			queue[i], alike[c.Price] = alike[c.Price][0], alike[c.Price][1:]
		}
	}
}

func (s *shrinker) whole(c *candidate) bool { return s.options(c).ZeroOrMax }

// available reports whether a node may go now, as far as budgets and earlier moves are concerned.
func (s *shrinker) available(c *candidate) bool {
	if !c.open() {
		return false
	}
	return c.reason.Forced() || c.pool.spentBudget(c.reason, false) == nil && (c.overriding || s.tally.Bears(c.disruptions))
}

// alone tries a node by itself, and notes why if it stays.
func (s *shrinker) alone(c *candidate) {
	if !s.available(c) {
		return
	}
	m, ok := s.carryOut([]*candidate{c})
	if !ok && s.mustGo(c) {
		s.with(fit.Free, func() { m, ok = s.carryOut([]*candidate{c}) })
	}
	if !ok {
		s.decline(c, m)
	}
}

// replaceDue replaces the nodes that have to go: the forced first, then the oldest.
func (s *shrinker) replaceDue() {
	queue := s.queue(func(c *candidate) bool { return !c.reason.SavesMoney() && !c.remembered })
	urgency := func(c *candidate) int {
		return slices.Index([]model.Reason{model.Unhealthy, model.Interrupted}, c.reason)
	}
	slices.SortStableFunc(queue, func(a, b *candidate) int {
		return cmp.Or(urgency(b)-urgency(a), a.Source.Created.Compare(b.Source.Created))
	})
	for _, c := range queue {
		if s.effort > 0 || c.reason.Forced() {
			s.alone(c)
		}
	}
}

func (s *shrinker) removeEmpty() {
	for _, c := range s.queue(func(c *candidate) bool { return c.reason == model.Empty && !s.whole(c) && !c.remembered }) {
		s.alone(c)
	}
}

// removeWholeGroups tries each group that is at its maximum or empty as one move.
func (s *shrinker) removeWholeGroups() {
	for _, group := range s.snap.Groups {
		if !group.Options.ZeroOrMax {
			continue
		}
		members := slices.DeleteFunc(slices.Clone(s.all), func(c *candidate) bool { return c.Group != group.Name || c.Removed })
		if len(members) == 0 {
			continue
		}
		cause := s.removeWhole(members)
		for _, c := range members {
			if !c.Removed && len(c.blockers) == 0 && c.reason.SavesMoney() {
				c.blockers = append(c.blockers, model.Blocker{
					Reason: model.AtomicScaleDownFailed, Object: "group/" + group.Name, Detail: "goes whole or not at all, and " + cause,
				})
			}
		}
	}
}

// removeWhole returns why not, if the nodes cannot all go. They may overdraw a budget of the pool
// that they have to themselves, as they could never go otherwise.
func (s *shrinker) removeWhole(members []*candidate) string {
	var evictions protect.Disruptions
	defer func() { s.tally.Spend(evictions, -1) }()
	for _, c := range members {
		if !c.open() || !c.reason.SavesMoney() || !s.tally.Bears(c.disruptions) {
			return "node " + c.Name + " stays"
		}
		if c.pool.spentBudget(c.reason, true) != nil {
			return "a budget of its pool is in use"
		}
		s.tally.Spend(c.disruptions, 1)
		evictions = append(evictions, c.disruptions...)
	}
	m, ok := s.carryOut(members)
	if ok {
		return ""
	}
	b := s.whyNot(members[0], m)[0]
	return b.Object + " " + b.Detail
}

// closeEmpty keeps moved pods off the nodes that are about to go as empty: filling one would evict
// pods to save the same money. One that holds headroom stays.
func (s *shrinker) closeEmpty() {
	for _, c := range s.all {
		if c.reason == model.Empty && c.onlyWaits() && !slices.ContainsFunc(c.Residents, func(r *fit.Resident) bool { return s.placeholder(r.Pod) }) {
			s.state.SetClosed(c.Node, true)
		}
	}
}

// consolidate replaces nodes by fewer or cheaper ones. Large moves come first, because they can
// repack freely; then each node that is left is tried alone, and with a few neighbours.
func (s *shrinker) consolidate() {
	eligible := func(c *candidate) bool { return c.reason == model.Underutilized }
	for {
		before := s.moves
		for gained := true; gained && s.effort > 0; {
			gained = s.repack(s.queue(func(c *candidate) bool { return eligible(c) && s.use(c) < wasteful }))
		}
		queue := s.queue(eligible)
		for i, c := range queue {
			if s.effort > 0 && !c.remembered && s.available(c) {
				s.tryAround(c, queue[i+1:])
			}
		}
		// In a running cluster the next plan is the next round.
		if s.moves == before || s.effort <= 0 || !s.snap.Destination {
			return
		}
	}
}

// gather returns the first nodes of a queue, up to a number, that the budgets let go together.
func (s *shrinker) gather(queue []*candidate, most int) []*candidate {
	var nodes []*candidate
	pods := 0
	for _, c := range queue {
		if len(nodes) == most || pods > widestRepack {
			break
		}
		if s.available(c) && !math.IsInf(c.worth, 1) {
			nodes, pods = append(nodes, c), pods+len(c.Residents)
			s.book(c, 1)
		}
	}
	for _, c := range nodes {
		s.book(c, -1)
	}
	return nodes
}

// repack makes the best move of two or more of the most wasteful nodes, if any is worth it.
func (s *shrinker) repack(queue []*candidate) bool {
	most := widestMove
	if s.snap.Destination {
		most = len(queue)
	}
	nodes := s.gather(queue, most)
	if !slices.ContainsFunc(nodes, func(c *candidate) bool { return !c.remembered }) {
		return false
	}
	var options []*move
	for n := len(nodes); n > 1 && s.effort > 0; n = min(n-1, n*3/4) {
		pods := 0
		for _, c := range nodes[:n] {
			pods += len(c.Residents)
		}
		// Comparing moves of this size would cost more than the best of them could add.
		if pods > widestRepack/8 {
			if _, ok := s.carryOut(nodes[:n]); ok {
				return true
			}
			n = n * 2 / 3
			continue
		}
		options = append(options, s.weighUp(nodes[:n]))
	}
	if len(nodes) > 1 {
		options = append(options, s.weighUp(nodes[:1]))
	}
	return s.carryOutBest(options) == nil
}

// tryAround tries a node alone and, unless it can simply go, with the next few in its zone.
func (s *shrinker) tryAround(c *candidate, rest []*candidate) {
	single := s.weighUp([]*candidate{c})
	options := []*move{single}
	if !single.plain && (!single.sound() || len(single.bought) > 0) {
		nearby := []*candidate{c}
		for _, other := range rest[:min(len(rest), 64)] {
			if other.Zone == c.Zone && other.Pool == c.Pool && !s.wellUsed(other) {
				nearby = append(nearby, other)
			}
		}
		nodes := s.gather(nearby, 4)
		for n := 2; n <= len(nodes) && nodes[0] == c; n++ {
			options = append(options, s.weighUp(nodes[:n]))
		}
	}
	switch failed := s.carryOutBest(options); {
	case failed == nil || c.Removed:
	case s.mustGo(c):
		s.alone(c)
	default:
		s.decline(c, failed[0])
	}
}

// carryOutBest makes the move that gains most, of those that hold up. If there is none, it returns
// the options in their order, each as it failed.
func (s *shrinker) carryOutBest(options []*move) []*move {
	options = append(make([]*move, 0, len(options)), options...)
	for {
		best := -1
		for i, m := range options {
			if m.sound() && (best < 0 || m.gain() > options[best].gain()) {
				best = i
			}
		}
		if best < 0 {
			return options
		}
		if trimmed := s.trim(options[best]); trimmed != nil {
			if _, ok := s.carryOut(trimmed.nodes); ok {
				return nil
			}
		}
		var ok bool
		if options[best], ok = s.carryOut(options[best].nodes); ok {
			return nil
		}
	}
}

// trim returns a move without the nodes that it would only buy again, if that gains as much.
func (s *shrinker) trim(m *move) *move {
	nodes := slices.Clone(m.nodes)
	for _, l := range m.bought {
		for i, c := range slices.Backward(nodes) {
			if c.Pool == l.node.Pool && c.Key() == l.node.Key() {
				nodes = slices.Delete(nodes, i, i+1)
				break
			}
		}
	}
	if len(nodes) == 0 || len(nodes) == len(m.nodes) {
		return nil
	}
	if trimmed := s.weighUp(nodes); trimmed.sound() && trimmed.gain() >= m.gain() {
		return trimmed
	}
	return nil
}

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
		return []model.Blocker{{
			Reason: model.NotWorthDisruption, Object: node,
			Detail: fmt.Sprintf("would save %.4f an hour if replaced, and moving its %s must save more than %.4f", m.saving(), model.Counted(c.pods, "pod"), m.due),
			Remedy: "lower the pods' priority or deletion cost",
		}}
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
	b := model.Blocker{
		Reason: model.NoPlaceToMovePods, Object: "pod/" + pod.Name, Detail: "fits on no other node",
		Remedy: "lower its requests, loosen its rules, or let a pool buy a machine that suits it",
	}
	if len(m.left) > 1 {
		b.Detail = "is one of " + model.Counted(len(m.left), "pod") + " that fit on no other node"
	}
	if len(m.crowded) == 0 {
		b.Detail = "would find no room if the scheduler spread the node's pods as it usually does"
	}
	if m.plain {
		b.Detail += ", and the node is too well used for a replacement to repay the evictions"
		return []model.Blocker{b}
	}
	if c.reason.SavesMoney() {
		b.Detail += ", and no replacement was found that is cheaper by enough"
		return []model.Blocker{b}
	}
	b.Detail += fmt.Sprintf(", and no replacement can be bought for this %s node", c.reason)
	return append([]model.Blocker{b}, s.ruleOut(pod)...)
}
