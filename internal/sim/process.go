package sim

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/sim/scenario"
)

var (
	errUnreachable = errors.New("the orchestrator cannot be reached")
	errKilled      = errors.New("the process has been killed")
	errTimeout     = context.DeadlineExceeded
)

// process is one running copy of Neap. It is its engine's Executor.
type process struct {
	*env
	supervisor *supervisor
	name       string
	engine     *engine.Engine
	dead       bool
	// finished are the continuations of effects that have ended, in that order.
	finished []func()
	// viewed is the revision of the last view that the engine took, and stale whether that said it was stale.
	viewed uint64
	stale  bool
	// shown is the moment whose state that view had.
	shown time.Duration
}

// task is one effect in progress.
type task struct {
	process *process
	yield   func(time.Duration) bool
	// issued is when the engine asked for it, and stale whether it knew its view to be stale then.
	issued time.Time
	stale  bool
	// shown is the moment whose state that view had.
	shown time.Duration
	// refused says that the cloud has turned one of its calls down, so that the engine drops all that it has read.
	refused bool
	// onEnd is called once the engine can have what the effect has read.
	onEnd []func()
}

// decision returns the one for which the effect is made.
func (t *task) decision() decision { return decision{by: t.process, at: t.issued.Sub(epoch)} }

// Go implements engine.Executor.
func (p *process) Go(_ string, work func(context.Context) func()) {
	t := &task{process: p, issued: p.now, stale: p.stale, shown: p.shown}
	resume, _ := iter.Pull(func(yield func(time.Duration) bool) {
		t.yield = yield
		if done := work(context.Background()); done != nil && !p.dead {
			p.finished = append(p.finished, done)
		}
	})
	var run func()
	run = func() {
		p.supervisor.task = t
		pause, suspended := resume()
		p.supervisor.task = nil
		if suspended {
			p.after(pause, run)
			return
		}
		p.supervisor.tasks--
		for _, f := range t.onEnd {
			if !t.refused {
				f()
			}
		}
	}
	p.supervisor.tasks++
	p.after(0, run)
}

// sleep suspends the running effect.
func (p *process) sleep(d time.Duration) { p.supervisor.task.yield(d) }

// send carries a request to the outside world, which takes time. It fails if the process is dead.
func (p *process) send() error {
	if p.dead {
		return errKilled
	}
	latency := time.Duration(p.rng.IntN(3)) * quantum
	// A leader that has been replaced without knowing it is one that is starved or cut off.
	if p.supervisor.replaced(p) {
		latency += p.upTo(8 * time.Second)
	}
	p.sleep(latency)
	return nil
}

// mayCrash is called on either side of every write.
func (p *process) mayCrash() {
	if !p.dead && p.faults.strikes(scenario.Crash) {
		p.supervisor.end(p, "crashed")
	}
}

// read reaches the orchestrator, or says why not.
func (p *process) read() error {
	if err := p.send(); err != nil {
		return err
	}
	if p.faults.find(scenario.OrchestratorDown) != nil {
		p.sleep(p.upTo(10 * time.Second))
		return errUnreachable
	}
	return nil
}

// write makes one change in the orchestrator. An error other than change's own leaves open whether it was made.
func (p *process) write(change func() error) error {
	p.mayCrash()
	if err := p.read(); err != nil {
		return err
	}
	err := change()
	p.mayCrash()
	if p.faults.strikes(scenario.LostReply) {
		p.remark("lost reply", p.name, "")
		p.sleep(p.upTo(10 * time.Second))
		return errTimeout
	}
	return err
}
