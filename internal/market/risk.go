package market

import (
	"regexp"
	"slices"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// onRequest says which risks a pool has not opted into, whether or not it offers them just now.
type onRequest struct{ arch, spot bool }

// weighRisks works out what the pool's pods must ask for to get. A pool with nothing else to offer has nothing to withhold.
func (p *pool) weighRisks() onRequest {
	namesArch := p.namesArch()
	namesCapacity := slices.ContainsFunc(p.selector, func(r model.Requirement) bool { return model.Wish{Requirement: r}.WelcomesSpot() })
	if namesArch && namesCapacity {
		return onRequest{}
	}
	var usualArch, steady bool
	for _, o := range p.offerings {
		if o.Avoid == nil && !o.Burstable {
			usualArch = usualArch || o.Labels[model.LabelArch] == model.DefaultArch
			steady = steady || o.CapacityType != model.Spot
		}
	}
	return onRequest{arch: usualArch && !namesArch, spot: steady && !namesCapacity}
}

func (p *pool) namesArch() bool { return slices.ContainsFunc(p.selector, model.Requirement.NamesArch) }

// listsTypes reports whether a requirement spells out the types, families or categories that the pool buys.
func (p *pool) listsTypes() bool {
	return slices.ContainsFunc(p.selector, func(r model.Requirement) bool {
		return r.Lists() && (r.Key == model.LabelCategory || slices.Contains(model.TypeKeys, r.Key))
	})
}

func (p *pool) sparesSpecialTypes() bool { return p.Spec.Placement.SpecialTypes != v1alpha1.Compete }

// burstableName matches AWS's t families, Azure's B series, and Google's shared-core types.
var burstableName = regexp.MustCompile(`^(t[0-9][a-z]*\.|Standard_B[0-9]|(e2|f1|g1)-(micro|small|medium)$)`)

// unnamedBurstable reports whether a type of the catalog that meets the pool's requirements is burstable, and not named by them.
func (p *pool) unnamedBurstable(instanceType string) bool {
	return p.sparesSpecialTypes() && burstableName.MatchString(instanceType) && !p.listsTypes()
}

// acceleratorLabels count devices, those that no resource stands for too.
var acceleratorLabels = []string{"karpenter.k8s.aws/instance-gpu-count", "karpenter.k8s.aws/instance-accelerator-count"}

func (p *pool) resortOf(instanceType string, labels model.Labels, allocatable model.Resources) model.Resort {
	if !p.sparesSpecialTypes() {
		return model.Ordinary
	}
	counted := func(key string) bool { return labels[key] != "" && labels[key] != "0" }
	accelerated := allocatable.HasAccelerator() || slices.ContainsFunc(acceleratorLabels, counted)
	metal := strings.Contains(instanceType, ".metal") || strings.HasSuffix(instanceType, "-metal")
	switch {
	case accelerated && metal:
		return model.AcceleratedMetal
	case accelerated:
		return model.Accelerated
	case metal:
		return model.Metal
	default:
		return model.Ordinary
	}
}
