package fit

import (
	"cmp"
	"fmt"
	"math/bits"
	"strings"

	"github.com/neap/neap/internal/model"
)

// SoftSet is a set of one class's soft rules. Bit 0 is the lightest rule, so of two sets the larger
// number keeps the heavier one.
type SoftSet uint64

// mostSoftRules is how many of a class's soft rules, the heaviest, a search can enforce.
const mostSoftRules = 64

// Each lists the rules of the set one by one, heaviest first.
func (set SoftSet) Each() []SoftSet {
	var each []SoftSet
	for set != 0 {
		heaviest := SoftSet(1) << (bits.Len64(uint64(set)) - 1)
		each = append(each, heaviest)
		set &^= heaviest
	}
	return each
}

// Lightest returns the set's lightest rule.
func (set SoftSet) Lightest() SoftSet { return set & -set }

func (set SoftSet) has(i int) bool { return set>>i&1 == 1 }

// softKind is a kind of soft rule. Of two rules with one weight, the earlier kind gives way first.
type softKind uint8

const (
	softAffinity softKind = iota
	// softRepelled is another pod's preferred anti-affinity.
	softRepelled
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
	// shape is set on the rules about the machine.
	shape *model.Shape
}

func weightOf(weight int32) int32 { return cmp.Or(max(weight, -weight), softWeight) }

// SoftRules are the soft rules of a class, lightest first, each at its place in a SoftSet.
type SoftRules []softRule

// SoftRules returns the class's soft rules.
func (c *Class) SoftRules() SoftRules { return c.compiled().soft }

// All returns the set of them all.
func (rules SoftRules) All() SoftSet { return 1<<len(rules) - 1 }

// OnMachine returns those that are about the machine alone.
func (rules SoftRules) OnMachine() (set SoftSet) {
	for i := range rules {
		if rules[i].tally == nil {
			set |= 1 << i
		}
	}
	return set
}

// AboutPods reports whether any is about other pods.
func (rules SoftRules) AboutPods() bool { return rules.All() != rules.OnMachine() }

// Spreads returns the soft spreads.
func (rules SoftRules) Spreads() (set SoftSet) {
	for i := range rules {
		if rules[i].kind == softSpread {
			set |= 1 << i
		}
	}
	return set
}

// Weight returns the weight of the one rule in a set.
func (rules SoftRules) Weight(rule SoftSet) int32 {
	return rules[bits.TrailingZeros64(uint64(rule))].weight
}

// MetBy reports whether a machine meets those rules of a set that are about the machine alone.
func (rules SoftRules) MetBy(set SoftSet, m *model.Machine) bool {
	for i := range rules {
		if rule := &rules[i]; set.has(i) && rule.tally == nil && !rule.metBy(m) {
			return false
		}
	}
	return true
}

// Enforced returns the soft rules that a check of the class treats as hard.
func (c *Class) Enforced() SoftSet { return c.enforced }

// Enforce has checks treat some of the class's soft rules as hard, until it is called again. A trial
// does not undo it. It does nothing to a class that MovesByChoice.
func (c *Class) Enforce(set SoftSet) {
	if !c.MovesByChoice() {
		c.enforced = set
	}
}

func (r *softRule) metBy(m *model.Machine) bool {
	if r.kind == memoryLimit {
		return holdsLimit(r.shape, m)
	}
	return meetsPreference(r.preference, m)
}

func holdsLimit(shape *model.Shape, m *model.Machine) bool {
	return shape.MemoryLimit == 0 || shape.MemoryLimit <= m.Allocatable[model.Memory]
}

// meetsPreference takes a negative weight, which Nomad allows, as a preference against.
func meetsPreference(p *model.Preference, m *model.Machine) bool {
	return selects(p.Selector, m, p.Weight < 0) != (p.Weight < 0)
}

// keptOn reports whether a pod on the node is within the rule. counted says that the tallies have it there already.
func (r *softRule) keptOn(n *Node, counted bool) bool {
	if r.tally == nil {
		return r.metBy(n.Machine)
	}
	others, known := r.on(n)
	total := r.total
	if counted && known && (r.scope == nil || r.scope.covers(n)) {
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
		return known && (over <= 0 || over <= spread{tally: r.tally}.floor())
	default:
		return others == 0
	}
}

// KeptSoftRules returns the soft rules that a pod keeps where it is.
func (r *Resident) KeptSoftRules() (set SoftSet) {
	soft := r.Class.SoftRules()
	for i := range soft {
		if soft[i].keptOn(r.Node, true) {
			set |= 1 << i
		}
	}
	return set
}

// RelaxedSoftRules describes the soft rules of its own that a pod goes against where it is, lightest first.
func (r *Resident) RelaxedSoftRules() []string {
	var names []string
	soft := r.Class.SoftRules()
	for i := range soft {
		if rule := &soft[i]; rule.kind != softRepelled && !rule.keptOn(r.Node, true) {
			names = append(names, rule.describe())
		}
	}
	return names
}

func (r *softRule) describe() string {
	switch r.kind {
	case memoryLimit:
		return describeLimit(r.shape)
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
