package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
)

const (
	// A window holds up to windowNodes wasteful nodes, and is closed once they have windowPods.
	windowNodes, windowPods = 16, 400
	// mostCompared is how many pods a move may have for it to be compared with smaller ones.
	mostCompared = 64
	// wasteful is the use below which a replacement is sought for a node.
	wasteful = 1
)

// consolidate gives back the nodes whose work has room elsewhere, and then replaces others by fewer or
// cheaper ones. That order saves the most for each eviction. A controller takes one round in each scan.
func (s *shrinker) consolidate() {
	for {
		before := s.moves
		s.rankReceivers()
		if !s.snap.Destination {
			s.findSpare()
		}
		s.removeSpare()
		s.replaceWasteful()
		if s.moves == before || s.effort <= 0 || !s.snap.Destination {
			return
		}
	}
}

// rankReceivers has moved pods go to the nodes that are the likeliest to stay, so that they move only once.
func (s *shrinker) rankReceivers() {
	ranked := slices.DeleteFunc(slices.Clone(s.all), func(c *candidate) bool { return c.Removed || c.Closed || runsOnlyJobs(s.snap, c.Source) })
	for _, c := range ranked {
		c.use = math.Inf(1)
		if c.mayEmpty {
			c.use = s.use(c)
		}
	}
	slices.SortStableFunc(ranked, func(a, b *candidate) int { return cmp.Compare(b.use, a.use) })
	s.homes.prefer(nodesOf(ranked))
}

// runsOnlyJobs reports whether a node will empty by itself. A pod that was moved there would keep it.
func runsOnlyJobs(s *model.Snapshot, node *model.Node) bool {
	service := func(pod *model.Pod) bool { return s.KeepsNode(pod) && !pod.Shape.Finite() }
	protects := func(pool *model.Pool) bool { return pool.Name == node.Pool && !pool.Disruption.EvictJobs }
	return !slices.ContainsFunc(node.Pods, service) && slices.ContainsFunc(node.Pods, s.KeepsNode) && slices.ContainsFunc(s.Pools, protects)
}

// plainlyStuck returns a pod of a node for which no other has room, if a glance finds one. Most well-used nodes have one.
func (s *shrinker) plainlyStuck(c *candidate) *model.Pod {
	for _, r := range c.Residents {
		if !s.needsHome(r.Pod) {
			continue
		}
		hasRoom := false
		for n := range s.state.Roomy(r.Class, 0) {
			hasRoom = n != c.Node
			if hasRoom {
				break
			}
		}
		if !hasRoom {
			return r.Pod
		}
	}
	return nil
}

// findSpare rehearses giving back each node in turn, as if timers, budgets, rations and jobs were no
// matter. Those that could go are spare: they take no moved pods, and new ones only as a last resort.
func (s *shrinker) findSpare() {
	queue := s.ranked(func(c *candidate) bool { return c.mayEmpty && !c.receives && !c.remembered && !s.whole(c) })
	// A node that may be kept for hours must not take the room from one that could go now.
	var soon, later []*candidate
	for _, c := range queue {
		if s.keptForHours(c) {
			later = append(later, c)
		} else {
			soon = append(soon, c)
		}
	}
	queue = append(soon, later...)
	kept := s.effort / 2
	s.state.Try(func() bool {
		for _, c := range queue {
			if s.effort <= kept {
				c.spare = c.Source.Mark == model.Discouraged
				continue
			}
			m := s.newMove([]*candidate{c}, intoFreeRoom)
			if pod := s.plainlyStuck(c); pod != nil {
				m.crowded = []*model.Pod{pod}
				m.left = []*model.Pod{pod}
			}
			c.spare = m.possible() && s.state.Try(func() bool {
				s.judge(m, s.state.Arrivals(func() { s.rehouse(m) }))
				return m.possible()
			})
			if !c.spare {
				c.failed = m
			}
		}
		return false
	})
	for _, c := range queue {
		if c.spare {
			s.state.SetClosed(c.Node, true)
		}
	}
}

// discouraged names the spare nodes that new pods are to avoid. That outweighs their soft rules, so a pool
// that keeps workloads apart leaves them two nodes, and one in each zone.
func (s *shrinker) discouraged() (names []string) {
	type site struct{ pool, zone string }
	inPool := map[string]int{}
	inZone := map[site]int{}
	leave := func(c *candidate) {
		inPool[c.Pool]++
		inZone[site{c.Pool, c.Zone}]++
	}
	for _, c := range s.all {
		if !c.Removed && !c.spare && takesWork(c.Source) {
			leave(c)
		}
	}
	for _, c := range slices.Backward(s.ranked(func(c *candidate) bool { return c.spare })) {
		if c.pool.KeepsApart && c.pods > 0 && (inPool[c.Pool] < 2 || inZone[site{c.Pool, c.Zone}] == 0) {
			leave(c)
		} else {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	return names
}

// removeSpare gives back the nodes that need no replacement, most wasteful first.
func (s *shrinker) removeSpare() {
	for _, c := range s.queue(func(c *candidate) bool { return s.consolidates(c) && c.failed == nil }) {
		if s.effort <= 0 || !s.available(c) {
			continue
		}
		m := s.newMove([]*candidate{c}, intoFreeRoom)
		if !s.carryOut(m) {
			c.failed = m
		}
	}
}

func (s *shrinker) consolidates(c *candidate) bool {
	return c.reason == model.Underutilized && !c.remembered && !s.whole(c)
}

// replaceWasteful takes the nodes that are left a window at a time. Where no move of a window pays,
// the next begins in its middle, and the nodes before that are tried by themselves.
func (s *shrinker) replaceWasteful() {
	queue := s.queue(func(c *candidate) bool { return c.reason == model.Underutilized && !s.whole(c) })
	fruitless := map[*candidate]bool{}
	for i, c := range queue {
		if s.effort <= 0 {
			return
		}
		if c.remembered || c.failed == nil || !s.available(c) {
			continue
		}
		// A node that could simply go, and is not worth even that, is not worth a replacement.
		if !c.failed.possible() && s.worthReplacing(c) {
			nodes := queue[i : i+1]
			if !fruitless[c] {
				nodes = s.window(queue[i:])
			}
			c.failed = s.bestOfWindow(nodes)
			for _, tried := range nodes[:len(nodes)/2+1] {
				fruitless[tried] = c.failed != nil
			}
		}
		switch {
		case c.Removed || c.failed == nil:
		case s.mustGo(c):
			s.alone(c)
		default:
			s.decline(c, c.failed)
		}
		c.failed = nil
	}
}

// worthReplacing reports whether a node is wasteful enough for a cheaper one to be sought.
func (s *shrinker) worthReplacing(c *candidate) bool {
	return s.use(c) < wasteful || math.IsInf(c.worth, 1)
}

// window returns the first node of a queue, and the next wasteful ones of its pool that budgets and rations let go with it.
func (s *shrinker) window(queue []*candidate) []*candidate {
	first := queue[0]
	nodes := []*candidate{first}
	pods := first.pods
	s.book(first, 1)
	for _, c := range queue[1:] {
		if len(nodes) == windowNodes || pods >= windowPods || c.use >= wasteful || first.pool.spentBudget(first.reason, false) != nil {
			break
		}
		if c.Pool == first.Pool && s.available(c) {
			nodes = append(nodes, c)
			pods += c.pods
			s.book(c, 1)
		}
	}
	for _, c := range nodes {
		s.book(c, -1)
	}
	return nodes
}

// bestOfWindow makes the move that gains most, of those that take the first few nodes of a window.
// If none holds up, it returns what came of trying the first node alone.
func (s *shrinker) bestOfWindow(nodes []*candidate) (failed *move) {
	var options []*move
	for n := len(nodes); n > 0; n = min(n-1, (2*n+1)/3) {
		// To compare moves of this size would cost more than the best of them could add.
		if n > 1 && podsOn(nodes[:n]) > mostCompared {
			if s.carryOut(s.newMove(nodes[:n], withReplacements)) {
				return nil
			}
			continue
		}
		options = append(options, s.weighUp(nodes[:n]))
	}
	for {
		best := -1
		for i, m := range options {
			if m.sound() && (best < 0 || m.gain() > options[best].gain()) {
				best = i
			}
		}
		if best < 0 {
			return options[len(options)-1]
		}
		if trimmed := s.trim(options[best]); trimmed != nil && s.carryOut(s.newMove(trimmed, withReplacements)) {
			return nil
		}
		options[best] = s.newMove(options[best].nodes, withReplacements)
		if s.carryOut(options[best]) {
			return nil
		}
	}
}

func podsOn(nodes []*candidate) (pods int) {
	for _, c := range nodes {
		pods += c.pods
	}
	return pods
}

// trim returns the nodes of a move without those that it would only buy again, if that gains as much.
func (s *shrinker) trim(m *move) []*candidate {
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
	if trimmed := s.weighUp(nodes); !trimmed.sound() || trimmed.gain() < m.gain() {
		return nil
	}
	return nodes
}
