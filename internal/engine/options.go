package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
)

// Options are what an Engine or a Shadow is made of. Cluster, Pools and Cloud are required, and Store for an Engine.
type Options struct {
	Cluster adapter.Cluster
	Store   adapter.Store
	Pools   adapter.Pools
	Floors  adapter.Floors
	Cloud   cloud.Provider

	// Clock and Executor default to the real clock and to goroutines. Whoever brings an Executor
	// calls Tick; otherwise, Run.
	Clock    Clock
	Executor Executor
	Observer Observer
	Log      *slog.Logger

	// Settings default to model.DefaultSettings. The provider's own limits tighten them.
	Settings *model.Settings
	Timers   pace.Timers
	// NoSteering leaves new and evicted pods to the scheduler.
	NoSteering bool
	// Seed decides what the planner tries at random, and the names of claims.
	Seed uint64
}

// steerer returns the cluster if it can be steered and is to be, and otherwise nil.
func (o *Options) steerer() adapter.Steerer {
	if steerer, able := o.Cluster.(adapter.Steerer); able && !o.NoSteering {
		return steerer
	}
	return nil
}

// Clock tells the time.
type Clock interface {
	Now() time.Time
}

// Executor runs work away from the loop.
type Executor interface {
	// Go runs work at some later time, and then has the function that it returns called on the
	// loop's goroutine, between ticks. The name is that of an effect.Request.
	Go(name string, work func(ctx context.Context) (done func()))
}

// Observer is told what the engine does. Its methods are called on the loop, and must not block.
type Observer interface {
	Event(event effect.Event)
	// Effect reports a finished call, under the name that the Executor was given.
	Effect(name string, took time.Duration, err error)
}
