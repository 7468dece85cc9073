// Package effect is how the parts of the engine reach the world without touching it.
//
// A part never blocks, and has no clock. It reads the time from a Turn, and leaves there, as values,
// the calls that it wants made and the events that it wants published. The loop takes those out,
// runs each call away from the loop, and hands it back.
package effect

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/neap/neap/internal/engine/pace"
)

// Call is work that takes time: a request to the cloud or the orchestrator, or a search.
// It holds its own input and, once it has run, its result.
type Call interface {
	// Run happens away from the loop. It touches only the call's input and result, never the part that made it.
	Run(ctx context.Context) error
	// Finish happens on the loop, between ticks, and gives the outcome to that part. A deposed leader finishes nothing.
	Finish(err error)
}

// Unheeded is embedded by a Call whose outcome changes nothing.
type Unheeded struct{}

// Finish implements Call.
func (Unheeded) Finish(error) {}

// Request is a call, and how it is to be made.
type Request struct {
	// Name says what kind of call it is, such as "cloud.Launch". The word before the dot is its family.
	Name string
	// Object is what the log names if the call fails.
	Object string
	// Gate, if set, was open, and is busy from now until the call is finished.
	Gate *pace.Gate
	// Fenced calls run only while this engine still holds the ledger. Every write is fenced that would
	// do harm if a deposed leader made it.
	Fenced bool
	Call   Call
}

// Effects are what the parts have asked for, each list in the order of the asking.
type Effects struct {
	Events   []Event
	Requests []Request
}

// Turn is the loop as its parts see it: the time goes in, and effects come out. It belongs to the loop's goroutine.
type Turn struct {
	// Now stands still during a tick, and during the finishing of a call.
	Now    time.Time
	Timers pace.Timers
	Log    *slog.Logger

	effects Effects
}

// Past reports whether at least d has passed since a time.
func (t *Turn) Past(since time.Time, d time.Duration) bool { return t.Now.Sub(since) >= d }

// Open reports whether a call may begin behind a gate now.
func (t *Turn) Open(gate *pace.Gate) bool { return gate.Open(t.Now) }

// Ask has a call made.
func (t *Turn) Ask(request Request) {
	if request.Gate == nil {
		request.Gate = &pace.Gate{}
	}
	request.Gate.Enter()
	t.effects.Requests = append(t.effects.Requests, request)
}

// Record has an event published.
func (t *Turn) Record(event Event) {
	event.At = t.Now
	t.effects.Events = append(t.effects.Events, event)
}

// Take returns the effects that have been asked for since it was last called.
func (t *Turn) Take() Effects {
	effects := t.effects
	t.effects = Effects{}
	return effects
}

// Finish hands back a request whose call has run.
func (t *Turn) Finish(request Request, err error) {
	if err == nil {
		request.Gate.Succeed()
	} else {
		request.Gate.Fail(t.Now, t.Timers.Retry)
		t.Log.Warn("call failed", "call", request.Name, "object", request.Object, "error", err)
	}
	request.Call.Finish(err)
}

// Ignore turns into success the errors that are really answers.
func Ignore(err error, answers ...error) error {
	for _, answer := range answers {
		if errors.Is(err, answer) {
			return nil
		}
	}
	return err
}
