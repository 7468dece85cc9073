package market

import (
	"math"
	"slices"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// price turns the list price of a machine with these labels into what the pool pays.
func (p *pool) price(list float64, labels model.Labels) float64 {
	if i := p.repricing(labels); i >= 0 {
		return p.bill(p.overrides[i].reprice(list))
	}
	return p.bill(list)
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
		if model.CapacityType(capacityTypeOf(sale)) != key.CapacityType {
			continue
		}
		if sale.Zone == key.Zone {
			return sale.Price, true
		}
		price = max(price, sale.Price)
		known = true
	}
	return price, known
}

func (p *pool) priceGroup(machine *model.Machine) {
	list := machine.Price
	if list == 0 {
		var known bool
		list, known = p.listPrice(machine.Key())
		if !known {
			machine.Unpriced = !p.statesPrice(machine.Labels)
			list = p.guessPrice(machine)
		}
	}
	machine.Price = p.price(list, machine.Labels)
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

// attachedPrice is what a node's GPUs add to the estimate of its type, where it has more than is usual for that.
func (p *pool) attachedPrice(n *model.Node) float64 {
	usual := n.Machine
	usual.Allocatable = merged(n.Allocatable, model.Resources{model.GPU: Resources(p.types[n.InstanceType].Allocatable)[model.GPU]})
	return max(0, Estimate(&n.Machine)-Estimate(&usual))
}
