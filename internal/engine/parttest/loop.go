// Package parttest is for testing one part of the engine with no Engine.
//
// Nothing here happens by itself: a test steps the part, looks at what it has asked for, and chooses
// which calls run, which fail, and when.
package parttest

import (
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
)

// ErrNoAnswer is a failure that says nothing of whether the call had its effect.
var ErrNoAnswer = errors.New("no answer")

// harmful are the calls that a deposed leader must never make. A Loop fails any test in which one is asked for with no fence.
var harmful = []string{
	"cloud.Launch", "cloud.Terminate", "cloud.Grow", "cloud.Cancel", "cloud.CreateGroup", "cloud.DeleteGroup", "cloud.Acknowledge",
	"cluster.Mark", "cluster.Drain", "cluster.Forget", "cluster.SetFinalizer", "cluster.Answer", "store.DeleteClaim",
}

// Loop is a turn on a virtual clock, and the effects that have come out of it.
type Loop struct {
	T    testing.TB
	Turn *effect.Turn

	// fence is nil until a ledger is held.
	fence *store.Fence
	// waiting has the calls that have been asked for and not taken, oldest first.
	waiting []effect.Request
	events  []effect.Event
}

// NewLoop returns a loop whose zero timers have their defaults.
func NewLoop(t testing.TB, timers pace.Timers) *Loop {
	turn := &effect.Turn{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Timers: timers.WithDefaults(), Log: slog.New(slog.DiscardHandler)}
	return &Loop{T: t, Turn: turn}
}

// Pass moves the clock, and does nothing else.
func (l *Loop) Pass(d time.Duration) { l.Turn.Now = l.Turn.Now.Add(d) }

func (l *Loop) collect() {
	effects := l.Turn.Take()
	for _, request := range effects.Requests {
		if !request.Fenced && slices.Contains(harmful, request.Name) {
			l.T.Errorf("%s is asked for with no fence", request.Name)
		}
	}
	l.waiting = append(l.waiting, effects.Requests...)
	l.events = append(l.events, effects.Events...)
}

// Asked counts the calls of a name that wait to be taken.
func (l *Loop) Asked(name string) (calls int) {
	l.collect()
	for _, request := range l.waiting {
		if request.Name == name {
			calls++
		}
	}
	return calls
}

// Told counts the events of a kind so far.
func (l *Loop) Told(kind effect.EventKind) (events int) {
	l.collect()
	for _, event := range l.events {
		if event.Kind == kind {
			events++
		}
	}
	return events
}

// Take takes out the oldest waiting call of a name. There must be one.
func (l *Loop) Take(name string) effect.Request {
	l.T.Helper()
	l.collect()
	i := slices.IndexFunc(l.waiting, func(request effect.Request) bool { return request.Name == name })
	if i < 0 {
		l.T.Fatalf("%s has not been asked for", name)
	}
	request := l.waiting[i]
	l.waiting = slices.Delete(l.waiting, i, i+1)
	return request
}

// Call runs a call that has been taken, behind the fence if it asks for that, and does not finish it.
func (l *Loop) Call(request effect.Request) error {
	if request.Fenced {
		if err := l.fence.Check(l.T.Context()); err != nil {
			return err
		}
	}
	return request.Call.Run(l.T.Context())
}

// Try takes, runs and finishes a call, and returns its error.
func (l *Loop) Try(name string) error {
	l.T.Helper()
	request := l.Take(name)
	err := l.Call(request)
	l.Turn.Finish(request, err)
	return err
}

// Run is Try for a call that must work.
func (l *Loop) Run(name string) {
	l.T.Helper()
	if err := l.Try(name); err != nil {
		l.T.Fatalf("%s: %v", name, err)
	}
}

// Fail takes a call, and finishes it with ErrNoAnswer without running it.
func (l *Loop) Fail(name string) {
	l.T.Helper()
	l.Turn.Finish(l.Take(name), ErrNoAnswer)
}

// TryAll tries the waiting calls whose names have a prefix, and counts them.
func (l *Loop) TryAll(prefix string) (calls int) {
	l.collect()
	for _, request := range slices.Clone(l.waiting) {
		if strings.HasPrefix(request.Name, prefix) {
			_ = l.Try(request.Name) // The part that asked has been given the error.
			calls++
		}
	}
	return calls
}

// Expect ends the test unless two values are deeply equal.
func (l *Loop) Expect(what string, got, want any) {
	l.T.Helper()
	if !reflect.DeepEqual(got, want) {
		l.T.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// ExpectAfter demands that something happens after d, and not a second sooner. step is to step the part, and say whether it has.
func (l *Loop) ExpectAfter(d time.Duration, what string, step func() bool) {
	l.T.Helper()
	l.Pass(d - time.Second)
	if step() {
		l.T.Fatalf("%s: sooner than after %s", what, d)
	}
	l.Pass(time.Second)
	if !step() {
		l.T.Fatalf("%s: not after %s", what, d)
	}
}
