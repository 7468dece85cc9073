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
	assumed  [2]int64
	origin   origin
	insisted Soft
	base     *Class
	// variants, on a base class, are all the classes of its shape, itself first.
	variants []*Class
	// wishedFor, on a base class, are the pods that its soft rules select.
	wishedFor []*selection
	// replicas is set once a move has asked for it.
	replicas *selection

	shared     []sharedVolume
	residents  []*Resident
	selectedBy []*selection
	// repels count the class's own pods for each of its anti-affinity rules.
	repels []*tally
	filter *Filter
	rules  *rules
}

// sharedVolume takes one slot on a machine, however many of its pods use it.
type sharedVolume struct {
	model.Volume
	dim int
}

// Dim returns a resource's place in Node.Free and Class.Request.
func (s *State) Dim(name model.Resource) int {
	dim, ok := s.dims[name]
	if !ok {
		dim = len(s.resources)
		s.dims[name] = dim
		s.resources = append(s.resources, name)
		for _, n := range s.nodes {
			n.Free = append(n.Free, n.Allocatable.Supply(name))
		}
	}
	return dim
}

// Resources names the dimensions so far. A new class may add to them.
func (s *State) Resources() []model.Resource { return s.resources }

// Classes lists the classes so far, by Index.
func (s *State) Classes() []*Class { return s.classes }

// Class returns the class of a shape, which need not be one of the snapshot's.
func (s *State) Class(shape *model.Shape) *Class {
	// Replicas mostly come in a row.
	if s.latest == nil || s.latest.Shape != shape {
		s.latest = s.byShape[shape]
	}
	if s.latest != nil {
		return s.latest
	}
	c := &Class{Shape: shape, Consent: consentOf(shape)}
	c.base = c
	c.origin.consent = c.Consent
	c.assumed = [2]int64{CPU: shape.Assumed[model.CPU], Memory: shape.Assumed[model.Memory]}
	c.Request = []int64{CPU: shape.Requests[model.CPU] + c.assumed[CPU], Memory: shape.Requests[model.Memory] + c.assumed[Memory], Slots: 1}
	take := func(name model.Resource, amount int64) {
		dim := s.Dim(name)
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
			c.shared = append(c.shared, sharedVolume{v, s.Dim(model.VolumeSlots(v.Driver))})
		}
	}
	s.byShape[shape] = c
	s.register(c)
	return c
}

func (s *State) register(c *Class) {
	c.Index = len(s.classes)
	s.classes = append(s.classes, c)
	c.base.variants = append(c.base.variants, c)
	s.enrol(c)
	if s.workloads != nil {
		s.fileByWorkload(c)
	}
	if shape := c.Shape; len(shape.AntiAffinity)+len(shape.Affinity)+len(shape.Spreads) > 0 {
		s.unheard = append(s.unheard, c)
	}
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

// Alone is what a pod of the class takes of a dimension when it shares no volume with a neighbour.
func (c *Class) Alone(dim int) int64 {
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

// rules are a class's rules about other pods, each tied to the tally that decides it.
type rules struct {
	affinity []*tally
	// founder says that the class meets its own affinity, so that its first pod may go anywhere.
	founder bool
	avoid   []*tally
	spreads []spread
	caps    []domainCap

	// soft are lightest first, each at its place in a Soft.
	soft []softRule
	// apart keep a moving pod's workload from being gathered.
	apart []domainCap
}

type spread struct {
	*tally
	maxSkew, minDomains int32
	// self is 1 if the pod counts towards its own spread.
	self int32
}

type domainCap struct {
	*tally
	most int32
}

// prepare readies all that a check of the class reads.
func (s *State) prepare(c *Class) *rules {
	for len(s.unheard) > 0 {
		owner := s.unheard[0]
		s.unheard = s.unheard[1:]
		s.hear(owner)
	}
	if c.rules == nil {
		s.Filter(c)
		c.rules = s.compile(c)
	}
	return c.rules
}

// hear makes a class's anti-affinity and its soft rules known to the pods that they select.
func (s *State) hear(owner *Class) {
	for _, rule := range owner.Shape.AntiAffinity {
		sel := s.selection(rule.Selector)
		top := s.topology(rule.TopologyKey)
		var t *tally
		if rule.Soft {
			t = sel.shunners(top, weightOf(rule.Weight))
			owner.wish(sel, wish{kind: softAvoid, topology: top})
		} else {
			t = sel.repellers(top)
		}
		owner.repels = append(owner.repels, t)
		for _, r := range owner.residents {
			t.count(r, 1)
		}
	}
	for _, rule := range owner.Shape.Affinity {
		if rule.Soft {
			owner.wish(s.selection(rule.Selector), wish{kind: softAffinity, topology: s.topology(rule.TopologyKey)})
		}
	}
	for i, rule := range owner.Shape.Spreads {
		if rule.Soft {
			owner.wish(s.selection(rule.Selector), wish{kind: softSpread, topology: s.topology(rule.TopologyKey), spread: &owner.Shape.Spreads[i]})
		}
	}
}

// wish files a soft rule once for all the classes of a shape.
func (c *Class) wish(sel *selection, w wish) {
	if c == c.base {
		w.owner = c
		sel.wishes = append(sel.wishes, w)
		c.wishedFor = append(c.wishedFor, sel)
	}
}

func (s *State) compile(c *Class) *rules {
	if c != c.base {
		r := *s.prepare(c.base)
		r.apart = s.compileCaps(c)
		return &r
	}
	shape := c.Shape
	r := &rules{soft: s.compileSoft(c)}
	s.compileAffinity(c, r)
	for _, rule := range shape.AntiAffinity {
		if !rule.Soft {
			r.avoid = append(r.avoid, s.tally(s.selection(rule.Selector), s.topology(rule.TopologyKey), nil))
		}
	}
	for _, rule := range shape.Spreads {
		if rule.Soft {
			continue
		}
		sel := s.selection(rule.Selector)
		var self int32
		if slices.Contains(c.selectedBy, sel) {
			self = 1
		}
		if len(rule.Selector.Labels) == 0 {
			// kube-scheduler counts no pod for an empty selector, though it matches the pod itself.
			sel = s.selection(model.PodSelector{})
		}
		t := s.tally(sel, s.topology(rule.TopologyKey), s.span(c, rule))
		t.hard = true
		r.spreads = append(r.spreads, spread{t, int32(rule.MaxSkew), int32(rule.MinDomains), self})
	}
	for _, rule := range shape.DomainCaps {
		t := s.tally(s.selection(rule.Selector), s.topology(rule.TopologyKey), nil)
		t.hard = true
		r.caps = append(r.caps, domainCap{t, int32(rule.Max)})
	}
	for _, t := range slices.Concat(r.affinity, r.avoid) {
		t.hard = true
	}
	return r
}

// compileAffinity follows kube-scheduler: only a pod that matches all the required terms counts for any of them.
func (s *State) compileAffinity(c *Class, r *rules) {
	var required []model.PodSelector
	for _, rule := range c.Shape.Affinity {
		if !rule.Soft {
			required = append(required, rule.Selector)
		}
	}
	for _, rule := range c.Shape.Affinity {
		if rule.Soft {
			continue
		}
		all := s.selection(required...)
		r.affinity = append(r.affinity, s.tally(all, s.topology(rule.TopologyKey), nil))
		r.founder = slices.Contains(c.selectedBy, all)
	}
}
