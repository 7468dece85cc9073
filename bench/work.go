package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/karpenter/pkg/utils/daemonset"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/manifest"
)

// work is the input as Karpenter takes it: one object for each pod.
type work struct {
	pods, daemons []*corev1.Pod
	// requests has an entry for each object that the pods came from.
	requests []corev1.ResourceList
}

func expand(in *manifest.Input) (*work, error) {
	w := &work{}
	add := func(pod *corev1.Pod, namespace, name string) {
		pod = pod.DeepCopy()
		pod.Namespace = cmp.Or(namespace, "default")
		pod.Name = name
		pod.UID = types.UID(fmt.Sprintf("%09d", len(w.pods)))
		w.pods = append(w.pods, pod)
	}
	for _, object := range in.Objects {
		var pod *corev1.Pod
		switch o := object.(type) {
		case *corev1.Pod:
			pod = o
			add(pod, o.Namespace, o.Name)
		case *appsv1.Deployment:
			pod = &corev1.Pod{ObjectMeta: o.Spec.Template.ObjectMeta, Spec: o.Spec.Template.Spec}
			for i := range ptr.Deref(o.Spec.Replicas, 1) {
				add(pod, o.Namespace, fmt.Sprintf("%s-%d", o.Name, i))
			}
		case *appsv1.DaemonSet:
			daemon := daemonset.PodForDaemonSet(o.DeepCopy())
			daemon.UID = types.UID(o.Namespace + "/" + o.Name)
			daemon.Name = o.Name
			w.daemons = append(w.daemons, daemon)
			continue
		default:
			return nil, fmt.Errorf("%s is a %T; the comparison takes Deployments, Pods and DaemonSets", o.GetName(), o)
		}
		w.requests = append(w.requests, resource.PodRequests(pod, resource.PodResourcesOptions{}))
	}
	if len(w.pods) == 0 {
		return nil, errors.New("there are no pods to place")
	}
	return w, nil
}

const gpu = "nvidia.com/gpu"

// capped returns the catalog as a careful Karpenter user would narrow it: no type above a size,
// and none with GPUs unless a pod asks for one. It returns nil if some pod would then fit nowhere.
func (w *work) capped(catalog []cloud.MachineType, cpus int) []cloud.MachineType {
	hasGPU := func(list corev1.ResourceList) bool { return !new(list[gpu]).IsZero() }
	wanted := slices.ContainsFunc(w.requests, hasGPU)
	allowed := slices.DeleteFunc(slices.Clone(catalog), func(t cloud.MachineType) bool {
		return t.Allocatable.Cpu().MilliValue() > int64(cpus)*1000 || hasGPU(t.Allocatable) && !wanted
	})
	for _, requests := range w.requests {
		if !slices.ContainsFunc(allowed, func(t cloud.MachineType) bool { return holds(t.Allocatable, requests) }) {
			return nil
		}
	}
	return allowed
}

func holds(allocatable, requests corev1.ResourceList) bool {
	for name, amount := range requests {
		if name != corev1.ResourceEphemeralStorage && amount.Cmp(allocatable[name]) > 0 {
			return false
		}
	}
	return true
}
