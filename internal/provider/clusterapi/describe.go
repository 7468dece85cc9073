package clusterapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// infrastructure is what a provider's machine template may say of its machines.
type infrastructure struct {
	Status struct {
		Capacity corev1.ResourceList `json:"capacity"`
		NodeInfo struct {
			Architecture    string `json:"architecture"`
			OperatingSystem string `json:"operatingSystem"`
		} `json:"nodeInfo"`
	} `json:"status"`
}

func (p *provider) describe(ctx context.Context, g *group) cloud.Group {
	described := g.sizes
	described.Pool = cmp.Or(g.Annotations[model.LabelPool], g.Labels[model.LabelPool])
	var ignored []string
	described.Options, ignored = nodegroup.ParseOptions(nodegroup.WithPrefix(g.Annotations, annotationOptions))
	described.Warnings = append(described.Warnings, ignored...)

	infra, unread := p.infrastructure(ctx, g)
	var err error
	described.Template, err = g.template(infra)
	if err != nil {
		nodegroup.Warn(&described, "it cannot grow from zero: %v", errors.Join(err, unread))
	}
	for _, m := range g.machines {
		if m.Spec.ProviderID == "" && !g.leaving(m) {
			described.Failure = cmp.Or(described.Failure, m.failure())
		}
	}
	if g.paused() {
		nodegroup.Warn(&described, "it is paused, so it is not resized")
		described.Min = described.Target
		described.Max = described.Target
	}
	if _, external := g.Annotations[annotationManagedBy]; external {
		nodegroup.Warn(&described, "it is annotated %s, so its provider may ignore its replicas", annotationManagedBy)
	}
	if g.rollingOut() {
		nodegroup.Warn(&described, "it is rolling out, and does not shrink until that ends")
		described.Min = min(max(described.Min, described.Target), described.Max)
	}
	if g.picksItsOwnVictim() {
		nodegroup.Warn(&described, "it does not shrink, because its provider would not remove the chosen node")
		described.Min = min(max(described.Min, g.delivered()), described.Max)
	}
	return described
}

// infrastructure returns an empty description with any error.
func (p *provider) infrastructure(ctx context.Context, g *group) (*infrastructure, error) {
	object, err := p.referred(ctx, g.Namespace, g.Spec.Template.Spec.InfrastructureRef)
	if err != nil {
		return &infrastructure{}, err
	}
	infra, err := decode[infrastructure](object)
	return cmp.Or(infra, &infrastructure{}), err
}

// template joins what the infrastructure says with the annotations, which win. An annotation that
// cannot be read leaves the group without one: a guess could buy machines that no pod can use.
func (g *group) template(infra *infrastructure) (*cloud.Template, error) {
	hints := nodegroup.WithPrefix(g.Annotations, annotationCapacity)
	room, err := capacity(infra.Status.Capacity, hints)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{
		corev1.LabelArchStable: cmp.Or(infra.Status.NodeInfo.Architecture, "amd64"),
		corev1.LabelOSStable:   cmp.Or(infra.Status.NodeInfo.OperatingSystem, "linux"),
	}
	for key, value := range g.Spec.Template.Metadata.Labels {
		if reachesNode(key) {
			labels[key] = value
		}
	}
	for _, pair := range items(hints["labels"]) {
		key, value, _ := strings.Cut(pair, "=")
		err = errors.Join(err, nodegroup.CheckLabel(key, value))
		labels[key] = value
	}
	taints := slices.Clone(g.Spec.Template.Spec.Taints)
	for _, text := range items(hints["taints"]) {
		taint, fault := nodegroup.ParseTaint(text)
		taints = append(slices.DeleteFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }), taint)
		err = errors.Join(err, fault)
	}
	t := nodegroup.Template(room, labels, taints)
	if domain := g.Spec.Template.Spec.FailureDomain; len(t.Zones) == 0 && domain != "" {
		t.Zones = []string{domain}
	} else if len(t.Zones) == 0 {
		t.Zones = g.Spec.FailureDomains
	}
	if text, priced := g.Annotations[annotationPrice]; priced {
		price, fault := nodegroup.ParseAmount(text)
		t.Price = price.AsApproximateFloat64()
		err = errors.Join(err, fault)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func items(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// reachesNode reports whether Cluster API copies a Machine's label to its Node.
func reachesNode(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return domain == "node-role.kubernetes.io" ||
		strings.HasSuffix("."+domain, ".node-restriction.kubernetes.io") || strings.HasSuffix("."+domain, ".node.cluster.x-k8s.io")
}

func capacity(reported corev1.ResourceList, hints map[string]string) (corev1.ResourceList, error) {
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")} // the kubelet's default
	maps.Copy(room, reported)
	amounts := map[corev1.ResourceName]string{
		corev1.ResourceCPU:              hints["cpu"],
		corev1.ResourceMemory:           hints["memory"],
		corev1.ResourceEphemeralStorage: hints["ephemeral-disk"],
		corev1.ResourcePods:             hints["maxPods"],
	}
	// With a DRA driver, the node does not advertise the count, unless it has a type of resource too.
	if hints["dra-driver"] == "" || hints["gpu-type"] != "" {
		amounts[corev1.ResourceName(cmp.Or(hints["gpu-type"], "nvidia.com/gpu"))] = hints["gpu-count"]
	}
	// NVIDIA's resource stands for the devices of its driver too, and that of the driver would rule the plugin out.
	if driver := hints["dra-driver"]; driver != "" && model.CountOf(driver) != model.Resource(hints["gpu-type"]) {
		amounts[corev1.ResourceName(model.DevicesOf(driver))] = hints["gpu-count"]
	}
	for _, pair := range items(hints["csi-driver"]) {
		driver, limit, _ := strings.Cut(pair, "=")
		amounts[corev1.ResourceName("attachable-volumes-csi-"+driver)] = limit
	}
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if amounts[name] == "" {
			continue
		}
		amount, err := nodegroup.ParseAmount(amounts[name])
		if err != nil {
			return nil, fmt.Errorf("the annotation for %s: %w", name, err)
		}
		if !amount.IsZero() {
			room[name] = amount
		}
	}
	if room.Cpu().Sign() <= 0 || room.Memory().Sign() <= 0 {
		return nil, fmt.Errorf("annotate it with %scpu and %[1]smemory, since its infrastructure template gives no capacity", annotationCapacity)
	}
	return room, nil
}
