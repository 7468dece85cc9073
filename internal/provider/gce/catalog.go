package gce

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/jsonapi"
	"github.com/neap/neap/internal/provider/memo"
	"github.com/neap/neap/internal/provider/nodegroup"
)

const (
	labelAccelerator = "cloud.google.com/gke-accelerator"
	labelSeries      = "cloud.google.com/machine-family"
	labelSpot        = "cloud.google.com/gke-spot"
	labelDiskZone    = "topology.gke.io/zone"

	mebibyte = 1 << 20
	gibibyte = 1 << 30

	defaultPods    = 110
	defaultDiskGiB = 100
)

type machineType struct {
	Name         string        `json:"name"`
	CPUs         int64         `json:"guestCpus"`
	MemoryMiB    int64         `json:"memoryMb"`
	SharedCPU    bool          `json:"isSharedCpu"`
	Architecture string        `json:"architecture"`
	Disks        int64         `json:"maximumPersistentDisks"`
	Accelerators []accelerator `json:"accelerators"`
	LocalSSDs    struct {
		PartitionCount int
	} `json:"bundledLocalSsds"`
	Deprecated struct{ State string } `json:"deprecated"`
}

type accelerator struct {
	Type  string `json:"guestAcceleratorType"`
	Count int64  `json:"guestAcceleratorCount"`
}

// seriesOf returns "n1" for a custom type that names none.
func seriesOf(machineType string) string {
	series, _, _ := strings.Cut(machineType, "-")
	if series == "custom" {
		return "n1"
	}
	return series
}

func (t machineType) arch() string {
	// The API leaves the architecture out for some series.
	if t.Architecture == "ARM64" || slices.Contains([]string{"t2a", "c4a", "n4a", "a4x"}, seriesOf(t.Name)) {
		return "arm64"
	}
	return "amd64"
}

func (t machineType) gpus() (gpus accelerator) {
	for _, a := range t.Accelerators {
		if strings.HasPrefix(a.Type, "nvidia-") {
			gpus = accelerator{Type: a.Type, Count: gpus.Count + a.Count}
		}
	}
	return gpus
}

// setup is what decides, beside its type, how much of a machine is left for work.
type setup struct {
	gke     bool
	diskGiB int64
	pods    int64
	// reserved, if it is not nil, takes the place of GKE's usual reservations.
	reserved corev1.ResourceList
	// keptFree is the kubelet's threshold of eviction for memory, if it is not the default.
	keptFree int64
}

// catalog knows what the region sells, and what a node of each type has. It is the provider's cloud.Catalog.
type catalog struct {
	in     *project
	nomad  bool
	prices *priceSource
	// byZone has the predefined types of the region.
	byZone memo.Cache[map[string][]machineType]
}

func newCatalog(in *project, opts Options) *catalog {
	return &catalog{in: in, nomad: opts.Nomad, prices: newPriceSource(in, opts), byZone: memo.Cache[map[string][]machineType]{TTL: 6 * time.Hour, Stale: opts.Log}}
}

// MachineTypes lists the region as GKE would set it up. A pool buys through its groups alone, which have their own prices.
func (c *catalog) MachineTypes(ctx context.Context, pool cloud.Pool) ([]cloud.MachineType, error) {
	if pool.Name != "" {
		return nil, nil
	}
	return c.sold(ctx, nil, setup{gke: true})
}

// sold takes no zones for all.
func (c *catalog) sold(ctx context.Context, zones []string, s setup) ([]cloud.MachineType, error) {
	byZone, err := c.byZone.Get(ctx, "machine types", c.readTypes)
	if err != nil {
		return nil, err
	}
	prices, err := c.prices.read(ctx)
	if err != nil {
		return nil, err
	}
	byName := map[string]cloud.MachineType{}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		for _, t := range byZone[zone] {
			machine, known := byName[t.Name]
			if !known {
				machine = c.describe(t, s)
			}
			for _, sale := range prices(t).Offerings(t.Name, zone) {
				sale.Labels = c.saleLabels(zone, sale.CapacityType, s)
				machine.Offerings = append(machine.Offerings, sale)
			}
			usable := t.Deprecated.State == "" && machine.Allocatable.Cpu().Sign() > 0 && machine.Allocatable.Memory().Sign() > 0
			if usable && len(machine.Offerings) > 0 && (len(zones) == 0 || slices.Contains(zones, zone)) {
				byName[t.Name] = machine
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b cloud.MachineType) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func (c *catalog) readTypes(ctx context.Context) (map[string][]machineType, error) {
	byZone := map[string][]machineType{}
	list := jsonapi.Request{Path: jsonapi.Path("projects", c.in.id, "aggregated", "machineTypes"), Query: url.Values{"filter": {"zone eq .*" + c.in.region + "-.*"}}}
	err := eachPage(ctx, c.in.compute, list, func(some page[map[link]struct{ MachineTypes []machineType }]) {
		for zone, in := range some.Items {
			if regionOf(zone.name()) == c.in.region && len(in.MachineTypes) > 0 {
				byZone[zone.name()] = append(byZone[zone.name()], in.MachineTypes...)
			}
		}
	})
	if err == nil && len(byZone) == 0 {
		err = errors.New("Compute Engine has no machine types in " + c.in.region)
	}
	return byZone, err
}

// describe estimates the node that a type becomes.
func (c *catalog) describe(t machineType, s setup) cloud.MachineType {
	// The kernel keeps a sixty-fourth and 80 MiB, and Container-Optimized OS a little more.
	memory := t.MemoryMiB*mebibyte*982/1000 - 92*mebibyte
	// The file system and the image take a few percent and some 4 GiB, and the kubelet keeps a tenth free.
	disk := cmp.Or(s.diskGiB, defaultDiskGiB) * gibibyte
	storage := max(0, disk*98/100-4*gibibyte)
	machine := cloud.MachineType{
		Name:   t.Name,
		Labels: map[string]string{corev1.LabelArchStable: t.arch(), corev1.LabelInstanceTypeStable: t.Name, corev1.LabelTopologyRegion: c.in.region},
		Allocatable: corev1.ResourceList{
			corev1.ResourceCPU: nodegroup.Count(t.CPUs), corev1.ResourceMemory: nodegroup.WholeMebibytes(memory),
			corev1.ResourceEphemeralStorage: nodegroup.WholeMebibytes(storage * 9 / 10),
		},
	}
	if gpus := t.gpus(); gpus.Count > 0 {
		machine.Allocatable[corev1.ResourceName(model.GPU)] = nodegroup.Count(gpus.Count)
	}
	if c.nomad {
		machine.Labels["attr.platform.gce.machine-type"] = t.Name
		return machine
	}
	machine.Allocatable[corev1.ResourcePods] = nodegroup.Count(cmp.Or(s.pods, defaultPods))
	if t.Disks > 1 {
		machine.Allocatable["attachable-volumes-csi-pd.csi.storage.gke.io"] = nodegroup.Count(t.Disks - 1)
	}
	if s.gke {
		machine.Labels[labelSeries] = seriesOf(t.Name)
		if gpus := t.gpus(); gpus.Count > 0 {
			machine.Labels[labelAccelerator] = gpus.Type
		}
		if s.reserved == nil {
			s.reserved = reservedByGKE(t, disk)
		}
	}
	nodegroup.Reserve(machine.Allocatable, s.reserved)
	nodegroup.Reserve(machine.Allocatable, corev1.ResourceList{corev1.ResourceMemory: nodegroup.WholeMebibytes(cmp.Or(s.keptFree, 100*mebibyte))})
	return machine
}

// saleLabels takes "" for a zone that is not known beforehand.
func (c *catalog) saleLabels(zone string, capacity cloud.CapacityType, s setup) map[string]string {
	labels := map[string]string{}
	if zone != "" {
		labels[c.zoneLabel()] = zone
	}
	if s.gke && capacity == cloud.Spot {
		labels[labelSpot] = "true"
	}
	return labels
}

// zoneLabel repeats the zone, under the name that volumes or constraints go by.
func (c *catalog) zoneLabel() string {
	if c.nomad {
		return "attr.platform.gce.zone"
	}
	return labelDiskZone
}

func reservedByGKE(t machineType, disk int64) corev1.ResourceList {
	millicores := nodegroup.ReservedMillicores(t.CPUs)
	if t.SharedCPU && seriesOf(t.Name) == "e2" {
		millicores = 1060
	}
	var memory, below int64
	for _, tier := range []struct{ upToGiB, percent int64 }{{4, 25}, {8, 20}, {16, 10}, {128, 6}, {1 << 20, 2}} {
		upTo := min(t.MemoryMiB*mebibyte, tier.upToGiB*gibibyte)
		memory += (upTo - below) * tier.percent / 100
		below = upTo
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(millicores, resource.DecimalSI),
		corev1.ResourceMemory:           nodegroup.WholeMebibytes(max(memory, 255*mebibyte)),
		corev1.ResourceEphemeralStorage: nodegroup.WholeMebibytes(min(disk/2, disk*35/100+6*gibibyte, 100*gibibyte)),
	}
}
