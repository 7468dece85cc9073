// Package web is the controller's one HTTP port: the dashboard, its API, metrics and health.
// Nothing that it serves changes anything. Only metrics and health are open to all.
package web

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"strings"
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

	mu        sync.Mutex
	source    Source
	pulse     pulse
	history   history
	decisions []effect.Event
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

const maxDecisions = 200

// Event counts an event, and lists it unless it is routine: about one of many pods, a node that
// stays, or the delivery of a purchase that is listed already.
func (s *Server) Event(event effect.Event) {
	s.metrics.Event(event)
	routine := strings.HasPrefix(event.Object, "pod/") || event.Kind == effect.DisruptionBlocked || event.Kind == effect.MachineLaunched
	if routine && !event.Warning || event.Kind == effect.NotTriggerScaleUp {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decisions = append(s.decisions[max(0, len(s.decisions)+1-maxDecisions):], event)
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
	private.HandleFunc("GET /api/why", s.leading(why))
	private.HandleFunc("GET /api/snapshot", s.leading(saveSnapshot))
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

var errNotLeading = errors.New("this replica is not leading, or has not planned yet; ask the leader")

func (s *Server) leading(serve func(http.ResponseWriter, *http.Request, Source)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		source := s.current()
		if source == nil || source.Status() == nil || source.Snapshot() == nil {
			http.Error(w, errNotLeading.Error(), http.StatusServiceUnavailable)
			return
		}
		serve(w, r, source)
	}
}

func why(w http.ResponseWriter, r *http.Request, source Source) {
	explanation, err := source.Why(r.URL.Query().Get("subject"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	writeJSON(w, explanation)
}

func saveSnapshot(w http.ResponseWriter, _ *http.Request, source Source) {
	w.Header().Set("Content-Type", "application/json")
	if err := snapshot.Write(w, source.Snapshot()); err != nil {
		// Breaking the connection keeps the client from saving half a snapshot.
		panic(http.ErrAbortHandler)
	}
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // A failure here is a client that has gone.
}
