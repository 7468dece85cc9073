// Package engine is the loop: it observes, plans, and moves every claim one step.
//
// It runs on one goroutine and never blocks. Whatever takes time goes through an Executor, and
// time comes from a Clock, so that the simulator can drive the very same code.
package engine

import (
	"context"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
)

// Clock tells the time.
type Clock interface {
	Now() time.Time
}

// Executor runs work away from the loop.
type Executor interface {
	// Go runs work at some later time, and then has the function that it returns called on the
	// loop's goroutine, between ticks. Work
	// touches none of the engine's state. The name says what kind of effect it is.
	Go(name string, work func(ctx context.Context) (done func()))
}

type Cluster = adapter.Cluster
type Finalizer = adapter.Finalizer
type Dialect = adapter.Dialect
type View = adapter.View
type Store = adapter.Store
type ClaimWatcher = adapter.ClaimWatcher
type Ledger = adapter.Ledger
type Pools = adapter.Pools
type Config = adapter.Config
type Floors = adapter.Floors
type Floor = adapter.Floor
type Event = effect.Event
type EventKind = effect.EventKind
type Timers = pace.Timers

var ErrGone = adapter.ErrGone
var ErrConflict = adapter.ErrConflict

const TriggeredScaleUp = effect.TriggeredScaleUp
const NotTriggerScaleUp = effect.NotTriggerScaleUp
const MachineLaunched = effect.MachineLaunched
const NodeReady = effect.NodeReady
const ScaleUpFailed = effect.ScaleUpFailed
const ScaleUpTimedOut = effect.ScaleUpTimedOut
const Compromised = effect.Compromised
const ScaleDown = effect.ScaleDown
const ScaleDownFailed = effect.ScaleDownFailed
const DisruptionBlocked = effect.DisruptionBlocked
const ProtectionOverride = effect.ProtectionOverride
const Evicted = effect.Evicted
const Terminated = effect.Terminated
const OrphanRemoved = effect.OrphanRemoved
const Consolidated = effect.Consolidated
const Retiring = effect.Retiring
const ClaimRestored = effect.ClaimRestored
const GroupCreated = effect.GroupCreated
const GroupDeleted = effect.GroupDeleted
const PlanRejected = effect.PlanRejected
