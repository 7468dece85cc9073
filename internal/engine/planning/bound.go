package planning

import (
	"context"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/lowerbound"
)

// scansPerBound spaces out the proofs of the lower bound, on which no decision rests.
const scansPerBound = 4

// Bound is the least for which the present work could run.
type Bound struct {
	Planner *Planner

	gate pace.Gate
	// prover belongs to the call that is under way, if one is.
	prover lowerbound.Prover
	// hourly was proved at that revision of the fleet.
	hourly   float64
	revision uint64
}

// Hourly returns the latest bound that has been proved, or 0.
func (b *Bound) Hourly() float64 { return b.hourly }

// Step has the bound proved again, if that is due and anything has changed.
func (b *Bound) Step() {
	p := b.Planner
	if !p.Turn.Open(&b.gate) || b.revision == p.Fleet.Revision() || p.Fleet.Stale() != nil || !p.Inventory.Settled() {
		return
	}
	b.revision = p.Fleet.Revision()
	b.gate.Next = p.Turn.Now.Add(pace.Stretch(scansPerBound*p.Turn.Timers.Scan, p.Fleet.Pods()))
	call := &proveBound{bound: b, prover: &b.prover, snapshot: p.Snapshot()}
	p.Turn.Ask(effect.Request{Name: "plan.bound", Object: "cluster", Gate: &b.gate, Call: call})
}

type proveBound struct {
	bound    *Bound
	prover   *lowerbound.Prover
	snapshot *model.Snapshot
	hourly   float64
}

func (p *proveBound) Run(context.Context) (err error) {
	defer contain.Recover(&err)
	p.hourly = p.prover.Bound(p.snapshot)
	return nil
}

func (p *proveBound) Finish(err error) {
	if err == nil {
		p.bound.hourly = p.hourly
	}
}
