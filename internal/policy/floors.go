package policy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

const (
	lookEvery    = 500 * time.Millisecond
	queryTimeout = 30 * time.Second
	// statusLasts is how long an engine's status is believed. An older one is from a term that has ended.
	statusLasts = 30 * time.Second
)

// Options are what policies are evaluated against.
type Options struct {
	Pools adapter.Pools
	// Status returns the running engine's status, or nil if none runs.
	Status func() *engine.Status
	// Prometheus may be nil if no check uses it.
	Prometheus promv1.API
	Log        *slog.Logger
}

// Set is the policies in force. It is an adapter.Floors, and an adapter.Pools that adds the
// targets' settings to the pools.
type Set struct {
	options Options

	mu       sync.Mutex
	policies []*Policy
	states   map[string]state
	// changes counts what alters Config: loads, and policies that get their first floor or lose it.
	changes uint64
	// config and poolOf are worked out again when the pools or the policies change.
	config adapter.Config
	poolOf map[string]string
}

// NewSet returns a set with no policies.
func NewSet(options Options) *Set { return &Set{options: options, states: map[string]state{}} }

// Load replaces the policies, unless one of them cannot be run. A policy keeps the floor and the
// cooldown of the earlier one of its name.
func (s *Set) Load(policies []*Policy) error {
	names := map[string]bool{}
	for _, p := range policies {
		if names[p.Name] {
			return fmt.Errorf("two policies are named %q", p.Name)
		}
		names[p.Name] = true
		for _, check := range p.Checks {
			if check.Source == SourcePrometheus && s.options.Prometheus == nil {
				return fmt.Errorf("scaling %q: check %q needs the address of Prometheus: give --prometheus", p.Name, check.Name)
			}
			if !check.Readable() {
				return fmt.Errorf("scaling %q: check %q: the source %q is not %s or %s", p.Name, check.Name, check.Source, SourceNomad, SourcePrometheus)
			}
		}
		for _, note := range p.Notes {
			s.options.Log.Warn(note, "policy", p.Name)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.policies = policies
	s.changes++
	maps.DeleteFunc(s.states, func(name string, _ state) bool { return !names[name] })
	return nil
}

// Config returns the pools, with the settings that policies give them.
func (s *Set) Config() adapter.Config {
	config := s.options.Pools.Config()
	s.mu.Lock()
	defer s.mu.Unlock()
	config.Revision += s.changes
	if s.poolOf != nil && config.Revision == s.config.Revision {
		return s.config
	}
	config.Pools = slices.Clone(config.Pools)
	s.poolOf = map[string]string{}
	for _, p := range s.policies {
		name, err := p.poolOf(config.Pools)
		if err != nil {
			s.options.Log.Error("a policy is not in force", "error", err)
			continue
		}
		s.poolOf[p.Name] = name
		if s.states[p.Name].pool != name {
			// The floor of one pool says nothing of another.
			delete(s.states, p.Name)
		}
		if i := indexOf(config.Pools, name); !p.Target.DryRun {
			config.Pools[i] = p.applyTo(config.Pools[i])
			// Until its floor is known, a new leader must not give back what the last one kept.
			if s.states[p.Name].pool == "" {
				config.Pools[i].Spec.Disruption.Paused = true
			}
		}
	}
	s.config = config
	return config
}

func indexOf(pools []*v1alpha1.NodePool, name string) int {
	return slices.IndexFunc(pools, func(pool *v1alpha1.NodePool) bool { return pool.Name == name })
}

// Floors returns the floor of each pool that has a policy. Of several, the highest counts, up to the pool's cap.
func (s *Set) Floors() map[string]adapter.Floor {
	s.Config()
	s.mu.Lock()
	defer s.mu.Unlock()
	floors := map[string]adapter.Floor{}
	for _, p := range s.policies {
		pool := s.poolOf[p.Name]
		state := s.states[p.Name]
		if pool == "" || p.Target.DryRun {
			continue
		}
		floor := floors[pool]
		floor.Nodes = max(floor.Nodes, p.clamp(state.floor))
		if most := s.config.Pools[indexOf(s.config.Pools, pool)].Spec.Limits.Nodes; most != nil {
			floor.Nodes = min(floor.Nodes, int(*most))
		}
		floor.Order = cmp.Or(floor.Order, p.Target.Order)
		floors[pool] = floor
	}
	return floors
}

// Run evaluates each policy at its interval until the context ends.
func (s *Set) Run(ctx context.Context) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			s.step(ctx, now)
		}
	}
}

func (s *Set) step(ctx context.Context, now time.Time) {
	status := s.options.Status()
	s.Config()
	s.mu.Lock()
	leading := status != nil && now.Sub(status.At) <= statusLasts
	if !leading && len(s.states) > 0 {
		// Another replica may be leading, and the floors here are no longer the pool's.
		clear(s.states)
		s.changes++
	}
	policies := s.policies
	poolOf := s.poolOf
	states := maps.Clone(s.states)
	s.mu.Unlock()
	if !leading || status.Stale != "" {
		return
	}
	var evaluations sync.WaitGroup
	for _, p := range policies {
		if pool, old := poolOf[p.Name], states[p.Name]; pool != "" && now.Sub(old.evaluated) >= p.interval {
			evaluations.Go(func() {
				next := s.evaluate(ctx, p, pool, old, status.Nodes, now)
				s.mu.Lock()
				defer s.mu.Unlock()
				s.states[p.Name] = next
				if old.pool != pool {
					s.changes++
				}
			})
		}
	}
	evaluations.Wait()
}

func (s *Set) evaluate(ctx context.Context, p *Policy, pool string, st state, nodes []*model.Node, now time.Time) state {
	var staying, ready, upcoming int
	for _, node := range nodes {
		if node.Pool == pool && node.State != model.Closing && node.State != model.Leaving {
			staying++
			if serving(node) {
				ready++
			} else if node.State == model.Upcoming {
				upcoming++
			}
		}
	}
	if st.pool != pool {
		st.floor = staying
	}
	if len(p.Checks) == 0 {
		st.floor = p.Min
	}
	st.floor = p.clamp(st.floor)
	st.evaluated = now
	st.pool = pool
	if !p.schedule.open(now) || p.coolingDown(st, now) {
		return st
	}
	v := p.decide(s.read(ctx, p, pool, nodes, now), ready, st.floor)
	// Machines on their way are not in the metric yet, so it cannot say that they are too many.
	if v.floor == st.floor || v.floor < st.floor && v.floor >= ready && upcoming > 0 {
		return st
	}
	s.options.Log.Info("a policy moved its floor", "policy", p.Name, "pool", pool, "check", v.check,
		"from", st.floor, "to", v.floor, "dryRun", p.Target.DryRun)
	st.changed = now
	st.rose = v.floor > st.floor
	st.floor = v.floor
	return st
}

func (s *Set) read(ctx context.Context, p *Policy, pool string, nodes []*model.Node, now time.Time) (readings []reading) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	for i := range p.Checks {
		r := reading{check: &p.Checks[i]}
		if !r.check.schedule.open(now) {
			continue
		}
		switch r.check.Source {
		case SourceNomad:
			r.samples, r.err = r.check.allocated.measure(nodes, pool)
		case SourcePrometheus:
			r.samples, r.err = ask(ctx, s.options.Prometheus, r.check, now)
		}
		// An empty pool has nothing allocated, and that is no fault.
		if r.err != nil && r.check.Source != SourceNomad {
			s.options.Log.Warn("a check failed, so its policy's floor will not fall", "policy", p.Name, "check", r.check.Name, "error", r.err)
		}
		readings = append(readings, r)
	}
	return readings
}
