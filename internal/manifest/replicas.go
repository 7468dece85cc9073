package manifest

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// replicas has the first stored pod of each controller. Small maps and rules take most of a pod's memory,
// so its later replicas share those that are equal. Nothing changes them in a stored pod.
type replicas map[types.UID]*corev1.Pod

func (r replicas) share(pod *corev1.Pod) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || pod.UID == "" {
		return
	}
	first := r[owner.UID]
	if first == nil {
		r[owner.UID] = pod
		return
	}
	shareIfEqual(&pod.Labels, first.Labels)
	shareIfEqual(&pod.Spec.NodeSelector, first.Spec.NodeSelector)
	shareIfDeeplyEqual(&pod.Spec.Affinity, first.Spec.Affinity)
	shareIfDeeplyEqual(&pod.Spec.TopologySpreadConstraints, first.Spec.TopologySpreadConstraints)
	shareIfDeeplyEqual(&pod.Spec.Tolerations, first.Spec.Tolerations)
	for i := range min(len(pod.Spec.Containers), len(first.Spec.Containers)) {
		own := &pod.Spec.Containers[i].Resources
		earlier := &first.Spec.Containers[i].Resources
		shareIfEqual(&own.Requests, earlier.Requests)
		shareIfEqual(&own.Limits, earlier.Limits)
	}
}

func shareIfEqual[M ~map[K]V, K, V comparable](own *M, earlier M) {
	if maps.Equal(*own, earlier) {
		*own = earlier
	}
}

func shareIfDeeplyEqual[T any](own *T, earlier T) {
	if reflect.DeepEqual(own, &earlier) {
		*own = earlier
	}
}
