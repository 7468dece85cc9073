package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
)

// In a small pool the budget lets one node go at a time, and several can then never be replaced by one in a single
// move. So the machine is bought for the first of them. The others have room on it, and later scans give them back.

// mostStaged is how many nodes are replaced in that way.
const mostStaged = 4

// replaceInStages begins at most one such replacement in each pool. Until its last stage it raises
// the bill, so it waits for demand that is still, and for a budget that nothing else is using and no schedule will change.
func (s *search) replaceInStages() {
	for _, listed := range s.snap.Pools {
		pool := s.budgets.allow.pools[listed.Name]
		outlook := s.snap.History.Outlooks[pool.Name]
		atOnce := pool.idleBudget(model.Underutilized)
		if atOnce == 0 || atOnce >= mostStaged || pool.Fixed || pool.Disruption.BudgetsToCome || outlook.Drift > 0 || len(outlook.Reserve) > 0 {
			continue
		}
		queue := s.fleet.queue(func(c *candidate) bool {
			return c.pool == pool && c.reason == model.Underutilized && c.Source.State == model.Ready && !c.options.ZeroOrMax && s.budgets.available(c)
		})
		if slices.ContainsFunc(queue, func(c *candidate) bool { return !c.remembered }) {
			s.stageAmong(queue, atOnce+1)
		}
	}
}

// stageAmong begins the first replacement that pays, of at least so many nodes that are neighbours in a queue.
func (s *search) stageAmong(queue []*candidate, fewest int) {
	for i := range queue {
		for n := min(mostStaged, len(queue)-i); n >= fewest && s.mover.effort > 0; n-- {
			nodes := queue[i : i+n]
			begun := s.stage(nodes)
			if begun {
				for _, c := range nodes[1:] {
					c.forgetRefusal()
				}
				return
			}
		}
	}
}

// stage buys one machine for some nodes and removes the first, if that will have paid once all are gone.
func (s *search) stage(nodes []*candidate) bool {
	// Should the other nodes be unable to follow, the pods of the first need a ration for the way back.
	if podsOn(nodes) > mostCompared || !s.budgets.rationsBear(nodes) || !s.budgets.rationsBear([]*candidate{nodes[0], nodes[0]}) {
		return false
	}
	whole := s.mover.newMove(nodes, ontoNewMachines)
	whole.laterStages = len(nodes) - 1
	s.mover.tryOut(whole)
	if !whole.sound() || len(whole.bought) != 1 {
		return false
	}
	return s.state.Try(func() bool {
		l := s.draft.Launch(whole.bought[0].Offer)
		first := s.moveOnto(nodes[0], l.Node)
		s.mover.adopt(first, []*draft.Launch{l})
		// It answers for the stages that follow it.
		first.price = whole.price
		first.evictions = whole.evictions
		first.lasts = whole.lasts
		first.laterStages = whole.laterStages
		return s.takesInTurn(l.Node, nodes) && s.carryOut(first)
	})
}

func (s *search) moveOnto(c *candidate, target *fit.Node) *move {
	m := s.mover.newMove([]*candidate{c}, intoFreeRoom)
	m.target = target
	return m
}

// takesInTurn reports whether a machine can take the pods of one node after another, with no rule broken in between.
func (s *search) takesInTurn(target *fit.Node, nodes []*candidate) (holds bool) {
	s.state.WhatIf(func() {
		holds = !slices.ContainsFunc(nodes, func(c *candidate) bool {
			m := s.moveOnto(c, target)
			s.mover.harm.judge(m, s.mover.play(m))
			return !m.possible()
		})
	})
	return holds
}
