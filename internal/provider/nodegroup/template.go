package nodegroup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Template describes a group's next machine by a node like it, less what is particular to that
// one node or to its first minutes.
func Template(allocatable corev1.ResourceList, labels map[string]string, taints []corev1.Taint) *cloud.Template {
	t := &cloud.Template{
		MachineType:  cmp.Or(labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelInstanceType]),
		Allocatable:  allocatable,
		CapacityType: cloud.OnDemand,
		Labels:       maps.Clone(labels),
		Taints:       LastingTaints(taints),
	}
	if zone := cmp.Or(labels[corev1.LabelTopologyZone], labels[corev1.LabelFailureDomainBetaZone]); zone != "" {
		t.Zones = []string{zone}
	}
	if cmp.Or(labels[model.LabelCapacityType], labels[model.LabelKarpenterCapacityType]) == string(cloud.Spot) {
		t.CapacityType = cloud.Spot
	}
	delete(t.Labels, corev1.LabelHostname)
	delete(t.Labels, corev1.LabelTopologyZone)
	return t
}

// LastingTaints leaves out those that mark a node as starting, sick or leaving.
func LastingTaints(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), passing)
}

func passing(taint corev1.Taint) bool {
	return slices.ContainsFunc([]string{
		"startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/", "status-taint.cluster-autoscaler.kubernetes.io/",
		"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler",
		"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "node.cluster.x-k8s.io/uninitialized",
	}, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}
