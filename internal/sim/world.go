// Package sim runs the production engine against a simulated cluster and cloud on a virtual
// clock, injects faults, and checks the invariants from outside.
//
// A run is one thread of control. Effects are coroutines that are suspended at every call to the
// outside world, so they interleave as real ones do, but in an order that the seed decides.
package sim

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/pace"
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
//
// It puts the parts together and steps them in a fixed order. No part can see it.
type World struct {
	*env
	options Options

	cloud *simcloud.Cloud
	lists cloudLists
	pools *poolSet
	fleet *fleet

	cluster     *cluster
	controllers *controllers
	scheduler   *scheduler
	evictions   *evictionAPI
	watch       *watch
	store       *store

	supervisor *supervisor
	script     *script
	check      *checker
	meter      *meter
	accounts   *accounts
}

// New sets a scenario up at its first moment. The caller must Close it.
func New(s *scenario.Scenario, options Options) (*World, error) {
	s = s.Draw(options.Seed)
	e := newEnv(s, options)
	e.remark("orchestrator", string(s.Orchestrator), "")
	provider, err := newCloud(e)
	if err != nil {
		return nil, err
	}
	pools, err := newPoolSet(e, provider)
	if err != nil {
		return nil, err
	}
	w := &World{env: e, options: options, cloud: provider, pools: pools, meter: &meter{}}
	w.store = &store{claims: map[string]*v1alpha1.NodeClaim{}}
	w.cluster = newCluster(e, w.meter)
	w.fleet = &fleet{env: e, cloud: provider, pools: pools, cluster: w.cluster, meter: w.meter, byID: map[string]*machine{}}
	w.controllers = &controllers{env: e, cluster: w.cluster, meter: w.meter}
	w.watch = &watch{env: e, cluster: w.cluster, shows: -1}
	w.supervisor = &supervisor{env: e, watch: w.watch, connect: w.connect}
	w.accounts = &accounts{env: e, pools: pools, fleet: w.fleet, cluster: w.cluster, meter: w.meter}
	w.check = newChecker(e, pools, w.fleet, w.cluster, w.store, w.watch, w.supervisor, w.meter)
	w.scheduler = &scheduler{env: e, cluster: w.cluster, fleet: w.fleet, placement: w.check.placement}
	w.evictions = &evictionAPI{env: e, cluster: w.cluster, controllers: w.controllers, meter: w.meter, check: w.check}
	w.fleet.onBoot = w.check.claims.audit
	w.fleet.onJoin = w.check.joined

	for _, load := range w.cluster.workloads {
		if load.Demand != nil {
			w.controllers.followDemand(load)
		}
		for _, at := range load.Rollouts {
			w.after(time.Duration(at), func() { w.controllers.beginRollout(load) })
		}
	}
	faults := &injector{env: e, cloud: provider, pools: pools, fleet: w.fleet, cluster: w.cluster, supervisor: w.supervisor, limits: w.check.limits}
	w.script = newScript(e, faults.begin)
	w.supervisor.start()
	w.check.isolation.step()
	return w, nil
}

func newCloud(e *env) (*simcloud.Cloud, error) {
	s := e.scenario
	groups, err := simcloud.GroupsOf(s.Groups, s.Catalog)
	if err != nil {
		return nil, err
	}
	// Both ways to grow for a gang get their turn: all at once, and with a roll-back.
	for i := range groups {
		groups[i].NotAtomic = i%2 == 1
	}
	return simcloud.New(simcloud.Config{
		Now: e.Now, Prefix: "node", Catalog: s.Catalog, Groups: groups,
		Boot: time.Duration(s.Cloud.Boot), GPUDelay: time.Duration(s.Cloud.GPUDelay), Shutdown: time.Duration(s.Cloud.Shutdown),
		Delivery: time.Duration(s.Cloud.GroupDelivery), GroupCreation: time.Duration(s.Cloud.GroupCreation),
		RepairAfter: time.Duration(s.Cloud.RepairAfter),
	}), nil
}

// connect makes the ports through which a process's engine reaches the world.
func (w *World) connect(p *process) engine.Options {
	port := basicPort{p: p, cluster: w.cluster, watch: w.watch, evictions: w.evictions, check: w.check}
	options := engine.Options{
		Cluster: clusterPort{port},
		Store:   storePort{p: p, store: w.store, check: w.check.claims},
		Cloud: &cloudPort{
			p: p, cloud: w.cloud, lists: &w.lists, pools: w.pools, fleet: w.fleet, meter: w.meter, check: w.check,
			upcoming: map[string]bool{},
		},
		Observer: &observer{process: p, check: w.check, next: w.options.Observer},
		Pools:    w.pools, Clock: w.clock, Executor: p, Log: w.engineLog(), Timers: w.scenario.Timers, Seed: w.options.Seed,
	}
	if w.nomad() {
		options.Cluster = nomadPort{basicPort: port}
	}
	if w.options.tamper != nil {
		w.options.tamper(&options)
	}
	return options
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

// settle runs on with demand as it was left, until the cluster has converged or its time is up.
func (w *World) settle(ctx context.Context) error {
	calm := w.elapsed
	for _, f := range w.scenario.Faults {
		calm = max(calm, time.Duration(f.At+f.For))
	}
	w.Advance(calm - w.elapsed)
	// A fault that waited for a line of the trace ends later than it says.
	for len(w.faults.active) > 0 {
		w.Advance(time.Second)
		calm = w.elapsed
	}
	deadline := w.check.convergence.deadline()
	// A change of the pools has Neap believe its latest list, so that must be one from after the faults.
	w.Advance(w.scenario.Timers.WithDefaults().ListLag)
	w.pools.stopExpiry()
	for pauses := 0; w.elapsed < deadline; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if w.check.convergence.converged(calm) {
			return nil
		}
		w.Advance(time.Minute)
		if w.elapsed >= deadline && pauses < mostPauses && w.check.convergence.paused() {
			pauses++
			deadline += w.scenario.Timers.WithDefaults().LongestVainPause()
		}
	}
	w.check.convergence.timedOut()
	return nil
}

// Advance lets virtual time pass.
func (w *World) Advance(d time.Duration) {
	tick := cmp.Or(w.scenario.Timers.Tick, pace.DefaultTimers().Tick)
	for end := w.elapsed + d; w.elapsed < end; {
		nextTick := (w.elapsed + tick).Truncate(tick)
		next := w.next(min(end, nextTick))
		w.accounts.measure(next)
		w.advance(next)
		w.fleet.sync()
		if w.faults.find(scenario.OrchestratorDown) == nil {
			w.controllers.reconcile()
			w.scheduler.schedule()
		}
		w.check.removals.step()
		w.supervisor.runLoops(next == nextTick)
	}
}

// Engine returns the newest running engine, or nil between a crash and the restart.
func (w *World) Engine() *engine.Engine { return w.supervisor.newest() }

// Sample returns the present state of the run.
func (w *World) Sample() Sample { return w.accounts.sample() }

// Close ends the effects that are still suspended.
func (w *World) Close() {
	w.muteTrace()
	w.closed = true
	w.supervisor.stopAll()
}
