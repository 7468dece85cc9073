package buy

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/supply"
)

// buyPacked has the packer choose machines for the batches. The packer only proposes: each pod is
// placed through the fit check, and one that it refuses stays in its batch.
func (u *purchase) buyPacked(t *supply.Tier, batches []*place.Batch) {
	resort := model.Ordinary
	for _, b := range batches {
		resort = max(resort, u.catalog.Eligible.Resort(b.Class))
	}
	// If the pods that need a last resort were refused, it must not be bought for those that only filled it up.
	done := resort > model.Ordinary && u.placer.Try(batches, func() bool { return u.packAndPlace(t, batches, resort) })
	if !done {
		u.packAndPlace(t, batches, model.Ordinary)
	}
}

// packAndPlace reports whether every last resort that it bought has a pod that needs it.
func (u *purchase) packAndPlace(t *supply.Tier, batches []*place.Batch, resort model.Resort) (justified bool) {
	div := u.newDivider(t, resort).divide(batches)
	if len(div.parts) == 0 {
		return true
	}
	first := len(u.draft.Launches())
	q := newProblem(u.catalog, div.parts)
	q.Seed = u.draft.Snap.Seed
	q.addTypes(u.catalog, func(cell supply.ProfileSet) []*supply.Offer { return u.forSale(t, cell) })
	q.chargeCores(u.state.Resources())
	if u.terms.MaxPrice > 0 {
		q.Below = max(u.terms.MaxPrice-u.spent(), 1e-12)
	}
	bins := q.solve()
	if len(bins) == 0 {
		// Only the last tier can prove a price out of reach, and only for pods that it could hold.
		u.tooDear = q.Below > 0 && len(q.Types) > 0 && len(u.tiers) == 1
		return true
	}
	// The dearest go first: where the fit check or a limit then refuses something, it is small.
	slices.SortStableFunc(bins, func(a, b pack.Bin) int { return cmp.Compare(q.Types[b.Type].Price, q.Types[a.Type].Price) })
	if slices.ContainsFunc(bins, func(b pack.Bin) bool { return q.offers[b.Type].BelowOnDemandFloor() }) {
		slices.Reverse(bins)
	}
	turns := make([]int, len(q.Items))
	for _, bin := range bins {
		for range bin.Count {
			u.launchBin(t, q, bin, turns)
		}
	}
	u.placer.FillSlots(div.slots())
	for _, l := range u.draft.Launches()[first:] {
		switch {
		case u.catalog.Eligible.Justifies(l.Offer, l.Node):
		case l.Idle() && !u.draft.HoldsUpSpot(l):
			u.draft.Cancel(l)
		default:
			return false
		}
	}
	u.useSpare(place.Unfinished(batches))
	if !div.deferred {
		u.cancelIdle()
	}
	return true
}

// launchBin buys a machine for one bin, and gives its room to parts. The parts of an item take
// turns, so that the replicas of a workload do not all land together.
func (u *purchase) launchBin(t *supply.Tier, q *problem, bin pack.Bin, turns []int) {
	pods := packed([]pack.Bin{{Count: 1, Takes: bin.Takes}})
	want := Order{Load: make([]int64, u.catalog.Dims), pods: make([]*fit.Class, 0, pods)}
	aboard := make([]*part, 0, pods)
	var sets []supply.ProfileSet
	resort := model.Ordinary
	for _, take := range bin.Takes {
		if a := q.sets[q.Items[take.Item].Filter]; !slices.Contains(sets, a) {
			sets = append(sets, a)
		}
		for dim, amount := range q.Items[take.Item].Size[:u.catalog.Dims] {
			want.Load[dim] += amount * int64(take.Count)
		}
		for range take.Count {
			parts := q.parts[take.Item]
			turns[take.Item] = (turns[take.Item] + 1) % len(parts)
			pt := parts[turns[take.Item]]
			pt.count--
			if pt.count == 0 {
				q.parts[take.Item] = slices.Delete(parts, turns[take.Item], turns[take.Item]+1)
			}
			aboard = append(aboard, pt)
			want.pods = append(want.pods, pt.Class)
			resort = max(resort, u.catalog.Eligible.Resort(pt.Class))
		}
	}
	// The packer lets pods share a last resort with those that need it, and may leave those out. The pods are then packed again.
	if q.offers[bin.Type].Resort > resort {
		return
	}
	want.Admits = func(o *supply.Offer) bool {
		return o.Resort <= resort && u.sells(o.Pool) && o.Profile.InAll(sets)
	}
	o := u.buyer.Choose(t.From(q.offers[bin.Type].Price/likeSize), want)
	if meant := q.offers[bin.Type]; o == nil && meant.BelowOnDemandFloor() {
		// The on-demand groups may be in a later tier, which would take all the pods and not just the floor's.
		admits := want.Admits
		want.Admits = func(o *supply.Offer) bool { return o.Usage == meant.Usage && admits(o) }
		o = u.buyer.Choose(u.catalog.OnSale.Offers, want)
	}
	if o == nil {
		return
	}
	n := u.draft.Launch(o).Node
	for _, pt := range aboard {
		// Soft rules steer the choice of the next machine only if these pods are counted by then.
		placed := !pt.ordered && pt.Class.SoftRules().AboutPods() && u.placer.Next(pt.Batch, n)
		if !placed {
			pt.nodes = append(pt.nodes, n)
		}
	}
}
