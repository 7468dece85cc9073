package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AWSNodeClass says how EC2 instances are set up. A change to it, other than to its capacity
// reservations, makes the instances that were launched from it drift.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=neap,shortName=neapclass;neapclasses
// +kubebuilder:printcolumn:name="Role",type=string,JSONPath=`.spec.role`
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

// AWSNodeClassSpec is what goes into a launch. Instances are tagged with a digest of its JSON, so a
// field that is not set must be left out of that, and the order of the fields must not change.
//
// +kubebuilder:validation:XValidation:rule="has(self.role) != has(self.instanceProfile)",message="give either role or instanceProfile"
type AWSNodeClassSpec struct {
	// Subnets are where instances may start. Launches are spread over those of a zone by the addresses that are left.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=30
	// +kubebuilder:validation:XValidation:rule="self.all(s, has(s.id) != has(s.tags) && !has(s.name) && !has(s.owner) && !has(s.instanceMatchCriteria))",message="give either id or tags"
	Subnets []AWSSelector `json:"subnets"`
	// SecurityGroups are all attached to every instance.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=30
	// +kubebuilder:validation:XValidation:rule="self.all(s, [has(s.id), has(s.tags), has(s.name)].exists_one(given, given) && !has(s.owner) && !has(s.instanceMatchCriteria))",message="give one of id, tags and name"
	SecurityGroups []AWSSelector `json:"securityGroups"`
	// InstanceProfile is the name or the ARN of an IAM instance profile.
	// +kubebuilder:validation:MinLength=1
	InstanceProfile string `json:"instanceProfile,omitempty"`
	// Role is the name of an IAM role, for which Neap keeps an instance profile.
	// +kubebuilder:validation:MinLength=1
	Role string `json:"role,omitempty"`
	// Images are what instances boot from. An instance type takes one that has its architecture and its
	// accelerator, and is not offered if there is none. With the bootstrap of an EKS image, the
	// default is the latest release of that image for the cluster's version.
	// +kubebuilder:validation:MaxItems=30
	Images []AWSImage `json:"images,omitempty"`
	// ImageChoice says which image a type takes if several suit it: the First in the list, by default, or the Newest.
	// +kubebuilder:validation:Enum=First;Newest
	ImageChoice string `json:"imageChoice,omitempty"`
	// Bootstrap is how an instance joins. The default is that of the images' alias, or else AL2023
	// under Kubernetes and Nomad under Nomad.
	Bootstrap AWSBootstrap `json:"bootstrap,omitempty"`
	// EKS describes the cluster to the bootstrap. What is left out is read from the EKS API.
	EKS AWSCluster `json:"eks,omitempty,omitzero"`
	// Kubelet configures a Kubernetes node.
	Kubelet AWSKubelet `json:"kubelet,omitempty,omitzero"`
	// Nomad configures the Nomad bootstrap.
	Nomad AWSNomad `json:"nomad,omitempty,omitzero"`
	// UserData is a script, a cloud-config, a NodeConfig or a MIME archive of these, which goes ahead of
	// the bootstrap. For Bottlerocket it is TOML, into which the bootstrap's settings are merged.
	// With the Custom bootstrap it is all that the instance gets, and in it
	// {{neap.labels}} and {{neap.taints}} are replaced by lists in the form of the kubelet's flags, or
	// under Nomad {{neap.nomad}} by an agent's JSON configuration in base64.
	// +kubebuilder:validation:MaxLength=16384
	UserData string `json:"userData,omitempty"`
	// Disks are EBS volumes, deleted with the instance. The one that holds pods' storage is 20 GiB of gp3 unless it is listed.
	// +kubebuilder:validation:MaxItems=25
	Disks []AWSDisk `json:"disks,omitempty"`
	// InstanceStore set to RAID0 puts pods' storage on the NVMe instance store of the types that have one.
	// +kubebuilder:validation:Enum=RAID0
	InstanceStore string `json:"instanceStore,omitempty"`
	// Metadata configures the instance metadata service.
	Metadata AWSMetadata `json:"metadataOptions,omitempty,omitzero"`
	// PublicIP overrides the subnet's choice of whether instances get a public address.
	PublicIP *bool `json:"publicIP,omitempty"`
	// Network configures an instance's interfaces, and describes how the VPC CNI uses them.
	Network AWSNetwork `json:"network,omitempty,omitzero"`
	// PlacementGroup is one that exists already, in which every instance starts.
	PlacementGroup *AWSPlacementGroup `json:"placementGroup,omitempty"`
	// DetailedMonitoring has CloudWatch take an instance's metrics every minute, at a charge.
	DetailedMonitoring bool `json:"detailedMonitoring,omitempty"`
	// NestedVirtualization lets instances run virtual machines. Types that cannot are not offered.
	NestedVirtualization bool `json:"nestedVirtualization,omitempty"`
	// CapacityReservations are offered as the capacity type "reserved".
	// +kubebuilder:validation:MaxItems=30
	// +kubebuilder:validation:XValidation:rule="self.all(s, !has(s.name) && has(s.id) != (has(s.tags) || has(s.instanceMatchCriteria)))",message="give either id, or tags or instanceMatchCriteria"
	CapacityReservations []AWSSelector `json:"capacityReservations,omitempty"`
	// CapacityReservationTypes are the kinds of reservation that CapacityReservations may pick. The
	// default is OnDemand alone, as EC2 takes back the instances of the others.
	// +kubebuilder:validation:MaxItems=3
	CapacityReservationTypes []AWSReservationType `json:"capacityReservationTypes,omitempty"`
	// Tags are put on instances, their volumes and the network interfaces that they start with.
	// +kubebuilder:validation:MaxProperties=40
	Tags map[string]string `json:"tags,omitempty"`
}

// The values of AWSNodeClassSpec's fields.
const (
	FirstImage         = "First"
	NewestImage        = "Newest"
	InstanceStoreRAID0 = "RAID0"
)

// AWSSelector picks resources. A list of selectors picks what any of them does.
type AWSSelector struct {
	ID string `json:"id,omitempty"`
	// Tags must all be there. The value "*" stands for any.
	// +kubebuilder:validation:MinProperties=1
	Tags map[string]string `json:"tags,omitempty"`
	// Name picks the security groups of that name in the subnets' VPC. In it, * stands for any text.
	Name string `json:"name,omitempty"`
	// Owner narrows capacity reservations to those of one account.
	Owner string `json:"owner,omitempty"`
	// InstanceMatchCriteria narrows capacity reservations to the open or the targeted ones.
	// +kubebuilder:validation:Enum=open;targeted
	InstanceMatchCriteria string `json:"instanceMatchCriteria,omitempty"`
}

// AWSReservationType is a kind of capacity reservation.
//
// +kubebuilder:validation:Enum=OnDemand;CapacityBlock;Interruptible
type AWSReservationType string

// The kinds of capacity reservation.
const (
	OnDemandReservation      AWSReservationType = "OnDemand"
	CapacityBlock            AWSReservationType = "CapacityBlock"
	InterruptibleReservation AWSReservationType = "Interruptible"
)

// AWSPlacementGroup names a placement group. One that another account shares needs its id.
//
// +kubebuilder:validation:XValidation:rule="has(self.id) != has(self.name)",message="give either id or name"
type AWSPlacementGroup struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
}

// AWSImage names machine images.
//
// +kubebuilder:validation:XValidation:rule="[has(self.id), has(self.ssmParameter), has(self.alias), has(self.name) || has(self.tags)].exists_one(given, given)",message="give one of id, ssmParameter, alias, and name or tags"
// +kubebuilder:validation:XValidation:rule="!has(self.owner) || has(self.name) || has(self.tags)",message="owner goes with name or tags"
type AWSImage struct {
	ID string `json:"id,omitempty"`
	// SSMParameter is the name of a parameter that holds an image's id. It is read again every few minutes.
	SSMParameter string `json:"ssmParameter,omitempty"`
	// Alias stands for all variants of one release of an EKS image, for the cluster's version. It is
	// al2023, al2 or bottlerocket, then @ and latest or a release such as v20250915 or v1.46.0.
	// +kubebuilder:validation:Pattern=`^(al2023|al2|bottlerocket)@(latest|v?[0-9][0-9a-z.-]*)$`
	Alias string `json:"alias,omitempty"`
	// Name picks the newest image of that name, for each architecture. In it, * stands for any text.
	Name string `json:"name,omitempty"`
	// Tags pick the newest image that has them all, for each architecture. The value "*" stands for any.
	// +kubebuilder:validation:MinProperties=1
	Tags map[string]string `json:"tags,omitempty"`
	// Owner is an account's id, self, amazon or aws-marketplace. With a name the default is self and
	// amazon, since anyone may publish an image under any name.
	Owner string `json:"owner,omitempty"`
	// Accelerator is the kind of device for which the image has drivers. An image with none serves
	// instance types that have none, and one with "any" serves every type.
	// +kubebuilder:validation:Enum=nvidia;amd;neuron;any
	Accelerator string `json:"accelerator,omitempty"`
}

// AnyAccelerator is the Accelerator of an image that serves every instance type.
const AnyAccelerator = "any"

// AWSBootstrap is a way for an instance to join its cluster.
//
// +kubebuilder:validation:Enum=AL2023;AL2;Bottlerocket;Nomad;Custom
type AWSBootstrap string

// The bootstraps.
const (
	// BootstrapAL2023 configures nodeadm on an EKS image of Amazon Linux 2023.
	BootstrapAL2023 AWSBootstrap = "AL2023"
	// BootstrapAL2 runs /etc/eks/bootstrap.sh, which the EKS images of Amazon Linux 2 and of Ubuntu have.
	BootstrapAL2 AWSBootstrap = "AL2"
	// BootstrapBottlerocket writes the settings of a Bottlerocket image for Kubernetes.
	BootstrapBottlerocket AWSBootstrap = "Bottlerocket"
	// BootstrapNomad configures and starts a Nomad client that the image has as a systemd unit.
	BootstrapNomad AWSBootstrap = "Nomad"
	// BootstrapCustom leaves everything to the class's user data.
	BootstrapCustom AWSBootstrap = "Custom"
)

// AWSCluster is what a node must know of an EKS cluster.
type AWSCluster struct {
	// Name is the EKS cluster's. The default is Neap's cluster name.
	Name string `json:"name,omitempty"`
	// Version, such as "1.34", chooses the images of an alias.
	Version  string `json:"version,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	// CertificateAuthority is in base64, as the EKS API gives it.
	CertificateAuthority string `json:"certificateAuthority,omitempty"`
	ServiceCIDR          string `json:"serviceCIDR,omitempty"`
}

// AWSNomad configures a Nomad client, beside whatever configuration its image has.
type AWSNomad struct {
	// Servers are addresses or cloud auto-join strings, for retry_join.
	Servers []string `json:"servers,omitempty"`
	// ConfigDir is the folder that the agent reads. The default is /etc/nomad.d.
	ConfigDir string `json:"configDir,omitempty"`
}

// AWSDisk is an EBS volume.
//
// +kubebuilder:validation:XValidation:rule="has(self.sizeGiB) || has(self.snapshotID)",message="give sizeGiB or snapshotID"
type AWSDisk struct {
	// Device is a name such as /dev/xvdb. The default is the image's root device, or Bottlerocket's data volume.
	Device string `json:"device,omitempty"`
	// SizeGiB is required, unless the disk takes the size of its snapshot.
	// +kubebuilder:validation:Minimum=1
	SizeGiB int32 `json:"sizeGiB,omitempty"`
	// Type is gp3 by default.
	// +kubebuilder:validation:Enum=gp2;gp3;io1;io2;st1;sc1;standard
	Type string `json:"type,omitempty"`
	IOPS *int32 `json:"iops,omitempty"`
	// Throughput is in MiB/s.
	Throughput *int32 `json:"throughput,omitempty"`
	// Encrypted is true by default.
	Encrypted *bool  `json:"encrypted,omitempty"`
	KMSKeyID  string `json:"kmsKeyID,omitempty"`
	// SnapshotID is what the disk starts with, such as container images.
	SnapshotID string `json:"snapshotID,omitempty"`
	// InitializationRate is how fast the snapshot is read in, in MiB/s.
	// +kubebuilder:validation:Minimum=100
	// +kubebuilder:validation:Maximum=300
	InitializationRate *int32 `json:"initializationRate,omitempty"`
	// PodStorage says that the image or the user data puts the kubelet's root directory on this disk.
	PodStorage bool `json:"podStorage,omitempty"`
}

// AWSMetadata configures the instance metadata service.
type AWSMetadata struct {
	// AllowV1 lets requests without a session token through. By default only IMDSv2 is served.
	AllowV1 bool `json:"allowV1,omitempty"`
	// HopLimit is 1 by default, which keeps containers with a network of their own from the node's credentials.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	HopLimit int32 `json:"hopLimit,omitempty"`
	// IPv6 serves the metadata at its IPv6 address too.
	IPv6 bool `json:"ipv6,omitempty"`
}
