package market

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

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
