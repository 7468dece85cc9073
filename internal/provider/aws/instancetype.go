package aws

import (
	"cmp"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/api/v1alpha1"
)

const (
	labelPrefix    = "karpenter.k8s.aws/instance-"
	defaultRootGiB = 20
	// vmMemoryLoss is the share of memory that the hypervisor and the kernel keep. It errs on the
	// high side, so that a first node is never too small; real nodes then correct it.
	vmMemoryLoss = 0.075
	mebibyte     = 1 << 20
	gibibyte     = 1 << 30
)

// instanceType is what Neap keeps of EC2's description of a type.
type instanceType struct {
	name, arch      string
	cpus, memoryMiB int64
	// eniPods is how many pods the VPC CNI has addresses for.
	eniPods int64
	// accelerator is the kind of image that the type needs.
	accelerator string
	devices     corev1.ResourceList
	bootModes   []ec2types.BootModeType
	// cannotEncrypt marks the oldest types, which take no encrypted disk.
	cannotEncrypt bool
	// labels are the descriptive ones, under labelPrefix.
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
	t.cannotEncrypt = info.EbsInfo != nil && info.EbsInfo.EncryptionSupport == ec2types.EbsEncryptionSupportUnsupported

	family, size, _ := strings.Cut(t.name, ".")
	t.label("family", family)
	t.label("size", size)
	if parts := familyPattern.FindStringSubmatch(family); parts != nil {
		t.label("category", parts[1])
		t.label("generation", parts[2])
	}
	t.count("cpu", t.cpus)
	t.count("memory", t.memoryMiB)
	t.count("cpu-sustained-clock-speed-mhz", int64(aws.ToFloat64(info.ProcessorInfo.SustainedClockSpeedInGhz)*1000+0.5))
	t.label("cpu-manufacturer", aws.ToString(info.ProcessorInfo.Manufacturer))
	t.label("hypervisor", string(info.Hypervisor))
	if s := info.InstanceStorageInfo; s != nil && s.NvmeSupport != ec2types.EphemeralNvmeSupportUnsupported {
		t.count("local-nvme", aws.ToInt64(s.TotalSizeInGB))
	}
	if info.EbsInfo != nil && info.EbsInfo.EbsOptimizedInfo != nil {
		t.count("ebs-bandwidth", int64(aws.ToInt32(info.EbsInfo.EbsOptimizedInfo.MaximumBandwidthInMbps)))
	}
	if info.NetworkInfo != nil {
		t.readNetwork(info.NetworkInfo)
	}
	t.readDevices(info)
	return t, t.arch != "" && t.cpus > 0
}

func (t *instanceType) label(name, value string) {
	value = strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(value), "-"), "-._")
	if value != "" {
		t.labels[labelPrefix+name] = value
	}
}

func (t *instanceType) count(name string, value int64) {
	if value > 0 {
		t.label(name, strconv.FormatInt(value, 10))
	}
}

func (t *instanceType) readNetwork(network *ec2types.NetworkInfo) {
	interfaces := aws.ToInt32(network.MaximumNetworkInterfaces)
	gbps := 0.0
	for _, card := range network.NetworkCards {
		gbps += aws.ToFloat64(card.BaselineBandwidthInGbps)
		// The VPC CNI uses the default card alone.
		if aws.ToInt32(card.NetworkCardIndex) == aws.ToInt32(network.DefaultNetworkCardIndex) && card.MaximumNetworkInterfaces != nil {
			interfaces = *card.MaximumNetworkInterfaces
		}
	}
	// Each interface keeps one address for itself; the CNI's pod and kube-proxy need none.
	t.eniPods = int64(interfaces)*int64(aws.ToInt32(network.Ipv4AddressesPerInterface)-1) + 2
	t.count("network-bandwidth", int64(gbps*1000+0.5))
	t.label("encryption-in-transit-supported", strconv.FormatBool(aws.ToBool(network.EncryptionInTransitSupported)))
}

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
		t.label("gpu-name", aws.ToString(gpu.Name))
		t.label("gpu-manufacturer", aws.ToString(gpu.Manufacturer))
		t.count("gpu-count", int64(count))
		if gpu.MemoryInfo != nil {
			t.count("gpu-memory", int64(aws.ToInt32(gpu.MemoryInfo.SizeInMiB)))
		}
		t.accelerator = t.labels[labelPrefix+"gpu-manufacturer"]
		if t.accelerator == "nvidia" || t.accelerator == "amd" {
			advertise(corev1.ResourceName(t.accelerator+".com/gpu"), count)
		}
	}
	if info.NeuronInfo != nil && len(info.NeuronInfo.NeuronDevices) > 0 {
		device := info.NeuronInfo.NeuronDevices[0]
		t.accelerator = "neuron"
		t.label("accelerator-name", aws.ToString(device.Name))
		t.label("accelerator-manufacturer", "aws")
		t.count("accelerator-count", int64(aws.ToInt32(device.Count)))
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

// allocatable estimates what a node of the type has left for work, with the defaults of the EKS images.
func (cat *catalog) allocatable(t instanceType, kubelet v1alpha1.AWSKubelet, rootGiB int32) corev1.ResourceList {
	left := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(t.cpus, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(float64(t.memoryMiB)*(1-vmMemoryLoss))*mebibyte, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(rootGiB)*gibibyte/mebibyte*9/10*mebibyte, resource.BinarySI),
	}
	maps.Copy(left, t.devices)
	if cat.nomad {
		return left
	}
	left[corev1.ResourcePods] = *resource.NewQuantity(cmp.Or(int64(kubelet.MaxPods), t.eniPods), resource.DecimalSI)
	// nodeadm sizes the memory reservation by the network's limit on pods, even where maxPods is set.
	reserved := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(reservedMillicores(t.cpus), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity((255+11*t.eniPods)*mebibyte, resource.BinarySI),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Gi"),
	}
	maps.Copy(reserved, kubelet.KubeReserved)
	evictionMargin := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("100Mi")}
	for _, taken := range []corev1.ResourceList{reserved, kubelet.SystemReserved, evictionMargin} {
		for name, amount := range taken {
			if rest, ok := left[name]; ok {
				rest.Sub(amount)
				if rest.Sign() < 0 {
					rest.Set(0)
				}
				left[name] = rest
			}
		}
	}
	return left
}

// reservedMillicores is 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
func reservedMillicores(cpus int64) int64 {
	return 60 + 10*min(cpus-1, 1) + 5*min(max(cpus-2, 0), 2) + 5*max(cpus-4, 0)/2
}
