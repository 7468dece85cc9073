package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/protect"
)

// Recheck says what now stands against a move whose nodes have been closed; nothing means go ahead.
// It applies protections, rations, pauses and floors again, and looks for room without buying any. Budgets
// and timers were applied when the move was chosen, and a forced removal is never refused.
func Recheck(s *model.Snapshot, nodes []string) []model.Blocker {
	state := fit.New(s)
	state.IgnoreTerminating()
	placer := place.New(s, state)
	var moving []*fit.Resident
	for _, name := range nodes {
		if n := state.Node(name); n != nil {
			moving = append(moving, n.Residents...)
		}
	}
	placer.EvictGoing(slices.DeleteFunc(moving, func(r *fit.Resident) bool { return !s.NeedsHome(r.Pod) }), fit.Strict)
	needHomes := func(node *model.Node) []place.Pod {
		return placer.Classify(slices.DeleteFunc(slices.Clone(node.Pods), func(pod *model.Pod) bool { return !s.NeedsHome(pod) }))
	}

	b := newBudgets(s, protect.NewQueue(s))
	var own []*model.Node
	var closing []*fit.Node
	// The pods of drains under way are ahead of the move's own.
	var pods, ahead []place.Pod
	for _, n := range state.Nodes() {
		switch node := n.Source; {
		case slices.Contains(nodes, node.Name):
			own = append(own, node)
			state.RemoveNode(n)
			if !node.Going.Forced() {
				pods = append(pods, needHomes(node)...)
			}
		case node.State == model.Leaving:
			b.bookDrain(node)
			state.RemoveNode(n)
			ahead = append(ahead, needHomes(node)...)
		case node.State == model.Closing:
			// Another move answers for these pods when its own turn comes.
			closing = append(closing, n)
		default:
			b.allow.count(&node.Machine, 1)
		}
	}

	var all []model.Blocker
	for _, node := range own {
		all = append(all, b.recheck(s, node)...)
	}
	if len(pods) == 0 {
		return distinct(all)
	}
	// The plan may have put the other moves before this one, or after it. That matters to spreads and affinities.
	var roomless []model.Blocker
	state.WhatIf(func() {
		for _, n := range closing {
			state.RemoveNode(n)
		}
		roomless = placer.CheckRoom(nodes, pods, ahead)
	})
	if len(roomless) > 0 && len(closing) > 0 && len(placer.CheckRoom(nodes, pods, ahead)) == 0 {
		roomless = nil
	}
	return distinct(append(all, roomless...))
}

// Floors says, by node, which floors have come to need the nodes that are being drained to save money.
// Other machines may be lost, or a minimum raised, at any time after the check.
func Floors(s *model.Snapshot) map[string][]model.Blocker {
	allow := newAllowance(s)
	var draining []*model.Node
	for _, node := range s.Nodes {
		switch {
		case node.State != model.Leaving:
			allow.count(&node.Machine, 1)
		case node.Going.SavesMoney():
			draining = append(draining, node)
		}
	}
	needed := map[string][]model.Blocker{}
	for _, node := range draining {
		if floors := allow.floors(&node.Machine); len(floors) > 0 {
			needed[node.Name] = floors
			allow.count(&node.Machine, 1)
		}
	}
	return needed
}

// recheck lists what stands against the removal of one closed node, room aside, and books its drain.
func (b *budgets) recheck(s *model.Snapshot, node *model.Node) []model.Blocker {
	if node.Going.Forced() {
		return nil
	}
	pool := b.allow.pools[node.Pool]
	if pool == nil {
		return []model.Blocker{unowned(node, s.Pools)}
	}
	rules := &pool.Disruption
	all := b.allow.halts(pool.Pool, node.Going)
	if !s.Overrides(node, rules, node.Going) {
		all = slices.Concat(all, b.guard.Node(node, rules), b.guard.Jobs(node, rules, node.Going), b.tally.Overdrawn(b.guard.Disruptions(node, rules)))
	} else if protect.Holds(node.Pinned, node.Going) {
		all = append(all, *node.Pinned)
	}
	spent, _ := b.rations.Overdrawn(b.guard.Draws(node, pool.Pool, node.Going))
	all = append(all, spent...)
	b.bookDrain(node)
	if node.Going.SavesMoney() {
		all = append(all, b.allow.floors(&node.Machine)...)
	}
	return all
}
