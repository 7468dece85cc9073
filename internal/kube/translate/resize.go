package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/model"
)

// Sizes are the requests of a template's containers, by name.
type Sizes map[string]corev1.ResourceList

// SizesOf returns those of a template. A request that is left out is its limit, as on admission.
func SizesOf(template *corev1.PodTemplateSpec) Sizes {
	sizes := Sizes{}
	for _, container := range allContainers(&template.Spec) {
		requests := container.Resources.Requests
		fillIn(&requests, container.Resources.Limits)
		sizes[container.Name] = requests
	}
	return sizes
}

// Resized reports whether the API server has recorded a resize of the pod in place.
func Resized(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "resize" })
}

// shrunk is by how much a pod's successor will ask for more than the pod. A container that asks for more than
// its template is taken to do so again, as what has enlarged it mostly enlarges new pods too.
func shrunk(pod *corev1.Pod, template Sizes, requested model.Resources) model.Resources {
	resizable := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	var successor *corev1.Pod
	for i, container := range allContainers(&pod.Spec) {
		for _, name := range resizable {
			if wanted := template[container.Name][name]; wanted.Cmp(container.Resources.Requests[name]) > 0 {
				if successor == nil {
					successor = pod.DeepCopy()
				}
				resources := &allContainers(&successor.Spec)[i].Resources
				fillIn(&resources.Requests, corev1.ResourceList{name: wanted})
				resources.Requests[name] = wanted
			}
		}
	}
	if successor == nil {
		return nil
	}
	var more model.Resources
	for name, amount := range requests(successor) {
		if amount > requested[name] {
			if more == nil {
				more = model.Resources{}
			}
			more[name] = amount - requested[name]
		}
	}
	return more
}
