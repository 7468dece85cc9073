//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/provider/simkube"
)

const chartNamespace = "neap-system"

func helm(t *testing.T, c *testbed.Cluster, args ...string) string {
	t.Helper()
	output, err := testbed.Output("", "helm", append(args, "--kubeconfig", c.Kubeconfig, "--namespace", chartNamespace)...)
	testbed.Must(t, err)
	return output
}

// installChart installs the chart in a namespace that admits only restricted pods, and runs it.
func installChart(t *testing.T, s *testbed.Sim, address string, options ...string) *testbed.Process {
	t.Helper()
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}`, chartNamespace))
	// The selector keeps the chart's pods from being work to buy for.
	options = append(options, "--set=cloud=sim,nodeSelector.nowhere=here")
	helm(t, s.Cluster, append([]string{"install", "neap", testbed.Root("charts", "neap")}, options...)...)
	return runChart(t, s, address)
}

// runChart runs the binary in the place of the chart's pod, as nothing here can run a container: with its arguments, as its service account.
func runChart(t *testing.T, s *testbed.Sim, address string) *testbed.Process {
	t.Helper()
	var deployment appsv1.Deployment
	testbed.Must(t, s.Objects.Get(t.Context(), client.ObjectKey{Namespace: chartNamespace, Name: "neap"}, &deployment))
	pod := deployment.Spec.Template.Spec
	testbed.Eventually(t, "the chart's pods are admitted", func() error {
		pods, err := s.Client.CoreV1().Pods(chartNamespace).List(t.Context(), metav1.ListOptions{})
		return errors.Join(err, testbed.Equal(len(pods.Items), int(*deployment.Spec.Replicas)))
	})
	return testbed.StartNeap(t, slices.Concat(pod.Containers[0].Args, []string{
		"--kubeconfig", s.KubeconfigOf(chartNamespace, pod.ServiceAccountName), "--listen", address,
		"--catalog", s.CatalogPath, "--sim-boot=1s", testbed.QuickTimers,
	})...)
}

func checkNothingForbidden(t *testing.T, s *testbed.Sim, neap *testbed.Process) {
	t.Helper()
	for _, write := range s.Writes(chartNamespace, "neap") {
		if write.ResponseStatus.Code == http.StatusForbidden {
			t.Errorf("the chart does not allow %s %s", write.Verb, write.RequestURI)
		}
	}
	if strings.Contains(neap.Log(), "forbidden") {
		t.Error("the log tells of a call that the chart does not allow")
	}
}

func TestOperateUnderTheChart(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{NoCRDs: true, Audit: true}).Sim(testbed.SmallCatalog)
	address := testbed.Address(t)
	neap := installChart(t, s, address, "--set=surge=true")
	web := testbed.Deployment("web", 4, onePerNode, "1Gi")
	web.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 4, TopologyKey: model.LabelZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: web.Spec.Selector,
	}}
	s.Create(web)
	testbed.Eventually(t, "all pods wait", func() error { return testbed.Equal(len(s.Pods("web")), 4) })
	testbed.Eventually(t, "the service account may not change a pod's image", func() error {
		_, err := s.Kubectl("", "set", "image", "pod/"+s.Pods("web")[0].Name, "*=other", "--dry-run=server",
			"--as=system:serviceaccount:"+chartNamespace+":neap")
		return testbed.Equal(strings.Contains(fmt.Sprint(err), "Neap may only add the toleration"), true)
	})
	s.Apply(strings.Replace(eagerPool, "drain: {", "drain: {surgeSingleReplicas: true, ", 1))
	s.WaitReady("web", 4)
	testbed.Must(t, testbed.Equal(nodesBy(s.Cluster, model.LabelInstanceType), "[large:1]"))
	if !slices.ContainsFunc(s.Pods("web")[0].Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == translate.TaintEarmarked }) {
		t.Error("the spread pods were not admitted to their node")
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		response, err := http.Get("http://" + address + path)
		testbed.Must(t, err)
		testbed.Must(t, errors.Join(response.Body.Close(), testbed.Equal(response.StatusCode, http.StatusOK)))
	}

	s.Scale("web", 1)
	testbed.Eventually(t, "a small node has replaced the large one", func() error {
		return testbed.Equal(nodesBy(s.Cluster, model.LabelInstanceType), "[small:1]")
	})
	s.WaitReady("web", 1)
	s.WaitSettled()
	if !slices.ContainsFunc(s.Writes(chartNamespace, "neap"), func(w testbed.Write) bool { return strings.HasSuffix(w.RequestURI, "/eviction") }) {
		t.Error("the audit log has no eviction by the chart's service account")
	}
	checkNothingForbidden(t, s, neap)

	t.Log("Uninstalled in the middle of a drain")
	holdUpADrain(t, s)
	testbed.Must(t, testbed.Equal(slices.ContainsFunc(s.Nodes(), func(n corev1.Node) bool { return outOfService(&n) && len(n.Finalizers) > 0 }), true))
	s.RunKubelet()
	testbed.Must(t, neap.Stop())
	running := len(s.Instances())
	uninstallChart(t, s)
	testbed.Must(t, testbed.Equal(len(s.Instances()), running))
	testbed.Eventually(t, "every node is open, in service and free of taints and finalizers, and the surge is undone", func() error {
		for _, node := range s.Nodes() {
			if node.Spec.Unschedulable || len(node.Spec.Taints) > 0 || node.Annotations[translate.AnnotationMark] != "" ||
				outOfService(&node) || len(node.Finalizers) > 0 {
				return fmt.Errorf("node %s: %+v", node.Name, node.Spec)
			}
		}
		return testbed.Equal(len(s.Pods("slow")), 1)
	})
}

// holdUpADrain has a node drift while it runs a pod whose successor does not start.
func holdUpADrain(t *testing.T, s *testbed.Sim) {
	slow := testbed.Deployment("slow", 1, "10m", "1Mi")
	slow.Spec.Template.Annotations = map[string]string{simkube.StartDelay: "1h"}
	s.Create(slow)
	testbed.Eventually(t, "the first pod is ready", func() error {
		for _, pod := range s.Pods("slow") {
			s.Patch(&pod, fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, simkube.StartDelay))
		}
		return testbed.Equal(s.ReadyPods("slow"), 1)
	})
	s.Do((*simcloud.Cloud).ReleaseImage)
	testbed.Eventually(t, "the drain waits for a second pod", func() error { return testbed.Equal(len(s.Pods("slow")), 2) })
}

// uninstallChart does by hand what Helm does with the hook, whose job nothing here could run.
func uninstallChart(t *testing.T, s *testbed.Sim) {
	hooks := helm(t, s.Cluster, "get", "hooks", "neap")
	helm(t, s.Cluster, "uninstall", "neap", "--no-hooks")
	s.Apply(hooks)
	var job batchv1.Job
	testbed.Must(t, s.Objects.Get(t.Context(), client.ObjectKey{Namespace: chartNamespace, Name: "neap-uninstall"}, &job))
	pod := job.Spec.Template.Spec
	t.Log(testbed.Neap(t, append(pod.Containers[0].Args, "--kubeconfig", s.KubeconfigOf(chartNamespace, pod.ServiceAccountName))...))
}

// These stand for a stopped Karpenter: the definition of its claims, and its pool.
const (
	karpenterDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodeclaims.karpenter.sh}
spec:
  group: karpenter.sh
  names: {kind: NodeClaim, plural: nodeclaims}
  scope: Cluster
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`
	karpenterPool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: shop}
spec:
  template:
    spec:
      requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 1s}
`
)

// karpenterFleet makes two large nodes as Karpenter leaves them, and keeps them running.
func karpenterFleet(t *testing.T, s *testbed.Sim) {
	testbed.Must(t, s.InstallCRDs(testbed.File(t, "crd.yaml", karpenterDefinition)))
	s.RunKubelet()
	s.Do(func(c *simcloud.Cloud) {
		_, err := c.Launch(t.Context(), cloud.LaunchRequest{
			Token: "karpenter", Count: 2, Labels: map[string]string{translate.LabelKarpenterPool: "shop"},
			Choices: []cloud.Choice{{MachineType: "large", Zone: "zone-a", CapacityType: cloud.OnDemand}},
		})
		testbed.Must(t, err)
	})
	s.WaitNodes(2)
	for _, node := range s.Nodes() {
		uid, err := s.Kubectl(fmt.Sprintf(`{"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": %q, "finalizers": [%q]},
			"status": {"providerID": %q}}`, node.Name, translate.FinalizerKarpenter, node.Spec.ProviderID), "create", "-f", "-", "-o", "jsonpath={.metadata.uid}")
		testbed.Must(t, err)
		s.Patch(&node, fmt.Sprintf(`{"metadata": {"finalizers": [%q], "ownerReferences": [
			{"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": %q, "uid": %q, "blockOwnerDeletion": true}]}}`, translate.FinalizerKarpenter, node.Name, uid))
	}
	web := testbed.Deployment("web", 2, "1", "1Gi")
	web.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
	s.Create(web)
	s.WaitReady("web", 2)
}

// ownership describes all that says who owns the nodes, and which pods run on them.
func ownership(t *testing.T, s *testbed.Sim) string {
	text, err := s.Kubectl("", "get", "nodes,nodeclaims.karpenter.sh", "-o", "custom-columns=:.metadata.uid,:.metadata.labels,"+
		":.metadata.annotations,:.metadata.finalizers,:.metadata.ownerReferences,:.spec.taints,:.spec.unschedulable")
	testbed.Must(t, err)
	return text + podsOf(s, "web")
}

func podsOf(s *testbed.Sim, app string) string {
	pods := map[types.UID]bool{}
	for _, pod := range s.Pods(app) {
		pods[pod.UID] = pod.DeletionTimestamp == nil
	}
	return fmt.Sprint(pods)
}

func TestOperateShadowAdoptAndHandBack(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{NoCRDs: true, Audit: true}).Sim(testbed.SmallCatalog)
	karpenterFleet(t, s)
	before := ownership(t, s)
	pods := podsOf(s, "web")

	t.Log("Shadow mode, with the imported pool and no CRDs, sees a saving and writes nothing")
	address := testbed.Address(t)
	imported := testbed.Neap(t, "import", "-f", testbed.File(t, "karpenter.yaml", karpenterPool))
	eager := testbed.File(t, "pools.yaml", strings.Replace(imported, "WhenEmpty", "WhenEmptyOrUnderutilized", 1))
	shadow := installChart(t, s, address, "--skip-crds", "--set=dryRun=true,args={--filename="+eager+"}")
	binary, err := testbed.Binary()
	testbed.Must(t, err)
	testbed.Eventually(t, "it would replace a node", func() error {
		why, err := testbed.Output("", binary, "why", "node/sim-00001", "--server", "http://"+address)
		return errors.Join(err, testbed.Equal(strings.Contains(why, string(model.Underutilized)), true))
	})
	testbed.Must(t, shadow.Stop())
	if writes := s.Writes(chartNamespace, "neap"); len(writes) > 0 {
		t.Errorf("shadow mode tried to write: %+v", writes)
	}
	checkNothingForbidden(t, s, shadow)
	helm(t, s.Cluster, "uninstall", "neap")

	t.Log("The pool is applied, and its nodes are adopted once Karpenter has stopped")
	testbed.Must(t, s.InstallCRDs(testbed.Root("charts", "neap", "crds")))
	s.Apply(imported)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "karpenter-leader-election"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("karpenter"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())},
	}
	s.Create(lease)
	refused := func(because string, args ...string) {
		if _, err := testbed.Output("", binary, append(args, "--kubeconfig", s.Kubeconfig)...); err == nil || !strings.Contains(err.Error(), because) {
			t.Fatalf("neap %v should be refused because %s; got %v", args, because, err)
		}
	}
	refused("Karpenter is running", "adopt", "--karpenter-pool=shop")
	testbed.Must(t, s.Objects.Delete(t.Context(), lease))
	refused("there is no node", "adopt", "--pool=shop", "sim-00001", "sim-00009")
	testbed.Neap(t, "adopt", "--karpenter-pool=shop", "--dry-run", "--kubeconfig", s.Kubeconfig)
	testbed.Must(t, testbed.Equal(ownership(t, s), before))

	neap := s.Run("--timer=orphan=1s")
	testbed.Consistently(t, 3*time.Second, "Karpenter's nodes are left alone", func() error {
		return errors.Join(testbed.Equal(len(s.Claims()), 0), testbed.Equal(len(s.Instances()), 2))
	})
	testbed.Neap(t, "adopt", "--karpenter-pool=shop", "--kubeconfig", s.Kubeconfig)
	s.WaitSettled()
	if now := ownership(t, s); strings.Contains(now, translate.FinalizerKarpenter) || strings.Contains(now, "NodeClaim") {
		t.Errorf("Karpenter still has a hold on something:\n%s", now)
	}
	testbed.Consistently(t, 3*time.Second, "the adopted nodes keep their pods", func() error {
		return errors.Join(s.Settled(), testbed.Equal(len(s.Claims()), 2), testbed.Equal(podsOf(s, "web"), pods))
	})

	t.Log("The nodes go back as they were")
	refused("Neap is running", "release")
	testbed.Must(t, neap.Stop())
	testbed.Neap(t, "release", "--kubeconfig", s.Kubeconfig)
	testbed.Must(t, errors.Join(testbed.Equal(ownership(t, s), before), testbed.Equal(len(s.Claims()), 0), testbed.Equal(len(s.Instances()), 2)))
}
