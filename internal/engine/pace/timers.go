// Package pace says when the engine acts: its timers, and when each of its two kinds of plan is due.
package pace

import (
	"cmp"
	"slices"
	"time"
)

// Timers are the engine's waiting times. Each has one meaning. A zero field takes its default.
type Timers struct {
	// Tick is the longest that the loop sleeps.
	Tick time.Duration
	// Waiting work is planned once none has arrived for BatchIdle, or BatchMax after the first.
	BatchIdle, BatchMax time.Duration
	// Scan is how often removals are weighed. It is stretched in a cluster that is large, or in which nothing happens.
	Scan time.Duration
	// Replan is how often work that has no machine is planned again.
	Replan time.Duration

	// Poll is how often the cloud is asked about machines while one is on its way in or out, and Refresh how often otherwise.
	Poll, Refresh time.Duration
	// Catalog is how often the cloud is asked what it offers now: machine types, prices, limits, and so which machines have drifted.
	Catalog time.Duration
	// Audit is how often the stored claims are compared with those in memory.
	Audit time.Duration
	// Resync is how often the status of pools is worked out, and capacity requests are answered, if nothing has changed.
	Resync time.Duration
	// Call bounds one call to the cloud or the orchestrator.
	Call time.Duration
	// Retry is the first pause after a call has failed.
	Retry time.Duration
	// Step is the pause between two looks at something that is waited for, such as a drain or the cloud's notices.
	Step time.Duration

	// ViewLag is how far the view of the cluster may trail a write.
	ViewLag time.Duration
	// ListLag is how far the cloud's lists may trail a write.
	ListLag time.Duration
	// Unlisted is how long the cloud's lists may lack a group that is still there.
	Unlisted time.Duration
	// Missing is how long a node or a pool may be gone, and yet come back.
	Missing time.Duration
	// Orphan is how long a machine may be without a claim.
	Orphan time.Duration

	// Launch is how long the cloud has to be certain about a launch.
	Launch time.Duration
	// Terminate is how long a machine may still show once it has been terminated.
	Terminate time.Duration
	// Join is how long a machine has to become a ready node, unless its group says otherwise.
	Join time.Duration
	// CreateGroup is how long a new group has to come into being.
	CreateGroup time.Duration
	// EmptyGroup is how long a group that Neap created stays empty before it is deleted.
	EmptyGroup time.Duration
	// Hold is the longest that a ready node is kept closed for its daemons.
	Hold time.Duration
	// Steer is how long pods have to land on the node to which they are steered. An earmark also gets what is left of Hold.
	Steer time.Duration
	// Settle is how long pods have to land where the scheduler puts them.
	Settle time.Duration

	// Replace is how long it may take to cordon a node and have its replacements, unless those need longer to join.
	Replace time.Duration
	// Force is how long a forced drain may last before the machine is terminated regardless.
	Force time.Duration

	// Avoid is how long a sold-out or interrupted offering is passed over.
	Avoid time.Duration
	// Undo is the first pause after a move has failed its check or lost a replacement, or has saved too little.
	Undo time.Duration
	// Backoff is the first pause after a group, a gang, a new machine or a drain has failed. It doubles
	// with each failure up to BackoffMax, and starts over after six times BackoffMax without one.
	Backoff, BackoffMax time.Duration
}

// DefaultTimers returns the waiting times in force unless the operator says otherwise.
func DefaultTimers() Timers { return Timers{}.WithDefaults() }

// WithDefaults fills in the zero fields.
func (t Timers) WithDefaults() Timers {
	for _, timer := range t.all() {
		if timer.follows != nil {
			timer.fallback = *timer.follows
		}
		*timer.value = cmp.Or(*timer.value, timer.fallback)
	}
	return t
}

// Named returns each timer under the name by which an operator sets it.
func (t *Timers) Named() map[string]*time.Duration {
	named := map[string]*time.Duration{}
	for _, timer := range t.all() {
		named[timer.name] = timer.value
	}
	return named
}

// Defaults spells each timer's default, as name=duration or, for one that follows another, as name=name.
func Defaults() []string {
	all := new(Timers).all()
	pairs := make([]string, len(all))
	for i, t := range all {
		pairs[i] = t.name + "=" + t.fallback.String()
		if at := slices.IndexFunc(all, func(other timer) bool { return other.value == t.follows }); at >= 0 {
			pairs[i] = t.name + "=" + all[at].name
		}
	}
	return slices.Sorted(slices.Values(pairs))
}

// timer is one field of Timers. If it is not set it is the fallback, or else the same as the one that it follows.
type timer struct {
	name     string
	value    *time.Duration
	fallback time.Duration
	follows  *time.Duration
}

// all lists each timer after any that it follows.
func (t *Timers) all() []timer {
	return []timer{
		{name: "tick", value: &t.Tick, fallback: time.Second},
		{name: "batch-idle", value: &t.BatchIdle, fallback: time.Second},
		{name: "batch-max", value: &t.BatchMax, fallback: 10 * time.Second},
		{name: "scan", value: &t.Scan, fallback: 15 * time.Second},
		{name: "replan", value: &t.Replan, follows: &t.Scan},
		{name: "poll", value: &t.Poll, fallback: 5 * time.Second},
		{name: "refresh", value: &t.Refresh, fallback: 30 * time.Second},
		{name: "resync", value: &t.Resync, follows: &t.Refresh},
		{name: "catalog", value: &t.Catalog, fallback: 5 * time.Minute},
		{name: "audit", value: &t.Audit, follows: &t.Catalog},
		{name: "call", value: &t.Call, fallback: time.Minute},
		{name: "retry", value: &t.Retry, fallback: 2 * time.Second},
		{name: "step", value: &t.Step, follows: &t.Retry},
		{name: "orphan", value: &t.Orphan, fallback: 2 * time.Minute},
		{name: "list-lag", value: &t.ListLag, follows: &t.Orphan},
		{name: "unlisted", value: &t.Unlisted, fallback: 30 * time.Minute},
		{name: "missing", value: &t.Missing, follows: &t.Orphan},
		{name: "launch", value: &t.Launch, fallback: 5 * time.Minute},
		{name: "terminate", value: &t.Terminate, follows: &t.Launch},
		{name: "join", value: &t.Join, fallback: 15 * time.Minute},
		{name: "replace", value: &t.Replace, follows: &t.Join},
		{name: "create-group", value: &t.CreateGroup, fallback: 15 * time.Minute},
		{name: "empty-group", value: &t.EmptyGroup, fallback: time.Minute},
		{name: "hold", value: &t.Hold, fallback: 30 * time.Second},
		{name: "steer", value: &t.Steer, follows: &t.Hold},
		{name: "settle", value: &t.Settle, fallback: 30 * time.Second},
		{name: "view-lag", value: &t.ViewLag, follows: &t.Settle},
		{name: "undo", value: &t.Undo, follows: &t.Settle},
		{name: "force", value: &t.Force, fallback: 10 * time.Minute},
		{name: "avoid", value: &t.Avoid, fallback: 3 * time.Minute},
		{name: "backoff", value: &t.Backoff, fallback: 5 * time.Minute},
		{name: "backoff-max", value: &t.BackoffMax, fallback: 30 * time.Minute},
	}
}

// LongestVainPause caps the wait between tries that may each buy machines in vain: of a consolidation, or for a pod
// that the scheduler keeps off sound nodes.
func (t Timers) LongestVainPause() time.Duration { return 12 * t.BackoffMax }
