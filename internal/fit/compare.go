package fit

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

// softTerm is a soft rule about other pods, filed under the pods that it selects.
type softTerm struct {
	kind     softKind
	owner    *Class
	topology *topology
	spread   *model.Spread
}

func (w softTerm) sameSpread(other softTerm) bool {
	return w.kind == softSpread && w.topology == other.topology &&
		w.spread.MaxSkew == other.spread.MaxSkew && maps.Equal(w.spread.Targets, other.spread.Targets)
}

// comparison compares the state with what it would be if every pod that moves by choice were back on its node.
type comparison struct {
	evictions map[*model.Pod]eviction
	// counts is false for the pods that are no part of either.
	counts func(*model.Pod) bool
}

// evictionOf returns the eviction that brought a pod to its node, which is empty for one that has not moved.
func (cp comparison) evictionOf(r *Resident) eviction {
	if !r.Planned() {
		return eviction{}
	}
	return cp.evictions[r.Pod]
}

// gathered judges a workload as it will be once all its pods have landed or, if early, as it will be if
// the moves by choice end before any other pod has got where it is going.
func (cp comparison) gathered(replicas *selection, early bool) *model.Blocker {
	var before, after extent
	for r := range replicas.residents() {
		t := cp.evictionOf(r)
		at := r.Node
		if early && r.Planned() && !t.apart {
			at = t.from
		}
		if at == nil || !cp.counts(r.Pod) {
			continue
		}
		after.add(at)
		if after.manyZones {
			return nil
		}
		if t.apart {
			before.add(t.from)
		} else {
			before.add(at)
		}
	}
	harm := &model.Blocker{
		Reason: model.WorkloadGathered, Object: replicas.classes[0].Shape.Workload(), Remedy: "set placement.gathering to Allow in the pool",
	}
	switch {
	case before.manyNodes && !after.manyNodes:
		harm.Detail = "would have all its replicas on one node"
	case before.manyZones:
		harm.Detail = "would have all its replicas in one zone"
	default:
		return nil
	}
	return harm
}

// origin returns the node on which a pod was before the moves that keep soft rules.
func (cp comparison) origin(r *Resident) *Node {
	if t := cp.evictionOf(r); t.softRules {
		return t.from
	}
	return r.Node
}

// layout counts some pods by domain, before and after the moves. Those in no domain are under noDomain.
type layout struct {
	before, after map[int32]int
	// names holds the label value of each domain.
	names map[int32]string
}

func (cp comparison) layoutOf(sel *selection, top *topology) layout {
	l := layout{map[int32]int{}, map[int32]int{}, map[int32]string{}}
	count := func(in map[int32]int, n *Node) {
		d := max(top.domain(n), noDomain)
		if in[d] == 0 {
			l.names[d] = n.Labels[top.key]
		}
		in[d]++
	}
	for r := range sel.residents() {
		if cp.counts(r.Pod) {
			count(l.before, cp.origin(r))
			count(l.after, r.Node)
		}
	}
	return l
}

// worsened judges the soft rules that select some pods.
func (cp comparison) worsened(sel *selection) *model.Blocker {
	layouts := map[*topology]layout{}
	var judged []softTerm
	for _, w := range sel.softTerms {
		// The pods of a StatefulSet each have a shape, and so a copy of one spread.
		if slices.ContainsFunc(judged, w.sameSpread) {
			continue
		}
		l, ok := layouts[w.topology]
		if !ok {
			l = cp.layoutOf(sel, w.topology)
			layouts[w.topology] = l
		}
		self := 0
		if slices.Contains(w.owner.selectedBy, sel) {
			self = 1
		}
		neighbours := func(in map[int32]int, n *Node) int {
			if d := w.topology.domain(n); d >= 0 {
				return in[d] - self
			}
			return 0
		}
		for r := range residentsOf(w.owner.variants) {
			if !cp.counts(r.Pod) {
				continue
			}
			if w.kind == softSpread {
				if l.excess(l.after, w) > l.excess(l.before, w) {
					return worse(r.Pod.Subject(), describePodRule(w.kind, w.topology.key))
				}
				judged = append(judged, w)
				break
			}
			before := neighbours(l.before, cp.origin(r))
			after := neighbours(l.after, r.Node)
			if w.kind == softAvoid && after > before || w.kind == softAffinity && before > 0 && after == 0 {
				return worse("pod/"+r.Pod.Name, describePodRule(w.kind, w.topology.key))
			}
		}
	}
	return nil
}

// excess counts the pods that are beyond a spread. Skew is measured over the domains that hold some of
// the pods before or after, so that a domain does not stop counting because its last node goes. There
// can always be another node, so over nodes it is measured from none.
func (l layout) excess(pods map[int32]int, w softTerm) int {
	least := -1
	for d := range l.names {
		if d != noDomain && (least < 0 || pods[d] < least) {
			least = pods[d]
		}
	}
	if PerNode(w.topology.key) {
		least = 0
	}
	excess := 0
	for d, count := range pods {
		switch {
		case d == noDomain:
			excess += count
		case w.spread.Targets != nil:
			excess += max(count-w.spread.Target(l.names[d]), 0)
		default:
			excess += max(count-least-w.spread.MaxSkew, 0)
		}
	}
	return excess
}
