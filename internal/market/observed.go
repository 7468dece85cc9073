package market

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

// Observed is what real nodes turned out to have. It is immutable, and nil is empty.
type Observed struct {
	samples map[kind]sample
}

// kind is a machine type in one pool or group. With no instanceType it is all of a group.
type kind struct{ pool, group, instanceType string }

// sample is what the nodes of one kind have in common.
type sample struct {
	nodes       int
	allocatable model.Resources
	// labels and taints are kept for groups only.
	labels model.Labels
	taints []model.Taint
}

// Learn returns what is known after seeing the nodes, which have been through Own. It returns o
// itself if they teach nothing new. What was learned of a kind outlasts its nodes, taints aside.
func (o *Observed) Learn(nodes []*model.Node) *Observed {
	fresh := map[kind]sample{}
	for _, n := range nodes {
		if n.Pool == "" || n.State != model.Ready {
			continue
		}
		k := kind{n.Pool, n.Group, n.InstanceType}
		fresh[k] = fresh[k].with(n)
		if k.group != "" && k.instanceType != "" {
			k.instanceType = ""
			fresh[k] = fresh[k].with(n)
		}
	}
	var known map[kind]sample
	if o != nil {
		known = o.samples
	}
	for k, old := range known {
		if _, alive := fresh[k]; !alive {
			old.taints = nil
			fresh[k] = old
		}
	}
	if maps.EqualFunc(known, fresh, sample.equal) {
		return o
	}
	return &Observed{samples: fresh}
}

func (s sample) with(n *model.Node) sample {
	s.nodes++
	if s.nodes == 1 {
		s.allocatable = maps.Clone(n.Allocatable)
		if n.Group != "" {
			s.labels = maps.Clone(n.Labels)
			s.taints = slices.Clone(n.Taints)
			delete(s.labels, model.LabelHostname)
			delete(s.labels, model.LabelNodeName)
		}
		return s
	}
	for name, amount := range s.allocatable {
		s.allocatable[name] = min(amount, n.Allocatable[name])
	}
	maps.DeleteFunc(s.labels, func(key, value string) bool { return n.Labels[key] != value })
	s.taints = slices.DeleteFunc(s.taints, func(t model.Taint) bool { return !slices.Contains(n.Taints, t) })
	return s
}

func (s sample) equal(other sample) bool {
	return maps.Equal(s.allocatable, other.allocatable) && maps.Equal(s.labels, other.labels) &&
		slices.Equal(s.taints, other.taints) && (len(s.taints) == 0 || (s.nodes > 1) == (other.nodes > 1))
}

func (o *Observed) sample(m *model.Machine) sample {
	if o == nil {
		return sample{}
	}
	return o.samples[kind{m.Pool, m.Group, m.InstanceType}]
}

// correct overlays what was promised with what was seen. A resource that nodes lack stays as
// promised: one failed device plugin must not write off a whole type.
func (s sample) correct(promised model.Resources) model.Resources {
	if s.nodes == 0 {
		return promised
	}
	out := merged(promised, nil)
	for name, amount := range s.allocatable {
		if amount > 0 {
			out[name] = amount
		}
	}
	return out
}
