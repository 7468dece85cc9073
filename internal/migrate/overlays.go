package migrate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// nodeOverlay is the spec of one of karpenter.sh/v1alpha1.
type nodeOverlay struct {
	Requirements    []v1alpha1.Requirement `json:"requirements"`
	Price           *resource.Quantity     `json:"price"`
	PriceAdjustment string                 `json:"priceAdjustment"`
	Capacity        corev1.ResourceList    `json:"capacity"`
	Weight          int32                  `json:"weight"`
}

// overlays gives each of Karpenter's pools, as overrides, the NodeOverlays that can match its machines.
func (r *Result) overlays(documents []manifest.Document) error {
	type overlay struct {
		notebook
		*nodeOverlay
		file string
	}
	var all []overlay
	for _, doc := range documents {
		if doc.Kind != "NodeOverlay" {
			continue
		}
		n := notebook{r, doc.Kind + " " + doc.Name}
		spec, err := decodeSpec[nodeOverlay](n, doc.JSON)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", doc.File, n.object, err)
		}
		all = append(all, overlay{n, spec, doc.File})
	}
	// Karpenter takes the heaviest first and, among equals, the later name.
	slices.SortFunc(all, func(a, b overlay) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(b.object, a.object))
	})
	for _, o := range all {
		if err := o.overlay(o.nodeOverlay); err != nil {
			return fmt.Errorf("%s: %s: %w", o.file, o.object, err)
		}
	}
	return nil
}

func (n notebook) overlay(from *nodeOverlay) error {
	if from.Price == nil && from.PriceAdjustment == "" && len(from.Capacity) == 0 {
		return nil
	}
	override := v1alpha1.Override{Price: from.Price, PriceAdjustment: from.PriceAdjustment, Resources: from.Capacity}
	for i, r := range from.Requirements {
		override.Requirements = append(override.Requirements, n.requirement(fmt.Sprintf("spec.requirements[%d]", i), r))
	}
	pools := slices.DeleteFunc(slices.Clone(n.Pools), func(pool *v1alpha1.NodePool) bool { return pool.Spec.Labels[translate.LabelKarpenterPool] == "" })
	if len(pools) == 0 {
		n.refuse("all of it", "it becomes the overrides of pools; import it together with Karpenter's NodePools")
	}
	for _, pool := range pools {
		if !n.mayMatch(override.Requirements, pool) {
			continue
		}
		pool.Spec.Overrides = append(pool.Spec.Overrides, override)
		n.contributeTo(pool)
		if err := market.Validate(pool); err != nil {
			return fmt.Errorf("as an override of NodePool %s: %w", pool.Name, err)
		}
	}
	return nil
}

// mayMatch reports whether a pool's own labels leave it possible for some of its machines to meet the requirements.
func (n notebook) mayMatch(requirements []v1alpha1.Requirement, pool *v1alpha1.NodePool) bool {
	var open []string
	for _, r := range requirements {
		_, fixed := pool.Spec.Labels[r.Key]
		chosen := !fixed && slices.ContainsFunc(pool.Spec.Requirements, func(own v1alpha1.Requirement) bool { return own.Key == r.Key })
		switch {
		case choosesMachine(r.Key):
		case chosen:
			open = append(open, r.Key)
		case !modelRequirement(r).Matches(model.Labels(pool.Spec.Labels)):
			return false
		}
	}
	for _, key := range open {
		n.refuse("spec.requirements", "an override cannot go by "+key+", of which NodePool "+pool.Name+" allows several values; make a pool for each")
	}
	return true
}
