// Package awslabels names the labels that the AWS catalog gives to nodes. Most are Karpenter's, so that workloads need no change.
package awslabels

import "slices"

const (
	// Domain begins each of Karpenter's labels for AWS.
	Domain = "karpenter.k8s.aws/"
	// Instance begins those that describe an instance type.
	Instance = Domain + "instance-"
)

// The labels of an instance type.
const (
	Category            = Instance + "category"
	Family              = Instance + "family"
	Generation          = Instance + "generation"
	Size                = Instance + "size"
	Flex                = Instance + "capability-flex"
	CPU                 = Instance + "cpu"
	CPUManufacturer     = Instance + "cpu-manufacturer"
	CPUClock            = Instance + "cpu-sustained-clock-speed-mhz"
	Memory              = Instance + "memory"
	LocalNVMe           = Instance + "local-nvme"
	Hypervisor          = Instance + "hypervisor"
	NetworkBandwidth    = Instance + "network-bandwidth"
	EBSBandwidth        = Instance + "ebs-bandwidth"
	EncryptionInTransit = Instance + "encryption-in-transit-supported"
	Enclaves            = Instance + "nitro-enclaves-supported"
	// Sandbox is another name for Enclaves.
	Sandbox                 = Domain + "nitro-sandbox"
	GPUName                 = Instance + "gpu-name"
	GPUManufacturer         = Instance + "gpu-manufacturer"
	GPUCount                = Instance + "gpu-count"
	GPUMemory               = Instance + "gpu-memory"
	AcceleratorName         = Instance + "accelerator-name"
	AcceleratorManufacturer = Instance + "accelerator-manufacturer"
	AcceleratorCount        = Instance + "accelerator-count"
	// Tenancy is always DefaultTenancy: Neap launches no dedicated instances.
	Tenancy = Instance + "tenancy"
)

// DefaultTenancy is the one value of Tenancy.
const DefaultTenancy = "default"

// The labels that follow from the node class.
const (
	NodeClass      = Domain + "ec2nodeclass"
	PlacementGroup = Domain + "placement-group-id"
)

// The labels of an offering.
const (
	// Reservation is left out where the class picks several reservations of one instance type in one zone.
	Reservation              = Domain + "capacity-reservation-id"
	ReservationType          = Domain + "capacity-reservation-type"
	ReservationInterruptible = Domain + "capacity-reservation-interruptible"
	ZoneID                   = "topology.k8s.aws/zone-id"
	// EBSZone is what older volumes select on. The EBS driver puts it on every node.
	EBSZone = "topology.ebs.csi.aws.com/zone"
)

var known = []string{
	Category, Family, Generation, Size, Flex, CPU, CPUManufacturer, CPUClock, Memory, LocalNVMe, Hypervisor,
	NetworkBandwidth, EBSBandwidth, EncryptionInTransit, Enclaves, Sandbox, GPUName, GPUManufacturer, GPUCount, GPUMemory,
	AcceleratorName, AcceleratorManufacturer, AcceleratorCount, Tenancy, NodeClass, PlacementGroup,
	Reservation, ReservationType, ReservationInterruptible, ZoneID, EBSZone,
}

// Known reports whether the catalog gives a label to the machines to which it applies.
func Known(key string) bool { return slices.Contains(known, key) }
