package engine

import (
	"context"

	"github.com/neap/neap/internal/plan"
)

// scansPerBound spaces out the proofs of the lower bound, on which no decision rests.
const scansPerBound = 4

// bound is the least for which the present work could run.
type bound struct {
	gate
	// prover belongs to the effect that is under way, if one is.
	prover plan.Prover
	// hourly was proved at that revision of the engine.
	hourly   float64
	revision uint64
}

func (e *Engine) proveBound() {
	b := &e.bound
	if !b.open(e.now) || b.revision == e.revision() || e.distrust() != nil || !e.inventory.settled() {
		return
	}
	b.revision = e.revision()
	b.next = e.now.Add(scansPerBound * e.timers.Scan * e.bulk())
	s := e.snapshot()
	var hourly float64
	e.do(&b.gate, "plan.bound", "cluster", func(context.Context) (err error) {
		defer recoverInto(&err)
		hourly = b.prover.Bound(s)
		return nil
	}, func(err error) {
		if err == nil {
			b.hourly = hourly
		}
	})
}
