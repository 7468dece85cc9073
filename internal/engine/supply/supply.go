// Package supply says what may be bought now: the market, less what is backed off or already spoken for, with the floors that metric policies ask.
package supply

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// Groups is what Neap has done to groups, and listings may not show yet.
type Groups interface {
	// Deleting reports whether a group is being deleted.
	Deleting(group string) bool
	// Unlisted counts the groups that have been made for a pool, and that the market does not know of.
	Unlisted(pool string) int
}

// Supply is the market as a plan may use it.
type Supply struct {
	Turn      *effect.Turn
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Backoffs  *backoff.Backoffs
	Growth    *pace.Growth
	Scan      *pace.Scan
	// Groups is nil in shadow mode, and Floors if there are no metric policies.
	Groups Groups
	Floors adapter.Floors

	// floors are as of the latest ReadFloors.
	floors map[string]adapter.Floor
}

// ReadFloors takes in the floors, and asks for both kinds of plan if they have changed.
func (s *Supply) ReadFloors() {
	if s.Floors == nil {
		return
	}
	if floors := s.Floors.Floors(); !maps.Equal(floors, s.floors) {
		s.floors = maps.Clone(floors)
		s.Growth.PlanNow()
		s.Scan.Wake()
	}
}

// HasFloors reports whether a metric policy asks anything of any pool.
func (s *Supply) HasFloors() bool { return len(s.floors) > 0 }

// Now returns what may be bought under the cluster's settings. It shares nothing that the loop will change.
// If work is starved, the markets that keep taking machines back are open to it.
func (s *Supply) Now(settings model.Settings, starved bool) model.Supply {
	supply := s.Inventory.Market().Supply(s.Turn.Now)
	for _, p := range supply.Pools {
		s.adjust(p)
	}
	supply.Pledges = pledges(s.Claims.Awake(), &model.Snapshot{Supply: supply, Settings: settings})
	taken := s.takenStock()
	supply.Offerings = slices.Clone(supply.Offerings)
	for i, o := range supply.Offerings {
		avoid := s.Objection(o)
		if avoid == nil && !starved {
			avoid = s.Backoffs.Interruptions(o.Key())
		}
		depleted := o.Available != nil && taken[o.Key()] > 0
		oversized := s.Backoffs.Oversized(o)
		if avoid == nil && !depleted && !oversized {
			continue
		}
		changed := *o
		if oversized {
			// As bare metal is, it is then bought only for a pod that no ordinary machine holds, whether or not that can be had.
			changed.Resort = model.Metal
		}
		changed.Avoid = cmp.Or(avoid, o.Avoid)
		if depleted {
			changed.Available = new(max(0, *o.Available-taken[o.Key()]))
		}
		supply.Offerings[i] = &changed
	}
	supply.Offerings = append(supply.Offerings, s.Inventory.Hidden(s.unlistedSince())...)
	return supply
}

// adjust adds to a pool's terms what the market does not know.
func (s *Supply) adjust(p *model.Pool) {
	if s.Groups != nil {
		p.MaxNewGroups = max(0, p.MaxNewGroups-s.Groups.Unlisted(p.Name))
	}
	pool := s.Inventory.Pool(p.Name)
	p.Deleted = pool.Deleted()
	pool.KeepOnRequest(p, s.unlistedSince())
	floor, ok := s.floors[p.Name]
	if !ok || p.Fixed || pool.Deleted() {
		return
	}
	p.MinNodes = max(p.MinNodes, floor.Nodes)
	p.Disruption.Order = cmp.Or(floor.Order, p.Disruption.Order)
}

// unlistedSince is the time before which a group must have last been listed to be taken for gone.
func (s *Supply) unlistedSince() time.Time { return s.Turn.Now.Add(-s.Turn.Timers.Unlisted) }

// Objection says why an offering is not to be bought now, or returns nil.
func (s *Supply) Objection(o *model.Offering) *model.Blocker {
	if b := cmp.Or(s.Backoffs.Offering(o.Key()), s.Backoffs.Quota(o), s.Backoffs.SharedQuota(o)); b != nil {
		return b
	}
	if g := s.Inventory.Market().Group(o.Group); g != nil && g.State == model.GroupTheoretical && s.Backoffs.Creations(o.Pool) != nil {
		return s.Backoffs.Creations(o.Pool)
	}
	if o.Group != "" && s.Groups != nil && s.Groups.Deleting(o.Group) {
		return &model.Blocker{Reason: model.OfferingUnavailable, Object: "group/" + o.Group, Detail: "is being deleted"}
	}
	p := s.Inventory.Pool(o.Pool)
	if p != nil && p.ObjectionTo(o.Group) != nil {
		return p.ObjectionTo(o.Group)
	}
	if p != nil && o.Group == "" && p.MissesGroups(s.unlistedSince()) {
		return &model.Blocker{
			Reason: model.StateUnknown, Object: "nodepool/" + o.Pool, Detail: "buys through groups, and the cloud has stopped listing them",
			Remedy: "wait, or change the pool in any way to have it launch single machines at once",
		}
	}
	return s.Backoffs.CapacityType(backoff.CapacityType{Pool: o.Pool, Type: o.CapacityType})
}

// takenStock counts the machines that the catalogs' stock figures cannot know of yet.
func (s *Supply) takenStock() map[model.Key]int {
	taken := map[model.Key]int{}
	for _, c := range s.Claims.All() {
		if c.Dropped() || c.Spec.Found {
			continue
		}
		if catalog := s.Inventory.Catalog(c.Spec.Pool); catalog != nil && (c.Is(v1alpha1.Requested) || c.Born.After(catalog.ReadAt)) {
			taken[c.Key()]++
		}
	}
	return taken
}
