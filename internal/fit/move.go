package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// origin is what a running pod takes along when it leaves its node. Each has a class of its own, so
// any search that asks Fits, or reads Ties, keeps the rules for moves without knowing of them.
type origin struct {
	consent Consent
	// successor says that the pod is made anew from its owner's template, which asks for more than it does.
	successor bool
	// chosen pods move by Neap's choice, which answers for them on any node.
	chosen bool
	// kept are the soft rules that the pod keeps now, and is to keep.
	kept Soft
	// mostOnNode and mostInZone, if positive, cap the workload's pods so that it is not gathered.
	mostOnNode, mostInZone int32
}

// trip is a running pod that has lost its node.
type trip struct {
	class *Class
	from  *Node
	// softRules and apart say what Harm holds the move to.
	softRules, apart bool
}

// ClassOf returns the class as which a pod is to be placed.
func (s *State) ClassOf(pod *model.Pod) *Class {
	if t, ok := s.trips[pod]; ok {
		return t.class
	}
	return s.Class(pod.Shape)
}

// Settled returns the class as which a pod would have a machine bought for it, were its node lost.
func (s *State) Settled(r *Resident) *Class {
	if r.Arrival > 0 {
		return s.variant(r.Class.base, origin{consent: r.Class.Consent})
	}
	return s.variant(r.Class.base, origin{consent: r.Class.Consent.from(r.Node)})
}

func (s *State) variant(base *Class, o origin) *Class {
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
	c.insisted = o.kept
	s.register(c)
	return c
}

// Displace notes that a pod loses its node through no choice of Neap's. It is placed as a waiting
// pod is, but has agreed to the architecture and the capacity type that it has.
func (s *State) Displace(r *Resident) {
	if r.Arrival == 0 {
		o := origin{consent: r.Class.Consent.from(r.Node), successor: len(r.Class.Shape.Shrunk) > 0}
		s.trips[r.Pod] = trip{class: s.variant(r.Class.base, o), from: r.Node}
	}
}

// Latitude is how far a move may go against soft rules, and gather workloads.
type Latitude uint8

// The latitudes.
const (
	// Strict moves keep all that their pods' pools ask for.
	Strict Latitude = iota
	// Lenient moves are sought as strict ones are, but Harm does not hold them to that.
	Lenient
	// Begun moves keep only the rules about the machine. Some of their pods have moved already, so where
	// the pods are now is no measure of how they were placed among each other.
	Begun
	// Free moves keep only what the pods have agreed to.
	Free
	// Heedless moves are sought as free ones are, and Harm holds them to all that it holds strict ones to.
	// They are never made, and show what stands in the way.
	Heedless
)

// Uproot notes that pods are about to move together by choice. They must still be on their nodes.
// From now on ClassOf gives each a class that fits only where the pod is no worse off. That guides
// a search, and Harm has the last word.
func (s *State) Uproot(pods []*Resident, latitude func(from *Node) Latitude) {
	leaving := make(map[*Node]bool, 1)
	for _, r := range pods {
		leaving[r.Node] = true
	}
	caps := map[*selection]origin{}
	for _, r := range pods {
		t, travelled := s.trips[r.Pod]
		if r.Arrival > 0 && !travelled {
			continue
		}
		pool := r.Node.pool
		leeway := latitude(r.Node)
		softRules := pool != nil && pool.KeepsSoftRules
		apart := pool != nil && pool.KeepsApart && r.Class.Shape.Owner != ""
		var o origin
		if apart && leeway <= Lenient {
			replicas := s.replicasOf(r.Class)
			if _, ok := caps[replicas]; !ok {
				caps[replicas] = s.gatheringCaps(replicas, leaving)
			}
			o = caps[replicas]
		}
		if softRules && leeway < Free {
			o.kept = s.Kept(r)
		}
		if leeway == Begun {
			o.kept &= s.MachineRules(r.Class)
		}
		o.chosen = true
		o.successor = len(r.Class.Shape.Shrunk) > 0
		o.consent = r.Class.Consent
		if r.Arrival == 0 {
			o.consent = o.consent.from(r.Node)
			o.consent.keepsArch = r.Node.arch != ""
			held := leeway == Strict || leeway == Heedless
			t = trip{from: r.Node, softRules: softRules && held, apart: apart && held}
		}
		t.class = s.variant(r.Class.base, o)
		s.trips[r.Pod] = t
	}
}

// replicasOf returns the selection of the pods of the class's workload.
func (s *State) replicasOf(c *Class) *selection {
	if s.workloads == nil {
		s.workloads = map[string]*selection{}
		for _, known := range s.classes {
			s.fileByWorkload(known)
		}
	}
	return c.replicas
}

func (s *State) fileByWorkload(c *Class) {
	name := c.Shape.Workload()
	if s.workloads[name] == nil {
		// Negative numbers keep these apart from the selections of rules.
		s.workloads[name] = &selection{id: -1 - len(s.workloads)}
	}
	c.replicas = s.workloads[name]
	c.replicas.classes = append(c.replicas.classes, c)
	c.selectedBy = append(c.selectedBy, c.replicas)
}

// extent tells whether some pods are on several nodes, and in several zones.
type extent struct {
	node                 *Node
	zone                 string
	manyNodes, manyZones bool
}

func (e *extent) add(n *Node) {
	if e.node == nil {
		e.node = n
	}
	if e.zone == "" {
		e.zone = n.zone
	}
	e.manyNodes = e.manyNodes || n != e.node
	e.manyZones = e.manyZones || n.zone != "" && n.zone != e.zone
}

// gatheringCaps returns the caps that a workload needs, where the pods that stay do not keep it apart by themselves.
func (s *State) gatheringCaps(replicas *selection, leaving map[*Node]bool) origin {
	var all, staying extent
	var pods int32
	for r := range replicas.residents() {
		pods++
		all.add(r.Node)
		if !leaving[r.Node] {
			staying.add(r.Node)
		}
		if staying.manyZones {
			return origin{}
		}
	}
	var caps origin
	if all.manyZones {
		caps.mostInZone = pods - 1
	} else if all.manyNodes && !staying.manyNodes {
		caps.mostOnNode = pods - 1
	}
	return caps
}

// compileCaps returns the caps that keep a moving pod's workload apart.
func (s *State) compileCaps(c *Class) []domainCap {
	caps := []domainCap{{most: c.origin.mostOnNode}, {most: c.origin.mostInZone}}
	for i, key := range []string{model.LabelHostname, model.LabelZone} {
		if caps[i].most > 0 {
			caps[i].tally = s.tally(s.replicasOf(c), s.topology(key), nil)
		}
	}
	return slices.DeleteFunc(caps, func(limit domainCap) bool { return limit.tally == nil })
}

// Guided reports whether a moving class is held to a soft rule, or kept from gathering.
func (c *Class) Guided() bool { return c.origin.kept != 0 || c.gatherable() }

// gatherable reports whether it depends on where the class's moving pods land that their workload stays apart.
func (c *Class) gatherable() bool { return c.origin.mostOnNode+c.origin.mostInZone > 0 }

// Particular reports whether Unforeseen could object to some node for a pod of the class.
func (s *State) Particular(c *Class) bool {
	return c.Bound() && (s.mixed || c.Consent.arch != "" || c.Shape.MemoryLimit > c.Shape.Requests[model.Memory])
}
