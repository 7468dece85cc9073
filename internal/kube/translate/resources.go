package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/neap/neap/internal/model"
)

func requests(pod *corev1.Pod) model.Resources {
	list := podresource.PodRequests(pod, podresource.PodResourcesOptions{UseStatusResources: pod.Spec.NodeName != ""})
	var out model.Resources
	for name, quantity := range list {
		if quantity.Sign() > 0 {
			if out == nil {
				out = make(model.Resources, len(list))
			}
			out[model.Resource(name)] = amount(name, quantity)
		}
	}
	return out
}

// standIns are what kube-scheduler's scores count for a container that lacks a request. One of 0 is left as it is.
var standIns = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("200Mi")}

// assumed returns what the stand-ins add to a pod's requests.
func assumed(pod *corev1.Pod, requested model.Resources) model.Resources {
	if !slices.ContainsFunc(allContainers(&pod.Spec), lacksRequest) {
		return nil
	}
	list := podresource.PodRequests(pod, podresource.PodResourcesOptions{UseStatusResources: pod.Spec.NodeName != "", NonMissingContainerRequests: standIns})
	var out model.Resources
	for name := range standIns {
		if extra := amount(name, list[name]) - requested[model.Resource(name)]; extra > 0 {
			if out == nil {
				out = model.Resources{}
			}
			out[model.Resource(name)] = extra
		}
	}
	return out
}

func lacksRequest(container *corev1.Container) bool {
	_, cpu := container.Resources.Requests[corev1.ResourceCPU]
	_, memory := container.Resources.Requests[corev1.ResourceMemory]
	return !cpu || !memory
}

func memoryLimit(pod *corev1.Pod) int64 {
	limited := func(container *corev1.Container) bool { return len(container.Resources.Limits) > 0 }
	if pod.Spec.Resources == nil && !slices.ContainsFunc(allContainers(&pod.Spec), limited) {
		return 0
	}
	return amount(corev1.ResourceMemory, podresource.PodLimits(pod, podresource.PodResourcesOptions{})[corev1.ResourceMemory])
}

// amount rounds up as the scheduler does, and caps what would overflow a sum.
func amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	scale := resource.Scale(0)
	limit := float64(model.Unlimited)
	if name == corev1.ResourceCPU {
		scale = resource.Milli
		limit /= 1000
	}
	if quantity.AsApproximateFloat64() >= limit {
		return model.Unlimited
	}
	return max(quantity.ScaledValue(scale), 0)
}
