// Package market joins what the operator allows with what the cloud sells. The result is the
// planner's Supply, and an owner and a price for every node.
package market

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// DefaultPool names the pool that is implied when there is no other.
const DefaultPool = "default"

// Input is everything that a Market is made from. New keeps it and changes none of it.
type Input struct {
	// Pools may be invalid: such a pool keeps its nodes, and neither buys nor removes any.
	Pools []*v1alpha1.NodePool
	// Implied says that Pools is ImpliedPools, which owns every node of a type in its catalog.
	Implied bool
	// Types is the catalog of each pool, by name.
	Types map[string][]cloud.MachineType
	// Estimated says that the prices in Types are guesses.
	Estimated bool
	// GroupsOnly says that the provider launches no single machines.
	GroupsOnly bool
	// CreatesGroups says that the provider can create groups.
	CreatesGroups bool
	// CloneSource, if set, is what a pool must name for that.
	CloneSource string
	Groups      []cloud.Group
	// Upcoming, if set, tells which groups are being created. It is asked of theoretical groups
	// too, so that one that is only queued can be upcoming before the provider lists it.
	Upcoming func(group string) bool
	// Observed, if set, corrects the catalog and the templates.
	Observed *Observed
	// Needs are those of the cluster, if they are known yet.
	Needs Needs
	// Doubted are the groups whose observed taints are left out, if they have a template.
	Doubted []string
	// Describe, if set, rewrites each offering as the orchestrator will see it.
	Describe func(*v1alpha1.NodePool, *model.Machine)
}

// ImpliedPools returns the one pool that stands in when the operator has given none.
func ImpliedPools() []*v1alpha1.NodePool {
	return []*v1alpha1.NodePool{{ObjectMeta: metav1.ObjectMeta{Name: DefaultPool}}}
}

// Market is immutable, and safe for concurrent use.
type Market struct {
	in       Input
	pools    []*pool
	byName   map[string]*pool
	groups   map[string]*group
	supply   model.Supply
	warnings []string
}

// pool is a NodePool with what has been worked out from it.
type pool struct {
	*v1alpha1.NodePool
	// invalid is set if the document is wrong; barren if it is right but can buy nothing.
	invalid, barren error
	types           map[string]*cloud.MachineType
	selector        model.Selector
	// own are the keys of the labels whose values it chooses. It has perChoice offerings with each choice of them.
	own       []string
	perChoice int
	overrides []override
	taints    []model.Taint
	groups    []*group
	offerings []*model.Offering
	onRequest onRequest
	// priceLevel is levelOf the pool's catalog.
	priceLevel func() float64
}

// New works out every pool's offerings.
func New(in Input) *Market {
	m := &Market{in: in, byName: map[string]*pool{}, groups: map[string]*group{}}
	for _, spec := range in.Pools {
		if in.Implied && len(in.Needs.Shared) > 0 {
			spec = spec.DeepCopy()
			spec.Spec.Labels = in.Needs.Shared
		}
		p := newPool(spec, in.Types[spec.Name])
		m.pools = append(m.pools, p)
		m.byName[p.Name] = p
	}
	slices.SortFunc(m.pools, func(a, b *pool) int { return cmp.Compare(a.Name, b.Name) })
	m.assignGroups()
	devices := m.newOutfitter()
	for _, p := range m.pools {
		m.doubtCapacityTypes(p)
		m.stock(p)
		for _, o := range p.offerings {
			devices.equip(&o.Machine)
			in.Needs.Volumes.limit(&o.Machine)
		}
		p.onRequest = p.weighRisks()
		m.supply.Offerings = append(m.supply.Offerings, p.offerings...)
		for _, g := range p.groups {
			m.supply.Groups = append(m.supply.Groups, g.model)
		}
	}
	slices.SortFunc(m.supply.Groups, func(a, b *model.Group) int { return cmp.Compare(a.Name, b.Name) })
	return m
}

func newPool(spec *v1alpha1.NodePool, types []cloud.MachineType) *pool {
	p := &pool{
		NodePool: spec,
		invalid:  Validate(spec),
		types:    make(map[string]*cloud.MachineType, len(types)),
		selector: Selector(spec),
		taints:   ModelTaints(CloudTaints(spec.Spec.Taints)),

		priceLevel: sync.OnceValue(func() float64 { return levelOf(types) }),
	}
	if p.invalid == nil {
		p.overrides = overridesOf(&spec.Spec)
	}
	for i := range types {
		p.types[types[i].Name] = &types[i]
	}
	return p
}

// stock fills in what a pool can buy.
func (m *Market) stock(p *pool) {
	p.completeCreated()
	for _, g := range p.groups {
		p.offerings = append(p.offerings, m.groupOffering(p, g))
	}
	switch rules := p.Spec.Groups; {
	case p.invalid != nil:
	case rules.AutoProvision != nil && !m.in.CreatesGroups:
		p.barren = errors.New("spec.groups.autoProvision: this provider cannot create groups")
	case rules.AutoProvision != nil && m.in.CloneSource != "" && rules.AutoProvision.CloneFrom == "":
		p.barren = errors.New("spec.groups.autoProvision.cloneFrom must name " + m.in.CloneSource + ", whose settings new groups get")
	case rules.AutoProvision != nil:
		m.addTheoreticalGroups(p)
	case len(p.groups) > 0:
	case len(rules.Match) > 0 || m.in.GroupsOnly:
		p.barren = errors.New("no node group belongs to the pool; see spec.groups.match")
	default:
		m.addSingleMachines(p)
	}
}

func (m *Market) addSingleMachines(p *pool) {
	// On Nomad, requirements are on attributes, which only a Dialect knows.
	if m.in.Describe == nil {
		p.own = p.ownKeys(m.in.Types[p.Name])
	}
	p.offerings, p.barren = m.catalogOfferings(p, nil)
	markInflexible(p.offerings, p.minValues())
	if len(p.own) > 0 && p.barren == nil {
		m.multiplyByChoices(p)
	}
}

// Supply returns what may be bought at a moment. The Pools are new and the caller's to change;
// the Groups and Offerings, and the slices that hold them, are shared.
func (m *Market) Supply(now time.Time) model.Supply {
	supply := m.supply
	supply.Pools = make([]*model.Pool, len(m.pools))
	for i, p := range m.pools {
		supply.Pools[i] = p.at(now)
	}
	return supply
}

// Pool returns the pool of that name, or nil.
func (m *Market) Pool(name string) *v1alpha1.NodePool {
	if p := m.byName[name]; p != nil {
		return p.NodePool
	}
	return nil
}

// Problem says why a pool is invalid or has nothing to buy. It is nil for a sound pool.
func (m *Market) Problem(name string) error {
	if p := m.byName[name]; p != nil {
		return cmp.Or(p.invalid, p.barren)
	}
	return nil
}

// Warnings are what the operator should know about pools and groups.
func (m *Market) Warnings() []string { return m.warnings }

// Offering returns what a pool buys under a key, or nil. Of those that differ only in what is Chosen, it is the first.
func (m *Market) Offering(pool string, key model.Key) *model.Offering {
	if key.Group != "" {
		if g := m.groups[key.Group]; g != nil && g.model.Pool == pool {
			return g.offering
		}
		return nil
	}
	if p := m.byName[pool]; p != nil {
		for _, o := range p.offerings {
			if o.InstanceType == key.InstanceType && o.Key() == key {
				return o
			}
		}
	}
	return nil
}
