package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// The dimensions that every state has.
const (
	CPU = iota
	Memory
	Slots
)

// Class is a shape, compiled. Waiting pods, and those that stay where they are, have the shape's base
// class. A pod that moves has a variant of it.
type Class struct {
	Shape *model.Shape
	// Index counts the state's classes from 0.
	Index int
	// Request is what each pod takes, by Dim: its slot, its own volumes and the stand-ins for missing
	// requests included. Dimensions past its end are not asked for.
	Request []int64
	Consent Consent

	// assumed is the part of the CPU and memory in Request that is a stand-in.
	assumed [2]int64
	// mhzDim, on a base class that reserves cores, is where their surcharge counts.
	mhzDim   int
	origin   origin
	enforced SoftSet
	base     *Class
	// variants, on a base class, are all the classes of its shape, itself first.
	variants []*Class
	// softSelections, on a base class, are the pods that its soft rules select.
	softSelections []*selection
	// replicas is set once a move has asked for it.
	replicas *selection

	shared     []sharedVolume
	residents  []*Resident
	selectedBy []*selection
	// repels count the class's own pods for each of its anti-affinity rules.
	repels []*tally

	// filter and rules are nil until they are first needed.
	compiler *compiler
	filter   *Filter
	rules    *rules
}

// sharedVolume takes one slot on a machine, however many of its pods use it.
type sharedVolume struct {
	model.Volume
	dim int
}

// Filter returns what the class asks of a machine's labels and taints.
func (c *Class) Filter() *Filter {
	if c.filter == nil {
		c.filter = c.compiler.filters.of(c.Shape)
	}
	return c.filter
}

// compiled returns the class's rules, with all that a check of them reads up to date.
func (c *Class) compiled() *rules {
	if c.rules == nil || len(c.compiler.unindexed) > 0 {
		c.compiler.prepare(c)
	}
	return c.rules
}

// Assumed is how much of what a pod of the class takes of a dimension is a stand-in for a missing request.
func (c *Class) Assumed(dim int) int64 {
	if dim > Memory {
		return 0
	}
	return c.assumed[dim]
}

// Residents are the class's pods on nodes, in no particular order. They change as pods come and go.
func (c *Class) Residents() []*Resident { return c.residents }

// Demand is what a pod of the class takes of a dimension when it shares no volume with a neighbour.
func (c *Class) Demand(dim int) int64 {
	var amount int64
	if dim < len(c.Request) {
		amount = c.Request[dim]
	}
	for _, v := range c.shared {
		if v.dim == dim {
			amount++
		}
	}
	return amount
}

// classSet is the classes of a state. It only grows: a revert forgets no class.
type classSet struct {
	// all is by Class.Index.
	all     []*Class
	byShape map[*model.Shape]*Class
	// latest saves a look-up, as replicas mostly come in a row.
	latest   *Class
	nodes    *nodeSet
	compiler *compiler
}

// of returns the base class of a shape.
func (set *classSet) of(shape *model.Shape) *Class {
	if set.latest == nil || set.latest.Shape != shape {
		set.latest = set.byShape[shape]
	}
	if set.latest != nil {
		return set.latest
	}
	c := newClass(shape, set.nodes.dim)
	if shape.CorePhases != nil {
		c.chargeCores(set.nodes)
	}
	set.byShape[shape] = c
	set.register(c)
	return c
}

func newClass(shape *model.Shape, dimOf func(model.Resource) int) *Class {
	c := &Class{Shape: shape, Consent: consentOf(shape)}
	c.base = c
	c.origin.consent = c.Consent
	c.assumed = [2]int64{CPU: shape.Assumed[model.CPU], Memory: shape.Assumed[model.Memory]}
	c.Request = []int64{CPU: shape.Requests[model.CPU] + c.assumed[CPU], Memory: shape.Requests[model.Memory] + c.assumed[Memory], Slots: 1}
	take := func(name model.Resource, amount int64) {
		dim := dimOf(name)
		for len(c.Request) <= dim {
			c.Request = append(c.Request, 0)
		}
		c.Request[dim] += amount
	}
	var others []model.Resource
	for name, amount := range shape.Requests {
		if name != model.CPU && name != model.Memory && amount > 0 {
			others = append(others, name)
		}
	}
	slices.Sort(others)
	for _, name := range others {
		take(name, shape.Requests[name])
	}
	for i, v := range shape.Volumes {
		if v.ID == "" {
			take(model.VolumeSlots(v.Driver), 1)
		} else if !slices.Contains(shape.Volumes[:i], v) {
			c.shared = append(c.shared, sharedVolume{v, dimOf(model.VolumeSlots(v.Driver))})
		}
	}
	return c
}

// variant returns the class of those pods of a base class that have an origin.
func (set *classSet) variant(base *Class, o origin) *Class {
	for _, c := range base.variants {
		if c.origin == o {
			return c
		}
	}
	c := &Class{Shape: base.Shape, Request: base.Request, assumed: base.assumed, shared: base.shared, filter: base.filter, base: base}
	if o.successor {
		c.Request = slices.Clone(c.Request)
		c.Request[CPU] += c.Shape.Shrunk[model.CPU]
		c.Request[Memory] += c.Shape.Shrunk[model.Memory]
	}
	c.origin = o
	c.Consent = o.consent
	c.enforced = o.kept
	set.register(c)
	return c
}

func (set *classSet) register(c *Class) {
	c.Index = len(set.all)
	c.compiler = set.compiler
	set.all = append(set.all, c)
	c.base.variants = append(c.base.variants, c)
	set.compiler.enrol(c)
}

// classify returns a resident for each pod of the nodes, in their order, and makes room for them in their classes.
func (set *classSet) classify(nodes []*model.Node) []Resident {
	pods := 0
	for _, n := range nodes {
		pods += len(n.Pods)
	}
	// Pods lie all over memory. A loop that only reads them lets the processor fetch many at once.
	shapes := make([]*model.Shape, 0, pods)
	for _, n := range nodes {
		for _, pod := range n.Pods {
			shapes = append(shapes, pod.Shape)
		}
	}
	residents := make([]Resident, 0, pods)
	var sizes []int
	for _, n := range nodes {
		for _, pod := range n.Pods {
			c := set.of(shapes[len(residents)])
			if c.Index == len(sizes) {
				sizes = append(sizes, 0)
			}
			sizes[c.Index]++
			residents = append(residents, Resident{Pod: pod, Class: c})
		}
	}
	for i, size := range sizes {
		set.all[i].residents = make([]*Resident, 0, size)
	}
	return residents
}
