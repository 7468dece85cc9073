package market

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"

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
		for _, sale := range t.Offerings {
			o := m.offer(p, t, sale, allocatable)
			met := firstUnmet(p.selector, o.Labels)
			if reached = max(reached, met); met == len(p.selector) {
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

func (m *Market) offer(p *pool, t *cloud.MachineType, sale cloud.Offering, allocatable model.Resources) *model.Offering {
	o := &model.Offering{Available: sale.Available, Machine: model.Machine{
		InstanceType: t.Name,
		Zone:         sale.Zone,
		CapacityType: model.CapacityType(cmp.Or(sale.CapacityType, cloud.OnDemand)),
		Price:        p.bill(sale.Price),
		Taints:       p.taints,
		Allocatable:  allocatable,
	}}
	m.finish(p, &o.Machine, t.Labels, sale.Labels)
	return o
}

// Withdrawn describes a single machine that its pool no longer offers, or returns nil if the catalog
// lacks its type. One that was bought before still counts against limits while it is on its way.
func (m *Market) Withdrawn(pool string, key model.Key) *model.Offering {
	p := m.byName[pool]
	if p == nil || key.Group != "" || p.types[key.InstanceType] == nil {
		return nil
	}
	t := p.types[key.InstanceType]
	return m.offer(p, t, cloud.Offering{Zone: key.Zone, CapacityType: cloud.CapacityType(key.CapacityType)}, Resources(t.Allocatable))
}

func firstUnmet(selector model.Selector, labels model.Labels) int {
	for i, r := range selector {
		if !r.Matches(labels) {
			return i
		}
	}
	return len(selector)
}

// finish gives a machine its pool and its final labels: those of the cloud, then the pool's, then
// the ones that say what the machine is.
func (m *Market) finish(p *pool, machine *model.Machine, fromCloud ...map[string]string) {
	machine.Pool = p.Name
	labels := model.Labels{model.LabelOS: "linux"}
	for _, layer := range fromCloud {
		maps.Copy(labels, layer)
	}
	maps.Copy(labels, p.Spec.Labels)
	for _, label := range [...][2]string{
		{model.LabelPool, machine.Pool},
		{model.LabelGroup, machine.Group},
		{model.LabelInstanceType, machine.InstanceType},
		{model.LabelZone, machine.Zone},
		{model.LabelCapacityType, string(machine.CapacityType)},
		{model.LabelKarpenterCapacityType, string(machine.CapacityType)},
	} {
		if label[1] != "" {
			labels[label[0]] = label[1]
		}
	}
	machine.Labels = labels
	if m.in.Describe != nil {
		machine.Allocatable = merged(machine.Allocatable, nil)
		m.in.Describe(p.NodePool, machine)
	}
}

// bill turns a list price into what the pool pays. Rounding keeps float noise out of plans.
func (p *pool) bill(list float64) float64 {
	if p.invalid != nil {
		return list
	}
	price := list * (1 - p.Spec.Price.DiscountPercent/100)
	if fee := p.Spec.Price.PerNode; fee != nil {
		price += fee.AsApproximateFloat64()
	}
	return math.Round(price*1e9) / 1e9
}

// listPrice looks a machine up in the pool's catalog, whatever the pool's requirements. A zone
// that the catalog lacks takes the highest price of the others.
func (p *pool) listPrice(key model.Key) (price float64, known bool) {
	t := p.types[key.InstanceType]
	if t == nil {
		return 0, false
	}
	for _, sale := range t.Offerings {
		if model.CapacityType(cmp.Or(sale.CapacityType, cloud.OnDemand)) != key.CapacityType {
			continue
		}
		if sale.Zone == key.Zone {
			return sale.Price, true
		}
		price, known = max(price, sale.Price), true
	}
	return price, known
}

// merged returns a new map, never nil, with the entries of base overlaid by those of over.
func merged[M ~map[K]V, K comparable, V comparable](base, over M) M {
	out := make(M, len(base)+len(over))
	maps.Copy(out, base)
	maps.Copy(out, over)
	return out
}
