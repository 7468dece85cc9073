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

// Class is a shape, compiled.
type Class struct {
	Shape *model.Shape
	// Index counts the state's classes from 0.
	Index int
	// Request is what each pod takes, by Dim: its slot and its own volumes included. Dimensions
	// past its end are not asked for.
	Request []int64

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
	if c, ok := s.byShape[shape]; ok {
		return c
	}
	c := &Class{Shape: shape, Index: len(s.classes)}
	c.Request = []int64{CPU: shape.Requests[model.CPU], Memory: shape.Requests[model.Memory], Slots: 1}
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
	s.classes = append(s.classes, c)
	s.enrol(c)
	if len(shape.AntiAffinity) > 0 {
		s.unheard = append(s.unheard, c)
	}
	return c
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

	softAffinity, softAvoid, softSpreads []*tally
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

var noRules = &rules{}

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

// hear makes a class's anti-affinity known to the pods that it selects.
func (s *State) hear(owner *Class) {
	for _, rule := range owner.Shape.AntiAffinity {
		if rule.Soft {
			continue
		}
		sel, top := s.selection(rule.Selector), s.topology(rule.TopologyKey)
		i := slices.IndexFunc(sel.repelledBy, func(t *tally) bool { return t.topology == top })
		if i < 0 {
			i = len(sel.repelledBy)
			sel.repelledBy = append(sel.repelledBy, &tally{topology: top})
		}
		t := sel.repelledBy[i]
		owner.repels = append(owner.repels, t)
		for _, r := range owner.residents {
			t.count(r, 1)
		}
	}
}

func (s *State) compile(c *Class) *rules {
	shape := c.Shape
	if len(shape.Affinity)+len(shape.AntiAffinity)+len(shape.Spreads)+len(shape.DomainCaps) == 0 {
		return noRules
	}
	r := &rules{}
	s.compileAffinity(c, r)
	for _, rule := range shape.AntiAffinity {
		t := s.tally(s.selection(rule.Selector), s.topology(rule.TopologyKey), nil)
		if rule.Soft {
			r.softAvoid = append(r.softAvoid, t)
		} else {
			r.avoid = append(r.avoid, t)
		}
	}
	for _, rule := range shape.Spreads {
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
		if rule.Soft {
			r.softSpreads = append(r.softSpreads, t)
		} else {
			r.spreads, t.hard = append(r.spreads, spread{t, int32(rule.MaxSkew), int32(rule.MinDomains), self}), true
		}
	}
	for _, rule := range shape.DomainCaps {
		t := s.tally(s.selection(rule.Selector), s.topology(rule.TopologyKey), nil)
		r.caps, t.hard = append(r.caps, domainCap{t, int32(rule.Max)}), true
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
		top := s.topology(rule.TopologyKey)
		if rule.Soft {
			r.softAffinity = append(r.softAffinity, s.tally(s.selection(rule.Selector), top, nil))
			continue
		}
		all := s.selection(required...)
		r.affinity = append(r.affinity, s.tally(all, top, nil))
		r.founder = slices.Contains(c.selectedBy, all)
	}
}
