//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simkube"
)

// onePerNode is a request of which a small machine holds one, and for which small is the better buy up to 3.
const onePerNode = "1900m"

// expectFleet waits until the app runs and all has settled. The simulated cloud numbers its
// machines, so the names of the nodes show whether any machine was ever launched in vain.
func expectFleet(t *testing.T, s *testbed.Sim, app string, pods int, serials ...int) {
	t.Helper()
	s.WaitReady(app, pods)
	s.WaitSettled()
	var got, want []string
	for _, node := range s.Nodes() {
		got = append(got, node.Name)
	}
	for _, serial := range serials {
		want = append(want, fmt.Sprintf("sim-%05d", serial))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the nodes are %v, want %v", got, want)
	}
}

func TestFaultsKillDuringLaunchAndDrain(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(eagerPool)
	web := testbed.Deployment("web", 4, onePerNode, "1Gi")
	web.Spec.Template.Annotations = map[string]string{simkube.StopDelay: "4s"}
	s.Create(web)
	testbed.Eventually(t, "all pods wait", func() error { return testbed.Equal(len(s.Pods("web")), 4) })

	t.Log("Killed as the claim is stored, when the cloud may or may not have been called")
	claims, err := dynamic.NewForConfigOrDie(s.Config).Resource(v1alpha1.GroupVersion.WithResource("nodeclaims")).
		Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0", TimeoutSeconds: new(int64(testbed.Patience.Seconds()))})
	testbed.Must(t, err)
	neap := s.Run("--sim-boot=1h")
	<-claims.ResultChan()
	neap.Kill()
	claims.Stop()
	testbed.Must(t, testbed.Equal(len(s.Claims()), 1))

	t.Log("Killed as the machine boots")
	neap = s.Run("--sim-boot=1h")
	testbed.Eventually(t, "the machine exists", func() error { return testbed.Equal(len(s.Instances()), 1) })
	neap.Kill()
	neap = s.Run()
	expectFleet(t, s, "web", 4, 1)

	t.Log("Killed between an eviction and the end of the drain")
	s.Scale("web", 1)
	testbed.Eventually(t, "the last pod has been evicted from the large node", func() error {
		pods := slices.DeleteFunc(s.Pods("web"), func(pod corev1.Pod) bool { return pod.Spec.NodeName != "sim-00001" })
		return testbed.Equal(slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil }), false)
	})
	neap.Kill()
	testbed.Must(t, testbed.Equal(slices.ContainsFunc(s.Claims(), func(c v1alpha1.NodeClaim) bool { return c.Status.Phase == v1alpha1.Draining }), true))
	s.Run()
	s.WaitNodes(1)
	expectFleet(t, s, "web", 1, 2)
	testbed.Must(t, testbed.Equal(nodesBy(s.Cluster, model.LabelInstanceType), "[small:1]"))
}

func TestFaultsAPIServerDownForAMinute(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(eagerPool)
	s.Create(testbed.Deployment("web", 1, onePerNode, "1Gi"))
	neap := s.Run("--sim-boot=3s")
	expectFleet(t, s, "web", 1, 1)
	s.Scale("web", 2)
	testbed.Eventually(t, "a second machine boots", func() error { return testbed.Equal(len(s.Instances()), 2) })

	s.KillAPIServer()
	testbed.Consistently(t, time.Minute, "the controller lives", func() error { return testbed.Equal(neap.Exited(), false) })
	waitLogged(t, neap, "no longer leading")
	testbed.Must(t, s.StartAPIServer(t.Context()))
	expectFleet(t, s, "web", 2, 1, 2)
}

func TestFaultsLeaderKilledOrFrozen(t *testing.T) {
	t.Parallel()
	const leading, cloudCall = "msg=leading", "call to the simulated cloud"
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	replica := func() *testbed.Process {
		p := s.Run("--log-level=debug", "--sim-boot=3s")
		waitLogged(t, p, "standing for election")
		return p
	}
	s.Apply(eagerPool)
	first := replica()
	waitLogged(t, first, leading)
	second := replica()

	t.Log("The leader is killed while a machine boots")
	s.Create(testbed.Deployment("web", 1, onePerNode, "1Gi"))
	testbed.Eventually(t, "a machine boots", func() error { return testbed.Equal(len(s.Instances()), 1) })
	testbed.Must(t, errors.Join(
		testbed.Equal(strings.Contains(first.Log(), cloudCall), true), testbed.Equal(strings.Contains(second.Log(), cloudCall), false)))
	first.Kill()
	expectFleet(t, s, "web", 1, 1)

	t.Log("The next leader is frozen until it has lost its lease, and wakes to find work waiting")
	third := replica()
	testbed.Must(t, second.Signal(syscall.SIGSTOP))
	waitLogged(t, third, leading)
	before := len(second.Log())
	s.Scale("web", 2)
	testbed.Must(t, second.Signal(syscall.SIGCONT))
	waitLogged(t, second, "no longer leading")
	expectFleet(t, s, "web", 2, 1, 2)
	if after := second.Log()[before:]; strings.Contains(after, cloudCall) {
		t.Errorf("the old leader called the cloud:\n%s", after)
	}
}
