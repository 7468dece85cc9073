package translate

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// TrimPod drops, in place, the bulk of a pod that translation never reads: commands, environment,
// probes, most volumes and most annotations. Metadata, phase and conditions stay.
func TrimPod(pod *corev1.Pod) {
	pod.ManagedFields = nil
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return !slices.Contains(annotationDomains, domain)
	})
	spec, status := &pod.Spec, &pod.Status
	for _, c := range allContainers(spec) {
		*c = corev1.Container{Name: c.Name, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
	}
	spec.Volumes = slices.Clone(slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil || v.Secret != nil || v.ConfigMap != nil || v.DownwardAPI != nil
	}))
	if len(spec.Volumes) == 0 {
		spec.Volumes = nil
	}
	spec.EphemeralContainers, spec.SecurityContext, spec.ImagePullSecrets, spec.DNSConfig = nil, nil, nil, nil
	for _, list := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i, c := range list {
			list[i] = corev1.ContainerStatus{Name: c.Name, Resources: c.Resources, AllocatedResources: c.AllocatedResources}
		}
	}
	status.EphemeralContainerStatuses, status.PodIPs, status.HostIPs = nil, nil, nil
}

var annotationDomains = []string{
	"cluster-autoscaler.kubernetes.io", "autoscaling.x-k8s.io", "karpenter.sh", "neap.dev", "controller.kubernetes.io", "kubernetes.io",
}
