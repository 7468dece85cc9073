package supply

import (
	"iter"
	"math"

	"github.com/neap/neap/internal/fit"
)

// Estimator estimates what pods would cost on the machines that suit them best, if those could
// be bought in fractions. It takes microseconds, where asking the packer takes milliseconds.
type Estimator struct {
	eligible *Eligibility
	onSale   *Tier
	offers   []*Offer
	dims     int

	// groups are empty between calls of Worth. During one, occupied lists those that are not.
	groups   map[ProfileSet]*podGroup
	occupied []*podGroup
}

// podGroup is pods that may run on the same offers.
type podGroup struct {
	offers []*Offer
	// load is what they ask for together, and largest the most that one asks for.
	load, largest []int64
}

// Worth returns what some pods are worth by the hour: together, or one by one if that is less.
// It is infinite if nothing on offer holds one of them.
func (e *Estimator) Worth(pods iter.Seq[*fit.Class]) float64 {
	apart := 0.0
	for c := range pods {
		e.add(c)
		apart += e.Share(c)
	}
	return min(apart, e.total())
}

// WorthOn is the least that some pods cost together on the offers of one tier, whatever their rules, or +Inf.
func (e *Estimator) WorthOn(t *Tier, pods iter.Seq[*fit.Class]) float64 {
	load := make([]int64, e.dims)
	largest := make([]int64, e.dims)
	for c := range pods {
		AddLoad(load, c)
		for dim, amount := range c.Request {
			largest[dim] = max(largest[dim], amount)
		}
	}
	return cheapestInFractions(t.Offers, load, largest)
}

// Share is the least that a pod of the class costs on a new machine filled with its like; +Inf if none can hold it.
func (e *Estimator) Share(c *fit.Class) float64 {
	known := e.eligible.of(c)
	if known.share < 0 {
		size := sizeOf(c, e.dims)
		known.share = cheapestInFractions(e.onSale.Frontier(known.own), size, size)
	}
	return known.share
}

// Alone is the price of the cheapest offering without a stock that holds one pod of the class within some soft rules, or +Inf.
func (e *Estimator) Alone(c *fit.Class, soft fit.SoftSet) float64 {
	size := sizeOf(c, e.dims)
	admitted := e.eligible.Keeping(c, soft)
	for _, o := range e.offers {
		if o.Available == nil && admitted.Has(o.Profile) && o.Holds(size) {
			return o.Price
		}
	}
	return math.Inf(1)
}

func (e *Estimator) add(c *fit.Class) {
	known := e.eligible.of(c)
	if known.group == nil {
		if e.groups[known.own] == nil {
			e.groups[known.own] = &podGroup{e.onSale.Frontier(known.own), make([]int64, e.dims), make([]int64, e.dims)}
		}
		known.group = e.groups[known.own]
	}
	g := known.group
	if g.load[fit.Slots] == 0 {
		e.occupied = append(e.occupied, g)
	}
	for dim, amount := range c.Request {
		g.load[dim] += amount
		g.largest[dim] = max(g.largest[dim], amount)
	}
}

// total returns the worth of the pods that were added, and forgets them.
func (e *Estimator) total() (worth float64) {
	for _, g := range e.occupied {
		worth += cheapestInFractions(g.offers, g.load, g.largest)
		clear(g.load)
		clear(g.largest)
	}
	e.occupied = e.occupied[:0]
	return worth
}

// cheapestInFractions is the least that a load costs on one kind of machine that holds its largest pod, or +Inf.
func cheapestInFractions(offers []*Offer, load, largest []int64) float64 {
	cheapest := math.Inf(1)
	for _, o := range offers {
		if !o.Holds(largest) {
			continue
		}
		machines := 0.0
		for dim, amount := range load {
			if amount > 0 {
				machines = max(machines, float64(amount)/float64(o.Room[dim]))
			}
		}
		cheapest = min(cheapest, machines*o.Price)
	}
	return cheapest
}

// IdleShare is the worth of a node's work, as a part of its price, below which the node is idle.
// An idle node is closed so that its jobs run out, and reopened only for work that takes it above that.
const IdleShare = 0.5
