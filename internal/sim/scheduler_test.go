package sim

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// idle returns a cluster with no autoscaler, once its three std-2 nodes have joined.
func idle(t *testing.T, demand string, documents ...string) *World {
	t.Helper()
	w, err := New(small(t, "demand: ["+demand+"]", append(documents, poolOf(""), groupOf("theirs", "other", 3))...), Options{Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	w.supervisor.kill(w.supervisor.processes[0])
	w.Advance(2 * time.Minute)
	return w
}

// layout returns the number of running pods of a workload on each node, in ascending order, and how many are pending.
func layout(w *World, name string) (counts []int, pending int) {
	byNode := map[*node]int{}
	for _, p := range w.cluster.pods {
		switch {
		case p.workload.Name != "default/"+name || p.terminating:
		case p.node == nil:
			pending++
		default:
			byNode[p.node]++
		}
	}
	return slices.Sorted(maps.Values(byNode)), pending
}

func TestTheSchedulerPlacesAsKubernetesDoes(t *testing.T) {
	const self = "labelSelector: {matchLabels: {app: web}}"
	for name, c := range map[string]struct {
		cpu, spec string
		counts    []int
		pending   int
	}{
		"it spreads":    {"100m", "", []int{2, 2, 2}, 0},
		"room":          {"1", "", []int{1, 1, 1}, 3},
		"node selector": {"100m", "nodeSelector: {topology.kubernetes.io/zone: zone-b}", nil, 6},
		"anti-affinity": {"100m", "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, " + self + "}]}}", []int{1, 1, 1}, 3},
		"affinity":      {"500m", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, " + self + "}]}}", []int{3}, 3},
		"a soft pull":   {"100m", "affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname, " + self + "}}]}}", []int{6}, 0},
		"too few zones": {"100m", "topologySpreadConstraints: [{maxSkew: 2, minDomains: 2, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, " + self + "}]", []int{1, 1}, 4},
	} {
		w := idle(t, "{workload: web, steps: [{at: 3m, replicas: 6}]}", deployment("web", 0, c.cpu, c.spec))
		w.Advance(2 * time.Minute)
		if counts, pending := layout(w, "web"); !cmp.Equal(counts, c.counts) || pending != c.pending {
			t.Errorf("%s: %v on nodes and %d pending, want %v and %d", name, counts, pending, c.counts, c.pending)
		}
	}
}

func TestAHintKeepsRoomAndOutlastsAFailure(t *testing.T) {
	w := idle(t, "{workload: early, steps: [{at: 3m, replicas: 1}]}, {workload: late, steps: [{at: 4m, replicas: 1}]}",
		deployment("early", 0, "1500m", ""), deployment("late", 0, "1500m", ""))
	for _, n := range w.cluster.nodes {
		n.mark = model.Held
	}
	w.Advance(3 * time.Minute)
	late := w.cluster.pods["default/late-0"]
	target := w.cluster.nodes[1]
	late.nominated = target.name
	w.cluster.schedulingDue = true
	w.Advance(time.Second)
	if late.nominated != target.name {
		t.Fatal("a failed attempt cleared the hint")
	}
	target.mark = model.Open
	w.cluster.schedulingDue = true
	w.Advance(time.Second)
	if late.node != target || w.cluster.pods["default/early-0"].node != nil {
		t.Error("the pod that was first in the queue took the room of the nominated one")
	}
}

func TestAPodOfHigherPriorityPreempts(t *testing.T) {
	w := idle(t, "{workload: web, steps: [{at: 3m, replicas: 1}]}", deployment("filler", 3, "1500m", ""), deployment("web", 0, "1", "priority: 10"))
	w.Advance(2 * time.Minute)
	_, waiting := layout(w, "web")
	if _, displaced := layout(w, "filler"); waiting != 0 || displaced != 1 {
		t.Errorf("%d of the higher priority are pending, and %d of the lower", waiting, displaced)
	}
}

func TestPreemptionTakesTheLeastImportantVictims(t *testing.T) {
	w := idle(t, "{workload: web, steps: [{at: 3m, replicas: 1}]}",
		deployment("batch", 2, "1500m", "priority: 5"), deployment("filler", 1, "1500m", ""), deployment("web", 0, "1", "priority: 10"))
	w.Advance(2 * time.Minute)
	for _, p := range w.cluster.pods {
		if p.workload.Name == "default/batch" && p.created.After(w.now.Add(-2*time.Minute)) {
			t.Errorf("%s has taken the place of a pod that was preempted", p.name)
		}
	}
	if _, displaced := layout(w, "filler"); displaced != 1 {
		t.Errorf("%d pods of the lowest priority are pending", displaced)
	}
}

func TestAccounts(t *testing.T) {
	result := run(t, small(t, "expect: {maxCost: 0.01, maxWaitP99: 2m}", poolOf(`price: {perNode: "0.024", discountPercent: 50}`), deployment("web", 6, "900m", "")), Options{Seed: 1})
	// Three machines at 0.096 less half plus 0.024 an hour, for a third of an hour less the seconds before their launch.
	if result.Launched != 3 || result.Cost > 0.072 || result.Cost < 0.0715 || result.LowerBound > 0.0721 || result.LowerBound < 0.06 {
		t.Errorf("%d machines cost %v, against a bound of %v", result.Launched, result.Cost, result.LowerBound)
	}
	if result.WaitP50 < 90 || result.WaitP99 > 100 {
		t.Errorf("with 90 s boots, the waits are %v and %v", result.WaitP50, result.WaitP99)
	}
	if len(result.Unmet) != 1 || result.Passed() {
		t.Errorf("the unmet expectations are %q, want maxCost alone", result.Unmet)
	}
}

// leastReady finds the fewest ready pods that a workload has while its nodes are replaced.
func leastReady(t *testing.T, pool string, documents ...string) int {
	w, err := New(small(t, "faults: [{kind: NewImage, at: 3m}]", append(documents, poolOf(pool))...), Options{Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	w.Advance(3 * time.Minute)
	web := w.cluster.workloads[0]
	least := web.ready
	for w.elapsed < 20*time.Minute {
		w.Advance(time.Second)
		least = min(least, web.ready)
	}
	if w.meter.evictions < web.want {
		t.Errorf("only %d of %d pods were moved", w.meter.evictions, web.want)
	}
	return least
}

func TestBudgetsAndSurgeKeepPodsReady(t *testing.T) {
	const budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}"
	one := deployment("web", 1, "400m", "")
	four := deployment("web", 4, "400m", "")
	got := []int{
		leastReady(t, "", four), leastReady(t, "", four, budget),
		leastReady(t, "", one), leastReady(t, "disruption: {drain: {surgeSingleReplicas: true}}", one),
	}
	if want := []int{3, 3, 0, 1}; !cmp.Equal(got, want) {
		t.Errorf("the fewest ready pods, without and with a budget and without and with surge, are %v, want %v", got, want)
	}
}

func TestARolloutReplacesEveryPodAndKeepsMostReady(t *testing.T) {
	t.Parallel()
	for orchestrator, bounds := range map[string]struct{ ready, pods int }{"Kubernetes": {6, 10}, "Nomad": {7, 8}} {
		w := idle(t, "], orchestrator: "+orchestrator+", rollouts: [{workload: web, at: 3m}", deployment("web", 8, "100m", ""))
		web := w.cluster.workloads[0]
		leastReady := web.ready
		mostPods := 0
		for w.elapsed < 6*time.Minute {
			w.Advance(quantum)
			leastReady = min(leastReady, web.ready)
			mostPods = max(mostPods, len(web.replicas()))
		}
		if leastReady != bounds.ready || mostPods != bounds.pods || web.made != 16 || web.ready != 8 || web.rolling {
			t.Errorf("%s: %d to %d pods, %d made, %d ready at the end", orchestrator, leastReady, mostPods, web.made, web.ready)
		}
	}
}

func TestTheSchedulerSaysWhyAFilterRefusesAPod(t *testing.T) {
	t.Parallel()
	w := idle(t, "{workload: web, steps: [{at: 3m, replicas: 1}]}", deployment("web", 0, "100m", ""))
	w.cluster.workloads[0].Filter = scenario.NewNodes
	w.Advance(2 * time.Minute)
	if pending := w.cluster.show().Pending; len(pending) != 1 || !strings.Contains(pending[0].Unschedulable, "enough free storage") {
		t.Errorf("pending: %v", pending)
	}
}
