package inventory

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// Pool is a NodePool with what has been worked out from it. All pools are made anew when any changes.
type Pool struct {
	*v1alpha1.NodePool
	// Cloud is the pool as the provider is told of it.
	Cloud cloud.Pool
	// Hash stands for how the pool sets its machines up. It is "" for a deleted pool.
	Hash string
	// Objection, if set, is why the pool may buy nothing.
	Objection *model.Blocker
	// DeletedAt is when the pool was found to have machines but no document.
	DeletedAt time.Time

	// implied says that the operator has no pool, and this is the default one.
	implied bool
	// traits follow from the pool's groups, if it has any.
	traits store.Traits
	// uncarried, if set, is why the provider would not deliver the pool's introduction tokens.
	uncarried *model.Blocker
}

// Deleted reports whether the pool only stands in for one that was deleted.
func (p *Pool) Deleted() bool { return !p.DeletedAt.IsZero() }

// ObjectionTo says why the pool may not buy through a group or, given "", single machines. It returns nil if it may.
func (p *Pool) ObjectionTo(group string) *model.Blocker {
	return cmp.Or(p.Objection, p.introductionObjection(group))
}

// DeletedPool stands in for one that was deleted. It buys nothing and moves no work, and gives each
// machine back once it is empty.
func DeletedPool(name string, now time.Time) *Pool {
	return &Pool{
		NodePool: &v1alpha1.NodePool{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1alpha1.NodePoolSpec{Disruption: v1alpha1.Disruption{Consolidation: string(model.WhenEmpty)}},
		},
		Cloud:     cloud.Pool{Name: name},
		Objection: &model.Blocker{Reason: model.OfferingUnavailable, Object: "nodepool/" + name, Detail: "has been deleted"},
		DeletedAt: now,
	}
}

// Pools returns the operator's pools by name, and then the deleted ones.
func (inv *Inventory) Pools() []*Pool { return inv.pools }

// Pool returns the pool of that name, or nil.
func (inv *Inventory) Pool(name string) *Pool { return inv.byName[name] }

// PoolHash returns the Hash of a pool, or "" if there is none.
func (inv *Inventory) PoolHash(name string) string {
	if p := inv.byName[name]; p != nil {
		return p.Hash
	}
	return ""
}

// Revision is that of the configuration from which the pools were made.
func (inv *Inventory) Revision() uint64 { return inv.revision }

// Current reports whether the operator's configuration is still at a revision. It may be ahead of Revision between ticks.
func (inv *Inventory) Current(revision uint64) bool { return inv.Config.Config().Revision == revision }

// Disruption is how a pool removes nodes, by the latest market. Its budgets are not for now.
func (inv *Inventory) Disruption(pool string) model.Disruption {
	rules := inv.disruptions[pool]
	rules.DrainDeadline = cmp.Or(rules.DrainDeadline, market.DefaultDrainDeadline)
	return rules
}

// ReadPools takes in the operator's configuration, and reports whether it has changed.
func (inv *Inventory) ReadPools() bool {
	config := inv.Config.Config()
	if inv.byName != nil && config.Revision == inv.revision {
		return false
	}
	inv.revision = config.Revision
	inv.outdated = true
	implied := inv.Shadow && len(config.Pools) == 0
	if implied {
		config.Pools = market.ImpliedPools()
	}
	before := inv.pools
	inv.pools = nil
	inv.byName = map[string]*Pool{}
	inv.seen = map[string]*seenGroup{}
	for _, spec := range config.Pools {
		p := &Pool{NodePool: spec, Cloud: market.ClasslessPool(spec), Hash: market.Hash(spec), implied: implied}
		p.resolveClass(inv.Cloud, config.Classes)
		p.checkIntroduction(inv.Cloud)
		p.carryTraits(inv.traits[p.Name])
		if c := inv.catalogs[p.Name]; c != nil && p.Objection == nil && !reflect.DeepEqual(c.pool, p.Cloud) {
			inv.catalogs[p.Name] = &Catalog{pool: p.Cloud, types: c.types}
		}
		inv.add(p)
	}
	for _, p := range before {
		if p.Deleted() && inv.byName[p.Name] == nil {
			inv.add(p)
		}
	}
	return true
}

// EnsurePool makes sure that there is a pool of that name, if only a deleted one.
func (inv *Inventory) EnsurePool(name string) {
	if inv.byName[name] == nil && name != "" && !inv.Shadow {
		inv.Turn.Log.Warn("the pool is gone, so its machines are given back as they empty", "pool", name)
		inv.add(DeletedPool(name, inv.Turn.Now))
	}
}

func (inv *Inventory) add(p *Pool) {
	inv.byName[p.Name] = p
	inv.pools = append(inv.pools, p)
	inv.outdated = true
}

func (p *Pool) resolveClass(provider cloud.Provider, classes []cloud.NodeClass) {
	classer, able := provider.(cloud.Classer)
	ref := p.Spec.NodeClassRef
	if !able || ref == nil {
		return
	}
	var found bool
	p.Cloud, found = market.CloudPool(p.NodePool, classes)
	var detail string
	switch {
	case !slices.Contains(classer.NodeClassKinds(), ref.Kind):
		detail = fmt.Sprintf("names a node class of kind %s, but the %s provider knows only %v", ref.Kind, provider.Name(), classer.NodeClassKinds())
	case !found:
		detail = fmt.Sprintf("names the %s %s, which does not exist", ref.Kind, ref.Name)
	default:
		return
	}
	p.Objection = &model.Blocker{Reason: model.OfferingUnavailable, Object: "nodepool/" + p.Name, Detail: detail}
}
