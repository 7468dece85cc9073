package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

type spanKey struct {
	filter   *Filter
	topology *topology
	// keys spells the topology keys of all the class's spreads: a node must have every one to count for any.
	keys                   string
	honorRules, honorTaint bool
}

// span is the set of nodes, and so of domains, over which a spread is measured.
type span struct {
	spanKey
	required []string
	// needed are the topologies of those keys, and rules the filter without its regard for taints.
	needed []*topology
	rules  *Filter
	// member caches, by node index, whether the node is in the span.
	member []bool
	// nodes counts members by domain; domains is how many have any.
	nodes   []int32
	domains int32
	// hoped are the domains of expected machines; endless says that each such machine is one of its own.
	hoped   []int32
	endless bool
	// relied says that a pod was admitted that an empty domain would have kept out.
	relied bool
}

func (s *State) span(c *Class, rule model.Spread) *span {
	var required []string
	for _, other := range c.Shape.Spreads {
		if other.Soft == rule.Soft {
			required = append(required, other.TopologyKey)
		}
	}
	key := spanKey{s.Filter(c).unbound, s.topology(rule.TopologyKey), string(appendWords(nil, required...)), !rule.IgnoreNodeRules, rule.HonorTaints}
	sp, ok := s.spans[key]
	if !ok {
		sp = &span{spanKey: key, required: required, member: make([]bool, 0, len(s.nodes))}
		for _, name := range required {
			sp.needed = append(sp.needed, s.topology(name))
		}
		sp.rules = s.filterOf(&model.Shape{NodeRules: key.filter.shape.NodeRules, Tolerations: []model.Toleration{{AnyValue: true}}})
		s.spans[key] = sp
		s.nodeSets = append(s.nodeSets, sp)
		for _, n := range s.nodes {
			sp.count(n, 1)
			if n.Removed && (!n.lingers || sp.shunsCordons()) {
				sp.count(n, -1)
			}
		}
		sp.expect(s.expected)
	}
	return sp
}

func (sp *span) takes(m *model.Machine) bool {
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
func (sp *span) takesNode(n *Node) bool {
	if n.Source == nil {
		return sp.takes(n.Machine)
	}
	if sp.honorRules && !sp.rules.admitsLook(n) || slices.ContainsFunc(sp.needed, func(t *topology) bool { return t.domain(n) == noDomain }) {
		return false
	}
	return !sp.honorTaint || Untolerated(sp.filter.shape, n.Machine) == nil && !cordonedFor(sp.filter.shape, n)
}

// shunsCordons reports whether a cordon takes a node out of the span.
func (sp *span) shunsCordons() bool { return sp.honorTaint && !tolerates(sp.filter.shape, cordon) }

func (sp *span) covers(n *Node) bool { return sp.member[n.Index] }

// count books a node's coming (1) or going (-1). Nodes first come in the order of their index.
func (sp *span) count(n *Node, delta int32) {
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

func (sp *span) has(d int32) bool { return int(d) < len(sp.nodes) && sp.nodes[d] > 0 }

func (sp *span) expect(machines []*model.Machine) {
	sp.hoped = nil
	sp.endless = false
	for _, m := range machines {
		if !sp.takes(m) {
			continue
		}
		if unnamed(m, sp.topology.key) {
			sp.endless = true
		} else if d := sp.topology.labelled(m); d >= 0 && !slices.Contains(sp.hoped, d) {
			sp.hoped = append(sp.hoped, d)
		}
	}
}

// unopened reports whether an expected machine would add a domain.
func (sp *span) unopened() bool {
	return sp.endless || slices.ContainsFunc(sp.hoped, func(d int32) bool { return !sp.has(d) })
}

// Linger runs a step in which some removed nodes count as domains of spreads again, as they do for
// the scheduler until they have been drained. They are cordoned, so not for a spread that honours taints.
func (s *State) Linger(nodes []*Node, step func()) {
	set := func(lingers bool, delta int32) {
		for _, n := range nodes {
			n.lingers = lingers
			for _, sp := range s.nodeSets {
				if !sp.shunsCordons() {
					sp.count(n, delta)
				}
			}
		}
	}
	set(true, 1)
	step()
	set(false, -1)
}

// Expect names the machines that may yet be added. See Hope.
func (s *State) Expect(machines []*model.Machine) {
	s.expected = machines
	for _, sp := range s.nodeSets {
		sp.expect(machines)
	}
}

// Hope says whether spreads count the domains of expected machines, as empty ones. The scheduler
// does not; but a pod placed in hope stays within its skew whichever of them are added later.
func (s *State) Hope(on bool) { s.hopeful = on }

// floor is the count from which the spread's skew is measured.
func (s *State) floor(sp spread) int32 {
	if sp.span.domains < sp.minDomains || s.hopeful && sp.span.unopened() {
		return 0
	}
	return sp.least(sp.span.domains)
}

// Rely notes that a pod of the class is about to be added to the node, for the sake of Upsets.
func (s *State) Rely(c *Class, n *Node) {
	for _, sp := range s.prepare(c).spreads {
		if count, _ := sp.on(n); count+sp.self > sp.maxSkew && !sp.span.relied {
			sp.span.relied = true
			s.OnRevert(func() { sp.span.relied = false })
		}
	}
}

// Upsets reports whether adding the machine would open an empty domain, and so put a pod noted by
// Rely beyond its skew if the machine joined before the pod was bound.
func (s *State) Upsets(m *model.Machine) bool {
	for _, sp := range s.nodeSets {
		if !sp.relied || !sp.takes(m) {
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
