package model

// DefaultArch is the architecture of a waiting pod that names none, where its pool names none either.
const DefaultArch = "amd64"

// The label keys by which a rule says something about a risk. Nomad's are spelled as its constraints have them.
var (
	// ArchKeys name the architecture.
	ArchKeys = []string{LabelArch, "beta.kubernetes.io/arch", "meta." + LabelArch, "attr.cpu.arch", "attr.kernel.arch"}
	// CapacityKeys name the capacity type.
	CapacityKeys = []string{
		LabelCapacityType, LabelKarpenterCapacityType, "meta." + LabelCapacityType, "meta." + LabelKarpenterCapacityType,
		"eks.amazonaws.com/capacityType", "cloud.google.com/gke-spot", "kubernetes.azure.com/scalesetpriority",
		"attr.platform.aws.instance-life-cycle",
	}
	// TypeKeys pick machines by name, and with that their architecture.
	TypeKeys = []string{
		LabelInstanceType, "beta.kubernetes.io/instance-type", "meta." + LabelInstanceType, "attr.platform.aws.instance-type",
		"karpenter.k8s.aws/instance-family", LabelGroup,
	}
)

// LabelCategory picks a line of machines on AWS, such as t for the burstable ones, in any architecture.
const LabelCategory = "karpenter.k8s.aws/instance-category"

// Lists reports whether the requirement spells out the values that it wants, as opposed to those that it does not.
func (r Requirement) Lists() bool { return r.Operator == In || r.Operator == Equal }

// Resort orders offerings by how unwilling Neap is to buy them. A pod buys only from the lowest
// that has a machine for it.
type Resort int

// The resorts.
const (
	Ordinary Resort = iota
	Metal
	Accelerated
	AcceleratedMetal
)

// SpreadSpotFrom is the number of spot nodes from which a pool's MarketPercent applies.
const SpreadSpotFrom = 10

// Market is one instance type in one zone: the spot machines that a cloud takes back together.
type Market struct{ InstanceType, Zone string }

// Market returns the machine's spot market. A machine that is not spot has none, and nor has one
// whose type or zone is not known until it boots.
func (m *Machine) Market() (market Market, known bool) {
	return Market{m.InstanceType, m.Zone}, m.CapacityType == Spot && m.Zone != "" && m.InstanceType != "" && len(m.Uncertain) == 0
}
