package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// The scheduler has the last word on where a moved pod lands. This file says what rides on its choice.
// A node that is full counts too: its room may be that of a pod which moves later, or which can be preempted.

// Delicate reports whether a pod that moves by choice could be worse off on some other open node.
func (m *Moves) Delicate(r *Resident) bool {
	return m.evictions[r.Pod].apart && r.Class.gatherable() || m.risksSoftRules(r) || m.RisksConsent(r)
}

// RisksConsent reports whether a pod that moves by choice could land on a node that it has not agreed to.
func (m *Moves) RisksConsent(r *Resident) bool {
	c := r.Class
	return m.RisksHiddenHarm(c) && m.couldLand(c, func(n *Node) bool { return !c.Agrees(n) })
}

// risksSoftRules reports whether a pod that moves by choice could land where a soft rule is worse off.
func (m *Moves) risksSoftRules(r *Resident) bool {
	c := r.Class
	if !c.MovesByChoice() {
		return false
	}
	// A lone replica that avoids its like has nobody to be near.
	aboutOthers := func(rule softRule) bool { return rule.tally != nil && rule.total > rule.self }
	if m.evictions[r.Pod].softRules && slices.ContainsFunc(c.compiled().soft, aboutOthers) {
		return true
	}
	kept := c.origin.kept & c.SoftRules().OnMachine()
	return kept != 0 && m.couldLand(c, func(n *Node) bool { return !c.SoftRules().MetBy(kept, n.Machine) })
}

// couldLand reports whether the class's hard rules about machines admit some open node that passes a test.
func (m *Moves) couldLand(c *Class, test func(*Node) bool) bool {
	return slices.ContainsFunc(m.state.Nodes(), func(n *Node) bool { return !n.Closed && !n.Removed && test(n) && c.Filter().AdmitsNode(n) })
}

// HarmfulNodes returns the open nodes that the hard rules of a moving class admit, and that it has not agreed to or that would gather its workload.
func (m *Moves) HarmfulNodes(c *Class) []*Node {
	if !c.gatherable() && !m.RisksHiddenHarm(c) {
		return nil
	}
	apart := c.compiled().apart
	var harmful []*Node
	for _, n := range m.state.Nodes() {
		gathers := func(limit domainCap) bool {
			count, known := limit.on(n)
			return known && count >= limit.most
		}
		if !n.Closed && !n.Removed && c.Filter().AdmitsNode(n) && (!c.Agrees(n) || slices.ContainsFunc(apart, gathers)) {
			harmful = append(harmful, n)
		}
	}
	return harmful
}

// HarmOnUnowned returns the harm if a node of no pool, which a moving pod has not agreed to, has room for it.
// Such a node cannot be marked, so nothing would keep the scheduler from choosing it.
func (m *Moves) HarmOnUnowned(r *Resident) *model.Blocker {
	if !m.RisksHiddenHarm(r.Class) {
		return nil
	}
	for n := range m.state.WithRoom(r.Class, 0) {
		if n.pool != nil || r.Class.Agrees(n) || !m.state.FitsNode(r.Class.base, n) {
			continue
		}
		key := r.Class.Consent.missing(nil, n.arch, n.CapacityType)
		return &model.Blocker{
			Reason: model.NotAgreed, Object: "pod/" + r.Pod.Name, Detail: "could land on " + n.Name + ", which is in no pool and has another " + key,
			Remedy: "name " + key + " in the pod, or taint that node",
		}
	}
	return nil
}
