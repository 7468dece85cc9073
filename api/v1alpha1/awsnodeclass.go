package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AWSNodeClass says how EC2 instances are set up. A change to it, other than to its capacity
// reservations, makes the instances that were launched from it drift.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=neap
// +kubebuilder:printcolumn:name="Profile",type=string,JSONPath=`.spec.instanceProfile`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AWSNodeClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AWSNodeClassSpec `json:"spec"`
}

// AWSNodeClassList is a list of AWSNodeClasses.
//
// +kubebuilder:object:root=true
type AWSNodeClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AWSNodeClass `json:"items"`
}

// AWSNodeClassSpec is what goes into a launch.
type AWSNodeClassSpec struct {
	// Subnets are where instances may start. In each zone, the one with the most free addresses is used.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=30
	Subnets []AWSSelector `json:"subnets"`
	// SecurityGroups are all attached to every instance.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=30
	SecurityGroups []AWSSelector `json:"securityGroups"`
	// InstanceProfile is the name or the ARN of an IAM instance profile.
	// +kubebuilder:validation:MinLength=1
	InstanceProfile string `json:"instanceProfile"`
	// Images are tried in order: an instance type takes the first that has its architecture and its
	// accelerator, and is not offered if there is none. With the AL2023 bootstrap, the default is
	// the recommended EKS images for the cluster's version.
	// +kubebuilder:validation:MaxItems=30
	Images []AWSImage `json:"images,omitempty"`
	// Bootstrap is how an instance joins. The default is AL2023 under Kubernetes and Nomad under Nomad.
	Bootstrap AWSBootstrap `json:"bootstrap,omitempty"`
	// EKS describes the cluster to the AL2023 bootstrap. What is left out is read from the EKS API.
	EKS AWSCluster `json:"eks,omitempty,omitzero"`
	// Kubelet changes what a Kubernetes node has allocatable.
	Kubelet AWSKubelet `json:"kubelet,omitempty,omitzero"`
	// Nomad configures the Nomad bootstrap.
	Nomad AWSNomad `json:"nomad,omitempty,omitzero"`
	// UserData is a script, a cloud-config, a NodeConfig or a MIME archive of these, which goes ahead of
	// the bootstrap. With the Custom bootstrap it is all that the instance gets, and in it
	// {{neap.labels}} and {{neap.taints}} are replaced by lists in the form of the kubelet's flags, or
	// under Nomad {{neap.nomad}} by an agent's JSON configuration in base64.
	// +kubebuilder:validation:MaxLength=16384
	UserData string `json:"userData,omitempty"`
	// Disks are EBS volumes, deleted with the instance. The root disk is 20 GiB of gp3 unless it is listed.
	// +kubebuilder:validation:MaxItems=25
	Disks []AWSDisk `json:"disks,omitempty"`
	// Metadata configures the instance metadata service.
	Metadata AWSMetadata `json:"metadataOptions,omitempty,omitzero"`
	// PublicIP overrides the subnet's choice of whether instances get a public address.
	PublicIP *bool `json:"publicIP,omitempty"`
	// CapacityReservations are On-Demand Capacity Reservations, offered as the capacity type "reserved".
	// +kubebuilder:validation:MaxItems=30
	CapacityReservations []AWSSelector `json:"capacityReservations,omitempty"`
	// Tags are put on instances and their volumes.
	// +kubebuilder:validation:MaxProperties=40
	Tags map[string]string `json:"tags,omitempty"`
}

// AWSSelector picks resources by id or by tags. A list of selectors picks what any of them does.
//
// +kubebuilder:validation:XValidation:rule="has(self.id) != has(self.tags)",message="give either id or tags"
type AWSSelector struct {
	ID string `json:"id,omitempty"`
	// Tags must all be there. The value "*" stands for any.
	// +kubebuilder:validation:MinProperties=1
	Tags map[string]string `json:"tags,omitempty"`
}

// AWSImage names a machine image.
//
// +kubebuilder:validation:XValidation:rule="has(self.id) != has(self.ssmParameter)",message="give either id or ssmParameter"
type AWSImage struct {
	ID string `json:"id,omitempty"`
	// SSMParameter is the name of a parameter that holds an image's id. It is read again every few minutes.
	SSMParameter string `json:"ssmParameter,omitempty"`
	// Accelerator is the kind of device for which the image has drivers. An image with none serves
	// instance types that have none.
	// +kubebuilder:validation:Enum=nvidia;amd;neuron
	Accelerator string `json:"accelerator,omitempty"`
}

// AWSBootstrap is a way for an instance to join its cluster.
//
// +kubebuilder:validation:Enum=AL2023;Nomad;Custom
type AWSBootstrap string

// The bootstraps.
const (
	// BootstrapAL2023 configures nodeadm on an EKS image of Amazon Linux 2023.
	BootstrapAL2023 AWSBootstrap = "AL2023"
	// BootstrapNomad configures and starts a Nomad client that the image has as a systemd unit.
	BootstrapNomad AWSBootstrap = "Nomad"
	// BootstrapCustom leaves everything to the class's user data.
	BootstrapCustom AWSBootstrap = "Custom"
)

// AWSCluster is what a node must know of an EKS cluster.
type AWSCluster struct {
	// Name is the EKS cluster's. The default is Neap's cluster name.
	Name string `json:"name,omitempty"`
	// Version, such as "1.34", chooses the default images.
	Version  string `json:"version,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	// CertificateAuthority is in base64, as the EKS API gives it.
	CertificateAuthority string `json:"certificateAuthority,omitempty"`
	ServiceCIDR          string `json:"serviceCIDR,omitempty"`
}

// AWSKubelet holds the kubelet's settings that bear on what fits on a node. The AL2023 bootstrap
// applies them. With the Custom one they describe what the user data does.
type AWSKubelet struct {
	// MaxPods replaces the limit that follows from the instance type's network interfaces.
	// +kubebuilder:validation:Minimum=1
	MaxPods int32 `json:"maxPods,omitempty"`
	// KubeReserved replaces the image's reservation of each resource that it names.
	KubeReserved   corev1.ResourceList `json:"kubeReserved,omitempty"`
	SystemReserved corev1.ResourceList `json:"systemReserved,omitempty"`
}

// AWSNomad configures a Nomad client, beside whatever configuration its image has.
type AWSNomad struct {
	// Servers are addresses or cloud auto-join strings, for retry_join.
	Servers []string `json:"servers,omitempty"`
	// ConfigDir is the folder that the agent reads. The default is /etc/nomad.d.
	ConfigDir string `json:"configDir,omitempty"`
}

// AWSDisk is an EBS volume.
type AWSDisk struct {
	// Device is a name such as /dev/xvdb. The default is the image's root device.
	Device string `json:"device,omitempty"`
	// +kubebuilder:validation:Minimum=1
	SizeGiB int32 `json:"sizeGiB"`
	// Type is gp3 by default.
	// +kubebuilder:validation:Enum=gp2;gp3;io1;io2;st1;sc1;standard
	Type string `json:"type,omitempty"`
	IOPS *int32 `json:"iops,omitempty"`
	// Throughput is in MiB/s.
	Throughput *int32 `json:"throughput,omitempty"`
	// Encrypted is true by default.
	Encrypted *bool  `json:"encrypted,omitempty"`
	KMSKeyID  string `json:"kmsKeyID,omitempty"`
}

// AWSMetadata configures the instance metadata service.
type AWSMetadata struct {
	// AllowV1 lets requests without a session token through. By default only IMDSv2 is served.
	AllowV1 bool `json:"allowV1,omitempty"`
	// HopLimit is 1 by default, which keeps containers with a network of their own from the node's credentials.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	HopLimit int32 `json:"hopLimit,omitempty"`
}
