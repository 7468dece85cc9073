package plan

import (
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// terms narrow a purchase.
type terms struct {
	// pool, if not nil, says which pools may sell.
	pool func(name string) bool
	// maxPrice, if positive, is what all the machines together must cost less than.
	maxPrice float64
	// useRoom lets pods onto the nodes that there are. Without it they go only to the machines bought for them.
	useRoom bool
}

// purchase is one attempt to buy machines for some pods.
type purchase struct {
	*planner
	terms
	shop *shop
	// tiers are those that it buys from, in order.
	tiers []*tier
	// first is the place in planner.launches of the purchase's first launch.
	first int
	// nodesBefore is the index of that launch's node.
	nodesBefore int
	// tooDear says that the packer has proved maxPrice out of reach.
	tooDear bool
}

func (p *planner) newPurchase(t terms) *purchase {
	sh := p.shop()
	return &purchase{planner: p, terms: t, shop: sh, tiers: sh.tiers, first: len(p.launches), nodesBefore: len(p.state.Nodes())}
}

// buyWith is one attempt of buy, which sets out to keep the soft rules that are wanted.
func (p *planner) buyWith(wanted wishes, pods []*model.Pod, t terms) (bought []*launch, left []*model.Pod) {
	u := p.newPurchase(t)
	kept := p.state.Try(func() bool {
		left = pods
		if t.useRoom {
			p.state.Hope(true)
			left = p.placeNominated(pods)
		}
		batches := p.batches(left)
		u.relaxing(wanted, batches)
		if t.maxPrice <= 0 {
			u.buyAsRequested(unfinished(batches))
		}
		left = unplaced(batches)
		if u.affordable() {
			u.spreadSpot()
		}
		return u.affordable()
	})
	if !kept {
		return nil, pods
	}
	return u.bought(), left
}

func (u *purchase) affordable() bool { return u.maxPrice <= 0 || !u.tooDear && u.spent() < u.maxPrice }

// place finds nodes for the batches, with the soft rules that they insist on now.
//
// It first plans as if every domain on offer existed, so that spreads use all zones. Pods that are
// left, because some zone cannot take them after all, are judged as the scheduler will judge them.
func (u *purchase) place(batches []*batch) {
	u.placeInHope(batches)
	u.placeTheRest(batches)
}

func (u *purchase) placeInHope(batches []*batch) {
	u.state.Hope(true)
	u.fromTiers(batches)
	u.cancelIdle()
}

func (u *purchase) placeTheRest(batches []*batch) {
	u.state.Hope(false)
	batches = unfinished(batches)
	if slices.ContainsFunc(batches, func(b *batch) bool { return len(b.class.Shape.Spreads) > 0 }) {
		u.fromTiers(batches)
		u.cancelIdle()
	}
}

// buyAsRequested gives a machine of its own to each pod that only the stand-ins for missing requests keep off all that is on offer.
func (u *purchase) buyAsRequested(batches []*batch) {
	for _, b := range batches {
		size := u.shop.size(b.class)
		admitted := u.shop.audience(b.class)
		for _, t := range u.tiers {
			for _, o := range t.offers {
				placed := admitted.has(o.profile) && !o.holds(size) && o.holdsAlone(b.class) && u.sells(o)
				for placed && len(b.pods) > 0 && u.shop.mayBuy(o) {
					placed = u.state.Try(func() bool { return u.next(b, u.open(o).node) })
				}
			}
		}
	}
}

func (u *purchase) bought() []*launch {
	return slices.DeleteFunc(slices.Clone(u.launches[u.first:]), func(l *launch) bool { return l.node.Removed })
}

func (u *purchase) spent() float64 { return priceOf(u.bought()) }

func (u *purchase) sells(o *offer) bool { return u.pool == nil || u.pool(o.Pool) }

// useSpare places pods in the room that the terms allow.
func (u *purchase) useSpare(batches []*batch) {
	if u.terms.useRoom {
		u.planner.useRoom(batches)
		return
	}
	for _, b := range batches {
		for _, l := range u.launches[u.first:] {
			u.fillWith(b, l.node)
		}
	}
}

// fromTiers buys from each tier in turn, for as long as it places anything.
func (u *purchase) fromTiers(batches []*batch) {
	u.useSpare(batches)
	for again := true; again; {
		atStart := waitingIn(batches)
		for _, t := range u.tiers {
			batches = unfinished(batches)
			if len(batches) == 0 || u.tooDear {
				return
			}
			// A tier that is too dear for a replacement does not rule out the next.
			u.rehearse(batches, func() bool {
				u.asTierAllows(t, batches, func() {
					u.buyWholeGroups(t, batches)
					u.fromTier(t, batches)
				})
				fair := u.affordable()
				u.tooDear = !fair && t == u.tiers[len(u.tiers)-1]
				return fair
			})
		}
		// A later tier may have opened the domain, run the pod or met the on-demand floor that an earlier one waited for.
		again = len(u.tiers) > 1 && waitingIn(batches) < atStart
	}
}

func (u *purchase) fromTier(t *tier, batches []*batch) {
	for batches = unfinished(batches); len(batches) > 0 && !u.tooDear; batches = unfinished(batches) {
		before := waitingIn(batches)
		u.buyTogether(t, batches)
		u.buyPacked(t, unfinished(batches))
		if waitingIn(batches) == before && !u.tooDear {
			for _, b := range batches {
				for len(b.pods) > 0 && u.buyOne(t, b, nil) {
					u.useSpare(batches)
				}
			}
		}
		if waitingIn(batches) == before {
			return
		}
		u.useSpare(unfinished(batches))
	}
}

// buyWholeGroups starts the tier's ZeroOrMax groups where that places more pods, or costs less, than doing without.
func (u *purchase) buyWholeGroups(t *tier, batches []*batch) {
	for _, o := range t.whole {
		wants := func(b *batch) bool { return len(b.pods) > 0 && u.shop.audience(b.class).has(o.profile) }
		lacking := o.group.Max - u.shop.sizes[placeOf(&o.Machine)]
		if lacking <= 0 || !u.sells(o) || !slices.ContainsFunc(batches, wants) {
			continue
		}
		start := func() bool {
			bought := u.openMany(o, lacking)
			before := waitingIn(batches)
			for _, l := range bought {
				for _, b := range batches {
					u.fillWith(b, l.node)
				}
				if !l.idle() {
					l.reason = ""
				}
			}
			return len(bought) == lacking && waitingIn(batches) < before
		}
		outcome := func(first func() bool) (left int, cost float64) {
			left = math.MaxInt
			u.rehearse(batches, func() bool {
				if first() {
					u.fromTier(t, batches)
					left = waitingIn(batches)
					cost = u.spent()
				}
				u.tooDear = false
				return false
			})
			return left, cost
		}
		leftWith, costWith := outcome(start)
		leftWithout, costWithout := outcome(func() bool { return leftWith < math.MaxInt })
		if leftWith < leftWithout || leftWith == leftWithout && costWith < costWithout {
			start()
		}
	}
}

// buyTogether serves the pods that must share a node with other pods, which the packer cannot arrange.
func (u *purchase) buyTogether(t *tier, batches []*batch) {
	if !slices.ContainsFunc(batches, func(b *batch) bool { return u.state.Clings(b.class) }) {
		return
	}
	ties := u.tiesOf(batches)
	for i, b := range batches {
		if !u.state.Clings(b.class) {
			continue
		}
		// Companions are found from the pod outwards, and placed from the far end.
		chain := []int{i}
		for k := 0; k < len(chain); k++ {
			for j := range batches {
				if !slices.Contains(chain, j) && slices.ContainsFunc(ties[chain[k]].Needs, func(need fit.Need) bool { return slices.Contains(ties[j].Sets, need.Set) }) {
					chain = append(chain, j)
				}
			}
		}
		var companions []*batch
		for _, j := range slices.Backward(chain[1:]) {
			companions = append(companions, batches[j])
		}
		for bought := true; bought && len(b.pods) > 0; {
			bought = u.buyOne(t, b, companions)
		}
	}
}

func (p *planner) tiesOf(batches []*batch) []fit.Ties {
	classes := make([]*fit.Class, len(batches))
	for i, b := range batches {
		classes[i] = b.class
	}
	return p.state.Ties(classes)
}

// buyOne buys one machine for a batch, judged by the fit check alone, so that it finds a machine
// whenever there is one. It tries each profile, with one pod of each companion that the batch needs.
func (u *purchase) buyOne(t *tier, b *batch, companions []*batch) bool {
	involved := append(slices.Clone(companions), b)
	settle := func(o *offer) *fit.Node {
		n := u.open(o).node
		for _, companion := range companions {
			if !u.state.Fits(b.class, n) {
				u.next(companion, n)
			}
		}
		u.fillWith(b, n)
		return n
	}
	clings := u.state.Clings(b.class)
	var best *offer
	bestPods := 0
	tried := 0
	for _, o := range u.roomiest(t, b) {
		u.rehearse(involved, func() bool {
			before := len(b.pods)
			load := u.shop.loadOf(settle(o))
			pods := before - len(b.pods)
			if pods == 0 {
				return false
			}
			tried++
			u.cancel(u.launches[len(u.launches)-1])
			at := slices.IndexFunc(t.offers, func(c *offer) bool { return c.profile == o.profile && c.holds(load) && u.shop.mayBuy(c) })
			if at >= 0 {
				o = t.offers[at]
			}
			if best == nil || clings && pods > bestPods ||
				(pods == bestPods || !clings) && o.Price*float64(bestPods) < best.Price*float64(pods) {
				best = o
				bestPods = pods
			}
			return false
		})
		if tried == 8 {
			break
		}
	}
	if best == nil {
		return false
	}
	before := len(b.pods)
	return u.rehearse(involved, func() bool { settle(best); return len(b.pods) < before })
}

// roomiest returns an offer of each profile that may be bought for the batch: the one that holds
// most of its pods if they cling, and otherwise the one that holds them most cheaply.
func (u *purchase) roomiest(t *tier, b *batch) []*offer {
	size := u.shop.size(b.class)
	admitted := u.shop.audience(b.class)
	clings := u.state.Clings(b.class)
	var offers []*offer
	at := map[*profile]int{}
	merit := map[*profile]float64{}
	for _, o := range t.offers {
		if !admitted.has(o.profile) || !o.holds(size) || !u.sells(o) || !u.shop.mayBuy(o) {
			continue
		}
		pods := math.Inf(1)
		for dim, amount := range size {
			if amount > 0 {
				pods = min(pods, float64(o.room[dim])/float64(amount))
			}
		}
		if !clings {
			pods = min(math.Floor(pods), float64(len(b.pods))) / (o.Price + 1e-9)
		}
		if i, ok := at[o.profile]; !ok {
			at[o.profile] = len(offers)
			merit[o.profile] = pods
			offers = append(offers, o)
		} else if pods > merit[o.profile] {
			merit[o.profile] = pods
			offers[i] = o
		}
	}
	return offers
}

// loadOf is what the pods planned on a node take.
func (sh *shop) loadOf(n *fit.Node) []int64 {
	load := make([]int64, sh.dims)
	for _, r := range n.Residents {
		if r.Arrival > 0 {
			addLoad(load, r.Class, 1)
		}
	}
	return load
}
