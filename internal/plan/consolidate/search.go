package consolidate

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
	"github.com/neap/neap/internal/protect"
)

// search chooses the moves to try. It goes on until the mover's effort is spent.
type search struct {
	draft    *draft.Draft
	snap     *model.Snapshot
	state    *fit.State
	fleet    *fleet
	budgets  *budgets
	mover    *mover
	recorder *recorder
	refusals *refusals
	memory   *memory
}

func newSearch(d *draft.Draft, f *fleet, b *budgets, mv *mover, mem *memory) *search {
	explainer := explain.New(d)
	return &search{
		draft: d, snap: d.Snap, state: d.State, fleet: f, budgets: b, mover: mv, memory: mem,
		recorder: &recorder{
			draft: d, snap: d.Snap, state: d.State, explainer: explainer, fleet: f, budgets: b, dependents: mv.dependents, harm: &mv.harm,
		},
		refusals: &refusals{draft: d, state: d.State, explainer: explainer, mover: mv},
	}
}

// carryOut tries a new move, and makes it part of the plan if it is sound.
func (s *search) carryOut(m *move) bool {
	arrivals, made := s.mover.attempt(m)
	if made {
		s.recorder.record(m, arrivals)
	}
	return made
}

// decline notes why a node stays, given the move that failed.
func (s *search) decline(c *candidate, m *move) {
	c.refusal = s.refusals.whyNot(c, m)
	s.memory.remember(c, m)
}

// alone tries a node by itself, and notes why if it stays.
func (s *search) alone(c *candidate) {
	if !s.budgets.available(c) {
		return
	}
	m := s.mover.newMove([]*candidate{c}, withReplacements)
	made := s.carryOut(m)
	if !made && m.harm != nil && m.harm.Reason == model.NotAgreed && len(m.bought) > 0 && !c.mustGo(s.snap) {
		// What is bought for one pod may be a danger to its neighbours.
		s.mover.with(fit.Unadventurous, func() { made = s.carryOut(s.mover.newMove(m.nodes, withReplacements)) })
	}
	if !made && c.mustGo(s.snap) {
		m = s.mover.newMove(m.nodes, withReplacements)
		s.mover.with(fit.ConsentOnly, func() { made = s.carryOut(m) })
	}
	if !made {
		s.decline(c, m)
	}
}

// replaceDue replaces the nodes that have to go: the forced first, then the oldest.
func (s *search) replaceDue() {
	queue := s.fleet.queue(func(c *candidate) bool { return !c.reason.SavesMoney() && !c.remembered })
	urgency := func(c *candidate) int {
		return slices.Index([]model.Reason{model.Unhealthy, model.Interrupted}, c.reason)
	}
	slices.SortStableFunc(queue, func(a, b *candidate) int {
		return cmp.Or(urgency(b)-urgency(a), a.Source.Created.Compare(b.Source.Created))
	})
	for _, c := range queue {
		if s.mover.effort > 0 || c.reason.Forced() {
			s.alone(c)
		}
	}
}

func (s *search) removeEmpty() {
	for _, c := range s.fleet.queue(func(c *candidate) bool { return c.reason == model.Empty && !c.options.ZeroOrMax && !c.remembered }) {
		s.alone(c)
	}
}

// removeWholeGroups tries each group that is at its maximum or empty as one move.
func (s *search) removeWholeGroups() {
	for _, group := range s.snap.Groups {
		if !group.Options.ZeroOrMax {
			continue
		}
		members := slices.DeleteFunc(slices.Clone(s.fleet.all), func(c *candidate) bool { return c.Group != group.Name || c.Removed })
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
func (s *search) removeWhole(members []*candidate) string {
	var evictions protect.Disruptions
	var draws protect.Draws
	defer func() {
		s.budgets.tally.Spend(evictions, -1)
		s.budgets.rations.Spend(draws, -1)
	}()
	for _, c := range members {
		if !c.open() || !c.reason.SavesMoney() || !s.budgets.tally.Bears(c.disruptions) || !s.budgets.rations.Bears(s.budgets.draws(c)) {
			return "node " + c.Name + " stays"
		}
		if c.pool.spentBudget(c.reason, true) != nil {
			return "a budget of its pool is in use"
		}
		s.budgets.tally.Spend(c.disruptions, 1)
		evictions = append(evictions, c.disruptions...)
		s.budgets.rations.Spend(s.budgets.draws(c), 1)
		draws = append(draws, s.budgets.draws(c)...)
	}
	m := s.mover.newMove(members, withReplacements)
	made := s.carryOut(m)
	if made {
		return ""
	}
	b := s.refusals.whyNot(members[0], m)[0]
	return b.Object + " " + b.Detail
}

// consolidate gives back the nodes whose work has room elsewhere, and then replaces others by fewer or
// cheaper ones. That order saves the most for each eviction. A controller takes one round in each scan.
func (s *search) consolidate() {
	for {
		before := s.recorder.moves
		s.draft.Placer.SetReceivers(s.fleet.receivers())
		if !s.snap.Destination {
			s.findSpare()
		}
		s.removeSpare()
		s.replaceWasteful()
		if s.recorder.moves == before || s.mover.effort <= 0 || !s.snap.Destination {
			return
		}
	}
}
