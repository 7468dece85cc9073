package sim

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/sim/scenario"
)

// poolSet is the scenario's pools: what they own, what they may buy, and what they have opted into.
type poolSet struct {
	*env
	cloud *simcloud.Cloud
	// config is what the engine is told. market has the pools as the scenario gave them, and never changes.
	config adapter.Config
	market *market.Market
	knowledge
}

// newPoolSet works out what the pools may buy, for the bill, the bound and the checks.
func newPoolSet(e *env, provider *simcloud.Cloud) (*poolSet, error) {
	pools := e.scenario.Pools
	types := map[string][]cloud.MachineType{}
	for _, pool := range pools {
		types[pool.Name] = e.scenario.Catalog
	}
	in := market.Input{Pools: pools, Types: types, Groups: provider.PeekGroups(), CreatesGroups: true}
	if e.nomad() {
		in.Describe = nomadDialect{}.Describe
	}
	var everyKind []*model.Pod
	for _, load := range e.scenario.Workloads {
		everyKind = append(everyKind, &model.Pod{Shape: load.Shape})
	}
	m := market.New(in).For(&model.Cluster{Pending: everyKind}, e.now)
	for _, pool := range pools {
		if err := m.Problem(pool.Name); err != nil {
			return nil, fmt.Errorf("NodePool %s: %w", pool.Name, err)
		}
	}
	return &poolSet{env: e, cloud: provider, config: adapter.Config{Pools: pools, Revision: 1}, market: m, knowledge: newKnowledge(pools, in.Groups)}, nil
}

// Config implements adapter.Pools.
func (s *poolSet) Config() adapter.Config { return s.config }

// stopExpiry takes expiry out of the pools, as a fleet that is replaced for age never comes to rest.
func (s *poolSet) stopExpiry() {
	s.config.Pools = slices.Clone(s.config.Pools)
	for i, pool := range s.config.Pools {
		if pool.Spec.Disruption.ExpireAfter != nil {
			s.config.Pools[i] = pool.DeepCopy()
			s.config.Pools[i].Spec.Disruption.ExpireAfter = nil
			s.config.Revision++
		}
	}
}

func (s *poolSet) pool(name string) *v1alpha1.NodePool { return s.market.Pool(name) }

func (s *poolSet) group(name string) (cloud.Group, bool) {
	groups := s.cloud.PeekGroups()
	if i := slices.IndexFunc(groups, func(g cloud.Group) bool { return g.Name == name }); i >= 0 {
		return groups[i], true
	}
	return cloud.Group{}, false
}

// owner returns the pool that a group belongs to, or nil.
func (s *poolSet) owner(g cloud.Group) *v1alpha1.NodePool {
	if owned := s.market.Group(g.Name); owned != nil {
		return s.pool(owned.Pool)
	}
	return s.pool(g.Pool)
}

// allocatable is what a machine of a pool, or of none, offers to the orchestrator.
func (s *poolSet) allocatable(pool *v1alpha1.NodePool, size corev1.ResourceList) model.Resources {
	if s.nomad() {
		return clientResources(pool, market.Resources(size))
	}
	return market.Resources(size)
}

func (s *poolSet) createdGroups(pool string) (count int) {
	for _, g := range s.cloud.PeekGroups() {
		if g.Created && g.Pool == pool {
			count++
		}
	}
	return count
}

// takes reports whether a pool has opted into a risk, by naming it or by offering nothing without it that had been heard of by then.
func (s *poolSet) takes(pool *v1alpha1.NodePool, r risk, d decision) bool {
	names := func(named v1alpha1.Requirement) bool {
		return r.asks(model.Wish{Requirement: model.Requirement{Key: named.Key, Operator: model.Exists}})
	}
	safe := func(o *model.Offering) bool {
		return o.Pool == pool.Name && o.Avoid == nil && !r.on(o.Labels) && !s.unheardOf(o.Group, d)
	}
	return slices.ContainsFunc(pool.Spec.Requirements, names) || !slices.ContainsFunc(s.market.Supply(s.now).Offerings, safe)
}

// agrees reports whether a waiting pod of the workload has agreed to an offering.
func (s *poolSet) agrees(load *workload, o *model.Offering) bool {
	return !slices.ContainsFunc(risks, func(r risk) bool {
		return r.on(o.Labels) && !load.has(r.asks) && !s.takes(s.pool(o.Pool), r, decision{at: s.elapsed})
	})
}

// outlived reports whether a machine that has to go is past its pool's hard lifetime.
func (s *poolSet) outlived(m *machine) bool {
	ends, hard := s.graceEnds(m)
	return hard && m.reason != model.Empty && m.reason != model.Underutilized && !s.now.Before(ends)
}

// graceEnds returns the earliest at which a hard lifetime may override the protections of a machine
// that has drifted or will expire.
func (s *poolSet) graceEnds(m *machine) (ends time.Time, hard bool) {
	terms := m.pool.Spec.Disruption
	var due []time.Time
	if life := terms.ExpireAfter; life != nil {
		due = append(due, m.Created.Add(life.Duration.Duration/10*9))
	}
	for _, fault := range s.scenario.Faults {
		if at := epoch.Add(time.Duration(fault.At)); fault.Kind == scenario.NewImage && !at.Before(m.Created) {
			due = append(due, at)
		}
	}
	if terms.TerminationGracePeriod == nil || len(due) == 0 {
		return ends, false
	}
	return slices.MinFunc(due, time.Time.Compare).Add(terms.TerminationGracePeriod.Duration.Duration), true
}

// escalated reports whether the pool has opted into force, and the node's drain has run out of time.
func (s *poolSet) escalated(n *node) bool {
	if n.removal == nil {
		return false
	}
	terms := n.machine.pool.Spec.Disruption
	closedFor := s.now.Sub(n.removal.closed)
	deadline := 15 * time.Minute
	if terms.Drain.Deadline != nil {
		deadline = terms.Drain.Deadline.Duration.Duration
	}
	return (terms.Drain.OnDeadline == "Force" || s.outlived(n.machine)) && closedFor >= deadline
}

func maxGroups(pool *v1alpha1.NodePool) int {
	if most := pool.Spec.Groups.AutoProvision.MaxGroups; most > 0 {
		return int(most)
	}
	return 15
}

// billed turns a list price into what the pool pays.
func billed(pool *v1alpha1.NodePool, list float64) float64 {
	price := list * (1 - pool.Spec.Price.DiscountPercent/100)
	if fee := pool.Spec.Price.PerNode; fee != nil {
		price += fee.AsApproximateFloat64()
	}
	return price
}
