package sim

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/sim/scenario"
)

const (
	plainPool = "{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: main}, spec: {}}"
	ofWeb     = "labelSelector: {matchLabels: {app: web}}"
	overZones = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, " + ofWeb + "}]"
	apart     = "affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: " +
		"[{weight: 100, podAffinityTerm: {topologyKey: kubernetes.io/hostname, " + ofWeb + "}}]}}"
)

func TestEachCheckOfConsentCatchesAPlantedBug(t *testing.T) {
	t.Parallel()
	naming := func(key string) func(*engine.Options) {
		return inPools(func(p *v1alpha1.NodePoolSpec) {
			p.Requirements = append(p.Requirements, v1alpha1.Requirement{Key: key, Operator: corev1.NodeSelectorOpExists})
		})
	}
	ignoring := inPools(func(p *v1alpha1.NodePoolSpec) { p.Placement.SoftRules = v1alpha1.IgnoreSoftRules })
	// Each replica of web comes up beside a large pod on a node of its own, and then the large pods go.
	thinnedIn := func(disruption, podSpec string) *scenario.Scenario {
		return small(t, "demand: [{workload: web, steps: [{at: 3m, replicas: 3}]}, {workload: large, steps: [{at: 4m, replicas: 0}]}]",
			poolOf("disruption: "+disruption), deployment("web", 0, "300m", podSpec), deployment("large", 3, "1500m", ""))
	}
	thinned := func(podSpec string) *scenario.Scenario { return thinnedIn("{consolidateAfter: 6m}", podSpec) }
	web := deployment("web", 2, "900m", "")
	withArm, err := scenario.Parse("test.yaml", []byte("apiVersion: neap.dev/v1alpha1\nkind: Scenario\nspec: {duration: 20m}\n---\n"+plainPool+"\n---\n"+web), nil)
	if err != nil {
		t.Fatal(err)
	}
	mustCatch(t, []plantedBug{
		{"spot is taken for granted", small(t, "", plainPool, web), naming("neap.dev/capacity-type"), Consent, "nothing has agreed to spot"},
		{"one workload's consent is taken for another's", small(t, "", plainPool, web, deployment("other", 1, "100m", "nodeSelector: {neap.dev/capacity-type: spot}")),
			naming("neap.dev/capacity-type"), Consent, "for default/web, and nothing has agreed to spot"},
		{"arm64 is taken for granted", withArm, naming("kubernetes.io/arch"), Consent, "another architecture"},
		{"accelerators compete", small(t, "demand: [{workload: web, steps: [{at: 1m, replicas: 1}]}]", plainPool, deployment("web", 0, "7", "nodeSelector: {kubernetes.io/arch: amd64}")),
			inPools(func(p *v1alpha1.NodePoolSpec) {
				p.Requirements = []v1alpha1.Requirement{{Key: "node.kubernetes.io/instance-type", Operator: corev1.NodeSelectorOpIn, Values: []string{"gpu-8"}}}
			}), Consent, "which no workload needs"},
		{"a workload is gathered", thinned(""),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Placement.Gathering = v1alpha1.AllowGathering }), NoHarm, "zones to 1 in 1"},
		{"a soft spread is ignored", thinned(overZones), ignoring, NoHarm, "beyond the skew"},
		{"also in a pool with a hard lifetime", thinnedIn("{consolidateAfter: 6m, terminationGracePeriod: 48h}", overZones), ignoring, NoHarm, "beyond the skew"},
		{"preferred anti-affinity is ignored", thinned(apart), ignoring, NoHarm, "unwanted neighbours"},
	})
}

// limited has a memory limit that the cheapest machines do not hold.
const limited = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 12Gi}}}]}}}}`

func TestChanceExcusesNoHarmThatNeapCouldHaveAvoided(t *testing.T) {
	t.Parallel()
	const onNomad = ", orchestrator: Nomad"
	// The pod comes up on a large on-demand machine that was bought for another, and is alone there when it drifts.
	drifting := small(t, "demand: [{workload: web, steps: [{at: 2m, replicas: 1}]}, {workload: first, steps: [{at: 150s, replicas: 0}]}], "+newImage+onNomad,
		"{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: main}, spec: {disruption: {consolidation: WhenEmpty}}}", limited,
		deployment("first", 1, "100m", "nodeSelector: {node.kubernetes.io/instance-type: mem-4, neap.dev/capacity-type: on-demand}"))
	thinned := small(t, "demand: [{workload: web, steps: [{at: 3m, replicas: 3}]}, {workload: large, steps: [{at: 4m, replicas: 0}]}]"+onNomad,
		poolOf("disruption: {consolidateAfter: 6m}"), deployment("web", 0, "300m", ""), deployment("large", 3, "1500m", ""))
	mustCatch(t, []plantedBug{
		{"a drifted client's pod has no place that holds its limit", drifting,
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Placement.SoftRules = v1alpha1.IgnoreSoftRules }), NoHarm, "too small for their memory limit"},
		{"its only place is spot", drifting, inPools(func(p *v1alpha1.NodePoolSpec) {
			p.Requirements = []v1alpha1.Requirement{{Key: "neap.dev/capacity-type", Operator: corev1.NodeSelectorOpExists}}
		}), NoHarm, "pods on spot"},
		{"gathering is planned", thinned, inPools(func(p *v1alpha1.NodePoolSpec) { p.Placement.Gathering = v1alpha1.AllowGathering }), NoHarm, "zones to 1 in 1"},
	})
}

func TestChanceIsNoExcuseWhereSteeringWasPossible(t *testing.T) {
	t.Parallel()
	// The pod would rather be in the zone of a node that is too small for it, and that stays.
	web := strings.Replace(limited, "containers:", "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: "+
		"[{weight: 1, preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [zone-b]}]}}]}}, containers:", 1)
	s := small(t, "demand: [{workload: web, steps: [{at: 2m, replicas: 1}]}, {workload: late, steps: [{at: 200s, replicas: 1}]}], "+newImage,
		"{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: main}, spec: {disruption: {consolidation: WhenEmpty, budgets: [{nodes: 0, schedule: '0 0 * * *', duration: 8m}]}}}",
		web, deployment("first", 1, "100m", "nodeSelector: {node.kubernetes.io/instance-type: mem-4, topology.kubernetes.io/zone: zone-a}"),
		deployment("late", 0, "100m", "nodeSelector: {node.kubernetes.io/instance-type: std-2, topology.kubernetes.io/zone: zone-b}"))
	mustPass(t, run(t, s, Options{Seed: 1}))
	found := run(t, s, Options{Seed: 1, tamper: func(o *engine.Options) { o.NoSteering = true }}).Violations
	if !slices.ContainsFunc(found, func(v Violation) bool { return strings.Contains(v.Detail, "too small for their memory limit") }) {
		t.Errorf("want a violation for the memory limit; got %v", found)
	}
}
