package buy

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/supply"
)

// Order is what one machine is wanted for.
type Order struct {
	Load   []int64
	Admits func(*supply.Offer) bool
	// pods has a class for each pod that is to run on it.
	pods []*fit.Class
}

// FloorOrder asks for a machine of the pool that no pod is waiting for.
func (by *Buyer) FloorOrder(pool string) Order {
	catalog := by.draft.Catalog()
	usual := catalog.Eligible.Default(pool)
	want := Order{Load: make([]int64, catalog.Dims), Admits: func(o *supply.Offer) bool { return usual.Has(o.Profile) && o.HoldsDaemons() }}
	want.Load[fit.Slots] = 1
	return want
}

// idle reports whether the machine is wanted only to make up a number.
func (want Order) idle() bool {
	for dim, amount := range want.Load {
		if amount > 0 && dim != fit.Slots {
			return false
		}
	}
	return len(want.pods) == 0
}

// likeSize is the ratio within which two groups without prices count as the same size.
const likeSize = 1.05

// Choose returns the offer to buy for an order, or nil. The offers are sorted by price. An idle machine
// keeps out of a full spot market if it can; those with pods are spread once all of them are packed.
func (by *Buyer) Choose(offers []*supply.Offer, want Order) *supply.Offer {
	best := by.cheapest(offers, want)
	if best == nil || !want.idle() || !best.OverfillsMarket() {
		return best
	}
	elsewhere := want
	elsewhere.Admits = func(o *supply.Offer) bool {
		return o.Usage == best.Usage && o.CapacityType == model.Spot && !o.OverfillsMarket() && !o.CrowdsType() && want.Admits(o)
	}
	return cmp.Or(by.cheapest(offers, elsewhere), best)
}

// cheapest returns the first of the offers that may be bought for an order, or nil. Among equals it
// honours soft rules, and then keeps groups and zones level.
func (by *Buyer) cheapest(offers []*supply.Offer, want Order) *supply.Offer {
	catalog := by.draft.Catalog()
	var equals []*supply.Offer
	var crowded *supply.Offer
	for _, o := range offers {
		if len(equals) > 0 && o.Price > equals[0].Price*likeSize+1e-9 {
			break
		}
		if len(equals) > 0 && o.Price > equals[0].Price+1e-9 && (!o.Unpriced || o.Group == "") {
			continue
		}
		switch {
		case !o.Holds(want.Load) || !want.Admits(o) || !catalog.MayBuy(o):
		case crowded != nil && o.CapacityType != model.Spot:
		case !o.CrowdsType():
			equals = append(equals, o)
		case crowded == nil:
			crowded = o
		}
	}
	if len(equals) == 0 {
		return crowded
	}
	best := equals[0]
	if len(equals) == 1 {
		return best
	}
	least := [3]int{}
	for i, o := range equals {
		score := [3]int{by.penalty(o, want.pods), 0, catalog.Limits.Peers(o)}
		if o.NeedsNewGroup() {
			score[1] = 1
		}
		if i == 0 || slices.Compare(score[:], least[:]) < 0 {
			best = o
			least = score
		}
	}
	return best
}

// penalty weighs the soft rules that pods would go against on a new machine.
func (by *Buyer) penalty(o *supply.Offer, pods []*fit.Class) int {
	penalty := 0
	if !slices.ContainsFunc(pods, func(c *fit.Class) bool { return c.SoftRules().AboutPods() }) {
		for _, c := range pods {
			penalty += fit.MachinePenalty(c.Shape, &o.Machine)
		}
		return penalty
	}
	by.state.WhatIf(func() {
		n := by.state.AddNode("", &o.Machine)
		for _, c := range pods {
			penalty += c.Penalty(n)
		}
	})
	return penalty
}
