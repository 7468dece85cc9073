package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

const (
	// mostAlternatives is how many alternatives a launch has, besides one that is not spot.
	mostAlternatives = 40
	// priceBand is how many times the price of a launch an alternative of its own capacity type may cost.
	priceBand = 2
)

// alternatives lists, for each launch, other offerings of its pool that would do as well, best first.
func (p *planner) alternatives(launches []*launch) [][]model.Alternative {
	sh := p.shop()
	var classes []*fit.Class
	for _, c := range p.state.Classes() {
		if slices.ContainsFunc(c.Residents(), func(r *fit.Resident) bool { return r.Node.Source == nil }) {
			classes = append(classes, c)
		}
	}
	keysOf := make([][]string, len(p.state.Classes()))
	for i, ties := range p.state.Ties(classes) {
		keysOf[classes[i].Index] = append(ties.Keys, ties.Counted...)
	}
	slack := sh.slackOf(launches)
	all := make([][]model.Alternative, len(launches))
	allowed := map[string]audience{}
	for i, l := range launches {
		if g := l.offer.group; g != nil && (l.reason == model.BelowFloor && g.Min > 0 || g.Options.ZeroOrMax) {
			continue
		}
		keys, audiences := p.demandsOn(l, keysOf)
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
		all[i] = sh.standBy(l, allowed[string(name)], slack)
	}
	return all
}

// demandsOn returns the label keys whose values an alternative must share with a launch, and the audiences that it must be in.
func (p *planner) demandsOn(l *launch, keysOf [][]string) (keys []string, audiences []audience) {
	sh := p.shop()
	resort := model.Ordinary
	for _, r := range l.node.Residents {
		if r.Arrival > 0 {
			resort = max(resort, sh.reachOf(r.Class).resort)
		}
	}
	var last *fit.Class
	for _, r := range l.node.Residents {
		if r.Arrival == 0 || r.Class == last {
			continue
		}
		last = r.Class
		for _, key := range keysOf[r.Class.Index] {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		if a := sh.beside(r.Class, p.state.Kept(r), resort); !slices.Contains(audiences, a) {
			audiences = append(audiences, a)
		}
	}
	if last == nil {
		audiences = append(audiences, sh.unasked(l.node.Pool))
	}
	// In another zone, the machine could gather a workload that its move keeps apart.
	if l.move > 0 && l.offer.account.KeepsApart && !l.reason.Forced() && !slices.Contains(keys, model.LabelZone) {
		keys = append(keys, model.LabelZone)
	}
	slices.Sort(keys)
	slices.Sort(audiences)
	return keys, audiences
}

func sameDomains(a, b *model.Machine, keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool {
		x, hasX := a.Labels[key]
		y, hasY := b.Labels[key]
		return x != y || hasX != hasY || slices.Contains(a.Uncertain, key)
	})
}

// slackOf returns, by budget, how much more than it was planned to each launch may draw. The cloud
// chooses for all of them at once, so they share what is left of each limit evenly. A stock or a
// group's maximum is not shared: asking beyond it is refused, and breaks nothing.
func (l *ledger) slackOf(launches []*launch) []float64 {
	sharers := make([]float64, len(l.left))
	for _, launch := range launches {
		for m := range l.metersOf(launch.node.Pool) {
			sharers[m.budget]++
		}
	}
	slack := slices.Clone(l.left)
	for budget, n := range sharers {
		slack[budget] /= max(n, 1)
	}
	return slack
}

func (sh *shop) standBy(l *launch, allowed audience, slack []float64) []model.Alternative {
	load := sh.loadOf(l.node)
	account := l.offer.account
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
			enough := len(list) >= mostAlternatives || o.Price > priceBand*l.node.Price && l.node.CapacityType != model.Reserved
			if enough && (steady || account.allSpot) || l.dearest > 0 && o.Price > l.dearest {
				break
			}
			if !allowed.has(o.profile) || !o.holds(load) || o == l.offer || o.needsNewGroup() || exceeds(o, l.offer, slack) >= 0 {
				continue
			}
			spot := o.CapacityType == model.Spot
			if !spot || spotAllowed && !enough && !account.concentrated(&o.Machine) {
				list = append(list, model.Alternative{Key: o.Key(), Price: o.Price})
				steady = steady || !spot
			}
		}
	}
	if len(list) == 0 {
		return nil
	}
	return list
}
