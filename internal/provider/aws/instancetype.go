package aws

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/internal/provider/aws/awslabels"
)

// instanceType is what Neap keeps of EC2's description of a type.
type instanceType struct {
	name, arch      string
	cpus, memoryMiB int64
	network         network
	// accelerator is the kind of image that the type needs.
	accelerator string
	devices     corev1.ResourceList
	bootModes   []ec2types.BootModeType
	// cannotEncrypt marks the oldest types, which take no encrypted disk.
	cannotEncrypt bool
	// xen marks the types that came before Nitro.
	xen                 bool
	nestsMachines       bool
	placementStrategies []ec2types.PlacementGroupStrategy
	// nvmeGB is the size of the instance store, if that is NVMe.
	nvmeGB int64
	// attachments is the most EBS volumes, or zero if EC2 does not say. On some types network interfaces share them.
	attachments       int32
	sharesAttachments bool
	// labels are the descriptive ones.
	labels map[string]string
}

func goArch(ec2Arch string) string {
	return map[string]string{"x86_64": "amd64", "arm64": "arm64"}[ec2Arch]
}

var (
	familyPattern = regexp.MustCompile(`^([a-z]+)(?:-[0-9]+tb)?([0-9]+)`)
	notInLabel    = regexp.MustCompile(`[^a-z0-9._]+`)
)

// newInstanceType returns false for a type that cannot run Linux nodes, such as a Mac.
func newInstanceType(info ec2types.InstanceTypeInfo) (instanceType, bool) {
	t := instanceType{name: string(info.InstanceType), devices: corev1.ResourceList{}, labels: map[string]string{}}
	if info.ProcessorInfo == nil || info.VCpuInfo == nil || info.MemoryInfo == nil {
		return t, false
	}
	for _, arch := range info.ProcessorInfo.SupportedArchitectures {
		t.arch = cmp.Or(t.arch, goArch(string(arch)))
	}
	t.cpus = int64(aws.ToInt32(info.VCpuInfo.DefaultVCpus))
	t.memoryMiB = aws.ToInt64(info.MemoryInfo.SizeInMiB)
	t.bootModes = info.SupportedBootModes
	t.xen = info.Hypervisor == ec2types.InstanceTypeHypervisorXen
	t.nestsMachines = slices.Contains(info.ProcessorInfo.SupportedFeatures, ec2types.SupportedAdditionalProcessorFeatureNestedVirtualization)
	if info.PlacementGroupInfo != nil {
		t.placementStrategies = info.PlacementGroupInfo.SupportedStrategies
	}

	family, size, _ := strings.Cut(t.name, ".")
	t.label(awslabels.Family, family)
	t.label(awslabels.Size, size)
	if parts := familyPattern.FindStringSubmatch(family); parts != nil {
		t.label(awslabels.Category, parts[1])
		t.label(awslabels.Generation, parts[2])
	}
	t.count(awslabels.CPU, t.cpus)
	t.count(awslabels.Memory, t.memoryMiB)
	t.count(awslabels.CPUClock, int64(aws.ToFloat64(info.ProcessorInfo.SustainedClockSpeedInGhz)*1000+0.5))
	t.label(awslabels.CPUManufacturer, aws.ToString(info.ProcessorInfo.Manufacturer))
	t.label(awslabels.Hypervisor, string(info.Hypervisor))
	t.label(awslabels.Flex, strconv.FormatBool(strings.HasSuffix(family, "-flex")))
	t.label(awslabels.Tenancy, awslabels.DefaultTenancy)
	enclaves := strconv.FormatBool(info.NitroEnclavesSupport == ec2types.NitroEnclavesSupportSupported)
	t.label(awslabels.Enclaves, enclaves)
	t.label(awslabels.Sandbox, enclaves)
	t.readStorage(info)
	if info.NetworkInfo != nil {
		t.readNetwork(info.NetworkInfo)
	}
	t.readDevices(info)
	return t, t.arch != "" && t.cpus > 0
}

func (t *instanceType) label(key, value string) {
	value = strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(value), "-"), "-._")
	if value != "" {
		t.labels[key] = value
	}
}

func (t *instanceType) count(key string, value int64) {
	if value > 0 {
		t.label(key, strconv.FormatInt(value, 10))
	}
}

func (t *instanceType) readStorage(info ec2types.InstanceTypeInfo) {
	if s := info.InstanceStorageInfo; s != nil && s.NvmeSupport != ec2types.EphemeralNvmeSupportUnsupported {
		t.nvmeGB = aws.ToInt64(s.TotalSizeInGB)
		t.count(awslabels.LocalNVMe, t.nvmeGB)
	}
	ebs := info.EbsInfo
	if ebs == nil {
		return
	}
	t.cannotEncrypt = ebs.EncryptionSupport == ec2types.EbsEncryptionSupportUnsupported
	t.attachments = aws.ToInt32(ebs.MaximumEbsAttachments)
	t.sharesAttachments = ebs.AttachmentLimitType == ec2types.AttachmentLimitTypeShared && !t.xen
	if ebs.EbsOptimizedInfo != nil {
		t.count(awslabels.EBSBandwidth, int64(aws.ToInt32(ebs.EbsOptimizedInfo.MaximumBandwidthInMbps)))
	}
}

func (t *instanceType) readNetwork(info *ec2types.NetworkInfo) {
	t.network = network{
		cards: map[int32]int32{}, interfaces: aws.ToInt32(info.MaximumNetworkInterfaces), addresses: aws.ToInt32(info.Ipv4AddressesPerInterface),
	}
	gbps := 0.0
	for _, card := range info.NetworkCards {
		gbps += aws.ToFloat64(card.BaselineBandwidthInGbps)
		t.network.cards[aws.ToInt32(card.NetworkCardIndex)] = aws.ToInt32(card.MaximumNetworkInterfaces)
	}
	t.network.interfaces = cmp.Or(t.network.cards[aws.ToInt32(info.DefaultNetworkCardIndex)], t.network.interfaces)
	if info.EfaInfo != nil {
		t.network.efas = aws.ToInt32(info.EfaInfo.MaximumEfaInterfaces)
	}
	t.count(awslabels.NetworkBandwidth, int64(gbps*1000+0.5))
	t.label(awslabels.EncryptionInTransit, strconv.FormatBool(aws.ToBool(info.EncryptionInTransitSupported)))
}

// gpuResources are by manufacturer.
var gpuResources = map[string]corev1.ResourceName{"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "habana": "habana.ai/gaudi"}

func (t *instanceType) readDevices(info ec2types.InstanceTypeInfo) {
	advertise := func(name corev1.ResourceName, count int32) {
		if count > 0 {
			t.devices[name] = *resource.NewQuantity(int64(count), resource.DecimalSI)
		}
	}
	if info.GpuInfo != nil && len(info.GpuInfo.Gpus) > 0 {
		gpu := info.GpuInfo.Gpus[0]
		// A type with a fraction of a GPU has a count of 0, and shows one logical device.
		count := cmp.Or(aws.ToInt32(gpu.Count), aws.ToInt32(gpu.LogicalGpuCount))
		t.label(awslabels.GPUName, aws.ToString(gpu.Name))
		t.label(awslabels.GPUManufacturer, aws.ToString(gpu.Manufacturer))
		t.count(awslabels.GPUCount, int64(count))
		if gpu.MemoryInfo != nil {
			t.count(awslabels.GPUMemory, int64(aws.ToInt32(gpu.MemoryInfo.SizeInMiB)))
		}
		t.accelerator = t.labels[awslabels.GPUManufacturer]
		if name, ok := gpuResources[t.accelerator]; ok {
			advertise(name, count)
		}
	}
	if info.NeuronInfo != nil && len(info.NeuronInfo.NeuronDevices) > 0 {
		device := info.NeuronInfo.NeuronDevices[0]
		t.accelerator = "neuron"
		t.label(awslabels.AcceleratorName, aws.ToString(device.Name))
		t.label(awslabels.AcceleratorManufacturer, "aws")
		t.count(awslabels.AcceleratorCount, int64(aws.ToInt32(device.Count)))
		advertise("aws.amazon.com/neuron", aws.ToInt32(device.Count))
		if device.CoreInfo != nil {
			advertise("aws.amazon.com/neuroncore", aws.ToInt32(device.Count)*aws.ToInt32(device.CoreInfo.Count))
		}
	}
}

// wellKnownLabels are those that a node of the type has without Neap's doing.
func (cat *catalog) wellKnownLabels(t instanceType) map[string]string {
	return map[string]string{
		corev1.LabelArchStable:         t.arch,
		corev1.LabelOSStable:           "linux",
		corev1.LabelInstanceTypeStable: t.name,
		corev1.LabelTopologyRegion:     cat.region,
	}
}
