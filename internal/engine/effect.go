package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// work is the part of an effect that runs away from the loop. It hands results to the effect's
// other half through variables that only the two of them share.
type work func(ctx context.Context) error

// gate lets one effect run at a time, and paces the retries of one that fails.
type gate struct {
	busy     bool
	failures int
	next     time.Time
}

func (g *gate) open(now time.Time) bool { return !g.busy && !now.Before(g.next) }

// do runs work behind a gate that the caller has found open, and then done on the loop.
// The object is what the log names if the work fails.
func (e *Engine) do(g *gate, name, object string, run work, done func(error)) {
	g.busy = true
	clock := e.opts.Clock
	timeout := e.timers.Call
	e.opts.Executor.Go(name, func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		began := clock.Now()
		err := run(ctx)
		took := clock.Now().Sub(began)
		return func() {
			e.now = clock.Now()
			g.busy = false
			if errors.Is(err, ErrDeposed) {
				e.deposed.Store(true)
			}
			if e.Deposed() {
				return
			}
			if e.opts.Observer != nil {
				e.opts.Observer.Effect(name, took, err)
			}
			if err == nil {
				g.failures = 0
			} else {
				g.next = e.now.Add(e.timers.Retry << min(g.failures, 3))
				g.failures++
				e.log.Warn("call failed", "call", name, "object", object, "error", err)
			}
			done(err)
		}
	})
}

// fenced makes work depend on the engine still holding the ledger. It guards every write that
// would do harm if a deposed leader made it.
func (e *Engine) fenced(run work) work {
	fence := e.ledger.fence
	return func(ctx context.Context) error {
		if _, err := fence.check(ctx); err != nil {
			return err
		}
		return run(ctx)
	}
}

// unless turns the errors that are really answers into success.
func unless(err error, answers ...error) error {
	for _, answer := range answers {
		if errors.Is(err, answer) {
			return nil
		}
	}
	return err
}

// record publishes an event and logs it. What is said of single pods repeats what is said of their
// machines, so it is logged only when debugging.
func (e *Engine) record(event Event) {
	event.At = e.now
	level := slog.LevelInfo
	switch {
	case strings.HasPrefix(event.Object, "pod/"):
		level = slog.LevelDebug
	case event.Warning:
		level = slog.LevelWarn
	}
	e.log.Log(context.Background(), level, event.Message,
		"event", event.Kind, "object", event.Object, "pool", event.Pool, "reason", event.Reason)
	if e.opts.Observer != nil {
		e.opts.Observer.Event(event)
	}
	if publisher, able := e.opts.Cluster.(adapter.Publisher); able && !e.opts.DryRun {
		publisher.Record(event)
	}
}

// tell records an event on a claim's node or, while it has none, on the claim.
func (e *Engine) tell(c *claim, kind EventKind, reason model.Reason, format string, args ...any) {
	event := Event{
		Kind: kind, Object: c.object(), UID: string(c.UID), Pool: c.Spec.Pool, Reason: reason,
		Message: fmt.Sprintf(format, args...),
		Warning: kind == ScaleUpFailed || kind == ScaleUpTimedOut || kind == ScaleDownFailed || kind == ProtectionOverride || kind == ClaimRestored,
	}
	if c.node != nil {
		event.UID = c.node.UID
	}
	e.record(event)
}
