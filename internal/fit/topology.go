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

// topologies has the topology of each label key that some rule has asked about.
type topologies map[string]*topology

func (all topologies) of(key string) *topology {
	t, ok := all[key]
	if !ok {
		t = &topology{key: key, values: map[string]int32{}}
		all[key] = t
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
