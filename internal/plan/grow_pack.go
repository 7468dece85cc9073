package plan

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
)

// posed is a packing problem, and what its numbers stand for.
type posed struct {
	pack.Problem
	// pieces is by item: pieces that the packer cannot tell apart are one item to it.
	pieces    [][]*piece
	audiences []audience
	offers    []*offer
}

// buyPacked has the packer choose machines for the batches. The packer only proposes: each pod is
// placed through the fit check, and one that it refuses stays in its batch.
func (u *purchase) buyPacked(t *tier, batches []*batch) {
	resort := u.shop.lastResort(batches)
	// If the pods that need a last resort were refused, it must not be bought for those that only filled it up.
	if resort == model.Ordinary || !u.rehearse(batches, func() bool { return u.packAndSeat(t, batches, resort) }) {
		u.packAndSeat(t, batches, model.Ordinary)
	}
}

// packAndSeat reports whether every last resort that it bought has a pod that needs it.
func (u *purchase) packAndSeat(t *tier, batches []*batch, resort model.Resort) (needed bool) {
	div := u.divide(t, batches, resort)
	if len(div.pieces) == 0 {
		return true
	}
	first := len(u.launches)
	q := u.shop.poseItems(div.pieces)
	u.poseTypes(q, t)
	bins := pack.Solve(&q.Problem)
	bins = u.withinGroupCaps(q, bins)
	if len(bins) == 0 {
		// Only the last tier can prove a price out of reach, and only for pods that it could hold.
		u.tooDear = q.Below > 0 && len(q.Types) > 0 && len(u.tiers) == 1
		return true
	}
	// The dearest go first: where the fit check or a limit then refuses something, it is small.
	slices.SortStableFunc(bins, func(a, b pack.Bin) int { return cmp.Compare(q.Types[b.Type].Price, q.Types[a.Type].Price) })
	if slices.ContainsFunc(bins, func(b pack.Bin) bool { return q.offers[b.Type].belowOnDemandFloor() }) {
		slices.Reverse(bins)
	}
	turns := make([]int, len(q.Items))
	for _, bin := range bins {
		for range bin.Count {
			u.openBin(t, q, bin, turns)
		}
	}
	u.seatPieces(div.pieces, div.order)
	for _, l := range u.launches[first:] {
		switch {
		case u.shop.needed(l):
		case l.idle():
			u.cancel(l)
		default:
			return false
		}
	}
	u.useSpare(unfinished(batches))
	if !div.deferred {
		u.cancelIdle()
	}
	return true
}

// idle reports whether the plan has put no pod on the launch.
func (l *launch) idle() bool {
	return !slices.ContainsFunc(l.node.Residents, func(r *fit.Resident) bool { return r.Arrival > 0 })
}

// cancelIdle takes back the purchase's launches that got no pod.
func (u *purchase) cancelIdle() {
	for _, l := range u.bought() {
		if !l.offer.allOrNone() && l.idle() {
			u.cancel(l)
		}
	}
}

// poseItems turns pieces into items. Rules within a node become counters that the items raise and cap.
func (sh *shop) poseItems(pieces []*piece) *posed {
	q := &posed{}
	sets := map[int]int{}
	ports := map[model.Port]int{}
	for _, pc := range pieces {
		for _, crowd := range pc.ties.Crowds {
			if _, ok := sets[crowd.Set]; !ok {
				sets[crowd.Set] = len(sets)
			}
		}
	}
	filters := map[audience]int{}
	items := map[string]int{}
	var key []byte
	for _, pc := range pieces {
		filter, ok := filters[pc.audience]
		if !ok {
			filter = len(filters)
			filters[pc.audience] = len(filters)
			q.audiences = append(q.audiences, pc.audience)
		}
		item := pack.Item{Size: sh.size(pc.class), Filter: filter}
		for _, set := range pc.ties.Sets {
			if counter, ok := sets[set]; ok {
				item.Marks = append(item.Marks, counter)
			}
		}
		for _, crowd := range pc.ties.Crowds {
			item.Caps = append(item.Caps, pack.Cap{Counter: sets[crowd.Set], Most: crowd.Most})
		}
		for _, port := range pc.class.Shape.Ports {
			port.IP = ""
			if _, ok := ports[port]; !ok {
				ports[port] = len(sets) + len(ports)
			}
			if !slices.Contains(item.Marks, ports[port]) {
				item.Marks = append(item.Marks, ports[port])
				item.Caps = append(item.Caps, pack.Cap{Counter: ports[port], Most: 1})
			}
		}
		key = appendItem(key[:0], &item)
		at, ok := items[string(key)]
		if !ok {
			at = len(items)
			items[string(key)] = len(items)
			q.Items = append(q.Items, item)
			q.pieces = append(q.pieces, nil)
		}
		q.Items[at].Count += pc.count
		q.pieces[at] = append(q.pieces[at], pc)
	}
	return q
}

func appendItem(key []byte, item *pack.Item) []byte {
	for _, amount := range item.Size {
		key = binary.AppendVarint(key, amount)
	}
	key = binary.AppendVarint(binary.AppendVarint(key, int64(item.Filter)), int64(len(item.Marks)))
	for _, counter := range item.Marks {
		key = binary.AppendVarint(key, int64(counter))
	}
	for _, c := range item.Caps {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(c.Counter)), int64(c.Most))
	}
	return key
}

// cells splits the profiles into the sets that the audiences do not tell apart, and says which audiences each is in.
func (sh *shop) cells(audiences []audience) (cells []audience, admits [][]bool) {
	wanted := sh.narrow("", func(pr *profile) bool {
		return slices.ContainsFunc(audiences, func(a audience) bool { return a.has(pr) })
	})
	cells = sh.partition(wanted, func(look []byte, pr *profile) []byte {
		for _, a := range audiences {
			look = append(look, a[pr.index])
		}
		return append(look, byte(pr.resort))
	})
	admits = make([][]bool, len(audiences))
	for _, cell := range cells {
		member := sh.profiles[slices.IndexFunc(sh.profiles, cell.has)]
		for i, a := range audiences {
			admits[i] = append(admits[i], a.has(member))
		}
	}
	return cells, admits
}

// forSale lists the offers on the audience's frontier that limits and the terms allow.
func (u *purchase) forSale(t *tier, a audience) []*offer {
	a = u.shop.narrow(a, func(pr *profile) bool { return (u.pool == nil || u.pool(pr.Pool)) && !u.state.Upsets(pr.Machine) })
	var offers []*offer
	for _, o := range t.frontier(a) {
		if u.maxPrice > 0 && o.Price >= u.maxPrice {
			break
		}
		if u.shop.withinLimits(o) {
			offers = append(offers, o)
		}
	}
	return offers
}

func (u *purchase) poseTypes(q *posed, t *tier) {
	pods := 0.0
	for _, item := range q.Items {
		pods += float64(item.Count)
	}
	var cells []audience
	cells, q.Admits = u.shop.cells(q.audiences)
	q.Budgets = slices.Clone(u.shop.left)
	if u.maxPrice > 0 {
		q.Below = max(u.maxPrice-u.spent(), 1e-12)
	}
	for i, cell := range cells {
		for _, o := range u.forSale(t, cell) {
			typ := pack.Type{Capacity: o.room, Price: o.Price, Profile: i, Draws: o.draws}
			// A stock that cannot run out would only keep its offer from outdoing others.
			if o.scarce {
				typ.Draws = slices.DeleteFunc(slices.Clone(o.draws), func(d pack.Draw) bool { return d.Amount == 1 && q.Budgets[d.Budget] >= pods })
			}
			if o.needsNewGroup() {
				typ.Price *= newGroupMarkup
			}
			q.Types = append(q.Types, typ)
			q.offers = append(q.offers, o)
		}
	}
}

// newGroupMarkup makes a group that exists win over an equal one that must be created.
const newGroupMarkup = 1.001

// withinGroupCaps packs again without the least used new group, until no pool is to create more than it may.
func (u *purchase) withinGroupCaps(q *posed, bins []pack.Bin) []pack.Bin {
	needed := map[*offer]bool{}
	for {
		spend := map[*offer]float64{}
		wanted := map[*poolAccount]int{}
		for _, b := range bins {
			if o := q.offers[b.Type]; o.needsNewGroup() {
				if _, ok := spend[o]; !ok {
					wanted[o.account]++
				}
				spend[o] += o.Price * float64(b.Count)
			}
		}
		excess := func(o *offer) bool {
			return o.needsNewGroup() && len(o.account.newGroups)+wanted[o.account] > o.account.MaxNewGroups
		}
		var least *offer
		for _, b := range bins {
			if o := q.offers[b.Type]; excess(o) && !needed[o] && (least == nil || spend[o] < spend[least]) {
				least = o
			}
		}
		if least == nil {
			return bins
		}
		fewer := &posed{Problem: q.Problem}
		fewer.Types = nil
		for i, o := range q.offers {
			if _, used := spend[o]; o != least && (used || !excess(o)) {
				fewer.Types = append(fewer.Types, q.Types[i])
				fewer.offers = append(fewer.offers, o)
			}
		}
		if again := pack.Solve(&fewer.Problem); packed(again) < packed(bins) {
			needed[least] = true
		} else {
			bins = again
			q.Types = fewer.Types
			q.offers = fewer.offers
		}
	}
}

func packed(bins []pack.Bin) int {
	things := 0
	for _, b := range bins {
		for _, take := range b.Takes {
			things += take.Count * b.Count
		}
	}
	return things
}

// openBin buys a machine for one bin, and gives its seats to pieces. The pieces of an item take
// turns, so that the replicas of a workload do not all land together.
func (u *purchase) openBin(t *tier, q *posed, bin pack.Bin, turns []int) {
	pods := packed([]pack.Bin{{Count: 1, Takes: bin.Takes}})
	want := order{load: make([]int64, u.shop.dims), pods: make([]*fit.Class, 0, pods)}
	seated := make([]*piece, 0, pods)
	var audiences []audience
	resort := model.Ordinary
	for _, take := range bin.Takes {
		if a := q.audiences[q.Items[take.Item].Filter]; !slices.Contains(audiences, a) {
			audiences = append(audiences, a)
		}
		for dim, amount := range q.Items[take.Item].Size {
			want.load[dim] += amount * int64(take.Count)
		}
		for range take.Count {
			pieces := q.pieces[take.Item]
			turns[take.Item] = (turns[take.Item] + 1) % len(pieces)
			pc := pieces[turns[take.Item]]
			pc.count--
			if pc.count == 0 {
				q.pieces[take.Item] = slices.Delete(pieces, turns[take.Item], turns[take.Item]+1)
			}
			seated = append(seated, pc)
			want.pods = append(want.pods, pc.class)
			resort = max(resort, u.shop.reachOf(pc.class).resort)
		}
	}
	// The packer lets pods share a last resort with those that need it, and may leave those out. The pods are then packed again.
	if q.offers[bin.Type].Resort > resort {
		return
	}
	want.admits = func(o *offer) bool {
		return o.Resort <= resort && u.sells(o) && !slices.ContainsFunc(audiences, func(a audience) bool { return !a.has(o.profile) })
	}
	o := u.choose(t.from(q.offers[bin.Type].Price/likeSize), want)
	if meant := q.offers[bin.Type]; o == nil && meant.belowOnDemandFloor() {
		// The on-demand groups may be in a later tier, which would take all the pods and not just the floor's.
		admits := want.admits
		want.admits = func(o *offer) bool { return o.account == meant.account && admits(o) }
		o = u.choose(u.shop.everything.offers, want)
	}
	if o == nil {
		return
	}
	n := u.open(o).node
	for _, pc := range seated {
		// Soft rules steer the choice of the next machine only if these pods are counted by then.
		if pc.ordered || !u.state.Choosy(pc.class) || !u.next(pc.batch, n) {
			pc.seats = append(pc.seats, n)
		}
	}
}

// seatPieces places the pods on the machines bought for them.
func (u *purchase) seatPieces(pieces, order []*piece) {
	type try struct {
		*batch
		node *fit.Node
	}
	var refused []try
	take := func(pc *piece) {
		if len(pc.seats) == 0 {
			return
		}
		if !u.next(pc.batch, pc.seats[0]) {
			refused = append(refused, try{pc.batch, pc.seats[0]})
		}
		pc.seats = pc.seats[1:]
	}
	for _, pc := range order {
		take(pc)
	}
	for _, pc := range pieces {
		for len(pc.seats) > 0 {
			take(pc)
		}
	}
	for before := -1; before != len(refused); slices.Reverse(refused) {
		before = len(refused)
		refused = slices.DeleteFunc(refused, func(t try) bool { return u.next(t.batch, t.node) })
	}
}
