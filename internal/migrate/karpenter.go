package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/model"
)

// karpenterPool holds what is carried over of a NodePool of karpenter.sh/v1 or v1beta1.
type karpenterPool struct {
	Template struct {
		Metadata struct {
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Requirements  []v1alpha1.Requirement `json:"requirements"`
			Taints        []v1alpha1.Taint       `json:"taints"`
			StartupTaints []v1alpha1.Taint       `json:"startupTaints"`
			NodeClassRef  struct {
				Group      string `json:"group"`
				APIVersion string `json:"apiVersion"`
				Kind       string `json:"kind"`
				Name       string `json:"name"`
			} `json:"nodeClassRef"`
			ExpireAfter            string `json:"expireAfter"`
			TerminationGracePeriod string `json:"terminationGracePeriod"`
		} `json:"spec"`
	} `json:"template"`
	Limits     corev1.ResourceList `json:"limits"`
	Weight     int32               `json:"weight"`
	Replicas   *int32              `json:"replicas"`
	Disruption struct {
		ConsolidationPolicy string `json:"consolidationPolicy"`
		ConsolidateAfter    string `json:"consolidateAfter"`
		// ExpireAfter is where v1beta1 has it.
		ExpireAfter string            `json:"expireAfter"`
		Budgets     []karpenterBudget `json:"budgets"`
	} `json:"disruption"`
}

type karpenterBudget struct {
	Nodes    *intstr.IntOrString `json:"nodes"`
	Schedule string              `json:"schedule"`
	Duration *v1alpha1.Duration  `json:"duration"`
	Reasons  []string            `json:"reasons"`
}

// Karpenter adds the NodePools, NodeOverlays and EC2NodeClasses among the documents.
func (r *Result) Karpenter(documents []manifest.Document) error {
	for _, doc := range documents {
		n := notebook{r, doc.Kind + " " + doc.Name}
		var err error
		switch {
		case isKarpenterPool(doc):
			err = n.karpenterPool(doc)
		case doc.Kind == "EC2NodeClass":
			err = n.ec2NodeClass(doc)
		case doc.Kind == "Provisioner" || doc.Kind == "AWSNodeTemplate":
			n.refuse("all of it", "convert it to a current kind first, with karpenter-convert")
		case strings.HasPrefix(doc.APIVersion, "karpenter.") && doc.Kind != "NodeClaim" && doc.Kind != "NodeOverlay":
			n.drop("all of it", "Neap has no such kind")
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", doc.File, n.object, err)
		}
	}
	return r.overlays(documents)
}

func isKarpenterPool(doc manifest.Document) bool {
	return doc.Kind == "NodePool" && strings.HasPrefix(doc.APIVersion, "karpenter.sh/")
}

func (n notebook) karpenterPool(doc manifest.Document) error {
	from, err := decodeSpec[karpenterPool](n, doc.JSON)
	if err != nil {
		return err
	}
	pool := newPool(doc.Name)
	node := &from.Template.Spec
	pool.Spec = v1alpha1.NodePoolSpec{
		// Workloads select on this label, or keep off nodes that have it. Karpenter acts on no node for it alone.
		Labels: map[string]string{translate.LabelKarpenterPool: doc.Name},
		Taints: n.taints("taints", node.Taints), StartupTaints: n.taints("startupTaints", node.StartupTaints),
		Weight: from.Weight, Replicas: from.Replicas,
	}
	n.requirements(&pool.Spec, from.Template.Metadata.Labels, node.Requirements)
	pool.Spec.Annotations = from.Template.Metadata.Annotations
	if pool.Spec.Annotations["karpenter.sh/do-not-disrupt"] == "true" {
		n.change("spec.template.metadata.annotations", "karpenter.sh/do-not-disrupt holds up expiry too")
	}
	switch ref := node.NodeClassRef; {
	case ref.Name != "" && (ref.Kind == "EC2NodeClass" || ref.Kind == ""):
		pool.Spec.NodeClassRef = &v1alpha1.NodeClassRef{Kind: "AWSNodeClass", Name: ref.Name}
	case ref.Name != "":
		n.refuse("spec.template.spec.nodeClassRef", "Neap has no counterpart of "+ref.Kind+"; name a node class of Neap's in spec.nodeClassRef")
	}
	if nodes, ok := from.Limits["nodes"]; ok {
		pool.Spec.Limits.Nodes = new(int32(min(nodes.AsApproximateFloat64(), 1e9)))
		delete(from.Limits, "nodes")
	}
	if len(from.Limits) > 0 {
		pool.Spec.Limits.Resources = from.Limits
		n.change("spec.limits", "counts what nodes have allocatable, not their capacity, so it admits a few percent more")
	}
	if err := n.disruption(&pool.Spec.Disruption, from); err != nil {
		return err
	}
	return n.addPool(pool)
}

// unregistered is the taint that Karpenter lifts from each of its nodes, whoever put it there.
const unregistered = "karpenter.sh/unregistered"

func (n notebook) taints(field string, from []v1alpha1.Taint) []v1alpha1.Taint {
	kept := slices.DeleteFunc(slices.Clone(from), func(t v1alpha1.Taint) bool { return t.Key == unregistered })
	if len(kept) < len(from) {
		n.change("spec.template.spec."+field, unregistered+" is left out, as nothing would lift it")
	}
	return kept
}

func (n notebook) disruption(to *v1alpha1.Disruption, from *karpenterPool) (err error) {
	// Karpenter evicts these pods unless they say otherwise.
	to.Protect = v1alpha1.Protect{LocalStorage: new(false), SystemPods: new(false)}
	switch policy := from.Disruption.ConsolidationPolicy; policy {
	case "WhenEmpty":
		to.Consolidation = policy
	case "", "WhenEmptyOrUnderutilized", "WhenUnderutilized":
	default:
		n.change("spec.disruption.consolidationPolicy", policy+" becomes WhenEmptyOrUnderutilized, which weighs each move against its disruption")
	}
	to.ConsolidateAfter, err = orNever("spec.disruption.consolidateAfter", cmp.Or(from.Disruption.ConsolidateAfter, "0s"))
	if err != nil {
		return err
	} else if to.ConsolidateAfter == nil {
		to.Consolidation = string(model.Never)
	}
	to.ExpireAfter, err = orNever("spec.template.spec.expireAfter", cmp.Or(from.Template.Spec.ExpireAfter, from.Disruption.ExpireAfter, "720h"))
	if err != nil {
		return err
	} else if to.ExpireAfter != nil {
		n.change("spec.template.spec.expireAfter", "expiry keeps to budgets and, without terminationGracePeriod, to protections; it comes up to a tenth early")
	}
	const grace = "spec.template.spec.terminationGracePeriod"
	to.TerminationGracePeriod, err = orNever(grace, cmp.Or(from.Template.Spec.TerminationGracePeriod, "Never"))
	if err != nil {
		return err
	} else if to.TerminationGracePeriod == nil {
		n.change(grace, "unset, Karpenter drains for ever; Neap reopens the node after 15 minutes")
	}
	for _, budget := range from.Disruption.Budgets {
		to.Budgets = append(to.Budgets, v1alpha1.Budget{
			Window:  v1alpha1.Window{Schedule: budget.Schedule, Duration: budget.Duration},
			Reasons: budget.Reasons,
			Nodes:   cmp.Or(budget.Nodes, new(intstr.FromString("10%"))),
		})
	}
	return nil
}

func orNever(field, text string) (*v1alpha1.Duration, error) {
	if text == "Never" {
		return nil, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %q is not Never or a duration such as 90s or 720h", field, text)
	}
	return duration(d), nil
}
