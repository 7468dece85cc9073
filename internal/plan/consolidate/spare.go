package consolidate

import "github.com/neap/neap/internal/model"

// findSpare tries giving back each node in turn, as if timers, budgets, rations and jobs were no
// matter. Those that could go are spare: they take no moved pods, and new ones only as a last resort.
func (s *search) findSpare() {
	queue := s.fleet.ranked(func(c *candidate) bool { return c.mayEmpty && !c.receives && !c.remembered && !c.options.ZeroOrMax })
	// A node that may be kept for hours must not take the room from one that could go now.
	var soon, later []*candidate
	for _, c := range queue {
		if s.budgets.keptForHours(c) {
			later = append(later, c)
		} else {
			soon = append(soon, c)
		}
	}
	queue = append(soon, later...)
	kept := s.mover.effort / 2
	s.state.WhatIf(func() {
		for _, c := range queue {
			if s.mover.effort <= kept {
				c.spare = c.Source.Mark == model.Discouraged
				continue
			}
			m := s.mover.newMove([]*candidate{c}, intoFreeRoom)
			if pod := s.plainlyStuck(c); pod != nil {
				m.crowded = []*model.Pod{pod}
				m.left = []*model.Pod{pod}
			}
			c.spare = m.possible() && s.state.Try(func() bool {
				s.mover.harm.judge(m, s.state.Arrivals(func() { s.mover.relocate(m) }))
				return m.possible()
			})
			if !c.spare {
				c.failed = m
			}
		}
	})
	for _, c := range queue {
		if c.spare {
			s.state.SetClosed(c.Node, true)
		}
	}
}

// plainlyStuck returns a pod of a node for which no other has room, if a glance finds one. Most well-used nodes have one.
func (s *search) plainlyStuck(c *candidate) *model.Pod {
	for _, r := range c.Residents {
		if !s.draft.NeedsHome(r.Pod) {
			continue
		}
		hasRoom := false
		for n := range s.state.WithRoom(r.Class, 0) {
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

// removeSpare gives back the nodes that need no replacement, most wasteful first.
func (s *search) removeSpare() {
	queue := s.fleet.queue(func(c *candidate) bool {
		return c.reason == model.Underutilized && !c.remembered && !c.options.ZeroOrMax && c.failed == nil
	})
	for _, c := range queue {
		if s.mover.effort <= 0 || !s.budgets.available(c) {
			continue
		}
		m := s.mover.newMove([]*candidate{c}, intoFreeRoom)
		made := s.carryOut(m)
		if !made {
			c.failed = m
		}
	}
}
