package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// pool is a NodePool with what the engine has worked out from it.
type pool struct {
	*v1alpha1.NodePool
	cloud cloud.Pool
	hash  string
	// objection, if set, is why the pool may buy nothing.
	objection *model.Blocker
	// deleted is when the pool was found to have machines but no document.
	deleted time.Time
	// withheld starts afresh with each change of the pools, so that an operator's consent counts at once.
	withheld withholding
}

func (p *pool) retired() bool { return !p.deleted.IsZero() }

// retiredPool stands in for one that was deleted. It buys nothing and moves no work, and gives each
// machine back once it is empty.
func retiredPool(name string, now time.Time) *pool {
	return &pool{
		NodePool: &v1alpha1.NodePool{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1alpha1.NodePoolSpec{Disruption: v1alpha1.Disruption{Consolidation: string(model.WhenEmpty)}},
		},
		cloud:     cloud.Pool{Name: name},
		objection: &model.Blocker{Reason: model.OfferingUnavailable, Object: "nodepool/" + name, Detail: "has been deleted"},
		deleted:   now,
	}
}

func (e *Engine) implied() bool { return e.opts.DryRun && len(e.inventory.config.Pools) == 0 }

func (e *Engine) readConfig() {
	inv := &e.inventory
	config := e.opts.Pools.Config()
	if inv.pools != nil && config.Revision == inv.config.Revision {
		return
	}
	inv.config = config
	inv.outdated = true
	e.scan.wantsGrowth = true
	if e.implied() {
		config.Pools = market.ImpliedPools()
	}
	before := inv.order
	inv.pools = map[string]*pool{}
	inv.order = nil
	for _, spec := range config.Pools {
		p := &pool{NodePool: spec, cloud: cloud.Pool{Name: spec.Name}, hash: market.Hash(spec)}
		e.resolveClass(p)
		if c := inv.catalogs[p.Name]; c != nil && p.objection == nil && !reflect.DeepEqual(c.pool, p.cloud) {
			inv.catalogs[p.Name] = &catalog{pool: p.cloud, types: c.types}
		}
		inv.addPool(p)
	}
	for _, p := range before {
		if p.retired() && inv.pools[p.Name] == nil {
			inv.addPool(p)
		}
	}
	// The change may be the cure for whatever the cloud refused.
	clear(e.backoffs.terms)
	clear(e.backoffs.replacements)
}

func (inv *inventory) addPool(p *pool) {
	inv.pools[p.Name] = p
	inv.order = append(inv.order, p)
	inv.outdated = true
}

func (e *Engine) resolveClass(p *pool) {
	classer, ok := e.opts.Cloud.(cloud.Classer)
	ref := p.Spec.NodeClassRef
	if !ok || ref == nil {
		return
	}
	var found bool
	var detail string
	p.cloud, found = market.CloudPool(p.NodePool, e.inventory.config.Classes)
	switch {
	case !slices.Contains(classer.NodeClassKinds(), ref.Kind):
		detail = fmt.Sprintf("names a node class of kind %s, but the %s provider knows only %v", ref.Kind, e.opts.Cloud.Name(), classer.NodeClassKinds())
	case !found:
		detail = fmt.Sprintf("names the %s %s, which does not exist", ref.Kind, ref.Name)
	default:
		return
	}
	p.objection = &model.Blocker{Reason: model.OfferingUnavailable, Object: "nodepool/" + p.Name, Detail: detail}
}

// retire makes sure that there is a pool of that name.
func (e *Engine) retire(name string) {
	if e.inventory.pools[name] == nil && name != "" && !e.opts.DryRun {
		e.log.Warn("the pool is gone, so its machines are given back as they empty", "pool", name)
		e.inventory.addPool(retiredPool(name, e.now))
	}
}

// openMarket makes a new market if anything that goes into one has changed.
func (e *Engine) openMarket() {
	inv := &e.inventory
	if !inv.outdated {
		return
	}
	queued := map[string]bool{}
	for _, c := range e.claims.all {
		if !c.dropped {
			e.retire(c.Spec.Pool)
			queued[c.Spec.Group] = queued[c.Spec.Group] || c.Status.AwaitsGroup
		}
	}
	l := inv.listing
	for _, g := range l.groups {
		if g.Created {
			e.retire(g.Pool)
		}
	}
	_, launches := e.opts.Cloud.(cloud.Launcher)
	_, creates := e.opts.Cloud.(cloud.GroupCreator)
	in := market.Input{
		Implied: e.implied(), Types: map[string][]cloud.MachineType{}, GroupsOnly: !launches, CreatesGroups: creates,
		Groups: l.groups, Observed: inv.observed,
		Upcoming: func(group string) bool { return l.upcoming[group] || queued[group] && l.group(group) == nil },
	}
	if dialect, ok := e.opts.Cluster.(Dialect); ok {
		in.Describe = dialect.Describe
	}
	for _, p := range inv.order {
		in.Pools = append(in.Pools, p.NodePool)
		if c := inv.catalogs[p.Name]; c != nil {
			in.Types[p.Name] = c.types
		}
	}
	before := inv.market
	inv.market = market.New(in)
	inv.outdated = false
	for _, warning := range inv.market.Warnings() {
		if before == nil || !slices.Contains(before.Warnings(), warning) {
			e.log.Warn(warning)
		}
	}
	inv.disruptions = map[string]model.Disruption{}
	for _, p := range inv.market.Supply(e.now).Pools {
		inv.disruptions[p.Name] = p.Disruption
		inv.pools[p.Name].withheld.note(p, e.now)
	}
	e.reshowAll()
	e.growth.urgent = e.growth.urgent || e.batchCloses().IsZero()
}

// supply is what may be bought now.
func (e *Engine) supply() model.Supply {
	supply := e.inventory.market.Supply(e.now)
	for _, p := range supply.Pools {
		p.MaxNewGroups = max(0, p.MaxNewGroups-e.unlistedGroups(p.Name))
		e.inventory.pools[p.Name].withheld.extend(p, e.now.Add(-e.timers.Orphan))
		floor, ok := e.growth.floors[p.Name]
		if !ok || p.Fixed || e.inventory.pools[p.Name].retired() {
			continue
		}
		p.MinNodes = max(p.MinNodes, floor.Nodes)
		p.Disruption.Order = cmp.Or(floor.Order, p.Disruption.Order)
		if floor.Max > 0 && (p.Limits.Nodes == nil || floor.Max < *p.Limits.Nodes) {
			p.Limits.Nodes = &floor.Max
		}
	}
	supply.Pledges = e.pledges(supply)
	taken := e.takenStock()
	starved := e.starved()
	supply.Offerings = slices.Clone(supply.Offerings)
	for i, o := range supply.Offerings {
		avoid := e.objection(o)
		n := 0
		if avoid == nil && !starved {
			avoid = e.backoffs.interruptions.active(penaltyKey(o.Key()), e.now)
		}
		if o.Available != nil {
			n = taken[o.Key()]
		}
		if avoid == nil && n == 0 {
			continue
		}
		changed := *o
		changed.Avoid = cmp.Or(avoid, o.Avoid)
		if n > 0 {
			changed.Available = new(max(0, *o.Available-n))
		}
		supply.Offerings[i] = &changed
	}
	return supply
}

// takenStock counts the machines that the catalogs' stock figures cannot know of yet.
func (e *Engine) takenStock() map[model.Key]int {
	taken := map[model.Key]int{}
	for _, c := range e.claims.all {
		if c.dropped || c.Spec.Found {
			continue
		}
		if catalog := e.inventory.catalogs[c.Spec.Pool]; catalog != nil && (c.is(v1alpha1.Requested) || c.born.After(catalog.readAt)) {
			taken[c.key()]++
		}
	}
	return taken
}
