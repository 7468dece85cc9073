package supply

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
)

// Offer is an offering and the room that it has once its daemons run. Its fields are for reading.
type Offer struct {
	*model.Offering
	Profile *Profile
	// Room is by dimension. It is negative where the daemons alone are too much.
	Room []int64
	// Usage is that of the offer's pool.
	Usage *PoolUsage
	// NodeGroup is nil for a machine that is launched by itself.
	NodeGroup *model.Group
	// Draws is what one machine takes of the budgets of Limits.
	Draws []pack.Draw
	// Scarce offers have a budget of their own: a stock, or a group's maximum.
	Scarce bool

	// cores is nil unless some pod reserves cores, and the offer's are faster than classes count on.
	cores *fastCores
}

// fastCores is the surcharge in MHz for each reserved core, and the dimensions of the two.
type fastCores struct {
	surcharge        int64
	coresDim, mhzDim int
}

// chargeCores has the offer count reserved cores at its own rate, its daemons' too.
func (o *Offer) chargeCores(state *fit.State) {
	surcharge := state.CoreSurcharge(&o.Machine)
	if surcharge == 0 {
		return
	}
	cores := fastCores{surcharge, slices.Index(state.Resources(), model.Cores), slices.Index(state.Resources(), model.MHz)}
	if cores.coresDim < 0 || cores.mhzDim < 0 {
		return
	}
	o.cores = &cores
	for _, daemon := range o.Profile.reserving {
		o.Room[cores.mhzDim] -= daemon.Surcharge(&o.Machine)
	}
}

// CoreSurcharge returns the MHz that each reserved core takes here beyond the size of its class.
func (o *Offer) CoreSurcharge() int64 {
	if o.cores == nil {
		return 0
	}
	return o.cores.surcharge
}

// Holds reports whether the offer has room for a load.
func (o *Offer) Holds(load []int64) bool {
	for dim, amount := range load {
		if amount > o.Room[dim] && amount > 0 {
			return false
		}
	}
	c := o.cores
	return c == nil || load[c.coresDim] <= 0 || load[c.mhzDim]+c.surcharge*load[c.coresDim] <= o.Room[c.mhzDim]
}

// HoldsAlone reports whether the offer holds one pod of the class by requests alone, with no stand-in for missing ones.
func (o *Offer) HoldsAlone(c *fit.Class) bool { return o.LacksAlone(c) < 0 }

// LacksAlone returns a dimension for want of which HoldsAlone is false, or -1.
func (o *Offer) LacksAlone(c *fit.Class) int {
	for dim, room := range o.Room {
		if amount := c.Demand(dim) - c.Assumed(dim); amount > room+o.Profile.assumed[dim] && amount > 0 {
			return dim
		}
	}
	if fast := o.cores; fast != nil && c.Demand(fast.coresDim) > 0 && c.Shape.MHzOn(&o.Machine) > o.Room[fast.mhzDim] {
		return fast.mhzDim
	}
	return -1
}

// HoldsDaemons reports whether the offer has room for the daemons that count as its overhead.
func (o *Offer) HoldsDaemons() bool { return slices.Min(o.Room) >= 0 }

// NeedsNewGroup reports whether buying the offer would create a group.
func (o *Offer) NeedsNewGroup() bool {
	return o.NodeGroup != nil && o.NodeGroup.State == model.GroupTheoretical && o.Usage.newGroups[o.Group] == 0
}

// AllOrNone reports whether the offer is that of a ZeroOrMax group.
func (o *Offer) AllOrNone() bool { return o.NodeGroup != nil && o.NodeGroup.Options.ZeroOrMax }
