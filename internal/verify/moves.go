package verify

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

// position is a pod of the end state. before is the node that it leaves by choice, or else the same as after.
type position struct {
	pod           *model.Pod
	before, after place
}

func (s position) moves() bool { return s.before.name != s.after.name }

// place is a machine, of the snapshot or of the plan. Names tell them apart.
type place struct {
	name string
	*model.Machine
}

// domain returns the place's value of a topology key, if it has one that is known.
func (p place) domain(key string) (string, bool) {
	if unnamed(p.Machine, key) {
		return "\x00" + p.name, true
	}
	value, ok := p.Labels[key]
	return value, ok && !slices.Contains(p.Uncertain, key)
}

// bound reports whether a pod moves by choice from a pool that asks for something. A hard lifetime
// and the size of a fixed pool are the operator's orders, and nothing soft holds them up.
func (e *endState) bound(pl placement, asked func(*model.Pool) bool) bool {
	if pl.removal == nil {
		return false
	}
	rm := removal{pl.removal, pl.from, e.pools[pl.from.Pool]}
	return rm.pool != nil && asked(rm.pool) && !e.overdue(rm) && (!rm.pool.Fixed || !rm.consolidates())
}

// positions lists the work of the end state. It is empty if no pod is bound by what a pool asks for.
func (e *endState) positions(asked func(*model.Pool) bool) []position {
	if !slices.ContainsFunc(e.hosts, func(h *host) bool {
		return slices.ContainsFunc(h.placements, func(pl placement) bool { return e.bound(pl, asked) })
	}) {
		return nil
	}
	all := make([]position, 0, 16*len(e.hosts))
	for _, h := range e.hosts {
		here := place{h.name, h.Machine}
		if h.node != nil {
			for _, pod := range h.node.Pods {
				if e.matters(pod) {
					all = append(all, position{pod, here, here})
				}
			}
		}
		for _, pl := range h.placements {
			s := position{pl.pod, here, here}
			if e.bound(pl, asked) {
				s.before = place{pl.from.Name, &pl.from.Machine}
			}
			if e.matters(pl.pod) {
				all = append(all, s)
			}
		}
	}
	return all
}

// checkGathering checks that moves by choice take no workload from several nodes onto one, or from several zones into one.
func checkGathering(end *endState, faults *report) {
	// Two values are all that it takes to be several.
	type footprint struct{ nodes, zones []string }
	note := func(values []string, value string) []string {
		if value == "" || len(values) == 2 || slices.Contains(values, value) {
			return values
		}
		return append(values, value)
	}
	workloads := map[string]*[2]footprint{}
	positions := end.positions(func(pool *model.Pool) bool { return pool.KeepsApart })
	for _, s := range positions {
		if name := s.pod.Shape.Workload(); s.moves() && name != "" {
			workloads[name] = &[2]footprint{}
		}
	}
	for _, s := range positions {
		name := s.pod.Shape.Workload()
		if workloads[name] == nil {
			continue
		}
		for i, at := range []place{s.before, s.after} {
			f := &workloads[name][i]
			f.nodes = note(f.nodes, at.name)
			f.zones = note(f.zones, at.Labels[model.LabelZone])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(workloads)) {
		before := workloads[name][0]
		after := workloads[name][1]
		replica := func(shape *model.Shape) bool { return shape.Workload() == name }
		if len(before.nodes) > len(after.nodes) {
			faults.fail(Gathering, blameMovers(positions, replica), "%s is moved from several nodes onto %s", name, after.nodes[0])
		} else if len(before.zones) == 2 && len(after.zones) < 2 {
			faults.fail(Gathering, blameMovers(positions, replica), "%s is moved from several zones into one", name)
		}
	}
}
