package market

import (
	"maps"
	"math"
	"regexp"
	"slices"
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
	price += float64(size[model.GPU]) * gpu
	if m.CapacityType == model.Spot {
		price *= spotShare
	}
	return max(math.Round(price*1e4), 1) / 1e4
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

// CatalogOf makes a catalog of the types that a cluster's workers are of, at estimated prices. Each is offered in all
// their zones, on demand and as spot. A Market that is given it must be told that it is Estimated.
func CatalogOf(nodes []*model.Node) []cloud.MachineType {
	byType := map[string]*model.Machine{}
	zones := map[string]bool{}
	for _, n := range nodes {
		if n.ControlPlane || n.InstanceType == "" || n.Allocatable[model.CPU] == 0 {
			continue
		}
		zones[n.Zone] = true
		kind := byType[n.InstanceType]
		if kind == nil {
			byType[n.InstanceType] = &model.Machine{InstanceType: n.InstanceType, Labels: typeLabels(n), Allocatable: merged(n.Allocatable, nil)}
			continue
		}
		// A node whose device plugin has failed says nothing of its type.
		for name, amount := range n.Allocatable {
			if known := kind.Allocatable[name]; known == 0 || amount > 0 && amount < known {
				kind.Allocatable[name] = amount
			}
		}
	}
	if len(zones) > 1 {
		delete(zones, "")
	}
	var types []cloud.MachineType
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		kind := byType[name]
		maps.DeleteFunc(kind.Allocatable, func(_ model.Resource, amount int64) bool { return amount == 0 })
		t := cloud.MachineType{Name: name, Labels: kind.Labels, Allocatable: ResourceList(kind.Allocatable)}
		for _, zone := range slices.Sorted(maps.Keys(zones)) {
			for _, terms := range []model.CapacityType{model.OnDemand, model.Spot} {
				kind.CapacityType = terms
				t.Offerings = append(t.Offerings, cloud.Offering{Zone: zone, CapacityType: cloud.CapacityType(terms), Price: Estimate(kind)})
			}
		}
		types = append(types, t)
	}
	return types
}

// typeLabels are those of a node that any other of its type would have too.
func typeLabels(n *model.Node) model.Labels {
	labels := model.Labels{model.LabelArch: model.DefaultArch}
	for key, value := range n.Labels {
		ofType := strings.HasPrefix(key, "karpenter.k8s.aws/instance-") || key == "cloud.google.com/machine-family"
		if ofType || key == model.LabelArch || key == model.LabelRegion {
			labels[key] = value
		}
	}
	return labels
}
