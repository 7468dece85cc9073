package fit

// counts holds a number for each domain. Zones fit in the array; hosts are many, and mostly at zero.
type counts struct {
	few  [8]int32
	many map[int32]int32
}

func (c *counts) at(d int32) int32 {
	if int(d) < len(c.few) {
		return c.few[d]
	}
	return c.many[d]
}

func (c *counts) add(d, delta int32) (after int32) {
	if int(d) < len(c.few) {
		c.few[d] += delta
		return c.few[d]
	}
	if c.many == nil {
		c.many = map[int32]int32{}
	}
	c.many[d] += delta
	return c.many[d]
}

// tally counts pods by domain.
type tally struct {
	counts
	topology *topology
	// selection is the pods that are counted. It is nil where they are those that repel others.
	selection *selection
	// hard says that a rule which is not soft reads the tally.
	hard bool
	// total leaves out pods that are in no domain.
	total int32

	// scope is set on the tally of a spread, which counts only live pods on the scope's nodes.
	scope *scope
	// levels[k] is how many domains hold k pods, for k > 0. None holds fewer than lowest, unless it is empty.
	levels           []int32
	lowest, occupied int32
}

// tally returns the count of the selected pods over a topology, and within a scope if that is not nil.
func (sel *selection) tally(top *topology, sp *scope) *tally {
	for _, t := range sel.tallies {
		if t.topology == top && t.scope == sp {
			return t
		}
	}
	t := &tally{topology: top, selection: sel, scope: sp, lowest: 1}
	sel.tallies = append(sel.tallies, t)
	for _, c := range sel.classes {
		for _, r := range c.residents {
			t.count(r, 1)
		}
	}
	return t
}

func (t *tally) count(r *Resident, delta int32) {
	d := t.topology.domain(r.Node)
	if d < 0 || r.ignored || t.scope != nil && (r.Pod.Terminating || !t.scope.covers(r.Node)) {
		return
	}
	t.total += delta
	after := t.add(d, delta)
	if t.scope == nil {
		return
	}
	for int(after) >= len(t.levels) {
		t.levels = append(t.levels, 0)
	}
	if before := after - delta; before > 0 {
		t.levels[before]--
		t.occupied--
	}
	if after > 0 {
		t.levels[after]++
		t.occupied++
		t.lowest = min(t.lowest, after)
	}
}

// least is the count in the emptiest of so many domains.
func (t *tally) least(domains int32) int32 {
	if t.occupied == 0 || t.occupied < domains {
		return 0
	}
	for t.levels[t.lowest] == 0 {
		t.lowest++
	}
	return t.lowest
}

// on is the count in the node's domain, and whether that domain is known.
func (t *tally) on(n *Node) (int32, bool) {
	d := t.topology.domain(n)
	if d < 0 {
		return 0, false
	}
	return t.at(d), true
}

// clear reports whether the node is sure to share a domain with none of the counted pods.
func (t *tally) clear(n *Node) bool {
	if t.total == 0 {
		return true
	}
	d := t.topology.domain(n)
	return d == noDomain || d >= 0 && t.at(d) == 0
}
