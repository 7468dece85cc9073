package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeGroup describes a group to `neap plan` and to the simulated cloud. Real providers discover
// their groups, so it is a document in a file and not a custom resource.
//
// +kubebuilder:object:generate=false
type NodeGroup struct {
	Kind       string `json:"kind"`
	APIVersion string `json:"apiVersion"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     NodeGroupSpec     `json:"spec"`
}

// NodeGroupSpec is what a group's machines are like, and how many it may have.
type NodeGroupSpec struct {
	// Pool is the NodePool that buys through the group. The default is "default".
	Pool string `json:"pool,omitempty"`
	// InstanceTypes are names from the catalog. A group of several is planned as the smallest.
	InstanceTypes []string `json:"instanceTypes"`
	// Zones are where machines may land. The default is every zone that offers the types.
	Zones []string `json:"zones,omitempty"`
	// CapacityType is on-demand, the default, spot or reserved.
	CapacityType string `json:"capacityType,omitempty"`
	Min          int32  `json:"min,omitempty"`
	Max          int32  `json:"max"`
	// Size is the present target.
	Size int32 `json:"size,omitempty"`
	// Priority orders the groups of a pool, highest first.
	Priority int32             `json:"priority,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Taints   []Taint           `json:"taints,omitempty"`
	Options  NodeGroupOptions  `json:"options,omitempty,omitzero"`
}

// NodeGroupOptions override the pool's settings for one group.
type NodeGroupOptions struct {
	// UtilizationThreshold keeps nodes whose CPU or memory is requested beyond this fraction.
	UtilizationThreshold *float64 `json:"utilizationThreshold,omitempty"`
	// GPUUtilizationThreshold takes its place on nodes with GPUs.
	GPUUtilizationThreshold *float64 `json:"gpuUtilizationThreshold,omitempty"`
	// IgnoreDaemonUtilization leaves DaemonSet pods out of both.
	IgnoreDaemonUtilization bool `json:"ignoreDaemonUtilization,omitempty"`
	// UnneededTime and UnreadyTime are how long a ready or an unready node waits before removal.
	UnneededTime *Duration `json:"unneededTime,omitempty"`
	UnreadyTime  *Duration `json:"unreadyTime,omitempty"`
	// ProvisionTime is how long a new machine has to join.
	ProvisionTime *Duration `json:"provisionTime,omitempty"`
	// ZeroOrMax keeps the group at its maximum size or empty.
	ZeroOrMax bool `json:"zeroOrMax,omitempty"`
}
