package catalog

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// family is a line of simulated machines. Each is named after the family and its number of cores.
type family struct {
	name, arch   string
	gibPerCore   int
	pricePerCore float64
	// coresPerGPU is 0 in a family with no GPUs.
	coresPerGPU int
	cores       []int
}

var (
	allSizes = []int{2, 4, 8, 16, 32, 48, 64, 96}
	families = []family{
		{name: "std", arch: "amd64", gibPerCore: 4, pricePerCore: 0.048, cores: allSizes},
		{name: "cpu", arch: "amd64", gibPerCore: 2, pricePerCore: 0.0425, cores: allSizes},
		{name: "mem", arch: "amd64", gibPerCore: 8, pricePerCore: 0.063, cores: allSizes},
		{name: "arm", arch: "arm64", gibPerCore: 4, pricePerCore: 0.0408, cores: allSizes[:7]},
		{name: "gpu", arch: "amd64", gibPerCore: 4, pricePerCore: 0.15, coresPerGPU: 8, cores: []int{8, 16, 32, 64}},
	}
	simulatedZones = []string{"zone-a", "zone-b", "zone-c"}
)

// Simulated returns a catalog made by formula. No cloud sells these machines or charges these prices.
// Each type is offered in three zones, on demand and as spot.
func Simulated() []cloud.MachineType {
	var types []cloud.MachineType
	for _, f := range families {
		for _, cores := range f.cores {
			machine := cloud.MachineType{
				Name:        fmt.Sprintf("%s-%d", f.name, cores),
				Labels:      map[string]string{model.LabelArch: f.arch},
				Allocatable: f.allocatable(cores),
			}
			price := func(share float64) float64 { return math.Round(f.pricePerCore*float64(cores)*share*1e4) / 1e4 }
			for z, zone := range simulatedZones {
				// Spot costs from 35% to 47% of the full price, unevenly over types and zones.
				spotShare := 0.35 + 0.03*float64((len(types)+2*z)%5)
				machine.Offerings = append(machine.Offerings,
					cloud.Offering{Zone: zone, CapacityType: cloud.OnDemand, Price: price(1)},
					cloud.Offering{Zone: zone, CapacityType: cloud.Spot, Price: price(spotShare)})
			}
			types = append(types, machine)
		}
	}
	return types
}

// allocatable takes off what a hypervisor and a kubelet would keep, which weighs most on small machines.
func (f family) allocatable(cores int) corev1.ResourceList {
	pods := min(29*cores/2, 110)
	millicores := 1000*cores - 65 - 5*cores/2
	mib := (f.gibPerCore*cores*1024*925/1000 - 355 - 11*pods) / 100 * 100
	list := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(millicores), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(mib)<<20, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(int64(pods), resource.DecimalSI),
	}
	if f.coresPerGPU > 0 {
		list[gpu] = *resource.NewQuantity(int64(cores/f.coresPerGPU), resource.DecimalSI)
	}
	return list
}
