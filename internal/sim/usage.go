package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// usage is what a pool has bought or ordered.
type usage struct {
	nodes     int
	cost      float64
	resources model.Resources
}

func (u *usage) add(count int, price float64, allocatable model.Resources) {
	u.nodes += count
	u.cost += float64(count) * price
	u.resources.Add(allocatable, int64(count))
}

// usage counts a group at its target and its template, as that is all that Neap can be held to.
func (f *fleet) usage(pool *v1alpha1.NodePool) usage {
	used := usage{resources: model.Resources{}}
	for _, m := range f.machines {
		if m.pool == pool && m.Group == "" && m.running() {
			used.add(1, m.price, m.allocatable)
		}
	}
	for _, g := range f.cloud.PeekGroups() {
		if f.pools.owner(g) == pool {
			f.addMembers(&used, g, g.Target)
		}
	}
	return used
}

func (f *fleet) addMembers(used *usage, g cloud.Group, count int) {
	pool := f.pools.owner(g)
	used.add(count, billed(pool, g.Template.Price), f.pools.allocatable(pool, g.Template.Allocatable))
}

// excess describes the limits that a usage goes beyond, or is empty.
func (u usage) excess(limits v1alpha1.Limits) string {
	var over []string
	if limits.Nodes != nil && u.nodes > int(*limits.Nodes) {
		over = append(over, fmt.Sprintf("%d nodes, over its limit of %d", u.nodes, *limits.Nodes))
	}
	if most := limits.HourlyCost; most != nil && u.cost > most.AsApproximateFloat64()+1e-6 {
		over = append(over, fmt.Sprintf("an hourly cost of %.4f, over its limit of %s", u.cost, most.AsDec()))
	}
	for name, most := range market.Resources(limits.Resources) {
		if u.resources[name] > most {
			over = append(over, fmt.Sprintf("%s, over its limit of %s", name.Format(u.resources[name]), name.Format(most)))
		}
	}
	slices.Sort(over)
	return strings.Join(over, "; ")
}
