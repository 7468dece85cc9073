//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/provider/simkube"
)

// disruptedPool has nodes that hold two pods of 900m, and no budget that would hide a broken protection.
const disruptedPool = `
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [small]}]
  disruption:
    consolidateAfter: 1s
    budgets: [{nodes: 100%}]
    drain: {surgeSingleReplicas: true, loadBalancerDelay: 1s}
`

func startDisrupted(t *testing.T, replicas int32, annotations map[string]string) *testbed.Sim {
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(disruptedPool)
	web := testbed.Deployment("web", replicas, "900m", "1Gi")
	web.Spec.Template.Annotations = annotations
	s.Create(web)
	s.Run("--sim-repair-after=2s", "--timer=settle=1s")
	s.WaitReady("web", int(replicas))
	s.WaitSettled()
	return s
}

func patchGeneralPool(s *testbed.Sim, spec string) {
	s.Patch(&v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "general"}}, `{"spec": `+spec+`}`)
}

// halveEveryNode leaves one web pod on each node, with removals paused.
func halveEveryNode(t *testing.T, s *testbed.Sim) {
	patchGeneralPool(s, `{"disruption": {"paused": true}}`)
	kept := map[string]bool{}
	for _, pod := range s.Pods("web") {
		if kept[pod.Spec.NodeName] {
			s.Patch(&pod, `{"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}}`)
		}
		kept[pod.Spec.NodeName] = true
	}
	s.Scale("web", len(kept))
	testbed.Eventually(t, "half the pods are gone", func() error { return testbed.Equal(len(s.Pods("web")), len(kept)) })
}

// watchFewestReady follows every change of an app's pods. What it returns stops that, and says how
// few were ready at the worst moment.
func watchFewestReady(t *testing.T, s *testbed.Sim, app string) func() int {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	pods := s.Client.CoreV1().Pods(metav1.NamespaceDefault)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=" + app})
	testbed.Must(t, err)
	changes, err := pods.Watch(ctx, metav1.ListOptions{LabelSelector: "app=" + app, ResourceVersion: list.ResourceVersion})
	testbed.Must(t, err)

	ready := map[types.UID]bool{}
	note := func(pod *corev1.Pod, exists bool) {
		delete(ready, pod.UID)
		if exists && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			ready[pod.UID] = true
		}
	}
	for _, pod := range list.Items {
		note(&pod, true)
	}
	result := make(chan int, 1)
	go func() {
		fewest := len(ready)
		for change := range changes.ResultChan() {
			if pod, ok := change.Object.(*corev1.Pod); ok {
				note(pod, change.Type != watch.Deleted)
				fewest = min(fewest, len(ready))
			}
		}
		result <- fewest
	}()
	return func() int {
		if len(result) > 0 {
			t.Fatal("the watch of the pods ended early")
		}
		cancel()
		return <-result
	}
}

// identities spells which nodes and pods exist.
func identities(s *testbed.Sim) string {
	var all []string
	for _, node := range s.Nodes() {
		all = append(all, fmt.Sprint(node.Name, " cordoned:", node.Spec.Unschedulable))
	}
	for _, pod := range s.Pods("") {
		all = append(all, pod.Name+" on "+pod.Spec.NodeName)
	}
	return fmt.Sprintf("%q", all)
}

func TestDisruptionShrinksWithinPDBThenRests(t *testing.T) {
	t.Parallel()
	s := startDisrupted(t, 12, map[string]string{simkube.StartDelay: "1s"})
	s.WaitNodes(6)
	halveEveryNode(t, s)
	s.Apply(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: default}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
`)
	fewestReady := watchFewestReady(t, s, "web")
	patchGeneralPool(s, `{"disruption": {"paused": false}}`)

	s.WaitNodes(3)
	s.WaitReady("web", 6)
	s.WaitSettled()
	if fewest := fewestReady(); fewest != 5 {
		t.Errorf("at worst %d of 6 pods were ready; the PDB allows 5, and a move takes one", fewest)
	}
	settled := identities(s)
	testbed.Consistently(t, 6*time.Second, "the fleet stays still", func() error { return testbed.Equal(identities(s), settled) })
}

// Left to itself, the scheduler would put the largest pod on the emptier node, and strand another.
func TestDisruptionSteersPodsIntoATightFit(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(disruptedPool)
	patchGeneralPool(s, `{"disruption": {"paused": true, "drain": {"surgeSingleReplicas": false}}}`)
	s.Create(testbed.Deployment("filler", 3, "1800m", "6Gi"))
	neap := s.Run("--timer=settle=1s")
	s.WaitReady("filler", 3)
	s.WaitSettled()
	s.Scale("filler", 0)
	testbed.Eventually(t, "the nodes are empty", func() error { return testbed.Equal(len(s.Pods("")), 0) })

	nodes := s.Nodes()
	for i, free := range []int64{600, 400} {
		anchor := testbed.Pod(fmt.Sprint("anchor-", i), fmt.Sprint(nodes[i].Status.Allocatable.Cpu().MilliValue()-free, "m"), "1Gi")
		anchor.Spec.NodeName = nodes[i].Name
		s.Create(anchor)
		s.WaitReady(anchor.Name, 1)
	}
	apps := []struct{ name, cpu, home string }{{"large", "400m", nodes[1].Name}, {"left", "300m", nodes[0].Name}, {"right", "300m", nodes[0].Name}}
	for _, app := range apps {
		s.Create(testbed.Deployment(app.name, 1, app.cpu, "64Mi"))
		s.WaitReady(app.name, 1)
		testbed.Must(t, testbed.Equal(s.Pods(app.name)[0].Spec.NodeName, nodes[2].Name))
	}
	// A controller that has seen demand fall and come back would keep the node as a reserve.
	testbed.Must(t, neap.Stop())
	patchGeneralPool(s, `{"disruption": {"paused": false}}`)
	s.Run("--timer=settle=1s")

	s.WaitNodes(2)
	for _, app := range apps {
		s.WaitReady(app.name, 1)
		testbed.Must(t, testbed.Equal(s.Pods(app.name)[0].Spec.NodeName, app.home))
	}
	s.WaitSettled()
	testbed.Eventually(t, "no node is tainted", func() error {
		return testbed.Equal(slices.ContainsFunc(s.Nodes(), func(n corev1.Node) bool { return len(n.Spec.Taints) > 0 }), false)
	})
}

func TestDisruptionProtectedPodSavesItsNode(t *testing.T) {
	t.Parallel()
	// The evicted pod is slow to stop, which holds the drain open.
	s := startDisrupted(t, 4, nil)
	s.WaitNodes(2)
	halveEveryNode(t, s)
	for _, pod := range s.Pods("web") {
		s.Patch(&pod, fmt.Sprintf(`{"metadata": {"annotations": {%q: "25s"}}}`, simkube.StopDelay))
	}
	patchGeneralPool(s, `{"disruption": {"paused": false}, "placement": {"gathering": "Allow"}}`)

	var draining string
	testbed.Eventually(t, "a pod is evicted", func() error {
		for _, pod := range s.Pods("web") {
			if pod.DeletionTimestamp != nil {
				draining = pod.Spec.NodeName
				return nil
			}
		}
		return errors.New("none is")
	})
	guest := testbed.Pod("guest", "1", "1Gi")
	guest.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	guest.Spec.NodeName = draining
	s.Create(guest)

	saved := func() error {
		if s.ReadyPods("guest") != 1 {
			return errors.New("the protected pod is not running")
		}
		if !slices.ContainsFunc(s.Nodes(), func(n corev1.Node) bool { return n.Name == draining && !n.Spec.Unschedulable }) {
			return fmt.Errorf("node %s is closed or gone", draining)
		}
		return nil
	}
	testbed.Eventually(t, "the drain is undone", saved)
	testbed.Consistently(t, 4*time.Second, "the node stays", saved)
	s.WaitReady("web", 2)
}

func TestDisruptionReplacesDriftedAndUnhealthyNodes(t *testing.T) {
	t.Parallel()
	s := startDisrupted(t, 1, map[string]string{simkube.StartDelay: "2s"})
	replaced := func(old string) corev1.Node {
		testbed.Eventually(t, "node "+old+" is replaced", func() error {
			if nodes := s.Nodes(); len(nodes) != 1 || nodes[0].Name == old {
				return errors.New(identities(s))
			}
			return nil
		})
		s.WaitReady("web", 1)
		s.WaitSettled()
		return s.Nodes()[0]
	}

	first := s.Nodes()[0]
	fewestReady := watchFewestReady(t, s, "web")
	patchGeneralPool(s, `{"labels": {"generation": "second"}}`)
	second := replaced(first.Name)
	if got := second.Labels["generation"]; got != "second" {
		t.Errorf("the replacement of the drifted node has generation %q", got)
	}
	if fewestReady() == 0 {
		t.Error("the single replica was down for a moment")
	}

	s.Patch(&second, fmt.Sprintf(`{"metadata": {"annotations": {%q: "true"}}}`, simkube.NotReady))
	replaced(second.Name)
}
