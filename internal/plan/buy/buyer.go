// Package buy chooses the cheapest machines for given pods, and adds them to a draft.
//
// Begin with Buyer.ForPods, which both growth and consolidation call. From the outside in, a purchase
//
//  1. treats soft rules as hard, and relaxes them for the pods that are left (soft.go);
//  2. goes through the tiers of offerings in order (purchase.go);
//  3. settles how many pods go to each zone or other domain (domains.go);
//  4. has package pack choose the machines, and places each pod through the fit check (packing.go, problem.go);
//  5. buys one machine at a time for the pods that the packer cannot serve (single.go), or whose devices it cannot count (devices.go);
//  6. turns to the machines that are too small for their daemons, for the pods that are still left (cramped.go);
//  7. spreads what it bought over spot markets (spot.go).
//
// Buyer.Choose picks one machine for a known load, as for a floor, and Buyer.Alternatives lists what else would do.
package buy

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
	"github.com/neap/neap/internal/plan/supply"
)

// Buyer buys for one draft. Its changes are the draft's, so a trial undoes them.
type Buyer struct {
	draft     *draft.Draft
	state     *fit.State
	placer    *place.Placer
	explainer *explain.Explainer
}

// New returns the buyer of a draft.
func New(d *draft.Draft) *Buyer {
	return &Buyer{draft: d, state: d.State, placer: d.Placer, explainer: explain.New(d)}
}

// Terms narrow a purchase.
type Terms struct {
	// Pool, if not nil, says which pools may sell.
	Pool func(name string) bool
	// MaxPrice, if positive, is what all the machines together must cost less than.
	MaxPrice float64
	// UseRoom lets pods onto the nodes that there are. Without it they go only to the machines bought for them.
	UseRoom bool
}

const (
	// mostRetreats is how often a purchase that ran into a limit starts over with fewer soft rules, before it keeps none.
	mostRetreats = 4
	// mostReorderings is how often it first starts over with the pods that were left at the front.
	mostReorderings = 3
)

// ForPods launches the cheapest machines for the pods that keep as many of their soft rules as can be
// kept, and returns them and the pods still without a node. If the machines would not cost less than
// MaxPrice, it changes nothing.
//
// Soft rules often take more machines. If those use up a limit, and pods are left that could run
// without the rules, it starts over with those pods first, and failing that with fewer rules.
func (by *Buyer) ForPods(pods []*model.Pod, t Terms) (bought []*draft.Launch, left []*model.Pod) {
	wanted := by.softRulesOf(pods)
	fewestLeft := -1
	for retreats := 0; len(wanted) > 0 && retreats < mostRetreats; {
		served := by.state.Try(func() bool {
			bought, left = by.attempt(wanted, pods, t)
			return len(left) <= fewestLeft || !by.explainer.Limited(left)
		})
		if served {
			return bought, left
		}
		if fewestLeft < 0 {
			by.state.WhatIf(func() {
				_, rest := by.attempt(nil, pods, t)
				fewestLeft = len(rest)
			})
		}
		if len(left) <= fewestLeft {
			continue
		}
		if retreats == 0 {
			reordered, rest, helped := by.starvedFirst(left, wanted, pods, t, fewestLeft)
			if helped {
				return reordered, rest
			}
		}
		wanted.retreat(by.placer.Batches(left))
		retreats++
	}
	return by.attempt(nil, pods, t)
}

// starvedFirst serves the pods that have gone without before the others, whose soft rules then get what
// is left under the limits. If that leaves more than mostLeft pods, it changes nothing.
func (by *Buyer) starvedFirst(starved []*model.Pod, wanted softRules, pods []*model.Pod, t Terms, mostLeft int) (bought []*draft.Launch, left []*model.Pod, served bool) {
	early := map[*model.Pod]bool{}
	for range mostReorderings {
		for _, pod := range starved {
			early[pod] = true
		}
		first := slices.DeleteFunc(slices.Clone(pods), func(pod *model.Pod) bool { return !early[pod] })
		others := slices.DeleteFunc(slices.Clone(pods), func(pod *model.Pod) bool { return early[pod] })
		served = by.state.Try(func() bool {
			var more []*draft.Launch
			bought, left = by.attempt(wanted, first, t)
			more, starved = by.attempt(wanted, others, t)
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

// attempt is one purchase, which sets out to keep the soft rules that are wanted.
func (by *Buyer) attempt(wanted softRules, pods []*model.Pod, t Terms) (bought []*draft.Launch, left []*model.Pod) {
	u := by.newPurchase(t)
	kept := by.state.Try(func() bool {
		left = pods
		if t.UseRoom {
			by.state.Spreads.CountExpected(true)
			left = by.placer.Nominated(pods)
		}
		batches := by.placer.Batches(left)
		u.placeRelaxing(wanted, batches)
		if t.MaxPrice <= 0 {
			u.buyAsRequested(place.Unfinished(batches))
			u.buyCramped(place.Unfinished(batches))
		}
		left = place.Unplaced(batches)
		if u.affordable() {
			u.spreadSpot()
		}
		return u.affordable()
	})
	if !kept {
		return nil, pods
	}
	return u.bought(), left
}

// PlaceWithoutBuying places all the pods on the nodes that there are, with no soft rule relaxed by Neap's choice,
// and reports whether it could. Otherwise it changes nothing.
func (by *Buyer) PlaceWithoutBuying(pods []*model.Pod) (placed bool) {
	if len(by.state.Nodes()) == 0 {
		return len(pods) == 0
	}
	by.softRulesOf(pods).enforce(func() {
		placed = by.state.Try(func() bool { return len(by.placer.Waiting(pods)) == 0 })
	})
	return placed
}

// ForFloor buys up to so many of an offer, with no pods, as far as limits allow.
func (by *Buyer) ForFloor(o *supply.Offer, count int) []*draft.Launch {
	var bought []*draft.Launch
	for len(bought) < count && by.draft.Catalog().MayBuy(o) {
		l := by.draft.Launch(o)
		l.Reason = model.BelowFloor
		bought = append(bought, l)
	}
	return bought
}

// Succeed launches an offer in the place of a launch that has been cancelled, for the pods that were planned on that.
func (by *Buyer) Succeed(o *supply.Offer, residents []*fit.Resident) *draft.Launch {
	l := by.draft.Launch(o)
	for _, r := range residents {
		if r.Planned() {
			by.state.Add(r.Pod, l.Node)
		}
	}
	return l
}
