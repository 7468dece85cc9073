package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// inventory is what the operator allows and what the cloud has, as last read.
type inventory struct {
	config   Config
	pools    map[string]*pool
	order    []*pool
	catalogs map[string]*catalog

	list    gate
	listErr error
	listing *listing
	// relist asks for a new listing at once.
	relist bool
	prices map[string]float64

	terms     gate
	limitsErr error
	termsRead bool
	limits    cloud.Limits
	gpus      cloud.GPUs

	// market is made again whenever outdated is set.
	market   *market.Market
	outdated bool
	observed *market.Observed
	// disruptions are the pools' terms of removal. Only their budgets depend on the time.
	disruptions map[string]model.Disruption
	// describedAt is how many nodes there were when a Dialect last described the offerings.
	describedAt int
}

// catalog is what the provider offers one pool.
type catalog struct {
	gate
	pool  cloud.Pool
	types []cloud.MachineType
	// readAt is when the read that gave types began.
	readAt   time.Time
	answered bool
	err      error
}

// listing is the cloud's machines and groups, no older than began.
type listing struct {
	began     time.Time
	instances []cloud.Instance
	groups    []cloud.Group
	upcoming  map[string]bool
	// handled is set once claims have been matched with it.
	handled bool
}

// takeInventory keeps the reads of the cloud fresh, and reports whether there is enough to act on.
func (e *Engine) takeInventory() bool {
	inv := &e.inventory
	e.readConfig()
	e.listMachines()
	e.readTerms()
	for _, p := range inv.order {
		e.readCatalog(p)
	}
	if inv.listing == nil || !inv.termsRead || inv.market == nil && !inv.settled() {
		return false
	}
	e.openMarket()
	return true
}

// settled reports whether every pool's catalog has answered or failed. Until then, work would go
// to whichever pool answered first.
func (inv *inventory) settled() bool {
	return !slices.ContainsFunc(inv.order, func(p *pool) bool {
		c := inv.catalogs[p.Name]
		return c != nil && !c.answered
	})
}

func (e *Engine) readCatalog(p *pool) {
	provider, sells := e.opts.Cloud.(cloud.Catalog)
	if !sells || p.objection != nil {
		return
	}
	c := e.inventory.catalogs[p.Name]
	if c == nil {
		c = &catalog{pool: p.cloud}
		e.inventory.catalogs[p.Name] = c
	}
	if !c.open(e.now) {
		return
	}
	var types []cloud.MachineType
	began := e.now
	asked := c.pool
	e.do(&c.gate, "cloud.MachineTypes", "nodepool/"+p.Name, func(ctx context.Context) (err error) {
		types, err = provider.MachineTypes(ctx, asked)
		return err
	}, func(err error) {
		c.answered = true
		c.err = err
		if err == nil {
			e.inventory.outdated = e.inventory.outdated || c.readAt.IsZero() || !reflect.DeepEqual(types, c.types)
			c.types, c.readAt, c.next, e.scan.drift.next = types, began, e.now.Add(e.timers.Catalog), e.now
		}
	})
}

// readTerms asks for what the provider says of the whole cluster.
func (e *Engine) readTerms() {
	inv := &e.inventory
	provider := e.opts.Cloud
	if !inv.terms.open(e.now) {
		return
	}
	var limits cloud.Limits
	var gpus cloud.GPUs
	e.do(&inv.terms, "cloud.Limits", "cluster", func(ctx context.Context) error {
		var limitsErr, gpusErr error
		if limiter, ok := provider.(cloud.Limiter); ok {
			limits, limitsErr = limiter.Limits(ctx)
		}
		if labeler, ok := provider.(cloud.GPULabeler); ok {
			gpus, gpusErr = labeler.GPUs(ctx)
		}
		return errors.Join(unless(limitsErr, errors.ErrUnsupported), unless(gpusErr, errors.ErrUnsupported))
	}, func(err error) {
		inv.limitsErr = err
		if err == nil {
			inv.limits = limits
			inv.gpus = gpus
			inv.termsRead = true
			inv.prices = nil
			inv.terms.next = e.now.Add(e.timers.Catalog)
		}
	})
}

func (e *Engine) listMachines() {
	inv := &e.inventory
	provider := e.opts.Cloud
	if !inv.list.open(e.now) {
		return
	}
	if inv.listing != nil && inv.listErr == nil && !inv.relist {
		age := e.now.Sub(inv.listing.began)
		if age < e.timers.Refresh && (age < e.timers.Poll || !slices.ContainsFunc(e.claims.awake, awaitsListing)) {
			return
		}
	}
	l := &listing{began: e.now, upcoming: map[string]bool{}}
	prices := map[string]float64{}
	maps.Copy(prices, inv.prices)
	inv.relist = false
	e.do(&inv.list, "cloud.Instances", "cluster", func(ctx context.Context) error {
		return l.read(ctx, provider, prices)
	}, func(err error) {
		inv.listErr = err
		if err != nil {
			return
		}
		inv.outdated = inv.outdated || inv.listing == nil || !l.sameSupply(inv.listing)
		inv.listing = l
		inv.prices = prices
	})
}

// awaitsListing reports whether only a listing can tell what has become of the claim.
func awaitsListing(c *claim) bool {
	return !c.dropped && c.Status.ProviderID == ""
}

// read fills the listing in, and adds to prices those of the groups that lack one.
func (l *listing) read(ctx context.Context, provider cloud.Provider, prices map[string]float64) error {
	if grouper, ok := provider.(cloud.Grouper); ok {
		groups, err := grouper.Groups(ctx)
		if err != nil {
			return fmt.Errorf("listing groups: %w", err)
		}
		l.groups = slices.SortedFunc(slices.Values(groups), func(a, b cloud.Group) int { return cmp.Compare(a.Name, b.Name) })
	}
	for i := range l.groups {
		g := &l.groups[i]
		if cloud.CheckerOf(provider).IsUpcoming(g.Name) {
			l.upcoming[g.Name] = true
		}
		pricer, ok := provider.(cloud.Pricer)
		if !ok || g.Template == nil || g.Template.Price > 0 {
			continue
		}
		if _, known := prices[g.Name]; !known {
			// A group whose price cannot be had is planned by its size, and asked about again.
			if price, err := pricer.Price(ctx, *g); unless(err, errors.ErrUnsupported) == nil {
				prices[g.Name] = price
			}
		}
		g.Template = new(*g.Template)
		g.Template.Price = prices[g.Name]
	}
	instances, err := provider.Instances(ctx)
	if err != nil {
		return fmt.Errorf("listing instances: %w", err)
	}
	l.instances = slices.Clone(instances)
	slices.SortFunc(l.instances, func(a, b cloud.Instance) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
	})
	return nil
}

// sameSupply reports whether two listings differ in nothing that a market is made from.
func (l *listing) sameSupply(other *listing) bool {
	return maps.Equal(l.upcoming, other.upcoming) && slices.EqualFunc(l.groups, other.groups, func(a, b cloud.Group) bool {
		a.Target = b.Target
		a.Failure = b.Failure
		return reflect.DeepEqual(a, b)
	})
}

func (l *listing) group(name string) *cloud.Group {
	i, found := slices.BinarySearchFunc(l.groups, name, func(g cloud.Group, name string) int { return cmp.Compare(g.Name, name) })
	if !found {
		return nil
	}
	return &l.groups[i]
}
