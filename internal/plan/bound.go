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

// Bound returns an hourly cost under which no fleet can run the snapshot's work: the pods on the
// pools' nodes, and the waiting pods that some offering without a stock could hold. It ignores limits.
func Bound(s *model.Snapshot) float64 {
	p := newPlanner(s)
	work := p.running()
	waiting := slices.DeleteFunc(slices.Clone(s.Pending), func(pod *model.Pod) bool {
		return !pod.IsWork() || barred(pod) != nil || p.expendable(pod.Shape)
	})
	for _, b := range p.batches(waiting) {
		sh := p.shop()
		size, admitted := sh.size(b.class), sh.audience(b.class)
		if slices.ContainsFunc(sh.offers, func(o *offer) bool { return o.Available == nil && admitted.has(o.profile) && o.holds(size) }) {
			work[b.class.Index] += len(b.pods)
		}
	}
	return p.bound(work, 0)
}

// running counts, by class, the pods that a fleet has to hold. Those that the snapshot has on
// nodes which no pool owns stay there, and cost nothing.
func (p *planner) running() []int {
	work := make([]int, len(p.state.Classes()))
	for _, n := range p.state.Nodes() {
		for _, r := range n.Residents {
			if (n.Pool != "" || r.Arrival > 0) && p.snap.KeepsNode(r.Pod) && (len(p.placeholders) == 0 || !p.placeholder(r.Pod)) {
				work[r.Class.Index]++
			}
		}
	}
	return work
}

// mostFilters is how many different sets of node rules the bound tells apart. Pods with rarer ones
// are taken to run anywhere, which can only lower it.
const mostFilters = 24

// bound relaxes the work to a packing problem whose bins are all the offerings, without limit, and
// the snapshot's nodes, each once. A bound that falls short of aim gets more effort.
func (p *planner) bound(work []int, aim float64) float64 {
	if !slices.ContainsFunc(work, func(pods int) bool { return pods > 0 }) {
		return 0
	}
	sh := p.shop()
	q, filters := p.relax(work)
	profiles := map[string]int{}
	q.Admits = make([][]bool, len(filters)+1)
	profileOf := func(admitted func(*fit.Filter) bool) int {
		verdicts := make([]byte, len(filters)+1)
		for i := range verdicts {
			if i == len(filters) || admitted(filters[i]) {
				verdicts[i] = 1
			}
		}
		at, ok := profiles[string(verdicts)]
		if !ok {
			at, profiles[string(verdicts)] = len(profiles), len(profiles)
			for i, verdict := range verdicts {
				q.Admits[i] = append(q.Admits[i], verdict == 1)
			}
		}
		return at
	}
	cellOf := make([]int, len(sh.profiles))
	for i, pr := range sh.profiles {
		cellOf[i] = profileOf(func(f *fit.Filter) bool { return f.Admits(pr.Machine) })
	}
	all := &tier{offers: sh.offers, frontiers: map[audience][]*offer{}}
	for cell := range len(profiles) {
		for _, o := range all.frontier(sh.narrow("", func(pr *profile) bool { return cellOf[pr.index] == cell })) {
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
	for _, node := range p.snap.Nodes {
		typ, hosted := p.nodeType(node)
		// Rules are not enforced on running pods, so a node admits whatever it runs.
		typ.Profile = profileOf(func(f *fit.Filter) bool { return slices.Contains(hosted, f) || f.Admits(&node.Machine) })
		key = binary.AppendUvarint(appendItem(key[:0], &pack.Item{Size: typ.Capacity, Filter: typ.Profile}), math.Float64bits(typ.Price))
		if at, ok := alike[string(key)]; ok {
			q.Types[at].Stock++
		} else {
			alike[string(key)], q.Types = len(q.Types), append(q.Types, typ)
		}
	}
	return pack.Bound(q, aim)
}

// nodeType is a node as a bin, with the filters of the pods on it.
func (p *planner) nodeType(node *model.Node) (pack.Type, []*fit.Filter) {
	typ := pack.Type{Capacity: make([]int64, p.onSale.dims), Stock: 1}
	if node.Pool != "" {
		typ.Price = node.Price
	}
	for dim := range typ.Capacity {
		typ.Capacity[dim] = node.Allocatable.Supply(p.state.Resources()[dim])
	}
	var hosted []*fit.Filter
	used := make([]int64, len(typ.Capacity))
	for _, pod := range node.Pods {
		c := p.state.Class(pod.Shape)
		work := node.Pool != "" && p.snap.KeepsNode(pod)
		if work && !slices.Contains(hosted, p.state.Filter(c)) {
			hosted = append(hosted, p.state.Filter(c))
		}
		for dim, amount := range c.Request {
			if work {
				used[dim] += amount
			} else if !pod.Terminating && (pod.Shape.Daemon || p.snap.KeepsNode(pod)) {
				typ.Capacity[dim] -= amount
			}
		}
	}
	// An overcommitted node holds what it holds.
	for dim := range used {
		typ.Capacity[dim] = max(typ.Capacity[dim], used[dim])
	}
	return typ, hosted
}

// livesAlone reports whether the class's anti-affinity keeps its pods on different nodes, and none share one now.
func (p *planner) livesAlone(c *fit.Class) bool {
	return slices.ContainsFunc(c.Shape.AntiAffinity, func(r model.PodRule) bool {
		return !r.Soft && fit.PerNode(r.TopologyKey) && r.Selector.Matches(c.Shape, p.snap.Namespaces[c.Shape.Namespace])
	}) && !c.Doubled()
}

// relax makes items of the work. It keeps only what binds every fleet: sizes without shared
// volumes, the commonest node rules, and that some classes have one pod to a node.
func (p *planner) relax(work []int) (*pack.Problem, []*fit.Filter) {
	var classes []*fit.Class
	pods := map[*fit.Filter]int{}
	var filters []*fit.Filter
	for i, c := range p.state.Classes()[:len(work)] {
		if work[i] == 0 {
			continue
		}
		f := p.state.Filter(c)
		if pods[f] == 0 {
			filters = append(filters, f)
		}
		classes, pods[f] = append(classes, c), pods[f]+work[i]
	}
	slices.SortStableFunc(filters, func(a, b *fit.Filter) int { return cmp.Compare(pods[b], pods[a]) })
	filters = filters[:min(len(filters), mostFilters)]

	q := &pack.Problem{}
	items := map[string]int{}
	var key []byte
	apart := 0
	for _, c := range classes {
		item := pack.Item{Size: make([]int64, p.onSale.dims), Filter: slices.Index(filters, p.state.Filter(c))}
		copy(item.Size, c.Request)
		if item.Filter < 0 {
			item.Filter = len(filters)
		}
		if work[c.Index] > 1 && p.livesAlone(c) {
			item.Marks, item.Caps = []int{apart}, []pack.Cap{{Counter: apart, Most: 1}}
			apart++
		}
		key = appendItem(key[:0], &item)
		at, ok := items[string(key)]
		if !ok {
			at, items[string(key)], q.Items = len(items), len(items), append(q.Items, item)
		}
		q.Items[at].Count += work[c.Index]
	}
	return q, filters
}
