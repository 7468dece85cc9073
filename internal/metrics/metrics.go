// Package metrics exports the engine's state and decisions to Prometheus.
//
// Labels are bounded: they hold pools, groups and fixed words, never the name of a node or a pod.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// State returns what the running engine knows. Either may be nil, as on a replica that is not leading.
type State func() (*engine.Status, *model.Snapshot)

// Metrics is an engine.Observer that serves what it is told.
type Metrics struct {
	http.Handler

	events    *prometheus.CounterVec
	failures  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

// New returns metrics that read the state at each scrape.
func New(version string, state State) *Metrics {
	m := &Metrics{
		events: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "neap_events_total", Help: "Decisions and their outcomes.",
		}, []string{"kind", "pool", "reason"}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "neap_effect_errors_total", Help: "Calls to the cloud, the orchestrator or the store that failed.",
		}, []string{"effect"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "neap_effect_duration_seconds", Help: "How long calls and searches took.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"effect"}),
	}
	// A series that is born at 1 shows no increase, so the rare events that alerts watch start at 0.
	m.events.WithLabelValues(string(effect.PlanRejected), "", "")
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.events, m.failures, m.durations, gauges{version, state},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.Handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return m
}

// Event counts an event.
func (m *Metrics) Event(event effect.Event) {
	m.events.WithLabelValues(string(event.Kind), event.Pool, string(event.Reason)).Inc()
}

// Effect times a call or a search.
func (m *Metrics) Effect(name string, took time.Duration, err error) {
	m.durations.WithLabelValues(name).Observe(took.Seconds())
	if failures := m.failures.WithLabelValues(name); err != nil {
		failures.Inc()
	}
}
