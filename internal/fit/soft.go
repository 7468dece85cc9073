package fit

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

// Soft is a set of one class's soft rules. Bit 0 is the lightest rule, so of two sets the larger
// number keeps the heavier one.
type Soft uint64

// mostSoftRules is how many of a class's soft rules, the heaviest, a search can insist on.
const mostSoftRules = 64

// Each lists the rules of the set one by one, heaviest first.
func (set Soft) Each() []Soft {
	var each []Soft
	for set != 0 {
		heaviest := Soft(1) << (bits.Len64(uint64(set)) - 1)
		each = append(each, heaviest)
		set &^= heaviest
	}
	return each
}

// Lightest returns the set's lightest rule.
func (set Soft) Lightest() Soft { return set & -set }

// softKind is a kind of soft rule. Of two rules with one weight, the earlier kind gives way first.
type softKind uint8

const (
	softAffinity softKind = iota
	// shunned is another pod's preferred anti-affinity.
	shunned
	softAvoid
	preference
	softSpread
	memoryLimit
)

const (
	// softWeight is the weight of a soft rule that has none of its own: the most that a preference can have.
	softWeight = 100
	// unagreedWeight puts a node that a pod has not agreed to behind all that only go against its soft rules.
	unagreedWeight = 100 * softWeight
)

// softRule is a soft rule, compiled. Preferences and the memory limit are about the machine, and have no tally.
type softRule struct {
	kind   softKind
	weight int32
	*tally
	// self is 1 if the tally counts the pod itself.
	self       int32
	preference *model.Preference
	spread     *model.Spread
}

func weightOf(weight int32) int32 { return cmp.Or(max(weight, -weight), softWeight) }

// compileSoft returns the class's soft rules, lightest first.
func (s *State) compileSoft(c *Class) []softRule {
	shape := c.Shape
	var soft []softRule
	aboutPods := func(kind softKind, weight int32, selector model.PodSelector, key string, sp *span) softRule {
		sel := s.selection(selector)
		rule := softRule{kind: kind, weight: weightOf(weight), tally: s.tally(sel, s.topology(key), sp)}
		if slices.Contains(c.selectedBy, sel) {
			rule.self = 1
		}
		return rule
	}
	for _, rule := range shape.Affinity {
		if rule.Soft {
			soft = append(soft, aboutPods(softAffinity, rule.Weight, rule.Selector, rule.TopologyKey, nil))
		}
	}
	for _, rule := range shape.AntiAffinity {
		if rule.Soft {
			soft = append(soft, aboutPods(softAvoid, rule.Weight, rule.Selector, rule.TopologyKey, nil))
		}
	}
	for _, sel := range c.selectedBy {
		for _, by := range sel.shunnedBy {
			// Among replicas that shun each other, the pod's own rule says it all.
			if !slices.Contains(c.repels, by.tally) {
				soft = append(soft, softRule{kind: shunned, weight: by.weight, tally: by.tally})
			}
		}
	}
	for i, rule := range shape.Spreads {
		if rule.Soft {
			compiled := aboutPods(softSpread, rule.Weight, rule.Selector, rule.TopologyKey, s.span(c, rule))
			compiled.spread = &shape.Spreads[i]
			soft = append(soft, compiled)
		}
	}
	for i, p := range shape.Preferences {
		soft = append(soft, softRule{kind: preference, weight: weightOf(p.Weight), preference: &shape.Preferences[i]})
	}
	if shape.MemoryLimit > shape.Requests[model.Memory] {
		soft = append(soft, softRule{kind: memoryLimit, weight: softWeight})
	}
	slices.SortStableFunc(soft, func(a, b softRule) int { return cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(a.kind, b.kind)) })
	return soft[max(len(soft)-mostSoftRules, 0):]
}

// SoftRules returns all of the class's soft rules.
func (s *State) SoftRules(c *Class) Soft { return 1<<len(s.prepare(c).soft) - 1 }

// MachineRules returns those of the class's soft rules that are about the machine alone.
func (s *State) MachineRules(c *Class) (set Soft) {
	for i, rule := range s.prepare(c).soft {
		if rule.tally == nil {
			set |= 1 << i
		}
	}
	return set
}

// SpreadRules returns the class's soft spreads.
func (s *State) SpreadRules(c *Class) (set Soft) {
	for i, rule := range s.prepare(c).soft {
		if rule.kind == softSpread {
			set |= 1 << i
		}
	}
	return set
}

// Weight returns the weight of one of the class's soft rules.
func (s *State) Weight(c *Class, rule Soft) int32 { return s.softRule(c, rule).weight }

func (s *State) softRule(c *Class, rule Soft) *softRule {
	return &s.prepare(c).soft[bits.TrailingZeros64(uint64(rule))]
}

// Insisted returns the soft rules that a check of the class treats as hard.
func (c *Class) Insisted() Soft { return c.insisted }

// Insist has checks treat some of the class's soft rules as hard, until it is called again. A trial
// does not undo it. It does nothing to a class that is Bound.
func (c *Class) Insist(set Soft) {
	if !c.Bound() {
		c.insisted = set
	}
}

// Bound reports whether the class is that of pods which move by choice. It always insists on the soft rules that they keep now.
func (c *Class) Bound() bool { return c.origin.chosen }

// Pleases reports whether a machine meets those of some soft rules that are about the machine alone.
func (s *State) Pleases(c *Class, set Soft, m *model.Machine) bool {
	for i, rule := range s.prepare(c).soft {
		if set>>i&1 == 1 && rule.tally == nil && !rule.metBy(c.Shape, m) {
			return false
		}
	}
	return true
}

func (r *softRule) metBy(shape *model.Shape, m *model.Machine) bool {
	if r.kind == memoryLimit {
		return holdsLimit(shape, m)
	}
	return pleases(r.preference, m)
}

func holdsLimit(shape *model.Shape, m *model.Machine) bool {
	return shape.MemoryLimit == 0 || shape.MemoryLimit <= m.Allocatable[model.Memory]
}

// pleases takes a negative weight, which Nomad allows, as a preference against.
func pleases(p *model.Preference, m *model.Machine) bool {
	return selects(p.Selector, m, p.Weight < 0) != (p.Weight < 0)
}

// keeps reports whether a pod on the node is within a soft rule. counted says that the tallies have it there already.
func (s *State) keeps(c *Class, r *softRule, n *Node, counted bool) bool {
	if r.tally == nil {
		return r.metBy(c.Shape, n.Machine)
	}
	others, known := r.on(n)
	total := r.total
	if counted && known && (r.span == nil || r.span.covers(n)) {
		others -= r.self
		total -= r.self
	}
	switch r.kind {
	case softAffinity:
		return known && (others > 0 || total == 0 && r.self == 1)
	case softSpread:
		if r.spread.Targets != nil {
			return known && int(others+r.self) <= r.spread.Target(n.Labels[r.topology.key])
		}
		over := others + r.self - int32(r.spread.MaxSkew)
		return known && (over <= 0 || over <= s.floor(spread{tally: r.tally}))
	default:
		return others == 0
	}
}

// Kept returns the soft rules that a pod keeps where it is.
func (s *State) Kept(r *Resident) (set Soft) {
	soft := s.prepare(r.Class).soft
	for i := range soft {
		if s.keeps(r.Class, &soft[i], r.Node, true) {
			set |= 1 << i
		}
	}
	return set
}

// Relaxed describes the soft rules of its own that a pod goes against where it is, lightest first.
func (s *State) Relaxed(r *Resident) []string {
	var names []string
	soft := s.prepare(r.Class).soft
	for i := range soft {
		if rule := &soft[i]; rule.kind != shunned && !s.keeps(r.Class, rule, r.Node, true) {
			names = append(names, rule.describe(r.Class.Shape))
		}
	}
	return names
}

func (r *softRule) describe(shape *model.Shape) string {
	switch r.kind {
	case memoryLimit:
		return describeLimit(shape)
	case preference:
		return describePreference(r.preference)
	default:
		return describePodRule(r.kind, r.topology.key)
	}
}

func describeLimit(shape *model.Shape) string {
	return "room for a limit of " + model.Memory.Format(shape.MemoryLimit)
}

func describePreference(p *model.Preference) string {
	parts := make([]string, len(p.Selector))
	for i, r := range p.Selector {
		parts[i] = r.String()
	}
	return fmt.Sprintf("preferred node affinity of weight %d (%s)", p.Weight, strings.Join(parts, " and "))
}

func describePodRule(kind softKind, key string) string {
	switch kind {
	case softAffinity:
		return "preferred affinity over " + key
	case softSpread:
		return "soft spread over " + key
	default:
		return "preferred anti-affinity over " + key
	}
}

// Choosy reports whether the class has soft rules about other pods.
func (s *State) Choosy(c *Class) bool { return s.SoftRules(c) != s.MachineRules(c) }

// Dislike weighs all that speaks against a pod of the class on the node, and does not rule it out; 0 is nothing.
func (s *State) Dislike(c *Class, n *Node) int {
	dislike := Dislike(c.Shape, n.Machine)
	if !c.Agrees(n) {
		dislike += unagreedWeight
	}
	soft := s.prepare(c).soft
	for i := range soft {
		if rule := &soft[i]; rule.tally != nil {
			dislike += int(rule.weight * rule.against(n))
		}
	}
	return dislike
}

// against counts the pods by which one more on the node would go against a rule about other pods.
func (r *softRule) against(n *Node) int32 {
	count, known := r.on(n)
	switch {
	case r.kind == softAffinity && count == 0 && r.total > 0:
		return 1
	case r.kind == softAffinity:
		return 0
	case r.kind != softSpread:
		return count
	case !known:
		return r.total + 1
	case r.spread.Targets != nil:
		return max(count+1-int32(r.spread.Target(n.Labels[r.topology.key])), 0)
	case r.span.unopened():
		return count
	default:
		return max(count-r.least(r.span.domains), 0)
	}
}

// Dislike weighs what the machine alone has against a pod of the shape: preferences that it does not
// meet, too little memory for the pod's limit, and taints that ask the pod to stay away.
func Dislike(shape *model.Shape, m *model.Machine) int {
	dislike := 0
	for i := range shape.Preferences {
		if p := &shape.Preferences[i]; !pleases(p, m) {
			dislike += int(weightOf(p.Weight))
		}
	}
	if !holdsLimit(shape, m) {
		dislike += softWeight
	}
	for _, taint := range m.Taints {
		if taint.Effect == model.PreferNoSchedule && !tolerates(shape, taint) {
			dislike += softWeight
		}
	}
	return dislike
}
