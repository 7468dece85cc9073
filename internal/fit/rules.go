package fit

// rules are a class's rules about other pods, each tied to the tally that decides it.
type rules struct {
	affinity []*tally
	// selfAffine says that the class meets its own affinity, so that its first pod may go anywhere.
	selfAffine bool
	avoid      []*tally
	spreads    []spread
	caps       []domainCap

	soft SoftRules
	// apart keep a moving pod's workload from being gathered.
	apart []domainCap
}

type spread struct {
	*tally
	maxSkew, minDomains int32
	// self is 1 if the pod counts towards its own spread.
	self int32
}

// floor is the count from which the spread's skew is measured.
func (sp spread) floor() int32 {
	if sp.scope.domains < sp.minDomains || sp.scope.owner.countsExpected && sp.scope.unopened() {
		return 0
	}
	return sp.least(sp.scope.domains)
}

type domainCap struct {
	*tally
	most int32
}

// ruleWidth picks rules about other pods by the width of their domains.
type ruleWidth uint8

const (
	everywhere ruleWidth = iota
	withinNode
	beyondNode
)

// covers reports whether a rule with that tally is of that width. One with none is about the machine.
func (only ruleWidth) covers(t *tally) bool {
	return only == everywhere || (only == withinNode) == (t == nil || PerNode(t.topology.key))
}

// check applies the hard rules about other pods: the class's own, and the anti-affinity that others have to it.
func (r *rules) check(c *Class, n *Node, only ruleWidth) Refusal {
	applies := only.covers
	for _, sp := range r.spreads {
		count, known := sp.on(n)
		if over := count + sp.self - sp.maxSkew; (!known || over > 0 && over > sp.floor()) && applies(sp.tally) {
			return Refusal{Spread, sp.topology.key}
		}
	}
	for _, t := range r.avoid {
		if (!t.clear(n) || t.topology.domain(n) == unknownDomain) && applies(t) {
			return Refusal{AntiAffinity, t.topology.key}
		}
	}
	for _, sel := range c.selectedBy {
		for _, t := range sel.repelledBy {
			if !t.clear(n) && applies(t) {
				return Refusal{Repelled, t.topology.key}
			}
		}
	}
	for _, limit := range r.caps {
		if count, known := limit.on(n); (!known || count >= limit.most) && applies(limit.tally) {
			return Refusal{DomainCap, limit.topology.key}
		}
	}
	for _, t := range r.affinity {
		if count, known := t.on(n); (!known || count == 0 && !r.isFirst()) && applies(t) {
			return Refusal{Affinity, t.topology.key}
		}
	}
	return Refusal{}
}

// isFirst reports whether the pod is the first of a set that is drawn to itself.
func (r *rules) isFirst() bool {
	for _, t := range r.affinity {
		if t.total > 0 {
			return false
		}
	}
	return r.selfAffine
}
