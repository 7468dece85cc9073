package lowerbound

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// relaxation is a packing problem that is easier than the real one: its bins are all the offerings,
// without limit, and the snapshot's nodes, each once.
type relaxation struct {
	draft   *draft.Draft
	catalog *supply.Catalog
	problem pack.Problem
	// restrictions is by Item.Filter. The last is for all the pods that the others do not cover.
	restrictions []restriction
	// profiles numbers the different sets of restrictions that admit a bin. Each is a Type.Profile.
	profiles map[string]int
}

// restriction is where the bound lets some pods run: on the nodes that a filter admits, and on the
// offers of some profiles. With no filter they may run on any node.
type restriction struct {
	filter *fit.Filter
	offers supply.ProfileSet
}

// mostRestrictions is how many the bound tells apart. Pods with rarer ones are taken to run wherever
// any pod may, which can only lower it.
const mostRestrictions = 24

// addItems makes items of the work. It keeps only sizes without shared volumes, the commonest
// restrictions, and that some classes have one pod to a node.
func (x *relaxation) addItems(work []demand) {
	each, common := x.restrict(work, true)
	x.restrictions = common
	q := &x.problem
	q.Admits = make([][]bool, len(common))
	items := map[string]int{}
	var key []byte
	apart := 0
	for i, w := range work {
		item := pack.Item{Size: make([]int64, x.catalog.Dims), Filter: slices.Index(common, each[i])}
		copy(item.Size, w.class.Request)
		if item.Filter < 0 {
			item.Filter = len(common) - 1
		}
		if w.pods > 1 && w.livesAlone(x.draft.Snap) {
			item.Marks = []int{apart}
			item.Caps = []pack.Cap{{Counter: apart, Most: 1}}
			apart++
		}
		key = item.AppendKey(key[:0])
		if _, ok := items[string(key)]; !ok {
			items[string(key)] = len(q.Items)
			q.Items = append(q.Items, item)
		}
		q.Items[items[string(key)]].Count += w.pods
	}
}

// restrict returns the restriction of each demand, and the commonest of them. The last of those is for all the rest.
func (x *relaxation) restrict(work []demand, withSoftRules bool) (each, common []restriction) {
	resort := model.Ordinary
	for _, w := range work {
		resort = max(resort, x.catalog.Eligible.Resort(w.class))
	}
	pods := map[restriction]int{}
	for _, w := range work {
		if !withSoftRules {
			w.kept = 0
		}
		c := restriction{w.class.Filter(), x.catalog.Eligible.Beside(w.class, w.kept, resort)}
		if pods[c] == 0 {
			common = append(common, c)
		}
		pods[c] += w.pods
		each = append(each, c)
	}
	if withSoftRules && len(common) > mostRestrictions {
		return x.restrict(work, false)
	}
	anyone := x.catalog.Profiles.Where(func(pr *supply.Profile) bool {
		return slices.ContainsFunc(common, func(c restriction) bool { return c.offers.Has(pr) })
	})
	slices.SortStableFunc(common, func(a, b restriction) int { return cmp.Compare(pods[b], pods[a]) })
	return each, append(common[:min(len(common), mostRestrictions)], restriction{offers: anyone})
}

// profileOf returns the Type.Profile of a bin, given which restrictions admit it.
func (x *relaxation) profileOf(admitted func(restriction) bool) int {
	var buffer [mostRestrictions + 1]byte
	verdicts := buffer[:len(x.restrictions)]
	for i, c := range x.restrictions {
		if admitted(c) {
			verdicts[i] = 1
		}
	}
	profile, known := x.profiles[string(verdicts)]
	if !known {
		profile = len(x.profiles)
		x.profiles[string(verdicts)] = profile
		for i, verdict := range verdicts {
			x.problem.Admits[i] = append(x.problem.Admits[i], verdict == 1)
		}
	}
	return profile
}

// addOffers makes bins of the offerings that some of the work may have, avoided ones too.
func (x *relaxation) addOffers() {
	cellOf := make([]int, len(x.catalog.Profiles))
	for i, pr := range x.catalog.Profiles {
		cellOf[i] = x.profileOf(func(c restriction) bool { return c.offers.Has(pr) })
	}
	anyone := x.restrictions[len(x.restrictions)-1].offers
	// What could be saved by leaving daemons pending is no saving, unless the plan has had to.
	if !slices.ContainsFunc(x.draft.Launches(), func(l *draft.Launch) bool { return l.Offer.Profile.Cramped }) {
		anyone = x.catalog.Profiles.Narrow(anyone, func(pr *supply.Profile) bool { return !pr.Cramped })
	}
	for cell := range len(x.profiles) {
		inCell := x.catalog.Profiles.Narrow(anyone, func(pr *supply.Profile) bool { return cellOf[pr.Index] == cell })
		for _, o := range x.catalog.Listed.Frontier(inCell) {
			typ := pack.Type{Capacity: o.Room, Price: o.Price, Profile: cell}
			if o.Available != nil {
				typ.Stock = *o.Available
			}
			if o.Available == nil || typ.Stock > 0 {
				x.problem.Types = append(x.problem.Types, typ)
			}
		}
	}
}

// addNodes makes bins of the snapshot's nodes, and of the launches that no offer can stand for.
func (x *relaxation) addNodes() {
	nodes := slices.Clone(x.draft.State.Nodes()[:len(x.draft.Snap.Nodes)])
	for _, l := range x.draft.LaunchesSince(0) {
		if exceptional(l) {
			nodes = append(nodes, l.Node)
		}
	}
	q := &x.problem
	alike := map[string]int{}
	var key []byte
	for _, n := range nodes {
		typ, hosted := x.nodeType(n)
		// Rules are not enforced on running pods, so a node admits whatever it runs.
		typ.Profile = x.profileOf(func(c restriction) bool {
			return c.filter == nil || slices.Contains(hosted, c.filter) || c.filter.Admits(n.Machine)
		})
		asItem := pack.Item{Size: typ.Capacity, Filter: typ.Profile}
		key = asItem.AppendKey(key[:0])
		key = binary.AppendUvarint(key, math.Float64bits(typ.Price))
		if at, ok := alike[string(key)]; ok {
			q.Types[at].Stock++
			continue
		}
		alike[string(key)] = len(q.Types)
		q.Types = append(q.Types, typ)
	}
}

// exceptional reports whether a launch holds pods that the bound would not put on its offer: the
// machine was bought for other pods or for a floor, or holds its pod only without stand-ins.
func exceptional(l *draft.Launch) bool {
	return l.Offer.Burstable || l.Reason != "" && l.Offer.Resort != model.Ordinary || l.Node.Free[fit.CPU] < 0 || l.Node.Free[fit.Memory] < 0
}

// nodeType is a node as a bin, with the filters of the pods that it has before the plan or after.
func (x *relaxation) nodeType(n *fit.Node) (pack.Type, []*fit.Filter) {
	dims := x.catalog.Dims
	typ := pack.Type{Capacity: make([]int64, dims), Stock: 1}
	if n.Pool != "" {
		typ.Price = n.Price
	}
	for dim := range typ.Capacity {
		typ.Capacity[dim] = n.Allocatable.Supply(x.draft.State.Resources()[dim])
	}
	var hosted []*fit.Filter
	used := make([]int64, dims)
	host := func(c *fit.Class) {
		if !slices.Contains(hosted, c.Filter()) {
			hosted = append(hosted, c.Filter())
		}
		for dim, amount := range c.Request {
			used[dim] += amount
		}
	}
	var pods []*model.Pod
	if n.Source != nil {
		pods = n.Source.Pods
	}
	for _, pod := range pods {
		c := x.draft.State.Class(pod.Shape)
		if n.Pool != "" && x.draft.Snap.KeepsNode(pod) {
			host(c)
			continue
		}
		for dim, amount := range c.Request {
			if !pod.Terminating && (pod.Shape.Daemon || x.draft.Snap.KeepsNode(pod)) {
				typ.Capacity[dim] -= amount
			}
		}
	}
	for _, r := range n.Residents {
		if r.Planned() && counts(x.draft, r) {
			host(r.Class)
		}
	}
	// An overcommitted node holds what it holds.
	for dim := range used {
		typ.Capacity[dim] = max(typ.Capacity[dim], used[dim])
	}
	return typ, hosted
}
