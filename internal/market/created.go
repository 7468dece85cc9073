package market

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// The bounds on groups that Neap creates, unless the pool sets others.
const (
	defaultMaxGroups = 15
	defaultMaxSize   = 1000
	// defaultCloneSize is EKS's default quota for one node group, and the lowest of the clouds'.
	defaultCloneSize = 450
)

// addTheoreticalGroups offers a group for each offering of the catalog that has none yet.
func (m *Market) addTheoreticalGroups(p *pool) {
	auto := p.Spec.Groups.AutoProvision
	offerings, barren := m.catalogOfferings(p, Resources(auto.ExtraResources))
	if len(p.groups) == 0 {
		p.barren = barren
	}
	recipe := digest(p.NodePool, auto)
	size := defaultMaxSize
	if auto.CloneFrom != "" {
		size = defaultCloneSize
	}
	for _, o := range offerings {
		name := groupName(p.Name, recipe, o.Key())
		if m.groups[name] != nil {
			continue
		}
		o.Group = name
		o.Labels[model.LabelGroup] = name
		g := m.addGroup(p, nil, &model.Group{
			Name: name, State: model.GroupTheoretical, Max: cmp.Or(int(auto.MaxSize), size),
		})
		g.offering = o
		p.offerings = append(p.offerings, o)
	}
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// groupName depends on nothing but what the group is, so that a restart cannot create it twice.
// It is a DNS label of at most 63 characters.
func groupName(pool, recipe string, key model.Key) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", pool, recipe, key))
	return fmt.Sprintf("%s-%x", readableName(pool, key.InstanceType), sum[:5])
}

func readableName(pool, instanceType string) string {
	return fmt.Sprintf("%.52s", notInNames.ReplaceAllString(strings.ToLower("neap-"+pool+"-"+instanceType), "-"))
}

// completeCreated adds to the groups that Neap has created what was planned for them, and their cloud cannot tell:
// the pool's extra resources, and the whole template of one that is still upcoming.
func (p *pool) completeCreated() {
	auto := p.Spec.Groups.AutoProvision
	if auto == nil || p.invalid != nil {
		return
	}
	for _, g := range p.groups {
		if !g.listed.Created || g.listed.Template != nil && len(auto.ExtraResources) == 0 {
			continue
		}
		if planned := p.plannedTemplate(g.listed.Name); planned != nil {
			template := *cmp.Or(g.listed.Template, planned)
			template.Allocatable = merged(template.Allocatable, auto.ExtraResources)
			g.listed = new(*g.listed)
			g.listed.Template = &template
		}
	}
}

// plannedTemplate returns nil for a group that the pool, as it is today, would not create.
func (p *pool) plannedTemplate(group string) *cloud.Template {
	recipe := digest(p.NodePool, p.Spec.Groups.AutoProvision)
	for _, t := range p.types {
		if !strings.HasPrefix(group, readableName(p.Name, t.Name)) {
			continue
		}
		for _, sale := range t.Offerings {
			choice := cloud.Choice{MachineType: t.Name, Zone: sale.Zone, CapacityType: capacityTypeOf(sale)}
			if groupName(p.Name, recipe, Key(choice)) == group {
				return &cloud.Template{
					MachineType: t.Name, Allocatable: t.Allocatable, Zones: []string{sale.Zone}, CapacityType: choice.CapacityType,
					Labels: merged(t.Labels, sale.Labels), Taints: sale.Taints, Price: sale.Price,
				}
			}
		}
	}
	return nil
}

// GroupSpec returns how to create a group that the provider does not list yet. The spec's pool
// has no class: see CloudPool.
func (m *Market) GroupSpec(name string) (cloud.GroupSpec, bool) {
	g := m.groups[name]
	if g == nil || g.listed != nil {
		return cloud.GroupSpec{}, false
	}
	p := m.byName[g.model.Pool]
	return cloud.GroupSpec{
		Name:             name,
		Pool:             ClasslessPool(p.NodePool),
		Choice:           Choice(g.offering.Key()),
		Max:              g.model.Max,
		Labels:           merged(p.Spec.Labels, map[string]string{model.LabelPool: p.Name, model.LabelGroup: name}),
		Taints:           CloudTaints(slices.Concat(p.Spec.Taints, p.Spec.StartupTaints)),
		HasStartupTaints: len(p.Spec.StartupTaints) > 0,
		ExtraResources:   p.Spec.Groups.AutoProvision.ExtraResources,
	}, true
}
