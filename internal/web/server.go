// Package web is the controller's one HTTP port: the dashboard, its API, metrics and health.
// Nothing that it serves changes anything. Only metrics and health are open to all.
package web

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/metrics"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/snapshot"
)

//go:embed assets
var assets embed.FS

// Source is a running engine.
type Source interface {
	Status() *engine.Status
	Snapshot() *model.Snapshot
	Why(subject string) (model.Explanation, error)
}

// Options describe the process that is being served.
type Options struct {
	Version string
	// Simulated says that the machines and their prices are not real.
	Simulated bool
	// Leader, if set, returns who holds the lease, or else why that is not known.
	Leader func() (string, error)
	// Public says that nothing is secret, so that every caller is served.
	Public bool
	// Reviewer decides on the callers that are not on loopback. With none, they are all refused.
	Reviewer Reviewer
	// DistrustLoopback treats loopback like any other address, for when a proxy passes callers on over it.
	DistrustLoopback bool
	Log              *slog.Logger
}

// Server is also the engine's Observer. It outlives engines: a replica serves while it waits to lead.
type Server struct {
	options Options
	metrics *metrics.Metrics
	reviews *reviews

	mu      sync.Mutex
	source  Source
	pulse   pulse
	history history
	journal journal
}

// New returns a server that has no engine yet.
func New(options Options) *Server {
	s := &Server{options: options, reviews: newReviews(options.Reviewer, cmp.Or(options.Log, slog.New(slog.DiscardHandler)))}
	s.metrics = metrics.New(options.Version, func() (*engine.Status, *model.Snapshot) {
		if source := s.current(); source != nil {
			return source.Status(), source.Snapshot()
		}
		return nil, nil
	})
	return s
}

// Watch shows an engine from now on. Nil says that this replica is not leading.
func (s *Server) Watch(source Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.source = source
	s.pulse = pulse{changed: time.Now()}
}

func (s *Server) current() Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source
}

// Event counts an event, and keeps what the page needs of it.
func (s *Server) Event(event effect.Event) {
	s.metrics.Event(event)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal.add(event)
}

// Effect times a call or a search.
func (s *Server) Effect(name string, took time.Duration, err error) {
	s.metrics.Effect(name, took, err)
}

// Serve answers on the listener until the context ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	handler := s.handler()
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && addr.IP.IsLoopback() && !s.options.DistrustLoopback {
		handler = localOnly(handler)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	every := time.NewTicker(time.Second)
	defer every.Stop()
	for {
		select {
		case <-every.C:
			s.observe()
		case err := <-failed:
			return err
		case <-ctx.Done():
			return server.Close()
		}
	}
}

// observe returns the engine's status, or nil, and notes it for the chart and the health checks.
func (s *Server) observe() *engine.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.source == nil {
		return nil
	}
	status := s.source.Status()
	if status != nil {
		s.pulse.beat(status.At)
		s.history.add(status)
	}
	return status
}

func (s *Server) handler() http.Handler {
	page, _ := fs.Sub(assets, "assets") // The name is a valid constant.
	private := http.NewServeMux()
	private.Handle("GET /", http.FileServerFS(page))
	private.HandleFunc("GET /api/why", s.leading(s.why))
	private.HandleFunc("GET /api/snapshot", s.leading(s.saveSnapshot))
	private.HandleFunc("GET /ui/state", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, s.overview()) })
	private.HandleFunc("GET /ui/node", s.leading(nodeDetail))
	mux := http.NewServeMux()
	mux.Handle("GET /", s.guarded(private))
	mux.Handle("GET /metrics", s.metrics)
	mux.HandleFunc("GET /healthz", s.probe(s.alive))
	mux.HandleFunc("GET /readyz", s.probe(s.ready))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// standing says why this replica has no engine.
func (s *Server) standing() string {
	var leader string
	var err error
	if s.options.Leader != nil {
		leader, err = s.options.Leader()
	}
	switch {
	case err != nil:
		return fmt.Sprintf("This replica is not leading, because it cannot reach the lease: %v", err)
	case leader != "":
		return "This replica is not leading. The leader is " + leader + "; ask that one."
	default:
		return "This replica is not leading, and knows of no leader yet."
	}
}

func (s *Server) leading(serve func(http.ResponseWriter, *http.Request, Source)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch source := s.current(); {
		case source == nil:
			http.Error(w, s.standing(), http.StatusServiceUnavailable)
		case source.Status() == nil || source.Snapshot() == nil:
			http.Error(w, "This replica has not planned yet.", http.StatusServiceUnavailable)
		default:
			serve(w, r, source)
		}
	}
}

func (s *Server) why(w http.ResponseWriter, r *http.Request, source Source) {
	subject := r.URL.Query().Get("subject")
	explanation, err := source.Why(subject)
	found := err == nil
	if !found {
		s.mu.Lock()
		explanation, found = s.journal.whyGone(subject)
		s.mu.Unlock()
	}
	if !found {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	writeJSON(w, explanation)
}

func (s *Server) saveSnapshot(w http.ResponseWriter, _ *http.Request, source Source) {
	w.Header().Set("Content-Type", "application/json")
	saved := *source.Snapshot()
	saved.Simulated = s.options.Simulated
	if err := snapshot.Write(w, &saved); err != nil {
		// Breaking the connection keeps the client from saving half a snapshot.
		panic(http.ErrAbortHandler)
	}
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // A failure here is a client that has gone.
}
