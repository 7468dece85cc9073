package plan

import (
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

// likeSize is the ratio within which two groups without prices count as the same size.
const likeSize = 1.05

// choose returns the cheapest of the offers, which are sorted by price, that may be bought for an
// order, or nil. Among equals it honours soft rules, and then keeps groups and zones level.
func (p *planner) choose(offers []*offer, want order) *offer {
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
	best, least := equals[0], [3]int{}
	for i, o := range equals {
		if len(equals) == 1 {
			break
		}
		score := [3]int{p.dislike(o, want.pods), 0, p.onSale.sizes[placeOf(&o.Machine)]}
		if o.needsNewGroup() {
			score[1] = 1
		}
		if i == 0 || slices.Compare(score[:], least[:]) < 0 {
			best, least = o, score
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

// mostAlternatives is how many alternatives a launch has, besides one that is not spot.
const mostAlternatives = 8

// alternatives lists, for each launch, other offerings of its pool that would do as well, best first.
func (p *planner) alternatives(launches []*launch) [][]model.Alternative {
	sh := p.shop()
	var classes []*fit.Class
	at := map[*fit.Class]int{}
	for _, l := range launches {
		for _, r := range l.node.Residents {
			if _, ok := at[r.Class]; !ok && r.Arrival > 0 {
				at[r.Class], classes = len(classes), append(classes, r.Class)
			}
		}
	}
	ties := p.state.Ties(classes)
	all := make([][]model.Alternative, len(launches))
	allowed := map[string]audience{}
	for i, l := range launches {
		if g := l.offer.group; g != nil && (l.reason == model.BelowFloor && g.Min > 0 || g.Options.ZeroOrMax) {
			continue
		}
		var keys []string
		var audiences []audience
		for _, r := range l.node.Residents {
			if r.Arrival == 0 {
				continue
			}
			t := &ties[at[r.Class]]
			keys = append(append(keys, t.Keys...), t.Counted...)
			if a := sh.audience(r.Class); !slices.Contains(audiences, a) {
				audiences = append(audiences, a)
			}
		}
		slices.Sort(keys)
		slices.Sort(audiences)
		keys = slices.Compact(keys)
		name := appendLook([]byte(l.node.Pool), &model.Machine{Labels: l.node.Labels, Uncertain: keys}, keys)
		for _, a := range audiences {
			name = append(name, a...)
		}
		if _, ok := allowed[string(name)]; !ok {
			allowed[string(name)] = sh.narrow("", func(pr *profile) bool {
				return pr.Pool == l.node.Pool && !p.state.Upsets(pr.Machine) && sameDomains(pr.Machine, l.node.Machine, keys) &&
					!slices.ContainsFunc(audiences, func(a audience) bool { return !a.has(pr) })
			})
		}
		all[i] = sh.standBy(l, allowed[string(name)])
	}
	return all
}

func sameDomains(a, b *model.Machine, keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool {
		x, hasX := a.Labels[key]
		y, hasY := b.Labels[key]
		return x != y || hasX != hasY || slices.Contains(a.Uncertain, key)
	})
}

func (sh *shop) standBy(l *launch, allowed audience) []model.Alternative {
	load, account := sh.loadOf(l.node), l.offer.account
	steady := l.node.CapacityType != model.Spot
	// Spot may stand in for a machine that is not spot only if the pool is above its floor without it.
	spotAllowed := !steady || account.nodes-account.spot > account.OnDemandFloor
	list := make([]model.Alternative, 0, mostAlternatives+1)
	for _, t := range sh.tiers {
		offers := t.offers
		if len(sh.tiers) == 1 && account.OnDemandFloor == 0 {
			offers = t.from(l.node.Price / likeSize)
		}
		for _, o := range offers {
			if len(list) >= mostAlternatives && steady {
				return list
			}
			if l.dearest > 0 && o.Price > l.dearest {
				break
			}
			if !allowed.has(o.profile) || !o.holds(load) {
				continue
			}
			spot := o.CapacityType == model.Spot
			if o != l.offer && (!spot || spotAllowed && len(list) < mostAlternatives) && !o.needsNewGroup() && sh.overdrawn(o, l.offer) < 0 {
				list, steady = append(list, model.Alternative{Key: o.Key(), Price: o.Price}), steady || !spot
			}
		}
	}
	if len(list) == 0 {
		return nil
	}
	return list
}
