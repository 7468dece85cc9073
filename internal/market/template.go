package market

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

// groupOffering works out the node that a listed group's next machine will become.
func (m *Market) groupOffering(p *pool, g *group) *model.Offering {
	o := &model.Offering{}
	g.offering = o
	template := g.listed.Template
	var fromCloud map[string]string
	if template != nil {
		fromCloud = template.Labels
		o.Machine = model.Machine{
			InstanceType: template.MachineType,
			CapacityType: model.CapacityType(template.CapacityType),
			Allocatable:  Resources(template.Allocatable),
			Taints:       ModelTaints(template.Taints),
			Uncertain:    slices.Clone(template.Uncertain),
			Price:        template.Price,
		}
		if len(template.Zones) == 1 {
			o.Zone = template.Zones[0]
		} else if len(template.Zones) > 1 {
			o.Uncertain = append(o.Uncertain, model.LabelZone)
		}
	}
	o.Pool = p.Name
	o.Group = g.model.Name
	seen := m.in.Observed.sample(&o.Machine)
	o.InstanceType = cmp.Or(o.InstanceType, seen.labels[model.LabelInstanceType])
	o.Zone = cmp.Or(o.Zone, fromCloud[model.LabelZone], seen.labels[model.LabelZone])
	o.CapacityType = cmp.Or(o.CapacityType, model.OnDemand)
	// One node's taint may be an accident, or someone's passing whim.
	if seen.several() && !slices.Contains(m.in.Doubted, o.Group) || template == nil {
		o.Taints = append(o.Taints, seen.taints...)
	}
	o.Taints = p.lastingTaints(o.Taints)

	o.Labels = model.Labels{model.LabelOS: "linux"}
	labels := merged(fromCloud, seen.labels)
	if !seen.present {
		// The template may have changed since the last node.
		maps.Copy(labels, fromCloud)
	}
	p.overlay(&o.Machine, labels)
	m.finish(p, &o.Machine)
	o.Allocatable = seen.correct(o.Allocatable)
	if slices.Contains(o.Uncertain, model.LabelZone) {
		o.Zone = ""
	}
	// The group's nodes may agree by chance on a label that repeats an uncertain one. To be in no zone is no chance.
	for _, key := range slices.Sorted(maps.Keys(seen.labels)) {
		if seen.labels[key] != "" && slices.Contains(o.Uncertain, model.StandardKey(key)) && !slices.Contains(o.Uncertain, key) {
			o.Uncertain = append(o.Uncertain, key)
		}
	}
	for _, key := range o.Uncertain {
		delete(o.Labels, key)
	}
	o.Unpriced = m.in.Estimated
	p.priceGroup(&o.Machine)
	// Whoever made the group has named its type, so it is not held back as burstable.
	o.Resort = p.resortOf(o.InstanceType, o.Labels, o.Allocatable)
	if detail := p.objection(o); detail != "" {
		o.Avoid = &model.Blocker{Reason: model.OfferingUnavailable, Object: "group/" + o.Group, Detail: detail}
		m.warn(o.Group, detail)
	}
	return o
}

// objection says why the pool may not grow a group, or returns "".
func (p *pool) objection(o *model.Offering) string {
	if p.invalid != nil {
		return "its pool is invalid"
	}
	if o.Allocatable[model.CPU] == 0 && o.Allocatable[model.Memory] == 0 {
		return "it has no template and no node to go by"
	}
	for _, r := range p.selector {
		// Every machine has an architecture, though a template may not say which.
		anyArch := r.Operator == model.Exists && r.NamesArch()
		if !anyArch && !slices.Contains(o.Uncertain, r.Key) && !r.Matches(o.Labels) {
			return fmt.Sprintf("it does not meet its pool's requirement %s %s %v", r.Key, r.Operator, r.Values)
		}
	}
	return ""
}

// passingTaints are the prefixes of taints that describe one node's moment, not its kind.
var passingTaints = []string{
	"node.kubernetes.io/",
	"node.cloudprovider.kubernetes.io/",
	"startup-taint.cluster-autoscaler.kubernetes.io/",
	"ignore-taint.cluster-autoscaler.kubernetes.io/",
	"status-taint.cluster-autoscaler.kubernetes.io/",
	"ToBeDeletedByClusterAutoscaler",
	"DeletionCandidateOfClusterAutoscaler",
}

// lastingTaints returns the pool's taints and those of the given ones that a ready node keeps.
func (p *pool) lastingTaints(taints []model.Taint) []model.Taint {
	out := slices.Clone(p.taints)
	startup := ModelTaints(CloudTaints(p.Spec.StartupTaints))
	for _, t := range taints {
		same := func(other model.Taint) bool { return other.Key == t.Key && other.Effect == t.Effect }
		passing := slices.ContainsFunc(passingTaints, func(prefix string) bool { return strings.HasPrefix(t.Key, prefix) })
		if !passing && !slices.ContainsFunc(startup, same) && !slices.ContainsFunc(out, same) {
			out = append(out, t)
		}
	}
	return out
}
