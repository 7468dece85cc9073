package fit

import (
	"fmt"

	"github.com/neap/neap/internal/model"
)

// Rule is a kind of rule that can keep a pod off a node.
type Rule uint8

// The rules. The zero Rule is no refusal.
const (
	NodeClosed Rule = iota + 1
	Insufficient
	NodeRule
	Taint
	Cordon
	SchedulerRefuses
	PortTaken
	Affinity
	AntiAffinity
	// Repelled is another pod's anti-affinity.
	Repelled
	Spread
	DomainCap
	ClaimInUse
	NoFreeVolume
	NoDevices
	// DevicesElsewhere is a shared claim that is allocated on another node.
	DevicesElsewhere
	// Unadvertised is a resource that the node hands out only to claims.
	Unadvertised
	// The rest are Neap's own, and apply only after State.ApplyOwnRules.
	NotAgreed
	SoftRule
	Gathering
)

// Refusal is why a pod may not run on a node. The zero Refusal means that it may.
type Refusal struct {
	Rule Rule
	// Subject is the resource, the node rule's source, the taint's key, the port, the topology key or the claim.
	Subject string
}

// OK reports that nothing was refused.
func (r Refusal) OK() bool { return r.Rule == 0 }

// String says what is wrong with the node, for people.
func (r Refusal) String() string {
	return [...]string{
		0:                "fits",
		NodeClosed:       "takes no new work",
		Insufficient:     "has too little ",
		NodeRule:         "does not match the ",
		Taint:            "has the untolerated taint ",
		Cordon:           "is cordoned",
		SchedulerRefuses: "has been refused by the scheduler",
		PortTaken:        "already uses host port ",
		Affinity:         "does not meet the pod's affinity over ",
		AntiAffinity:     "breaks the pod's anti-affinity over ",
		Repelled:         "breaks another pod's anti-affinity over ",
		Spread:           "breaks the pod's spread over ",
		DomainCap:        "has its fill of such pods for its ",
		ClaimInUse:       "cannot take a second pod of the volume claim ",
		NoFreeVolume:     "has no free volume left for the pod",
		NoDevices:        "lacks the devices for the claim ",
		DevicesElsewhere: "cannot share the devices of the resource claim ",
		Unadvertised:     "hands its devices only to claims, and no device class serves ",
		NotAgreed:        "has not been opted into by its ",
		SoftRule:         "goes against the pod's ",
		Gathering:        "would hold the whole workload in one ",
	}[r.Rule] + r.Subject
}

// Check says whether a pod of the shape may run on the snapshot's node of that name, as things
// stand. To ask more than once, make a State.
func Check(snap *model.Snapshot, shape *model.Shape, node string) Refusal {
	s := New(snap)
	n := s.Node(node)
	if n == nil {
		return Refusal{Rule: NodeClosed}
	}
	return s.Check(s.Class(shape), n)
}

// Fits reports whether one more pod of the class may run on the node.
func (s *State) Fits(c *Class, n *Node) bool {
	if n.Closed || n.Removed || s.lacks(c, n) >= 0 {
		return false
	}
	rules := c.compiled()
	return c.filter.AdmitsNode(n) && Clash(c.Shape.Ports, n.ports) == nil && rules.check(c, n, everywhere).OK() &&
		s.Volumes.check(c.Shape, n).OK() && s.checkDevices(c, n).OK() && s.own.objection(c, n, everywhere).rule == 0
}

// FitsNode is Fits, but for the rules about other pods.
func (s *State) FitsNode(c *Class, n *Node) bool { return !n.Closed && s.FitsIfOpen(c, n) }

// FitsIfOpen is FitsNode, but for the node's being closed.
func (s *State) FitsIfOpen(c *Class, n *Node) bool {
	return !n.Removed && s.lacks(c, n) < 0 && c.Filter().AdmitsNode(n) && s.checkDevices(c, n).OK()
}

// Check is Fits, with the reason for a no.
func (s *State) Check(c *Class, n *Node) Refusal {
	if n.Closed || n.Removed {
		return Refusal{Rule: NodeClosed}
	}
	if cordonedFor(c.Shape, n) {
		return Refusal{Rule: Cordon}
	}
	if triedInVain(c.Shape, n) {
		return Refusal{Rule: SchedulerRefuses}
	}
	if taint := Untolerated(c.Shape, n.Machine); taint != nil {
		return Refusal{Taint, taint.Key}
	}
	if rule := BrokenRule(c.Shape, n.Machine); rule != nil {
		return Refusal{NodeRule, rule.Source}
	}
	if port := Clash(c.Shape.Ports, n.ports); port != nil {
		return Refusal{PortTaken, fmt.Sprintf("%d/%s", port.Number, port.Protocol)}
	}
	if dim := s.lacks(c, n); dim >= 0 {
		return Refusal{Insufficient, string(s.nodes.resources[dim])}
	}
	if refusal := s.checkDevices(c, n); !refusal.OK() {
		return refusal
	}
	if refusal := c.compiled().check(c, n, everywhere); !refusal.OK() {
		return refusal
	}
	if refusal := s.Volumes.check(c.Shape, n); !refusal.OK() {
		return refusal
	}
	return s.own.objection(c, n, everywhere).refusal()
}

// CheckNew is Check on a machine that would be added for the purpose.
func (s *State) CheckNew(c *Class, m *model.Machine) (refusal Refusal) {
	s.WhatIf(func() { refusal = s.Check(c, s.AddNode("", m)) })
	return refusal
}

// FitsDomains judges only the rules about other pods whose domains are wider than a node, and volume claims: could a
// pod of the class run on a new machine with this node's labels?
func (s *State) FitsDomains(c *Class, n *Node) bool {
	return c.compiled().check(c, n, beyondNode).OK() && s.Volumes.check(c.Shape, n).OK() && s.own.objection(c, n, beyondNode).rule == 0
}

// StillFits reports whether a pod that is present could start where it is, were it the last to start.
func (s *State) StillFits(r *Resident) bool {
	s.nodes.detach(r)
	defer s.nodes.attach(r)
	return r.Class.compiled().check(r.Class, r.Node, everywhere).OK()
}

// lacks returns a dimension of which the node has too little, or -1. What a pod does not ask for
// cannot be lacking, even on an overcommitted node.
func (s *State) lacks(c *Class, n *Node) int {
	for dim, amount := range c.Request {
		if amount <= n.Free[dim] {
			continue
		}
		if dim > Memory || c.assumed[dim]+n.assumed[dim] == 0 {
			if amount > 0 {
				return dim
			}
			continue
		}
		requested := amount - c.assumed[dim]
		// A stand-in is a guess, and must not keep a pod off a machine that it has to itself.
		if requested > 0 && requested > n.Free[dim]+n.assumed[dim] || s.own.countStandIns(c, n) && n.busy() {
			return dim
		}
	}
	if surcharge := c.Surcharge(n.Machine); surcharge > 0 && c.Demand(c.base.mhzDim)+surcharge > n.Free[c.base.mhzDim] {
		return c.base.mhzDim
	}
	for _, v := range c.shared {
		need := c.Demand(v.dim)
		for _, other := range c.shared {
			if other.dim == v.dim && n.volumes[other.Volume] > 0 {
				need--
			}
		}
		if need > n.Free[v.dim] && need > 0 {
			return v.dim
		}
	}
	if n.preempted > 0 && !s.snap.Preempts(c.Shape) {
		return lacksWithoutPreemption(c, n)
	}
	return -1
}

// lacksWithoutPreemption returns a dimension of which the node would have too little if its preempted pods stayed, or -1.
// The scheduler chooses its own victims, so what a preemption frees beyond its purpose may never be free.
func lacksWithoutPreemption(c *Class, n *Node) int {
	for dim := range c.Request {
		free := n.Free[dim]
		if dim <= Memory {
			free += n.assumed[dim]
		}
		for _, r := range n.Residents {
			if r.Preempted && dim < len(r.Class.Request) {
				free -= r.Class.Request[dim] - r.Class.Assumed(dim)
			}
		}
		if requested := c.Request[dim] - c.Assumed(dim); requested > max(free, 0) {
			return dim
		}
	}
	return -1
}

// Clash returns the first wanted port that cannot be had beside those taken, or nil.
func Clash(wanted, taken []model.Port) *model.Port {
	wildcard := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	for i, w := range wanted {
		for _, t := range taken {
			if w.Number == t.Number && w.Protocol == t.Protocol && (w.IP == t.IP || wildcard(w.IP) || wildcard(t.IP)) {
				return &wanted[i]
			}
		}
	}
	return nil
}
