package local

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

func defaultCatalog() (catalog []cloud.MachineType) {
	for _, cores := range []int64{1, 2, 4, 8} {
		catalog = append(catalog, cloud.MachineType{
			Name: fmt.Sprint("local-", cores),
			Allocatable: corev1.ResourceList{
				corev1.ResourceCPU:    *resource.NewQuantity(cores, resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(cores<<31, resource.BinarySI),
			},
			Offerings: []cloud.Offering{{Zone: "local", CapacityType: cloud.OnDemand, Price: float64(1+4*cores) / 100}},
		})
	}
	return catalog
}

// withDriver returns the catalog with the labels that every local client has.
func withDriver(catalog []cloud.MachineType) []cloud.MachineType {
	catalog = slices.Clone(catalog)
	for i, machineType := range catalog {
		catalog[i].Labels = map[string]string{"driver.raw_exec": "1", model.LabelArch: runtime.GOARCH, model.LabelOS: runtime.GOOS}
		maps.Copy(catalog[i].Labels, machineType.Labels)
	}
	return catalog
}

// MachineTypes returns the catalog, less the stock that running clients have taken.
func (p *Provider) MachineTypes(ctx context.Context, _ cloud.Pool) ([]cloud.MachineType, error) {
	running, err := p.Instances(ctx)
	types := slices.Clone(p.config.Catalog)
	for i := range types {
		types[i].Offerings = slices.Clone(types[i].Offerings)
		for j, o := range types[i].Offerings {
			if o.Available != nil {
				choice := choiceOf(types[i], o)
				others := slices.DeleteFunc(slices.Clone(running), func(i cloud.Instance) bool { return i.Choice == choice })
				types[i].Offerings[j].Available = new(max(0, *o.Available-len(running)+len(others)))
			}
		}
	}
	return types, err
}

func choiceOf(t cloud.MachineType, o cloud.Offering) cloud.Choice {
	return cloud.Choice{MachineType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}
}

func inStock(types []cloud.MachineType, choice cloud.Choice) (cloud.MachineType, cloud.Offering, bool) {
	for _, t := range types {
		for _, o := range t.Offerings {
			if choiceOf(t, o) == choice && (o.Available == nil || *o.Available > 0) {
				return t, o, true
			}
		}
	}
	return cloud.MachineType{}, cloud.Offering{}, false
}
