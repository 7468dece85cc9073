//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/kube"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/provider/simkube"
)

// adapterBed is the adapter alone on a real API server, with a node for each of its tests.
type adapterBed struct {
	*testbed.Cluster
	adapter *kube.Cluster
}

// TestKubernetesAdapter checks what the adapter assumes of the API server, in cases that a whole
// controller seldom reaches.
func TestKubernetesAdapter(t *testing.T) {
	t.Parallel()
	c := testbed.Start(t, testbed.Options{})
	var machines []simcloud.Node
	for _, name := range []string{"marks", "balanced", "deleted", "counted", "budget", "volume", "surge", "spare", "resized"} {
		machines = append(machines, simcloud.Node{
			Name: name, ProviderID: "test:///" + name, Labels: map[string]string{name: "true"},
			Allocatable: corev1.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("8Gi")},
		})
	}
	go simkube.RunKubelet(t.Context(), c.Client, func(context.Context) ([]simcloud.Node, error) { return machines, nil }, slog.Default())
	c.WaitNodes(len(machines))
	adapter, err := kube.New(c.Config, kube.Options{Namespace: metav1.NamespaceSystem, ExpendableBelow: -10})
	testbed.Must(t, err)
	testbed.Must(t, adapter.Read(t.Context()))
	go func() { _ = adapter.Watch(t.Context()) }()

	for _, test := range []struct {
		name string
		run  func(*adapterBed, *testing.T)
	}{
		{"NeverLiftsAnothersCordon", (*adapterBed).marks},
		{"AdmitsAPodOnce", (*adapterBed).admissions},
		{"StoreIsCompareAndSet", (*adapterBed).store},
		{"NeverLiftsAnothersExclusion", (*adapterBed).exclusions},
		{"DeletionWaitsForTheFinalizer", (*adapterBed).finalizer},
		{"ReadsReplicasPastTheCache", (*adapterBed).replicas},
		{"BudgetHoldsUntilForced", (*adapterBed).budget},
		{"DrainWaitsForVolumes", (*adapterBed).volume},
		{"SurgeIsUndone", (*adapterBed).surge},
		{"ResizedPodHasASuccessorOfItsTemplate", (*adapterBed).resize},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(&adapterBed{c.For(t), adapter}, t) })
	}
}

func (b *adapterBed) node(t *testing.T, name string) *model.Node {
	nodes := b.adapter.View().Nodes
	fresh, err := b.adapter.ReadNode(t.Context(), nodes[slices.IndexFunc(nodes, func(n *model.Node) bool { return n.Name == name })])
	testbed.Must(t, err)
	return fresh
}

// occupy runs a Deployment on the node of the same name, and then closes that node.
func (b *adapterBed) occupy(t *testing.T, name string, replicas int32) disrupt.Eviction {
	deployment := testbed.Deployment(name, replicas, "100m", "1Mi")
	deployment.Spec.Template.Spec.NodeSelector = map[string]string{name: "true"}
	b.Create(deployment)
	b.WaitReady(name, int(replicas))
	node := b.node(t, name)
	testbed.Must(t, b.adapter.Mark(t.Context(), node, model.Closed))
	return disrupt.Eviction{Node: node, Pods: node.Pods}
}

// blocked waits for an eviction that names the blocker. None may evict a pod.
func (b *adapterBed) blocked(t *testing.T, eviction disrupt.Eviction, reason model.Reason, object string) {
	testbed.Eventually(t, "the eviction waits for "+object, func() error {
		outcome, err := b.adapter.Evict(t.Context(), eviction)
		if err != nil || len(outcome.Evicted) > 0 {
			t.Fatalf("the eviction went ahead: %+v, %v", outcome, err)
		}
		return testbed.Equal(slices.ContainsFunc(outcome.Blockers, func(b model.Blocker) bool { return b.Reason == reason && b.Object == object }), true)
	})
}

func (b *adapterBed) finish(t *testing.T, eviction disrupt.Eviction) {
	testbed.Eventually(t, "the node is empty", func() error {
		pods := b.node(t, eviction.Node.Name).Pods
		eviction.Pods = slices.DeleteFunc(slices.Clone(pods), func(pod *model.Pod) bool { return pod.Terminating })
		_, err := b.adapter.Evict(t.Context(), eviction)
		return errors.Join(err, testbed.Equal(len(pods), 0))
	})
}

func (b *adapterBed) marks(t *testing.T) {
	node := b.node(t, "marks")
	mark := func(mark model.Mark) { testbed.Must(t, b.adapter.Mark(t.Context(), node, mark)) }
	kubectl := func(verb string) {
		_, err := b.Kubectl("", verb, node.Name)
		testbed.Must(t, err)
	}
	expect := func(when string, cordoned bool) {
		var got corev1.Node
		testbed.Must(t, b.Objects.Get(t.Context(), client.ObjectKey{Name: node.Name}, &got))
		if got.Spec.Unschedulable != cordoned {
			t.Fatalf("%s: unschedulable is %v", when, got.Spec.Unschedulable)
		}
	}
	mark(model.Held)
	mark(model.Closed)
	expect("closed", true)
	mark(model.Open)
	expect("reopened", false)

	kubectl("cordon")
	mark(model.Closed)
	mark(model.Open)
	expect("cordoned before Neap closed it", true)

	kubectl("uncordon")
	mark(model.Closed)
	kubectl("uncordon")
	kubectl("cordon")
	mark(model.Open)
	expect("cordoned afresh after Neap closed it", true)

	namesake := *node
	namesake.UID = "an-earlier-node"
	for _, err := range []error{b.adapter.Mark(t.Context(), &namesake, model.Closed), b.adapter.Forget(t.Context(), &namesake, nil)} {
		if !errors.Is(err, adapter.ErrGone) {
			t.Errorf("a write meant for an earlier node of the name gave %v", err)
		}
	}
}

func (b *adapterBed) admissions(t *testing.T) {
	pod := testbed.Pod("guest", "1", "1Mi")
	pod.Spec.SchedulerName = "nobody"
	b.Create(pod)
	admit := func(uid string) error {
		return b.adapter.Admit(t.Context(), &model.Pod{Name: "default/guest", UID: uid}, "sim://zone-a/i-1")
	}
	if err := admit("an-earlier-pod"); !errors.Is(err, adapter.ErrGone) {
		t.Errorf("a write meant for an earlier pod of the name gave %v", err)
	}
	testbed.Must(t, errors.Join(admit(string(pod.UID)), admit(string(pod.UID))))
	var passes []string
	for _, toleration := range b.Pods("guest")[0].Spec.Tolerations {
		if toleration.Key == translate.TaintEarmarked {
			passes = append(passes, toleration.Value)
		}
	}
	testbed.Must(t, testbed.Equal(fmt.Sprint(passes), fmt.Sprint([]string{translate.Earmark("sim://zone-a/i-1")})))
}

func (b *adapterBed) resize(t *testing.T) {
	b.occupy(t, "resized", 1)
	pod := b.Pods("resized")[0]
	// A kubelet shows that it can resize by reporting resources.
	_, err := b.Kubectl("", "patch", "pod", pod.Name, "--subresource=status", "--type=json", "-p",
		`[{"op": "add", "path": "/status/containerStatuses/0/resources", "value": {"requests": {"cpu": "30m"}}}]`)
	testbed.Must(t, err)
	patch := fmt.Sprintf(`{"spec": {"containers": [{"name": %q, "resources": {"requests": {"cpu": "30m"}}}]}}`, pod.Spec.Containers[0].Name)
	_, err = b.Kubectl("", "patch", "pod", pod.Name, "--subresource=resize", "-p", patch)
	testbed.Must(t, err)
	lacks := func(node *model.Node) error {
		shape := node.Pods[0].Shape
		return errors.Join(testbed.Equal(shape.Requests[model.CPU], 30), testbed.Equal(shape.Shrunk[model.CPU], 70))
	}
	testbed.Eventually(t, "the view has both sizes", func() error {
		nodes := b.adapter.View().Nodes
		return lacks(nodes[slices.IndexFunc(nodes, func(n *model.Node) bool { return n.Name == "resized" })])
	})
	testbed.Must(t, lacks(b.node(t, "resized")))
}

func (b *adapterBed) store(t *testing.T) {
	ctx := t.Context()
	store := b.adapter.Store()
	claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "one"}}
	conflicts := func(what string, err error) {
		if !errors.Is(err, adapter.ErrConflict) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	first, err := store.PutClaim(ctx, claim)
	testbed.Must(t, err)
	_, err = store.PutClaim(ctx, claim)
	conflicts("a second create", err)
	first.Status.Phase = v1alpha1.Launched
	second, err := store.PutClaim(ctx, first)
	testbed.Must(t, err)
	_, err = store.PutClaim(ctx, first)
	conflicts("an update of an old version", err)
	conflicts("a delete of an old version", store.DeleteClaim(ctx, first))
	testbed.Must(t, errors.Join(store.DeleteClaim(ctx, second), store.DeleteClaim(ctx, second)))
	_, err = store.PutClaim(ctx, second)
	conflicts("an update of a deleted claim", err)

	ledger, err := store.PutLedger(ctx, adapter.Ledger{Data: []byte("1")})
	testbed.Must(t, err)
	_, err = store.PutLedger(ctx, adapter.Ledger{Data: []byte("2")})
	conflicts("a second first ledger", err)
	ledger.Data = []byte("3")
	_, err = store.PutLedger(ctx, ledger)
	testbed.Must(t, err)
	_, err = store.PutLedger(ctx, ledger)
	conflicts("a write of an old ledger", err)
}

func (b *adapterBed) exclusions(t *testing.T) {
	ctx := t.Context()
	node := b.node(t, "balanced")
	label := func(change string) {
		_, err := b.Kubectl("", "label", "--overwrite", "node", node.Name, corev1.LabelNodeExcludeBalancers+change)
		testbed.Must(t, err)
	}
	expect := func(when string, excluded, tainted bool) {
		var got corev1.Node
		testbed.Must(t, b.Objects.Get(ctx, client.ObjectKey{Name: node.Name}, &got))
		if outOfService(&got) != excluded || slices.ContainsFunc(got.Spec.Taints, func(t corev1.Taint) bool { return t.Key == model.TaintDraining }) != tainted {
			t.Fatalf("%s: the node has the labels %v and the taints %v", when, got.Labels, got.Spec.Taints)
		}
	}
	withdraw := func() {
		testbed.Must(t, errors.Join(b.adapter.Mark(ctx, node, model.Closed), b.adapter.Withdraw(ctx, node), b.adapter.Withdraw(ctx, node)))
	}
	withdraw()
	expect("withdrawn", true, true)
	testbed.Must(t, b.adapter.Undrain(ctx, node))
	expect("undrained", false, false)

	withdraw()
	testbed.Must(t, b.adapter.Mark(ctx, node, model.Open))
	expect("reopened", false, false)

	label("=true")
	withdraw()
	testbed.Must(t, b.adapter.Undrain(ctx, node))
	expect("excluded before Neap withdrew it", true, false)

	label("-")
	withdraw()
	label("=maintenance")
	testbed.Must(t, b.adapter.Undrain(ctx, node))
	expect("excluded afresh after Neap withdrew it", true, false)
}

func (b *adapterBed) finalizer(t *testing.T) {
	ctx := t.Context()
	node := b.node(t, "deleted")
	testbed.Must(t, b.adapter.SetFinalizer(ctx, node, true))
	_, err := b.Kubectl("", "delete", "node", node.Name, "--wait=false")
	testbed.Must(t, errors.Join(err, testbed.Equal(b.node(t, node.Name).Retiring, true)))
	if err := b.adapter.Forget(ctx, node, nil); err != nil && !errors.Is(err, adapter.ErrGone) {
		t.Fatal(err)
	}
	if _, err := b.adapter.ReadNode(ctx, node); !errors.Is(err, adapter.ErrGone) {
		t.Errorf("reading a forgotten node gave %v", err)
	}
}

func (b *adapterBed) replicas(t *testing.T) {
	ctx := t.Context()
	eviction := b.occupy(t, "counted", 3)
	for workload, want := range map[string]int{"deployment/default/counted": 3, "statefulset/default/gone": 0} {
		got, err := b.adapter.Replicas(ctx, workload)
		testbed.Must(t, errors.Join(err, testbed.Equal(got, want)))
	}
	if _, err := b.adapter.Replicas(ctx, "rollout/default/counted"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("the replicas of a custom kind gave %v", err)
	}
	pod := eviction.Pods[0]
	serves, err := b.adapter.Serves(ctx, pod)
	testbed.Must(t, errors.Join(err, testbed.Equal(serves, true)))
	eviction.Pods = eviction.Pods[:1]
	_, err = b.adapter.Evict(ctx, eviction)
	testbed.Must(t, err)
	serves, err = b.adapter.Serves(ctx, pod)
	testbed.Must(t, errors.Join(err, testbed.Equal(serves, false)))
}

func (b *adapterBed) budget(t *testing.T) {
	drain := b.occupy(t, "budget", 2)
	b.Apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {minAvailable: 2, selector: {matchLabels: {app: budget}}}}`)
	b.blocked(t, drain, model.NotEnoughPdb, "poddisruptionbudget/default/all")
	drain.Force = true
	b.finish(t, drain)
}

func (b *adapterBed) volume(t *testing.T) {
	attach := func(volumes string) {
		_, err := b.Kubectl("", "patch", "node", "volume", "--subresource=status", "-p", fmt.Sprintf(`{"status": {"volumesAttached": %s}}`, volumes))
		testbed.Must(t, err)
	}
	lingering := func() string {
		blockers, err := b.adapter.Lingering(t.Context(), b.node(t, "volume"))
		testbed.Must(t, err)
		return disrupt.Describe(blockers)
	}
	attach(`[{"name": "kubernetes.io/csi/disk.example.com^vol-1", "devicePath": ""}]`)
	testbed.Must(t, testbed.Equal(lingering(), "volume/vol-1 is still attached"))
	attach("null")
	testbed.Must(t, testbed.Equal(lingering(), ""))
}

func (b *adapterBed) surge(t *testing.T) {
	replicas := func(want int32) {
		var deployment appsv1.Deployment
		testbed.Must(t, b.Objects.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "surge"}, &deployment))
		testbed.Must(t, errors.Join(testbed.Equal(*deployment.Spec.Replicas, want), testbed.Equal(len(deployment.Labels), int(want-1))))
	}
	drain := b.occupy(t, "surge", 1)
	drain.Surge = true
	b.blocked(t, drain, model.AwaitingSurge, "deployment/default/surge")
	replicas(2)
	b.blocked(t, drain, model.AwaitingSurge, "deployment/default/surge")
	testbed.Must(t, b.adapter.Undrain(t.Context(), drain.Node))
	replicas(1)

	b.Patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "spare"}}, `{"metadata": {"labels": {"surge": "true"}}}`)
	b.finish(t, drain)
	// A third pod may be ready before the Deployment has shown the eviction. The drain's next step then ends the surge.
	_, err := b.adapter.Lingering(t.Context(), b.node(t, "surge"))
	testbed.Must(t, err)
	replicas(1)
	testbed.Must(t, testbed.Equal(len(b.node(t, "spare").Pods) > 0, true))
}

func outOfService(node *corev1.Node) bool {
	_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	return excluded
}
