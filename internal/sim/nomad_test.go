package sim

import (
	"context"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
)

func TestTheSimulatedNomadHasTheAbilitiesOfTheAdapter(t *testing.T) {
	for _, ability := range []reflect.Type{
		reflect.TypeFor[adapter.Labeler](), reflect.TypeFor[adapter.Steerer](), reflect.TypeFor[adapter.Answerer](), reflect.TypeFor[adapter.Publisher](),
		reflect.TypeFor[adapter.Finalizer](), reflect.TypeFor[adapter.Dialect](), reflect.TypeFor[disrupt.Balanced](),
	} {
		simulated := reflect.TypeFor[nomadPort]().Implements(ability)
		if actual := reflect.TypeFor[*nomad.Cluster]().Implements(ability); simulated != actual {
			t.Errorf("%s: the simulator has it: %v; the adapter: %v", ability, simulated, actual)
		}
	}
}

func TestNomadPacksJobsTogetherAndSpreadsTheAllocationsOfOne(t *testing.T) {
	t.Parallel()
	// With an affinity every client is scored, so that chance has no say.
	const anywhere = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: " +
		"[{weight: 1, preference: {matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}}]}}"
	w := idle(t, "{workload: web, steps: [{at: 3m, replicas: 3}]}], orchestrator: Nomad, faults: [",
		deployment("a", 1, "300m", anywhere), deployment("b", 1, "300m", anywhere), deployment("c", 1, "300m", anywhere), deployment("web", 0, "100m", anywhere))
	if !slices.ContainsFunc(w.cluster.nodes, func(n *node) bool { return len(n.pods) == 3 }) {
		t.Error("three small jobs are not on one client")
	}
	w.Advance(2 * time.Minute)
	if counts, _ := layout(w, "web"); !slices.Equal(counts, []int{1, 1, 1}) {
		t.Errorf("the allocations of web lie as %v", counts)
	}
}

// hastyNomad stops all of a client's work, whichever was asked for.
type hastyNomad struct{ nomadPort }

func (h hastyNomad) Evict(ctx context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	if !eviction.Pods[0].Shape.Daemon {
		eviction.Pods = slices.DeleteFunc(slices.Clone(eviction.Node.Pods), func(pod *model.Pod) bool { return !pod.IsWork() })
	}
	return h.nomadPort.Evict(ctx, eviction)
}

func TestEachCheckOnNomadCatchesAPlantedBug(t *testing.T) {
	t.Parallel()
	const twoAtATime = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 2, selector: {matchLabels: {app: web}}}}"
	s := small(t, newImage+", orchestrator: Nomad", poolOf(""), logDaemon, twoAtATime, deployment("web", 16, "100m", ""))
	mustPass(t, run(t, s, Options{Seed: 1}))
	for detail, plant := range map[string]func(*engine.Options){
		"allows more than 2": func(o *engine.Options) { o.Cluster = hastyNomad{o.Cluster.(nomadPort)} },
		"was never evicted":  inPools(func(p *v1alpha1.NodePoolSpec) { p.Nomad.IgnoreSystemJobs = true }),
	} {
		mustViolate(t, run(t, s, Options{Seed: 1, tamper: plant}), NoHarm, detail)
	}
}
