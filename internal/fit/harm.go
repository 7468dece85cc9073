package fit

import "github.com/neap/neap/internal/model"

// Harm returns what the moves by choice have left worse off, or nil. It looks at all that bears on
// some pods which have just been placed, and compares the state with what it would be if every pod
// that moves by choice were back on its node. Pods for which counts is false are no part of either.
func (m *Moves) Harm(placed []*Resident, counts func(*model.Pod) bool) *model.Blocker {
	cp := comparison{evictions: m.evictions, counts: counts}
	var workloads, selections []*selection
	seen := map[*selection]bool{}
	note := func(list *[]*selection, sel *selection) {
		if !seen[sel] {
			seen[sel] = true
			*list = append(*list, sel)
		}
	}
	for _, r := range placed {
		r.Class.compiled()
		if harm := m.machineHarm(r); harm != nil {
			return harm
		}
		if r.Class.Shape.Owner != "" {
			note(&workloads, r.Class.workload())
		}
		for _, sel := range r.Class.base.softSelections {
			note(&selections, sel)
		}
		for _, sel := range r.Class.selectedBy {
			if len(sel.softTerms) > 0 {
				note(&selections, sel)
			}
		}
	}
	for _, replicas := range workloads {
		harm := cp.gathered(replicas, false)
		if harm == nil && !m.timeless {
			harm = cp.gathered(replicas, true)
		}
		if harm != nil {
			return harm
		}
	}
	for _, sel := range selections {
		if harm := cp.worsened(sel); harm != nil {
			return harm
		}
	}
	return nil
}

// HeldToSoftRules reports whether a pod has moved by choice, and Harm has held the move to its soft rules.
func (m *Moves) HeldToSoftRules(r *Resident) bool {
	return r.Class.MovesByChoice() && m.evictions[r.Pod].softRules
}

const keepSoftRules = "remove the rule, or set placement.softRules to Ignore in the pool"

// machineHarm compares the machine to which a pod moves by choice with the one that it leaves.
func (m *Moves) machineHarm(r *Resident) *model.Blocker {
	if harm := m.HiddenHarm(r); harm != nil {
		return harm
	}
	t := m.evictions[r.Pod]
	shape := r.Class.Shape
	for i := range shape.Preferences {
		if p := &shape.Preferences[i]; t.softRules && meetsPreference(p, t.from.Machine) && !meetsPreference(p, r.Node.Machine) {
			return worse("pod/"+r.Pod.Name, describePreference(p))
		}
	}
	return nil
}

// HiddenHarm returns the harm to a pod that moves by choice, if it is of a kind that the scheduler
// knows nothing of: a machine that the pod has not agreed to, or one too small for its memory limit.
func (m *Moves) HiddenHarm(r *Resident) *model.Blocker {
	t := m.evictions[r.Pod]
	shape := r.Class.Shape
	n := r.Node
	switch {
	case !r.Class.origin.chosen:
		return nil
	case !r.Class.Agrees(n):
		key := r.Class.MissingConsent(n)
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

// RisksHiddenHarm reports whether HiddenHarm could object to some node for a pod of the class.
func (m *Moves) RisksHiddenHarm(c *Class) bool {
	return c.MovesByChoice() && (m.state.nodes.mixed || c.Consent.arch != "" || c.Shape.MemoryLimit > c.Shape.Requests[model.Memory])
}

func worse(object, rule string) *model.Blocker {
	return &model.Blocker{Reason: model.SoftRuleWorsened, Object: object, Detail: "would be worse off in its " + rule, Remedy: keepSoftRules}
}
