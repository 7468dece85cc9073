package fit

import "github.com/neap/neap/internal/model"

// Penalty weighs all that speaks against a pod of the class on the node, and does not rule it out; 0 is nothing.
func (c *Class) Penalty(n *Node) int {
	penalty := MachinePenalty(c.Shape, n.Machine)
	if !c.Agrees(n) {
		penalty += unagreedWeight
	}
	soft := c.compiled().soft
	for i := range soft {
		if rule := &soft[i]; rule.tally != nil {
			penalty += int(rule.weight * rule.against(n))
		}
	}
	return penalty
}

// against counts the pods by which one more on the node would go against a rule about other pods.
func (r *softRule) against(n *Node) int32 {
	count, known := r.on(n)
	switch {
	case r.kind == softAffinity && count == 0 && r.total > 0:
		return 1
	case r.kind == softAffinity:
		return 0
	case r.kind != softSpread:
		return count
	case !known:
		return r.total + 1
	case r.spread.Targets != nil:
		return max(count+1-int32(r.spread.Target(n.Labels[r.topology.key])), 0)
	case r.scope.unopened():
		return count
	default:
		return max(count-r.least(r.scope.domains), 0)
	}
}

// MachinePenalty weighs what the machine alone has against a pod of the shape: preferences that it does not
// meet, too little memory for the pod's limit, and taints that ask the pod to stay away.
func MachinePenalty(shape *model.Shape, m *model.Machine) int {
	penalty := 0
	for i := range shape.Preferences {
		if p := &shape.Preferences[i]; !meetsPreference(p, m) {
			penalty += int(weightOf(p.Weight))
		}
	}
	if !holdsLimit(shape, m) {
		penalty += softWeight
	}
	for _, taint := range m.Taints {
		if taint.Effect == model.PreferNoSchedule && !tolerates(shape, taint) {
			penalty += softWeight
		}
	}
	return penalty
}
