package engine

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Options are what an engine is made of. Cluster, Pools and Cloud are required, and Store unless DryRun is set.
type Options struct {
	Cluster Cluster
	Store   Store
	Pools   Pools
	Floors  Floors
	Cloud   cloud.Provider

	// Clock and Executor default to the real clock and to goroutines. Whoever brings an Executor
	// calls Tick; otherwise, Run.
	Clock    Clock
	Executor Executor
	Observer Observer
	Log      *slog.Logger

	// Settings default to model.DefaultSettings. The provider's own limits tighten them.
	Settings *model.Settings
	Timers   Timers
	// DryRun makes no write to the cluster, the store or the cloud, and reports what would be done.
	DryRun bool
	// NoSteering leaves new nodes to the scheduler: no holds and no earmarks.
	NoSteering bool
	// Seed decides the planner's ties and the jitter of expiry.
	Seed uint64
}

// Timers are the engine's waiting times. A zero field takes its value from DefaultTimers.
type Timers struct {
	// Tick is the longest that Run sleeps.
	Tick time.Duration
	// Waiting work is planned once none has arrived for BatchIdle, or BatchMax after the first.
	BatchIdle, BatchMax time.Duration
	// Scan is how often removals are weighed, and work that could not be placed is tried again.
	// Removals are weighed less often in a cluster that is large, or in which nothing happens.
	Scan time.Duration
	// Poll is how often instances and groups are listed while machines are on their way, and
	// Refresh how often otherwise.
	Poll, Refresh time.Duration
	// Catalog is how often machine types, limits and drift are asked for, and stored claims are checked.
	Catalog time.Duration
	// Call bounds one call to the cloud or the orchestrator.
	Call time.Duration
	// Retry is the pause after a failed call, and between the steps of a drain.
	Retry time.Duration

	// Launch is how long the cloud has to answer a launch for certain.
	Launch time.Duration
	// Join is how long a machine has to become a ready node, unless its group says otherwise.
	Join time.Duration
	// CreateGroup is how long a new group has to come into being.
	CreateGroup time.Duration
	// EmptyGroup is how long a group that Neap created stays empty before it is deleted.
	EmptyGroup time.Duration
	// Hold is the longest that a ready node is kept closed for its daemons. Steering its pods to it
	// may take as long again.
	Hold time.Duration
	// Settle is how long pods have to land on a node that is open to them.
	Settle time.Duration
	// Orphan is how long an instance may be without a claim, and how far the cloud's lists may lag.
	Orphan time.Duration
	// Force is how long a forced drain may last before the machine is terminated regardless.
	Force time.Duration

	// Avoid is how long a sold-out or interrupted offering is passed over.
	Avoid time.Duration
	// Backoff is the first pause after a group, a gang or a replacement has failed. It doubles
	// with each failure up to BackoffMax, and starts over after six times BackoffMax without one.
	Backoff, BackoffMax time.Duration
}

// DefaultTimers returns the waiting times in force unless the operator says otherwise.
func DefaultTimers() Timers { return Timers{}.withDefaults() }

func (t Timers) withDefaults() Timers {
	return Timers{
		Tick:        cmp.Or(t.Tick, time.Second),
		BatchIdle:   cmp.Or(t.BatchIdle, time.Second),
		BatchMax:    cmp.Or(t.BatchMax, 10*time.Second),
		Scan:        cmp.Or(t.Scan, 15*time.Second),
		Poll:        cmp.Or(t.Poll, 5*time.Second),
		Refresh:     cmp.Or(t.Refresh, 30*time.Second),
		Catalog:     cmp.Or(t.Catalog, 5*time.Minute),
		Call:        cmp.Or(t.Call, time.Minute),
		Retry:       cmp.Or(t.Retry, 2*time.Second),
		Launch:      cmp.Or(t.Launch, 5*time.Minute),
		Join:        cmp.Or(t.Join, 15*time.Minute),
		CreateGroup: cmp.Or(t.CreateGroup, 15*time.Minute),
		EmptyGroup:  cmp.Or(t.EmptyGroup, time.Minute),
		Hold:        cmp.Or(t.Hold, 30*time.Second),
		Settle:      cmp.Or(t.Settle, 30*time.Second),
		Orphan:      cmp.Or(t.Orphan, 2*time.Minute),
		Force:       cmp.Or(t.Force, 10*time.Minute),
		Avoid:       cmp.Or(t.Avoid, 3*time.Minute),
		Backoff:     cmp.Or(t.Backoff, 5*time.Minute),
		BackoffMax:  cmp.Or(t.BackoffMax, 30*time.Minute),
	}
}

// Named returns each timer under the name by which an operator sets it.
func (t *Timers) Named() map[string]*time.Duration {
	return map[string]*time.Duration{
		"tick": &t.Tick, "batch-idle": &t.BatchIdle, "batch-max": &t.BatchMax, "scan": &t.Scan,
		"poll": &t.Poll, "refresh": &t.Refresh, "catalog": &t.Catalog, "call": &t.Call, "retry": &t.Retry,
		"launch": &t.Launch, "join": &t.Join, "create-group": &t.CreateGroup, "empty-group": &t.EmptyGroup,
		"hold": &t.Hold, "settle": &t.Settle, "orphan": &t.Orphan, "force": &t.Force,
		"avoid": &t.Avoid, "backoff": &t.Backoff, "backoff-max": &t.BackoffMax,
	}
}
