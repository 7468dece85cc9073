package fake

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
)

// Labels that every machine type built here carries, for tests to select on.
const (
	// LabelSize is "large" above 4 CPUs and 8 GiB, and otherwise "small".
	LabelSize = "fake.neap.dev/size"
	// LabelExotic is "true" on large types, and absent from the rest.
	LabelExotic = "fake.neap.dev/exotic"
	// LabelCores is the number of CPUs, for the Gt and Lt operators.
	LabelCores = "fake.neap.dev/cores"
)

// The GPUs of two vendors.
const (
	GPUVendorA corev1.ResourceName = "fake.neap.dev/vendor-a"
	GPUVendorB corev1.ResourceName = "fake.neap.dev/vendor-b"
)

var zones = []string{"zone-a", "zone-b", "zone-c"}

// spotFactor is the price of spot, as a share of on-demand.
const spotFactor = 0.4

// TypeOptions describe a machine type. Only the name is needed.
type TypeOptions struct {
	Name string
	// Arch and OS default to amd64 and linux.
	Arch, OS string
	// Resources default, one by one, to 4 CPUs, 4 GiB and 5 pods.
	Resources corev1.ResourceList
	// Labels are further labels, which a custom requirement can select.
	Labels map[string]string
	// Offerings default to on-demand at PriceFromResources, and spot at 40% of that, in zone-a,
	// zone-b and zone-c.
	Offerings []cloud.Offering
}

// NewMachineType builds one machine type.
func NewMachineType(o TypeOptions) cloud.MachineType {
	resources := size(4, 4, 5)
	maps.Copy(resources, o.Resources)
	t := cloud.MachineType{Name: o.Name, Allocatable: resources, Offerings: o.Offerings, Labels: map[string]string{
		corev1.LabelArchStable: cmp.Or(o.Arch, "amd64"),
		corev1.LabelOSStable:   cmp.Or(o.OS, "linux"),
		LabelSize:              "small",
		LabelCores:             strconv.FormatInt(resources.Cpu().Value(), 10),
	}}
	if resources.Cpu().Value() > 4 && resources.Memory().Value() > 8<<30 {
		t.Labels[LabelSize] = "large"
		t.Labels[LabelExotic] = "true"
	}
	maps.Copy(t.Labels, o.Labels)
	if t.Offerings == nil {
		price := PriceFromResources(resources)
		for _, zone := range zones {
			t.Offerings = append(t.Offerings,
				cloud.Offering{Zone: zone, CapacityType: cloud.OnDemand, Price: price},
				cloud.Offering{Zone: zone, CapacityType: cloud.Spot, Price: price * spotFactor})
		}
	}
	return t
}

// Incrementing builds n types. Type i, from 1, is named fake-i and has i CPUs, 2i GiB and 10i pods.
func Incrementing(n int) []cloud.MachineType {
	var types []cloud.MachineType
	for i := int64(1); i <= int64(n); i++ {
		types = append(types, NewMachineType(TypeOptions{Name: fmt.Sprintf("fake-%d", i), Resources: size(i, 2*i, 10*i)}))
	}
	return types
}

// Assorted builds a type with one offering for each mix of 1 to 64 CPUs, 1 to 8 GiB a CPU, two
// architectures, two operating systems, three zones and two capacity types.
func Assorted() []cloud.MachineType {
	var types []cloud.MachineType
	for cpus := int64(1); cpus <= 64; cpus *= 2 {
		for gib := cpus; gib <= 8*cpus; gib *= 2 {
			for _, platform := range [][2]string{{"amd64", "linux"}, {"arm64", "linux"}, {"amd64", "windows"}, {"arm64", "windows"}} {
				whole := NewMachineType(TypeOptions{Arch: platform[0], OS: platform[1], Resources: size(cpus, gib, 10*cpus)})
				for _, o := range whole.Offerings {
					t := whole
					t.Name = fmt.Sprintf("%dcpu-%dgib-%s-%s-%s-%s", cpus, gib, platform[0], platform[1], o.Zone, o.CapacityType)
					t.Offerings = []cloud.Offering{o}
					types = append(types, t)
				}
			}
		}
	}
	return types
}

// Default builds the catalog that a new Provider sells: a small type, a middling one, a large one,
// an arm64 one, and one with GPUs of each vendor.
func Default() []cloud.MachineType {
	withGPUs := func(vendor corev1.ResourceName) corev1.ResourceList {
		resources := size(8, 32, 80)
		resources[vendor] = resource.MustParse("2")
		return resources
	}
	return []cloud.MachineType{
		NewMachineType(TypeOptions{Name: "small", Resources: size(2, 4, 20)}),
		NewMachineType(TypeOptions{Name: "medium", Resources: size(4, 8, 40)}),
		NewMachineType(TypeOptions{Name: "large", Resources: size(16, 64, 110)}),
		NewMachineType(TypeOptions{Name: "arm", Arch: "arm64", Resources: size(16, 128, 110)}),
		NewMachineType(TypeOptions{Name: "gpu-a", Resources: withGPUs(GPUVendorA)}),
		NewMachineType(TypeOptions{Name: "gpu-b", Resources: withGPUs(GPUVendorB)}),
	}
}

// PriceFromResources charges, by the hour, 0.10 for each CPU, 0.10 for each GB and 1 for each GPU.
func PriceFromResources(resources corev1.ResourceList) float64 {
	amount := func(name corev1.ResourceName) float64 { return new(resources[name]).AsApproximateFloat64() }
	return 0.1*amount(corev1.ResourceCPU) + 0.1*amount(corev1.ResourceMemory)/1e9 + amount(GPUVendorA) + amount(GPUVendorB)
}

// TemplateOf returns the template of a group whose machines are one offering of a type.
func TemplateOf(t cloud.MachineType, o cloud.Offering) *cloud.Template {
	labels := map[string]string{}
	maps.Copy(labels, t.Labels)
	maps.Copy(labels, o.Labels)
	allocatable := corev1.ResourceList{}
	maps.Copy(allocatable, t.Allocatable)
	return &cloud.Template{
		MachineType: t.Name, Allocatable: allocatable, Labels: labels,
		Zones: []string{o.Zone}, CapacityType: o.CapacityType, Price: o.Price,
	}
}

func size(cpus, gib, pods int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(cpus, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(gib<<30, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(pods, resource.DecimalSI),
	}
}
