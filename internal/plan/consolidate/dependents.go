package consolidate

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// dependents remembers the planned pods whose place depends on where other pods are, so that a later
// move does not take away what an earlier placement relied on.
type dependents struct {
	snap    *model.Snapshot
	state   *fit.State
	rules   model.SelectorIndex[*fit.Class]
	planned map[*fit.Class][]*fit.Resident
	// exposed are the planned pods that any move may unsettle, whichever pods it takes.
	exposed []*fit.Resident
}

func newDependents(s *model.Snapshot, state *fit.State) *dependents {
	dep := &dependents{snap: s, state: state, planned: map[*fit.Class][]*fit.Resident{}}
	for _, n := range state.Nodes() {
		dep.note(n.Residents)
	}
	return dep
}

func (dep *dependents) note(residents []*fit.Resident) {
	for _, r := range residents {
		if !r.Planned() {
			continue
		}
		if dep.state.Exposed(r.Class) {
			dep.exposed = append(dep.exposed, r)
		}
		shape := r.Class.Shape
		if len(shape.Affinity)+len(shape.Spreads) == 0 {
			continue
		}
		if dep.planned[r.Class] == nil {
			for i, rule := range shape.Affinity {
				if !rule.Soft {
					dep.rules.Add(&shape.Affinity[i].Selector, r.Class)
				}
			}
			for i, rule := range shape.Spreads {
				if !rule.Soft {
					dep.rules.Add(&shape.Spreads[i].Selector, r.Class)
				}
			}
		}
		dep.planned[r.Class] = append(dep.planned[r.Class], r)
	}
}

// on returns the planned pods whose rules select any of some pods.
func (dep *dependents) on(pods []*fit.Resident) []*fit.Resident {
	if len(dep.planned) == 0 {
		return nil
	}
	var all []*fit.Resident
	seen := map[*fit.Class]bool{}
	selecting := map[*fit.Class]bool{}
	for _, r := range pods {
		if !seen[r.Class] {
			seen[r.Class] = true
			for _, class := range dep.rules.Selecting(&dep.snap.Cluster, r.Class.Shape) {
				selecting[class] = true
			}
		}
	}
	for _, class := range slices.SortedFunc(maps.Keys(selecting), func(a, b *fit.Class) int { return a.Index - b.Index }) {
		all = append(all, dep.planned[class]...)
	}
	return slices.DeleteFunc(all, func(r *fit.Resident) bool { return !r.Present() })
}

// upset reports whether a pod is still in place, and no longer within its rules.
func (dep *dependents) upset(r *fit.Resident) bool { return r.Present() && !dep.state.StillFits(r) }

func residentsOf(nodes []*candidate) (residents []*fit.Resident) {
	for _, c := range nodes {
		residents = append(residents, c.Residents...)
	}
	return residents
}
