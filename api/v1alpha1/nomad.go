package v1alpha1

// NomadPool says which Nomad clients belong to a pool, and what new ones are like.
type NomadPool struct {
	// Class is the clients' node class.
	Class string `json:"class,omitempty"`
	// Datacenter is their datacenter.
	Datacenter string `json:"datacenter,omitempty"`
	// NodePool is their Nomad node pool.
	NodePool string `json:"nodePool,omitempty"`
	// Match is All, the default, if a client must have each of the above that is set, or Any if one is enough.
	// +kubebuilder:validation:Enum=All;Any
	Match string `json:"match,omitempty"`
}
