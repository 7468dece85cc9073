package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// AWSKubelet holds the kubelet's settings, under the kubelet's own names. The bootstrap applies
// them. With the Custom one they describe what the user data does.
type AWSKubelet struct {
	// MaxPods replaces the limit that follows from the instance type's network interfaces.
	// +kubebuilder:validation:Minimum=1
	MaxPods int32 `json:"maxPods,omitempty"`
	// KubeReserved replaces the image's reservation of each resource that it names.
	KubeReserved   corev1.ResourceList `json:"kubeReserved,omitempty"`
	SystemReserved corev1.ResourceList `json:"systemReserved,omitempty"`
	// PodsPerCore lowers the limit on pods to this many for each CPU.
	// +kubebuilder:validation:Minimum=1
	PodsPerCore int32 `json:"podsPerCore,omitempty"`
	// EvictionHard has a quantity or a percentage by signal, such as memory.available. What it
	// keeps free of memory and of nodefs is not allocatable.
	EvictionHard map[string]string `json:"evictionHard,omitempty"`
	// EvictionSoft is in the same form. Each of its signals needs a grace period.
	EvictionSoft            map[string]string   `json:"evictionSoft,omitempty"`
	EvictionSoftGracePeriod map[string]Duration `json:"evictionSoftGracePeriod,omitempty"`
	// EvictionMaxPodGracePeriod is in seconds.
	// +kubebuilder:validation:Minimum=0
	EvictionMaxPodGracePeriod *int32 `json:"evictionMaxPodGracePeriod,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	ImageGCHighThresholdPercent *int32 `json:"imageGCHighThresholdPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	ImageGCLowThresholdPercent *int32 `json:"imageGCLowThresholdPercent,omitempty"`
	CPUCFSQuota                *bool  `json:"cpuCFSQuota,omitempty"`
	// ClusterDNS are IP addresses. The default is the tenth of the service range.
	ClusterDNS []string `json:"clusterDNS,omitempty"`
	// Extra holds any other fields of a KubeletConfiguration, which the AL2023 bootstrap passes on unchecked.
	// +kubebuilder:pruning:PreserveUnknownFields
	Extra *runtime.RawExtension `json:"extra,omitempty"`
}
