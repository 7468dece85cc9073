package azure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/groupcloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

const templateTagPrefix = "k8s.io_cluster-autoscaler_node-template_"

// describeTemplate works out what node the set would add.
func (g *group) describeTemplate(ctx context.Context, described *cloud.Group) error {
	hints := g.hints()
	var ignored []string
	described.Options, ignored = nodegroup.ParseOptions(nodegroup.WithPrefix(hints, "autoscaling-options/"))
	described.Warnings = append(described.Warnings, ignored...)

	profile := g.Properties.VirtualMachineProfile
	if profile == nil {
		return errors.New("it has no profile")
	}
	s := setup{aks: g.agentPool() != "", diskGiB: profile.StorageProfile.OSDisk.DiskSizeGB, dataDisks: int64(len(profile.StorageProfile.DataDisks))}
	if g.pool != nil {
		s.pods = g.pool.Properties.MaxPods
	}
	machines, err := g.machineTypes(ctx, s)
	if err != nil {
		return err
	}
	t := nodegroup.Common(machines)
	t.CapacityType = capacityType(g.spot())
	if g.spot() && g.Properties.PriorityMixPolicy != nil {
		// It is planned at the higher price, and as neither kind.
		t.CapacityType = cloud.OnDemand
		t.Uncertain = append(t.Uncertain, model.LabelCapacityType, model.LabelKarpenterCapacityType)
	}
	t.Zones = zoneNames(g.Location, g.Zones)
	labels, taints := g.sets.catalog.onSale(t.Zones[0], t.CapacityType, s)
	maps.Copy(t.Labels, labels)
	t.Taints = taints
	if len(t.Zones) > 1 {
		delete(t.Labels, g.sets.catalog.zoneLabel())
		t.Uncertain = append(t.Uncertain, g.sets.catalog.zoneLabel(), corev1.LabelFailureDomainBetaZone)
	}
	if profile.OSProfile.WindowsConfiguration != nil {
		t.Labels[corev1.LabelOSStable] = "windows"
	}
	if err := g.addOrchestrators(t); err != nil {
		return err
	}
	nodegroup.ApplyHints(t, hints, func(hint string, err error) {
		nodegroup.Warn(described, "the tag for the %s is ignored: %v", hint, err)
	})
	t.Taints = nodegroup.LastingTaints(t.Taints)
	described.Template = t
	g.sets.catalog.priceWait.Price(ctx, described, func(ctx context.Context) (groupcloud.PriceOf, error) {
		return g.sets.catalog.readPrices(ctx, g.Location)
	})
	return nil
}

// hints reads Cluster Autoscaler's tags, in whose names an underscore stands for a slash and ~2 for an underscore.
func (g *group) hints() map[string]string {
	hints := map[string]string{}
	for name, value := range g.Tags {
		if strings.HasPrefix(strings.ToLower(name), templateTagPrefix) {
			hints[strings.NewReplacer("_", "/", "~2", "_").Replace(name[len(templateTagPrefix):])] = value
		}
	}
	return hints
}

func (g *group) machineTypes(ctx context.Context, s setup) (machines []cloud.MachineType, err error) {
	sizes, err := g.sets.catalog.readSizes(ctx, g.Location)
	if err != nil {
		return nil, err
	}
	names := g.Properties.SKUProfile.VMSizes
	if len(names) == 0 {
		names = []struct{ Name string }{{g.SKU.Name}}
	}
	for _, named := range names {
		size, known := sizes[strings.ToLower(named.Name)]
		if !known {
			return nil, fmt.Errorf("%s has no size %s", g.Location, named.Name)
		}
		machines = append(machines, g.sets.catalog.describe(size, g.Location, s))
	}
	return machines, nil
}

// addOrchestrators adds what AKS or Nomad says of the set on each of its nodes.
func (g *group) addOrchestrators(t *cloud.Template) error {
	if g.sets.nomad {
		t.Labels["attr.platform.azure.scale-set"] = g.Name
	} else if name := g.agentPool(); name != "" {
		t.Labels["agentpool"] = name
		t.Labels[aksDomain+"agentpool"] = name
	}
	if g.pool == nil {
		return nil
	}
	maps.Copy(t.Labels, g.pool.Properties.NodeLabels)
	t.Labels[aksDomain+"mode"] = strings.ToLower(g.pool.Properties.Mode)
	for _, text := range g.pool.Properties.NodeTaints {
		// Without one of its taints, the template would invite pods that can never land.
		taint, err := nodegroup.ParseTaint(text)
		if err != nil {
			return err
		}
		if !slices.Contains(t.Taints, taint) {
			t.Taints = append(t.Taints, taint)
		}
	}
	return nil
}
