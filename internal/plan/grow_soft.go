package plan

import (
	"maps"
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// wishes are the soft rules that a purchase sets out to keep, by class. No set is empty.
type wishes map[*fit.Class]fit.Soft

const (
	// mostRelaxations is how often the pods that are left have their soft rules relaxed, before all are dropped.
	mostRelaxations = 8
	// mostRetreats is how often a purchase that ran into a limit starts over with fewer soft rules, before it keeps none.
	mostRetreats = 4
	// mostReorderings is how often it first starts over with the pods that were left at the front.
	mostReorderings = 3
)

// wishesOf returns all the soft rules of the pods.
func (p *planner) wishesOf(pods []*model.Pod) wishes {
	all := wishes{}
	if !slices.ContainsFunc(p.snap.Pools, func(pool *model.Pool) bool { return pool.KeepsSoftRules }) {
		return all
	}
	var last *fit.Class
	for _, pod := range pods {
		c := p.state.ClassOf(pod)
		if c == last {
			continue
		}
		last = c
		if soft := p.state.SoftRules(c); soft != 0 && !c.Bound() {
			all[c] = soft
		}
	}
	return all
}

// insisting runs a step in which the wishes are treated as hard rules. Outside such steps none is.
func (w wishes) insisting(step func()) {
	for c, soft := range w {
		c.Insist(soft)
	}
	step()
	for c := range w {
		c.Insist(0)
	}
}

// buy launches the cheapest machines for the pods that keep as many of their soft rules as can be
// kept, and returns them and the pods still without a node. If the machines would not cost less than
// maxPrice, it changes nothing.
//
// Soft rules often take more machines. If those use up a limit, and pods are left that could run
// without the rules, it starts over with those pods first, and failing that with fewer rules.
func (p *planner) buy(pods []*model.Pod, t terms) (bought []*launch, left []*model.Pod) {
	wanted := p.wishesOf(pods)
	fewestLeft := -1
	for retreats := 0; len(wanted) > 0 && retreats < mostRetreats; {
		if p.state.Try(func() bool {
			bought, left = p.buyWith(wanted, pods, t)
			return len(left) <= fewestLeft || !slices.ContainsFunc(p.batches(left), func(b *batch) bool { return p.limited(b.class) })
		}) {
			return bought, left
		}
		if fewestLeft < 0 {
			p.state.Try(func() bool {
				_, rest := p.buyWith(nil, pods, t)
				fewestLeft = len(rest)
				return false
			})
		}
		if len(left) <= fewestLeft {
			continue
		}
		if retreats == 0 {
			if reordered, rest, served := p.buyFirstFor(left, wanted, pods, t, fewestLeft); served {
				return reordered, rest
			}
		}
		p.retreat(wanted, left)
		retreats++
	}
	return p.buyWith(nil, pods, t)
}

// buyFirstFor serves the pods that have gone without before the others, whose soft rules then get what
// is left under the limits. If that leaves more than mostLeft pods, it changes nothing.
func (p *planner) buyFirstFor(starved []*model.Pod, wanted wishes, pods []*model.Pod, t terms, mostLeft int) (bought []*launch, left []*model.Pod, served bool) {
	early := map[*model.Pod]bool{}
	for range mostReorderings {
		for _, pod := range starved {
			early[pod] = true
		}
		first := slices.DeleteFunc(slices.Clone(pods), func(pod *model.Pod) bool { return !early[pod] })
		others := slices.DeleteFunc(slices.Clone(pods), func(pod *model.Pod) bool { return early[pod] })
		served = p.state.Try(func() bool {
			var more []*launch
			bought, left = p.buyWith(wanted, first, t)
			more, starved = p.buyWith(wanted, others, t)
			bought = append(bought, more...)
			left = append(left, starved...)
			return len(left) <= mostLeft
		})
		if served || len(starved) == 0 {
			break
		}
	}
	return bought, left, served
}

// retreat drops the lightest rule of each pod that was left. If those have none, they wait for
// the rules of others, and the lightest of all are dropped.
func (p *planner) retreat(w wishes, left []*model.Pod) {
	var yielding []*fit.Class
	for _, b := range p.batches(left) {
		if w[b.class] != 0 {
			yielding = append(yielding, b.class)
		}
	}
	if len(yielding) == 0 {
		lightest := int32(math.MaxInt32)
		for c, soft := range w {
			lightest = min(lightest, p.state.Weight(c, soft.Lightest()))
		}
		for c, soft := range w {
			if p.state.Weight(c, soft.Lightest()) == lightest {
				yielding = append(yielding, c)
			}
		}
	}
	for _, c := range yielding {
		w[c] &^= w[c].Lightest()
	}
	maps.DeleteFunc(w, func(_ *fit.Class, soft fit.Soft) bool { return soft == 0 })
}

// relaxing places the batches with all their wishes, and then those that are left with ever fewer.
func (u *purchase) relaxing(wanted wishes, batches []*batch) {
	wanted.insisting(func() {
		for round := 0; ; round++ {
			u.placeInHope(batches)
			if left := unfinished(batches); !u.tooDear && u.yieldToSpreads(left) {
				u.placeInHope(left)
			}
			u.placeTheRest(batches)
			batches = unfinished(batches)
			relaxed := false
			for _, b := range batches {
				if tried := b.class.Insisted(); tried != 0 && wanted[b.class] != 0 {
					b.class.Insist(u.keepable(b, wanted[b.class], tried, round))
					relaxed = true
				}
			}
			if !relaxed || u.tooDear {
				return
			}
		}
	})
}

// yieldToSpreads drops the lighter rules that keep a batch's soft spreads from opening a domain, and
// reports whether it dropped any. It must come before the spreads are judged over the domains that
// have nodes, as there they hold however few those are.
func (u *purchase) yieldToSpreads(batches []*batch) (yielded bool) {
	for _, b := range batches {
		tried := b.class.Insisted()
		spreads := tried & u.state.SpreadRules(b.class)
		if spreads == 0 || b.class.Bound() {
			continue
		}
		lighter := tried & (spreads.Lightest() - 1)
		kept := tried &^ lighter
		b.class.Insist(kept)
		if lighter == 0 || !u.placeable(b) {
			b.class.Insist(tried)
			continue
		}
		kept = u.keepBeside(b, kept, lighter)
		b.class.Insist(kept)
		yielded = yielded || kept != tried
	}
	return yielded
}

// keepBeside adds to some rules, from the heaviest down, each of the others that one more pod could keep as well.
func (u *purchase) keepBeside(b *batch, kept, others fit.Soft) fit.Soft {
	for _, rule := range others.Each() {
		b.class.Insist(kept | rule)
		if u.placeable(b) {
			kept |= rule
		}
	}
	return kept
}

// keepable returns the soft rules to try next for a batch that has pods left: from the heaviest
// down, each that one more pod could keep beside those before it. It is a smaller set than was
// tried, so that the rounds come to an end.
func (u *purchase) keepable(b *batch, wanted, tried fit.Soft, round int) fit.Soft {
	if round >= mostRelaxations || wanted == wanted.Lightest() {
		return 0
	}
	kept := u.keepBeside(b, 0, wanted)
	if kept >= tried {
		return tried &^ tried.Lightest()
	}
	return kept
}

// placeable reports whether one more pod of the batch could have a node.
func (u *purchase) placeable(b *batch) bool {
	from := 0
	if !u.terms.useRoom {
		from = u.nodesBefore
	}
	for n := range u.state.Roomy(b.class, from) {
		if u.state.Fits(b.class, n) {
			return true
		}
	}
	return slices.ContainsFunc(u.roomiest(u.shop.everything, b), func(o *offer) bool { return u.probe(b.class, o).OK() })
}

// asTierAllows runs a step without the soft rules of the batches to which only pools that ignore them sell in the tier.
func (u *purchase) asTierAllows(t *tier, batches []*batch, step func()) {
	waived := wishes{}
	for _, b := range batches {
		if b.class.Insisted() == 0 || !t.ignoresSoftRules {
			continue
		}
		own := u.shop.reachOf(b.class).own
		if !slices.ContainsFunc(t.offers, func(o *offer) bool { return o.account.KeepsSoftRules && own.has(o.profile) }) {
			waived[b.class] = b.class.Insisted()
			b.class.Insist(0)
		}
	}
	step()
	for c, soft := range waived {
		c.Insist(soft)
	}
}
