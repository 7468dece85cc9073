package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"runtime"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	fakeclient "sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/fake"
	provisioning "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/test"

	"github.com/neap/neap/cloud"
)

// runKarpenter times Karpenter's scheduler with its default of one worker and no time-out.
// Each node is priced at the cheapest offering that its claim allows.
func runKarpenter(ctx context.Context, w *work, catalog []cloud.MachineType) (result, error) {
	ctx = options.ToContext(log.IntoContext(ctx, logr.Discard()), test.Options())
	pool := test.NodePool()
	pool.Spec.Limits = nil
	pools := []*v1.NodePool{pool}
	provider := fake.NewCloudProvider()
	provider.InstanceTypes = instanceTypes(catalog)
	byPool := map[string][]*cloudprovider.InstanceType{pool.Name: provider.InstanceTypes}
	client := fakeclient.NewFakeClient()
	cluster := state.NewCluster(clock.RealClock{}, client, provider)
	// The scheduler sorts and relaxes what it is given.
	pods := make([]*corev1.Pod, len(w.pods))
	for i, pod := range w.pods {
		pods[i] = pod.DeepCopy()
	}

	runtime.GC()
	start := time.Now()
	topology, err := provisioning.NewTopology(ctx, client, cluster, nil, pools, byPool, pods)
	if err != nil {
		return result{}, err
	}
	recorder := events.NewRecorder(&record.FakeRecorder{})
	solved, err := provisioning.NewScheduler(ctx, client, pools, cluster, nil, topology, byPool, w.daemons, recorder, clock.RealClock{}, nil, nil).Solve(ctx, pods)
	r := result{Seconds: time.Since(start).Seconds(), Nodes: len(solved.NewNodeClaims)}
	if err != nil {
		return r, err
	}

	placed := 0
	for _, claim := range solved.NewNodeClaims {
		cheapest := math.Inf(1)
		for _, t := range claim.InstanceTypeOptions {
			for _, offering := range t.Offerings.Available().Compatible(claim.Requirements) {
				cheapest = min(cheapest, offering.Price)
			}
		}
		r.Cost += cheapest
		placed += len(claim.Pods)
	}
	if placed != len(pods) {
		return r, fmt.Errorf("%w: %d of %d", errUnplaced, placed, len(pods))
	}
	return r, nil
}

func instanceTypes(catalog []cloud.MachineType) []*cloudprovider.InstanceType {
	var types []*cloudprovider.InstanceType
	for _, t := range catalog {
		// What a catalog leaves out has no limit; to Karpenter it would be zero.
		capacity := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1M"), corev1.ResourceEphemeralStorage: resource.MustParse("1Pi")}
		maps.Copy(capacity, t.Allocatable)
		labels := map[string]string{corev1.LabelInstanceTypeStable: t.Name, corev1.LabelOSStable: "linux"}
		maps.Copy(labels, t.Labels)
		for key := range labels {
			v1.WellKnownLabels.Insert(key)
		}
		converted := &cloudprovider.InstanceType{
			Name: t.Name, Capacity: capacity, Overhead: &cloudprovider.InstanceTypeOverhead{},
			Requirements: scheduling.NewLabelRequirements(labels),
		}
		var zones, capacityTypes []string
		for _, o := range t.Offerings {
			capacityType := string(cmp.Or(o.CapacityType, cloud.OnDemand))
			zones = append(zones, o.Zone)
			capacityTypes = append(capacityTypes, capacityType)
			converted.Offerings = append(converted.Offerings, &cloudprovider.Offering{
				Price: o.Price, Available: o.Available == nil || *o.Available > 0,
				Requirements: scheduling.NewLabelRequirements(map[string]string{corev1.LabelTopologyZone: o.Zone, v1.CapacityTypeLabelKey: capacityType}),
			})
		}
		converted.Requirements.Add(
			scheduling.NewRequirement(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, zones...),
			scheduling.NewRequirement(v1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, capacityTypes...))
		types = append(types, converted)
	}
	return types
}
