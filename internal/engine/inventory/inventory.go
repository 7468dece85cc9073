// Package inventory knows what the operator allows and what the cloud has, and makes the market from the two.
//
// An Inventory reads the cloud's catalogs, groups, machines and limits again and again. ReadOnce does so with
// the same code for a command that plans once.
package inventory

import (
	"cmp"
	"slices"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// Parts are what an Inventory works with.
type Parts struct {
	Turn   *effect.Turn
	Claims *store.Claims
	Config adapter.Pools
	Cloud  cloud.Provider
	// Dialect is nil for an orchestrator that has none.
	Dialect adapter.Dialect
	// Shadow says that nothing is owned. No pools then stand for the default one, and a deleted pool leaves nothing to wind down.
	Shadow bool
}

// Inventory is the pools and the cloud as last read. A read that fails leaves the one before it in place.
type Inventory struct {
	Parts

	// revision is that of the configuration from which pools were made. byName is nil until the first has been read.
	revision uint64
	pools    []*Pool
	byName   map[string]*Pool
	// catalogs is by pool. A catalog outlives a change of its pool, so that the market is never without one.
	catalogs map[string]*Catalog
	// catalogReads counts the reads of any catalog that have succeeded.
	catalogReads int

	lists lists
	terms terms

	// market is made again, by Rebuild, whenever outdated is set.
	market   *market.Market
	outdated bool
	// disruptions are, by pool, that market's terms of removal.
	disruptions map[string]model.Disruption
	// traits are, by pool, those of that market which must outlive the pool's groups, a change of other pools, and the leader.
	traits map[string]store.Traits
	// seen has, by name, the groups that are listed or lately were. It starts anew when a pool changes.
	seen map[string]*seenGroup
	// observed is what real nodes have taught.
	observed *market.Observed
	// dialectRevision is the latest that a view has had.
	dialectRevision uint64
	// doubted are the groups whose nodes' taints are not expected of the next.
	doubted []string
	// needs are those of the cluster, as of the latest plan.
	needs market.Needs
	// lessons are observed and the devices of needs, as they are stored.
	lessons []byte
}

// lists is the cloud's machines and groups.
type lists struct {
	gate pace.Gate
	// latest is nil until a listing has succeeded, and err is why the latest try failed.
	latest *Listing
	err    error
	// taken says that TakeListing has returned latest, and again asks for a new one at once.
	taken, again bool
	// prices has those of groups, by name, so that each is asked for once between two reads of the terms.
	prices map[string]float64
}

// terms is what the cloud says of the whole cluster.
type terms struct {
	gate   pace.Gate
	read   bool
	err    error
	limits cloud.Limits
	gpus   cloud.GPUs
}

// New returns an inventory of which nothing has been read.
func New(parts Parts) *Inventory {
	return &Inventory{Parts: parts, catalogs: map[string]*Catalog{}}
}

// Ready reports whether enough has been read to make the first market.
func (inv *Inventory) Ready() bool {
	return inv.lists.latest != nil && inv.terms.read && (inv.market != nil || inv.Settled())
}

// Settled reports whether every pool's catalog has answered or failed. Until then, work would go
// to whichever pool answered first.
func (inv *Inventory) Settled() bool {
	return !slices.ContainsFunc(inv.pools, func(p *Pool) bool {
		c := inv.catalogs[p.Name]
		return c != nil && !c.answered
	})
}

// Err is why the latest read of the cloud's machines or limits failed, or nil.
func (inv *Inventory) Err() error { return cmp.Or(inv.lists.err, inv.terms.err) }

// Listing returns the latest listing of an inventory that is Ready.
func (inv *Inventory) Listing() *Listing { return inv.lists.latest }

// TakeListing returns each listing once, and otherwise nil.
func (inv *Inventory) TakeListing() *Listing {
	if inv.lists.taken {
		return nil
	}
	inv.lists.taken = true
	return inv.lists.latest
}

// Relist asks for a new listing at once.
func (inv *Inventory) Relist() { inv.lists.again = true }

// GPUs is how the cloud marks the nodes that are to advertise GPUs.
func (inv *Inventory) GPUs() cloud.GPUs { return inv.terms.gpus }

// Tighten returns the settings within the cloud's own limits.
func (inv *Inventory) Tighten(settings model.Settings) model.Settings {
	return market.Tighten(settings, inv.terms.limits)
}

// Market returns the market that Rebuild made last.
func (inv *Inventory) Market() *market.Market { return inv.market }

// Outdate has the market made again. It is for a change of which groups the claims wait for.
func (inv *Inventory) Outdate() { inv.outdated = true }

// DoubtTaints has some groups offered with the taints of their templates alone, from the next market on.
func (inv *Inventory) DoubtTaints(groups []string) {
	if !slices.Equal(groups, inv.doubted) {
		inv.doubted = groups
		inv.outdated = true
	}
}

// FitTo has the next market offer the labels that a cluster calls for.
func (inv *Inventory) FitTo(cluster *model.Cluster) {
	if needs := inv.market.NeedsOf(cluster, inv.Turn.Now); !needs.Equal(inv.needs) {
		inv.needs = needs
		inv.outdated = true
		inv.noteLessons()
	}
}

// Rebuild makes a new market if anything that goes into one has changed, and reports whether it has.
func (inv *Inventory) Rebuild() bool {
	if !inv.outdated {
		return false
	}
	before := inv.market
	inv.market = market.New(inv.marketInput())
	inv.outdated = false
	for _, warning := range inv.market.Warnings() {
		if before == nil || !slices.Contains(before.Warnings(), warning) {
			inv.Turn.Log.Warn(warning)
		}
	}
	inv.disruptions = map[string]model.Disruption{}
	supply := inv.market.Supply(inv.Turn.Now)
	for _, pool := range supply.Pools {
		inv.disruptions[pool.Name] = pool.Disruption
	}
	inv.noteTraits(supply)
	inv.noteGroups(supply.Offerings)
	return true
}

// marketInput first makes sure of a pool for everything that Neap still owns.
func (inv *Inventory) marketInput() market.Input {
	awaited := map[string]bool{}
	for _, c := range inv.Claims.All() {
		if c.Dropped() {
			continue
		}
		inv.EnsurePool(c.Spec.Pool)
		if c.Status.AwaitsGroup {
			awaited[c.Spec.Group] = true
		}
	}
	l := inv.lists.latest
	for _, g := range l.Groups {
		if g.Created {
			inv.EnsurePool(g.Pool)
		}
	}

	in := newInput(inv.Cloud, l)
	in.Implied = len(inv.pools) > 0 && inv.pools[0].implied
	in.Observed = inv.observed
	in.Doubted = inv.doubted
	in.Needs = inv.needs
	in.Upcoming = func(group string) bool { return l.Upcoming[group] || awaited[group] && l.Group(group) == nil }
	if inv.Dialect != nil {
		in.Describe = inv.Dialect.Describe
	}
	for _, p := range inv.pools {
		in.Pools = append(in.Pools, p.NodePool)
		if c := inv.catalogs[p.Name]; c != nil {
			in.Types[p.Name] = c.types
		}
	}
	return in
}
