package engine

import (
	"fmt"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// longestSavingPause caps the wait between tries of a consolidation. Each may buy machines in vain, and a saving can wait.
func longestSavingPause(t Timers) time.Duration { return 12 * t.BackoffMax }

func newSavings(t Timers, stored map[string]savings.Account) *savings.Book {
	return savings.New(savings.Timers{Settle: t.Settle, Pause: t.Settle, LongestPause: longestSavingPause(t)}, stored)
}

// chargeRations books the pods that a survey lets go, and reports whether any is new. Like a shortfall,
// a charge is stored before its eviction. A pod that is refused and granted again is charged once.
func (e *Engine) chargeRations(s *model.Snapshot, granted []disrupt.Granted) (charged bool) {
	for _, g := range granted {
		c := e.claims.byName[g.Claim]
		if c == nil || !c.is(v1alpha1.Draining) || c.charged[g.Pod.UID] || !s.NeedsHome(g.Pod) || g.Pod.Shape.Owner == "" {
			continue
		}
		if !protect.Rationed(e.show(c), poolIn(s, c.Spec.Pool), model.Reason(c.Status.Removal.Reason)) {
			continue
		}
		if c.charged == nil {
			c.charged = map[string]bool{}
		}
		c.charged[g.Pod.UID] = true
		e.ledger.rations.Charge(g.Pod.Shape.Workload(), g.Replicas, e.now)
		charged = true
	}
	return charged
}

// noteBought charges a machine that growth buys to the moves that have made it necessary.
func (e *Engine) noteBought(launch model.Launch, replaces string) {
	if replaces != "" {
		e.savings.Added(replaces, launch.Price)
		return
	}
	for _, name := range launch.Pods {
		if w := e.demand.waiters[name]; w != nil && w.pod != nil {
			e.savings.BoughtFor(w.pod.Shape.Workload(), launch.Price/float64(len(launch.Pods)))
		}
	}
}

// settleSavings reports the moves that are over.
func (e *Engine) settleSavings(leaving []disrupt.Node) {
	underWay := make(map[string]bool, len(leaving))
	for _, n := range leaving {
		underWay[n.Removal.Move] = true
	}
	for _, outcome := range e.savings.Step(underWay, e.now) {
		e.ledger.change()
		message := fmt.Sprintf("a move that was planned to save %.4g an hour saves %.4g", outcome.Planned, outcome.Realised)
		if outcome.Planned < 0 && !outcome.Undone {
			message = fmt.Sprintf("the first stage of a replacement adds %.4g an hour, until the other nodes that it was bought for have gone", -outcome.Realised)
		}
		e.record(Event{
			Kind: Consolidated, Object: "nodepool/" + outcome.Pool, Pool: outcome.Pool, Reason: model.Underutilized, Warning: outcome.Missed(),
			Message: message,
		})
	}
}
