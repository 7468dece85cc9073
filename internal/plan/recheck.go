package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// Recheck says what now stands against a move whose nodes have been closed; nothing means go ahead.
// It applies protections, rations, pauses and floors again, and looks for room without buying any. Budgets
// and timers were applied when the move was chosen, and a forced removal is never refused.
func Recheck(s *model.Snapshot, nodes []string) []model.Blocker {
	state := fit.New(s)
	allow := newAllowance(s)
	guard := protect.New(s)
	tally := protect.NewQueue(s)
	rations := protect.NewRations(s)
	var own []*model.Node
	var ownPods, otherPods []evictee
	var moving []*fit.Resident
	for _, name := range nodes {
		if n := state.Node(name); n != nil {
			moving = append(moving, n.Residents...)
		}
	}
	state.LookAhead()
	uprootGoing(s, state, slices.DeleteFunc(moving, func(r *fit.Resident) bool { return !s.NeedsHome(r.Pod) }), fit.Strict)
	for _, n := range state.Nodes() {
		node := n.Source
		pods := &otherPods
		switch {
		case slices.Contains(nodes, node.Name):
			own = append(own, node)
			pods = &ownPods
		case node.State == model.Leaving:
			tally.Spend(guard.Disruptions(node, allow.rules(node.Pool)), 1)
			if pool := allow.pools[node.Pool]; pool != nil {
				rations.Spend(guard.Draws(node, pool.Pool, node.Going), 1)
			}
		case node.State == model.Closing:
			// Another move answers for these pods when its own turn comes.
			state.RemoveNode(n)
			continue
		default:
			allow.count(&node.Machine, 1)
			continue
		}
		state.RemoveNode(n)
		for _, pod := range node.Pods {
			if s.NeedsHome(pod) && (pods == &otherPods || !node.Going.Forced()) {
				*pods = append(*pods, evictee{pod, state.ClassOf(pod)})
			}
		}
	}

	var all []model.Blocker
	for _, node := range own {
		pool := allow.pools[node.Pool]
		switch {
		case node.Going.Forced():
		case pool == nil:
			all = append(all, unowned(node))
		default:
			rules := &pool.Disruption
			disruptions := guard.Disruptions(node, rules)
			all = append(all, allow.switches(pool.Pool, node.Going)...)
			if !s.Overrides(node, rules, node.Going) {
				all = slices.Concat(all, guard.Node(node, rules), guard.Jobs(node, rules, node.Going), tally.Overdrawn(disruptions))
			} else if protect.Holds(node.Pinned, node.Going) {
				all = append(all, *node.Pinned)
			}
			tally.Spend(disruptions, 1)
			draws := guard.Draws(node, pool.Pool, node.Going)
			spent, _ := rations.Overdrawn(draws)
			all = append(all, spent...)
			rations.Spend(draws, 1)
			if node.Going.SavesMoney() {
				all = append(all, allow.floors(&node.Machine)...)
			}
		}
	}
	if len(ownPods) == 0 {
		return distinct(all)
	}
	preemptAll(s, state, nodes)
	return distinct(append(all, homeless(s, state, ownPods, otherPods)...))
}

// homeless names the pods that find no room, if the pods of drains under way come first, or else the
// harm that the room which there is would do.
func homeless(s *model.Snapshot, state *fit.State, pods, ahead []evictee) []model.Blocker {
	h := newPlacer(s, state)
	var left []evictee
	var harm *model.Blocker
	for _, place := range []func([]evictee) []evictee{h.asPlanned, h.forecast} {
		state.Try(func() bool {
			state.AsScheduler(func() { h.asPlanned(ahead) })
			placed := state.Arrivals(func() { left = place(pods) })
			if len(left) == 0 {
				harm = state.Harm(placed, s.KeepsNode)
			}
			return false
		})
		if len(left) == 0 && harm == nil {
			return nil
		}
	}
	if harm != nil {
		return []model.Blocker{*harm}
	}
	return noLongerFit(left)
}

func noLongerFit(left []evictee) []model.Blocker {
	all := make([]model.Blocker, len(left))
	for i, e := range left {
		all[i] = model.Blocker{Reason: model.NoPlaceToMovePods, Object: "pod/" + e.pod.Name, Detail: "no longer fits on any other node"}
	}
	return all
}

func unowned(node *model.Node) model.Blocker {
	return model.Blocker{
		Reason: model.NotAutoscaled, Object: "node/" + node.Name, Detail: "belongs to no pool", Remedy: "adopt it into a pool",
	}
}

// distinct drops repeated blockers, and keeps the order of the rest.
func distinct(all []model.Blocker) []model.Blocker {
	if len(all) < 2 {
		return all
	}
	seen := make(map[model.Blocker]bool, len(all))
	return slices.DeleteFunc(all, func(b model.Blocker) bool {
		repeated := seen[b]
		seen[b] = true
		return repeated
	})
}
