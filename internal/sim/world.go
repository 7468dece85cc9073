// Package sim runs the production engine against a simulated cluster and cloud on a virtual
// clock, injects faults, and checks the invariants from outside.
//
// A run is one thread of control. Effects are coroutines that are suspended at every call to the
// outside world, so they interleave as real ones do, but in an order that the seed decides.
package sim

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/sim/scenario"
)

// Options are how a scenario is run and watched. Only Seed changes what happens.
type Options struct {
	Seed uint64
	// Trace is given a line for every write, binding and fault, and for each of the engine's events.
	Trace io.Writer
	// Progress is called after each simulated minute.
	Progress func(elapsed time.Duration)
	// Observer is told what the engine does.
	Observer engine.Observer

	// tamper lets tests plant a bug between the engine and the world.
	tamper func(*engine.Options)
}

// World is a simulation in progress. It is not safe for concurrent use.
type World struct {
	clock
	scenario *scenario.Scenario
	options  Options
	rng      *rand.Rand
	trace    hash.Hash

	config adapter.Config
	market *market.Market
	cloud  *simcloud.Cloud
	fleet  fleet
	orch   *cluster
	watch  watch
	store  store

	// processes are the running copies of Neap, oldest first.
	processes []*process
	started   int
	closed    bool
	// task is the effect that is running, or nil while the world or an engine's loop is.
	task *task
	// tasks counts the effects that have begun and not ended.
	tasks int

	// faults are those in force, and calmSince is when the last one ended.
	faults    []*scenario.Fault
	calmSince time.Duration
	check     checker
	meter     meter
}

// New sets a scenario up at its first moment. The caller must Close it.
func New(s *scenario.Scenario, options Options) (*World, error) {
	s = s.Draw(options.Seed)
	groups, err := simcloud.GroupsOf(s.Groups, s.Catalog)
	if err != nil {
		return nil, err
	}
	// Both ways to grow for a gang get their turn: all at once, and with a roll-back.
	for i := range groups {
		groups[i].NotAtomic = i%2 == 1
	}
	w := &World{
		clock: clock{now: epoch}, scenario: s, options: options,
		rng: rand.New(rand.NewPCG(options.Seed, 0x6e656170)), trace: sha256.New(),
		config: adapter.Config{Pools: s.Pools, Revision: 1},
		fleet:  fleet{byID: map[string]*machine{}},
		store:  store{claims: map[string]*v1alpha1.NodeClaim{}},
	}
	w.cloud = simcloud.New(simcloud.Config{
		Now: w.Now, Prefix: "node", Catalog: s.Catalog, Groups: groups,
		Boot: time.Duration(s.Cloud.Boot), GPUDelay: time.Duration(s.Cloud.GPUDelay), Shutdown: time.Duration(s.Cloud.Shutdown),
		Delivery: time.Duration(s.Cloud.GroupDelivery), GroupCreation: time.Duration(s.Cloud.GroupCreation),
		RepairAfter: time.Duration(s.Cloud.RepairAfter),
	})
	if err := w.openMarket(); err != nil {
		return nil, err
	}
	w.check = newChecker(w)
	w.orch = newCluster(w)
	for _, load := range w.orch.workloads {
		if load.Demand != nil {
			w.orch.followDemand(load)
		}
	}
	for _, fault := range s.Faults {
		w.after(time.Duration(fault.At), func() { w.begin(&fault) })
	}
	w.startProcess()
	return w, nil
}

// openMarket works out what the pools may buy, for the bill, the bound and the checks.
func (w *World) openMarket() error {
	types := map[string][]cloud.MachineType{}
	for _, pool := range w.config.Pools {
		types[pool.Name] = w.scenario.Catalog
	}
	w.market = market.New(market.Input{Pools: w.config.Pools, Types: types, Groups: w.cloud.PeekGroups(), CreatesGroups: true})
	for _, pool := range w.config.Pools {
		if err := w.market.Problem(pool.Name); err != nil {
			return fmt.Errorf("NodePool %s: %w", pool.Name, err)
		}
	}
	return nil
}

// Run plays a scenario to its end, and then on until the cluster has converged or cannot.
func Run(ctx context.Context, s *scenario.Scenario, options Options) (*Result, error) {
	w, err := New(s, options)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	for w.elapsed < s.Duration {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		w.Advance(min(time.Minute, s.Duration-w.elapsed))
		if options.Progress != nil {
			options.Progress(w.elapsed)
		}
	}
	if err := w.settle(ctx); err != nil {
		return nil, err
	}
	return w.result(), nil
}

// Advance lets virtual time pass.
func (w *World) Advance(d time.Duration) {
	tick := cmp.Or(w.scenario.Timers.Tick, pace.DefaultTimers().Tick)
	for end := w.elapsed + d; w.elapsed < end; {
		nextTick := (w.elapsed + tick).Truncate(tick)
		next := w.next(min(end, nextTick))
		w.measure(next)
		w.advance(next)
		w.syncFleet()
		if w.fault(scenario.OrchestratorDown) == nil {
			w.orch.reconcile()
			w.orch.schedule()
		}
		w.check.step()
		w.runLoops(next == nextTick)
	}
}

// Engine returns the newest running engine, or nil between a crash and the restart.
func (w *World) Engine() *engine.Engine {
	if len(w.processes) == 0 {
		return nil
	}
	return w.processes[len(w.processes)-1].engine
}

// Close ends the effects that are still suspended.
func (w *World) Close() {
	w.options.Trace = nil
	w.closed = true
	for len(w.processes) > 0 {
		w.kill(w.processes[0])
	}
	for w.tasks > 0 {
		w.advance(w.next(scenario.Never))
	}
}

// Config implements adapter.Pools.
func (w *World) Config() adapter.Config { return w.config }

func (w *World) pool(name string) *v1alpha1.NodePool { return w.market.Pool(name) }

// log adds a line to the trace, and so to its hash.
func (w *World) log(verb, object, detail string) {
	line := strconv.AppendInt(make([]byte, 0, 128), int64(w.elapsed), 10)
	for _, field := range []string{verb, object, detail} {
		line = append(append(line, ' '), field...)
	}
	w.trace.Write(append(line, '\n'))
	w.remark(verb, object, detail)
}

// remark shows a line in the trace and leaves the hash alone, so that rewording a message does not change it.
func (w *World) remark(verb, object, detail string) {
	if w.options.Trace != nil {
		fmt.Fprintf(w.options.Trace, "%-11s %-16s %s %s\n", w.elapsed, verb, object, detail)
	}
}

// engineLog returns where an engine's own log goes: into the trace, if anyone is reading.
func (w *World) engineLog() *slog.Logger {
	if w.options.Trace == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(w.options.Trace, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey {
				return slog.String("at", w.elapsed.String())
			}
			return attr
		},
	}))
}
