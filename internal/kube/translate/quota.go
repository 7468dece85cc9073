package translate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
)

// Quotas is what ResourceQuotas have left, by namespace. It admits pods as the API server does, and counts them.
type Quotas map[string][]*allowance

// allowance is what one quota has left.
type allowance struct {
	quota *corev1.ResourceQuota
	left  map[corev1.ResourceName]int64
}

// NewQuotas starts from the use that each quota's status reports.
func NewQuotas(quotas []*corev1.ResourceQuota) Quotas {
	q := Quotas{}
	for _, quota := range slices.SortedFunc(slices.Values(quotas), func(a, b *corev1.ResourceQuota) int { return cmp.Compare(a.Name, b.Name) }) {
		a := &allowance{quota: quota, left: map[corev1.ResourceName]int64{}}
		for name, hard := range quota.Spec.Hard {
			_, resource := meaningOf(name)
			a.left[name] = amount(resource, hard) - amount(resource, quota.Status.Used[name])
		}
		q[quota.Namespace] = append(q[quota.Namespace], a)
	}
	return q
}

// Count charges a pod that exists to the quotas that do not report their use, as those in a file do not.
func (q Quotas) Count(pod *corev1.Pod) {
	for _, a := range q.over(pod) {
		if len(a.quota.Status.Used) == 0 && !finished(pod) {
			a.charge(pod, 1)
		}
	}
}

// Take charges as many of count new pods as the quotas admit. If that is not all, it says why. The pod must have been through Admit.
func (q Quotas) Take(pod *corev1.Pod, count int) (refusal string) {
	allowances := q.over(pod)
	admitted := int64(count)
	for _, a := range allowances {
		for _, name := range slices.Sorted(maps.Keys(a.left)) {
			need := usage(pod, name)
			switch {
			case admitted > 0 && leavesOut(pod, name):
				admitted = 0
				refusal = fmt.Sprintf("ResourceQuota %s needs every container to set %s", a.quota.Name, name)
			case need > 0 && max(a.left[name], 0)/need < admitted:
				admitted = max(a.left[name], 0) / need
				refusal = fmt.Sprintf("ResourceQuota %s has too little %s left", a.quota.Name, name)
			}
		}
	}
	for _, a := range allowances {
		a.charge(pod, admitted)
	}
	return refusal
}

func (q Quotas) over(pod *corev1.Pod) []*allowance {
	return slices.DeleteFunc(slices.Clone(q[pod.Namespace]), func(a *allowance) bool { return !inScope(pod, &a.quota.Spec) })
}

func (a *allowance) charge(pod *corev1.Pod, count int64) {
	for name := range a.left {
		a.left[name] = max(a.left[name]-count*usage(pod, name), 0)
	}
}

// meaningOf splits an entry of a quota, such as limits.cpu, into whether it is about limits, and the resource.
func meaningOf(name corev1.ResourceName) (limits bool, resource corev1.ResourceName) {
	rest, limits := strings.CutPrefix(string(name), "limits.")
	return limits, corev1.ResourceName(strings.TrimPrefix(rest, corev1.DefaultResourceRequestsPrefix))
}

// usage is 0 for an entry that is not about pods. A quota on an extended resource holds only as requests.NAME.
func usage(pod *corev1.Pod, name corev1.ResourceName) int64 {
	limits, resource := meaningOf(name)
	standard := resource == corev1.ResourceCPU || resource == corev1.ResourceMemory || resource == corev1.ResourceEphemeralStorage
	switch {
	case name == corev1.ResourcePods, name == "count/pods":
		return 1
	case limits && standard:
		return amount(resource, podresource.PodLimits(pod, podresource.PodResourcesOptions{})[resource])
	case !limits && (name != resource || !strings.Contains(string(name), "/")):
		return amount(resource, podresource.PodRequests(pod, podresource.PodResourcesOptions{})[resource])
	default:
		return 0
	}
}

// leavesOut reports whether a container lacks what a quota on CPU or memory obliges it to state.
func leavesOut(pod *corev1.Pod, name corev1.ResourceName) bool {
	limits, resource := meaningOf(name)
	if resource != corev1.ResourceCPU && resource != corev1.ResourceMemory || podresource.IsPodLevelResourcesSet(pod) {
		return false
	}
	return slices.ContainsFunc(allContainers(&pod.Spec), func(container *corev1.Container) bool {
		list := container.Resources.Requests
		if limits {
			list = container.Resources.Limits
		}
		_, stated := list[resource]
		return !stated
	})
}

func inScope(pod *corev1.Pod, spec *corev1.ResourceQuotaSpec) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, scope := range spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if spec.ScopeSelector != nil {
		scopes = append(scopes, spec.ScopeSelector.MatchExpressions...)
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !matchesScope(pod, scope) })
}

func matchesScope(pod *corev1.Pod, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return bestEffort(pod)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !bestEffort(pod)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return crossesNamespaces(pod.Spec.Affinity)
	case corev1.ResourceQuotaScopePriorityClass:
		class := pod.Spec.PriorityClassName
		switch scope.Operator {
		case corev1.ScopeSelectorOpIn:
			return slices.Contains(scope.Values, class)
		case corev1.ScopeSelectorOpNotIn:
			return !slices.Contains(scope.Values, class)
		default:
			return (class != "") == (scope.Operator == corev1.ScopeSelectorOpExists)
		}
	default:
		return false
	}
}

func bestEffort(pod *corev1.Pod) bool {
	options := podresource.PodResourcesOptions{ExcludeOverhead: true}
	return !slices.ContainsFunc([]corev1.ResourceList{podresource.PodRequests(pod, options), podresource.PodLimits(pod, options)},
		func(list corev1.ResourceList) bool { return !list.Cpu().IsZero() || !list.Memory().IsZero() })
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	drawn := cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{})
	kept := cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	terms := slices.Concat(drawn.RequiredDuringSchedulingIgnoredDuringExecution, kept.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, soft := range slices.Concat(drawn.PreferredDuringSchedulingIgnoredDuringExecution, kept.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, soft.PodAffinityTerm)
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}
