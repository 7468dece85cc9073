package fit

import "github.com/neap/neap/internal/model"

// Moves knows the running pods that have lost their node, and what each is owed on its next.
//
// A search calls Evict or Displace before it takes the pods off their nodes, and Harm once it has placed them.
type Moves struct {
	state *State
	// evictions outlive the trials that made them. One is read only while its pod moves or has moved.
	evictions map[*model.Pod]eviction
	// timeless says that the plan is a destination, in which all that is on its way has arrived.
	timeless bool
}

// origin is what a running pod takes along when it leaves its node. Each has a class of its own, so
// any search that asks Fits, or reads Constraints, keeps the rules for moves without knowing of them.
type origin struct {
	consent Consent
	// successor says that the pod is made anew from its owner's template, which asks for more than it does.
	successor bool
	// chosen pods move by Neap's choice, which answers for them on any node.
	chosen bool
	// kept are the soft rules that the pod keeps now, and is to keep.
	kept SoftSet
	// mostOnNode and mostInZone, if positive, cap the workload's pods so that it is not gathered.
	mostOnNode, mostInZone int32
}

// eviction is a running pod that has lost its node.
type eviction struct {
	class *Class
	from  *Node
	// softRules and apart say what Harm holds the move to.
	softRules, apart bool
}

// ClassIfLost returns the class as which a pod would have a machine bought for it, were its node lost.
func (m *Moves) ClassIfLost(r *Resident) *Class {
	consent := r.Class.Consent
	if !r.Planned() {
		consent = consent.from(r.Node)
	}
	return m.state.classes.variant(r.Class.base, origin{consent: consent})
}

// Displace notes that a pod loses its node through no choice of Neap's. It is placed as a waiting
// pod is, but has agreed to the architecture and the capacity type that it has.
func (m *Moves) Displace(r *Resident) {
	if !r.Planned() {
		o := origin{consent: r.Class.Consent.from(r.Node), successor: len(r.Class.Shape.Shrunk) > 0}
		m.evictions[r.Pod] = eviction{class: m.state.classes.variant(r.Class.base, o), from: r.Node}
	}
}

// Strictness is how far a move may go against soft rules, and gather workloads.
type Strictness uint8

// The degrees of strictness.
const (
	// Strict moves keep all that their pods' pools ask for.
	Strict Strictness = iota
	// Unadventurous moves are strict, and keep each pod on the architecture and the capacity type that it has, whatever it has opted into.
	Unadventurous
	// Lenient moves are sought as strict ones are, but Harm does not hold them to that.
	Lenient
	// Begun moves keep only the rules about the machine. Some of their pods have moved already, so where
	// the pods are now is no measure of how they were placed among each other.
	Begun
	// ConsentOnly moves keep only what the pods have agreed to.
	ConsentOnly
	// Diagnostic moves are sought with consent only, and Harm holds them to all that it holds strict ones to.
	// They are never made, and show what stands in the way.
	Diagnostic
)

// Evict notes that pods are about to move together by choice. They must still be on their nodes.
// From now on ClassOf gives each a class that fits only where the pod is no worse off. That guides
// a search, and Harm has the last word.
func (m *Moves) Evict(pods []*Resident, strictnessOf func(from *Node) Strictness) {
	leaving := make(map[*Node]bool, 1)
	for _, r := range pods {
		leaving[r.Node] = true
	}
	caps := map[*selection]origin{}
	for _, r := range pods {
		e, moved := m.evictions[r.Pod]
		if r.Planned() && !moved {
			continue
		}
		pool := r.Node.pool
		strictness := strictnessOf(r.Node)
		softRules := pool != nil && pool.KeepsSoftRules
		apart := pool != nil && pool.KeepsApart && r.Class.Shape.Owner != ""
		var o origin
		if apart && strictness <= Lenient {
			replicas := r.Class.workload()
			if _, ok := caps[replicas]; !ok {
				caps[replicas] = replicas.gatheringCaps(leaving)
			}
			o = caps[replicas]
		}
		if softRules && strictness < ConsentOnly {
			o.kept = r.KeptSoftRules()
		}
		if strictness == Begun {
			o.kept &= r.Class.SoftRules().OnMachine()
		}
		o.chosen = true
		o.successor = len(r.Class.Shape.Shrunk) > 0
		o.consent = r.Class.Consent
		if !r.Planned() {
			if strictness == Unadventurous {
				o.consent = Consent{anyBurstable: o.consent.anyBurstable}
			}
			o.consent = o.consent.from(r.Node)
			o.consent.keepsArch = r.Node.arch != ""
			held := strictness <= Unadventurous || strictness == Diagnostic
			e = eviction{from: r.Node, softRules: softRules && held, apart: apart && held}
		}
		e.class = m.state.classes.variant(r.Class.base, o)
		m.evictions[r.Pod] = e
	}
}

// Recall has Harm take a running pod for the successor of one that was evicted along with a mover. It must be called in a trial.
func (m *Moves) Recall(successor *Resident, mover *model.Pod) {
	e := m.evictions[mover]
	e.class = successor.Class
	m.state.Remove(successor)
	m.evictions[successor.Pod] = e
	m.state.Add(successor.Pod, successor.Node)
}

// workload returns the pods of the class's workload.
func (c *Class) workload() *selection { return c.compiler.selections.replicasOf(c) }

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
func (sel *selection) gatheringCaps(leaving map[*Node]bool) origin {
	var all, staying extent
	var pods int32
	for r := range sel.residents() {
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

// MovesByChoice reports whether the class is that of pods which move by choice. It always enforces the soft rules that they keep now.
func (c *Class) MovesByChoice() bool { return c.origin.chosen }

// HasMoveRules reports whether a moving class is held to a soft rule, or kept from gathering.
func (c *Class) HasMoveRules() bool { return c.origin.kept != 0 || c.gatherable() }

// gatherable reports whether it depends on where the class's moving pods land that their workload stays apart.
func (c *Class) gatherable() bool { return c.origin.mostOnNode+c.origin.mostInZone > 0 }
