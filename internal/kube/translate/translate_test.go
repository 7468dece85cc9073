package translate

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/internal/model"
)

// What decides whether a pod fits is tested against the real scheduler, by TestSchedulerAgreement.

func object[T any](t testing.TB, text string) *T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

const webPod = `
metadata:
  namespace: shop
  uid: u
  labels: {app: web, pod-template-hash: abc}
  annotations: {example.com/note: x, karpenter.sh/do-not-disrupt: "true"}
  ownerReferences: [{kind: ReplicaSet, name: web-abc, controller: true}]
spec:
  nodeName: a
  nodeSelector: {tier: front}
  tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]
  volumes: [{name: token, projected: {}}, {name: scratch, emptyDir: {}}]
  containers: [{name: web, env: [{name: A, value: b}], ports: [{hostPort: 80}], resources: {requests: {cpu: 100m, memory: 1Gi}}}]
status:
  containerStatuses: [{name: web, image: web, resources: {requests: {cpu: 300m}}}]
`

func TestIdenticalPodsShareAShape(t *testing.T) {
	translator := New()
	a := object[corev1.Pod](t, webPod)
	b := object[corev1.Pod](t, webPod)
	c := object[corev1.Pod](t, webPod)
	b.Name = "b"
	b.Spec.NodeName = "b"
	c.Spec.Tolerations = nil
	TrimPod(b)
	shape := translator.Pod(a).Shape
	if shape != translator.Pod(b).Shape || shape == translator.Pod(c).Shape {
		t.Error("a and b, trimmed, should share a shape, and c should not")
	}
	if shape.Owner != "deployment/shop/web" || shape.Requests[model.CPU] != 300 {
		t.Errorf("want the Deployment as owner, and the CPU that a resize has yet to give back; got %+v", shape)
	}
}

func TestUnusedShapesAreForgotten(t *testing.T) {
	translator := New()
	pod := &corev1.Pod{}
	for i := range 10_000 {
		pod.Namespace = fmt.Sprint(i)
		translator.Pod(pod)
		if i%1000 == 0 {
			runtime.GC()
		}
	}
	if n := len(translator.shapes.byHash); n > 5000 {
		t.Errorf("%d shapes are still held", n)
	}
}

func TestTheStricterAnnotationWins(t *testing.T) {
	unannotated := model.Guards{Bare: true, LocalStorage: "cache", System: true}
	with := func(change func(*model.Guards)) model.Guards {
		guards := unannotated
		change(&guards)
		return guards
	}
	for _, c := range []struct {
		safe, disrupt, volumes string
		want                   model.Guards
		protected              time.Duration
	}{
		{want: unannotated},
		{disrupt: "false", want: unannotated},
		{safe: "true"},
		{safe: "true", disrupt: "true", want: model.Guards{Pinned: annotationDoNotDisrupt}},
		{safe: "true", disrupt: "yes please", want: model.Guards{Pinned: annotationDoNotDisrupt}},
		{safe: "true", disrupt: "30m", protected: 30 * time.Minute},
		{safe: "false", disrupt: "false", want: with(func(g *model.Guards) { g.Pinned = annotationSafeToEvict })},
		{safe: "on-completion", want: with(func(g *model.Guards) { g.RunToCompletion = true })},
		{volumes: "other,cache", want: with(func(g *model.Guards) { g.LocalStorage = "host" })},
	} {
		source := object[corev1.Pod](t, `
metadata: {namespace: kube-system}
spec: {nodeName: a, volumes: [{name: ram, emptyDir: {medium: Memory}}, {name: cache, emptyDir: {}}, {name: host, hostPath: {path: /}}]}
status: {startTime: "2026-03-02T12:00:00Z"}`)
		source.Annotations = map[string]string{annotationSafeToEvict: c.safe, annotationDoNotDisrupt: c.disrupt, annotationSafeVolumes: c.volumes}
		pod := New().Pod(source)
		if protected := max(0, pod.ProtectedUntil.Sub(source.Status.StartTime.Time)); pod.Shape.Guards != c.want || protected != c.protected {
			t.Errorf("%v: got %+v for %v", source.Annotations, pod.Shape.Guards, protected)
		}
	}
}

func TestWhatBuysNothing(t *testing.T) {
	for text, want := range map[string]model.Reason{
		"spec: {schedulingGates: [{name: quota}]}":                               model.SchedulingGated,
		"spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: lost}}]}": model.VolumeUnavailable,
	} {
		if got := New().Pod(object[corev1.Pod](t, text)).Refused; got == nil || got.Reason != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
	for _, text := range []string{
		"spec: {resourceClaims: [{name: gpu}]}",
		"spec: {nodeName: a, volumes: [{name: v, persistentVolumeClaim: {claimName: lost}}]}",
	} {
		if New().Pod(object[corev1.Pod](t, text)).Shape.Unmodelled == "" {
			t.Errorf("%s should be unmodelled", text)
		}
	}
}

func TestRulesOnLabelsThatComeAfterBoot(t *testing.T) {
	machine := func(labels ...string) model.Labels {
		out := model.Labels{model.LabelPool: "p", model.LabelZone: "a", model.LabelArch: "arm64"}
		for pair := range slices.Chunk(labels, 2) {
			out[pair[0]] = pair[1]
		}
		return out
	}
	const zone, region = "{key: topology.ebs.csi.aws.com/zone, operator: In, values: [a]}", "{key: topology.kubernetes.io/region, operator: In, values: [r]}"
	const azure = "topology.disk.csi.azure.com/zone"
	const zoneless, zonal = "{key: " + azure + ", operator: In, values: ['']}", "{key: " + azure + ", operator: NotIn, values: ['']}"
	for _, c := range []struct {
		expressions string
		labels      model.Labels
		want        bool
	}{
		{zone, machine(), true},
		{zone, machine(model.LabelZone, "b"), false},
		{zone, model.Labels{model.LabelZone: "a"}, false},
		{zone + "," + region, machine(), true},
		{zone + "," + region, machine(model.LabelRegion, "other"), false},
		{zone, machine("topology.ebs.csi.aws.com/zone", "b"), false},
		{zone + ",{key: beta.kubernetes.io/arch, operator: In, values: [arm64]}", machine("topology.ebs.csi.aws.com/zone", "a"), true},
		{zoneless, machine(), false},
		{zoneless, machine(model.LabelZone, "0"), true},
		{zoneless, model.Labels{model.LabelPool: "p"}, true},
		{zoneless, model.Labels{model.LabelZone: "0"}, false},
		{zoneless, machine(model.LabelZone, "2", azure, ""), true},
		{zonal, machine(), true},
		{zonal, machine(model.LabelZone, "0"), false},
		{zonal, model.Labels{model.LabelPool: "p"}, false},
		{zonal, machine(model.LabelZone, "2", azure, ""), false},
		{zonal, machine(azure, "a"), true},
		{"{key: beta.kubernetes.io/arch, operator: NotIn, values: [arm64]}", machine(), false},
	} {
		translator := New()
		translator.Put(object[corev1.PersistentVolumeClaim](t, "{metadata: {name: c}, spec: {volumeName: v}}"))
		translator.Put(object[corev1.PersistentVolume](t, "{metadata: {name: v}, spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: ["+c.expressions+"]}]}}}}"))
		rule := translator.Pod(object[corev1.Pod](t, "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]}")).Shape.NodeRules[0]
		if got := slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return term.Matches(c.labels) }); got != c.want {
			t.Errorf("%s on %v: got %v", c.expressions, c.labels, got)
		}
	}
}

func TestNodeMarksAndOwners(t *testing.T) {
	type summary struct {
		Mark     model.Mark
		Cordoned bool
		Taints   int
		Pinned   model.Reason
	}
	const cordon = "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable}]}"
	for text, want := range map[string]summary{
		cordon: {Cordoned: true, Taints: 1},
		cordon + "\nmetadata: {annotations: {neap.dev/mark: closed, neap.dev/cordoned: 'true'}}":                 {Mark: model.Closed},
		cordon + "\nmetadata: {annotations: {neap.dev/mark: closed}}":                                            {Mark: model.Closed, Cordoned: true, Taints: 1},
		"spec: {taints: [{key: neap.dev/joining}]}":                                                              {Mark: model.Held},
		"metadata: {finalizers: [karpenter.sh/termination]}":                                                     {Pinned: model.OwnedByAnotherAutoscaler},
		"metadata: {finalizers: [karpenter.sh/termination], annotations: {karpenter.sh/do-not-disrupt: 'true'}}": {Pinned: model.ScaleDownDisabledAnnotation},
	} {
		node := New().Node(object[corev1.Node](t, text))
		got := summary{Mark: node.Mark, Cordoned: node.Cordoned, Taints: len(node.Taints)}
		if node.Pinned != nil {
			got.Pinned = node.Pinned.Reason
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}

func TestAStaleBudgetAllowsNothing(t *testing.T) {
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
	for observed, want := range map[int64]int{1: 0, 2: 3} {
		pdb.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: observed, DisruptionsAllowed: 3}
		if got := Budget(pdb).Allowed; got != want {
			t.Errorf("observed generation %d: allows %d", observed, got)
		}
	}
}

func BenchmarkPod(b *testing.B) {
	translator := New()
	pod := object[corev1.Pod](b, webPod)
	first := translator.Pod(pod)
	for b.Loop() {
		if translator.Pod(pod).Shape != first.Shape {
			b.Fatal("the shape is not shared")
		}
	}
}

func TestDomainsAreDrawnByStandardLabels(t *testing.T) {
	shape := New().Pod(object[corev1.Pod](t, `
spec:
  topologySpreadConstraints: [{topologyKey: topology.ebs.csi.aws.com/zone}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: failure-domain.beta.kubernetes.io/zone}]}}
`)).Shape
	if shape.Spreads[0].TopologyKey != model.LabelZone || shape.AntiAffinity[0].TopologyKey != model.LabelZone {
		t.Errorf("got %+v", shape)
	}
}

func TestMissingRequestsAndMemoryLimits(t *testing.T) {
	const mebibyte = 1 << 20
	for containers, want := range map[string]model.Shape{
		`{name: a}, {name: b}`:                                  {Assumed: model.Resources{model.CPU: 200, model.Memory: 400 * mebibyte}},
		`{name: a, resources: {requests: {cpu: 1}}}`:            {Assumed: model.Resources{model.Memory: 200 * mebibyte}},
		`{name: a, resources: {requests: {cpu: 0, memory: 0}}}`: {},
		`{name: a, resources: {requests: {cpu: 1, memory: 1Mi}, limits: {memory: 8Mi}}}, {name: b, resources: {requests: {cpu: 1, memory: 1Mi}}}`: {MemoryLimit: 8 * mebibyte},
	} {
		got := New().Pod(object[corev1.Pod](t, "spec: {containers: ["+containers+"]}")).Shape
		if !maps.Equal(got.Assumed, want.Assumed) || got.MemoryLimit != want.MemoryLimit {
			t.Errorf("%s: %v are assumed and the limit is %d, want %v and %d", containers, got.Assumed, got.MemoryLimit, want.Assumed, want.MemoryLimit)
		}
	}
}

func TestAdmissionLeavesTheTemplateAlone(t *testing.T) {
	translator := New()
	translator.Put(object[corev1.LimitRange](t, "{metadata: {name: r, namespace: shop}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}"))
	pod := object[corev1.Pod](t, `
metadata: {namespace: shop}
spec:
  hostNetwork: true
  containers: [{name: web, ports: [{containerPort: 80}], resources: {requests: {ephemeral-storage: 1Gi}, limits: {cpu: 1}}}]`)
	original := pod.DeepCopy()
	container := translator.Admit(pod).Spec.Containers[0]
	if len(container.Resources.Requests) != 3 || len(container.Resources.Limits) != 2 || container.Ports[0].HostPort != 80 {
		t.Errorf("admitted as %+v", container)
	}
	if diff := cmp.Diff(original, pod); diff != "" {
		t.Error(diff)
	}
}
