package consolidate

import (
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

// replaceWasteful takes the nodes that are left a window at a time. Where no move of a window pays,
// the next begins in its middle, and the nodes before that are tried by themselves.
func (s *search) replaceWasteful() {
	queue := s.fleet.queue(func(c *candidate) bool { return c.reason == model.Underutilized && !c.options.ZeroOrMax })
	fruitless := map[*candidate]bool{}
	for i, c := range queue {
		if s.mover.effort <= 0 {
			return
		}
		if c.remembered || c.failed == nil || !s.budgets.available(c) {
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
		case c.mustGo(s.snap):
			s.alone(c)
		default:
			s.decline(c, c.failed)
		}
		c.failed = nil
	}
}

// worthReplacing reports whether a node is wasteful enough for a cheaper one to be sought.
func (s *search) worthReplacing(c *candidate) bool {
	return s.fleet.use(c) < wasteful || math.IsInf(c.worth, 1)
}

// window returns the first node of a queue, and the next wasteful ones of its pool that budgets and rations let go with it.
func (s *search) window(queue []*candidate) []*candidate {
	first := queue[0]
	nodes := []*candidate{first}
	pods := first.pods
	s.budgets.book(first, 1)
	for _, c := range queue[1:] {
		if len(nodes) == windowNodes || pods >= windowPods || c.use >= wasteful || first.pool.spentBudget(first.reason, false) != nil {
			break
		}
		if c.Pool == first.Pool && s.budgets.available(c) {
			nodes = append(nodes, c)
			pods += c.pods
			s.budgets.book(c, 1)
		}
	}
	for _, c := range nodes {
		s.budgets.book(c, -1)
	}
	return nodes
}

// bestOfWindow makes the move that gains most, of those that take the first few nodes of a window.
// If none holds up, it returns what came of trying the first node alone.
func (s *search) bestOfWindow(nodes []*candidate) (failed *move) {
	var options []*move
	for n := len(nodes); n > 0; n = min(n-1, (2*n+1)/3) {
		// To compare moves of this size would cost more than the best of them could add.
		if n > 1 && podsOn(nodes[:n]) > mostCompared {
			made := s.carryOut(s.mover.newMove(nodes[:n], withReplacements))
			if made {
				return nil
			}
			continue
		}
		options = append(options, s.mover.evaluate(nodes[:n]))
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
		trimmed := s.trim(options[best])
		made := trimmed != nil && s.carryOut(s.mover.newMove(trimmed, withReplacements))
		if made {
			return nil
		}
		options[best] = s.mover.newMove(options[best].nodes, withReplacements)
		made = s.carryOut(options[best])
		if made {
			return nil
		}
	}
}

// trim returns the nodes of a move without those that it would only buy again, if that gains as much.
func (s *search) trim(m *move) []*candidate {
	nodes := slices.Clone(m.nodes)
	for _, l := range m.bought {
		for i, c := range slices.Backward(nodes) {
			if c.Pool == l.Node.Pool && c.Key() == l.Node.Key() && c.Labels.Include(l.Offer.Chosen) {
				nodes = slices.Delete(nodes, i, i+1)
				break
			}
		}
	}
	if len(nodes) == 0 || len(nodes) == len(m.nodes) {
		return nil
	}
	trimmed := s.mover.evaluate(nodes)
	if !trimmed.sound() || trimmed.gain() < m.gain() {
		return nil
	}
	return nodes
}
