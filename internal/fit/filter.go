package fit

import (
	"slices"
	"strconv"

	"github.com/neap/neap/internal/model"
)

// Filter is what a class asks of a machine's labels and taints. Classes that ask the same share one.
type Filter struct {
	shape *model.Shape
	// verdicts caches, for the snapshot's nodes by index, 1 for yes and -1 for no.
	verdicts []int8
	// topologies are those of the labels that the rules read, and bySignature has the verdict on each signature that has been seen.
	// Both are nil for rules that no signature can stand for.
	topologies  []*topology
	bySignature map[signature]bool
	// unbound is the filter without the rules of volumes, and for nodes of any age.
	unbound *Filter
}

// signature is all that a filter reads of a node of the snapshot. Thousands of nodes have few signatures.
type signature struct {
	domains [4]int32
	taints  int32
}

// filters is the filters of a state: one for each different set of node rules and tolerations.
type filters struct {
	byKey map[string]*Filter
	// taintSets numbers the different lists of taints, from 1.
	taintSets  map[string]int32
	topologies topologies
}

func newFilters(topologies topologies) *filters {
	return &filters{byKey: map[string]*Filter{}, taintSets: map[string]int32{}, topologies: topologies}
}

func (set *filters) of(shape *model.Shape) *Filter {
	var buffer [256]byte
	key := strconv.AppendBool(buffer[:0], shape.NewNodesOnly)
	for _, rule := range shape.NodeRules {
		key = strconv.AppendBool(append(key, 'R'), rule.Volume)
		for _, term := range rule.Terms {
			key = appendSelector(key, term)
		}
	}
	for _, t := range shape.Tolerations {
		key = strconv.AppendBool(appendWords(append(key, 'T'), t.Key, t.Value, string(t.Effect)), t.AnyValue)
	}
	if f := set.byKey[string(key)]; f != nil {
		return f
	}
	f := &Filter{shape: shape}
	set.byKey[string(key)] = f
	set.useSignatures(f)
	f.unbound = f
	ofVolume := func(rule model.NodeRule) bool { return rule.Volume }
	if shape.NewNodesOnly || slices.ContainsFunc(shape.NodeRules, ofVolume) {
		f.unbound = set.of(&model.Shape{NodeRules: slices.DeleteFunc(slices.Clone(shape.NodeRules), ofVolume), Tolerations: shape.Tolerations})
	}
	return f
}

// useSignatures has a filter judge nodes by their signature, if its rules read a few labels and nothing else.
func (set *filters) useSignatures(f *Filter) {
	var topologies []*topology
	for _, rule := range f.shape.NodeRules {
		for _, r := range slices.Concat(rule.Terms...) {
			if r.OtherKey != "" || r.Key == OwningPool || PerNode(r.Key) {
				return
			}
			if t := set.topologies.of(r.Key); !slices.Contains(topologies, t) {
				topologies = append(topologies, t)
			}
		}
	}
	if len(topologies) <= len(signature{}.domains) {
		f.topologies = topologies
		f.bySignature = map[signature]bool{}
	}
}

// taintSet numbers the different lists of taints.
func (set *filters) taintSet(taints []model.Taint) int32 {
	if len(taints) == 0 {
		return 0
	}
	var buffer [256]byte
	key := buffer[:0]
	for _, t := range taints {
		key = appendWords(key, t.Key, t.Value, string(t.Effect))
	}
	if set.taintSets[string(key)] == 0 {
		set.taintSets[string(key)] = int32(len(set.taintSets)) + 1
	}
	return set.taintSets[string(key)]
}

// appendWords and appendSelector spell values so that different ones never read the same.
func appendWords(key []byte, words ...string) []byte {
	for _, word := range words {
		key = append(append(strconv.AppendInt(key, int64(len(word)), 10), ':'), word...)
	}
	return append(key, ';')
}

func appendSelector(key []byte, selector model.Selector) []byte {
	key = append(key, '(')
	for _, r := range selector {
		key = appendWords(appendWords(key, r.Key, string(r.Operator), r.OtherKey), r.Values...)
	}
	return append(key, ')')
}

// Admits reports whether the machine's labels and taints allow the filter's pods.
func (f *Filter) Admits(m *model.Machine) bool {
	return BrokenRule(f.shape, m) == nil && Untolerated(f.shape, m) == nil
}

// AdmitsNode is Admits, and heeds a cordon and Shape.NewNodesOnly too.
func (f *Filter) AdmitsNode(n *Node) bool {
	if n.Source == nil {
		return f.Admits(n.Machine)
	}
	if n.Index >= len(f.verdicts) {
		f.verdicts = append(f.verdicts, make([]int8, n.Index+1-len(f.verdicts))...)
	}
	if f.verdicts[n.Index] == 0 {
		f.verdicts[n.Index] = -1
		if f.admitsSignature(n) && !cordonedFor(f.shape, n) && !triedInVain(f.shape, n) {
			f.verdicts[n.Index] = 1
		}
	}
	return f.verdicts[n.Index] > 0
}

func (f *Filter) admitsSignature(n *Node) bool {
	if f.bySignature == nil {
		return f.Admits(n.Machine)
	}
	l := signature{taints: n.taints}
	for i, t := range f.topologies {
		l.domains[i] = t.domain(n)
	}
	admits, known := f.bySignature[l]
	if !known {
		admits = f.Admits(n.Machine)
		f.bySignature[l] = admits
	}
	return admits
}

// BrokenRule returns the first of the shape's node rules that is not sure to hold on the machine, or nil.
func BrokenRule(shape *model.Shape, m *model.Machine) *model.NodeRule {
	for i := range shape.NodeRules {
		if !holds(&shape.NodeRules[i], m, false) {
			return &shape.NodeRules[i]
		}
	}
	return nil
}

// Untolerated returns the first of the machine's taints that keeps the shape off it, or nil.
func Untolerated(shape *model.Shape, m *model.Machine) *model.Taint {
	for i, taint := range m.Taints {
		if taint.Effect != model.PreferNoSchedule && !tolerates(shape, taint) {
			return &m.Taints[i]
		}
	}
	return nil
}

func tolerates(shape *model.Shape, taint model.Taint) bool {
	return slices.ContainsFunc(shape.Tolerations, func(t model.Toleration) bool { return t.Tolerates(taint) })
}

var cordon = model.Taint{Key: model.TaintUnschedulable, Effect: model.NoSchedule}

func cordonedFor(shape *model.Shape, n *Node) bool {
	return n.Source != nil && n.Source.Cordoned && !tolerates(shape, cordon)
}

// triedInVain reports whether the scheduler has had the chance to put such a pod on the node, and has not.
func triedInVain(shape *model.Shape, n *Node) bool {
	return shape.NewNodesOnly && n.Source != nil && n.Source.State != model.Upcoming
}

// holds evaluates a rule, taking doubt as the answer of a requirement on a value that is not known yet.
func holds(rule *model.NodeRule, m *model.Machine, doubt bool) bool {
	return slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return selects(term, m, doubt) })
}

func selects(term model.Selector, m *model.Machine, doubt bool) bool {
	for _, r := range term {
		var met bool
		switch {
		case slices.Contains(m.Uncertain, r.Key):
			met = r.Operator == model.Exists || doubt && r.Operator != model.DoesNotExist
		case r.OtherKey != "" && slices.Contains(m.Uncertain, r.OtherKey):
			met = doubt
		case r.Key == OwningPool:
			met = slices.Contains(r.Values, m.Pool)
		case unnamed(m, r.Key):
			met = r.Matches(namesToCome)
		default:
			met = r.Matches(m.Labels)
		}
		if !met {
			return false
		}
	}
	return true
}

// OwningPool is a key for an In requirement on Machine.Pool, which no label need repeat.
const OwningPool = "owning pool"

// namesToCome stand for the names of a machine that has not joined: present, and equal to no other.
var namesToCome = model.Labels{model.LabelHostname: "\x00", model.LabelNodeName: "\x00"}

// PerNode reports whether every new machine has a value of its own for the label key.
func PerNode(key string) bool { return key == model.LabelHostname || key == model.LabelNodeName }

func unnamed(m *model.Machine, key string) bool {
	return PerNode(key) && m.Labels[key] == "" && m.Labels[model.LabelNodeName] == ""
}
