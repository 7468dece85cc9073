package engine

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// firstRutPause is how soon a move may be repeated for the first time.
const firstRutPause = 4 * time.Minute

// rut notices consolidation that goes round in a circle, as it does when the scheduler keeps placing
// pods otherwise than the plan foresaw. While the work stays the same, every move that succeeds lowers
// the bill, so no move should come up twice. One that does is put off, for twice as long each time.
type rut struct {
	// work is how many pods there were when the moves were made.
	work  int
	moves penalties[moveKey]
	// replacements are the offerings that have failed to deliver for a move.
	replacements penalties[model.Key]
}

func newRut(work int) rut {
	return rut{work: work, moves: penalties[moveKey]{}, replacements: penalties[model.Key]{}}
}

// moveKey tells a move by the price of what it removes, and the bill and the size of the fleet that
// its plan arrives at. Prices are in millionths.
type moveKey struct {
	removed, bill int64
	nodes         int
}

func (e *Engine) keyOfMove(plan *model.Plan, claims []*claim) moveKey {
	key := moveKey{bill: int64(math.Round(1e6 * plan.Cost.After)), nodes: len(plan.Keep) + len(plan.Launch)}
	for _, c := range claims {
		key.removed += int64(math.Round(1e6 * e.show(c).Price))
	}
	return key
}

// watchWork forgets all moves once the work has changed.
func (e *Engine) watchWork(s *model.Snapshot) {
	e.rut.moves.forget(e.now.Add(-e.longestSavingPause()))
	// During a drain, pods are for a moment absent or double.
	if slices.ContainsFunc(s.Nodes, func(n *model.Node) bool { return n.State == model.Leaving }) {
		return
	}
	work := countWork(s.Pending)
	for _, n := range s.Nodes {
		work += countWork(n.Pods)
	}
	if work != e.rut.work {
		e.rut = newRut(work)
		maps.DeleteFunc(e.backoffs.removals, func(_ string, p penalty) bool { return p.cause.Reason == model.NoProgress })
	}
}

func countWork(pods []*model.Pod) (n int) {
	for _, pod := range pods {
		if !pod.Terminating && !pod.Shape.Daemon {
			n++
		}
	}
	return n
}

// putOff reports whether a move has to wait, and if so keeps its nodes until then.
func (e *Engine) putOff(key moveKey, claims []*claim, launches []model.Launch) bool {
	longest := e.rut.moves[key]
	for _, l := range launches {
		if p := e.rut.replacements[penaltyKey(l.Key)]; p.until.After(longest.until) {
			longest = p
		}
	}
	if !e.now.Before(longest.until) {
		return false
	}
	for _, c := range claims {
		longest.cause.Object = c.object()
		e.backoffs.removals[c.Name] = longest
		e.reshow(c)
	}
	return true
}

func (e *Engine) noteMove(key moveKey) {
	e.rut.moves.impose(key, e.now, firstRutPause, e.longestSavingPause(), model.Blocker{
		Reason: model.NoProgress, Detail: "would go in a move that has been tried before, and left the bill where it was",
	})
}

func (e *Engine) noteFailedReplacement(key model.Key) {
	e.rut.replacements.impose(penaltyKey(key), e.now, firstRutPause, e.longestSavingPause(), model.Blocker{
		Reason: model.NoProgress, Detail: "would be replaced from " + offeringObject(key) + ", which failed an earlier move",
	})
}

// longestSavingPause caps the wait between tries of a consolidation. Each may buy machines in vain, and a saving can wait.
func (e *Engine) longestSavingPause() time.Duration { return 12 * e.timers.BackoffMax }
