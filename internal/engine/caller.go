package engine

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/store"
)

// caller turns the effects that the parts have asked for into events and calls. Nothing else in the engine reaches the world.
type caller struct {
	turn     *effect.Turn
	clock    Clock
	executor Executor
	// observer and publisher may be nil.
	observer  Observer
	publisher adapter.Publisher

	// fence is set once the ledger is held, and no fenced call is asked for before then. It stays nil in shadow mode.
	fence *store.Fence
	// deposed is set for good once a call has found that another engine holds the ledger.
	deposed atomic.Bool
}

// beginTurn starts a tick, or the finishing of a call.
func (c *caller) beginTurn() { c.turn.Now = c.clock.Now() }

// endTurn carries out what has been asked for since beginTurn.
func (c *caller) endTurn() {
	effects := c.turn.Take()
	for _, event := range effects.Events {
		c.publish(event)
	}
	for _, request := range effects.Requests {
		c.start(request)
	}
}

// publish logs an event too. Unless it is a warning, what is said of single pods repeats what is
// said of their machines, so it is logged only when debugging.
func (c *caller) publish(event effect.Event) {
	level := slog.LevelInfo
	switch {
	case event.Warning:
		level = slog.LevelWarn
	case strings.HasPrefix(event.Object, "pod/"):
		level = slog.LevelDebug
	}
	c.turn.Log.Log(context.Background(), level, event.Message, //nolint:forbidigo // A log does not block on its context.
		"event", event.Kind, "object", event.Object, "pool", event.Pool, "reason", event.Reason)
	if c.observer != nil {
		c.observer.Event(event)
	}
	if c.publisher != nil {
		c.publisher.Record(event)
	}
}

func (c *caller) start(request effect.Request) {
	clock := c.clock
	fence := c.fence
	timeout := c.turn.Timers.Call
	c.executor.Go(request.Name, func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		began := clock.Now()
		err := run(ctx, request, fence)
		took := clock.Now().Sub(began)
		return func() { c.finish(request, took, err) }
	})
}

func run(ctx context.Context, request effect.Request, fence *store.Fence) error {
	if request.Fenced {
		if err := fence.Check(ctx); err != nil {
			return err
		}
	}
	return request.Call.Run(ctx)
}

func (c *caller) finish(request effect.Request, took time.Duration, err error) {
	if errors.Is(err, adapter.ErrDeposed) {
		c.deposed.Store(true)
	}
	if c.deposed.Load() {
		return
	}
	if c.observer != nil {
		c.observer.Effect(request.Name, took, err)
	}
	c.beginTurn()
	c.turn.Finish(request, err)
	c.endTurn()
}
