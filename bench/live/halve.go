package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/neap/neap/e2e/testbed"
)

// halvingResult is a fleet that was grown from nothing, and the same once it had lost half its pods.
type halvingResult struct {
	Seed             uint64  `json:"seed"`
	Autoscaler       string  `json:"autoscaler"`
	SecondsToRunning float64 `json:"secondsToRunning"`
	Grown            phase   `json:"grown"`
	Halved           phase   `json:"halved"`
	// MemoryMiB is the controller's peak resident size. Neap's includes its simulated cloud and kubelets.
	MemoryMiB int `json:"memoryMiB"`
}

func (r halvingResult) row() string {
	return fmt.Sprintf("%d\t%s\t%.0f s\t%.3f/h\t%d\t%.3f/h\t%d\t%.0f s\t%t\t%d + %d\t%d MiB", r.Seed, r.Autoscaler, r.SecondsToRunning,
		r.Grown.Cost, r.Grown.Nodes, r.Halved.Cost, r.Halved.Nodes, r.Halved.Seconds, r.Halved.Settled, r.Grown.Evictions, r.Halved.Evictions, r.MemoryMiB)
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

func (t *trial) halving(ctx context.Context, name string) (halvingResult, error) {
	r := halvingResult{Seed: t.seed, Autoscaler: name}
	random := rand.New(rand.NewPCG(t.seed, 0))
	deployments := drawDeployments(random, t.workloads, t.peak)
	peak, took, err := t.grow(ctx, deployments)
	if err != nil {
		return r, err
	}
	r.SecondsToRunning = took.Seconds()
	var quiet time.Duration
	if t.settleGrown {
		quiet = t.quiet
	}
	r.Grown, err = t.settle(ctx, name, quiet, peak, peak)
	if err != nil {
		return r, err
	}
	if err := t.halve(ctx, random, deployments); err != nil {
		return r, err
	}
	r.Halved, err = t.settle(ctx, name, t.quiet, peak-peak/2, peak+r.Grown.Evictions)
	if err != nil {
		return r, err
	}
	r.MemoryMiB, err = peakMemory(t.controller.PID())
	return r, err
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
	start := time.Now()
	changed := start
	last := ""
	err = testbed.Poll(ctx, t.patience, "the fleet settles", func() error {
		var state []string
		p := phase{Evictions: int(t.created.Load()) - createdBefore}
		for _, node := range t.nodes() {
			state = append(state, fmt.Sprint(node.Name, node.Spec.Unschedulable, len(node.Spec.Taints)))
			p.Cost += t.price(node)
			p.Nodes++
		}
		slices.Sort(state)
		if now := fmt.Sprint(state, p.Evictions); now != last {
			changed = time.Now()
			last = now
			log.Printf("seed %d, %s: %d nodes at %.3f an hour for %d pods, %d evictions", t.seed, name, p.Nodes, p.Cost, pods, p.Evictions)
		}
		if err := t.running(pods); err != nil {
			changed = time.Now()
			return err
		}
		p.Seconds = changed.Sub(start).Seconds()
		p.Settled = time.Since(changed) >= quiet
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
