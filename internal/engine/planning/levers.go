package planning

import (
	"context"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/lever"
	"github.com/neap/neap/internal/model"
)

// scansPerRound spaces out the rounds in which levers are weighed. Each lever costs a scan, and no decision rests on it.
const scansPerRound = 20

// Levers is what each further step would add to the plans of shadow mode.
type Levers struct {
	Planner *Planner

	gate pace.Gate
	// basis is the decision of the latest round. Its steps are weighed one call at a time, so that a shutdown waits for only one.
	basis   *Decision
	steps   []lever.Step
	weighed []model.Lever
	latest  []model.Lever
}

// Latest returns those of the last whole round, or nil before the first. They are immutable.
func (l *Levers) Latest() []model.Lever { return l.latest }

// Step has the next lever weighed, and begins a round if one is due and there has been a scan since the last.
func (l *Levers) Step() {
	p := l.Planner
	if !p.Turn.Open(&l.gate) {
		return
	}
	if len(l.steps) == 0 {
		scanned := p.Scanned()
		if scanned == l.basis || p.Overtaken(scanned) {
			return
		}
		l.basis = scanned
		l.steps = lever.Steps(scanned.Snapshot, scanned.Plan, p.Inventory.Market())
		l.weighed = []model.Lever{}
	}
	if len(l.steps) == 0 {
		l.endRound()
		return
	}
	call := &weighLever{levers: l, step: l.steps[0], snapshot: l.basis.Snapshot}
	p.Turn.Ask(effect.Request{Name: "plan.lever", Object: "cluster", Gate: &l.gate, Call: call})
}

func (l *Levers) endRound() {
	lever.Sort(l.weighed)
	l.latest = l.weighed
	turn := l.Planner.Turn
	l.gate.Next = turn.Now.Add(pace.Stretch(scansPerRound*turn.Timers.Scan, l.Planner.Fleet.Pods()))
}

type weighLever struct {
	levers   *Levers
	step     lever.Step
	snapshot *model.Snapshot
	weighed  model.Lever
}

func (w *weighLever) Run(context.Context) (err error) {
	defer contain.Recover(&err)
	w.weighed, err = w.step.Weigh(w.snapshot)
	return err
}

func (w *weighLever) Finish(err error) {
	l := w.levers
	if err == nil {
		l.weighed = append(l.weighed, w.weighed)
	}
	l.steps = l.steps[1:]
	if len(l.steps) == 0 {
		l.endRound()
	}
}
