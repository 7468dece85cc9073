package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

type scopeKey struct {
	filter   *Filter
	topology *topology
	// keys spells the topology keys of all the class's spreads: a node must have every one to count for any.
	keys                   string
	honorRules, honorTaint bool
}

// scope is the set of nodes, and so of domains, over which a spread is measured.
type scope struct {
	scopeKey
	owner *Spreads
	// required are the topology keys that scopeKey.keys spells.
	required []string
	// needed are the topologies of those keys, and rules the filter without its regard for taints.
	needed []*topology
	rules  *Filter
	// member caches, by node index, whether the node is in the scope.
	member []bool
	// nodes counts members by domain; domains is how many have any.
	nodes   []int32
	domains int32
	// expected are the domains of expected machines; endless says that each such machine is one of its own.
	expected []int32
	endless  bool
	// relied says that a pod was admitted that an empty domain would have kept out. waived says that this holds no machine back for now.
	relied, waived bool
}

func (sp *scope) takes(m *model.Machine) bool {
	for _, key := range sp.required {
		if _, ok := m.Labels[key]; !ok && !unnamed(m, key) && !slices.Contains(m.Uncertain, key) {
			return false
		}
	}
	shape := sp.filter.shape
	for i := range shape.NodeRules {
		if rule := &shape.NodeRules[i]; sp.honorRules && !holds(rule, m, false) {
			return false
		}
	}
	return !sp.honorTaint || Untolerated(shape, m) == nil
}

// takesNode is takes, by what is cached of the snapshot's nodes. It heeds a cordon too.
func (sp *scope) takesNode(n *Node) bool {
	if n.Source == nil {
		return sp.takes(n.Machine)
	}
	if sp.honorRules && !sp.rules.admitsSignature(n) || slices.ContainsFunc(sp.needed, func(t *topology) bool { return t.domain(n) == noDomain }) {
		return false
	}
	return !sp.honorTaint || Untolerated(sp.filter.shape, n.Machine) == nil && !cordonedFor(sp.filter.shape, n)
}

// skipsCordoned reports whether a cordon takes a node out of the scope.
func (sp *scope) skipsCordoned() bool { return sp.honorTaint && !tolerates(sp.filter.shape, cordon) }

func (sp *scope) covers(n *Node) bool { return sp.member[n.Index] }

// count books a node's coming (1) or going (-1). Nodes first come in the order of their index.
func (sp *scope) count(n *Node, delta int32) {
	if delta > 0 {
		if n.Index == len(sp.member) {
			sp.member = append(sp.member, false)
		}
		sp.member[n.Index] = sp.takesNode(n) && sp.topology.domain(n) >= 0
	}
	if !sp.covers(n) {
		return
	}
	d := sp.topology.domain(n)
	for int(d) >= len(sp.nodes) {
		sp.nodes = append(sp.nodes, 0)
	}
	if sp.nodes[d] == 0 || sp.nodes[d]+delta == 0 {
		sp.domains += delta
	}
	sp.nodes[d] += delta
}

func (sp *scope) has(d int32) bool { return int(d) < len(sp.nodes) && sp.nodes[d] > 0 }

func (sp *scope) expect(machines []*model.Machine) {
	sp.expected = nil
	sp.endless = false
	for _, m := range machines {
		if !sp.takes(m) {
			continue
		}
		if unnamed(m, sp.topology.key) {
			sp.endless = true
		} else if d := sp.topology.labelled(m); d >= 0 && !slices.Contains(sp.expected, d) {
			sp.expected = append(sp.expected, d)
		}
	}
}

// unopened reports whether an expected machine would add a domain.
func (sp *scope) unopened() bool {
	return sp.endless || slices.ContainsFunc(sp.expected, func(d int32) bool { return !sp.has(d) })
}
