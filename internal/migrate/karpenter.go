package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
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

// Karpenter adds the NodePools and EC2NodeClasses among the documents.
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
			n.drop("all of it", "convert it to a current kind first, with karpenter-convert")
		case strings.HasPrefix(doc.APIVersion, "karpenter.") && doc.Kind != "NodeClaim":
			n.drop("all of it", "Neap has no such kind")
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", doc.File, n.object, err)
		}
	}
	return nil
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
		Taints: node.Taints, StartupTaints: node.StartupTaints, Weight: from.Weight, Replicas: from.Replicas,
	}
	n.requirements(&pool.Spec, from.Template.Metadata.Labels, node.Requirements)
	for _, key := range slices.Sorted(maps.Keys(from.Template.Metadata.Annotations)) {
		setting := "spec.template.metadata.annotations." + key
		if key == "karpenter.sh/do-not-disrupt" && from.Template.Metadata.Annotations[key] == "true" {
			pool.Spec.Disruption.Paused = true
			n.change(setting, "becomes disruption.paused, which holds up expiry too")
		} else {
			n.drop(setting, "Neap puts no annotations on nodes")
		}
	}
	switch ref := node.NodeClassRef; {
	case ref.Name != "" && (ref.Kind == "EC2NodeClass" || ref.Kind == ""):
		pool.Spec.NodeClassRef = &v1alpha1.NodeClassRef{Kind: "AWSNodeClass", Name: ref.Name}
	case ref.Name != "":
		n.drop("spec.template.spec.nodeClassRef", "Neap has no counterpart of "+ref.Kind)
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

// requirements sorts out Karpenter's labels and requirements, of which either may choose the machine or name the node.
func (n notebook) requirements(spec *v1alpha1.NodePoolSpec, labels map[string]string, from []v1alpha1.Requirement) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if known, ok := machineLabel(key); ok {
			spec.Requirements = append(spec.Requirements, v1alpha1.Requirement{Key: known, Operator: corev1.NodeSelectorOpIn, Values: []string{labels[key]}})
		} else {
			spec.Labels[key] = labels[key]
		}
	}
	for i, r := range from {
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
		if known, ok := machineLabel(r.Key); ok {
			r.Key = known
			spec.Requirements = append(spec.Requirements, r)
			continue
		}
		// Karpenter puts any other label on the node, with whichever allowed value a pod asks for.
		setting := fmt.Sprintf("spec.template.spec.requirements[%d]", i)
		if r.Operator != corev1.NodeSelectorOpIn || len(r.Values) == 0 {
			n.drop(setting, "a pool's nodes all have the same value of "+r.Key+"; set it in spec.labels")
			continue
		}
		spec.Labels[r.Key] = cmp.Or(spec.Labels[r.Key], r.Values[0])
		if len(r.Values) > 1 {
			n.drop(setting, fmt.Sprintf("nodes get only %s=%s; make a pool for each other value", r.Key, spec.Labels[r.Key]))
		}
	}
	n.allowAll(spec, model.LabelArch, "amd64", "arm64")
	n.allowAll(spec, model.LabelKarpenterCapacityType, string(model.OnDemand), string(model.Spot), string(model.Reserved))
	n.change("spec.template.spec.requirements", "bare metal and accelerators are bought only for pods that need them, and burstable types "+
		"only if a requirement lists them; set placement.specialTypes to Compete to let them compete on price")
}

// allowAll writes out what Karpenter means by a key that no requirement names. To Neap that would mean amd64, or no spot.
func (n notebook) allowAll(spec *v1alpha1.NodePoolSpec, key string, values ...string) {
	if slices.ContainsFunc(spec.Requirements, func(r v1alpha1.Requirement) bool { return r.Key == key }) {
		return
	}
	spec.Requirements = append(spec.Requirements, v1alpha1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	n.change("spec.template.spec.requirements", "nothing restricts "+key+", so it is written out as any of "+strings.Join(values, ", ")+
		"; remove that requirement for Neap's safer default")
}

// wellKnown pairs Kubernetes' labels for a machine with the older names that Karpenter takes for them.
var wellKnown = map[string]string{
	corev1.LabelArchStable: "beta.kubernetes.io/arch", corev1.LabelOSStable: "beta.kubernetes.io/os",
	corev1.LabelTopologyZone: corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyRegion: corev1.LabelFailureDomainBetaRegion,
	corev1.LabelInstanceTypeStable: corev1.LabelInstanceType,
}

// machineLabel returns the catalog's name for a label, and false for one that is the user's to set.
func machineLabel(key string) (string, bool) {
	for current, old := range wellKnown {
		if key == current || key == old {
			return current, true
		}
	}
	// EKS Auto Mode has Karpenter's labels under a domain of its own.
	if name, ok := strings.CutPrefix(key, "eks.amazonaws.com/instance-"); ok {
		return awsLabel + name, true
	}
	domain, _, _ := strings.Cut(key, "/")
	return key, strings.HasPrefix(domain, "karpenter.") && key != translate.LabelKarpenterPool || domain == "topology.k8s.aws"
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
