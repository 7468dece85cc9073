package translate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/neap/neap/internal/model"
)

// FromTemplate returns the pod that a controller of that kind would ask for, not yet admitted.
// It is bound to no node: one that the template names becomes a rule.
func FromTemplate(kind string, owner metav1.Object, template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       owner.GetNamespace(),
			Labels:          template.Labels,
			Annotations:     template.Annotations,
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}},
		},
		Spec: template.Spec,
	}
	if node := pod.Spec.NodeName; node != "" {
		pod.Spec.NodeName = ""
		pod.Spec.NodeSelector = map[string]string{model.LabelNodeName: node}
		fillIn(&pod.Spec.NodeSelector, template.Spec.NodeSelector)
	}
	return pod
}

// Admit returns the pod as the API server would store it: with requests taken from limits and
// LimitRanges, and with what its PriorityClass and RuntimeClass add. A pod that has a UID has
// been admitted already, and is returned as it is.
func (t *Translator) Admit(pod *corev1.Pod) *corev1.Pod {
	if stored(pod) {
		return pod
	}
	pod = editable(pod)
	containers := allContainers(&pod.Spec)
	for _, container := range containers {
		fillIn(&container.Resources.Requests, container.Resources.Limits)
		for i := range container.Ports {
			if port := &container.Ports[i]; pod.Spec.HostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
		}
	}
	if level := pod.Spec.Resources; level != nil && len(level.Limits) > 0 {
		// The containers' requests come before the pod's own limits, except for huge pages.
		sum := podresource.AggregateContainerRequests(pod, podresource.PodResourcesOptions{})
		maps.DeleteFunc(sum, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return name != corev1.ResourceCPU && name != corev1.ResourceMemory
		})
		fillIn(&level.Requests, sum)
		fillIn(&level.Requests, level.Limits)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	defaults := t.defaults(pod.Namespace)
	for _, container := range containers {
		fillIn(&container.Resources.Requests, defaults.Requests)
		fillIn(&container.Resources.Limits, defaults.Limits)
	}
	t.applyRuntimeClass(&pod.Spec)
	if pod.Spec.PriorityClassName == "" {
		pod.Spec.PriorityClassName = t.defaultPriorityClass()
	}
	priority, policy := t.priority(pod.Spec.PriorityClassName)
	pod.Spec.Priority = cmp.Or(pod.Spec.Priority, &priority)
	pod.Spec.PreemptionPolicy = cmp.Or(pod.Spec.PreemptionPolicy, policy)
	return pod
}

// editable copies the parts of a pod that admission changes in place. A deep copy would take most of the time of a plan from files.
func editable(original *corev1.Pod) *corev1.Pod {
	pod := *original
	spec := &pod.Spec
	spec.InitContainers = slices.Clone(spec.InitContainers)
	spec.Containers = slices.Clone(spec.Containers)
	if spec.HostNetwork {
		for _, container := range allContainers(spec) {
			container.Ports = slices.Clone(container.Ports)
		}
	}
	spec.Resources = spec.Resources.DeepCopy()
	spec.Tolerations = slices.Clip(spec.Tolerations)
	return &pod
}

func allContainers(spec *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// fillIn replaces a map that lacks some of the entries by one that has them. The old map may be shared, and is not changed.
func fillIn[M ~map[K]V, K comparable, V any](into *M, from M) {
	for key := range from {
		if _, ok := (*into)[key]; !ok {
			filled := maps.Clone(from)
			maps.Copy(filled, *into)
			*into = filled
			return
		}
	}
}

func (t *Translator) defaults(namespace string) corev1.ResourceRequirements {
	var defaults corev1.ResourceRequirements
	ranges := t.limitRanges[namespace]
	for _, name := range slices.Sorted(maps.Keys(ranges)) {
		for _, item := range ranges[name].Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				// In this order the API server fills in a LimitRange's own missing defaults.
				for _, source := range []corev1.ResourceList{item.DefaultRequest, item.Default, item.Max, item.Min} {
					fillIn(&defaults.Requests, source)
				}
				fillIn(&defaults.Limits, item.Default)
				fillIn(&defaults.Limits, item.Max)
			}
		}
	}
	return defaults
}

func (t *Translator) applyRuntimeClass(spec *corev1.PodSpec) {
	if spec.RuntimeClassName == nil {
		return
	}
	class := t.runtimeClasses[""][*spec.RuntimeClassName]
	if class == nil {
		return
	}
	if class.Overhead != nil {
		fillIn(&spec.Overhead, class.Overhead.PodFixed)
	}
	if class.Scheduling != nil {
		fillIn(&spec.NodeSelector, class.Scheduling.NodeSelector)
		spec.Tolerations = append(spec.Tolerations, class.Scheduling.Tolerations...)
	}
}

// priority returns what a pod gets from the class that it names.
func (t *Translator) priority(className string) (int32, *corev1.PreemptionPolicy) {
	switch className {
	case "system-cluster-critical":
		return 2_000_000_000, nil
	case "system-node-critical":
		return 2_000_001_000, nil
	}
	if class := t.priorityClasses[""][className]; class != nil {
		return class.Value, class.PreemptionPolicy
	}
	return 0, nil
}

// defaultPriorityClass names the class of a pod that names none, if there is one. Of several, the lowest counts.
func (t *Translator) defaultPriorityClass() string {
	var lowest *schedulingv1.PriorityClass
	for _, class := range t.priorityClasses[""] {
		if class.GlobalDefault && (lowest == nil || cmp.Or(cmp.Compare(class.Value, lowest.Value), cmp.Compare(class.Name, lowest.Name)) < 0) {
			lowest = class
		}
	}
	if lowest == nil {
		return ""
	}
	return lowest.Name
}
