package sim

import (
	"fmt"
	"time"

	"github.com/neap/neap/internal/sim/scenario"
)

// script begins the scenario's faults, and reads the trace for the lines that faults wait for or that are expected.
type script struct {
	*env
	begin func(*scenario.Fault)
	// waiting are the faults whose line has not come. They point into the run's own copy of the scenario.
	waiting []*scenario.Fault
	// counts has one entry for each of the scenario's Expect.Trace.
	counts []int
}

func newScript(e *env, begin func(*scenario.Fault)) *script {
	s := &script{env: e, begin: begin, counts: make([]int, len(e.scenario.Expect.Trace))}
	for i := range e.scenario.Faults {
		if f := &e.scenario.Faults[i]; f.When == "" {
			e.after(time.Duration(f.At), func() { begin(f) })
		} else {
			s.waiting = append(s.waiting, f)
		}
	}
	if len(s.waiting)+len(s.counts) > 0 {
		e.reader = s.read
	}
	return s
}

func (s *script) read(line string) {
	now := scenario.Duration(s.elapsed)
	for i, o := range s.scenario.Expect.Trace {
		if (o.Before == 0 || now < o.Before) && o.Line.Matches(line) {
			s.counts[i]++
		}
	}
	if s.closed || s.elapsed >= s.scenario.Duration {
		return
	}
	var waiting []*scenario.Fault
	for _, f := range s.waiting {
		if now < f.At || !f.When.Matches(line) {
			waiting = append(waiting, f)
			continue
		}
		// The checks and the report take a fault's time from the scenario.
		f.At = now
		// The line may come from the middle of a change to the world, which has to finish first.
		s.after(0, func() { s.begin(f) })
	}
	s.waiting = waiting
}

// unmet lists the faults that never began, and the lines that came too seldom or too often.
func (s *script) unmet() []string {
	var unmet []string
	for _, f := range s.waiting {
		unmet = append(unmet, fmt.Sprintf("fault %s waited for %q, which did not come in time", f.Kind, f.When))
	}
	for i, o := range s.scenario.Expect.Trace {
		what := fmt.Sprintf("%q", o.Line)
		if o.Before > 0 {
			what += " before " + o.Before.String()
		}
		if s.counts[i] < o.Least() {
			unmet = append(unmet, fmt.Sprintf("min of %s is %d, but the run had %d", what, o.Least(), s.counts[i]))
		}
		unmet = append(unmet, above("max of "+what, s.counts[i], o.Max)...)
	}
	return unmet
}
