package v1alpha1

// AWSNetwork configures an instance's network interfaces. ReservedENIs and PrefixDelegation only
// describe how the VPC CNI is set up, from which each instance type's limit on pods follows.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.efa) && self.efa && has(self.interfaces))",message="give either efa or interfaces"
type AWSNetwork struct {
	// ReservedENIs is how many interfaces give no addresses to pods: one for custom networking, and
	// one for security groups for pods.
	// +kubebuilder:validation:Minimum=0
	ReservedENIs int32 `json:"reservedENIs,omitempty"`
	// PrefixDelegation says that each of an interface's slots holds 16 addresses. Only Nitro types are offered.
	PrefixDelegation bool `json:"prefixDelegation,omitempty"`
	// PrefixCount is how many prefixes each interface has from the start.
	// +kubebuilder:validation:Minimum=0
	PrefixCount int32 `json:"prefixCount,omitempty"`
	// EFA gives the types that support it as many Elastic Fabric Adapters as they take.
	EFA bool `json:"efa,omitempty"`
	// Interfaces lists all that an instance starts with. Types that lack room for them are not offered.
	// +kubebuilder:validation:MaxItems=150
	Interfaces []AWSInterface `json:"interfaces,omitempty"`
	// ConnectionTracking sets the idle timeouts of the interfaces. Only Nitro types are offered.
	ConnectionTracking AWSConnectionTracking `json:"connectionTracking,omitempty,omitzero"`
}

// AWSInterface is a network interface. The one with card 0 and device 0 is the primary, and must have addresses.
type AWSInterface struct {
	// +kubebuilder:validation:Minimum=0
	Card int32 `json:"card"`
	// +kubebuilder:validation:Minimum=0
	Device int32 `json:"device"`
	// Type is "interface" by default.
	// +kubebuilder:validation:Enum=interface;efa;efa-only
	Type string `json:"type,omitempty"`
}

// The types of network interface.
const (
	PlainInterface   = "interface"
	EFAInterface     = "efa"
	EFAOnlyInterface = "efa-only"
)

// AWSConnectionTracking says after how many idle seconds a security group forgets a connection.
type AWSConnectionTracking struct {
	// +kubebuilder:validation:Minimum=60
	// +kubebuilder:validation:Maximum=432000
	TCPEstablishedTimeout int32 `json:"tcpEstablishedTimeout,omitempty"`
	// +kubebuilder:validation:Minimum=60
	// +kubebuilder:validation:Maximum=180
	UDPStreamTimeout int32 `json:"udpStreamTimeout,omitempty"`
	// +kubebuilder:validation:Minimum=30
	// +kubebuilder:validation:Maximum=60
	UDPTimeout int32 `json:"udpTimeout,omitempty"`
}
