package market

import (
	"cmp"

	"github.com/neap/neap/internal/model"
)

// Own returns a copy of the node with its kind of machine, its owner and its price filled in.
// What the node's fields already say, as from a claim, goes before what its labels say.
// A node that no known pool owns has no Pool and no Price.
func (m *Market) Own(node *model.Node) *model.Node {
	n := *node
	labels := n.Labels
	n.InstanceType = cmp.Or(n.InstanceType, labels[model.LabelInstanceType])
	n.Zone = cmp.Or(n.Zone, labels[model.LabelZone])
	n.CapacityType = cmp.Or(n.CapacityType, model.CapacityType(labels[model.LabelCapacityType]),
		model.CapacityType(labels[model.LabelKarpenterCapacityType]))

	g := m.groups[cmp.Or(n.Group, labels[model.LabelGroup])]
	p := m.byName[cmp.Or(n.Pool, labels[model.LabelPool])]
	n.Pool = ""
	n.Group = ""
	n.Price = 0
	n.Unpriced = false
	switch {
	case g != nil:
		p = m.byName[g.model.Pool]
		n.Group = g.model.Name
		n.CapacityType = cmp.Or(n.CapacityType, g.offering.CapacityType)
	case m.in.Implied && p == nil && !n.ControlPlane && m.pools[0].types[n.InstanceType] != nil:
		p = m.pools[0]
	}
	n.CapacityType = cmp.Or(n.CapacityType, model.OnDemand)
	if p == nil {
		return &n
	}

	n.Pool = p.Name
	// A node that was written down by hand may not say which architecture its pods run on.
	if t := p.types[n.InstanceType]; t != nil && labels[model.LabelArch] == "" && t.Labels[model.LabelArch] != "" {
		n.Labels = merged(labels, model.Labels{model.LabelArch: t.Labels[model.LabelArch]})
	}
	// The implied pool shows what Neap would do in the place of the present autoscaler.
	if m.in.Implied && n.Pinned != nil && n.Pinned.Reason == model.OwnedByAnotherAutoscaler {
		n.Pinned = nil
	}
	list, known := p.listPrice(n.Key())
	asSold := p.labelsAsSold(&n)
	switch {
	case g != nil && (!known || n.InstanceType == g.offering.InstanceType && n.CapacityType == g.offering.CapacityType):
		n.Price = g.offering.Price
		n.Unpriced = g.offering.Unpriced
	case known && m.in.Estimated:
		n.Price = p.price(list+p.attachedPrice(&n), asSold)
		n.Unpriced = true
	case known:
		n.Price = p.price(list, asSold)
	default:
		sized := n.Machine
		if t := p.types[n.InstanceType]; t != nil && sized.Allocatable[model.CPU] == 0 {
			sized.Allocatable = Resources(t.Allocatable)
		}
		n.Price = p.price(p.guessPrice(&sized), asSold)
		n.Unpriced = !p.statesPrice(asSold)
	}
	return &n
}
