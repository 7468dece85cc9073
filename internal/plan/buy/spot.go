package buy

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// mostReroutes bounds the steps in which one purchase spreads its spot machines.
const mostReroutes = 64

// spreadSpot trades the purchase's machines in markets that hold too much of the bill for machines
// in others. A market first gives up its whole excess at once, which lets the packer find the next
// best mix. Where the others cannot take that within the cap, it gives up one machine at a time for
// as long as that leaves the markets more even.
func (u *purchase) spreadSpot() {
	trimmed := map[*supply.Offer]bool{}
	settled := map[*supply.Offer]bool{}
	for range mostReroutes {
		o, launches := u.fullestMarket(settled)
		if o == nil {
			return
		}
		most, _ := o.Usage.MarketCap()
		spend := o.MarketBill()
		excess := 1
		for excess < len(launches) && spend-float64(excess)*o.Price > most {
			excess++
		}
		trimmed[o] = true
		withinCap := func(other *supply.Offer, spent float64) bool { return !trimmed[other] && spent+other.Price <= most }
		moreEven := func(other *supply.Offer, spent float64) bool { return spent+other.Price < spend-1e-9 }
		rerouted := u.reroute(launches[:excess], withinCap, false) || u.reroute(launches[:1], moreEven, true)
		settled[o] = !rerouted
	}
}

// fullestMarket returns the offer of the purchase whose market is furthest over its cap, and its launches, the last first.
func (u *purchase) fullestMarket(settled map[*supply.Offer]bool) (fullest *supply.Offer, launches []*draft.Launch) {
	share := func(o *supply.Offer) float64 { return o.MarketBill() / o.Usage.SpotBill() }
	for _, l := range u.draft.Launches()[u.first:] {
		o := l.Offer
		if l.Node.Removed || !o.Concentrated() || settled[o] || o.AllOrNone() {
			continue
		}
		if fullest == nil || share(o) > share(fullest)+1e-9 {
			fullest = o
		}
	}
	launches = slices.DeleteFunc(u.bought(), func(l *draft.Launch) bool { return l.Offer != fullest })
	slices.Reverse(launches)
	return fullest, launches
}

// reroute buys other spot machines for the pods of some launches of one offer, and reports whether it
// could. open says which offers may be had, given what their market costs so far. The pods keep their
// soft rules, and the domains that any rule counts them in, so that no other pod is upset.
func (u *purchase) reroute(launches []*draft.Launch, open func(o *supply.Offer, spent float64) bool, mustEven bool) bool {
	old := launches[0].Offer
	oldMarket, _ := old.Market()
	before := old.MarketBill()
	var pods []*model.Pod
	var classes []*fit.Class
	kept := softRules{}
	for _, l := range launches {
		for _, r := range l.Node.Residents {
			if !r.Planned() {
				continue
			}
			if _, ok := kept[r.Class]; !ok {
				kept[r.Class] = r.Class.SoftRules().All()
				classes = append(classes, r.Class)
			}
			kept[r.Class] &= r.KeptSoftRules()
			pods = append(pods, r.Pod)
		}
	}
	var keys []string
	kept.enforce(func() {
		for _, constraints := range fit.ConstraintsOf(classes) {
			keys = append(append(keys, constraints.Keys...), constraints.Counted...)
		}
	})
	slices.Sort(keys)
	keys = slices.Compact(keys)
	nearby := u.catalog.Profiles.Where(func(pr *supply.Profile) bool { return sameDomains(pr.Machine, &old.Machine, keys) })
	own := u.catalog.TierOf(old)
	others := &supply.Tier{Rank: own.Rank, IgnoresSoftRules: !old.Usage.KeepsSoftRules}
	for _, o := range own.Offers {
		market, _ := o.Market()
		if o.Usage == old.Usage && o.CapacityType == model.Spot && market != oldMarket && nearby.Has(o.Profile) && open(o, o.MarketBill()) {
			others.Offers = append(others.Offers, o)
		}
	}
	return len(others.Offers) > 0 && u.state.Try(func() bool {
		for _, l := range launches {
			u.draft.Cancel(l)
		}
		again := u.buyer.newPurchase(Terms{Pool: u.terms.Pool})
		again.tiers = []*supply.Tier{others}
		batches := u.placer.Batches(pods)
		kept.enforce(func() { again.place(batches) })
		return place.Count(batches) == 0 && (!mustEven || !slices.ContainsFunc(again.bought(), func(l *draft.Launch) bool {
			return l.Offer.MarketBill() >= before-1e-9
		}))
	})
}
