package engine

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
)

const (
	// callsAtOnce bounds the effects of one family, such as "cloud", so that a flood of one
	// family's calls never delays another's.
	callsAtOnce = 64
	// coalesce is how long changes of the cluster gather before they cause a tick.
	coalesce = 50 * time.Millisecond
)

type realClock struct{}

func (realClock) Now() time.Time { return time.Now() } //nolint:forbidigo // This is the Clock.

// goroutines is the Executor of a real controller.
type goroutines struct {
	// term is what Run was given, and ctx ends with it or when Run returns.
	term, ctx context.Context
	running   sync.WaitGroup
	slots     map[string]chan struct{}
	done      chan func()
}

func (g *goroutines) Go(name string, work func(context.Context) func()) {
	family, _, _ := strings.Cut(name, ".")
	if g.slots[family] == nil {
		g.slots[family] = make(chan struct{}, callsAtOnce)
	}
	slots := g.slots[family]
	g.running.Go(func() {
		select {
		case slots <- struct{}{}:
		case <-g.ctx.Done():
			return
		}
		if g.term.Err() != nil {
			return
		}
		done := work(g.ctx)
		<-slots
		select {
		case g.done <- done:
		case <-g.ctx.Done():
		}
	})
}

// run calls tick whenever the view changes or a call has finished, and at least once in Timers.Tick.
func (c *core) run(term context.Context, tick func()) error {
	ctx, cancel := context.WithCancel(term)
	executor := &goroutines{term: term, ctx: ctx, slots: map[string]chan struct{}{}, done: make(chan func(), 1024)}
	c.calls.executor = executor
	defer executor.running.Wait()
	defer cancel()

	timer := time.NewTimer(0)
	defer timer.Stop()
	changed := c.cluster.Changed()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			changed = nil
			timer.Reset(min(coalesce, c.pause()))
			continue
		case <-timer.C:
		case done := <-executor.done:
			done()
			for range len(executor.done) {
				(<-executor.done)()
			}
		}
		if term.Err() != nil {
			return nil
		}
		tick()
		if c.calls.deposed.Load() {
			return adapter.ErrDeposed
		}
		changed = c.cluster.Changed()
		timer.Reset(c.pause())
	}
}

// pause is how long the loop may sleep if nothing wakes it.
func (c *core) pause() time.Duration {
	timers := &c.turn.Timers
	pause := min(timers.Tick, timers.Retry, timers.Step, timers.Poll, timers.Scan, timers.Replan)
	if closes := c.growth.BatchCloses(); closes.After(c.turn.Now) {
		pause = min(pause, closes.Sub(c.turn.Now))
	}
	return pause
}
