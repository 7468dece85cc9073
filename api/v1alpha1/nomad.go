package v1alpha1

// NomadPool says which Nomad clients belong to a pool, and what new ones are like.
//
// Class, Datacenter, NodePool and Meta are given to new clients. The other fields that describe
// a client say what its image does, so that Neap can plan for a pool that has none yet.
type NomadPool struct {
	// Class is the clients' node class. A client with none has the class autoscaler-default-pool.
	Class string `json:"class,omitempty"`
	// Datacenter is their datacenter.
	Datacenter string `json:"datacenter,omitempty"`
	// NodePool is their Nomad node pool.
	NodePool string `json:"nodePool,omitempty"`
	// Match is All, the default, if a client must have each of the above that is set, or Any if one is enough.
	// +kubebuilder:validation:Enum=All;Any
	Match string `json:"match,omitempty"`
	// Meta is client metadata, beside the pool's labels.
	Meta map[string]string `json:"meta,omitempty"`
	// IntroductionToken gives new clients a short-lived token with which to join NodePool, for servers
	// that enforce client introduction. It needs Nomad 1.11, and puts the token in the machine's user data.
	IntroductionToken bool `json:"introductionToken,omitempty"`

	// MHzPerCore turns a catalog's cores into MHz. The default is the rate of the pool's slowest
	// client, or 2000 until it has had one.
	// +kubebuilder:validation:Minimum=1
	MHzPerCore int32 `json:"mhzPerCore,omitempty"`
	// Drivers are the task drivers of a new client. The default is those of the pool's clients,
	// or docker and exec until it has had one.
	Drivers []string `json:"drivers,omitempty"`
	// Attributes are node attributes that a new client will have, such as consul.version.
	Attributes map[string]string `json:"attributes,omitempty"`
	// HostVolumes are the host volumes of a new client.
	HostVolumes []NomadHostVolume `json:"hostVolumes,omitempty"`
	// HostNetworks are the names of its host networks.
	HostNetworks []string `json:"hostNetworks,omitempty"`
	// Reserved is what a new client keeps from jobs.
	Reserved NomadReserved `json:"reserved,omitempty,omitzero"`

	// IgnoreSystemJobs leaves system jobs running when a client is drained.
	IgnoreSystemJobs bool `json:"ignoreSystemJobs,omitempty"`
	// Purge removes a client from Nomad once its machine is gone.
	Purge bool `json:"purge,omitempty"`
}

// NomadHostVolume is a host volume that a client offers.
type NomadHostVolume struct {
	// +kubebuilder:validation:MinLength=1
	Name     string `json:"name"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// NomadReserved repeats the reserved block of a client's configuration.
type NomadReserved struct {
	// CPU is in MHz.
	// +kubebuilder:validation:Minimum=0
	CPU int32 `json:"cpu,omitempty"`
	// Cores is how many cores no task may reserve.
	// +kubebuilder:validation:Minimum=0
	Cores int32 `json:"cores,omitempty"`
	// Memory is in MiB.
	// +kubebuilder:validation:Minimum=0
	Memory int32 `json:"memory,omitempty"`
	// Disk is in MiB.
	// +kubebuilder:validation:Minimum=0
	Disk int32 `json:"disk,omitempty"`
	// Ports is a list such as "22,8500-8600".
	Ports string `json:"ports,omitempty"`
}

// CoreMHz returns MHzPerCore, or a rate that nearly every server core reaches.
func (p *NomadPool) CoreMHz() int64 {
	if p == nil || p.MHzPerCore <= 0 {
		return 2000
	}
	return int64(p.MHzPerCore)
}
