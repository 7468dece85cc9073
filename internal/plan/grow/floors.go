package grow

import (
	"slices"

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
		for _, t := range catalog.Tiers {
			for ; deficit > 0; deficit-- {
				o := f.buyer.Choose(t.Offers, want)
				if o == nil {
					break
				}
				f.draft.Launch(o).Reason = model.BelowFloor
			}
		}
	}
	f.buyer.SpreadSpot()
}
