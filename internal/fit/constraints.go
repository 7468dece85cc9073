package fit

import "slices"

// Constraints sums up the rules about other pods that bind a class, for a packer that cannot ask about each pod
// and node. A set is a number that stands for the pods which some rule selects.
type Constraints struct {
	// Sets are those that the class belongs to.
	Sets []int
	// Keys are the topology keys, wider than a node, on which the class's admission depends.
	Keys []string
	// Counted are the topology keys, wider than a node, by which any rule, hard or soft, counts the class's pods.
	Counted []string
	// NodeCaps keep the class's rules on a new node, in whatever order its pods arrive.
	NodeCaps []NodeCap
	// Affinities are those that are required or enforced.
	Affinities []PodAffinity
}

// NodeCap is the most pods of a set that a node may hold, the class's own included.
// One that comes from a spread binds only while some node is empty.
type NodeCap struct{ Set, Most int }

// PodAffinity is a set of which a pod must run in the same domain.
type PodAffinity struct {
	Set int
	Key string
}

// ConstraintsOf describes the classes. Sets are complete only among classes described together.
func ConstraintsOf(classes []*Class) []Constraints {
	for _, c := range classes {
		c.compiled()
	}
	all := make([]Constraints, len(classes))
	for i, c := range classes {
		all[i] = c.constraints()
	}
	return all
}

func (c *Class) constraints() Constraints {
	constraints := Constraints{Keys: VolumeKeys(c.Shape)}
	wide := func(t *tally) bool {
		key := t.topology.key
		if !PerNode(key) && !slices.Contains(constraints.Keys, key) {
			constraints.Keys = append(constraints.Keys, key)
		}
		return !PerNode(key)
	}
	counted := func(key string) {
		if !PerNode(key) && !slices.Contains(constraints.Counted, key) {
			constraints.Counted = append(constraints.Counted, key)
		}
	}
	for _, sel := range c.selectedBy {
		constraints.Sets = append(constraints.Sets, sel.id)
		for _, t := range sel.repelledBy {
			wide(t)
		}
		for _, t := range sel.tallies {
			if t.hard {
				counted(t.topology.key)
			}
		}
		for _, w := range sel.softTerms {
			counted(w.topology.key)
		}
	}
	limit := func(t *tally, others int32) {
		if wide(t) {
			return
		}
		if slices.Contains(constraints.Sets, t.selection.id) {
			others++
		}
		constraints.NodeCaps = append(constraints.NodeCaps, NodeCap{t.selection.id, int(others)})
	}
	for _, t := range c.rules.avoid {
		limit(t, 0)
	}
	for _, most := range slices.Concat(c.rules.caps, c.rules.apart) {
		limit(most.tally, most.most-1)
	}
	for _, sp := range c.rules.spreads {
		limit(sp.tally, sp.maxSkew-sp.self)
	}
	for _, t := range c.rules.affinity {
		wide(t)
		constraints.Affinities = append(constraints.Affinities, PodAffinity{t.selection.id, t.topology.key})
	}
	for i, rule := range c.rules.soft {
		switch {
		case rule.tally == nil:
		case !c.enforced.has(i):
			counted(rule.topology.key)
		case rule.kind == softAvoid:
			limit(rule.tally, 0)
		case rule.kind == softSpread && rule.spread.Targets == nil:
			limit(rule.tally, int32(rule.spread.MaxSkew)-rule.self)
		case rule.kind == softAffinity:
			wide(rule.tally)
			constraints.Affinities = append(constraints.Affinities, PodAffinity{rule.selection.id, rule.topology.key})
		default:
			wide(rule.tally)
		}
	}
	return constraints
}

// NeedsColocation reports whether the class must share its node with other pods.
func (c *Class) NeedsColocation() bool {
	r := c.compiled()
	for i, rule := range r.soft {
		if c.enforced.has(i) && rule.kind == softAffinity && PerNode(rule.topology.key) {
			return true
		}
	}
	return slices.ContainsFunc(r.affinity, func(t *tally) bool { return PerNode(t.topology.key) })
}

// DependsOnPods reports whether a node that refuses the class may admit it once other pods have been added.
func (c *Class) DependsOnPods() bool { return len(c.Shape.Spreads)+len(c.Shape.Affinity) > 0 }

// SharesNode reports whether some node holds two pods of the class's shape.
func (c *Class) SharesNode() bool {
	seen := make(map[*Node]bool, len(c.residents))
	for r := range residentsOf(c.base.variants) {
		if seen[r.Node] {
			return true
		}
		seen[r.Node] = true
	}
	return false
}
