package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/draft"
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

// mover works out what would come of a move, by making it in a trial.
type mover struct {
	draft    *draft.Draft
	snap     *model.Snapshot
	state    *fit.State
	placer   *place.Placer
	forecast *place.Forecast
	buyer    *buy.Buyer

	fleet      *fleet
	budgets    *budgets
	reserves   *reserves
	dependents *dependents
	harm       harmCheck

	// effort is the work that the search may still do. A revert does not give it back.
	effort int
	// strictness is that with which moves are tried. It is Strict outside of with.
	strictness fit.Strictness
}

func newMover(d *draft.Draft, f *fleet, b *budgets, rs *reserves, roomless []*place.Batch) *mover {
	effort := routineEffort + routineEffortPerNode*len(d.Snap.Nodes)
	if d.Snap.Destination {
		effort = fullEffort + fullEffortPerNode*len(d.Snap.Nodes)
	}
	return &mover{
		draft: d, snap: d.Snap, state: d.State, placer: d.Placer, forecast: d.Placer.Forecast(), buyer: buy.New(d),
		fleet: f, budgets: b, reserves: rs, dependents: newDependents(d.Snap, d.State),
		harm: harmCheck{draft: d, snap: d.Snap, state: d.State, roomless: roomless}, effort: effort,
	}
}

// newMove returns a move that has not been tried.
func (mv *mover) newMove(nodes []*candidate, scope scope) *move {
	m := &move{nodes: nodes, scope: scope, lasts: horizon}
	for _, c := range nodes {
		m.price += c.Price
		draws := mv.budgets.draws(c)
		m.evictions += mv.fleet.evictionCost(c) * (1 + strainWeight*draws.Strain() + loneWeight*draws.Lone())
		m.lasts = min(m.lasts, mv.fleet.lifetime(c))
	}
	return m
}

// with runs a step in which moves have another strictness than usual.
func (mv *mover) with(strictness fit.Strictness, step func()) {
	mv.strictness = strictness
	step()
	mv.strictness = fit.Strict
}

// evaluate tries a move with replacements, and undoes it.
func (mv *mover) evaluate(nodes []*candidate) *move {
	return mv.tryOut(mv.newMove(nodes, withReplacements))
}

// tryOut fills in what would come of a new move, and leaves the state as it was.
func (mv *mover) tryOut(m *move) *move {
	mv.state.WhatIf(func() {
		arrivals := mv.play(m)
		if m.sound() {
			mv.harm.judge(m, arrivals)
		}
	})
	return m
}

// attempt tries a new move, and leaves it in the state if it is sound. It then returns the pods that it has placed.
func (mv *mover) attempt(m *move) (arrivals []*fit.Resident, made bool) {
	made = mv.state.Try(func() bool {
		dependents := mv.dependents.on(residentsOf(m.nodes))
		// displaced are the planned pods that the move has upset and placed anew. Others may have relied on those in turn.
		var displaced []*fit.Resident
		arrivals = mv.play(m)
		if !m.sound() {
			return false
		}
		arrivals = mv.applyForecast(m, arrivals)
		if mv.snap.Destination {
			dependents = append(dependents, mv.draft.Unsettled(mv.dependents.exposed)...)
			arrivals = append(arrivals, mv.state.Arrivals(func() { displaced = mv.replaceUpset(m, dependents) })...)
		}
		arrivals = mv.resettle(m, arrivals)
		mv.harm.judge(m, arrivals)
		m.upsets = slices.ContainsFunc(dependents, mv.dependents.upset) || slices.ContainsFunc(m.left, mv.draft.InGang) ||
			len(mv.draft.Unsettled(slices.Concat(arrivals, dependents, mv.dependents.on(displaced), mv.dependents.exposed))) > 0
		return m.sound()
	})
	return arrivals, made
}

// play changes the state as a move would, and returns the pods that it has placed.
func (mv *mover) play(m *move) []*fit.Resident {
	pool := m.nodes[0].pool
	r := mv.reserves.of(pool)
	// An empty node goes whatever may come, as nothing is lost but the wait for another.
	if r == nil || m.evictions == 0 || !m.reason().SavesMoney() {
		return mv.state.Arrivals(func() { mv.relocate(m) })
	}
	before := r.held(mv.reserves.sharesHeld(pool, r))
	arrivals := mv.state.Arrivals(func() { mv.relocate(m) })
	if m.possible() {
		m.reserved = max(before-r.held(mv.reserves.sharesHeld(pool, r)), 0)
	}
	return arrivals
}

// relocate finds room for pods: on the nodes that stay if it can, and else on new ones.
func (mv *mover) relocate(m *move) {
	bought := m.bought
	pods := mv.clear(m)
	movesPlaceholders := slices.ContainsFunc(pods, mv.draft.Placeholder)
	mv.besideWhatLingers(m, pods, func() {
		left := mv.placer.WithAffinity(pods, func(pods []*model.Pod) []*model.Pod { return mv.placePods(m, pods) }, func() { m.bought = bought })
		m.left = append(m.left, left...)
		if len(m.left) == 0 && !m.reason().Forced() {
			mv.keepFloors(m, movesPlaceholders)
		}
	})
}

// clear takes a move's nodes out of the state, and returns the pods that need others.
func (mv *mover) clear(m *move) []*model.Pod {
	mv.evict(m)
	var pods []*model.Pod
	for _, c := range m.nodes {
		for _, r := range c.Residents {
			switch {
			case r.Planned() && mv.snap.Expendable(r.Pod.Shape), r.Pod.Refused != nil && mv.draft.NeedsHome(r.Pod):
				m.left = append(m.left, r.Pod)
			case r.Planned() || mv.draft.NeedsHome(r.Pod):
				pods = append(pods, r.Pod)
			}
		}
		mv.state.RemoveNode(c.Node)
		mv.count(c.Machine, -1)
	}
	return pods
}

// evict gives the pods of a move the classes as which they are placed.
func (mv *mover) evict(m *move) {
	var pods []*fit.Resident
	for _, c := range m.nodes {
		for _, r := range c.Residents {
			if mv.draft.NeedsHome(r.Pod) {
				pods = append(pods, r)
			}
		}
	}
	if !m.reason().Forced() {
		mv.state.Moves.Evict(pods, mv.strictnessOf)
		return
	}
	for _, r := range pods {
		mv.state.Moves.Displace(r)
	}
}

func (mv *mover) strictnessOf(from *fit.Node) fit.Strictness {
	if mv.strictness == fit.Strict && mv.fleet.byIndex[from.Index].mustGo(mv.snap) {
		return fit.Lenient
	}
	return mv.strictness
}

// count books a machine as one that stays (1) or takes that back (-1), for the length of the trial.
func (mv *mover) count(m *model.Machine, sign int) {
	mv.budgets.allow.count(m, sign)
	mv.state.OnRevert(func() { mv.budgets.allow.count(m, -sign) })
}

// placePods puts pods in the room that there is, buys for the rest if the move may, and returns those that are left.
func (mv *mover) placePods(m *move, pods []*model.Pod) []*model.Pod {
	left := mv.placer.Classify(pods)
	searches := mv.placer.Searches()
	// The scheduler counts a draining node as a domain, so a spread does not give up its zone.
	mv.state.Spreads.WhileDraining(nodesOf(m.nodes), func() {
		switch {
		case m.target != nil:
			left = mv.placer.Onto([]*fit.Node{m.target}, left)
		case m.scope == intoFreeRoom:
			left = mv.placer.AllOrNothing(left)
		case m.scope == withReplacements:
			left = mv.placer.Tightly(left)
		}
	})
	m.crowded = place.Unwrap(left)
	mv.effort -= 1 + mv.placer.Searches() - searches
	return mv.replace(m, m.crowded)
}

// replaceUpset finds new places for the planned pods that a move has upset. In a destination that costs
// nothing, as they have not started anywhere yet. It returns them as they were.
func (mv *mover) replaceUpset(m *move, dependents []*fit.Resident) (displaced []*fit.Resident) {
	var pods []place.Pod
	for _, r := range dependents {
		// A pod that a last resort was bought for stays with it.
		anchored := r.Node.Source == nil && (mv.draft.Catalog().Eligible.Resort(r.Class) > model.Ordinary || r.Class.Consent.NamesTypes())
		if mv.dependents.upset(r) && !mv.draft.InGang(r.Pod) && !anchored {
			mv.state.Remove(r)
			displaced = append(displaced, r)
			pods = append(pods, place.Pod{Pod: r.Pod, Class: r.Class})
		}
	}
	m.left = append(m.left, mv.replace(m, place.Unwrap(mv.placer.Tightly(pods)))...)
	return displaced
}

// resettle places once more the move's own pods that its new machines have unsettled. It returns all its pods as they are then.
func (mv *mover) resettle(m *move, arrivals []*fit.Resident) []*fit.Resident {
	if len(m.bought) == 0 || !m.possible() {
		return arrivals
	}
	unsettled := mv.draft.Unsettled(arrivals)
	if len(unsettled) == 0 {
		return arrivals
	}
	pods := place.Unwrap(mv.placer.Lift(unsettled))
	arrivals = slices.DeleteFunc(slices.Clone(arrivals), func(r *fit.Resident) bool { return !r.Present() })
	return append(arrivals, mv.state.Arrivals(func() { m.left = append(m.left, mv.placePods(m, pods)...) })...)
}
