package plan

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// The search is bounded by counted work. Trying a pod costs 1, and a purchase costs purchaseEffort
// more. A controller's next scan goes on past the refusals of this one; a destination is found at once.
const (
	routineEffort  = 6_000
	fullEffort     = 100_000
	purchaseEffort = 100
	// Large clusters get this much more for each node.
	routineEffortPerNode = 1
	fullEffortPerNode    = 40
)

// appraiseAll works out what the work of each node is worth, and what the average pod costs.
func (s *shrinker) appraiseAll() {
	var price, pods float64
	for _, c := range s.all {
		if c.pool != nil {
			price = price + c.Price
			pods = pods + float64(c.pods)
		}
		if !c.open() && !c.mayEmpty && (c.pool == nil || !s.keptByJobs(c)) {
			continue
		}
		c.worth = s.appraise(func(yield func(*fit.Class) bool) {
			for _, r := range c.Residents {
				if !r.Class.Shape.Daemon && s.snap.KeepsNode(r.Pod) && !yield(s.state.Settled(r)) {
					return
				}
			}
		})
	}
	s.podPrice = price / max(pods, 1)
}

// queue returns the open candidates that meet a condition, in the order in which they should go.
func (s *shrinker) queue(wanted func(*candidate) bool) []*candidate {
	return s.ranked(func(c *candidate) bool { return c.open() && wanted(c) })
}

// ranked returns the candidates that are left and meet a condition, most wasteful first.
func (s *shrinker) ranked(wanted func(*candidate) bool) []*candidate {
	var queue []*candidate
	for _, c := range s.all {
		if !c.Removed && wanted(c) {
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
			queue[i] = alike[c.Price][0]
			alike[c.Price] = alike[c.Price][1:]
		}
	}
}

func (s *shrinker) whole(c *candidate) bool { return s.options(c).ZeroOrMax }

// available reports whether a node may go now, as far as budgets and earlier moves are concerned.
func (s *shrinker) available(c *candidate) bool {
	if !c.open() {
		return false
	}
	return c.reason.Forced() || c.pool.spentBudget(c.reason, false) == nil && s.rations.Bears(s.draws(c)) && (c.overriding || s.tally.Bears(c.disruptions))
}

// alone tries a node by itself, and notes why if it stays.
func (s *shrinker) alone(c *candidate) {
	if !s.available(c) {
		return
	}
	m := s.newMove([]*candidate{c}, withReplacements)
	made := s.carryOut(m)
	if !made && s.mustGo(c) {
		m = s.newMove(m.nodes, withReplacements)
		s.with(fit.Free, func() { made = s.carryOut(m) })
	}
	if !made {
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
	var draws protect.Draws
	defer func() {
		s.tally.Spend(evictions, -1)
		s.rations.Spend(draws, -1)
	}()
	for _, c := range members {
		if !c.open() || !c.reason.SavesMoney() || !s.tally.Bears(c.disruptions) || !s.rations.Bears(s.draws(c)) {
			return "node " + c.Name + " stays"
		}
		if c.pool.spentBudget(c.reason, true) != nil {
			return "a budget of its pool is in use"
		}
		s.tally.Spend(c.disruptions, 1)
		evictions = append(evictions, c.disruptions...)
		s.rations.Spend(s.draws(c), 1)
		draws = append(draws, s.draws(c)...)
	}
	m := s.newMove(members, withReplacements)
	if s.carryOut(m) {
		return ""
	}
	b := s.whyNot(members[0], m)[0]
	return b.Object + " " + b.Detail
}
