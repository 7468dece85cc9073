package plan

import (
	"iter"
	"math"

	"github.com/neap/neap/internal/fit"
)

// appraiser estimates what some pods would cost on the machines that suit them best, if those could
// be bought in fractions. It takes microseconds, where asking the packer takes milliseconds.
type appraiser struct {
	shop     *shop
	baskets  map[audience]*basket
	occupied []*basket
}

// basket is pods that may run on the same offers.
type basket struct {
	offers []*offer
	// load is what they ask for together, and largest the most that one asks for.
	load, largest []int64
}

func (a *appraiser) add(c *fit.Class) {
	r := a.shop.reachOf(c)
	if r.basket == nil {
		if a.baskets[r.own] == nil {
			a.baskets[r.own] = &basket{a.shop.everything.frontier(r.own), make([]int64, a.shop.dims), make([]int64, a.shop.dims)}
		}
		r.basket = a.baskets[r.own]
	}
	b := r.basket
	if b.load[fit.Slots] == 0 {
		a.occupied = append(a.occupied, b)
	}
	for dim, amount := range c.Request {
		b.load[dim] += amount
		b.largest[dim] = max(b.largest[dim], amount)
	}
}

// total returns the worth of the pods added since the last call. It is infinite if nothing on offer holds one.
func (a *appraiser) total() (worth float64) {
	for _, b := range a.occupied {
		cheapest := math.Inf(1)
		for _, o := range b.offers {
			if !o.holds(b.largest) {
				continue
			}
			machines := 0.0
			for dim, amount := range b.load {
				if amount > 0 {
					machines = max(machines, float64(amount)/float64(o.room[dim]))
				}
			}
			cheapest = min(cheapest, machines*o.Price)
		}
		worth += cheapest
		clear(b.load)
		clear(b.largest)
	}
	a.occupied = a.occupied[:0]
	return worth
}

// appraise returns what pods are worth: together, or one by one if that is less.
func (s *shrinker) appraise(classes iter.Seq[*fit.Class]) float64 {
	if s.appraiser == nil {
		s.appraiser = &appraiser{shop: s.shop(), baskets: map[audience]*basket{}}
	}
	apart := 0.0
	for c := range classes {
		s.appraiser.add(c)
		apart += s.share(c)
	}
	return min(apart, s.appraiser.total())
}
