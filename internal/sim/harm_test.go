package sim

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

const (
	newImage  = "faults: [{kind: NewImage, at: 3m}]"
	webBudget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}}"
	logDaemon = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs}, spec: {selector: {matchLabels: {app: logs}},
  template: {metadata: {labels: {app: logs}}, spec: {containers: [{name: c, resources: {requests: {cpu: 10m}}}]}}}}`
)

// everything plants the bug of evicting all of a node's pods that meet a condition, whichever were asked for.
func everything(wanted func(*model.Pod) bool) func(*engine.Options) {
	return inCluster(buggyCluster{evict: func(e *disrupt.Eviction) {
		e.Pods = slices.DeleteFunc(slices.Clone(e.Node.Pods), func(pod *model.Pod) bool { return !wanted(pod) })
	}})
}

func TestEachCheckOfHarmCatchesAPlantedBug(t *testing.T) {
	t.Parallel()
	pool := poolOf("")
	pair := deployment("web", 2, "100m", "")
	for _, c := range []struct {
		bug      string
		scenario *scenario.Scenario
		plant    func(*engine.Options)
		detail   string
		outages  int
	}{
		{"both replicas go at once", small(t, newImage, pool, pair), everything((*model.Pod).IsWork), "was the last ready replica", 1},
		{"half of the replicas go at once", small(t, newImage, pool, deployment("web", 8, "450m", "")), everything((*model.Pod).IsWork), "has lost 3 of its 8", 0},
		{"daemons go with the work", small(t, newImage, pool, logDaemon, deployment("web", 1, "100m", "")),
			inCluster(buggyCluster{evict: func(e *disrupt.Eviction) { e.Pods = e.Node.Pods }}), "while work still ran", 0},
		{"daemons go with the machine", small(t, newImage, pool, logDaemon, pair),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Nomad = &v1alpha1.NomadPool{IgnoreSystemJobs: true} }), "was never evicted", 0},
		{"a successor is taken for its predecessor", small(t, newImage, pool, deployment("web", 1, "100m", "tolerations: [{operator: Exists}]"), deployment("other", 1, "1", "")),
			inCluster(buggyCluster{reread: ageless, view: eachNode(ageless)}), "to which it had come", 0},
		{"a node seems empty", small(t, "", pool, pair, webBudget),
			inCluster(buggyCluster{reread: bare, view: eachNode(bare)}), "whose disruption budget allows no eviction", 1},
		{"a hard lifetime has no grace", small(t, newImage, poolOf("disruption: {terminationGracePeriod: 10m}"), deployment("web", 1, "100m", "volumes: [{name: v, emptyDir: {}}]")),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Disruption.TerminationGracePeriod = &v1alpha1.Duration{} }), "in volume v was lost", 0},
		{"local storage is not protected", small(t, newImage, pool, deployment("web", 1, "100m", "volumes: [{name: v, emptyDir: {}}]")),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Disruption.Protect.LocalStorage = new(false) }), "in volume v was lost", 0},
		{"the node stays in service", small(t, newImage, pool, pair), inCluster(buggyCluster{deaf: true}), "out of service for 30s", 0},
		{"load balancers get no time", small(t, newImage, pool, deployment("web", 1, "100m", "")),
			inPools(func(p *v1alpha1.NodePoolSpec) {
				p.Disruption.Drain.LoadBalancerDelay = &v1alpha1.Duration{Duration: metav1.Duration{Duration: time.Second}}
			}), "out of service for 30s", 0},
	} {
		t.Run(c.bug, func(t *testing.T) {
			t.Parallel()
			clean := run(t, c.scenario, Options{Seed: 1})
			mustPass(t, clean)
			buggy := run(t, c.scenario, Options{Seed: 1, tamper: c.plant})
			mustViolate(t, buggy, NoHarm, c.detail)
			if clean.Outages != 0 || min(buggy.Outages, 1) != c.outages {
				t.Errorf("there were %d outages without the bug and %d with it, want 0 and %d", clean.Outages, buggy.Outages, c.outages)
			}
		})
	}
}

func job(name, annotations string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {template: {metadata: {annotations: {%s}},
  spec: {restartPolicy: Never, containers: [{name: c, resources: {requests: {cpu: 100m}}}]}}}}`, name, annotations)
}

// withPods returns a copy of a node in which each pod is changed.
func withPods(n *model.Node, change func(*model.Pod)) *model.Node {
	n = new(*n)
	n.Pods = slices.Clone(n.Pods)
	for i, pod := range n.Pods {
		n.Pods[i] = new(*pod)
		change(n.Pods[i])
	}
	return n
}

func eachNode(change func(*model.Node) *model.Node) func(*adapter.View) {
	return func(view *adapter.View) {
		view.Nodes = slices.Clone(view.Nodes)
		for i, n := range view.Nodes {
			view.Nodes[i] = change(n)
		}
	}
}

// bare hides a node's pods.
func bare(n *model.Node) *model.Node {
	n = new(*n)
	n.Pods = nil
	return n
}

// ageless hides when a node's pods were created.
func ageless(n *model.Node) *model.Node {
	return withPods(n, func(pod *model.Pod) { pod.Created = epoch })
}

// unguarded hides what protects a node's pods.
func unguarded(n *model.Node) *model.Node {
	return withPods(n, func(pod *model.Pod) {
		pod.Shape = new(*pod.Shape)
		pod.Shape.Guards = model.Guards{}
	})
}

func TestEachMeasureOfHarmShowsAPlantedBug(t *testing.T) {
	t.Parallel()
	const anyPool = `{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: main}, spec: {
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}, {key: neap.dev/capacity-type, operator: In, values: [on-demand]}]}}`
	const pinned = "karpenter.sh/do-not-disrupt: 'true'"
	// The job and the big pod share a large node.
	shrinks := small(t, "demand: [{workload: big, steps: [{at: 5m, replicas: 0}]}]", anyPool, job("train", pinned), deployment("big", 1, "7", ""))
	brief := small(t, "demand: [{workload: web, steps: [{at: 10m, replicas: 0}]}]", poolOf(""), deployment("web", 3, "100m", ""))
	unpinned := inCluster(buggyCluster{reread: unguarded, view: eachNode(unguarded)})
	blind := inCluster(buggyCluster{view: func(view *adapter.View) { view.Pending = nil }})
	// The job runs for all but the minute and a half of its node's boot, and the big pod until the fifth minute.
	jobDays := 18.5 / (24 * 60)
	bigDays := 3.5 / (24 * 60)
	for _, c := range []struct {
		measure  string
		scenario *scenario.Scenario
		plant    func(*engine.Options)
		of       func(Harm) float64
		want     float64
	}{
		{"jobEvictions", shrinks, unpinned, func(h Harm) float64 { return float64(h.JobEvictions) }, 1},
		{"evictionsPerPodDay", shrinks, unpinned, func(h Harm) float64 { return h.EvictionsPerPodDay }, 1 / (jobDays + bigDays)},
		{"worstEvictionsPerDay", shrinks, unpinned, func(h Harm) float64 { return h.WorstEvictionsPerDay }, 1 / jobDays},
		{"neverRan", brief, blind, func(h Harm) float64 { return float64(h.NeverRan) }, 3},
	} {
		t.Run(c.measure, func(t *testing.T) {
			t.Parallel()
			if got := c.of(run(t, c.scenario, Options{Seed: 1}).Harm); got != 0 {
				t.Errorf("without the bug it is %v", got)
			}
			if got := c.of(run(t, c.scenario, Options{Seed: 1, tamper: c.plant}).Harm); math.Abs(got-c.want) > 0.05*c.want {
				t.Errorf("with the bug it is %v, want about %v", got, c.want)
			}
		})
	}
}
