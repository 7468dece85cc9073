package market

import (
	"maps"
	"slices"
	"strings"
	"time"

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
	nodes int
	// allocatable is the least that any has. most is the most of each extended resource, as one sick device lowers that.
	allocatable, most model.Resources
	// labels and taints are kept for groups only.
	labels model.Labels
	taints []model.Taint

	// present says that it has nodes now, and drifted that some are not as their pool would make them.
	present, drifted bool
	// gone is when it was found to have no node left, and setup how its pool made machines then.
	gone  time.Time
	setup uint32
	// doubted samples may be out of date. They only add to what is promised, as no pod would buy the node that corrected a lack.
	doubted bool
}

// sampleLife is how long after its last node a sample comes to be doubted, and sampleMemory when it is forgotten.
const (
	sampleLife   = 7 * 24 * time.Hour
	sampleMemory = 365 * 24 * time.Hour
)

func (o *Observed) all() map[kind]sample {
	if o == nil {
		return nil
	}
	return o.samples
}

// or returns o itself if it has just those samples.
func (o *Observed) or(samples map[kind]sample) *Observed {
	if maps.EqualFunc(o.all(), samples, sample.equal) {
		return o
	}
	return &Observed{samples: samples}
}

// Age returns what is known at a time, of kinds that have no nodes. setupOf stands for how a pool, or one of its groups, makes its machines.
func (o *Observed) Age(now time.Time, setupOf func(pool, group string) uint32) *Observed {
	samples := maps.Clone(o.all())
	setups := map[kind]uint32{}
	for k, s := range samples {
		if s.present {
			continue
		}
		maker := kind{pool: k.pool, group: k.group}
		if _, known := setups[maker]; !known {
			setups[maker] = setupOf(k.pool, k.group)
		}
		if s.gone.IsZero() {
			s.gone = now.UTC().Truncate(time.Second)
			s.setup = setups[maker]
		}
		s.doubted = s.doubted || s.drifted || s.setup != setups[maker] || now.Sub(s.gone) > sampleLife
		samples[k] = s
		if now.Sub(s.gone) > sampleMemory {
			delete(samples, k)
		}
	}
	return o.or(samples)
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
	for k, old := range o.all() {
		if _, alive := fresh[k]; !alive {
			old.taints = nil
			old.present = false
			fresh[k] = old
		}
	}
	return o.or(fresh)
}

func (s sample) with(n *model.Node) sample {
	s.nodes++
	s.present = true
	s.drifted = s.drifted || n.Due == model.Drifted
	for name, amount := range n.Allocatable {
		if name.Extended() && amount > s.most[name] && n.Advertises(name) {
			s.most = merged(s.most, model.Resources{name: amount})
		}
	}
	if s.nodes == 1 {
		s.allocatable = maps.Clone(n.Allocatable)
		// What only counts devices is learned with those.
		maps.DeleteFunc(s.allocatable, func(name model.Resource, amount int64) bool { return amount > 0 && !n.Advertises(name) })
		if n.Group != "" {
			s.labels = maps.Clone(n.Labels)
			s.taints = slices.Clone(n.Taints)
			delete(s.labels, model.LabelHostname)
			delete(s.labels, model.LabelNodeName)
		}
		return s
	}
	for name, amount := range s.allocatable {
		s.allocatable[name] = 0
		if n.Advertises(name) {
			s.allocatable[name] = min(amount, n.Allocatable[name])
		}
	}
	maps.DeleteFunc(s.labels, func(key, value string) bool { return n.Labels[key] != value })
	s.taints = slices.DeleteFunc(s.taints, func(t model.Taint) bool { return !slices.Contains(n.Taints, t) })
	return s
}

func (s sample) equal(other sample) bool {
	return maps.Equal(s.allocatable, other.allocatable) && maps.Equal(s.most, other.most) && maps.Equal(s.labels, other.labels) &&
		slices.Equal(s.taints, other.taints) && s.several() == other.several() &&
		s.present == other.present && s.drifted == other.drifted && s.gone.Equal(other.gone) && s.doubted == other.doubted
}

func (o *Observed) sample(m *model.Machine) sample {
	return o.all()[kind{m.Pool, m.Group, m.InstanceType}]
}

// several reports whether more than one node has taught it, so that it is no accident.
func (s sample) several() bool { return s.nodes > 1 }

// correct overlays what was promised with what was seen. A resource that nodes lack stays as promised, and so does a
// device of which only some have too few: one failed plugin or one sick GPU must not write off a whole type.
func (s sample) correct(promised model.Resources) model.Resources {
	if s.nodes == 0 {
		return promised
	}
	out := merged(promised, nil)
	cutUp := false
	for name, amount := range s.allocatable {
		cutUp = cutUp || amount > 0 && partOfGPU(name)
		switch {
		case amount <= 0:
		case name.IsPluginSlots() && promised[name] == 0:
			// A plugin comes with a job, and not with the machine.
		case amount > promised.Supply(name):
			out[name] = amount
		case s.doubted:
		case !name.Extended():
			out[name] = amount
		case s.several():
			out[name] = min(s.most[name], promised[name])
		}
	}
	if cutUp && !s.doubted {
		delete(out, model.GPU)
		if whole := s.allocatable[model.GPU]; whole > 0 {
			out[model.GPU] = whole
		}
	}
	return out
}

// partOfGPU reports whether a resource is a MIG instance or a renamed slice of NVIDIA's device plugin.
func partOfGPU(name model.Resource) bool {
	return strings.HasPrefix(string(name), "nvidia.com/mig-") || name == model.GPU+".shared"
}
