package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeClaim holds one machine's life, from before the cloud is called until the machine is gone.
// It has no status subresource, so that each step is stored by one write.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=neap
// +kubebuilder:printcolumn:name="Pool",type=string,JSONPath=`.spec.pool`
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.instanceType`
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.spec.zone`
// +kubebuilder:printcolumn:name="Capacity",type=string,JSONPath=`.spec.capacityType`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.node`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NodeClaimSpec   `json:"spec"`
	Status NodeClaimStatus `json:"status,omitzero"`
}

// NodeClaimList is a list of NodeClaims.
//
// +kubebuilder:object:root=true
type NodeClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeClaim `json:"items"`
}

// ClaimFormat is the version of the stored form of a claim that this release writes.
const ClaimFormat = 1

// NodeClaimSpec is the machine that was asked for.
type NodeClaimSpec struct {
	// Format is the ClaimFormat in which the claim was written.
	Format       int32   `json:"format"`
	Pool         string  `json:"pool"`
	Group        string  `json:"group,omitempty"`
	InstanceType string  `json:"instanceType,omitempty"`
	Zone         string  `json:"zone,omitempty"`
	CapacityType string  `json:"capacityType,omitempty"`
	Price        float64 `json:"price,omitempty"`
}

// Phase is a step in a machine's life.
type Phase string

// The phases, in order.
const (
	Requested   Phase = "Requested"
	Launched    Phase = "Launched"
	Registered  Phase = "Registered"
	Ready       Phase = "Ready"
	Draining    Phase = "Draining"
	Terminating Phase = "Terminating"
)

// NodeClaimStatus is how far the machine has come.
type NodeClaimStatus struct {
	Phase      Phase  `json:"phase,omitempty"`
	ProviderID string `json:"providerID,omitempty"`
	Node       string `json:"node,omitempty"`
}
