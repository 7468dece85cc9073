package market

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// A requirement on a label that no machine has by itself lets the pool choose the label's value for each node.
// The pool then offers every machine once with each value, and the planner picks among those as among zones.

// mostOfferings bounds what those values may multiply a pool's offerings to. Values beyond it wait for a later market.
const mostOfferings = 200_000

// machineKey matches the labels that describe a machine, and so are the cloud's to give even if a catalog lacks them.
var machineKey = regexp.MustCompile(`^(kubernetes\.io/(arch|os)|topology\.kubernetes\.io/.*|node\.kubernetes\.io/(instance-type|windows-build)|` +
	`(karpenter\.[^/]+|neap\.dev|topology\.k8s\.aws)/.*)$`)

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

// valuesOf lists the values that the pool offers for one of its own labels. The first is for pods that ask for none.
// Those that work wants come next, so that they are the last to be left out.
func (p *pool) valuesOf(key string, wanted []string) []string {
	own := slices.DeleteFunc(slices.Clone(p.selector), func(r model.Requirement) bool { return r.Key != key })
	allowed := func(values []string) []string {
		seen := map[string]bool{}
		return slices.DeleteFunc(slices.Clone(values), func(value string) bool {
			repeated := seen[value]
			seen[value] = true
			return repeated || !own.Matches(model.Labels{key: value}) || len(validation.IsValidLabelValue(value)) > 0
		})
	}
	var listed []string
	fallbacks := []string{"default", "other", "0"}
	for _, r := range own {
		if r.Operator == model.In {
			listed = append(listed, r.Values...)
		}
		fallbacks = append(fallbacks, nearestValues(r)...)
	}
	first := allowed(slices.Concat(listed, fallbacks))
	return allowed(slices.Concat(first[:min(1, len(first))], wanted, listed))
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

// withChoices returns each offering once for every combination of the values of the pool's own labels.
func (m *Market) withChoices(p *pool, offerings []*model.Offering) []*model.Offering {
	choices := []model.Labels{nil}
	for _, key := range p.own {
		var next []model.Labels
		for _, value := range p.valuesOf(key, m.in.Needs.Wanted[key]) {
			for _, choice := range choices {
				if len(next) == 0 || (len(next)+1)*len(offerings) <= mostOfferings {
					next = append(next, merged(choice, model.Labels{key: value}))
				}
			}
		}
		choices = next
	}
	all := make([]*model.Offering, 0, len(choices)*len(offerings))
	for _, choice := range choices {
		for _, o := range offerings {
			variant := *o
			variant.Chosen = choice
			variant.Labels = merged(o.Labels, choice)
			all = append(all, &variant)
		}
	}
	return all
}

// Wanted has, for each label whose value some pool chooses, the values that a cluster has a use for. The most pressing come first.
type Wanted map[string][]string

func (w Wanted) equal(other Wanted) bool { return maps.EqualFunc(w, other, slices.Equal) }

// wanted returns the values that waiting pods name, and then those that nodes have, as a replacement would need them.
// It is nil if no pool chooses any. Namespaces take turns, so that one which names many values crowds out no other.
func (m *Market) wanted(pending []*model.Pod, nodes []*model.Node) Wanted {
	var wanted Wanted
	for _, p := range m.pools {
		for _, key := range p.own {
			if _, done := wanted[key]; !done {
				wanted = merged(wanted, nil)
				wanted[key] = wantedValues(key, pending, nodes)
			}
		}
	}
	return wanted
}

func wantedValues(key string, pending []*model.Pod, nodes []*model.Node) []string {
	// turns has each value's place in the line of the namespace that names it first.
	turns := map[string]int{}
	lines := map[string]int{}
	seen := map[*model.Shape]bool{}
	for _, pod := range pending {
		if seen[pod.Shape] {
			continue
		}
		seen[pod.Shape] = true
		for _, value := range namedValues(pod.Shape, key) {
			if _, known := turns[value]; !known {
				turns[value] = lines[pod.Shape.Namespace]
				lines[pod.Shape.Namespace]++
			}
		}
	}
	for _, node := range nodes {
		value, labelled := node.Labels[key]
		if _, known := turns[value]; labelled && !known {
			turns[value] = mostOfferings
		}
	}
	return slices.SortedFunc(maps.Keys(turns), func(a, b string) int { return cmp.Or(turns[a]-turns[b], cmp.Compare(a, b)) })
}

func namedValues(shape *model.Shape, key string) []string {
	var terms []model.Selector
	for _, rule := range shape.NodeRules {
		terms = append(terms, rule.Terms...)
	}
	for _, preference := range shape.Preferences {
		terms = append(terms, preference.Selector)
	}
	var values []string
	for _, r := range slices.Concat(terms...) {
		if r.Key == key {
			values = append(values, nearestValues(r)...)
		}
	}
	return values
}
