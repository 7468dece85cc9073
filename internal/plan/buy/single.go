package buy

import (
	"cmp"
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/supply"
)

// The packer cannot serve every pod. This file buys one machine at a time, judged by the fit check alone.

// buyAsRequested gives a machine of its own to each pod that only the stand-ins for missing requests keep off all that is on offer.
func (u *purchase) buyAsRequested(batches []*place.Batch) {
	for _, b := range batches {
		size := u.catalog.Size(b.Class)
		admitted := u.catalog.Eligible.For(b.Class)
		for _, t := range u.tiers {
			for _, o := range t.Offers {
				placed := admitted.Has(o.Profile) && !o.Holds(size) && o.HoldsAlone(b.Class) && u.sells(o.Pool)
				for placed && len(b.Pods) > 0 && u.catalog.MayBuy(o) {
					placed = u.state.Try(func() bool { return u.placer.Next(b, u.draft.Launch(o).Node) })
				}
			}
		}
	}
}

// buyTogether serves the pods that must share a node with other pods, which the packer cannot arrange.
func (u *purchase) buyTogether(t *supply.Tier, batches []*place.Batch) {
	if !slices.ContainsFunc(batches, func(b *place.Batch) bool { return b.Class.NeedsColocation() }) {
		return
	}
	constraints := constraintsOf(batches)
	for i, b := range batches {
		if !b.Class.NeedsColocation() {
			continue
		}
		// Companions are found from the pod outwards, and placed from the far end.
		chain := []int{i}
		for k := 0; k < len(chain); k++ {
			for j := range batches {
				if !slices.Contains(chain, j) && slices.ContainsFunc(constraints[chain[k]].Affinities, func(need fit.PodAffinity) bool { return slices.Contains(constraints[j].Sets, need.Set) }) {
					chain = append(chain, j)
				}
			}
		}
		var companions []*place.Batch
		for _, j := range slices.Backward(chain[1:]) {
			companions = append(companions, batches[j])
		}
		u.buyOneByOne(t, b, companions)
	}
}

// buyOneByOne repeats buyOne until the batch is served, or nothing more can be bought for it.
func (u *purchase) buyOneByOne(t *supply.Tier, b *place.Batch, companions []*place.Batch) {
	for bought := true; bought && len(b.Pods) > 0; {
		bought = u.buyOne(t, b, companions)
	}
}

func constraintsOf(batches []*place.Batch) []fit.Constraints {
	classes := make([]*fit.Class, len(batches))
	for i, b := range batches {
		classes[i] = b.Class
	}
	return fit.ConstraintsOf(classes)
}

// mostProfilesTried bounds the profiles that are compared for one machine.
const mostProfilesTried = 8

// buyOne buys one machine for a batch, judged by the fit check alone, so that it finds a machine
// whenever there is one. It tries each profile, with one pod of each companion that the batch needs.
func (u *purchase) buyOne(t *supply.Tier, b *place.Batch, companions []*place.Batch) bool {
	involved := append(slices.Clone(companions), b)
	settle := func(o *supply.Offer) *fit.Node {
		n := u.draft.Launch(o).Node
		for _, companion := range companions {
			if !u.state.Fits(b.Class, n) {
				u.placer.Next(companion, n)
			}
		}
		u.placer.FillNode(b, n)
		return n
	}
	colocates := b.Class.NeedsColocation()
	var best *supply.Offer
	bestPods := 0
	tried := 0
	for _, o := range u.roomiest(t, b) {
		u.placer.Try(involved, func() bool {
			before := len(b.Pods)
			load := u.catalog.LoadOf(settle(o))
			pods := before - len(b.Pods)
			if pods == 0 {
				return false
			}
			tried++
			u.draft.Cancel(u.draft.Launches()[len(u.draft.Launches())-1])
			at := slices.IndexFunc(t.Offers, func(c *supply.Offer) bool { return c.Profile == o.Profile && c.Holds(load) && u.catalog.MayBuy(c) })
			if at >= 0 {
				o = t.Offers[at]
			}
			if best == nil || colocates && pods > bestPods ||
				(pods == bestPods || !colocates) && o.Price*float64(bestPods) < best.Price*float64(pods) {
				best = o
				bestPods = pods
			}
			return false
		})
		if tried == mostProfilesTried {
			break
		}
	}
	if best == nil {
		return false
	}
	before := len(b.Pods)
	return u.placer.Try(involved, func() bool { settle(best); return len(b.Pods) < before })
}

// roomiest returns an offer of each profile that may be bought for the batch: the one that holds
// most of its pods if they must share a node with others, and otherwise the one that holds them most cheaply.
func (u *purchase) roomiest(t *supply.Tier, b *place.Batch) []*supply.Offer {
	size := u.catalog.Size(b.Class)
	admitted := u.catalog.Eligible.For(b.Class)
	colocates := b.Class.NeedsColocation()
	var offers []*supply.Offer
	at := map[*supply.Profile]int{}
	merit := map[*supply.Profile]float64{}
	for _, o := range t.Offers {
		if !admitted.Has(o.Profile) || !o.Holds(size) || !u.sells(o.Pool) || !u.catalog.MayBuy(o) {
			continue
		}
		pods := math.Inf(1)
		for dim, amount := range size {
			if amount > 0 {
				pods = min(pods, float64(o.Room[dim])/float64(amount))
			}
		}
		pods = min(pods, u.catalog.Eligible.DevicesFor(b.Class, o.Profile))
		if !colocates {
			pods = min(math.Floor(pods), float64(len(b.Pods))) / (o.Price + 1e-9)
		}
		if i, ok := at[o.Profile]; !ok {
			at[o.Profile] = len(offers)
			merit[o.Profile] = pods
			offers = append(offers, o)
		} else if pods > merit[o.Profile] {
			merit[o.Profile] = pods
			offers[i] = o
		}
	}
	if !u.catalog.Eligible.Countable(b.Class) {
		// Each layout of devices is a profile of its own, and only the first few are tried.
		slices.SortStableFunc(offers, func(a, b *supply.Offer) int { return cmp.Compare(merit[b.Profile], merit[a.Profile]) })
	}
	return offers
}
