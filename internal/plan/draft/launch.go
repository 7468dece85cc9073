package draft

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/supply"
)

// Launch is a machine that the plan buys. If its node is Removed, it was cancelled.
type Launch struct {
	Node  *fit.Node
	Offer *supply.Offer
	// Reason is set if it is bought for something other than waiting work, and Move if it is a replacement.
	Reason model.Reason
	Move   int
	// MaxPrice, if positive, is the most that an alternative may cost.
	MaxPrice float64
	// Alternatives are set once the plan is finished.
	Alternatives []*supply.Offer
}

// Idle reports whether the plan has put no pod on the launch.
func (l *Launch) Idle() bool { return !slices.ContainsFunc(l.Node.Residents, (*fit.Resident).Planned) }

// Price is what some launches cost by the hour.
func Price(launches []*Launch) (price float64) {
	for _, l := range launches {
		price += l.Node.Price
	}
	return price
}

// Launches lists all launches in the order of their buying, cancelled ones too. The list is for reading.
func (d *Draft) Launches() []*Launch { return d.launches }

// LaunchesSince lists, in a new slice, those from a place in Launches on that were not cancelled.
func (d *Draft) LaunchesSince(first int) []*Launch {
	return slices.DeleteFunc(slices.Clone(d.launches[first:]), func(l *Launch) bool { return l.Node.Removed })
}

// Launch buys a machine, whether or not limits allow it. Its node is named when the plan is finished.
func (d *Draft) Launch(o *supply.Offer) *Launch {
	limits := d.Catalog().Limits
	l := &Launch{Node: d.State.AddNode("", &o.Machine), Offer: o}
	d.launches = append(d.launches, l)
	limits.Book(o, 1)
	d.State.OnRevert(func() {
		d.launches = d.launches[:len(d.launches)-1]
		limits.Book(o, -1)
	})
	return l
}

// Cancel takes a launch back, with the pods that are on it.
func (d *Draft) Cancel(l *Launch) {
	limits := d.Catalog().Limits
	d.State.RemoveNode(l.Node)
	limits.Book(l.Offer, -1)
	d.State.OnRevert(func() { limits.Book(l.Offer, 1) })
}

// HoldsUpSpot reports whether a launch is part of an on-demand floor on the strength of which the plan has bought spot.
func (d *Draft) HoldsUpSpot(l *Launch) bool {
	pool := l.Offer.Usage
	if l.Offer.CapacityType == model.Spot || pool.OnDemandNodes() > pool.OnDemandFloor {
		return false
	}
	return slices.ContainsFunc(d.launches, func(other *Launch) bool {
		return !other.Node.Removed && other.Offer.Usage == pool && other.Offer.CapacityType == model.Spot
	})
}
