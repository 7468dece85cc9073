package fit

import "slices"

// The scheduler has the last word on where a moved pod lands. This file says what rides on its choice.
// A node that is full counts too: its room may be that of a pod which moves later, or which can be preempted.

// Delicate reports whether a pod that moves by choice could be worse off on some other open node.
func (s *State) Delicate(r *Resident) bool {
	return s.trips[r.Pod].apart && r.Class.gatherable() || s.risksSoftRules(r) || s.RisksConsent(r)
}

// RisksConsent reports whether a pod that moves by choice could land on a node that it has not agreed to.
func (s *State) RisksConsent(r *Resident) bool {
	c := r.Class
	return s.Particular(c) && s.couldLand(c, func(n *Node) bool { return !c.Agrees(n) })
}

// risksSoftRules reports whether a pod that moves by choice could land where a soft rule is worse off.
func (s *State) risksSoftRules(r *Resident) bool {
	c := r.Class
	if !c.Bound() {
		return false
	}
	// A lone replica that shuns its like has nobody to be near.
	aboutOthers := func(rule softRule) bool { return rule.tally != nil && rule.total > rule.self }
	if s.trips[r.Pod].softRules && slices.ContainsFunc(s.prepare(c).soft, aboutOthers) {
		return true
	}
	kept := c.origin.kept & s.MachineRules(c)
	return kept != 0 && s.couldLand(c, func(n *Node) bool { return !s.Pleases(c, kept, n.Machine) })
}

// couldLand reports whether the class's hard rules about machines admit some open node that passes a test.
func (s *State) couldLand(c *Class, test func(*Node) bool) bool {
	return slices.ContainsFunc(s.nodes, func(n *Node) bool { return !n.Closed && !n.Removed && test(n) && s.Filter(c).AdmitsNode(n) })
}

// Perils returns the open nodes that the hard rules of a moving class admit, and that it has not agreed to or that would gather its workload.
func (s *State) Perils(c *Class) []*Node {
	if !c.gatherable() && !s.Particular(c) {
		return nil
	}
	apart := s.prepare(c).apart
	var perils []*Node
	for _, n := range s.nodes {
		gathers := func(limit domainCap) bool {
			count, known := limit.on(n)
			return known && count >= limit.most
		}
		if !n.Closed && !n.Removed && s.Filter(c).AdmitsNode(n) && (!c.Agrees(n) || slices.ContainsFunc(apart, gathers)) {
			perils = append(perils, n)
		}
	}
	return perils
}
