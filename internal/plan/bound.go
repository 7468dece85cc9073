package plan

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
)

// burden is the pods of one class that a fleet has to hold.
type burden struct {
	class *fit.Class
	pods  int
	// kept are the soft rules about the machine that all of them keep. The bound is for fleets that do so too.
	kept    fit.Soft
	waiting bool
}

// running returns the pods that a fleet has to hold. Those that the snapshot has on nodes which no
// pool owns stay there, and cost nothing.
func (p *planner) running() []burden {
	var work []burden
	places := map[*fit.Class]int{}
	for _, c := range slices.Clone(p.state.Classes()) {
		machineRules := fit.Soft(0)
		if len(c.Shape.Preferences) > 0 || c.Shape.MemoryLimit > 0 {
			machineRules = p.state.MachineRules(c)
		}
		var last *fit.Class
		var at int
		for _, r := range c.Residents() {
			if !p.burdens(r) {
				continue
			}
			if settled := p.state.Settled(r); settled != last {
				last = settled
				if _, ok := places[settled]; !ok {
					places[settled] = len(work)
					work = append(work, burden{class: settled, kept: machineRules})
				}
				at = places[settled]
			}
			w := &work[at]
			w.pods++
			if pool := p.pools[r.Node.Pool]; w.kept != 0 && (pool == nil || !pool.KeepsSoftRules) {
				w.kept = 0
			}
			if w.kept != 0 && !p.state.Pleases(c, w.kept, r.Node.Machine) {
				w.kept &= p.state.Kept(r)
			}
		}
	}
	return work
}

func (p *planner) burdens(r *fit.Resident) bool {
	return (r.Node.Pool != "" || r.Arrival > 0) && p.snap.KeepsNode(r.Pod) && (len(p.placeholders) == 0 || !p.placeholder(r.Pod))
}

// confinement is where the bound lets some pods run: on the nodes that a filter admits, and on the
// offers of an audience. With no filter they may run on any node.
type confinement struct {
	filter *fit.Filter
	offers audience
}

// mostConfinements is how many the bound tells apart. Pods with rarer ones are taken to run wherever
// any pod may, which can only lower it.
const mostConfinements = 24

// bound relaxes the work to a packing problem whose bins are all the offerings, without limit, and
// the snapshot's nodes, each once. A bound that falls short of aim gets more effort.
func (p *planner) bound(work []burden, aim float64) float64 {
	if len(work) == 0 {
		return 0
	}
	sh := p.shop()
	q, confinements := p.relax(work)
	profiles := map[string]int{}
	q.Admits = make([][]bool, len(confinements))
	verdicts := make([]byte, len(confinements))
	profileOf := func(admitted func(confinement) bool) int {
		clear(verdicts)
		for i, c := range confinements {
			if admitted(c) {
				verdicts[i] = 1
			}
		}
		if _, ok := profiles[string(verdicts)]; !ok {
			profiles[string(verdicts)] = len(profiles)
			for i, verdict := range verdicts {
				q.Admits[i] = append(q.Admits[i], verdict == 1)
			}
		}
		return profiles[string(verdicts)]
	}
	cellOf := make([]int, len(sh.profiles))
	for i, pr := range sh.profiles {
		cellOf[i] = profileOf(func(c confinement) bool { return c.offers.has(pr) })
	}
	anyone := confinements[len(confinements)-1].offers
	for cell := range len(profiles) {
		for _, o := range sh.catalog.frontier(sh.narrow(anyone, func(pr *profile) bool { return cellOf[pr.index] == cell })) {
			typ := pack.Type{Capacity: o.room, Price: o.Price, Profile: cell}
			if o.Available != nil {
				typ.Stock = *o.Available
			}
			if o.Available == nil || typ.Stock > 0 {
				q.Types = append(q.Types, typ)
			}
		}
	}
	alike := map[string]int{}
	var key []byte
	for _, n := range p.state.Nodes() {
		if n.Source == nil && !p.exceptional(n) {
			continue
		}
		typ, hosted := p.nodeType(n)
		// Rules are not enforced on running pods, so a node admits whatever it runs.
		typ.Profile = profileOf(func(c confinement) bool {
			return c.filter == nil || slices.Contains(hosted, c.filter) || c.filter.Admits(n.Machine)
		})
		key = binary.AppendUvarint(appendItem(key[:0], &pack.Item{Size: typ.Capacity, Filter: typ.Profile}), math.Float64bits(typ.Price))
		if at, ok := alike[string(key)]; ok {
			q.Types[at].Stock++
			continue
		}
		alike[string(key)] = len(q.Types)
		q.Types = append(q.Types, typ)
	}
	return pack.Bound(q, aim)
}

// exceptional reports whether a launch holds pods that the bound would not put on its offer: the
// machine was bought for other pods or for a floor, or holds its pod only without stand-ins.
func (p *planner) exceptional(n *fit.Node) bool {
	at, found := slices.BinarySearchFunc(p.launches, n.Index, func(l *launch, index int) int { return l.node.Index - index })
	if !found {
		return false
	}
	l := p.launches[at]
	return l.offer.Burstable || l.reason != "" && l.offer.Resort != model.Ordinary || n.Free[fit.CPU] < 0 || n.Free[fit.Memory] < 0
}

// nodeType is a node as a bin, with the filters of the pods that it has before the plan or after.
func (p *planner) nodeType(n *fit.Node) (pack.Type, []*fit.Filter) {
	dims := p.onSale.dims
	typ := pack.Type{Capacity: make([]int64, dims), Stock: 1}
	if n.Pool != "" {
		typ.Price = n.Price
	}
	for dim := range typ.Capacity {
		typ.Capacity[dim] = n.Allocatable.Supply(p.state.Resources()[dim])
	}
	var hosted []*fit.Filter
	used := make([]int64, dims)
	host := func(c *fit.Class) {
		if !slices.Contains(hosted, p.state.Filter(c)) {
			hosted = append(hosted, p.state.Filter(c))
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
		c := p.state.Class(pod.Shape)
		if n.Pool != "" && p.snap.KeepsNode(pod) {
			host(c)
			continue
		}
		for dim, amount := range c.Request {
			if !pod.Terminating && (pod.Shape.Daemon || p.snap.KeepsNode(pod)) {
				typ.Capacity[dim] -= amount
			}
		}
	}
	for _, r := range n.Residents {
		if r.Arrival > 0 && p.burdens(r) {
			host(r.Class)
		}
	}
	// An overcommitted node holds what it holds.
	for dim := range used {
		typ.Capacity[dim] = max(typ.Capacity[dim], used[dim])
	}
	return typ, hosted
}

// livesAlone reports whether anti-affinity keeps the pods on different nodes, and none share one now.
// A soft rule counts once the pods are placed, in pools that all keep such rules.
func (p *planner) livesAlone(w burden) bool {
	shape := w.class.Shape
	softCounts := !w.waiting && !slices.ContainsFunc(p.snap.Pools, func(pool *model.Pool) bool { return !pool.KeepsSoftRules })
	return slices.ContainsFunc(shape.AntiAffinity, func(r model.PodRule) bool {
		return (!r.Soft || softCounts) && fit.PerNode(r.TopologyKey) && r.Selector.Matches(shape, p.snap.Namespaces[shape.Namespace])
	}) && !w.class.Doubled()
}

// confine returns the confinement of each burden, and the commonest of them. The last of those is for all the rest.
func (p *planner) confine(work []burden, withSoftRules bool) (each, common []confinement) {
	sh := p.onSale
	resort := model.Ordinary
	for _, w := range work {
		resort = max(resort, sh.reachOf(w.class).resort)
	}
	pods := map[confinement]int{}
	for _, w := range work {
		if !withSoftRules {
			w.kept = 0
		}
		c := confinement{p.state.Filter(w.class), sh.beside(w.class, w.kept, resort)}
		if pods[c] == 0 {
			common = append(common, c)
		}
		pods[c] += w.pods
		each = append(each, c)
	}
	if withSoftRules && len(common) > mostConfinements {
		return p.confine(work, false)
	}
	anyone := sh.narrow("", func(pr *profile) bool {
		return slices.ContainsFunc(common, func(c confinement) bool { return c.offers.has(pr) })
	})
	slices.SortStableFunc(common, func(a, b confinement) int { return cmp.Compare(pods[b], pods[a]) })
	return each, append(common[:min(len(common), mostConfinements)], confinement{offers: anyone})
}

// relax makes items of the work. It keeps only sizes without shared volumes, the commonest
// confinements, and that some classes have one pod to a node.
func (p *planner) relax(work []burden) (*pack.Problem, []confinement) {
	each, common := p.confine(work, true)
	q := &pack.Problem{}
	items := map[string]int{}
	var key []byte
	apart := 0
	for i, w := range work {
		item := pack.Item{Size: make([]int64, p.onSale.dims), Filter: slices.Index(common, each[i])}
		copy(item.Size, w.class.Request)
		if item.Filter < 0 {
			item.Filter = len(common) - 1
		}
		if w.pods > 1 && p.livesAlone(w) {
			item.Marks = []int{apart}
			item.Caps = []pack.Cap{{Counter: apart, Most: 1}}
			apart++
		}
		key = appendItem(key[:0], &item)
		if _, ok := items[string(key)]; !ok {
			items[string(key)] = len(q.Items)
			q.Items = append(q.Items, item)
		}
		q.Items[items[string(key)]].Count += w.pods
	}
	return q, common
}
