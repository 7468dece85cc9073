package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// blame lists the culprits of one fault. It may name more than are at fault, and may repeat one.
type blame []model.Culprit

func blamePool(name string) blame { return blame{{Kind: model.PoolCulprit, Name: name}} }

func blameRemoval(node string) blame { return blame{{Kind: model.RemovalCulprit, Name: node}} }

func blameRemovals(removals []removal) (all blame) {
	for _, rm := range removals {
		all = append(all, blameRemoval(rm.Node)...)
	}
	return all
}

// blameMove names the removals of a move.
func (e *endState) blameMove(move int) (all blame) {
	for _, r := range e.p.Remove {
		if r.Move == move {
			all = append(all, blameRemoval(r.Node)...)
		}
	}
	return all
}

// blamePod names the removal by choice that has the pod move, or else its workload.
func (e *endState) blamePod(pod *model.Pod) blame {
	if e.movedFrom == nil {
		e.movedFrom = map[*model.Pod]string{}
		for name := range e.removed {
			if node := e.nodes[name]; e.removalByChoice(node) != nil {
				for _, moved := range node.Pods {
					e.movedFrom[moved] = name
				}
			}
		}
	}
	if node, moves := e.movedFrom[pod]; moves {
		return blameRemoval(node)
	}
	return blame{{Kind: model.WorkloadCulprit, Name: pod.Subject()}}
}

// blameHost names all that the plan puts on a host and, if that is bought, its move or else its pool.
func (e *endState) blameHost(h *host) (all blame) {
	for _, pl := range h.placements {
		all = append(all, e.blamePod(pl.pod)...)
	}
	switch {
	case h.launch == nil:
		return all
	case h.launch.Move > 0:
		return append(all, e.blameMove(h.launch.Move)...)
	default:
		return append(all, blamePool(h.launch.Pool)...)
	}
}

// blameLaunches is blameHost for the launches that pass a test.
func (e *endState) blameLaunches(test func(*host) bool) (all blame) {
	for _, h := range e.launches() {
		if test(h) {
			all = append(all, e.blameHost(h)...)
		}
	}
	return all
}

// blameMovers names the removals that move the pods which pass a test.
func blameMovers(positions []position, test func(*model.Shape) bool) (all blame) {
	for _, s := range positions {
		if s.moves() && test(s.pod.Shape) {
			all = append(all, blameRemoval(s.before.name)...)
		}
	}
	return slices.Compact(all)
}
