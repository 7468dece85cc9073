package buy

import (
	"slices"

	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// SpreadSpot trades the plan's launches in markets that hold too much, one machine for one. It mends
// what no purchase could see: a pool may reach ten spot nodes only with a later one, or with its floor.
// Each trade leaves both markets below what the fuller one held, so the trading ends.
func (by *Buyer) SpreadSpot() {
	type kind struct {
		offer *supply.Offer
		idle  bool
	}
	for traded := true; traded; {
		traded = false
		stuck := map[kind]bool{}
		for _, l := range slices.Backward(by.draft.Launches()) {
			o := l.Offer
			// A group may need the launch for its own size.
			if l.Node.Removed || !o.Concentrated() || o.AllOrNone() || o.NodeGroup != nil && o.NodeGroup.Min > 0 {
				continue
			}
			k := kind{o, l.Idle()}
			if stuck[k] {
				continue
			}
			done := by.trade(l)
			if done {
				traded = true
			} else {
				stuck[k] = true
			}
		}
	}
}

// trade replaces a launch with one in a market that stays within the cap, and reports whether it could.
// Pods go only to a machine that no rule can tell from theirs. An idle machine may be of any kind, and
// where no market has room it settles for an emptier one, at a like price.
func (by *Buyer) trade(l *draft.Launch) bool {
	catalog := by.draft.Catalog()
	old := l.Offer
	idle := l.Idle()
	oldMarket, _ := old.Market()
	before := old.MarketBill()
	load := catalog.LoadOf(l.Node)
	residents := slices.Clone(l.Node.Residents)
	suits := func(o *supply.Offer) bool { return o.Profile == old.Profile && (o.Holds(load) || o.Holds(old.Room)) }
	if idle {
		want := by.FloorOrder(old.Pool)
		suits = func(o *supply.Offer) bool { return want.Admits(o) && o.Holds(want.Load) }
	}
	return by.state.Try(func() bool {
		by.draft.Cancel(l)
		first := func(good func(*supply.Offer) bool) *supply.Offer {
			for _, o := range catalog.TierOf(old).Offers {
				market, known := o.Market()
				if !known || o.Usage != old.Usage || market == oldMarket || !suits(o) {
					continue
				}
				// A machine of the same profile opens no domain that the launch did not.
				mayBuy := catalog.Limits.Allow(o) && (o.Profile == old.Profile || !by.state.Spreads.WouldSkew(&o.Machine))
				if mayBuy && !o.CrowdsType() && o.MarketBill()+o.Price < before-1e-9 && good(o) {
					return o
				}
			}
			return nil
		}
		o := first(func(o *supply.Offer) bool { return !o.OverfillsMarket() })
		if o == nil && idle {
			o = first(func(o *supply.Offer) bool { return o.Price <= priceBand*old.Price })
		}
		if o == nil {
			return false
		}
		by.Succeed(o, residents).Reason = l.Reason
		return true
	})
}
