package market

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// A requirement on a label that no machine has by itself lets the pool choose the label's value for each node.
// The pool then offers every machine once for each choice of values that is wanted, and the planner picks among those as among zones.

// machineKey matches the labels that describe a machine, and so are the cloud's to give even if a catalog lacks them.
var machineKey = regexp.MustCompile(`^(kubernetes\.io/(arch|os)|topology\.kubernetes\.io/.*|node\.kubernetes\.io/(instance-type|windows-build)|` +
	`(karpenter\.(sh|k8s\.[a-z]+|azure\.com)|neap\.dev|topology\.k8s\.aws)/.*)$`)

// cloudKey matches those of the managed services, some of which say whether a machine is spot.
var cloudKey = regexp.MustCompile(`^([^/]+\.amazonaws\.com|cloud\.google\.com|kubernetes\.azure\.com)/`)

// DescribesMachine reports whether a label key is one by which a pool chooses among machines.
func DescribesMachine(key string) bool { return machineKey.MatchString(model.StandardKey(key)) }

// MayChoose reports whether a label key is one whose value a pool may choose for each node.
func MayChoose(key string) bool { return !DescribesMachine(key) && !cloudKey.MatchString(key) }

// ownKeys returns, in order, the keys of the labels whose values the pool chooses.
func (p *pool) ownKeys(types []cloud.MachineType) []string {
	var keys []string
	for _, r := range p.selector {
		_, fixed := p.Spec.Labels[r.Key]
		needsValue := !r.Matches(nil)
		if needsValue && !fixed && MayChoose(r.Key) && !HasLabel(types, r.Key) {
			keys = append(keys, r.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// HasLabel reports whether some machine of a catalog has a label.
func HasLabel(types []cloud.MachineType, key string) bool {
	return slices.ContainsFunc(types, func(t cloud.MachineType) bool {
		return t.Labels[key] != "" || slices.ContainsFunc(t.Offerings, func(o cloud.Offering) bool { return o.Labels[key] != "" })
	})
}

// about returns the requirements on one label.
func about(selector model.Selector, key string) model.Selector {
	return slices.DeleteFunc(slices.Clone(selector), func(r model.Requirement) bool { return r.Key != key })
}

func (p *pool) allows(key, value string) bool {
	fails := func(r model.Requirement) bool { return r.Key == key && !r.Matches(model.Labels{key: value}) }
	return !slices.ContainsFunc(p.selector, fails) && len(validation.IsValidLabelValue(value)) == 0
}

// valuesOf lists values that the pool allows for one of its own labels: those that some terms name, and then those that it lists itself.
// A pool that lists none has one to fall back on.
func (p *pool) valuesOf(key string, terms model.Selector) []string {
	var values []string
	add := func(candidates ...string) {
		for _, value := range candidates {
			if p.allows(key, value) && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
	}
	for _, r := range about(slices.Concat(terms, p.selector), key) {
		add(nearestValues(r)...)
	}
	fallbacks := []string{"default", "other", "0"}
	if i := slices.IndexFunc(fallbacks, func(value string) bool { return p.allows(key, value) }); i >= 0 {
		add(fallbacks[i])
	}
	return values
}

// firstChoice is for pods that ask for no value. It is nil if the pool has no labels of its own, or allows one of them no value.
func (p *pool) firstChoice() model.Labels {
	var choice model.Labels
	for _, key := range p.own {
		values := p.valuesOf(key, nil)
		if len(values) == 0 {
			return nil
		}
		choice = merged(choice, model.Labels{key: values[0]})
	}
	return choice
}

// nearestValues returns values that meet a requirement which lists them or bounds them.
func nearestValues(r model.Requirement) []string {
	if r.Operator == model.In {
		return r.Values
	}
	if r.Operator != model.Gt && r.Operator != model.Lt || len(r.Values) != 1 {
		return nil
	}
	bound, _ := strconv.Atoi(r.Values[0]) // Any value will do for a bound that nothing meets.
	if r.Operator == model.Gt {
		return []string{strconv.Itoa(bound + 1)}
	}
	return []string{strconv.Itoa(bound - 1)}
}

// multiplyByChoices offers each of the pool's machines once with its first choice, and once with each that is wanted.
func (m *Market) multiplyByChoices(p *pool) {
	plain := p.offerings
	first := p.firstChoice()
	p.offerings = nil
	if first == nil {
		p.barren = fmt.Errorf("spec.requirements: no value of %s meets them all", strings.Join(p.own, " or "))
		return
	}
	p.perChoice = len(plain)
	wanted := m.in.Needs.Wanted[p.Name]
	// What was wanted of the pool before it changed may not suit it.
	stale := func(choice model.Labels) bool {
		return len(choice) != len(p.own) || slices.ContainsFunc(p.own, func(key string) bool {
			value, has := choice[key]
			return !has || !p.allows(key, value)
		})
	}
	for _, choice := range slices.Concat([]model.Labels{first}, slices.DeleteFunc(slices.Clone(wanted.Choices), stale)) {
		for _, o := range plain {
			variant := *o
			variant.Chosen = choice
			variant.Labels = merged(o.Labels, choice)
			p.offerings = append(p.offerings, &variant)
		}
	}
	if wanted.LeftOut > 0 {
		m.warnings = append(m.warnings, fmt.Sprintf("NodePool %s: too many values of %s are in use for all to be offered at once, so they take turns, and one "+
			"plan may leave some nodes or pods as they are; narrow the pool's requirements to fewer types", p.Name, strings.Join(p.own, " and ")))
	}
}
