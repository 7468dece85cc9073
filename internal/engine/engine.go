package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/outlook"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/model"
)

// ErrDeposed is what Run returns once another engine has taken the store over.
var ErrDeposed = errors.New("another controller has taken over")

// Engine is the autoscaler. It serves for one term of leadership.
// Status, Snapshot, Why and Deposed are safe from any goroutine; the rest belongs to the loop.
type Engine struct {
	opts   Options
	timers Timers
	log    *slog.Logger
	now    time.Time

	ledger    ledger
	claims    claims
	inventory inventory
	fleet     fleet
	demand    demand
	growth    growth
	scan      scan
	backoffs  backoffs
	savings   *savings.Book
	outlook   outlook.Tracker
	bound     bound
	attempts  []*attempt
	groups    map[string]*group
	moves     *disrupt.Controller
	usher     usher
	strays    strays
	notices   notices
	reports   reports

	deposed  atomic.Bool
	status   atomic.Pointer[Status]
	scanned  atomic.Pointer[decision]
	lastPlan atomic.Pointer[decision]
}

// New returns an engine that has done nothing yet.
func New(opts Options) *Engine {
	if opts.Clock == nil {
		opts.Clock = realClock{}
	}
	if opts.Settings == nil {
		opts.Settings = new(model.DefaultSettings())
	}
	timers := opts.Timers.WithDefaults()
	return &Engine{
		opts:      opts,
		timers:    timers,
		log:       cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		claims:    newClaims(),
		inventory: inventory{catalogs: map[string]*catalog{}},
		demand:    demand{waiters: map[string]*waiter{}, answers: map[string]*answer{}, homes: map[string]*claim{}},
		growth:    growth{losses: 1},
		backoffs:  newBackoffs(),
		savings:   newSavings(timers, nil),
		groups:    map[string]*group{},
		moves: disrupt.New(disrupt.Timers{
			Retry: timers.Retry, Lag: timers.Settle, Abandoned: timers.Settle, Undone: timers.Backoff, Force: timers.Force,
		}),
		strays:  strays{byInstance: map[string]*stray{}, buried: map[string]time.Time{}},
		reports: reports{pools: map[string]*poolReport{}},
	}
}

// Tick observes, plans, and moves every claim one step. It never blocks.
func (e *Engine) Tick() {
	if e.Deposed() {
		return
	}
	e.now = e.opts.Clock.Now()
	defer e.publish()

	if !e.opts.DryRun && !e.takeOver() {
		return
	}
	if !e.takeInventory() {
		return
	}
	e.observe()
	e.proveBound()
	if e.opts.DryRun {
		e.weighRemovals()
		return
	}

	e.hearNotices()
	e.claimStrays()
	e.steer()
	e.stepUsher()
	e.stepClaims()
	e.stepMoves()
	e.stepGroups()

	e.planGrowth()
	e.weighRemovals()
	e.beginLaunches()
	e.stepAttempts()

	e.saveClaims()
	e.saveLedger()
}

func (e *Engine) stepClaims() {
	for _, c := range e.claims.awake {
		if c.dropped {
			continue
		}
		switch c.Status.Phase {
		case v1alpha1.Launched:
			e.awaitNode(c)
		case v1alpha1.Registered:
			e.awaitReadiness(c)
		case v1alpha1.Ready:
			e.watchNode(c)
		case v1alpha1.Draining:
			if c.node == nil {
				e.missNode(c)
			}
		case v1alpha1.Terminating:
			e.terminate(c)
		}
		e.heedNotice(c)
		e.watchInstance(c)
		e.keepMark(c)
		e.keepFinalizer(c)
	}
}

// distrust says why nothing may be removed now, or returns nil.
func (e *Engine) distrust() error {
	return cmp.Or(e.fleet.view.Stale, e.inventory.listErr, e.inventory.limitsErr, e.claims.err)
}

// Deposed reports whether another engine has taken over. If so, this one does nothing more.
func (e *Engine) Deposed() bool { return e.deposed.Load() }
