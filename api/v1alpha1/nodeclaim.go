package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeClaim holds one machine's life, from before the cloud is called until the machine is gone.
// It has no status subresource, so that each step is stored by one write.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=neap,shortName=neapclaim;neapclaims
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
	Status NodeClaimStatus `json:"status,omitempty,omitzero"`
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

// NodeClaimSpec is the machine that was asked for or, once the cloud has said, the one it delivered.
type NodeClaimSpec struct {
	// Format is the ClaimFormat in which the claim was written.
	Format       int32   `json:"format"`
	Pool         string  `json:"pool"`
	Group        string  `json:"group,omitempty"`
	InstanceType string  `json:"instanceType,omitempty"`
	Zone         string  `json:"zone,omitempty"`
	CapacityType string  `json:"capacityType,omitempty"`
	Price        float64 `json:"price,omitempty"`
	// Labels are the values that were chosen for the machine, where its pool allows several.
	Labels map[string]string `json:"labels,omitempty"`
	// PoolHash digests what the pool stamped on the machine. When the pool's changes, the machine has drifted.
	PoolHash string `json:"poolHash,omitempty"`
	// Reason is why the machine was bought, if not for waiting work.
	Reason string `json:"reason,omitempty"`
	// Found marks a machine that Neap did not ask for: an adopted node, or a member of a group.
	Found bool `json:"found,omitempty"`
}

// Phase is a step in a machine's life.
type Phase string

// The phases, in order.
const (
	// Requested machines are to be asked of the cloud, or have been with no answer yet.
	Requested Phase = "Requested"
	// Launched machines are booting. One in a group has no ProviderID until the group delivers it.
	Launched Phase = "Launched"
	// Registered machines are nodes that are still starting.
	Registered Phase = "Registered"
	Ready      Phase = "Ready"
	// Draining nodes are closed to new work, and on their way out.
	Draining Phase = "Draining"
	// Terminating machines are being given back or, if never delivered, cancelled.
	Terminating Phase = "Terminating"
)

// NodeClaimStatus is how far the machine has come.
type NodeClaimStatus struct {
	Phase Phase `json:"phase,omitempty"`
	// Since is when the phase began. Registered keeps that of Launched, as one deadline covers both.
	Since      metav1.MicroTime `json:"since,omitempty,omitzero"`
	ProviderID string           `json:"providerID,omitempty"`
	Node       string           `json:"node,omitempty"`

	// Attempt is the call to the cloud that is being made for a Requested machine.
	Attempt *Attempt `json:"attempt,omitempty"`
	// AwaitsGroup marks a Requested machine whose group does not exist yet.
	AwaitsGroup bool `json:"awaitsGroup,omitempty"`
	// Pods are the pods planned for a machine that is not ready yet.
	Pods []string `json:"pods,omitempty"`
	// Gangs stand or fall with a machine that is not ready yet.
	Gangs []string `json:"gangs,omitempty"`
	// Held keeps a Registered node closed until its pods have been steered to it.
	Held bool `json:"held,omitempty"`
	// Replaces is the move for which the machine is a replacement, while that move lasts.
	Replaces string `json:"replaces,omitempty"`

	// WindingDown closes a Ready node to new work until its protections end.
	WindingDown bool `json:"windingDown,omitempty"`
	// DueSince is when the node was first found to be due for replacement. A pool's terminationGracePeriod runs from then.
	DueSince metav1.MicroTime `json:"dueSince,omitempty,omitzero"`
	// Returned is the UID of a pod that came back to the node during a drain. It keeps the node while it runs there.
	Returned string `json:"returned,omitempty"`
	// Notice is the cloud's warning that the machine may be taken away.
	Notice *Notice `json:"notice,omitempty"`
	// Removal is why and how the machine is being given back.
	Removal *Removal `json:"removal,omitempty"`
}

// Attempt is one call to the cloud, shared by the claims of a batch. It is repeated unchanged
// until the cloud gives a definite answer.
type Attempt struct {
	Token string           `json:"token"`
	Began metav1.MicroTime `json:"began"`
	// Request is the launch request as JSON, and Prepared what the provider resolved it to.
	Request  string `json:"request,omitempty"`
	Prepared []byte `json:"prepared,omitempty"`
	// From and To are a group's target before and after.
	From int32 `json:"from,omitempty"`
	To   int32 `json:"to,omitempty"`
	// Atomic asks the group for all of the increase or none.
	Atomic bool `json:"atomic,omitempty"`
}

// Notice is a warning from the cloud about one machine.
type Notice struct {
	// Kind is Interruption, Rebalance or Maintenance.
	Kind     string           `json:"kind"`
	Deadline metav1.MicroTime `json:"deadline,omitempty,omitzero"`
}

// Removal is the giving back of one machine.
type Removal struct {
	Reason string `json:"reason"`
	// Move is shared by the nodes that are removed together.
	Move string `json:"move,omitempty"`
	// Delicate says that it depends on where the node's pods land whether they are worse off, so they are steered.
	Delicate bool `json:"delicate,omitempty"`
	// NeedsFreeRoom says that the removal stops if the node's pods would have to preempt expendable ones.
	NeedsFreeRoom bool `json:"needsFreeRoom,omitempty"`
	// Phase is how far the node has come. A machine that is given back with no drain has none.
	Phase MovePhase `json:"phase,omitempty"`
	// Evicting stands for the phase Evicting in a claim that was stored without a phase. It is read and never written.
	Evicting bool `json:"evicting,omitempty"`
	// Deadline ends the phase or, up to Replacing, the wait for replacements.
	Deadline metav1.MicroTime `json:"deadline,omitempty,omitzero"`
	// Evicted has, for each workload that the drain has evicted from, when its newest pod on the
	// node was created. A later pod is a successor, and is never evicted from this node.
	Evicted map[string]metav1.MicroTime `json:"evicted,omitempty"`
	// Cause is why the removal was rolled back.
	Cause string `json:"cause,omitempty"`
}

// MovePhase is a step in the removal of a node.
type MovePhase string

// The phases of a removal, in order. It ends in one of the last two.
const (
	// Cordoning nodes are being closed to new work, and then read again.
	Cordoning MovePhase = "Cordoning"
	// Replacing nodes wait for their replacements. Up to here a node can be reopened at no cost.
	Replacing MovePhase = "Replacing"
	// Evicting nodes are out of service, and lose their work in waves.
	Evicting MovePhase = "Evicting"
	// Leaving nodes have no work left. They wait for load balancers and volumes, and then lose their daemons.
	Leaving MovePhase = "Leaving"
	// Done nodes have their machine terminated.
	Done MovePhase = "Done"
	// RolledBack nodes are being put back in service.
	RolledBack MovePhase = "RolledBack"
)
