package engine

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/pace"
)

func TestRunOnGoroutinesUntilDeposed(t *testing.T) {
	w := newWorld(t, "{disruption: {consolidateAfter: 10ms, budgets: [{nodes: 9}]}}")
	web := shape("web", 1)
	const quick = 5 * time.Millisecond
	w.bootTime = 0
	w.cloud.SetClock(time.Now)
	w.opts.Clock = nil
	w.opts.Executor = nil
	w.opts.Log = nil
	w.opts.Timers = pace.Timers{BatchIdle: quick, Scan: quick, Poll: quick, Retry: quick, Refresh: 10 * quick, Catalog: 10 * quick}
	first := New(w.opts)
	ended := make(chan error, 2)
	go func() { ended <- first.Run(t.Context()) }()

	after := func(change func(), what string, done func() bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; change = func() {} {
			unlock := w.lock()
			w.now = time.Now()
			change()
			w.bootMachines()
			w.schedule()
			reached := done()
			unlock()
			// These are for any goroutine to call.
			_, _ = first.Why("node/node-0001")
			_ = first.Status()
			_ = first.Snapshot()
			if reached {
				return
			}
			expect(t, "still waiting for "+what, time.Now().After(deadline), false)
			time.Sleep(quick)
		}
	}
	after(func() { w.submit(12, web) }, "the pods to run", func() bool { return len(w.pending) == 0 })
	after(func() { w.finish(web) }, "the nodes to go", func() bool { return len(w.nodes)+len(w.Kept) == 0 })
	expect(t, "instances", len(w.instances()), 0)

	w.opts.Observer = nil
	second := New(w.opts)
	go func() { ended <- second.Run(t.Context()) }()
	expect(t, "the first engine's end", <-ended, adapter.ErrDeposed)
	expect(t, "which engine", first.Deposed() && !second.Deposed(), true)
}

func TestALapsedTermCallsNothingThoughNoTimerHasEndedIt(t *testing.T) {
	// The lease runs out before the first tick, or between that tick and its calls.
	for _, asksInTime := range []int32{0, 1} {
		w := newWorld(t, "{}")
		w.opts.Clock = nil
		w.opts.Executor = nil
		w.opts.Log = nil
		ctx, end := context.WithTimeout(t.Context(), time.Minute)
		var asks atomic.Int32
		before := len(w.cloud.Calls())
		err := New(w.opts).Run(adapter.Term{Context: ctx, End: end, Lapsed: func() bool { return asks.Add(1) > asksInTime }})
		expect(t, "the error", err, nil)
		expect(t, "why the term ended", ctx.Err(), context.Canceled)
		expect(t, "calls to the cloud", len(w.cloud.Calls())-before, 0)
	}
}
