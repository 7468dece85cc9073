package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// regroup consolidates a fleet whose evicted pods can be steered. It finds a cheap arrangement of the
// whole fleet, and makes the move towards it that budgets allow now. It reports whether the fleet is on
// its way to one; if not, moves are left to be found one by one.
func (s *shrinker) regroup() bool {
	// An arrangement is tight, and is found only on pods that have landed.
	for _, node := range s.snap.Nodes {
		if node.Going == model.Underutilized && slices.ContainsFunc(node.Pods, func(pod *model.Pod) bool { return s.snap.NeedsHome(pod) }) {
			s.holdBack(nil, "node/"+node.Name, "is being emptied, and the next move is chosen once its pods have landed")
			return true
		}
	}
	ready := s.queue(func(c *candidate) bool { return s.regroups(c) && s.available(c) })
	if !slices.ContainsFunc(ready, func(c *candidate) bool { return !c.remembered }) {
		return false
	}
	goal := s.arrange(ready[0].pool.atOnce(model.Underutilized))
	if len(goal.emptied) == 0 {
		return false
	}
	if !s.approach(goal) && !slices.ContainsFunc(goal.emptied, (*candidate).onlyWaits) &&
		!slices.ContainsFunc(s.snap.Nodes, func(n *model.Node) bool { return n.Going == model.Underutilized }) {
		return false
	}
	s.holdBack(goal.emptied, "cluster", "is moving to a cheaper arrangement, in which this node stays")
	return true
}

// regroups reports whether an arrangement may do without a node, timers and budgets aside.
func (s *shrinker) regroups(c *candidate) bool {
	return c.reason == model.Underutilized && !c.pool.Fixed && !s.whole(c) && c.Source.State == model.Ready
}

// mayGoSoon reports whether a node is free to go, or worth waiting for. One whose pods never rest is
// mostly in the first half of its wait, and so holds nothing up for long.
func (s *shrinker) mayGoSoon(c *candidate) bool {
	if c.Removed || c.receives || !s.regroups(c) {
		return false
	}
	left := c.nextCheck.Sub(s.snap.Now)
	return c.open() || s.settling(c) || c.onlyWaits() && left < min(s.snap.Now.Sub(c.Source.PodsChanged), longestYield)
}

// approach makes the best first move towards an arrangement, and reports whether any is worth it.
func (s *shrinker) approach(goal *arrangement) bool {
	s.goal = goal
	defer func() { s.goal = nil }()
	queue := s.queue(func(c *candidate) bool { return slices.Contains(goal.emptied, c) })
	// The dearest go first, as they pay for what is bought.
	slices.SortStableFunc(queue, func(a, b *candidate) int { return cmp.Compare(b.Price-s.due(b), a.Price-s.due(a)) })
	nodes := s.gather(queue, widestMove)
	var options []*move
	for n := range nodes {
		options = append(options, s.weighUp(nodes[:n+1]))
	}
	return s.carryOutBest(options) == nil
}

// holdBack gives a reason to each node that a search would otherwise have had to find one for.
func (s *shrinker) holdBack(next []*candidate, object, detail string) {
	for _, c := range s.all {
		if c.reason != model.Underutilized || !s.available(c) {
			continue
		}
		b := model.Blocker{Reason: model.Regrouping, Object: object, Detail: detail, Remedy: "wait"}
		if slices.Contains(next, c) {
			b.Detail = "is moving to a cheaper arrangement, and this node goes in a later move"
		}
		c.block(time.Time{}, b)
	}
}

// seat gives a move's pods the seats that its goal has for their kinds, and returns those that get
// none. New machines are filled first: this move pays for them, and later ones then need buy nothing.
func (s *shrinker) seat(m *move, pods []evictee) []evictee {
	hosts := slices.Clone(m.goal.hosts)
	for i := range hosts {
		hosts[i].seats = slices.Clone(hosts[i].seats)
	}
	sit := func(e evictee, h *host) bool {
		at := slices.Index(h.seats, m.goal.kinds[e.pod])
		if at < 0 || !s.put(e.pod, e.class, h.node) {
			return false
		}
		h.seats = slices.Delete(h.seats, at, at+1)
		return true
	}
	open := func(h *host) bool {
		if h.node != nil {
			return false
		}
		o := s.choose(s.shop().tiers[0].from(h.offer.Price), order{load: h.offer.room, admits: func(o *offer) bool { return o.profile == h.offer.profile }})
		return o != nil && s.state.Try(func() bool {
			l := s.open(o)
			if !slices.ContainsFunc(pods, func(e evictee) bool {
				return slices.Contains(h.seats, m.goal.kinds[e.pod]) && s.state.Fits(e.class, l.node)
			}) {
				return false
			}
			h.node = l.node
			s.adopt(m, []*launch{l})
			m.sinks = s.sinks(m)
			return true
		})
	}
	for before := -1; before != len(pods); {
		before = len(pods)
		for i := range hosts {
			h := &hosts[len(hosts)-1-i]
			if h.node != nil || open(h) {
				pods = slices.DeleteFunc(pods, func(e evictee) bool { return sit(e, h) })
			}
		}
	}
	return pods
}
