package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Duration is a length of time such as 90s or 1h30m. Its pattern keeps a value that cannot be
// decoded out of the API server, where it would stop every list of its kind.
//
// +kubebuilder:validation:Type=string
// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$`
type Duration struct {
	metav1.Duration `json:",inline"`
}

// Disruption says when and how a pool's nodes are removed.
type Disruption struct {
	// Consolidation says which nodes are given back. The default is WhenEmptyOrUnderutilized.
	// +kubebuilder:validation:Enum=WhenEmptyOrUnderutilized;WhenEmpty;Never
	Consolidation string `json:"consolidation,omitempty"`
	// ConsolidateAfter is how long a node's pods must stay the same first. The default is 1m.
	ConsolidateAfter *Duration `json:"consolidateAfter,omitempty"`
	// ExpireAfter replaces nodes at this age, or up to a tenth earlier so that they do not all go
	// together. By default nodes do not expire.
	ExpireAfter *Duration `json:"expireAfter,omitempty"`
	// TerminationGracePeriod makes expireAfter a hard lifetime. A node that has expired or drifted, or
	// is retired, takes no new work and is kept by its protections for this long. Then it is drained
	// in spite of them. By default protections hold for ever.
	TerminationGracePeriod *Duration `json:"terminationGracePeriod,omitempty"`
	// Paused stops every removal by choice.
	Paused bool `json:"paused,omitempty"`
	// Repair replaces a node that has been unhealthy for as long as the provider tolerates, in spite of
	// its protections, the budgets and a pause. It is on by default.
	Repair *bool `json:"repair,omitempty"`
	// Budgets limit the rate of removals. The default is one: 10% of the pool at once.
	// +kubebuilder:validation:MaxItems=50
	Budgets []Budget `json:"budgets,omitempty"`
	// EvictionsPerDay is each workload's ration of evictions to save money, in any 24 hours.
	EvictionsPerDay Ration `json:"evictionsPerDay,omitempty,omitzero"`
	// Protect says which kinds of pod keep their node.
	Protect Protect `json:"protect,omitempty,omitzero"`
	// Drain says how work is moved off a node.
	Drain Drain `json:"drain,omitempty,omitzero"`
}

// Budget limits removals while its window is open. Where several apply, the strictest counts.
type Budget struct {
	Window `json:",inline"`

	// Reasons are the removals that it limits. The default is all five.
	// +kubebuilder:validation:items:Enum=Empty;Underutilized;Drifted;Expired;Retired
	Reasons []string `json:"reasons,omitempty"`
	// Nodes is how many may be on their way out at once: a number, or a percentage of the pool, rounded up.
	// +kubebuilder:validation:Pattern=`^((100|[0-9]{1,2})%|[0-9]{1,9})$`
	// +kubebuilder:validation:XIntOrString
	Nodes *intstr.IntOrString `json:"nodes,omitempty"`
	// PerHour is how many removals may begin in any hour, in the same form.
	// +kubebuilder:validation:Pattern=`^((100|[0-9]{1,2})%|[0-9]{1,9})$`
	// +kubebuilder:validation:XIntOrString
	PerHour *intstr.IntOrString `json:"perHour,omitempty"`
}

// Ration limits how often a workload is evicted to save money. Drift, expiry and retirement do not count.
type Ration struct {
	// PerReplica, times the replicas, is the ration of a workload that has several. The default is 2.
	// +kubebuilder:validation:Minimum=0
	PerReplica *int32 `json:"perReplica,omitempty"`
	// LoneReplica is the ration of a workload with one replica, which each eviction takes down. The default is 1.
	// +kubebuilder:validation:Minimum=0
	LoneReplica *int32 `json:"loneReplica,omitempty"`
}

// Protect says which kinds of pod keep their node. All are on by default.
type Protect struct {
	// Jobs protects the running pods of jobs from eviction to save money.
	Jobs *bool `json:"jobs,omitempty"`
	// LocalStorage protects pods with a hostPath volume, or an emptyDir that is not in memory.
	LocalStorage *bool `json:"localStorage,omitempty"`
	// SystemPods protects pods in kube-system that no PodDisruptionBudget covers.
	SystemPods *bool `json:"systemPods,omitempty"`
}

// Drain says how work is moved off a node.
type Drain struct {
	// Deadline is how long a drain may take. The default is 15m.
	Deadline *Duration `json:"deadline,omitempty"`
	// OnDeadline is Undo, the default, which reopens the node, or Force, which stops what is left.
	// +kubebuilder:validation:Enum=Undo;Force
	OnDeadline string `json:"onDeadline,omitempty"`
	// LoadBalancerDelay is how long load balancers get to stop using a Kubernetes node before its
	// daemons are evicted and its machine is terminated. The default is 30s.
	LoadBalancerDelay *Duration `json:"loadBalancerDelay,omitempty"`
	// SurgeSingleReplicas gets the new pod of a single-replica Deployment ready before the old one goes.
	SurgeSingleReplicas bool `json:"surgeSingleReplicas,omitempty"`
	// CloseWhileProtected closes a node that only annotated jobs keep, so that it empties as they end.
	CloseWhileProtected bool `json:"closeWhileProtected,omitempty"`
}
