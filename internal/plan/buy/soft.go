package buy

import (
	"maps"
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/supply"
)

// softRules are the soft rules that a purchase sets out to keep, by class. No set is empty.
type softRules map[*fit.Class]fit.SoftSet

// mostRelaxations is how often the pods that are left have their soft rules relaxed, before all are dropped.
const mostRelaxations = 8

// softRulesOf returns all the soft rules of the pods.
func (by *Buyer) softRulesOf(pods []*model.Pod) softRules {
	all := softRules{}
	if !slices.ContainsFunc(by.draft.Snap.Pools, func(pool *model.Pool) bool { return pool.KeepsSoftRules }) {
		return all
	}
	var last *fit.Class
	for _, pod := range pods {
		c := by.state.ClassOf(pod)
		if c == last {
			continue
		}
		last = c
		if soft := c.SoftRules().All(); soft != 0 && !c.MovesByChoice() {
			all[c] = soft
		}
	}
	return all
}

// enforce runs a step in which the rules are treated as hard rules. Outside such steps none is.
func (w softRules) enforce(step func()) {
	for c, soft := range w {
		c.Enforce(soft)
	}
	step()
	for c := range w {
		c.Enforce(0)
	}
}

// retreat drops the lightest rule of each pod that was left. If those have none, they wait for
// the rules of others, and the lightest of all are dropped.
func (w softRules) retreat(left []*place.Batch) {
	var yielding []*fit.Class
	for _, b := range left {
		if w[b.Class] != 0 {
			yielding = append(yielding, b.Class)
		}
	}
	if len(yielding) == 0 {
		lightest := int32(math.MaxInt32)
		for c, soft := range w {
			lightest = min(lightest, c.SoftRules().Weight(soft.Lightest()))
		}
		for c, soft := range w {
			if c.SoftRules().Weight(soft.Lightest()) == lightest {
				yielding = append(yielding, c)
			}
		}
	}
	for _, c := range yielding {
		w[c] &^= w[c].Lightest()
	}
	maps.DeleteFunc(w, func(_ *fit.Class, soft fit.SoftSet) bool { return soft == 0 })
}

// placeRelaxing places the batches with all their soft rules, and then those that are left with ever fewer.
func (u *purchase) placeRelaxing(wanted softRules, batches []*place.Batch) {
	wanted.enforce(func() {
		for round := 0; ; round++ {
			u.placeExpecting(batches)
			left := place.Unfinished(batches)
			yielded := !u.tooDear && u.yieldToSpreads(left)
			if yielded {
				u.placeExpecting(left)
			}
			u.placeTheRest(batches)
			batches = place.Unfinished(batches)
			relaxed := false
			for _, b := range batches {
				if tried := b.Class.Enforced(); tried != 0 && wanted[b.Class] != 0 {
					b.Class.Enforce(u.keepable(b, wanted[b.Class], tried, round))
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
func (u *purchase) yieldToSpreads(batches []*place.Batch) (yielded bool) {
	for _, b := range batches {
		tried := b.Class.Enforced()
		spreads := tried & b.Class.SoftRules().Spreads()
		if spreads == 0 || b.Class.MovesByChoice() {
			continue
		}
		lighter := tried & (spreads.Lightest() - 1)
		kept := tried &^ lighter
		b.Class.Enforce(kept)
		if lighter == 0 || !u.placeable(b) {
			b.Class.Enforce(tried)
			continue
		}
		kept = u.keepBeside(b, kept, lighter)
		b.Class.Enforce(kept)
		yielded = yielded || kept != tried
	}
	return yielded
}

// keepBeside adds to some rules, from the heaviest down, each of the others that one more pod could keep as well.
func (u *purchase) keepBeside(b *place.Batch, kept, others fit.SoftSet) fit.SoftSet {
	for _, rule := range others.Each() {
		b.Class.Enforce(kept | rule)
		if u.placeable(b) {
			kept |= rule
		}
	}
	return kept
}

// keepable returns the soft rules to try next for a batch that has pods left: from the heaviest
// down, each that one more pod could keep beside those before it. It is a smaller set than was
// tried, so that the rounds come to an end.
func (u *purchase) keepable(b *place.Batch, wanted, tried fit.SoftSet, round int) fit.SoftSet {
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
func (u *purchase) placeable(b *place.Batch) bool {
	return u.placer.HasRoom(b.Class, u.firstUsable()) || slices.ContainsFunc(u.roomiest(u.catalog.OnSale, b), func(o *supply.Offer) bool {
		return u.state.CheckNew(b.Class, &o.Machine).OK()
	})
}

// asTierAllows runs a step without the soft rules of the batches to which only pools that ignore them sell in the tier.
func (u *purchase) asTierAllows(t *supply.Tier, batches []*place.Batch, step func()) {
	waived := softRules{}
	for _, b := range batches {
		if b.Class.Enforced() == 0 || !t.IgnoresSoftRules {
			continue
		}
		own := u.catalog.Eligible.Keeping(b.Class, 0)
		if !slices.ContainsFunc(t.Offers, func(o *supply.Offer) bool { return o.Usage.KeepsSoftRules && own.Has(o.Profile) }) {
			waived[b.Class] = b.Class.Enforced()
			b.Class.Enforce(0)
		}
	}
	step()
	for c, soft := range waived {
		c.Enforce(soft)
	}
}
