package web

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// The loop ticks every second. A replica is unready long before it is killed, so that a pause
// of the whole machine costs no restart.
const (
	unreadyAfter = 30 * time.Second
	deadAfter    = 2 * time.Minute
)

// pulse notes, by the real clock, when the engine's own clock last moved.
type pulse struct {
	tick, changed time.Time
}

func (p *pulse) beat(tick time.Time) {
	if !tick.Equal(p.tick) {
		p.tick = tick
		p.changed = time.Now()
	}
}

// stuck fails if an engine is running and has not ticked within the limit.
func (s *Server) stuck(limit time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if quiet := time.Since(s.pulse.changed); s.source != nil && quiet > limit {
		return fmt.Errorf("the loop has not run for %s", quiet.Round(time.Second))
	}
	return nil
}

func (s *Server) alive() error {
	s.observe()
	return s.stuck(deadAfter)
}

// ready passes on a replica that waits to lead: otherwise a rolling update could never finish.
func (s *Server) ready() error {
	switch status := s.observe(); {
	case status == nil && s.current() != nil:
		return errors.New("the loop has not run yet")
	case status != nil && status.Stale != "":
		return errors.New(status.Stale)
	}
	return s.stuck(unreadyAfter)
}

// probe gives the cause of a failure only to those who may see the cluster, as it may name any object.
func (s *Server) probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch err := check(); {
		case err == nil:
			fmt.Fprintln(w, "ok")
		case s.admit(r) == nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			http.Error(w, "not ok; the cause is shown only to those who may see the cluster", http.StatusServiceUnavailable)
		}
	}
}
