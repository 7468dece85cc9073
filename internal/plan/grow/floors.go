package grow

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// floors buys the machines that no pod is waiting for.
type floors struct {
	draft *draft.Draft
	buyer *buy.Buyer
}

// keepHeadroom buys what the pools' headroom lacks, as far as limits allow.
func (f floors) keepHeadroom() {
	if len(f.draft.Headroom) == 0 {
		return
	}
	placed := f.buyer.PlaceWithoutBuying(f.draft.Headroom)
	if !placed {
		f.buyer.ForPods(f.draft.Headroom, buy.Terms{UseRoom: true})
	}
}

// unmet reports whether some pool has fewer nodes than it must.
func (f floors) unmet() bool {
	return slices.ContainsFunc(f.draft.Snap.Pools, func(pool *model.Pool) bool { return f.deficit(pool) > 0 })
}

func (f floors) deficit(pool *model.Pool) int {
	deficit := pool.MinNodes
	for _, n := range f.draft.State.Nodes() {
		if deficit <= 0 {
			break
		}
		if n.Pool == pool.Name && !n.Removed {
			deficit--
		}
	}
	return deficit
}

// fillGroups brings groups up to their minimum, and a ZeroOrMax group that is partly there up to
// its maximum. It comes before the waiting work, which can then use those machines.
func (f floors) fillGroups() {
	if len(f.draft.Snap.Groups) == 0 {
		return
	}
	staying := map[string]int{}
	going := map[string]bool{}
	for _, n := range f.draft.State.Nodes() {
		if n.Removed {
			going[n.Group] = true
		} else {
			staying[n.Group]++
		}
	}
	for _, g := range f.draft.Snap.Groups {
		want := g.Min
		if g.Options.ZeroOrMax && (g.Min > 0 || staying[g.Name] > 0 && !going[g.Name]) {
			want = g.Max
		}
		if want <= staying[g.Name] || g.State == model.GroupTheoretical {
			continue
		}
		catalog := f.draft.Catalog()
		at := slices.IndexFunc(catalog.Offers, func(o *supply.Offer) bool { return o.NodeGroup == g && o.Avoid == nil })
		if at >= 0 {
			f.draft.State.Try(func() bool {
				return len(f.buyer.ForFloor(catalog.Offers[at], want-staying[g.Name])) == want-staying[g.Name] || !g.Options.ZeroOrMax
			})
		}
	}
}

// fillPools brings pools up to their floor with the cheapest machines that can run their daemons and a pod.
// That settles how many spot nodes each pool has, so it then holds all that was bought to the cap on a market.
func (f floors) fillPools() {
	for _, pool := range f.draft.Snap.Pools {
		deficit := f.deficit(pool)
		if deficit <= 0 {
			continue
		}
		catalog := f.draft.Catalog()
		want := f.buyer.FloorOrder(pool.Name)
		exposed := slices.DeleteFunc(f.draft.Starting(), func(r *fit.Resident) bool { return !f.draft.State.Exposed(r.Class) })
		for _, t := range slices.Concat(catalog.Tiers, catalog.Cramped) {
			for ; deficit > 0; deficit-- {
				o := f.chooseHarmless(t.Offers, want, exposed)
				if o == nil {
					break
				}
				f.draft.Launch(o).Reason = model.BelowFloor
			}
		}
	}
	f.buyer.SpreadSpot()
}

// chooseHarmless chooses, if it can, a machine whose daemons unsettle no more of some planned pods.
func (f floors) chooseHarmless(offers []*supply.Offer, want buy.Order, exposed []*fit.Resident) *supply.Offer {
	if len(exposed) == 0 {
		return f.buyer.Choose(offers, want)
	}
	state := f.draft.State
	before := len(state.Unsettled(exposed))
	after := map[*supply.Profile]int{}
	harmless := want
	harmless.Admits = func(o *supply.Offer) bool {
		if !want.Admits(o) {
			return false
		}
		if _, known := after[o.Profile]; !known {
			state.WhatIf(func() {
				state.AddNode("", &o.Machine)
				after[o.Profile] = len(state.Unsettled(exposed))
			})
		}
		return after[o.Profile] <= before
	}
	if o := f.buyer.Choose(offers, harmless); o != nil {
		return o
	}
	return f.buyer.Choose(offers, want)
}
