package fit

import "slices"

// Ties sums up the rules about other pods that bind a class, for a packer that cannot ask about each pod
// and node. A set is a number that stands for the pods which some rule selects.
type Ties struct {
	// Sets are those that the class belongs to.
	Sets []int
	// Keys are the topology keys, wider than a node, on which the class's admission depends.
	Keys []string
	// Counted are the topology keys, wider than a node, by which any rule, hard or soft, counts the class's pods.
	Counted []string
	// Crowds keep the class's rules on a new node, in whatever order its pods arrive.
	Crowds []Crowd
	// Needs are the class's affinities.
	Needs []Need
}

// Crowd is the most pods of a set that a node may hold, the class's own included.
type Crowd struct {
	Set, Most int
	// Strict crowds bind every fleet. The rest come from spreads, which allow more once no node is empty.
	Strict bool
}

// Need is a set of which a pod must run in the same domain.
type Need struct {
	Set int
	Key string
}

// Ties describes the classes. Sets are complete only among classes described together.
func (s *State) Ties(classes []*Class) []Ties {
	for _, c := range classes {
		s.prepare(c)
	}
	all := make([]Ties, len(classes))
	for i, c := range classes {
		all[i] = c.ties()
	}
	return all
}

func (c *Class) ties() Ties {
	var ties Ties
	wide := func(t *tally) bool {
		key := t.topology.key
		if !PerNode(key) && !slices.Contains(ties.Keys, key) {
			ties.Keys = append(ties.Keys, key)
		}
		return !PerNode(key)
	}
	counted := func(key string) {
		if !PerNode(key) && !slices.Contains(ties.Counted, key) {
			ties.Counted = append(ties.Counted, key)
		}
	}
	for _, sel := range c.selectedBy {
		ties.Sets = append(ties.Sets, sel.id)
		for _, t := range sel.repelledBy {
			wide(t)
		}
		for _, t := range sel.tallies {
			if t.hard {
				counted(t.topology.key)
			}
		}
		for _, w := range sel.wishes {
			counted(w.topology.key)
		}
	}
	limit := func(t *tally, others int32, strict bool) {
		if wide(t) {
			return
		}
		if slices.Contains(ties.Sets, t.set) {
			others++
		}
		ties.Crowds = append(ties.Crowds, Crowd{t.set, int(others), strict})
	}
	for _, t := range c.rules.avoid {
		limit(t, 0, true)
	}
	for _, most := range slices.Concat(c.rules.caps, c.rules.apart) {
		limit(most.tally, most.most-1, true)
	}
	for _, sp := range c.rules.spreads {
		limit(sp.tally, sp.maxSkew-sp.self, false)
	}
	for _, t := range c.rules.affinity {
		wide(t)
		ties.Needs = append(ties.Needs, Need{t.set, t.topology.key})
	}
	for i, rule := range c.rules.soft {
		switch {
		case rule.tally == nil:
		case c.insisted>>i&1 == 0:
			counted(rule.topology.key)
		case rule.kind == softAvoid:
			limit(rule.tally, 0, false)
		case rule.kind == softSpread && rule.spread.Targets == nil:
			limit(rule.tally, int32(rule.spread.MaxSkew)-rule.self, false)
		case rule.kind == softAffinity:
			wide(rule.tally)
			ties.Needs = append(ties.Needs, Need{rule.set, rule.topology.key})
		default:
			wide(rule.tally)
		}
	}
	return ties
}

// Clings reports whether the class must share its node with other pods.
func (s *State) Clings(c *Class) bool {
	r := s.prepare(c)
	for i, rule := range r.soft {
		if c.insisted>>i&1 == 1 && rule.kind == softAffinity && PerNode(rule.topology.key) {
			return true
		}
	}
	return slices.ContainsFunc(r.affinity, func(t *tally) bool { return PerNode(t.topology.key) })
}

// Sociable reports whether a node that refuses the class may admit it once other pods have been added.
func (c *Class) Sociable() bool { return len(c.Shape.Spreads)+len(c.Shape.Affinity) > 0 }

// Doubled reports whether some node holds two pods of the class's shape.
func (c *Class) Doubled() bool {
	seen := make(map[*Node]bool, len(c.residents))
	for r := range residentsOf(c.base.variants) {
		if seen[r.Node] {
			return true
		}
		seen[r.Node] = true
	}
	return false
}
