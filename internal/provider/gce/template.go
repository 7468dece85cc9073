package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/groupcloud"
	"github.com/neap/neap/internal/provider/jsonapi"
	"github.com/neap/neap/internal/provider/memo"
	"github.com/neap/neap/internal/provider/nodegroup"
)

type instanceTemplate struct {
	Properties struct {
		MachineType       string
		GuestAccelerators []struct {
			AcceleratorType  link
			AcceleratorCount int64
		}
		Disks []struct {
			Boot             bool
			InitializeParams struct {
				DiskSizeGiB int64 `json:"diskSizeGb,string"`
			}
		}
		Metadata struct {
			Items []struct{ Key, Value string }
		}
		Scheduling struct {
			Preemptible       bool
			ProvisioningModel string
		}
	}
}

// templates works out what node a group would add.
type templates struct {
	in      *project
	catalog *catalog
	// An instance template cannot be changed, but one can be made again under the same name.
	byLink    memo.Cache[instanceTemplate]
	types     memo.Cache[machineType]
	priceWait groupcloud.PriceWait
}

func newTemplates(in *project, opts Options, cat *catalog) *templates {
	return &templates{
		in: in, catalog: cat,
		byLink: memo.Cache[instanceTemplate]{TTL: 10 * time.Minute, Stale: opts.Log}, types: memo.Cache[machineType]{TTL: 6 * time.Hour, Stale: opts.Log},
	}
}

func cached[Reply any](ctx context.Context, cache *memo.Cache[Reply], c *jsonapi.Client, path string) (Reply, error) {
	return cache.Get(ctx, path, func(ctx context.Context) (Reply, error) { return jsonapi.Get[Reply](ctx, c, path, nil) })
}

// template is that of the version which takes whatever a canary leaves.
func (m *manager) template() link {
	for _, version := range m.Versions {
		if version.TargetSize.Fixed == nil && version.TargetSize.Percent == nil {
			return version.InstanceTemplate
		}
	}
	return m.InstanceTemplate
}

func (m *manager) zones() (zones []string) {
	if !m.regional() {
		return []string{m.location()}
	}
	for _, in := range m.DistributionPolicy.Zones {
		zones = append(zones, in.Zone.name())
	}
	return slices.Sorted(slices.Values(zones))
}

func (ts *templates) describe(ctx context.Context, g *group, described *cloud.Group) error {
	source, err := cached(ctx, &ts.byLink, ts.in.compute, g.template().path())
	if err != nil {
		return err
	}
	types, err := ts.typesOf(ctx, g, source)
	if err != nil {
		return err
	}
	env, err := source.kubeEnv()
	if err != nil {
		return fmt.Errorf("the kube-env of %s: %w", g.template().name(), err)
	}
	s := setup{gke: g.pool != nil, diskGiB: source.bootDiskGiB(), pods: env.pods, reserved: env.reserved, keptFree: env.keptFree}
	if g.pool != nil {
		s.pods = cmp.Or(g.pool.MaxPodsConstraint.MaxPodsPerNode, s.pods)
	}
	var machines []cloud.MachineType
	for _, name := range slices.Sorted(maps.Keys(types)) {
		machines = append(machines, ts.catalog.describe(types[name], s))
	}
	t := nodegroup.Common(machines)
	t.Zones = g.zones()
	t.CapacityType = cloud.OnDemand
	if scheduling := source.Properties.Scheduling; scheduling.Preemptible || scheduling.ProvisioningModel == "SPOT" {
		t.CapacityType = cloud.Spot
	}
	zone := t.Zones[0]
	if len(t.Zones) > 1 {
		zone = ""
		t.Uncertain = append(t.Uncertain, ts.catalog.zoneLabel(), corev1.LabelFailureDomainBetaZone)
	}
	// Only kube-env tells GKE's spot machines from its preemptible ones, which have another label.
	maps.Copy(t.Labels, ts.catalog.saleLabels(zone, t.CapacityType, setup{}))
	nodegroup.ApplyHints(t, env.hints, func(hint string, err error) {
		nodegroup.Warn(described, "the %s of its kube-env is ignored: %v", hint, err)
	})
	t.Taints = nodegroup.LastingTaints(t.Taints)

	var ignored []string
	described.Options, ignored = nodegroup.ParseOptions(env.options)
	described.Warnings = append(described.Warnings, ignored...)
	described.Template = t
	ts.priceWait.Price(ctx, described, func(ctx context.Context) (groupcloud.PriceOf, error) {
		prices, err := ts.catalog.prices.read(ctx)
		if err != nil {
			return nil, err
		}
		return prices(types[t.MachineType]), nil
	})
	return nil
}

// typesOf returns, by name, the types that a group may start, each with the GPUs that its template attaches.
func (ts *templates) typesOf(ctx context.Context, g *group, source instanceTemplate) (map[string]machineType, error) {
	var names []string
	for _, selection := range g.InstanceFlexibilityPolicy.InstanceSelections {
		names = append(names, selection.MachineTypes...)
	}
	if len(names) == 0 {
		names = []string{source.Properties.MachineType}
	}
	if len(g.zones()) == 0 {
		return nil, errors.New("it names no zone")
	}
	types := map[string]machineType{}
	for _, name := range names {
		// This call knows custom types too, which no list has.
		t, err := cached(ctx, &ts.types, ts.in.compute, ts.in.at(g.zones()[0], "machineTypes", link(name).name()))
		if err != nil {
			return nil, err
		}
		if attached := source.Properties.GuestAccelerators; len(attached) > 0 {
			t.Accelerators = nil
			for _, a := range attached {
				t.Accelerators = append(t.Accelerators, accelerator{Type: a.AcceleratorType.name(), Count: a.AcceleratorCount})
			}
		}
		types[t.Name] = t
	}
	return types, nil
}

func (t instanceTemplate) bootDiskGiB() int64 {
	for _, disk := range t.Properties.Disks {
		if disk.Boot {
			return disk.InitializeParams.DiskSizeGiB
		}
	}
	return 0
}
