package translate

import (
	"maps"
	"slices"
	"strings"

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
				term[i].Key = standardKey(term[i].Key)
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

// standardKey returns the well-known label that a deprecated label, or a CSI driver's own, repeats.
func standardKey(key string) string {
	switch key {
	case "beta.kubernetes.io/arch":
		return model.LabelArch
	case "beta.kubernetes.io/os":
		return model.LabelOS
	case corev1.LabelInstanceType:
		return model.LabelInstanceType
	case corev1.LabelFailureDomainBetaZone, "topology.gke.io/zone":
		return model.LabelZone
	case corev1.LabelFailureDomainBetaRegion:
		return model.LabelRegion
	}
	if domain, name, _ := strings.Cut(key, "/"); strings.Contains(domain, "csi") {
		switch name {
		case "zone":
			return model.LabelZone
		case "region":
			return model.LabelRegion
		}
	}
	return key
}

var (
	inPool    = model.Requirement{Key: model.LabelPool, Operator: model.Exists}
	notInPool = model.Requirement{Key: model.LabelPool, Operator: model.DoesNotExist}
)

// withAliases widens a term for labels that a machine gets only after it boots, from the kubelet
// or a CSI driver. A pool's machine is judged by the well-known labels that those will repeat;
// any other node is judged by what it has, exactly as the scheduler does.
func withAliases(term model.Selector) []model.Selector {
	var alias model.Selector
	negated := false
	for i, r := range term {
		if key := standardKey(r.Key); key != r.Key {
			if alias == nil {
				alias = append(slices.Clone(term), inPool)
			}
			alias[i].Key = key
			negated = negated || r.Operator == model.NotIn || r.Operator == model.DoesNotExist
		}
	}
	switch {
	case alias == nil:
		return []model.Selector{term}
	case negated:
		// The term as written would hold on any machine that lacks the label yet.
		return []model.Selector{alias, append(term, notInPool)}
	default:
		return []model.Selector{alias, term}
	}
}
