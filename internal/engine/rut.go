package engine

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// rut notices consolidation that gets nowhere, as when the scheduler keeps placing pods otherwise than
// the plan foresaw, or replacements keep failing. While the work stays the same, each plan with a move
// should arrive at a lower bill than the last. Each time that one does not, the next waits twice as long.
type rut struct {
	// work counts the pods. All else is forgotten when it changes.
	work int
	// bill and nodes are what the latest plan with a move arrived at. There has been none if tried is false.
	bill  float64
	nodes int
	tried bool
	pause penalty
}

// watchWork starts afresh once the work has changed, and returns the halt that is in force, if any is.
func (e *Engine) watchWork(s *model.Snapshot) []model.Halt {
	if !midDrain(s) {
		work := countWork(s.Pending)
		for _, n := range s.Nodes {
			work += countWork(n.Pods)
		}
		if work != e.rut.work {
			e.rut = rut{work: work}
		}
	}
	if e.now.Before(e.rut.pause.until) {
		return []model.Halt{{For: model.Underutilized, Cause: e.rut.pause.cause}}
	}
	return nil
}

// midDrain reports whether pods may for a moment be absent or double.
func midDrain(s *model.Snapshot) bool {
	return slices.ContainsFunc(s.Nodes, func(n *model.Node) bool { return n.State == model.Leaving })
}

func countWork(pods []*model.Pod) (n int) {
	for _, pod := range pods {
		if pod.IsWork() {
			n++
		}
	}
	return n
}

// noteConsolidation judges a plan of which a consolidation has begun. Fewer nodes count as progress
// at the same bill, as a cloud may give no prices.
func (e *Engine) noteConsolidation(plan *model.Plan) {
	const rounding = 1e-9
	r, bill, nodes := &e.rut, plan.Cost.After, len(plan.Keep)+len(plan.Launch)
	if r.tried && bill > r.bill-rounding && (bill > r.bill+rounding || nodes >= r.nodes) {
		e.setBack()
	}
	r.bill, r.nodes, r.tried = bill, nodes, true
}

// setBack pauses consolidation, for longer than the last time.
func (e *Engine) setBack() {
	if e.past(e.rut.pause.until, e.longestSavingPause()) {
		e.rut.pause = penalty{}
	}
	e.rut.pause.impose(e.now, e.timers.Settle, e.longestSavingPause(), model.Blocker{
		Reason: model.NoProgress, Object: "cluster", Detail: "has been consolidated without its bill falling", Remedy: "wait",
	})
}

// longestSavingPause caps the wait between tries of a consolidation. Each may buy machines in vain, and a saving can wait.
func (e *Engine) longestSavingPause() time.Duration { return 12 * e.timers.BackoffMax }
