package buy

import (
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
	"github.com/neap/neap/internal/plan/supply"
)

// problem is a packing problem, and what its numbers stand for.
type problem struct {
	pack.Problem
	// parts is by item: parts that the packer cannot tell apart are one item to it.
	parts [][]*part
	// sets is by Item.Filter, and offers by type.
	sets   []supply.ProfileSet
	offers []*supply.Offer
}

// newProblem turns parts into items, and has no types yet. Rules within a node become counters that the items raise and cap.
func newProblem(catalog *supply.Catalog, parts []*part) *problem {
	q := &problem{}
	counters := map[int]int{}
	ports := map[model.Port]int{}
	for _, pt := range parts {
		for _, limit := range pt.constraints.NodeCaps {
			if _, ok := counters[limit.Set]; !ok {
				counters[limit.Set] = len(counters)
			}
		}
	}
	filters := map[supply.ProfileSet]int{}
	items := map[string]int{}
	var key []byte
	for _, pt := range parts {
		filter, ok := filters[pt.profiles]
		if !ok {
			filter = len(filters)
			filters[pt.profiles] = filter
			q.sets = append(q.sets, pt.profiles)
		}
		item := pack.Item{Size: catalog.Size(pt.Class), Filter: filter}
		for _, set := range pt.constraints.Sets {
			if counter, ok := counters[set]; ok {
				item.Marks = append(item.Marks, counter)
			}
		}
		for _, limit := range pt.constraints.NodeCaps {
			item.Caps = append(item.Caps, pack.Cap{Counter: counters[limit.Set], Most: limit.Most})
		}
		for _, port := range pt.Class.Shape.Ports {
			port.IP = ""
			if _, ok := ports[port]; !ok {
				ports[port] = len(counters) + len(ports)
			}
			if !slices.Contains(item.Marks, ports[port]) {
				item.Marks = append(item.Marks, ports[port])
				item.Caps = append(item.Caps, pack.Cap{Counter: ports[port], Most: 1})
			}
		}
		key = item.AppendKey(key[:0])
		at, ok := items[string(key)]
		if !ok {
			at = len(items)
			items[string(key)] = at
			q.Items = append(q.Items, item)
			q.parts = append(q.parts, nil)
		}
		q.Items[at].Count += pt.count
		q.parts[at] = append(q.parts[at], pt)
	}
	return q
}

// cells splits the profiles into the sets that those of the problem do not tell apart, and says which of them each is in.
func (q *problem) cells(profiles supply.Profiles) (cells []supply.ProfileSet, admits [][]bool) {
	wanted := profiles.Where(func(pr *supply.Profile) bool {
		return slices.ContainsFunc(q.sets, func(set supply.ProfileSet) bool { return set.Has(pr) })
	})
	cells = profiles.Partition(wanted, func(key []byte, pr *supply.Profile) []byte {
		for _, set := range q.sets {
			key = append(key, set[pr.Index])
		}
		return append(key, byte(pr.Resort))
	})
	admits = make([][]bool, len(q.sets))
	for _, cell := range cells {
		member := profiles[slices.IndexFunc(profiles, cell.Has)]
		for i, set := range q.sets {
			admits[i] = append(admits[i], set.Has(member))
		}
	}
	return cells, admits
}

// newGroupMarkup makes a group that exists win over an equal one that must be created.
const newGroupMarkup = 1.001

// addTypes gives the problem its bins: the offers that forSale lists for each cell, within the budgets that are left.
func (q *problem) addTypes(catalog *supply.Catalog, forSale func(supply.ProfileSet) []*supply.Offer) {
	pods := 0.0
	for _, item := range q.Items {
		pods += float64(item.Count)
	}
	var cells []supply.ProfileSet
	cells, q.Admits = q.cells(catalog.Profiles)
	q.Budgets = catalog.Limits.Budgets()
	for i, cell := range cells {
		for _, o := range forSale(cell) {
			typ := pack.Type{Capacity: o.Room, Price: o.Price, Profile: i, Draws: o.Draws}
			// A stock that cannot run out would only keep its offer from outdoing others.
			if o.Scarce {
				typ.Draws = slices.DeleteFunc(slices.Clone(o.Draws), func(d pack.Draw) bool { return d.Amount == 1 && q.Budgets[d.Budget] >= pods })
			}
			if o.NeedsNewGroup() {
				typ.Price *= newGroupMarkup
			}
			q.Types = append(q.Types, typ)
			q.offers = append(q.offers, o)
		}
	}
}

// solve packs the items. It packs again without the least used new group, until no pool is to create more than it may.
func (q *problem) solve() []pack.Bin {
	bins := pack.Solve(&q.Problem)
	needed := map[*supply.Offer]bool{}
	for {
		spend := map[*supply.Offer]float64{}
		wanted := map[*supply.PoolUsage]int{}
		for _, b := range bins {
			if o := q.offers[b.Type]; o.NeedsNewGroup() {
				if _, ok := spend[o]; !ok {
					wanted[o.Usage]++
				}
				spend[o] += o.Price * float64(b.Count)
			}
		}
		excess := func(o *supply.Offer) bool {
			return o.NeedsNewGroup() && wanted[o.Usage] > o.Usage.NewGroupsLeft()
		}
		var least *supply.Offer
		for _, b := range bins {
			if o := q.offers[b.Type]; excess(o) && !needed[o] && (least == nil || spend[o] < spend[least]) {
				least = o
			}
		}
		if least == nil {
			return bins
		}
		fewer := &problem{Problem: q.Problem}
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
