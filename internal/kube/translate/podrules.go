package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/model"
)

// addPodRules draws domains by standard labels: a beta label or a CSI driver's divides nodes in the
// same way, but a machine gets it only after it boots.
func addPodRules(shape *model.Shape, pod *corev1.Pod) {
	if affinity := pod.Spec.Affinity; affinity != nil {
		if a := affinity.PodAffinity; a != nil {
			shape.Affinity = podRules(pod, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if a := affinity.PodAntiAffinity; a != nil {
			shape.AntiAffinity = podRules(pod, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	for i := range pod.Spec.TopologySpreadConstraints {
		shape.Spreads = append(shape.Spreads, spread(pod, &pod.Spec.TopologySpreadConstraints[i]))
	}
}

func podRules(pod *corev1.Pod, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) []model.PodRule {
	var rules []model.PodRule
	for i := range required {
		rules = append(rules, podRule(pod, &required[i]))
	}
	for i := range preferred {
		rule := podRule(pod, &preferred[i].PodAffinityTerm)
		rule.Soft = true
		rule.Weight = preferred[i].Weight
		rules = append(rules, rule)
	}
	return rules
}

func podRule(pod *corev1.Pod, term *corev1.PodAffinityTerm) model.PodRule {
	selector := model.PodSelector{Labels: Selector(term.LabelSelector)}
	// The API server merges these keys into the selector once, when it creates the pod.
	if !stored(pod) {
		selector.Labels = withOwnLabels(selector.Labels, pod, term.MatchLabelKeys, model.In)
		selector.Labels = withOwnLabels(selector.Labels, pod, term.MismatchLabelKeys, model.NotIn)
	}
	switch {
	case len(term.Namespaces) > 0:
		selector.Namespaces = term.Namespaces
	case term.NamespaceSelector == nil:
		selector.Namespaces = []string{pod.Namespace}
	}
	if term.NamespaceSelector != nil {
		// Not nil even when it is empty, which stored as JSON would read back as no selector.
		selector.NamespaceSelector = new(append(model.Selector{}, Selector(term.NamespaceSelector)...))
	}
	return model.PodRule{Selector: selector, TopologyKey: model.StandardKey(term.TopologyKey)}
}

func spread(pod *corev1.Pod, c *corev1.TopologySpreadConstraint) model.Spread {
	labels := withOwnLabels(Selector(c.LabelSelector), pod, c.MatchLabelKeys, model.In)
	if len(labels) == 0 {
		// The scheduler counts no pods for an empty selector.
		labels = model.Nothing()
	}
	out := model.Spread{
		Selector:        model.PodSelector{Labels: labels, Namespaces: []string{pod.Namespace}},
		TopologyKey:     model.StandardKey(c.TopologyKey),
		MaxSkew:         int(c.MaxSkew),
		IgnoreNodeRules: c.NodeAffinityPolicy != nil && *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore,
		HonorTaints:     c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor,
		Soft:            c.WhenUnsatisfiable == corev1.ScheduleAnyway,
	}
	if c.MinDomains != nil {
		out.MinDomains = int(*c.MinDomains)
	}
	return out
}

// withOwnLabels compares each of the keys that the pod has with the pod's own value.
func withOwnLabels(selector model.Selector, pod *corev1.Pod, keys []string, operator model.Operator) model.Selector {
	for _, key := range keys {
		value, ok := pod.Labels[key]
		own := model.Requirement{Key: key, Operator: operator, Values: []string{value}}
		if ok && !slices.ContainsFunc(selector, func(r model.Requirement) bool {
			return r.Key == key && r.Operator == operator && slices.Equal(r.Values, own.Values)
		}) {
			selector = append(selector, own)
		}
	}
	return selector
}

// Selector translates a label selector. A nil one matches nothing, and an empty one everything.
func Selector(in *metav1.LabelSelector) model.Selector {
	if in == nil {
		return model.Nothing()
	}
	selector := equalTo(in.MatchLabels)
	for _, r := range in.MatchExpressions {
		selector = append(selector, requirement(r.Key, string(r.Operator), r.Values))
	}
	return selector
}
