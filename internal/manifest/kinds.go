package manifest

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/kube/translate"
)

// kind is a kind of Kubernetes object that bears on a plan.
type kind struct {
	name, group string
	namespaced  bool
	empty       func() metav1.Object
}

func kindOf[T any, P interface {
	*T
	metav1.Object
}](group, name string, namespaced bool) kind {
	return kind{name: name, group: group, namespaced: namespaced, empty: func() metav1.Object { return P(new(T)) }}
}

var kinds = []kind{
	kindOf[corev1.Pod]("", "Pod", true),
	kindOf[corev1.Node]("", "Node", false),
	kindOf[corev1.Namespace]("", "Namespace", false),
	kindOf[corev1.LimitRange]("", "LimitRange", true),
	kindOf[corev1.ResourceQuota]("", "ResourceQuota", true),
	kindOf[corev1.PersistentVolume]("", "PersistentVolume", false),
	kindOf[corev1.PersistentVolumeClaim]("", "PersistentVolumeClaim", true),
	kindOf[corev1.PodTemplate]("", "PodTemplate", true),
	kindOf[corev1.ReplicationController]("", "ReplicationController", true),
	kindOf[appsv1.Deployment]("apps", "Deployment", true),
	kindOf[appsv1.ReplicaSet]("apps", "ReplicaSet", true),
	kindOf[appsv1.StatefulSet]("apps", "StatefulSet", true),
	kindOf[appsv1.DaemonSet]("apps", "DaemonSet", true),
	kindOf[batchv1.Job]("batch", "Job", true),
	kindOf[scaler]("autoscaling", "HorizontalPodAutoscaler", true),
	kindOf[scaler]("keda.sh", "ScaledObject", true),
	kindOf[policyv1.PodDisruptionBudget]("policy", "PodDisruptionBudget", true),
	kindOf[storagev1.StorageClass]("storage.k8s.io", "StorageClass", false),
	kindOf[storagev1.CSINode]("storage.k8s.io", "CSINode", false),
	kindOf[schedulingv1.PriorityClass]("scheduling.k8s.io", "PriorityClass", false),
	kindOf[nodev1.RuntimeClass]("node.k8s.io", "RuntimeClass", false),
	kindOf[resourcev1.DeviceClass](resourcev1.GroupName, "DeviceClass", false),
	kindOf[resourcev1.ResourceSlice](resourcev1.GroupName, "ResourceSlice", false),
	kindOf[resourcev1.ResourceClaim](resourcev1.GroupName, "ResourceClaim", true),
	kindOf[resourcev1.ResourceClaimTemplate](resourcev1.GroupName, "ResourceClaimTemplate", true),
	kindOf[translate.DeviceTaintRule](resourcev1.GroupName, "DeviceTaintRule", false),
	kindOf[translate.ProvisioningRequest]("autoscaling.x-k8s.io", "ProvisioningRequest", true),
	kindOf[translate.PodGroup](translate.VolcanoPodGroup.Group, translate.VolcanoPodGroup.Kind, true),
	kindOf[translate.PodGroup](translate.PluginsPodGroup.Group, translate.PluginsPodGroup.Kind, true),
	kindOf[translate.PodGroup](translate.OwnPodGroup.Group, translate.OwnPodGroup.Kind, true),
	kindOf[translate.PodGroup](translate.Workload.Group, translate.Workload.Kind, true),
}

// isPartial reports whether an object's type has only those of its fields that Neap reads.
func isPartial(object metav1.Object) bool {
	switch object.(type) {
	case *translate.ProvisioningRequest, *translate.PodGroup, *scaler:
		return true
	default:
		return false
	}
}

// findKind accepts a kind in any built-in group, as they have moved between those, but not in a
// custom one: OpenKruise's StatefulSet, say, is another thing.
func findKind(name, group string) *kind {
	for i := range kinds {
		if k := &kinds[i]; strings.EqualFold(k.name, name) && (group == k.group || !strings.Contains(group, ".")) {
			return k
		}
	}
	return nil
}
