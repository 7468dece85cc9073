package plan

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// mostReroutes bounds the steps in which one purchase spreads its spot machines.
const mostReroutes = 64

// marketCap is the most that one market should cost the pool, as its spot bill stands. It has none below ten spot nodes.
func (a *poolAccount) marketCap() (most float64, capped bool) {
	return a.spotBill * float64(a.MarketPercent) / 100, a.MarketPercent > 0 && a.spot >= model.SpreadSpotFrom
}

// concentrated reports whether the machine's market holds too much of its pool's spot bill.
func (a *poolAccount) concentrated(m *model.Machine) bool {
	market, known := m.Market()
	most, capped := a.marketCap()
	return known && capped && a.markets[market] > most+1e-9
}

// spreadSpot trades the purchase's machines in markets that hold too much of the bill for machines
// in others. A market first gives up its whole excess at once, which lets the packer find the next
// best mix. Where the others cannot take that within the cap, it gives up one machine at a time for
// as long as that leaves the markets more even.
func (u *purchase) spreadSpot() {
	trimmed := map[*offer]bool{}
	settled := map[*offer]bool{}
	for range mostReroutes {
		o, launches := u.fullestMarket(settled)
		if o == nil {
			return
		}
		market, _ := o.Market()
		most, _ := o.account.marketCap()
		spend := o.account.markets[market]
		excess := 1
		for excess < len(launches) && spend-float64(excess)*o.Price > most {
			excess++
		}
		trimmed[o] = true
		withinCap := func(other *offer, spent float64) bool { return !trimmed[other] && spent+other.Price <= most }
		moreEven := func(other *offer, spent float64) bool { return spent+other.Price < spend-1e-9 }
		if !u.reroute(launches[:excess], withinCap, false) && !u.reroute(launches[:1], moreEven, true) {
			settled[o] = true
		}
	}
}

// fullestMarket returns the offer of the purchase whose market is furthest over its cap, and its launches, the last first.
func (u *purchase) fullestMarket(settled map[*offer]bool) (fullest *offer, launches []*launch) {
	share := func(o *offer) float64 {
		market, _ := o.Market()
		return o.account.markets[market] / o.account.spotBill
	}
	for _, l := range u.launches[u.first:] {
		o := l.offer
		if l.node.Removed || !o.account.concentrated(&o.Machine) || settled[o] || o.allOrNone() {
			continue
		}
		if fullest == nil || share(o) > share(fullest)+1e-9 {
			fullest = o
		}
	}
	launches = slices.DeleteFunc(u.bought(), func(l *launch) bool { return l.offer != fullest })
	slices.Reverse(launches)
	return fullest, launches
}

// reroute buys other spot machines for the pods of some launches of one offer, and reports whether it
// could. open says which offers may be had, given what their market costs so far. The pods keep their
// soft rules, and the domains that any rule counts them in, so that no other pod is upset.
func (u *purchase) reroute(launches []*launch, open func(o *offer, spent float64) bool, mustEven bool) bool {
	old := launches[0].offer
	oldMarket, _ := old.Market()
	before := old.account.markets[oldMarket]
	var pods []*model.Pod
	var classes []*fit.Class
	kept := wishes{}
	for _, l := range launches {
		for _, r := range l.node.Residents {
			if r.Arrival == 0 {
				continue
			}
			if _, ok := kept[r.Class]; !ok {
				kept[r.Class] = u.state.SoftRules(r.Class)
				classes = append(classes, r.Class)
			}
			kept[r.Class] &= u.state.Kept(r)
			pods = append(pods, r.Pod)
		}
	}
	var keys []string
	kept.insisting(func() {
		for _, ties := range u.state.Ties(classes) {
			keys = append(append(keys, ties.Keys...), ties.Counted...)
		}
	})
	slices.Sort(keys)
	keys = slices.Compact(keys)
	sh := u.shop
	nearby := sh.narrow("", func(pr *profile) bool { return sameDomains(pr.Machine, &old.Machine, keys) })
	own := sh.tierOf(old)
	others := &tier{rank: own.rank, ignoresSoftRules: !old.account.KeepsSoftRules, frontiers: map[audience][]*offer{}}
	for _, o := range own.offers {
		market, _ := o.Market()
		if o.account == old.account && o.CapacityType == model.Spot && market != oldMarket && nearby.has(o.profile) && open(o, o.account.markets[market]) {
			others.offers = append(others.offers, o)
		}
	}
	return len(others.offers) > 0 && u.state.Try(func() bool {
		for _, l := range launches {
			u.cancel(l)
		}
		again := u.newPurchase(terms{pool: u.pool})
		again.tiers = []*tier{others}
		batches := u.batches(pods)
		kept.insisting(func() { again.place(batches) })
		return waitingIn(batches) == 0 && (!mustEven || !slices.ContainsFunc(again.bought(), func(l *launch) bool {
			market, _ := l.offer.Market()
			return old.account.markets[market] >= before-1e-9
		}))
	})
}

// overfills reports whether one more of the offer would leave its market with too much of the pool's spot bill.
func (o *offer) overfills() bool {
	a := o.account
	market, known := o.Market()
	capped := a.MarketPercent > 0 && a.spot+1 >= model.SpreadSpotFrom
	return known && capped && a.markets[market]+o.Price > (a.spotBill+o.Price)*float64(a.MarketPercent)/100+1e-9
}

// spreadLaunches trades the plan's launches in markets that hold too much, one machine for one. It mends
// what no purchase could see: a pool may reach ten spot nodes only with a later one, or with its floor.
// Each trade leaves both markets below what the fuller one held, so the trading ends.
func (p *planner) spreadLaunches() {
	type kind struct {
		offer *offer
		idle  bool
	}
	for traded := true; traded; {
		traded = false
		stuck := map[kind]bool{}
		for _, l := range slices.Backward(p.launches) {
			o := l.offer
			// A group may need the launch for its own size.
			if l.node.Removed || !o.account.concentrated(&o.Machine) || o.allOrNone() || o.group != nil && o.group.Min > 0 {
				continue
			}
			k := kind{o, l.idle()}
			if stuck[k] {
				continue
			}
			if p.trade(l) {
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
func (p *planner) trade(l *launch) bool {
	sh := p.shop()
	old := l.offer
	idle := l.idle()
	oldMarket, _ := old.Market()
	before := old.account.markets[oldMarket]
	load := sh.loadOf(l.node)
	residents := slices.Clone(l.node.Residents)
	suits := func(o *offer) bool { return o.profile == old.profile && (o.holds(load) || o.holds(old.room)) }
	if idle {
		want := sh.floorOrder(old.Pool)
		suits = func(o *offer) bool { return want.admits(o) && o.holds(want.load) }
	}
	return p.state.Try(func() bool {
		p.cancel(l)
		first := func(good func(*offer) bool) *offer {
			for _, o := range sh.tierOf(old).offers {
				market, known := o.Market()
				if !known || o.account != old.account || market == oldMarket || !suits(o) {
					continue
				}
				// A machine of the same profile opens no domain that the launch did not.
				mayBuy := sh.withinLimits(o) && (o.profile == old.profile || !p.state.Upsets(&o.Machine))
				if mayBuy && !o.crowdsSpot() && o.account.markets[market]+o.Price < before-1e-9 && good(o) {
					return o
				}
			}
			return nil
		}
		o := first(func(o *offer) bool { return !o.overfills() })
		if o == nil && idle {
			o = first(func(o *offer) bool { return o.Price <= priceBand*old.Price })
		}
		if o == nil {
			return false
		}
		successor := p.open(o)
		successor.reason = l.reason
		for _, r := range residents {
			if r.Arrival > 0 {
				p.state.Add(r.Pod, successor.node)
			}
		}
		return true
	})
}

func (sh *shop) tierOf(o *offer) *tier {
	own := sh.rankOf(&o.Machine, o.account.Pool, o.group)
	return sh.tiers[slices.IndexFunc(sh.tiers, func(t *tier) bool { return t.rank == own })]
}

// concentration returns what stands against the launches that are bought to save money, if one is in a
// market that holds too much. A pool that has too few markets to stay under its cap is let off.
func (sh *shop) concentration(launches []*launch) *model.Blocker {
	at := slices.IndexFunc(launches, func(l *launch) bool {
		a := l.offer.account
		return !l.node.Removed && a.concentrated(l.node.Machine) && sh.marketsOf(a)*a.MarketPercent >= 100
	})
	if at < 0 {
		return nil
	}
	return &model.Blocker{
		Reason: model.SpotConcentrated, Object: "nodepool/" + launches[at].node.Pool,
		Detail: "would have too much of its spot bill in " + spellMarket(launches[at].node.Machine),
		Remedy: "allow more instance types, or raise spot.maxMarketPercent",
	}
}

// marketsOf counts the spot markets in which a pool can buy now.
func (sh *shop) marketsOf(a *poolAccount) int {
	if a.marketsOnSale == nil {
		a.marketsOnSale = map[model.Market]bool{}
		for _, o := range sh.offers {
			if market, known := o.Market(); known && o.account == a && o.Avoid == nil {
				a.marketsOnSale[market] = true
			}
		}
	}
	return len(a.marketsOnSale)
}

func spellMarket(m *model.Machine) string {
	return m.InstanceType + " in " + cmp.Or(m.Zone, "any zone")
}
