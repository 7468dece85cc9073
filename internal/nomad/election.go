package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
)

const leasePath = "leader"

// lease is the leader's Variable. Replicas compare no clocks: a lease has run out when a replica
// has seen its version stay the same for Duration.
type lease struct {
	Holder   string        `json:"holder"`
	Duration time.Duration `json:"duration"`
	Renewed  time.Time     `json:"renewed"`
}

// ErrLeaseLost is the cause with which a leader's context ends when it can no longer be sure that it leads.
var ErrLeaseLost = errors.New("the lease was lost")

// election is one replica's part in choosing a leader. Every write of the lease is a compare-and-set on version.
type election struct {
	vars variables
	log  *slog.Logger
	mine lease
	seen *adapter.Election
	// version is the lease's as last seen, which was first at since.
	version uint64
	since   time.Time
	// until is when this replica's term ends unless it renews the lease: with a third of the lease to spare.
	until atomic.Pointer[time.Time]
}

// run calls work each time that this replica is elected. It returns when ctx ends, or with what work returns while it still leads.
func (e *election) run(ctx context.Context, work func(context.Context) error) error {
	for ctx.Err() == nil {
		won, err := e.acquire(ctx)
		if status(err) == http.StatusForbidden {
			return err
		}
		if err != nil && ctx.Err() == nil {
			e.log.Warn("cannot read the leader's lease", "error", err)
		}
		if !won {
			sleep(ctx, e.mine.Duration/5)
			continue
		}
		err = e.serve(ctx, work)
		if !errors.Is(err, ErrLeaseLost) && !errors.Is(err, adapter.ErrDeposed) {
			return err
		}
		e.log.Warn("no longer the leader", "error", err)
	}
	return nil
}

func (e *election) lapsed() bool { return time.Now().After(*e.until.Load()) }

// acquire takes the lease if it is free or has run out.
func (e *election) acquire(ctx context.Context) (won bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, e.mine.Duration)
	defer cancel()
	held, version, err := e.read(ctx)
	e.seen.Saw(held.Holder, err)
	if err != nil {
		return false, err
	}
	if version != e.version {
		e.version = version
		e.since = time.Now()
	}
	if version != 0 && time.Since(e.since) < held.Duration {
		return false, nil
	}
	err = e.renew(ctx)
	if errors.Is(err, adapter.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

func (e *election) read(ctx context.Context) (held lease, version uint64, err error) {
	variable, err := e.vars.read(ctx, leasePath)
	if variable == nil {
		return held, 0, err
	}
	err = json.Unmarshal([]byte(variable.Items[dataItem]), &held)
	return held, variable.ModifyIndex, err
}

func (e *election) renew(ctx context.Context) error {
	began := time.Now()
	e.mine.Renewed = began.UTC()
	data, err := json.Marshal(e.mine)
	if err != nil {
		return err
	}
	version, err := e.vars.put(ctx, leasePath, e.version, data)
	if err == nil {
		e.version = version
		e.since = began
		e.until.Store(new(began.Add(e.mine.Duration * 2 / 3)))
	}
	return err
}

// serve runs the leader's work while it keeps the lease, and gives the lease up afterwards.
func (e *election) serve(ctx context.Context, work func(context.Context) error) error {
	term, end := context.WithCancelCause(ctx)
	defer end(nil)
	// The lease is kept until the work has stopped, which may be well after ctx has ended.
	keeping, stopKeeping := context.WithCancel(context.WithoutCancel(ctx))
	kept := make(chan struct{})
	go func() {
		defer close(kept)
		if !e.keep(keeping) {
			end(ErrLeaseLost)
		}
	}()
	err := work(adapter.Term{Context: term, Lapsed: e.lapsed, End: func() { end(ErrLeaseLost) }})
	stopKeeping()
	<-kept
	if errors.Is(context.Cause(term), ErrLeaseLost) {
		return ErrLeaseLost
	}
	release, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.mine.Duration/3)
	defer cancel()
	_ = e.vars.remove(release, leasePath, e.version) // If this fails, the lease runs out.
	return err
}

// keep renews the lease until ctx ends, and reports whether it could.
func (e *election) keep(ctx context.Context) bool {
	for sleep(ctx, e.mine.Duration/5) {
		attempt, cancel := context.WithDeadline(context.WithoutCancel(ctx), *e.until.Load())
		err := e.renew(attempt)
		if errors.Is(err, adapter.ErrConflict) {
			// A renewal may have taken effect although its answer was lost.
			if held, version, readErr := e.read(attempt); readErr == nil && held.Holder == e.mine.Holder {
				e.version = version
				err = e.renew(attempt)
			}
		}
		lost := errors.Is(err, adapter.ErrConflict) || err != nil && e.lapsed()
		cancel()
		if lost {
			return false
		}
	}
	return true
}
