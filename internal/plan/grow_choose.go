package plan

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// order is what a machine is wanted for.
type order struct {
	load   []int64
	admits func(*offer) bool
	// pods has a class for each pod that is to run on it.
	pods []*fit.Class
}

// idle reports whether the machine is wanted only to make up a number.
func (want order) idle() bool {
	for dim, amount := range want.load {
		if amount > 0 && dim != fit.Slots {
			return false
		}
	}
	return len(want.pods) == 0
}

// likeSize is the ratio within which two groups without prices count as the same size.
const likeSize = 1.05

// choose returns the offer to buy for an order, or nil. The offers are sorted by price. An idle machine
// keeps out of a full spot market if it can; those with pods are spread once all of them are packed.
func (p *planner) choose(offers []*offer, want order) *offer {
	best := p.cheapest(offers, want)
	if best == nil || !want.idle() || !best.overfills() {
		return best
	}
	elsewhere := want
	elsewhere.admits = func(o *offer) bool {
		return o.account == best.account && o.CapacityType == model.Spot && !o.overfills() && !o.crowdsSpot() && want.admits(o)
	}
	return cmp.Or(p.cheapest(offers, elsewhere), best)
}

// cheapest returns the first of the offers that may be bought for an order, or nil. Among equals it
// honours soft rules, and then keeps groups and zones level.
func (p *planner) cheapest(offers []*offer, want order) *offer {
	var equals []*offer
	var crowded *offer
	for _, o := range offers {
		if len(equals) > 0 && o.Price > equals[0].Price*likeSize+1e-9 {
			break
		}
		if len(equals) > 0 && o.Price > equals[0].Price+1e-9 && !o.Unpriced {
			continue
		}
		switch {
		case !o.holds(want.load) || !want.admits(o) || !p.onSale.mayBuy(o):
		case crowded != nil && o.CapacityType != model.Spot:
		case !o.crowdsSpot():
			equals = append(equals, o)
		case crowded == nil:
			crowded = o
		}
	}
	if len(equals) == 0 {
		return crowded
	}
	best := equals[0]
	least := [3]int{}
	for i, o := range equals {
		if len(equals) == 1 {
			break
		}
		score := [3]int{p.dislike(o, want.pods), 0, p.onSale.sizes[placeOf(&o.Machine)]}
		if o.needsNewGroup() {
			score[1] = 1
		}
		if i == 0 || slices.Compare(score[:], least[:]) < 0 {
			best = o
			least = score
		}
	}
	return best
}

// dislike weighs the soft rules that pods would go against on a new machine.
func (p *planner) dislike(o *offer, pods []*fit.Class) int {
	dislike := 0
	if !slices.ContainsFunc(pods, p.state.Choosy) {
		for _, c := range pods {
			dislike += fit.Dislike(c.Shape, &o.Machine)
		}
		return dislike
	}
	p.state.Try(func() bool {
		n := p.state.AddNode("", &o.Machine)
		for _, c := range pods {
			dislike += p.state.Dislike(c, n)
		}
		return false
	})
	return dislike
}
