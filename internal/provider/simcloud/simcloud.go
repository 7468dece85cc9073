// Package simcloud is a cloud that exists only as a value. It has no goroutine and no timer: each
// call first catches up with the clock, so the same calls at the same times give the same machines.
//
// It sells single machines, existing groups and groups on demand. It does not run nodes; it says
// what node each machine becomes, and when, for a cluster to register.
//
// Unlike cloud/fake, which does at once what a test scripts and nothing more, it acts by itself:
// machines take time to boot and to stop, groups retry and replace lost members, and shortages end.
// Its state can be saved, and it has no call log and no hooks.
package simcloud

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/neap/neap/cloud"
)

// Config is what stays the same for the life of a cloud. Delays that are 0 take no time.
type Config struct {
	Now func() time.Time
	// Prefix starts the name of every node. The default is "sim".
	Prefix string
	// Catalog is what is sold. An offering's Available is its whole stock.
	Catalog []cloud.MachineType
	// Groups exist from the start, at their Target.
	Groups []Group
	Limits cloud.Limits

	// Boot runs from a machine's start until its node is ready, and GPUDelay from then until the
	// node advertises its GPUs.
	Boot, GPUDelay time.Duration
	// Shutdown runs from Terminate until the machine is gone.
	Shutdown time.Duration
	// Delivery runs from a group's target being raised until its new machines start.
	Delivery time.Duration
	// GroupCreation is how long a created group stays upcoming.
	GroupCreation time.Duration
	// RepairAfter is how long a node may be unready before it should be replaced. The default is 10m.
	RepairAfter time.Duration
}

// stateFormat is the version of the stored form of a cloud.
const stateFormat = 1

// state is the stored form of all that changes. Lists are in order of creation.
// Revision and Serial only grow, so no id is given twice, and Launches has the answer to each token, which is given again to a retry.
type state struct {
	Format    int                `json:"format"`
	Revision  uint64             `json:"revision"`
	Serial    int                `json:"serial"`
	Image     int                `json:"image"`
	Machines  []*Machine         `json:"machines,omitempty"`
	Groups    []*group           `json:"groups,omitempty"`
	Launches  map[string]*launch `json:"launches,omitempty"`
	Notices   []cloud.Notice     `json:"notices,omitempty"`
	Shortages []Shortage         `json:"shortages,omitempty"`
	Creations []CreationFault    `json:"creations,omitempty"`
}

// Cloud is a cloud.Launcher, Grouper, AtomicGrower, GroupCreator, UpcomingChecker, Notifier,
// Drifter, Repairer, GPULabeler and Limiter. No call blocks.
type Cloud struct {
	config Config

	// mu guards what follows, but for stock.offers, which never changes.
	mu       sync.Mutex
	timeline timeline
	stock    stock
	fleet    fleet
	groups   groupSet
	notices  []cloud.Notice
	// upcoming is as of the latest call to Groups or CreateGroup.
	upcoming map[string]bool
}

// timeline records that the cloud has changed, and when it next will.
type timeline struct {
	// revision grows with every change to what Save returns.
	revision uint64
	// due is the earliest time at which something happens unasked, or zero if nothing will.
	due time.Time
}

func (l *timeline) wakeAt(t time.Time) {
	if l.due.IsZero() || t.Before(l.due) {
		l.due = t
	}
}

// New returns a cloud with no machines but the members of its groups.
func New(config Config) *Cloud {
	c := &Cloud{config: config, stock: stock{offers: offersOf(config.Catalog)}}
	c.fleet = fleet{config: &c.config, timeline: &c.timeline, stock: &c.stock}
	c.groups = groupSet{timeline: &c.timeline, stock: &c.stock, fleet: &c.fleet}
	initial := state{Format: stateFormat, Image: 1}
	for _, g := range config.Groups {
		initial.Groups = append(initial.Groups, &group{Group: g})
	}
	c.adopt(initial)
	return c
}

// Save returns the cloud's whole state as JSON.
func (c *Cloud) Save() ([]byte, error) {
	defer c.enter()()
	return json.Marshal(state{
		Format: stateFormat, Revision: c.timeline.revision, Serial: c.fleet.serial, Image: c.fleet.image,
		Machines: c.fleet.machines, Groups: c.groups.all, Launches: c.fleet.launches,
		Notices: c.notices, Shortages: c.stock.shortages, Creations: c.groups.faults,
	})
}

// Restore replaces the cloud's state with one that Save returned. Configured groups that the
// saved state lacks are added.
func (c *Cloud) Restore(data []byte) error {
	var saved state
	if err := json.Unmarshal(data, &saved); err != nil {
		return fmt.Errorf("state of the simulated cloud: %w", err)
	}
	if saved.Format != stateFormat {
		return fmt.Errorf("state of the simulated cloud: format %d, but this release reads format %d", saved.Format, stateFormat)
	}
	for _, g := range c.config.Groups {
		if !slices.ContainsFunc(saved.Groups, func(have *group) bool { return have.Name == g.Name }) {
			saved.Groups = append(saved.Groups, &group{Group: g})
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.adopt(saved)
	return nil
}

func (c *Cloud) adopt(s state) {
	c.timeline = timeline{revision: s.Revision, due: c.config.Now()}
	c.stock.shortages = s.Shortages
	c.fleet.adopt(s)
	c.groups.all = s.Groups
	c.groups.faults = s.Creations
	c.notices = s.Notices
}

// Revision grows whenever what Save returns has changed.
func (c *Cloud) Revision() uint64 {
	defer c.enter()()
	return c.timeline.revision
}

// enter locks the cloud and brings it up to the present. It returns the function that unlocks it.
func (c *Cloud) enter() (leave func()) {
	c.mu.Lock()
	if now := c.config.Now(); !c.timeline.due.IsZero() && !now.Before(c.timeline.due) {
		c.timeline.due = time.Time{}
		c.fleet.reap(now)
		c.groups.finishCreations(now)
		for _, g := range c.groups.all {
			c.groups.deliver(g, now)
		}
	}
	return c.mu.Unlock
}

// Name implements cloud.Provider.
func (c *Cloud) Name() string { return "sim" }

// MachineTypes implements cloud.Catalog. Like a real cloud, it gives no hint of a Shortage.
func (c *Cloud) MachineTypes(ctx context.Context, _ cloud.Pool) ([]cloud.MachineType, error) {
	defer c.enter()()
	types := slices.Clone(c.config.Catalog)
	for i, t := range types {
		if !slices.ContainsFunc(t.Offerings, func(o cloud.Offering) bool { return o.Available != nil }) {
			continue
		}
		types[i].Offerings = slices.Clone(t.Offerings)
		for j, o := range t.Offerings {
			if o.Available != nil {
				used := c.stock.inUse[cloud.Choice{MachineType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}]
				types[i].Offerings[j].Available = new(max(0, *o.Available-used))
			}
		}
	}
	return types, ctx.Err()
}

// Limits implements cloud.Limiter.
func (c *Cloud) Limits(ctx context.Context) (cloud.Limits, error) { return c.config.Limits, ctx.Err() }
