package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// Spreads knows the nodes, and so the domains, over which each topology spread is measured.
type Spreads struct {
	filters    *filters
	topologies topologies
	journal    *journal

	// scopes are in the order of their making, and byKey finds them. Each has counted every node of the state.
	scopes []*scope
	byKey  map[scopeKey]*scope
	// expected are the machines that may yet be added.
	expected       []*model.Machine
	countsExpected bool
}

// scopeOf returns the scope of one of a class's spreads, given all the nodes of the state.
func (s *Spreads) scopeOf(c *Class, rule model.Spread, nodes []*Node) *scope {
	var required []string
	for _, other := range c.Shape.Spreads {
		if other.Soft == rule.Soft {
			required = append(required, other.TopologyKey)
		}
	}
	key := scopeKey{c.Filter().unbound, s.topologies.of(rule.TopologyKey), string(appendWords(nil, required...)), !rule.IgnoreNodeRules, rule.HonorTaints}
	if known, ok := s.byKey[key]; ok {
		return known
	}
	sp := &scope{scopeKey: key, owner: s, required: required, member: make([]bool, 0, len(nodes))}
	for _, name := range required {
		sp.needed = append(sp.needed, s.topologies.of(name))
	}
	sp.rules = s.filters.of(&model.Shape{NodeRules: key.filter.shape.NodeRules, Tolerations: []model.Toleration{{AnyValue: true}}})
	s.byKey[key] = sp
	s.scopes = append(s.scopes, sp)
	for _, n := range nodes {
		sp.count(n, 1)
		if n.Removed && (!n.draining || sp.skipsCordoned()) {
			sp.count(n, -1)
		}
	}
	sp.expect(s.expected)
	return sp
}

// WhileDraining runs a step in which some removed nodes count as domains of spreads again, as they do for
// the scheduler until they have been drained. They are cordoned, so not for a spread that honours taints.
func (s *Spreads) WhileDraining(nodes []*Node, step func()) {
	set := func(draining bool, delta int32) {
		for _, n := range nodes {
			n.draining = draining
			for _, sp := range s.scopes {
				if !sp.skipsCordoned() {
					sp.count(n, delta)
				}
			}
		}
	}
	set(true, 1)
	step()
	set(false, -1)
}

// Expect names the machines that may yet be added. See CountExpected.
func (s *Spreads) Expect(machines []*model.Machine) {
	s.expected = machines
	for _, sp := range s.scopes {
		sp.expect(machines)
	}
}

// CountExpected says whether spreads count the domains of expected machines, as empty ones. The scheduler
// does not; but a pod that is placed while they count stays within its skew whichever of them are added later.
func (s *Spreads) CountExpected(on bool) { s.countsExpected = on }

// NotePlacement notes that a pod of the class is about to be added to the node, for the sake of WouldSkew.
func (s *Spreads) NotePlacement(c *Class, n *Node) {
	for _, sp := range c.compiled().spreads {
		if count, _ := sp.on(n); count+sp.self > sp.maxSkew && !sp.scope.relied {
			sp.scope.relied = true
			s.journal.record(change{undo: func() { sp.scope.relied = false }})
		}
	}
}

// Relied reports whether WouldSkew can be true of any machine.
func (s *Spreads) Relied() bool {
	return slices.ContainsFunc(s.scopes, func(sp *scope) bool { return sp.relied })
}

// OnlyOwn runs a step in which WouldSkew heeds the spreads of some classes, and no others.
func (s *Spreads) OnlyOwn(classes []*Class, step func()) {
	for _, sp := range s.scopes {
		sp.waived = true
	}
	for _, c := range classes {
		for _, own := range c.compiled().spreads {
			own.scope.waived = false
		}
	}
	step()
	for _, sp := range s.scopes {
		sp.waived = false
	}
}

// WouldSkew reports whether adding the machine would open an empty domain, and so put a pod noted by
// NotePlacement beyond its skew if the machine joined before the pod was bound.
func (s *Spreads) WouldSkew(m *model.Machine) bool {
	for _, sp := range s.scopes {
		if !sp.relied || sp.waived || !sp.takes(m) {
			continue
		}
		if unnamed(m, sp.topology.key) {
			return true
		}
		if d := sp.topology.labelled(m); d >= 0 && !sp.has(d) {
			return true
		}
	}
	return false
}
