package inventory

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
)

// Catalog is what the provider offers one pool.
type Catalog struct {
	// ReadAt is when the read that gave the present types began, and Err is why a later one failed.
	ReadAt time.Time
	Err    error

	gate pace.Gate
	// pool is what the provider is asked about. It never changes: a pool that has changed gets a new Catalog.
	pool     cloud.Pool
	types    []cloud.MachineType
	answered bool
}

// ReadBy has the catalog read again no later than a time.
func (c *Catalog) ReadBy(at time.Time) { c.gate.Next = pace.Earliest(c.gate.Next, at) }

// Catalog returns a pool's catalog, or nil if the provider has not been asked for one.
func (inv *Inventory) Catalog(pool string) *Catalog { return inv.catalogs[pool] }

// CatalogReads grows whenever a catalog has been read.
func (inv *Inventory) CatalogReads() int { return inv.catalogReads }

// Poll asks for the reads of the cloud that are due.
func (inv *Inventory) Poll() {
	if inv.listingDue() {
		inv.lists.again = false
		call := &listMachines{inventory: inv, provider: inv.Cloud, listing: &Listing{Began: inv.Turn.Now}, prices: map[string]float64{}}
		maps.Copy(call.prices, inv.lists.prices)
		inv.Turn.Ask(effect.Request{Name: "cloud.Instances", Object: "cluster", Gate: &inv.lists.gate, Call: call})
	}
	if inv.Turn.Open(&inv.terms.gate) {
		call := &askTerms{inventory: inv, provider: inv.Cloud}
		inv.Turn.Ask(effect.Request{Name: "cloud.Limits", Object: "cluster", Gate: &inv.terms.gate, Call: call})
	}
	for _, p := range inv.pools {
		inv.pollCatalog(p)
	}
}

func (inv *Inventory) listingDue() bool {
	l := &inv.lists
	switch {
	case !inv.Turn.Open(&l.gate):
		return false
	case l.latest == nil, l.err != nil, l.again, inv.Turn.Past(l.latest.Began, inv.Turn.Timers.Refresh):
		return true
	default:
		return inv.Turn.Past(l.latest.Began, inv.Turn.Timers.Poll) && slices.ContainsFunc(inv.Claims.Awake(), (*store.Claim).AwaitsInstance)
	}
}

func (inv *Inventory) pollCatalog(p *Pool) {
	seller, able := inv.Cloud.(cloud.Catalog)
	if !able || p.Objection != nil {
		return
	}
	c := inv.catalogs[p.Name]
	if c == nil {
		c = &Catalog{pool: p.Cloud}
		inv.catalogs[p.Name] = c
	}
	if inv.Turn.Open(&c.gate) {
		call := &askCatalog{inventory: inv, catalog: c, seller: seller, pool: c.pool, began: inv.Turn.Now}
		inv.Turn.Ask(effect.Request{Name: "cloud.MachineTypes", Object: "nodepool/" + p.Name, Gate: &c.gate, Call: call})
	}
}

type listMachines struct {
	inventory *Inventory
	provider  cloud.Provider
	listing   *Listing
	prices    map[string]float64
}

func (l *listMachines) Run(ctx context.Context) error {
	if err := l.listing.readGroups(ctx, l.provider); err != nil {
		return err
	}
	// A group whose price cannot be had is planned by its size, and asked about again.
	_ = l.listing.priceGroups(ctx, l.provider, l.prices)
	return l.listing.readInstances(ctx, l.provider)
}

func (l *listMachines) Finish(err error) {
	inv := l.inventory
	inv.lists.err = err
	if err != nil {
		return
	}
	if inv.lists.latest == nil || !l.listing.sameSupply(inv.lists.latest) {
		inv.outdated = true
	}
	inv.lists.latest = l.listing
	inv.lists.taken = false
	inv.lists.prices = l.prices
}

type askTerms struct {
	inventory *Inventory
	provider  cloud.Provider
	limits    cloud.Limits
	gpus      cloud.GPUs
}

func (a *askTerms) Run(ctx context.Context) error {
	var limitsErr, gpusErr error
	a.limits, limitsErr = readLimits(ctx, a.provider)
	a.gpus, gpusErr = readGPUs(ctx, a.provider)
	return errors.Join(limitsErr, gpusErr)
}

func (a *askTerms) Finish(err error) {
	inv := a.inventory
	inv.terms.err = err
	if err != nil {
		return
	}
	inv.terms.limits = a.limits
	inv.terms.gpus = a.gpus
	inv.terms.read = true
	inv.terms.gate.Next = inv.Turn.Now.Add(inv.Turn.Timers.Catalog)
	inv.lists.prices = nil
}

type askCatalog struct {
	inventory *Inventory
	catalog   *Catalog
	seller    cloud.Catalog
	pool      cloud.Pool
	began     time.Time
	types     []cloud.MachineType
}

func (a *askCatalog) Run(ctx context.Context) (err error) {
	a.types, err = a.seller.MachineTypes(ctx, a.pool)
	return err
}

func (a *askCatalog) Finish(err error) {
	inv := a.inventory
	c := a.catalog
	c.answered = true
	c.Err = err
	if err != nil {
		return
	}
	if c.ReadAt.IsZero() || !reflect.DeepEqual(a.types, c.types) {
		inv.outdated = true
	}
	c.types = a.types
	c.ReadAt = a.began
	c.gate.Next = inv.Turn.Now.Add(inv.Turn.Timers.Catalog)
	inv.catalogReads++
}
