package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/sim/scenario"
)

// supervisor starts, ticks and stops the copies of Neap.
type supervisor struct {
	*env
	watch *watch
	// connect gives a new process its ways to the outside world.
	connect func(*process) engine.Options

	// processes are the running copies, oldest first. The slice is replaced, never changed in place, when one stops.
	processes []*process
	// started counts the processes ever started.
	started int
	// task is the effect that is running, or nil while the world or an engine's loop is.
	task *task
	// tasks counts the effects that have begun and not ended.
	tasks int
}

func (s *supervisor) start() {
	s.started++
	p := &process{env: s.env, supervisor: s, name: "neap-" + strconv.Itoa(s.started)}
	s.log("start", p.name, "")
	p.engine = engine.New(s.connect(p))
	s.processes = append(s.processes, p)
}

// newest returns the newest running engine, or nil between a crash and the restart.
func (s *supervisor) newest() *engine.Engine {
	if len(s.processes) == 0 {
		return nil
	}
	return s.processes[len(s.processes)-1].engine
}

// replaced reports whether a newer process has started beside a running one.
func (s *supervisor) replaced(p *process) bool { return p != s.processes[len(s.processes)-1] }

// stopAll kills every process, and lets the effects that are still suspended end.
func (s *supervisor) stopAll() {
	for len(s.processes) > 0 {
		s.kill(s.processes[0])
	}
	for s.tasks > 0 {
		s.advance(s.next(scenario.Never))
	}
}

// kill stops a process dead. Requests that it has already sent still arrive.
func (s *supervisor) kill(p *process) {
	p.dead = true
	p.finished = nil
	s.processes = slices.DeleteFunc(slices.Clone(s.processes), func(other *process) bool { return other == p })
}

// end stops a process and, if it was the last, has a supervisor start another.
func (s *supervisor) end(p *process, why string) {
	if p.dead {
		return
	}
	s.log("stop", p.name, why)
	s.kill(p)
	if len(s.processes) == 0 {
		s.after(s.upTo(20*time.Second), func() {
			if len(s.processes) == 0 && !s.closed {
				s.start()
			}
		})
	}
}

// runLoops gives each engine its turn, if it has news or its ticker has fired.
func (s *supervisor) runLoops(ticker bool) {
	for _, p := range s.processes {
		if !ticker && len(p.finished) == 0 && p.viewed == s.watch.current().Revision {
			continue
		}
		for len(p.finished) > 0 {
			done := p.finished[0]
			p.finished = p.finished[1:]
			done()
		}
		p.engine.Tick()
		if p.engine.Deposed() {
			s.end(p, "deposed")
		}
	}
}
