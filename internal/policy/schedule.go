package policy

import (
	"errors"
	"fmt"
	"time"

	"github.com/robfig/cron/v3"
)

type scheduleBlock struct {
	Start    string `hcl:"start"`
	End      string `hcl:"end,optional"`
	Duration string `hcl:"duration,optional"`
}

// schedule is a time that recurs, in UTC. It lasts until end or, with no end, for duration.
type schedule struct {
	start, end cron.Schedule
	duration   time.Duration
}

func (r *reader) schedule(block *scheduleBlock) *schedule {
	if block == nil {
		return nil
	}
	if (block.End == "") == (block.Duration == "") {
		r.fail(errors.New("a schedule has either an end or a duration"))
	}
	s := &schedule{start: r.cron("start", block.Start), duration: r.duration("duration", block.Duration, 0)}
	if block.End != "" {
		s.end = r.cron("end", block.End)
	}
	return s
}

func (r *reader) cron(key, text string) cron.Schedule {
	parsed, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse("CRON_TZ=UTC " + text)
	if err == nil && parsed.Next(time.Unix(0, 0)).IsZero() {
		err = errors.New("that time never comes")
	}
	if err != nil {
		r.fail(fmt.Errorf("the schedule's %s is %q: %w", key, text, err))
	}
	return parsed
}

// open is true at every time for a nil schedule.
func (s *schedule) open(now time.Time) bool {
	switch {
	case s == nil:
		return true
	case s.end == nil:
		return !s.start.Next(now.Add(-s.duration)).After(now)
	default:
		return latest(s.start, now).After(latest(s.end, now))
	}
}

// latest returns the last time, up to now, at which the schedule fired. Cron only looks forward,
// so it searches for the last moment from which the next firing is not in the future.
func latest(s cron.Schedule, now time.Time) time.Time {
	early := now.AddDate(-5, 0, 0)
	late := now
	for late.Sub(early) > time.Second {
		if middle := early.Add(late.Sub(early) / 2); s.Next(middle).After(now) {
			late = middle
		} else {
			early = middle
		}
	}
	return s.Next(early)
}
