package market

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// catalogOfferings returns the offerings of the catalog that meet a pool's requirements, with
// extra resources added, or else why there are none.
func (m *Market) catalogOfferings(p *pool, extra model.Resources) ([]*model.Offering, error) {
	types := m.in.Types[p.Name]
	var offerings []*model.Offering
	// reached is how many requirements, in order, the best offering met.
	reached := -1
	for i := range types {
		t := &types[i]
		allocatable := Resources(t.Allocatable)
		if len(extra) > 0 {
			allocatable = merged(allocatable, extra)
		}
		resort := p.resortOf(t.Name, t.Labels, allocatable)
		burstable := p.unnamedBurstable(t.Name)
		// What the type's offerings have in common is worked out once.
		like := p.machineOf(t, allocatable)
		slab := make([]model.Offering, len(t.Offerings))
		for k, sale := range t.Offerings {
			o := &slab[k]
			*o = model.Offering{Machine: m.onSale(p, like, sale), Available: sale.Available, Resort: resort, Burstable: burstable}
			if len(p.overrides) > 0 {
				o.Resort = p.resortOf(t.Name, t.Labels, o.Allocatable)
			}
			met := p.firstUnmet(o.Labels)
			reached = max(reached, met)
			if met == len(p.selector) {
				o.Allocatable = m.in.Observed.sample(&o.Machine).correct(o.Allocatable)
				offerings = append(offerings, o)
			}
		}
	}
	switch {
	case reached < 0:
		return nil, errors.New("the catalog offers the pool nothing")
	case len(offerings) == 0:
		r := p.selector[reached]
		return nil, fmt.Errorf("spec.requirements[%d]: no offering is left after %s %s %v", reached, r.Key, r.Operator, r.Values)
	}
	return offerings, nil
}

// machineOf describes a type of the catalog in a pool, but for its zone and its terms.
func (p *pool) machineOf(t *cloud.MachineType, allocatable model.Resources) model.Machine {
	machine := model.Machine{Pool: p.Name, InstanceType: t.Name, Taints: p.taints, Allocatable: allocatable}
	machine.Labels = model.Labels{model.LabelOS: "linux"}
	p.overlay(&machine, t.Labels)
	return machine
}

// onSale completes a machine of machineOf as one of its type's offerings.
func (m *Market) onSale(p *pool, machine model.Machine, sale cloud.Offering) model.Machine {
	machine.Zone = sale.Zone
	machine.CapacityType = model.CapacityType(capacityTypeOf(sale))
	machine.Labels = maps.Clone(machine.Labels)
	if len(sale.Labels) > 0 {
		p.overlay(&machine, sale.Labels)
	}
	if len(sale.Taints) > 0 {
		machine.Taints = p.lastingTaints(ModelTaints(sale.Taints))
	}
	m.finish(p, &machine)
	machine.Price = p.price(sale.Price, machine.Labels)
	machine.Unpriced = m.in.Estimated
	return machine
}

// capacityTypeOf takes an offering that names no capacity type to be on demand.
func capacityTypeOf(sale cloud.Offering) cloud.CapacityType {
	return cmp.Or(sale.CapacityType, cloud.OnDemand)
}

// Withdrawn describes a single machine that its pool no longer offers, or returns nil if the catalog
// lacks its type. One that was bought before still counts against limits while it is on its way.
func (m *Market) Withdrawn(pool string, key model.Key) *model.Offering {
	p := m.byName[pool]
	if p == nil || key.Group != "" || p.types[key.InstanceType] == nil {
		return nil
	}
	t := p.types[key.InstanceType]
	sale := cloud.Offering{Zone: key.Zone, CapacityType: cloud.CapacityType(key.CapacityType)}
	o := &model.Offering{Machine: m.onSale(p, p.machineOf(t, Resources(t.Allocatable)), sale)}
	m.Equip(&o.Machine)
	return o
}

// firstUnmet passes over the requirements on the pool's own labels, which get their values later.
func (p *pool) firstUnmet(labels model.Labels) int {
	for i, r := range p.selector {
		if !r.Matches(labels) && !slices.Contains(p.own, r.Key) {
			return i
		}
	}
	return len(p.selector)
}

// overlay adds labels from the cloud to a machine's, and over them the pool's and those that say what the machine is.
func (p *pool) overlay(machine *model.Machine, fromCloud map[string]string) {
	maps.Copy(machine.Labels, fromCloud)
	maps.Copy(machine.Labels, p.Spec.Labels)
	setLabel(machine, model.LabelPool, p.Name)
	setLabel(machine, model.LabelGroup, machine.Group)
	setLabel(machine, model.LabelInstanceType, machine.InstanceType)
}

func setLabel(machine *model.Machine, key, value string) {
	if value != "" {
		machine.Labels[key] = value
	}
}

// labelSale adds the labels that say where a machine is and on which terms.
func labelSale(machine *model.Machine) {
	setLabel(machine, model.LabelZone, machine.Zone)
	setLabel(machine, model.LabelCapacityType, string(machine.CapacityType))
	setLabel(machine, model.LabelKarpenterCapacityType, string(machine.CapacityType))
}

// finish completes a machine's labels, has the orchestrator describe it, and adds what overrides give it.
func (m *Market) finish(p *pool, machine *model.Machine) {
	labelSale(machine)
	if m.in.Describe != nil {
		// Only this copy escapes to the heap.
		described := *machine
		described.Allocatable = merged(machine.Allocatable, nil)
		m.in.Describe(p.NodePool, &described)
		*machine = described
	}
	p.addResources(machine)
}

// merged returns a new map, never nil, with the entries of base overlaid by those of over.
func merged[M ~map[K]V, K comparable, V any](base, over M) M {
	out := make(M, len(base)+len(over))
	maps.Copy(out, base)
	maps.Copy(out, over)
	return out
}
