package market

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// DescribeGroup checks a NodeGroup document against a catalog, and returns the group as a
// provider would list it. A group of mixed types promises only what all of them have, at the
// highest of their prices.
func DescribeGroup(doc *v1alpha1.NodeGroup, catalog []cloud.MachineType) (cloud.Group, error) {
	var c checker
	spec := &doc.Spec
	at := field.NewPath("spec")
	c.nodeGroup(doc)
	template := &cloud.Template{
		CapacityType: cmp.Or(cloud.CapacityType(spec.CapacityType), cloud.OnDemand),
		Taints:       CloudTaints(spec.Taints),
	}
	var smallest corev1.ResourceList
	for i, name := range spec.InstanceTypes {
		t := findType(catalog, name)
		sales := slices.DeleteFunc(slices.Clone(t.Offerings), func(o cloud.Offering) bool {
			return capacityTypeOf(o) != template.CapacityType || len(spec.Zones) > 0 && !slices.Contains(spec.Zones, o.Zone)
		})
		c.require(len(sales) > 0, at.Child("instanceTypes").Index(i), name, "the catalog does not offer it as "+string(template.CapacityType)+" in the group's zones")
		for _, sale := range sales {
			mix(template, t, sale)
		}
		if smallest == nil || cmp.Or(t.Allocatable.Cpu().Cmp(*smallest.Cpu()), t.Allocatable.Memory().Cmp(*smallest.Memory())) < 0 {
			template.MachineType = name
			smallest = t.Allocatable
		}
	}
	if len(c.errs) == 0 {
		for i, zone := range spec.Zones {
			c.require(slices.Contains(template.Zones, zone), at.Child("zones").Index(i), zone, "the catalog offers none of the group's types there")
		}
	}
	if len(spec.InstanceTypes) > 1 {
		template.Uncertain = append(template.Uncertain, model.LabelInstanceType)
	}
	template.Labels = merged(template.Labels, spec.Labels)
	template.Uncertain = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(template.Uncertain))), func(key string) bool {
		_, fixed := spec.Labels[key]
		return fixed
	})
	return cloud.Group{
		Name: doc.Metadata.Name, Pool: cmp.Or(spec.Pool, DefaultPool),
		Min: int(spec.Min), Max: int(spec.Max), Target: int(spec.Size),
		Priority: spec.Priority, Template: template, Options: groupOptions(spec.Options),
	}, c.errs.ToAggregate()
}

func findType(catalog []cloud.MachineType, name string) *cloud.MachineType {
	if i := slices.IndexFunc(catalog, func(t cloud.MachineType) bool { return t.Name == name }); i >= 0 {
		return &catalog[i]
	}
	return &cloud.MachineType{}
}

// mix narrows a template to what it has in common with one more offering.
func mix(template *cloud.Template, t *cloud.MachineType, sale cloud.Offering) {
	labels := merged(t.Labels, sale.Labels)
	if len(template.Zones) == 0 {
		template.Labels = labels
		template.Allocatable = t.Allocatable
	}
	if !slices.Contains(template.Zones, sale.Zone) {
		template.Zones = append(template.Zones, sale.Zone)
	}
	template.Price = max(template.Price, sale.Price)
	for key := range merged(template.Labels, labels) {
		if template.Labels[key] != labels[key] {
			template.Uncertain = append(template.Uncertain, key)
			delete(template.Labels, key)
		}
	}
	a := Resources(template.Allocatable)
	b := Resources(t.Allocatable)
	least := merged(a, b)
	for name := range least {
		least[name] = min(a.Supply(name), b.Supply(name))
	}
	maps.DeleteFunc(least, func(name model.Resource, amount int64) bool { return amount == model.Resources(nil).Supply(name) })
	template.Allocatable = ResourceList(least)
}

func groupOptions(o v1alpha1.NodeGroupOptions) cloud.GroupOptions {
	duration := func(d *v1alpha1.Duration) *time.Duration {
		if d == nil {
			return nil
		}
		return &d.Duration.Duration
	}
	return cloud.GroupOptions{
		UtilizationThreshold:    o.UtilizationThreshold,
		GPUUtilizationThreshold: o.GPUUtilizationThreshold,
		IgnoreDaemonUtilization: o.IgnoreDaemonUtilization,
		UnneededTime:            duration(o.UnneededTime),
		UnreadyTime:             duration(o.UnreadyTime),
		ProvisionTime:           duration(o.ProvisionTime),
		ZeroOrMax:               o.ZeroOrMax,
	}
}

func (c *checker) nodeGroup(doc *v1alpha1.NodeGroup) {
	name := doc.Metadata.Name
	spec := &doc.Spec
	at := field.NewPath("spec")
	c.require(name != "", field.NewPath("metadata", "name"), "", "is required")
	c.messages(field.NewPath("metadata", "name"), name, validation.IsValidLabelValue(name))
	c.require(len(spec.InstanceTypes) > 0, at.Child("instanceTypes"), field.OmitValueType{}, "needs at least one type")
	c.oneOf(at.Child("capacityType"), spec.CapacityType, string(cloud.OnDemand), string(cloud.Spot), string(cloud.Reserved))
	c.count(at.Child("min"), spec.Min)
	c.count(at.Child("max"), spec.Max)
	c.count(at.Child("size"), spec.Size)
	c.require(spec.Min <= spec.Max, at.Child("min"), spec.Min, "must not be above max")
	c.labels(at.Child("labels"), spec.Labels)
	c.taints(at.Child("taints"), spec.Taints)

	at = at.Child("options")
	fraction := func(name string, value *float64) {
		if value != nil {
			c.require(*value >= 0 && *value <= 1, at.Child(name), *value, "must be from 0 to 1")
		}
	}
	fraction("utilizationThreshold", spec.Options.UtilizationThreshold)
	fraction("gpuUtilizationThreshold", spec.Options.GPUUtilizationThreshold)
	c.duration(at.Child("unneededTime"), spec.Options.UnneededTime)
	c.duration(at.Child("unreadyTime"), spec.Options.UnreadyTime)
	c.duration(at.Child("provisionTime"), spec.Options.ProvisionTime)
}
