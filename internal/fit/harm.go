package fit

import (
	"iter"
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

// wish is a soft rule about other pods, filed under the pods that it selects.
type wish struct {
	kind     softKind
	owner    *Class
	topology *topology
	spread   *model.Spread
}

func (w wish) sameSpread(other wish) bool {
	return w.kind == softSpread && w.topology == other.topology &&
		w.spread.MaxSkew == other.spread.MaxSkew && maps.Equal(w.spread.Targets, other.spread.Targets)
}

// Harm returns what the moves by choice have left worse off, or nil. It looks at all that bears on
// some pods which have just been placed, and compares the state with what it would be if every pod
// that moves by choice were back on its node. Pods for which counts is false are no part of either.
func (s *State) Harm(placed []*Resident, counts func(*model.Pod) bool) *model.Blocker {
	j := judge{State: s, counts: counts}
	var workloads, selections []*selection
	seen := map[*selection]bool{}
	note := func(list *[]*selection, sel *selection) {
		if !seen[sel] {
			seen[sel] = true
			*list = append(*list, sel)
		}
	}
	for _, r := range placed {
		s.prepare(r.Class)
		if harm := s.machineHarm(r); harm != nil {
			return harm
		}
		if r.Class.Shape.Owner != "" {
			note(&workloads, s.replicasOf(r.Class))
		}
		for _, sel := range r.Class.base.wishedFor {
			note(&selections, sel)
		}
		for _, sel := range r.Class.selectedBy {
			if len(sel.wishes) > 0 {
				note(&selections, sel)
			}
		}
	}
	for _, replicas := range workloads {
		harm := j.gathered(replicas, false)
		if harm == nil && !s.timeless {
			harm = j.gathered(replicas, true)
		}
		if harm != nil {
			return harm
		}
	}
	for _, sel := range selections {
		if harm := j.worsened(sel); harm != nil {
			return harm
		}
	}
	return nil
}

// Vouched reports whether a pod has moved by choice, and Harm has held the move to its soft rules.
func (s *State) Vouched(r *Resident) bool { return r.Class.Bound() && s.trips[r.Pod].softRules }

const keepSoftRules = "remove the rule, or set placement.softRules to Ignore in the pool"

// machineHarm compares the machine to which a pod moves by choice with the one that it leaves.
func (s *State) machineHarm(r *Resident) *model.Blocker {
	if harm := s.Unforeseen(r); harm != nil {
		return harm
	}
	t := s.trips[r.Pod]
	shape := r.Class.Shape
	for i := range shape.Preferences {
		if p := &shape.Preferences[i]; t.softRules && pleases(p, t.from.Machine) && !pleases(p, r.Node.Machine) {
			return worse("pod/"+r.Pod.Name, describePreference(p))
		}
	}
	return nil
}

// Unforeseen returns the harm to a pod that moves by choice, if it is of a kind that the scheduler
// knows nothing of: a machine that the pod has not agreed to, or one too small for its memory limit.
func (s *State) Unforeseen(r *Resident) *model.Blocker {
	t := s.trips[r.Pod]
	shape := r.Class.Shape
	n := r.Node
	switch {
	case !r.Class.origin.chosen:
		return nil
	case !r.Class.Agrees(n):
		key := r.Class.Consent.withheld(n.pool, n.arch, n.CapacityType)
		return &model.Blocker{
			Reason: model.NotAgreed, Object: "pod/" + r.Pod.Name, Detail: "could land on a node with another " + key,
			Remedy: "name " + key + " in the pool's requirements, or in the pod",
		}
	case t.softRules && holdsLimit(shape, t.from.Machine) && !holdsLimit(shape, n.Machine):
		return worse("pod/"+r.Pod.Name, describeLimit(shape))
	default:
		return nil
	}
}

// Lured returns the harm if a node of no pool, which a moving pod has not agreed to, has room for it.
// Such a node cannot be marked, so nothing would keep the scheduler from choosing it.
func (s *State) Lured(r *Resident) *model.Blocker {
	if !s.Particular(r.Class) {
		return nil
	}
	for n := range s.Roomy(r.Class, 0) {
		if n.pool != nil || r.Class.Agrees(n) || !s.Suits(r.Class.base, n) {
			continue
		}
		key := r.Class.Consent.withheld(nil, n.arch, n.CapacityType)
		return &model.Blocker{
			Reason: model.NotAgreed, Object: "pod/" + r.Pod.Name, Detail: "could land on " + n.Name + ", which is in no pool and has another " + key,
			Remedy: "name " + key + " in the pod, or taint that node",
		}
	}
	return nil
}

func worse(object, rule string) *model.Blocker {
	return &model.Blocker{Reason: model.SoftRuleWorsened, Object: object, Detail: "would be worse off in its " + rule, Remedy: keepSoftRules}
}

type judge struct {
	*State
	counts func(*model.Pod) bool
}

// residents yields the selected pods that are on a node and not ending.
func (sel *selection) residents() iter.Seq[*Resident] { return residentsOf(sel.classes) }

func residentsOf(classes []*Class) iter.Seq[*Resident] {
	return func(yield func(*Resident) bool) {
		for _, c := range classes {
			for _, r := range c.residents {
				if !r.Pod.Terminating && !yield(r) {
					return
				}
			}
		}
	}
}

// tripOf returns the trip that brought a pod to its node, which is empty for one that has not moved.
func (j judge) tripOf(r *Resident) trip {
	if r.Arrival == 0 {
		return trip{}
	}
	return j.trips[r.Pod]
}

// gathered judges a workload as it will be once all its pods have landed or, if early, as it will be if
// the moves by choice end before any other pod has got where it is going.
func (j judge) gathered(replicas *selection, early bool) *model.Blocker {
	var before, after extent
	for r := range replicas.residents() {
		t := j.tripOf(r)
		at := r.Node
		if early && r.Arrival > 0 && !t.apart {
			at = t.from
		}
		if at == nil || !j.counts(r.Pod) {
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
func (j judge) origin(r *Resident) *Node {
	if t := j.tripOf(r); t.softRules {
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

func (j judge) layoutOf(sel *selection, top *topology) layout {
	l := layout{map[int32]int{}, map[int32]int{}, map[int32]string{}}
	count := func(in map[int32]int, n *Node) {
		d := max(top.domain(n), noDomain)
		if in[d] == 0 {
			l.names[d] = n.Labels[top.key]
		}
		in[d]++
	}
	for r := range sel.residents() {
		if j.counts(r.Pod) {
			count(l.before, j.origin(r))
			count(l.after, r.Node)
		}
	}
	return l
}

// worsened judges the soft rules that select some pods.
func (j judge) worsened(sel *selection) *model.Blocker {
	layouts := map[*topology]layout{}
	var judged []wish
	for _, w := range sel.wishes {
		// The pods of a StatefulSet each have a shape, and so a copy of one spread.
		if slices.ContainsFunc(judged, w.sameSpread) {
			continue
		}
		l, ok := layouts[w.topology]
		if !ok {
			l = j.layoutOf(sel, w.topology)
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
			if !j.counts(r.Pod) {
				continue
			}
			if w.kind == softSpread {
				if l.excess(l.after, w) > l.excess(l.before, w) {
					return worse(r.Pod.Subject(), describePodRule(w.kind, w.topology.key))
				}
				judged = append(judged, w)
				break
			}
			before := neighbours(l.before, j.origin(r))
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
func (l layout) excess(pods map[int32]int, w wish) int {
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
