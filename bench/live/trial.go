package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/neap/neap/e2e/testbed"
)

// trial is one autoscaler's turn on a control plane.
type trial struct {
	*testbed.ControlPlane
	*settings
	seed                uint64
	controller          *testbed.Process
	nodeCache, podCache cache.SharedIndexInformer
	// created counts the workloads' pods. Any beyond their replicas took the place of an evicted one.
	created atomic.Int64
}

// run starts the autoscaler, takes a measurement, and leaves the control plane empty.
func (t *trial) run(ctx context.Context, e entrant, measure func(context.Context) error) (err error) {
	turn, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := t.watch(turn); err != nil {
		return err
	}
	t.controller, err = e.start(turn, t)
	if err != nil {
		return err
	}
	err = measure(turn)
	t.controller.Kill()
	if err != nil {
		return fmt.Errorf("%s, seed %d: %w\n%s", e.name, t.seed, err, t.controller.Tail(20))
	}
	cancel()
	return t.sweep(ctx)
}

func (t *trial) watch(ctx context.Context) error {
	t.nodeCache = coreinformers.NewNodeInformer(t.Client, 0, nil)
	t.podCache = coreinformers.NewFilteredPodInformer(t.Client, metav1.NamespaceDefault, 0, nil, func(o *metav1.ListOptions) {
		o.LabelSelector = "app!=agent"
	})
	_, err := t.podCache.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { t.created.Add(1) }})
	go t.nodeCache.RunWithContext(ctx)
	go t.podCache.RunWithContext(ctx)
	return err
}

func cached[T any](informer cache.SharedIndexInformer) []*T {
	var all []*T
	for _, object := range informer.GetStore().List() {
		all = append(all, object.(*T))
	}
	return all
}

func (t *trial) nodes() []*corev1.Node { return cached[corev1.Node](t.nodeCache) }
func (t *trial) pods() []*corev1.Pod   { return cached[corev1.Pod](t.podCache) }

// grow starts the services on no nodes. It returns their pods, and how long those took to run.
func (t *trial) grow(ctx context.Context, services []*appsv1.Deployment) (pods int, took time.Duration, err error) {
	if err := t.Objects.Create(ctx, nodeAgent()); err != nil {
		return 0, 0, err
	}
	// Neither is timed while it starts.
	time.Sleep(20 * time.Second)
	start := time.Now()
	for _, d := range services {
		pods += int(*d.Spec.Replicas)
		if err := t.Objects.Create(ctx, d); err != nil {
			return 0, 0, err
		}
	}
	err = testbed.Poll(ctx, t.patience, "all pods run", func() error { return t.running(pods) })
	return pods, time.Since(start), err
}

func (t *trial) running(want int) error {
	pods := t.pods()
	running := 0
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			running++
		}
	}
	if running != want || len(pods) != want {
		return fmt.Errorf("%d of %d pods run, and %d should", running, len(pods), want)
	}
	return nil
}

func (t *trial) hourlyCost() (cost float64) {
	for _, node := range t.nodes() {
		cost += t.price(node)
	}
	return cost
}

func (t *trial) price(node *corev1.Node) float64 {
	for _, machine := range t.catalog {
		if machine.Name != node.Labels[corev1.LabelInstanceTypeStable] {
			continue
		}
		for _, o := range machine.Offerings {
			if o.Zone == node.Labels[corev1.LabelTopologyZone] {
				return o.Price
			}
		}
	}
	return math.NaN()
}

// sweep leaves the control plane empty for the next autoscaler.
func (t *trial) sweep(ctx context.Context) error {
	kinds := [][2]string{
		{"batch/v1", "Job"}, {"apps/v1", "Deployment"}, {"apps/v1", "ReplicaSet"}, {"apps/v1", "DaemonSet"}, {"v1", "Pod"}, {"v1", "Node"},
		{"karpenter.sh/v1", "NodeClaim"}, {"karpenter.sh/v1", "NodePool"}, {"neap.dev/v1alpha1", "NodeClaim"}, {"v1", "ConfigMap"},
	}
	return testbed.Poll(ctx, testbed.Patience, "the cluster is empty", func() error {
		var errs []error
		for _, kind := range kinds {
			list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind[0], "kind": kind[1] + "List"}}
			if err := t.Objects.List(ctx, list); err != nil && !meta.IsNoMatchError(err) {
				return err
			}
			for _, item := range list.Items {
				if kind[1] == "ConfigMap" && !strings.HasPrefix(item.GetName(), "neap") {
					continue
				}
				if len(item.GetFinalizers()) > 0 {
					errs = append(errs, t.Objects.Patch(ctx, &item, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
				}
				errs = append(errs, fmt.Errorf("%s %s is left", kind[1], item.GetName()), t.Objects.Delete(ctx, &item, client.GracePeriodSeconds(0)))
			}
		}
		return errors.Join(errs...)
	})
}
