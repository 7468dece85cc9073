package translate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/model"
)

func addNodeRules(shape *model.Shape, spec *corev1.PodSpec) {
	if len(spec.NodeSelector) > 0 {
		shape.NodeRules = append(shape.NodeRules, model.NodeRule{Source: "node selector", Terms: withAliases(equalTo(spec.NodeSelector))})
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return
	}
	affinity := spec.Affinity.NodeAffinity
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		shape.NodeRules = append(shape.NodeRules, model.NodeRule{Source: "node affinity", Terms: nodeTerms(required)})
	}
	for _, preferred := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		if term := nodeTerm(preferred.Preference); len(term) > 0 && preferred.Weight != 0 {
			// A machine gets an older label only after it boots, and the well-known one says the same.
			for i := range term {
				term[i].Key = model.StandardKey(term[i].Key)
			}
			shape.Preferences = append(shape.Preferences, model.Preference{Weight: preferred.Weight, Selector: term})
		}
	}
}

func equalTo(labels map[string]string) model.Selector {
	var selector model.Selector
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		selector = append(selector, model.Requirement{Key: key, Operator: model.In, Values: []string{labels[key]}})
	}
	return selector
}

func nodeTerms(selector *corev1.NodeSelector) []model.Selector {
	terms := []model.Selector{}
	for _, in := range selector.NodeSelectorTerms {
		// To Kubernetes an empty term matches no node, where an empty Selector matches all.
		if term := nodeTerm(in); len(term) > 0 {
			terms = append(terms, withAliases(term)...)
		}
	}
	return terms
}

func nodeTerm(in corev1.NodeSelectorTerm) model.Selector {
	var term model.Selector
	for _, r := range in.MatchExpressions {
		term = append(term, requirement(r.Key, string(r.Operator), r.Values))
	}
	for _, r := range in.MatchFields {
		if r.Key != metav1.ObjectNameField {
			return nil
		}
		term = append(term, requirement(model.LabelNodeName, string(r.Operator), r.Values))
	}
	return term
}

func requirement(key, operator string, values []string) model.Requirement {
	if len(values) == 0 {
		values = nil
	}
	return model.Requirement{Key: key, Operator: model.Operator(operator), Values: values}
}
