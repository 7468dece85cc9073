package nomad

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

var operators = map[string]model.Operator{
	"": model.Equal, "=": model.Equal, "==": model.Equal, "is": model.Equal,
	"!=": model.NotEqual, "not": model.NotEqual,
	"<": model.Less, "<=": model.LessOrEqual, ">": model.Greater, ">=": model.GreaterOrEqual,
	api.ConstraintRegex:             model.Regexp,
	api.ConstraintVersion:           model.Version,
	api.ConstraintSemver:            model.Semver,
	api.ConstraintSetContains:       model.SetContains,
	api.ConstraintSetContainsAll:    model.SetContains,
	api.ConstraintSetContainsAny:    model.SetContainsAny,
	api.ConstraintAttributeIsSet:    model.Exists,
	api.ConstraintAttributeIsNotSet: model.DoesNotExist,
}

// mirrored gives the operator that means the same when the two sides change places.
var mirrored = map[model.Operator]model.Operator{
	model.Equal: model.Equal, model.NotEqual: model.NotEqual, model.SetContainsAny: model.SetContainsAny,
	model.Less: model.Greater, model.LessOrEqual: model.GreaterOrEqual,
	model.Greater: model.Less, model.GreaterOrEqual: model.LessOrEqual,
}

func is(key string, operator model.Operator, values ...string) model.Selector {
	return model.Selector{{Key: key, Operator: operator, Values: values}}
}

func require(shape *model.Shape, source string, selector model.Selector) {
	if !slices.ContainsFunc(shape.NodeRules, func(r model.NodeRule) bool {
		return r.Source == source && slices.EqualFunc(r.Terms[0], selector, func(a, b model.Requirement) bool {
			return a.Key == b.Key && a.Operator == b.Operator && a.OtherKey == b.OtherKey && slices.Equal(a.Values, b.Values)
		})
	}) {
		shape.NodeRules = append(shape.NodeRules, model.NodeRule{Source: source, Terms: []model.Selector{selector}})
	}
}

func allHold(rules []model.NodeRule, labels model.Labels) bool {
	return !slices.ContainsFunc(rules, func(rule model.NodeRule) bool {
		return !slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return term.Matches(labels) })
	})
}

func constrain(shape *model.Shape, source string, c *api.Constraint, resolve func(string) (string, bool)) {
	switch selector, ok := selectorOf(c, resolve); {
	case !ok:
		shape.Unmodelled = fmt.Sprintf("the constraint %q %s %s", c.LTarget, c.Operand, c.RTarget)
	case len(selector) > 0:
		require(shape, source, selector)
	}
}

// selectorOf returns false for the one form that has no selector: text held against a pattern
// that the client supplies.
func selectorOf(c *api.Constraint, resolve func(string) (string, bool)) (model.Selector, bool) {
	operator, known := operators[c.Operand]
	left, leftVaries := resolve(c.LTarget)
	right, rightVaries := resolve(c.RTarget)
	unary := operator == model.Exists || operator == model.DoesNotExist
	switch {
	case !known:
		return model.Nothing(), true
	case leftVaries && unary:
		return is(left, operator), true
	case leftVaries && rightVaries:
		return model.Selector{{Key: left, Operator: operator, OtherKey: right}}, true
	case leftVaries:
		return is(left, operator, c.RTarget), true
	case unary || !rightVaries:
		if is("", operator, c.RTarget).Matches(model.Labels{"": c.LTarget}) {
			return nil, true
		}
		return model.Nothing(), true
	case operator == model.SetContains:
		var members []string
		for member := range strings.SplitSeq(c.LTarget, ",") {
			members = append(members, regexp.QuoteMeta(strings.TrimSpace(member)))
		}
		one := `\s*(` + strings.Join(members, "|") + `)\s*`
		return is(right, model.Regexp, "^"+one+"(,"+one+")*$"), true
	default:
		operator, known = mirrored[operator]
		return is(right, operator, c.LTarget), known
	}
}

// addConstraints adds those of a job, a group or a task. The peers are the allocations that a
// distinct_hosts or distinct_property among them counts.
func addConstraints(shape *model.Shape, constraints []*api.Constraint, peers model.Selector) {
	selector := model.PodSelector{Labels: peers, Namespaces: []string{shape.Namespace}}
	for _, c := range present(constraints) {
		switch c.Operand {
		case api.ConstraintDistinctHosts:
			if on, err := strconv.ParseBool(c.RTarget); on || err != nil {
				shape.AntiAffinity = append(shape.AntiAffinity, model.PodRule{Selector: selector, TopologyKey: model.LabelHostname})
			}
		case api.ConstraintDistinctProperty:
			key, varies := labelOf(c.LTarget)
			most, err := strconv.Atoi(cmp.Or(c.RTarget, "1"))
			if !varies || err != nil {
				shape.Unmodelled = fmt.Sprintf("distinct_property %q with the value %q", c.LTarget, c.RTarget)
				continue
			}
			// A machine that has not joined has no unique attributes yet, but it is a host of its own.
			if hasPrefix(key, "node.unique.", "attr.unique.") {
				key = model.LabelHostname
			}
			shape.DomainCaps = append(shape.DomainCaps, model.DomainCap{Selector: selector, TopologyKey: key, Max: most})
		default:
			constrain(shape, "constraint", c, labelOf)
		}
	}
}

func addAffinities(shape *model.Shape, affinities []*api.Affinity) {
	for _, a := range present(affinities) {
		selector, ok := selectorOf(api.NewConstraint(a.LTarget, a.Operand, a.RTarget), labelOf)
		if weight := orElse(a.Weight, 50); ok && weight != 0 && len(selector) > 0 {
			shape.Preferences = append(shape.Preferences, model.Preference{Weight: int32(weight), Selector: selector})
		}
	}
}

// addSpreads adds those of a job and of one of its groups. Nomad applies each to the group by itself.
func addSpreads(shape *model.Shape, spreads []*api.Spread, peers model.Selector, count int) {
	for _, s := range present(spreads) {
		key, varies := labelOf(s.Attribute)
		if !varies {
			continue
		}
		if hasPrefix(key, "node.unique.", "attr.unique.") {
			key = model.LabelHostname
		}
		shape.Spreads = append(shape.Spreads, model.Spread{
			Selector:    model.PodSelector{Labels: peers, Namespaces: []string{shape.Namespace}},
			TopologyKey: key, MaxSkew: 1, Soft: true, Weight: int32(orElse(s.Weight, 50)), Targets: targetsOf(s, count),
		})
	}
}

// targetsOf rounds each share up. As in Nomad, what the targets leave is open to every other value.
func targetsOf(s *api.Spread, count int) map[string]int {
	if len(present(s.SpreadTarget)) == 0 {
		return nil
	}
	share := func(percent int) int { return (percent*count + 99) / 100 }
	targets := map[string]int{}
	left := 100
	for _, target := range present(s.SpreadTarget) {
		targets[target.Value] = share(int(target.Percent))
		left -= int(target.Percent)
	}
	if left > 0 && left < 100 {
		targets["*"] = share(left)
	}
	return targets
}

func addDatacenters(shape *model.Shape, datacenters []string) {
	if len(datacenters) == 0 || slices.Contains(datacenters, "*") {
		return
	}
	if !strings.Contains(strings.Join(datacenters, ""), "*") {
		require(shape, "datacenters", is(LabelDatacenter, model.In, datacenters...))
		return
	}
	patterns := make([]string, len(datacenters))
	for i, glob := range datacenters {
		patterns[i] = strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*")
	}
	require(shape, "datacenters", is(LabelDatacenter, model.Regexp, "^("+strings.Join(patterns, "|")+")$"))
}

// present leaves out the nulls that a job file may hold.
func present[T any](list []*T) []*T {
	if !slices.Contains(list, nil) {
		return list
	}
	return slices.DeleteFunc(slices.Clone(list), func(item *T) bool { return item == nil })
}
