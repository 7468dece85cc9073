package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/aws/awslabels"
)

const requirementsField = "spec.template.spec.requirements"

// requirements sorts out Karpenter's labels and requirements, of which either may choose the machine or name the node.
func (n notebook) requirements(spec *v1alpha1.NodePoolSpec, labels map[string]string, from []v1alpha1.Requirement) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !choosesMachine(key) {
			spec.Labels[key] = labels[key]
			continue
		}
		r := v1alpha1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{labels[key]}}
		spec.Requirements = append(spec.Requirements, n.requirement("spec.template.metadata.labels."+key, r))
	}
	for i, r := range from {
		setting := fmt.Sprintf("%s[%d]", requirementsField, i)
		r = n.requirement(setting, r)
		_, fixed := spec.Labels[r.Key]
		switch own := !choosesMachine(r.Key) && !fixed; {
		case own && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1:
			spec.Labels[r.Key] = r.Values[0]
		case own && r.Operator != corev1.NodeSelectorOpDoesNotExist && !market.MayChoose(r.Key):
			n.refuse(setting, "Neap chooses no value for "+r.Key+", which is the cloud's; set one in spec.labels")
		case own && r.Operator == corev1.NodeSelectorOpNotIn:
			// To Karpenter this gives each node the label, with any other value. To Neap it would be met by a node that has none.
			spec.Requirements = append(spec.Requirements, r, v1alpha1.Requirement{Key: r.Key, Operator: corev1.NodeSelectorOpExists})
		default:
			spec.Requirements = append(spec.Requirements, r)
		}
	}
	if slices.ContainsFunc(from, func(r v1alpha1.Requirement) bool { return r.MinValues > 1 }) {
		n.change(requirementsField, "a pod for which fewer than minValues would do still gets its machine, with a warning, as under Karpenter's policy BestEffort")
	}
	n.allowAll(spec, model.LabelArch, "amd64", "arm64")
	n.allowAll(spec, model.LabelKarpenterCapacityType, string(model.OnDemand), string(model.Spot), string(model.Reserved))
	n.change(requirementsField, "bare metal and accelerators are bought only for pods that need them, and burstable types "+
		"only if a requirement lists them; set placement.specialTypes to Compete to let them compete on price")
}

// requirement spells one of Karpenter's as Neap does, and refuses one that asks for machines which Neap does not launch.
func (n notebook) requirement(setting string, r v1alpha1.Requirement) v1alpha1.Requirement {
	r.Key = catalogKey(r.Key)
	if bound, err := strconv.Atoi(strings.Join(r.Values, ",")); err == nil {
		switch r.Operator {
		case "Gte":
			r.Operator = corev1.NodeSelectorOpGt
			r.Values = []string{strconv.Itoa(bound - 1)}
		case "Lte":
			r.Operator = corev1.NodeSelectorOpLt
			r.Values = []string{strconv.Itoa(bound + 1)}
		}
	}
	allows := func(value string) bool { return modelRequirement(r).Matches(model.Labels{r.Key: value}) }
	switch {
	case r.Key == model.LabelOS && !allows("linux"), r.Key == corev1.LabelWindowsBuild:
		n.refuse(setting, "Neap launches no Windows machines; leave these nodes to Karpenter or to a node group")
	case r.Key == awslabels.Tenancy && !allows(awslabels.DefaultTenancy):
		n.refuse(setting, "Neap launches no dedicated instances; leave these nodes to Karpenter or to a node group")
	case choosesMachine(r.Key) && !inEveryCatalog[r.Key] && !awslabels.Known(r.Key):
		n.refuse(setting, "Neap's catalog has no label "+r.Key+"; choose the machines by another, such as their family")
	}
	return r
}

func modelRequirement(r v1alpha1.Requirement) model.Requirement {
	return model.Requirement{Key: r.Key, Operator: model.Operator(r.Operator), Values: r.Values}
}

var inEveryCatalog = map[string]bool{
	model.LabelArch: true, model.LabelOS: true, model.LabelZone: true, model.LabelRegion: true,
	model.LabelInstanceType: true, model.LabelKarpenterCapacityType: true,
}

// catalogKey returns the catalog's name for a label. EKS Auto Mode has Karpenter's under a domain of its own.
func catalogKey(key string) string {
	if name, ok := strings.CutPrefix(key, "eks.amazonaws.com/instance-"); ok {
		return awslabels.Instance + name
	}
	return model.StandardKey(key)
}

// choosesMachine is false for a label that is the user's to set.
func choosesMachine(key string) bool {
	return market.DescribesMachine(catalogKey(key)) && key != translate.LabelKarpenterPool
}

// allowAll writes out what Karpenter means by a key that no requirement names. To Neap that would mean amd64, or no spot.
func (n notebook) allowAll(spec *v1alpha1.NodePoolSpec, key string, values ...string) {
	if slices.ContainsFunc(spec.Requirements, func(r v1alpha1.Requirement) bool { return r.Key == key }) {
		return
	}
	spec.Requirements = append(spec.Requirements, v1alpha1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	n.change(requirementsField, "nothing restricts "+key+", so it is written out as any of "+strings.Join(values, ", ")+
		"; remove that requirement for Neap's safer default")
}
