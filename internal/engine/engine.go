package engine

import (
	"context"
	"errors"

	"github.com/neap/neap/internal/model"
)

// ErrDeposed is what Run returns once another engine has taken the store over.
var ErrDeposed = errors.New("another controller has taken over")

// Engine is the autoscaler. UNBUILT.
type Engine struct{}

// New returns an engine that has done nothing yet.
func New(Options) *Engine { return &Engine{} }

// Tick observes, plans, and moves every claim one step. It never blocks.
func (e *Engine) Tick() {}

// Run ticks until the context ends or the engine is deposed.
func (e *Engine) Run(ctx context.Context) error { <-ctx.Done(); return nil }

// Deposed reports whether another engine has taken over. If so, this one does nothing more.
func (e *Engine) Deposed() bool { return false }

// Status returns the state after the latest tick, or nil before the first.
func (e *Engine) Status() *Status { return nil }

// Snapshot returns the input of the latest plan that weighed removals, or nil before the first.
func (e *Engine) Snapshot() *model.Snapshot { return nil }

// Why explains "node/NAME" or "pod/NAMESPACE/NAME".
func (e *Engine) Why(string) (model.Explanation, error) { return model.Explanation{}, nil }
