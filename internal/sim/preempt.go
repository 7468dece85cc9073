package sim

import (
	"cmp"
	"slices"
)

// preempt stops pods of lower priority to make room for one, and nominates their node.
func (s *scheduler) preempt(p *pod, allows func(*node) bool) {
	load := p.workload
	if load.Shape.NeverPreempts || !slices.ContainsFunc(s.cluster.workloads, load.outranks) {
		return
	}
	if n := s.cluster.node(p.nominated); n != nil && slices.ContainsFunc(n.pods, func(o *pod) bool { return o.terminating && load.outranks(o.workload) }) {
		return
	}
	var chosen []*pod
	for _, n := range s.cluster.nodes {
		if !n.admits(load) || !n.openTo(load.Shape) || n.refuses(p) || !allows(n) {
			continue
		}
		if victims := n.victimsOf(p); len(victims) > 0 && (chosen == nil || compareLosses(victims, chosen) < 0) {
			chosen = victims
		}
	}
	if chosen == nil {
		return
	}
	p.nominated = chosen[0].node.name
	for _, victim := range chosen {
		s.log("preempt", victim.name, p.name)
		s.cluster.stopPod(victim)
	}
	s.cluster.podChanged(p)
}

func (load *workload) outranks(other *workload) bool {
	return other.Shape.Priority < load.Shape.Priority && (!other.Shape.Daemon || expendable(other))
}

// victimsOf returns the pods that must leave the node to make room for p, the most important first.
// Like kube-scheduler it takes away all that p outranks, and then gives back each that still fits.
func (n *node) victimsOf(p *pod) []*pod {
	lower := slices.DeleteFunc(slices.Clone(n.pods), func(other *pod) bool { return !p.workload.outranks(other.workload) })
	used := n.promised(p)
	for _, other := range lower {
		used.add(other.workload.requests, -1)
	}
	if !n.holds(p.workload.requests, used) {
		return nil
	}
	slices.SortStableFunc(lower, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(b.workload.Shape.Priority, a.workload.Shape.Priority), cmp.Compare(a.bound, b.bound))
	})
	var victims []*pod
	for _, other := range lower {
		used.add(other.workload.requests, 1)
		if !n.holds(p.workload.requests, used) {
			used.add(other.workload.requests, -1)
			victims = append(victims, other)
		}
	}
	return victims
}

// compareLosses prefers, as kube-scheduler does, the victims whose highest priority is lower, then
// the fewer, and then those who have run for less time.
func compareLosses(a, b []*pod) int {
	return cmp.Or(
		cmp.Compare(a[0].workload.Shape.Priority, b[0].workload.Shape.Priority),
		cmp.Compare(len(a), len(b)),
		cmp.Compare(b[0].bound, a[0].bound))
}
