// Package translate turns Kubernetes objects into the planner's model, one object at a time, as
// kube-scheduler 1.34 reads them. The live view and the file reader share it.
package translate

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Translator remembers the objects that pods and nodes refer to, and the shapes that it has made.
// It is safe for concurrent use, and never modifies an object that it is given.
type Translator struct {
	// Compile, if set before first use, has devices and their claims modelled.
	Compile Compiler

	mu              sync.Mutex
	claims          index[corev1.PersistentVolumeClaim]
	volumes         index[corev1.PersistentVolume]
	freeVolumes     index[corev1.PersistentVolume]
	storageClasses  index[storagev1.StorageClass]
	csiNodes        index[storagev1.CSINode]
	limitRanges     index[corev1.LimitRange]
	priorityClasses index[schedulingv1.PriorityClass]
	runtimeClasses  index[nodev1.RuntimeClass]
	podTemplates    index[corev1.PodTemplate]
	podGroups       map[GroupRef]*PodGroup
	devices         deviceIndex
	shapes          shapeSet
}

// New returns a Translator that knows no objects.
func New() *Translator {
	return &Translator{podGroups: map[GroupRef]*PodGroup{}, devices: newDeviceIndex()}
}

// Put remembers an object that others refer to, and reports whether it is of such a kind:
//
//   - Pod reads PersistentVolumeClaims, PersistentVolumes, StorageClasses and PodGroups.
//   - Node reads CSINodes, ResourceSlices and DeviceTaintRules.
//   - Both read DeviceClasses, ResourceClaims and ResourceClaimTemplates.
//   - Admit, Daemon and Request read LimitRanges, PriorityClasses and RuntimeClasses too.
//   - Request reads PodTemplates.
//
// What was translated before is not changed: the caller translates it again.
func (t *Translator) Put(object metav1.Object) bool { return t.set(object, true) }

// Delete forgets an object that was given to Put.
func (t *Translator) Delete(object metav1.Object) { t.set(object, false) }

func (t *Translator) set(object metav1.Object, present bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		t.claims.set(key, o, present)
	case *corev1.PersistentVolume:
		t.volumes.set(key, o, present)
		t.freeVolumes.set(key, o, present && o.Status.Phase != corev1.VolumeBound)
	case *storagev1.StorageClass:
		t.storageClasses.set(key, o, present)
	case *storagev1.CSINode:
		t.csiNodes.set(key, o, present)
	case *corev1.LimitRange:
		t.limitRanges.set(key, o, present)
	case *schedulingv1.PriorityClass:
		t.priorityClasses.set(key, o, present)
	case *nodev1.RuntimeClass:
		t.runtimeClasses.set(key, o, present)
	case *corev1.PodTemplate:
		t.podTemplates.set(key, o, present)
	case *PodGroup:
		delete(t.podGroups, o.Ref())
		if present {
			t.podGroups[o.Ref()] = o
		}
	default:
		return t.devices.set(key, object, present)
	}
	return true
}

// index holds objects by namespace, which is empty for those of the whole cluster, and name.
type index[T any] map[string]map[string]*T

func (x *index[T]) set(key types.NamespacedName, object *T, present bool) {
	if !present {
		delete((*x)[key.Namespace], key.Name)
		if len((*x)[key.Namespace]) == 0 {
			delete(*x, key.Namespace)
		}
		return
	}
	if *x == nil {
		*x = index[T]{}
	}
	if (*x)[key.Namespace] == nil {
		(*x)[key.Namespace] = map[string]*T{}
	}
	(*x)[key.Namespace][key.Name] = object
}

// stored reports whether an object has been through an API server, which fills in its defaults
// and status. One that somebody wrote in a file has not.
func stored(object metav1.Object) bool { return object.GetUID() != "" }
