package model

import (
	"slices"
	"strconv"
	"strings"
)

// Operator relates a label to the values of a Requirement.
type Operator string

// The operators of label selectors. Those of attribute constraints are in constraint.go.
const (
	In           Operator = "In"
	NotIn        Operator = "NotIn"
	Exists       Operator = "Exists"
	DoesNotExist Operator = "DoesNotExist"
	Gt           Operator = "Gt"
	Lt           Operator = "Lt"
)

// Requirement is one condition on labels.
type Requirement struct {
	Key      string   `json:"key"`
	Operator Operator `json:"operator"`
	Values   []string `json:"values,omitempty"`
	// OtherKey, if set, names a second label whose value takes the place of Values.
	OtherKey string `json:"otherKey,omitempty"`
}

// String spells the requirement for people.
func (r Requirement) String() string {
	return strings.TrimSpace(r.Key + " " + string(r.Operator) + " " + strings.Join(r.Values, ",") + r.OtherKey)
}

// Matches reports whether the labels meet the requirement.
func (r Requirement) Matches(labels Labels) bool {
	value, present := labels[r.Key]
	switch r.Operator {
	case In:
		return present && slices.Contains(r.Values, value)
	case NotIn:
		return !present || !slices.Contains(r.Values, value)
	case Exists:
		return present
	case DoesNotExist:
		return !present
	case Gt, Lt:
		if len(r.Values) != 1 {
			return false
		}
		have, errHave := strconv.ParseInt(value, 10, 64)
		want, errWant := strconv.ParseInt(r.Values[0], 10, 64)
		return errHave == nil && errWant == nil && have != want && (have > want) == (r.Operator == Gt)
	default:
		return r.matchesConstraint(labels)
	}
}

// Selector holds when all its requirements do. An empty one matches everything.
type Selector []Requirement

// Matches reports whether the labels meet every requirement.
func (s Selector) Matches(labels Labels) bool {
	for _, r := range s {
		if !r.Matches(labels) {
			return false
		}
	}
	return true
}

// Nothing returns a selector that no labels match.
func Nothing() Selector { return Selector{{Operator: In}} }

// NodeRule holds on a machine when any of its terms does. With no terms it holds nowhere.
type NodeRule struct {
	// Source says where the rule comes from, for explanations: "node selector", "volume data-0".
	Source string     `json:"source"`
	Terms  []Selector `json:"terms"`
	// Volume marks a rule that comes from storage. A Spread never honours those when it counts domains.
	Volume bool `json:"volume,omitempty"`
}

// PodSelector picks pods by their labels, in the listed namespaces and in those whose own labels
// match NamespaceSelector.
type PodSelector struct {
	Labels            Selector  `json:"labels,omitempty"`
	Namespaces        []string  `json:"namespaces,omitempty"`
	NamespaceSelector *Selector `json:"namespaceSelector,omitempty"`
}

// Matches reports whether pods of the shape are selected, given the labels of their namespace.
func (s PodSelector) Matches(shape *Shape, namespace Labels) bool {
	inScope := slices.Contains(s.Namespaces, shape.Namespace) ||
		s.NamespaceSelector != nil && s.NamespaceSelector.Matches(namespace)
	return inScope && s.Labels.Matches(shape.Labels)
}
