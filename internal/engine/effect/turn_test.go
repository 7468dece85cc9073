package effect_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
)

// outcome is a call that notes how it was finished, and whether its gate was free by then.
type outcome struct {
	gate pace.Gate
	err  error
	busy bool
}

func (*outcome) Run(context.Context) error { return nil }

func (o *outcome) Finish(err error) {
	o.err = err
	o.busy = o.gate.Busy()
}

func TestAGateIsShutFromTheAskingAndPausedByAFailure(t *testing.T) {
	l := parttest.NewLoop(t, pace.Timers{Retry: 7 * time.Second})
	call := &outcome{}
	l.Turn.Ask(effect.Request{Name: "cloud.Test", Gate: &call.gate, Call: call})
	l.Pass(time.Hour)
	l.Expect("open before the call has run", l.Turn.Open(&call.gate), false)

	l.Fail("cloud.Test")
	l.Expect("the call's error", call.err, parttest.ErrNoAnswer)
	l.Expect("busy during Finish", call.busy, false)
	l.ExpectAfter(7*time.Second, "the retry", func() bool { return l.Turn.Open(&call.gate) })
}

func TestEffectsAreTakenOnceInTheOrderOfTheAsking(t *testing.T) {
	l := parttest.NewLoop(t, pace.Timers{})
	l.Turn.Ask(effect.Request{Name: "first"})
	l.Turn.Ask(effect.Request{Name: "second"})
	l.Turn.Record(effect.Event{Kind: effect.Evicted})

	effects := l.Turn.Take()
	l.Expect("calls", effects.Requests[0].Name+" "+effects.Requests[1].Name, "first second")
	l.Expect("events", effects.Events, []effect.Event{{At: l.Turn.Now, Kind: effect.Evicted}})
	l.Expect("effects left", l.Turn.Take(), effect.Effects{})
}

func TestOnlyTheNamedAnswersAreIgnored(t *testing.T) {
	wrapped := fmt.Errorf("pricing: %w", errors.ErrUnsupported)
	if effect.Ignore(wrapped, context.Canceled, errors.ErrUnsupported) != nil || effect.Ignore(wrapped, context.Canceled) == nil {
		t.Error("the wrong errors are ignored")
	}
}
