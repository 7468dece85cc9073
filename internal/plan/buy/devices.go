package buy

import (
	"slices"

	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/supply"
)

// buyForDevices serves the pods whose claims take more or less of a machine than a count says: those for all
// its devices, for devices that must agree, or for the same devices as other pods. It returns the other batches.
func (u *purchase) buyForDevices(t *supply.Tier, batches []*place.Batch) (countable []*place.Batch) {
	var sharing, uncounted []*place.Batch
	for _, b := range batches {
		switch {
		case u.catalog.Eligible.Countable(b.Class):
			countable = append(countable, b)
		case b.Class.Shape.SharesDevices():
			sharing = append(sharing, b)
		default:
			uncounted = append(uncounted, b)
		}
	}
	if len(countable) == len(batches) {
		return countable
	}
	for _, sharers := range bySharedClaims(sharing) {
		u.useSpareForAll(sharers)
		u.buyForSharers(t, place.Unfinished(sharers))
	}
	for _, b := range uncounted {
		u.useSpare([]*place.Batch{b})
		u.buyOneByOne(t, b, nil)
	}
	u.useSpare(countable)
	return countable
}

// bySharedClaims sorts batches into the sets that shared claims tie to one machine.
func bySharedClaims(batches []*place.Batch) (sets [][]*place.Batch) {
	users := map[string][]*place.Batch{}
	for _, b := range batches {
		for _, claim := range b.Class.Shape.DeviceClaims {
			if claim.Shared != "" {
				users[claim.Shared] = append(users[claim.Shared], b)
			}
		}
	}
	sorted := map[*place.Batch]bool{}
	for _, first := range batches {
		var set []*place.Batch
		for next := []*place.Batch{first}; len(next) > 0; next = next[1:] {
			if b := next[0]; !sorted[b] {
				sorted[b] = true
				set = append(set, b)
				for _, claim := range b.Class.Shape.DeviceClaims {
					next = append(next, users[claim.Shared]...)
					delete(users, claim.Shared)
				}
			}
		}
		if len(set) > 0 {
			sets = append(sets, set)
		}
	}
	return sets
}

// useSpareForAll places pods that must run together in the room that there is, if it holds them all.
func (u *purchase) useSpareForAll(sharers []*place.Batch) {
	u.placer.Try(sharers, func() bool {
		u.useSpare(sharers)
		return place.Count(sharers) == 0
	})
}

// buyForSharers buys the one machine that pods with the same devices can have: the cheapest of those that hold most of them.
func (u *purchase) buyForSharers(t *supply.Tier, sharers []*place.Batch) {
	if len(sharers) == 0 {
		return
	}
	settle := func(o *supply.Offer) (pods int) {
		before := place.Count(sharers)
		n := u.draft.Launch(o).Node
		for _, b := range sharers {
			u.placer.FillNode(b, n)
		}
		if !u.catalog.Eligible.Justifies(o, n) {
			return 0
		}
		return before - place.Count(sharers)
	}
	var best *supply.Offer
	most := 0
	for _, o := range t.Offers {
		suits := func(b *place.Batch) bool {
			return u.catalog.Eligible.For(b.Class).Has(o.Profile) && o.HoldsAlone(b.Class)
		}
		if !slices.ContainsFunc(sharers, suits) || !u.sells(o.Pool) || !u.catalog.MayBuy(o) {
			continue
		}
		u.placer.Try(sharers, func() bool {
			if pods := settle(o); pods > most {
				best = o
				most = pods
			}
			return false
		})
		if most == place.Count(sharers) {
			break
		}
	}
	if best != nil {
		settle(best)
	}
}
