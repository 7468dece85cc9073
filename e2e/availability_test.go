//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/provider/simkube"
)

// slowDeployment has pods that take 15 s to be ready, which is long enough for any careless drain to show.
func slowDeployment(name string, replicas int32, cpu string) *appsv1.Deployment {
	deployment := testbed.Deployment(name, replicas, cpu, "256Mi")
	deployment.Spec.Template.Annotations = map[string]string{simkube.StartDelay: "15s"}
	return deployment
}

// exits has, for each node, when each step of its way out was first seen.
type exits struct {
	mu    sync.Mutex
	steps map[string]map[string]time.Time
}

// The steps of a node's way out.
const (
	excluded      = "out of service"
	workEvicted   = "work evicted"
	workGone      = "work gone"
	daemonEvicted = "daemon evicted"
	machineGone   = "machine gone"
)

func watchExits(t *testing.T, s *testbed.Sim) *exits {
	e := &exits{steps: map[string]map[string]time.Time{}}
	nodes, err := s.Client.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	testbed.Must(t, err)
	pods, err := s.Client.CoreV1().Pods(metav1.NamespaceDefault).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	testbed.Must(t, err)
	go func() {
		for change := range nodes.ResultChan() {
			node, ok := change.Object.(*corev1.Node)
			if ok && change.Type == watch.Deleted {
				e.note(node.Name, machineGone, false)
			} else if ok && outOfService(node) {
				e.note(node.Name, excluded, false)
			}
		}
	}()
	go func() {
		for change := range pods.ResultChan() {
			switch pod, ok := change.Object.(*corev1.Pod); {
			case !ok || pod.DeletionTimestamp == nil:
			case pod.Labels["app"] == "logs":
				e.note(pod.Spec.NodeName, daemonEvicted, false)
			case change.Type == watch.Deleted:
				e.note(pod.Spec.NodeName, workGone, true)
			case slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget }):
				e.note(pod.Spec.NodeName, workEvicted, false)
			}
		}
	}()
	return e
}

func (e *exits) note(node, step string, latest bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.steps[node] == nil {
		e.steps[node] = map[string]time.Time{}
	}
	if latest || e.steps[node][step].IsZero() {
		e.steps[node][step] = time.Now()
	}
}

// inOrder returns an error unless a node took one step at least that long after another.
func (e *exits) inOrder(node, first, then string, gap time.Duration) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	// Two watches do not deliver in step.
	const skew = time.Second
	steps := e.steps[node]
	if steps[first].IsZero() || steps[then].IsZero() || steps[then].Sub(steps[first]) < gap-skew {
		return fmt.Errorf("node %s: %q should come at least %s after %q; the steps were %v", node, then, gap, first, steps)
	}
	return nil
}

func nodeNames(s *testbed.Sim) []string {
	var names []string
	for _, node := range s.Nodes() {
		names = append(names, node.Name)
	}
	return names
}

func waitGone(t *testing.T, s *testbed.Sim, names ...string) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint(names, " are gone"), func() error {
		if slices.ContainsFunc(nodeNames(s), func(name string) bool { return slices.Contains(names, name) }) {
			return errors.New(identities(s))
		}
		return nil
	})
}

func TestAvailabilityThroughConsolidationAndDrift(t *testing.T) {
	t.Parallel()
	const delay = 5 * time.Second
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(strings.Replace(eagerPool, "loadBalancerDelay: 1s", "loadBalancerDelay: "+delay.String(), 1) + "---" + logDaemons)
	s.Create(slowDeployment("two", 2, "250m"), slowDeployment("eight", 8, "250m"), testbed.Deployment("big", 1, "5", "1Gi"))
	testbed.Eventually(t, "all pods wait", func() error { return testbed.Equal(len(s.Pods("")), 11) })
	s.Run()
	settle := func() {
		s.WaitReady("two", 2)
		s.WaitReady("eight", 8)
		s.WaitSettled()
	}
	settle()
	testbed.Must(t, testbed.Equal(nodesBy(s.Cluster, model.LabelInstanceType), "[large:1]"))
	fewestOfTwo := watchFewestReady(t, s, "two")
	fewestOfEight := watchFewestReady(t, s, "eight")
	exits := watchExits(t, s)

	t.Log("The large node is replaced by small ones")
	drained := nodeNames(s)
	s.Scale("big", 0)
	waitGone(t, s, drained...)
	settle()

	t.Log("The small ones drift, and drain side by side")
	small := nodeNames(s)
	s.Do((*simcloud.Cloud).ReleaseImage)
	waitGone(t, s, small...)
	settle()
	if two, eight := fewestOfTwo(), fewestOfEight(); two != 1 || eight != 6 {
		t.Errorf("at worst %d of 2 and %d of 8 replicas were ready; a wave takes one of the first and two of the second", two, eight)
	}
	for _, node := range slices.Concat(drained, small) {
		testbed.Must(t, errors.Join(
			exits.inOrder(node, excluded, workEvicted, 0),
			exits.inOrder(node, workGone, daemonEvicted, 0),
			exits.inOrder(node, daemonEvicted, machineGone, 0),
		))
	}

	t.Log("An empty node, too, leaves load balancers their time")
	empty := nodeNames(s)
	s.Scale("two", 0)
	s.Scale("eight", 0)
	s.WaitNodes(0)
	for _, node := range empty {
		testbed.Must(t, errors.Join(exits.inOrder(node, excluded, daemonEvicted, delay), exits.inOrder(node, daemonEvicted, machineGone, 0)))
	}
}

func TestAvailabilityWhenOperatorsRemoveNodes(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{NoCRDs: true, Audit: true}).Sim(testbed.SmallCatalog)
	neap := installChart(t, s, testbed.Address(t))
	s.Apply(strings.NewReplacer("{nodes: 100%}", "{nodes: 1}", "surgeSingleReplicas: true, ", "").Replace(disruptedPool))
	s.Apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}`)
	s.Create(slowDeployment("web", 4, "900m"), testbed.Deployment("lone", 1, "100m", "64Mi"))
	s.WaitReady("web", 4)
	s.WaitSettled()
	old := nodeNames(s)
	testbed.Must(t, testbed.Equal(len(old), 2))
	fewestReady := watchFewestReady(t, s, "web")

	t.Log("One node is deleted and the other retired, and they go one at a time")
	_, err := s.Kubectl("", "delete", "node", old[0], "--wait=false")
	testbed.Must(t, err)
	t.Log(testbed.Neap(t, "retire", "node/"+old[1], "--kubeconfig", s.Kubeconfig))
	testbed.Eventually(t, "both are gone", func() error {
		nodes := s.Nodes()
		if draining := slices.DeleteFunc(slices.Clone(nodes), func(n corev1.Node) bool { return !outOfService(&n) }); len(draining) > 1 {
			t.Fatalf("the pool's budget lets one node go at a time: %s", identities(s))
		}
		if pod := slices.IndexFunc(s.Pods("web"), func(p corev1.Pod) bool {
			return p.Spec.NodeName == "" && time.Since(p.CreationTimestamp.Time) > 5*time.Second
		}); pod >= 0 {
			t.Fatalf("a pod was evicted before its replacement was ready: %s", identities(s))
		}
		return testbed.Equal(slices.ContainsFunc(nodes, func(n corev1.Node) bool { return slices.Contains(old, n.Name) }), false)
	})
	// A node may have been replaced by two in different zones, one of which consolidation then gives back.
	testbed.Eventually(t, "two nodes are left", func() error { return testbed.Equal(len(s.Nodes()), 2) })
	s.WaitReady("web", 4)
	s.WaitSettled()
	if fewest := fewestReady(); fewest != 3 {
		t.Errorf("at worst %d of 4 pods were ready; the PodDisruptionBudget allows 3", fewest)
	}
	checkNothingForbidden(t, s, neap)

	t.Log("A deleted claim comes back long before the periodic read")
	testbed.Must(t, neap.Stop())
	neap = s.Run("--kubeconfig", s.KubeconfigOf(chartNamespace, "neap"), "--namespace", chartNamespace, "--timer=catalog=1h")
	waitLogged(t, neap, "msg=leading")
	fleet := identities(s)
	testbed.Consistently(t, 4*time.Second, "the fleet rests", func() error { return testbed.Equal(identities(s), fleet) })
	claim := s.Claims()[0]
	testbed.Must(t, s.Objects.Delete(t.Context(), &claim))
	s.WaitSettled()
	testbed.Eventually(t, "an event names retire", func() error {
		return testbed.Equal(slices.ContainsFunc(s.Events("ClaimRestored"), func(e corev1.Event) bool {
			return strings.Contains(e.Message, "neap retire node/"+claim.Status.Node)
		}), true)
	})

	t.Log("Deleting the definitions terminates nothing, and release leaves no deletion stuck")
	_, err = s.Kubectl("", "delete", "-f", testbed.Root("charts", "neap", "crds"))
	testbed.Must(t, err)
	testbed.Consistently(t, 6*time.Second, "the fleet stays", func() error {
		return errors.Join(testbed.Equal(identities(s), fleet), testbed.Equal(len(s.Instances()), 2))
	})
	testbed.Must(t, neap.Stop())
	_, err = s.Kubectl("", "delete", "node", claim.Status.Node, "--wait=false")
	testbed.Must(t, err)
	t.Log(testbed.Neap(t, "release", "--kubeconfig", s.Kubeconfig))
	left := s.Nodes()
	testbed.Must(t, errors.Join(testbed.Equal(len(left), 1), testbed.Equal(len(left[0].Finalizers), 0), testbed.Equal(len(s.Instances()), 2)))
}

func TestAvailabilityAsOwnersDefineIt(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(eagerPool)
	careful := testbed.Deployment("careful", 2, "100m", "64Mi")
	careful.Spec.MinReadySeconds = 8
	s.Create(careful)
	address := testbed.Address(t)
	s.Run("--listen", address)
	available := func() int32 {
		testbed.Must(t, s.Objects.Get(t.Context(), client.ObjectKeyFromObject(careful), careful))
		return careful.Status.AvailableReplicas
	}
	testbed.Eventually(t, "both replicas are available", func() error { return testbed.Equal(available(), 2) })
	old := nodeNames(s)
	s.Do((*simcloud.Cloud).ReleaseImage)
	explained := false
	testbed.Eventually(t, "the node is gone", func() error {
		// The controller may see a replica's time come up a moment later than Neap does.
		if available() == 0 {
			time.Sleep(2 * time.Second)
			testbed.Must(t, testbed.Equal(available() > 0, true))
		}
		if !slices.Contains(nodeNames(s), old[0]) {
			return nil
		}
		binary, _ := testbed.Binary()
		why, err := testbed.Output("", binary, "why", "node/"+old[0], "--server", "http://"+address)
		explained = explained || strings.Contains(why, string(model.LastReadyReplica))
		return errors.Join(err, errors.New(why))
	})
	if !explained {
		t.Error("neap why never said what the drain waited for")
	}
}

func TestAvailabilityOfStubbornPods(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(eagerPool)
	anywhere := testbed.Deployment("anywhere", 1, "100m", "64Mi")
	scratch := testbed.Deployment("scratch", 1, "100m", "64Mi")
	anywhere.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	scratch.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "cache", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	s.Create(anywhere)
	neap := s.Run()
	s.WaitReady("anywhere", 1)
	s.WaitSettled()
	evictions := func(app string) (count int32) {
		for _, event := range s.Events("Evicted") {
			if strings.HasPrefix(event.InvolvedObject.Name, app+"-") {
				count += max(event.Count, 1)
			}
		}
		return count
	}

	t.Log("A pod that tolerates every taint is evicted once")
	old := nodeNames(s)
	s.Do((*simcloud.Cloud).ReleaseImage)
	waitGone(t, s, old...)
	testbed.Must(t, testbed.Equal(evictions("anywhere"), 1))
	s.Scale("anywhere", 0)

	t.Log("With 30 seconds of notice, a pod with an emptyDir holds nobody")
	s.Create(scratch, testbed.Deployment("web", 3, "100m", "64Mi"))
	s.WaitReady("scratch", 1)
	s.WaitReady("web", 3)
	s.WaitNodes(1)
	s.WaitSettled()
	doomed := s.Nodes()[0]
	noticed := time.Now()
	s.Do(func(c *simcloud.Cloud) { c.Warn(doomed.Spec.ProviderID, cloud.Interruption, 30*time.Second) })
	testbed.Eventually(t, "all its pods are evicted", func() error { return testbed.Equal(evictions("web")+evictions("scratch"), 4) })
	if took := time.Since(noticed); took > 20*time.Second {
		t.Errorf("the evictions came %s after the notice", took)
	}
	waitGone(t, s, doomed.Name)
	s.WaitReady("scratch", 1)
	s.WaitSettled()

	t.Log("A hard lifetime overrides its protection, after the grace")
	old = nodeNames(s)
	patchGeneralPool(s, `{"disruption": {"expireAfter": "1s"}}`)
	testbed.Consistently(t, 4*time.Second, "expiry alone moves nothing", func() error { return testbed.Equal(evictions("scratch"), 1) })
	patchGeneralPool(s, `{"disruption": {"terminationGracePeriod": "8s"}}`)
	graceBegan := time.Now()
	testbed.Eventually(t, "the node is closed", func() error { return testbed.Equal(s.Nodes()[0].Spec.Unschedulable, true) })
	testbed.Eventually(t, "the protected pod is evicted", func() error { return testbed.Equal(evictions("scratch"), 2) })
	if waited := time.Since(graceBegan); waited < 7*time.Second {
		t.Errorf("the protection held for only %s", waited)
	}
	patchGeneralPool(s, `{"disruption": {"expireAfter": null}}`)
	waitGone(t, s, old...)
	waitLogged(t, neap, "would lose the data in volume cache")
}
