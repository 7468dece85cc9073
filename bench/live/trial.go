package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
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

type result struct {
	Seed             uint64  `json:"seed"`
	Autoscaler       string  `json:"autoscaler"`
	SecondsToRunning float64 `json:"secondsToRunning"`
	Grown            phase   `json:"grown"`
	Halved           phase   `json:"halved"`
	// MemoryMiB is the controller's peak resident size. Neap's includes its simulated cloud and kubelets.
	MemoryMiB int `json:"memoryMiB"`
}

// phase is a fleet that has settled, or else the cheapest that ran all pods before patience ran out.
type phase struct {
	Cost  float64 `json:"cost"`
	Nodes int     `json:"nodes"`
	// Seconds runs until the change that made this fleet.
	Seconds   float64 `json:"seconds"`
	Evictions int     `json:"evictions"`
	Settled   bool    `json:"settled"`
}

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

func (t *trial) run(ctx context.Context, e entrant) (r result, err error) {
	r = result{Seed: t.seed, Autoscaler: e.name}
	turn, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := t.watch(turn); err != nil {
		return r, err
	}
	if t.controller, err = e.start(turn, t); err != nil {
		return r, err
	}
	err = t.measure(turn, &r)
	t.controller.Kill()
	if err != nil {
		return r, fmt.Errorf("%w\n%s", err, t.controller.Tail(20))
	}
	cancel()
	return r, t.sweep(ctx)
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

func (t *trial) measure(ctx context.Context, r *result) (err error) {
	random := rand.New(rand.NewPCG(t.seed, 0))
	deployments := drawDeployments(random, t.workloads, t.peak)
	if err := t.Objects.Create(ctx, nodeAgent()); err != nil {
		return err
	}
	// Neither is timed while it starts.
	time.Sleep(20 * time.Second)
	start, peak := time.Now(), 0
	for _, d := range deployments {
		peak += int(*d.Spec.Replicas)
		if err := t.Objects.Create(ctx, d); err != nil {
			return err
		}
	}
	if err := testbed.Poll(ctx, t.patience, "all pods run", func() error { return t.running(peak) }); err != nil {
		return err
	}
	r.SecondsToRunning = time.Since(start).Seconds()
	var quiet time.Duration
	if t.settleGrown {
		quiet = t.quiet
	}
	if r.Grown, err = t.settle(ctx, r.Autoscaler, quiet, peak, peak); err != nil {
		return err
	}
	if err := t.halve(ctx, random, deployments); err != nil {
		return err
	}
	if r.Halved, err = t.settle(ctx, r.Autoscaler, t.quiet, peak-peak/2, peak+r.Grown.Evictions); err != nil {
		return err
	}
	r.MemoryMiB, err = peakMemory(t.controller.PID())
	return err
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

// halve removes the same number of each Deployment's pods for every autoscaler, and which ones at random.
func (t *trial) halve(ctx context.Context, random *rand.Rand, deployments []*appsv1.Deployment) error {
	var owners []*appsv1.Deployment
	for _, d := range deployments {
		owners = append(owners, slices.Repeat([]*appsv1.Deployment{d}, int(*d.Spec.Replicas))...)
	}
	lost := map[*appsv1.Deployment]int{}
	for _, i := range random.Perm(len(owners))[:len(owners)/2] {
		lost[owners[i]]++
	}
	patch := func(object client.Object, format string, args ...any) error {
		return t.Objects.Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
	}
	for _, d := range deployments {
		// Names are random, so their order is.
		pods := slices.DeleteFunc(t.pods(), func(pod *corev1.Pod) bool { return pod.Labels["app"] != d.Name })
		slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
		for _, pod := range pods[:min(lost[d], len(pods))] {
			if err := patch(pod.DeepCopy(), `{"metadata": {"annotations": {%q: "-1"}}}`, corev1.PodDeletionCost); err != nil {
				return err
			}
		}
	}
	for _, d := range deployments {
		if err := patch(d, `{"spec": {"replicas": %d}}`, int(*d.Spec.Replicas)-lost[d]); err != nil {
			return err
		}
	}
	return nil
}

// settle waits until so many pods run and nothing has changed for a while.
func (t *trial) settle(ctx context.Context, name string, quiet time.Duration, pods, createdBefore int) (best phase, err error) {
	start, changed, last := time.Now(), time.Now(), ""
	err = testbed.Poll(ctx, t.patience, "the fleet settles", func() error {
		var state []string
		p := phase{Evictions: int(t.created.Load()) - createdBefore}
		for _, node := range t.nodes() {
			state = append(state, fmt.Sprint(node.Name, node.Spec.Unschedulable, len(node.Spec.Taints)))
			p.Nodes, p.Cost = p.Nodes+1, p.Cost+t.price(node)
		}
		slices.Sort(state)
		if now := fmt.Sprint(state, p.Evictions); now != last {
			changed, last = time.Now(), now
			log.Printf("seed %d, %s: %d nodes at %.3f an hour for %d pods, %d evictions", t.seed, name, p.Nodes, p.Cost, pods, p.Evictions)
		}
		if err := t.running(pods); err != nil {
			changed = time.Now()
			return err
		}
		p.Seconds, p.Settled = changed.Sub(start).Seconds(), time.Since(changed) >= quiet
		// In the middle of a replacement both machines are paid for, which is not held against a fleet.
		if best.Nodes == 0 || p.Settled || p.Cost < best.Cost {
			best = p
		}
		if !p.Settled || t.controller.Exited() {
			return errors.New("it is still changing, or its controller has exited")
		}
		return nil
	})
	if best.Nodes > 0 && !t.controller.Exited() {
		return best, ctx.Err()
	}
	return best, err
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

func peakMemory(pid int) (mib int, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	return kib >> 10, err
}

// sweep leaves the control plane empty for the next autoscaler.
func (t *trial) sweep(ctx context.Context) error {
	kinds := [][2]string{
		{"apps/v1", "Deployment"}, {"apps/v1", "ReplicaSet"}, {"apps/v1", "DaemonSet"}, {"v1", "Pod"}, {"v1", "Node"},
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
