package market

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Dollars an hour for what a machine has allocatable, near the on-demand list prices of the large clouds.
const (
	perCore        = 0.034
	perGiB         = 0.0045
	perGPU         = 0.6
	perTrainingGPU = 3.0
)

// What some machines cost, as a share of an ordinary one of their size.
const (
	armShare       = 0.85
	burstableShare = 0.6
	spotShare      = 0.4
)

// trainingName matches the families of AWS, Google and Azure whose GPUs are of the dear kind.
var trainingName = regexp.MustCompile(`^(p[3-9]|a[2-9]x?-|Standard_ND|Standard_NC.*(A100|H100))`)

// Estimate guesses a machine's list price from its size. It is never 0, even for one whose size is unknown.
func Estimate(m *model.Machine) float64 {
	const usualMHz = 2500
	size := m.Allocatable
	cores := max(float64(size[model.CPU])/1000, float64(size[model.MHz])/usualMHz)
	if cores == 0 {
		cores = 2
	}
	price := cores*perCore + float64(size[model.Memory])/(1<<30)*perGiB
	if m.Labels[model.LabelArch] == "arm64" {
		price *= armShare
	}
	if burstableName.MatchString(m.InstanceType) {
		price *= burstableShare
	}
	gpu := perGPU
	if trainingName.MatchString(m.InstanceType) {
		gpu = perTrainingGPU
	}
	price += float64(physicalGPUs(m)) * gpu
	if m.CapacityType == model.Spot {
		price *= spotShare
	}
	return max(math.Round(price*1e4), 1) / 1e4
}

// labelGPUCount is set by NVIDIA's feature discovery. With time slicing, a node advertises many GPUs for each that it has.
const labelGPUCount = "nvidia.com/gpu.count"

func physicalGPUs(m *model.Machine) int64 {
	count, err := strconv.ParseInt(m.Labels[labelGPUCount], 10, 16)
	if err != nil || count <= 0 {
		return m.Allocatable[model.GPU]
	}
	return min(count, m.Allocatable[model.GPU])
}

// guessPrice is for a machine that the pool's catalog has no price for. It goes by the type's price on demand if
// there is one, and otherwise by the machine's size.
func (p *pool) guessPrice(m *model.Machine) float64 {
	onDemand, known := p.listPrice(model.Key{InstanceType: m.InstanceType, Zone: m.Zone, CapacityType: model.OnDemand})
	switch {
	case !known || onDemand == 0:
		return Estimate(m) * p.priceLevel()
	case m.CapacityType == model.Spot:
		return onDemand * spotShare
	default:
		return onDemand
	}
}

// levelOf is the median ratio of a catalog's prices to their estimates. It keeps a guess in step with the prices
// that it competes with, in whatever region and currency those are.
func levelOf(types []cloud.MachineType) float64 {
	var ratios []float64
	for _, t := range types {
		if len(t.Offerings) == 0 || t.Offerings[0].Price == 0 {
			continue
		}
		sale := t.Offerings[0]
		machine := model.Machine{InstanceType: t.Name, CapacityType: model.CapacityType(sale.CapacityType), Labels: t.Labels, Allocatable: Resources(t.Allocatable)}
		ratios = append(ratios, sale.Price/Estimate(&machine))
	}
	if len(ratios) == 0 {
		return 1
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

// CatalogOf makes a catalog of the types that a cluster's workers are of, at estimated prices. Each is offered in all their
// zones, on demand and as spot. listed has the prices on demand that are known, by type. A Market that is given the catalog
// must be told that it is Estimated.
func CatalogOf(nodes []*model.Node, listed map[string]float64) []cloud.MachineType {
	byType := map[string][]*model.Node{}
	zones := map[string]bool{}
	for _, n := range nodes {
		if !n.ControlPlane && n.InstanceType != "" && n.Allocatable[model.CPU] > 0 {
			zones[n.Zone] = true
			byType[n.InstanceType] = append(byType[n.InstanceType], n)
		}
	}
	if len(zones) > 1 {
		delete(zones, "")
	}
	var types []cloud.MachineType
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		usual := usualOf(byType[name])
		onDemand := cmp.Or(listed[name], Estimate(usual))
		t := cloud.MachineType{Name: name, Labels: usual.Labels, Allocatable: ResourceList(usual.Allocatable)}
		for _, zone := range slices.Sorted(maps.Keys(zones)) {
			t.Offerings = append(t.Offerings,
				cloud.Offering{Zone: zone, CapacityType: cloud.OnDemand, Price: onDemand},
				cloud.Offering{Zone: zone, CapacityType: cloud.Spot, Price: onDemand * spotShare})
		}
		types = append(types, t)
	}
	return types
}

// usualOf describes the machine that most of some nodes of one type are. On Google's cloud a few may have GPUs attached, and anywhere
// a device plugin may have failed.
func usualOf(nodes []*model.Node) *model.Machine {
	slices.SortStableFunc(nodes, func(a, b *model.Node) int { return cmp.Compare(a.Allocatable[model.GPU], b.Allocatable[model.GPU]) })
	median := nodes[(len(nodes)-1)/2]
	usual := &model.Machine{InstanceType: median.InstanceType, Labels: typeLabels(median), Allocatable: merged(median.Allocatable, nil)}
	for _, n := range nodes {
		for name, amount := range usual.Allocatable {
			if own := n.Allocatable[name]; own > 0 {
				usual.Allocatable[name] = min(amount, own)
			}
		}
	}
	maps.DeleteFunc(usual.Allocatable, func(_ model.Resource, amount int64) bool { return amount == 0 })
	return usual
}

// attachedPrice is what a node's GPUs add to the estimate of its type, where it has more than is usual for that.
func (p *pool) attachedPrice(n *model.Node) float64 {
	usual := n.Machine
	usual.Allocatable = merged(n.Allocatable, model.Resources{model.GPU: Resources(p.types[n.InstanceType].Allocatable)[model.GPU]})
	return max(0, Estimate(&n.Machine)-Estimate(&usual))
}

// typeLabels are those of a node that any other of its type would have too.
func typeLabels(n *model.Node) model.Labels {
	labels := model.Labels{model.LabelArch: model.DefaultArch}
	for key, value := range n.Labels {
		ofType := strings.HasPrefix(key, "karpenter.k8s.aws/instance-") || key == "cloud.google.com/machine-family" || key == labelGPUCount
		if ofType || key == model.LabelArch || key == model.LabelRegion {
			labels[key] = value
		}
	}
	return labels
}
