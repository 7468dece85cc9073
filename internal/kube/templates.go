package kube

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/neap/neap/internal/kube/translate"
)

// A pod that was resized in place has a successor of another size, which only its owner's template tells.

// owner is the controller of a pod.
type owner struct {
	kind string
	types.NamespacedName
}

func ownerOf(pod *corev1.Pod) owner {
	reference := metav1.GetControllerOfNoCopy(pod)
	if reference == nil {
		return owner{}
	}
	return owner{reference.Kind, types.NamespacedName{Namespace: pod.Namespace, Name: reference.Name}}
}

func (m *mirror) setReplicaSet(key types.NamespacedName, set *appsv1.ReplicaSet) {
	var sizes translate.Sizes
	// Most are old revisions, with no pods.
	if set != nil && (set.Spec.Replicas == nil || *set.Spec.Replicas > 0) {
		sizes = translate.SizesOf(&set.Spec.Template)
	}
	m.setTemplate(owner{"ReplicaSet", key}, sizes)
}

func (m *mirror) setStatefulSet(key types.NamespacedName, set *appsv1.StatefulSet) {
	var sizes translate.Sizes
	if set != nil {
		sizes = translate.SizesOf(&set.Spec.Template)
	}
	m.setTemplate(owner{"StatefulSet", key}, sizes)
}

func (m *mirror) setTemplate(of owner, sizes translate.Sizes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if reflect.DeepEqual(m.templates[of], sizes) {
		return
	}
	delete(m.templates, of)
	if sizes != nil {
		m.templates[of] = sizes
	}
	if len(m.resized) > 0 {
		m.touch().owners[of] = true
	}
}

// sizesFor returns those of the template of a pod that was resized, and nil for any other.
func (m *mirror) sizesFor(pod *corev1.Pod) translate.Sizes {
	if m.resized[keyOf(pod)] == nil {
		return nil
	}
	return m.templates[ownerOf(pod)]
}

// resize translates again the resized pods whose templates have changed.
func (m *mirror) resize() {
	if len(m.outdated.owners) == 0 {
		return
	}
	for key, pod := range m.resized {
		if m.outdated.owners[ownerOf(pod)] {
			m.replacePod(key, m.recordOf(pod))
		}
	}
}
