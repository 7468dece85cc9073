package buy

import (
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// purchase is one attempt to buy machines for some pods. It lives within one trial.
type purchase struct {
	buyer   *Buyer
	draft   *draft.Draft
	state   *fit.State
	placer  *place.Placer
	catalog *supply.Catalog

	terms Terms
	// tiers are those that it buys from, in order.
	tiers []*supply.Tier
	// first is the place among the draft's launches of the purchase's first, and firstNode the index of its node.
	first, firstNode int
	// tooDear says that the packer has proved MaxPrice out of reach.
	tooDear bool
}

func (by *Buyer) newPurchase(t Terms) *purchase {
	catalog := by.draft.Catalog()
	return &purchase{
		buyer: by, draft: by.draft, state: by.state, placer: by.placer, catalog: catalog,
		terms: t, tiers: catalog.Tiers, first: len(by.draft.Launches()), firstNode: len(by.state.Nodes()),
	}
}

func (u *purchase) bought() []*draft.Launch { return u.draft.LaunchesSince(u.first) }

func (u *purchase) spent() float64 { return draft.Price(u.bought()) }

func (u *purchase) affordable() bool {
	return u.terms.MaxPrice <= 0 || !u.tooDear && u.spent() < u.terms.MaxPrice
}

func (u *purchase) sells(pool string) bool { return u.terms.Pool == nil || u.terms.Pool(pool) }

// firstUsable is the index of the first node on which the terms let pods be placed.
func (u *purchase) firstUsable() int {
	if u.terms.UseRoom {
		return 0
	}
	return u.firstNode
}

// place finds nodes for the batches, with the soft rules that they enforce now.
//
// It first plans as if every domain on offer existed, so that spreads use all zones. Pods that are
// left, because some zone cannot take them after all, are judged as the scheduler will judge them.
func (u *purchase) place(batches []*place.Batch) {
	u.placeExpecting(batches)
	u.placeTheRest(batches)
}

func (u *purchase) placeExpecting(batches []*place.Batch) {
	u.state.Spreads.CountExpected(true)
	u.fromTiers(batches)
	u.cancelIdle()
}

func (u *purchase) placeTheRest(batches []*place.Batch) {
	u.state.Spreads.CountExpected(false)
	batches = place.Unfinished(batches)
	if slices.ContainsFunc(batches, func(b *place.Batch) bool { return len(b.Class.Shape.Spreads) > 0 }) {
		u.fromTiers(batches)
		u.cancelIdle()
	}
}

// useSpare places pods in the room that the terms allow.
func (u *purchase) useSpare(batches []*place.Batch) {
	if u.terms.UseRoom {
		u.placer.Fill(batches)
		return
	}
	for _, b := range batches {
		for _, l := range u.draft.Launches()[u.first:] {
			u.placer.FillNode(b, l.Node)
		}
	}
}

// cancelIdle takes back the purchase's launches that got no pod. It goes backwards, so spot comes before the floor that it needed.
func (u *purchase) cancelIdle() {
	for _, l := range slices.Backward(u.bought()) {
		switch {
		case l.Offer.AllOrNone() || !l.Idle():
		case u.draft.HoldsUpSpot(l):
			l.Reason = model.BelowFloor
		default:
			u.draft.Cancel(l)
		}
	}
}

// fromTiers buys from each tier in turn, for as long as it places anything.
func (u *purchase) fromTiers(batches []*place.Batch) {
	u.useSpare(batches)
	for again := true; again; {
		atStart := place.Count(batches)
		for _, t := range u.tiers {
			batches = place.Unfinished(batches)
			if len(batches) == 0 || u.tooDear {
				return
			}
			// A tier that is too dear for a replacement does not rule out the next.
			u.placer.Try(batches, func() bool {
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
		again = len(u.tiers) > 1 && place.Count(batches) < atStart
	}
}

func (u *purchase) fromTier(t *supply.Tier, batches []*place.Batch) {
	for batches = place.Unfinished(batches); len(batches) > 0 && !u.tooDear; batches = place.Unfinished(batches) {
		before := place.Count(batches)
		u.buyTogether(t, batches)
		countable := u.buyForDevices(t, place.Unfinished(batches))
		u.buyPacked(t, place.Unfinished(countable))
		if place.Count(batches) == before && !u.tooDear {
			for _, b := range batches {
				for len(b.Pods) > 0 {
					bought := u.buyOne(t, b, nil)
					if !bought {
						break
					}
					u.useSpare(batches)
				}
			}
		}
		if place.Count(batches) == before {
			return
		}
		u.useSpare(place.Unfinished(batches))
	}
}

// buyWholeGroups starts the tier's ZeroOrMax groups where that places more pods, or costs less, than doing without.
func (u *purchase) buyWholeGroups(t *supply.Tier, batches []*place.Batch) {
	for _, o := range t.Whole {
		wants := func(b *place.Batch) bool { return len(b.Pods) > 0 && u.catalog.Eligible.For(b.Class).Has(o.Profile) }
		lacking := o.NodeGroup.Max - u.catalog.Limits.Peers(o)
		if lacking <= 0 || !u.sells(o.Pool) || !slices.ContainsFunc(batches, wants) {
			continue
		}
		start := func() bool {
			bought := u.buyer.ForFloor(o, lacking)
			before := place.Count(batches)
			for _, l := range bought {
				for _, b := range batches {
					u.placer.FillNode(b, l.Node)
				}
				if !l.Idle() {
					l.Reason = ""
				}
			}
			return len(bought) == lacking && place.Count(batches) < before
		}
		outcome := func(first func() bool) (left int, cost float64) {
			left = math.MaxInt
			u.placer.Try(batches, func() bool {
				started := first()
				if started {
					u.fromTier(t, batches)
					left = place.Count(batches)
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

// forSale lists the offers on the frontier of some profiles that limits and the terms allow.
func (u *purchase) forSale(t *supply.Tier, a supply.ProfileSet) []*supply.Offer {
	a = u.catalog.Profiles.Narrow(a, func(pr *supply.Profile) bool { return u.sells(pr.Pool) && !u.state.Spreads.WouldSkew(pr.Machine) })
	var offers []*supply.Offer
	for _, o := range t.Frontier(a) {
		if u.terms.MaxPrice > 0 && o.Price >= u.terms.MaxPrice {
			break
		}
		if u.catalog.Limits.Allow(o) {
			offers = append(offers, o)
		}
	}
	return offers
}
