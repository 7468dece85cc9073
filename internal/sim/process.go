package sim

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/sim/scenario"
)

var (
	errKilled  = errors.New("the process has been killed")
	errTimeout = context.DeadlineExceeded
)

// process is one running copy of Neap. It is its engine's Executor and Observer.
type process struct {
	*World
	name   string
	engine *engine.Engine
	dead   bool
	// finished are the continuations of effects that have ended, in that order.
	finished []func()
	// viewed is the revision of the last view that the engine took, and stale whether that said it was stale.
	viewed uint64
	stale  bool
}

// task is one effect in progress.
type task struct {
	yield func(time.Duration) bool
	// issued is when the engine asked for it, and stale whether it knew its view to be stale then.
	issued time.Time
	stale  bool
}

func (w *World) startProcess() {
	w.started++
	p := &process{World: w, name: "neap-" + strconv.Itoa(w.started)}
	w.log("start", p.name, "")
	options := engine.Options{
		Cluster: clusterPort{p}, Store: storePort{p}, Pools: w, Cloud: &cloudPort{p, map[string]bool{}},
		Clock: w, Executor: p, Observer: p, Log: w.engineLog(), Timers: w.scenario.Timers, Seed: w.options.Seed,
	}
	if w.options.tamper != nil {
		w.options.tamper(&options)
	}
	p.engine = engine.New(options)
	w.processes = append(w.processes, p)
}

// kill stops a process dead. Requests that it has already sent still arrive.
func (w *World) kill(p *process) {
	p.dead = true
	p.finished = nil
	w.processes = slices.DeleteFunc(slices.Clone(w.processes), func(other *process) bool { return other == p })
}

// end stops a process and, if it was the last, has a supervisor start another.
func (w *World) end(p *process, why string) {
	if p.dead {
		return
	}
	w.log("stop", p.name, why)
	w.kill(p)
	if len(w.processes) == 0 {
		w.after(w.upTo(20*time.Second), func() {
			if len(w.processes) == 0 && !w.closed {
				w.startProcess()
			}
		})
	}
}

// runLoops gives each engine its turn, if it has news or its ticker has fired.
func (w *World) runLoops(ticker bool) {
	for _, p := range w.processes {
		if !ticker && len(p.finished) == 0 && p.viewed == w.currentView().Revision {
			continue
		}
		for len(p.finished) > 0 {
			done := p.finished[0]
			p.finished = p.finished[1:]
			done()
		}
		p.engine.Tick()
		if p.engine.Deposed() {
			w.end(p, "deposed")
		}
	}
}

// Go implements engine.Executor.
func (p *process) Go(_ string, work func(context.Context) func()) {
	t := &task{issued: p.now, stale: p.stale}
	resume, _ := iter.Pull(func(yield func(time.Duration) bool) {
		t.yield = yield
		if done := work(context.Background()); done != nil && !p.dead {
			p.finished = append(p.finished, done)
		}
	})
	var run func()
	run = func() {
		p.task = t
		pause, suspended := resume()
		p.task = nil
		if suspended {
			p.after(pause, run)
		} else {
			p.tasks--
		}
	}
	p.tasks++
	p.after(0, run)
}

// sleep suspends the running effect.
func (p *process) sleep(d time.Duration) { p.task.yield(d) }

func (w *World) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d) + 1)) }

// send carries a request to the outside world, which takes time. It fails if the process is dead.
func (p *process) send() error {
	if p.dead {
		return errKilled
	}
	latency := time.Duration(p.rng.IntN(3)) * quantum
	// A leader that has been replaced without knowing it is one that is starved or cut off.
	if p != p.processes[len(p.processes)-1] {
		latency += p.upTo(8 * time.Second)
	}
	p.sleep(latency)
	return nil
}

// mayCrash is called on either side of every write.
func (p *process) mayCrash() {
	if !p.dead && p.strikes(scenario.Crash) {
		p.end(p, "crashed")
	}
}

// Event implements engine.Observer.
func (p *process) Event(event effect.Event) {
	p.remark("  "+string(event.Kind), event.Object, event.Message)
	p.check.recorded(event)
	if p.options.Observer != nil {
		p.options.Observer.Event(event)
	}
}

// Effect implements engine.Observer.
func (p *process) Effect(name string, took time.Duration, err error) {
	if p.options.Observer != nil {
		p.options.Observer.Effect(name, took, err)
	}
}
