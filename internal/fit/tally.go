package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// Domains are numbered from 0. These stand in for a number.
const (
	noDomain      int32 = -1 // the machine lacks the label
	unknownDomain int32 = -2 // its value is not known until it boots
	notLookedUp   int32 = -3
)

// topology numbers the values of one label key.
type topology struct {
	key    string
	values map[string]int32
	size   int32
	ofNode []int32
	// released are the numbers of machines that were added in a trial and taken back.
	released []int32
}

func (s *State) topology(key string) *topology {
	t, ok := s.topologies[key]
	if !ok {
		t = &topology{key: key, values: map[string]int32{}}
		s.topologies[key] = t
	}
	return t
}

func (t *topology) domain(n *Node) int32 {
	if n.Index < len(t.ofNode) && t.ofNode[n.Index] != notLookedUp {
		return t.ofNode[n.Index]
	}
	for len(t.ofNode) <= n.Index {
		t.ofNode = append(t.ofNode, notLookedUp)
	}
	switch last := len(t.released) - 1; {
	case !unnamed(n.Machine, t.key):
		t.ofNode[n.Index] = t.labelled(n.Machine)
	case last >= 0:
		t.ofNode[n.Index] = t.released[last]
		t.released = t.released[:last]
	default:
		t.ofNode[n.Index] = t.size
		t.size++
	}
	return t.ofNode[n.Index]
}

func (t *topology) labelled(m *model.Machine) int32 {
	if slices.Contains(m.Uncertain, t.key) {
		return unknownDomain
	}
	value, ok := m.Labels[t.key]
	if !ok {
		return noDomain
	}
	d, ok := t.values[value]
	if !ok {
		d = t.size
		t.values[value] = d
		t.size++
	}
	return d
}

func (t *topology) forget(n *Node) {
	if n.Index >= len(t.ofNode) {
		return
	}
	if d := t.ofNode[n.Index]; d >= 0 && unnamed(n.Machine, t.key) {
		t.released = append(t.released, d)
	}
	t.ofNode = t.ofNode[:n.Index]
}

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
	// set is the id of the selection that is counted.
	set int
	// hard says that a rule which is not soft reads the tally.
	hard bool
	// total leaves out pods that are in no domain.
	total int32

	// span is set on the tally of a spread, which counts only live pods on the span's nodes.
	span *span
	// levels[k] is how many domains hold k pods, for k > 0. None holds fewer than lowest, unless it is empty.
	levels           []int32
	lowest, occupied int32
}

func (s *State) tally(sel *selection, top *topology, sp *span) *tally {
	for _, t := range sel.tallies {
		if t.topology == top && t.span == sp {
			return t
		}
	}
	t := &tally{topology: top, set: sel.id, span: sp, lowest: 1}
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
	if d < 0 || r.muted || t.span != nil && (r.Pod.Terminating || !t.span.covers(r.Node)) {
		return
	}
	t.total += delta
	after := t.add(d, delta)
	if t.span == nil {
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
