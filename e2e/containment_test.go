//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/model"
)

// containmentCatalog has a machine that only a daemon's overhead could call for.
const containmentCatalog = `name,arch,cpu,memory_mib,gpu,max_pods,zone,capacity_type,price
small,amd64,2,8192,0,30,zone-a,on-demand,0.10
small,amd64,2,8192,0,30,zone-b,on-demand,0.10
small,amd64,2,8192,0,30,zone-c,on-demand,0.10
huge,amd64,64,262144,0,60,zone-a,on-demand,5.00
`

// sharedCluster has Neap under the chart's settings, a tenant that misbehaves in the namespace
// tenant, and a shop in the namespace default, each of whose pods needs a small node.
type sharedCluster struct {
	*testbed.Sim
	address string
	neap    *testbed.Process
}

// TestContainment shows that what one namespace holds does not keep another's pods from their nodes.
func TestContainment(t *testing.T) {
	t.Parallel()
	options := testbed.Options{NoCRDs: true, Audit: true, ControllerArgs: []string{"--controllers=resourcequota"}}
	s := testbed.Start(t, options).Sim(containmentCatalog)
	testbed.Must(t, s.InstallCRDs(testbed.File(t, "crd.yaml", requestDefinition)))
	s.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant"}}, testbed.Deployment("shop", 0, "1500m", "1Gi"))
	address := testbed.Address(t)
	neap := installChart(t, s, address)
	s.Apply(eagerPool)
	for _, step := range []struct {
		name string
		run  func(*sharedCluster, *testing.T)
	}{
		{"SnapshotNeedsAuthorisation", (*sharedCluster).snapshotNeedsAuthorisation},
		{"LeaseHasItsOwnPriorityLevel", (*sharedCluster).leaseHasItsOwnPriorityLevel},
		{"DaemonOverQuota", (*sharedCluster).daemonOverQuota},
		{"RequestsPastTheCap", (*sharedCluster).requestsPastTheCap},
		{"ForgedSurgeLabel", (*sharedCluster).forgedSurgeLabel},
		{"DaemonOf100CPUs", (*sharedCluster).daemonOf100CPUs},
		{"SpreadOverDaemonsOnAFloor", (*sharedCluster).spreadOverDaemonsOnAFloor},
		// This one stops the controller that the others share.
		{"BrokenWatchOfLimitRanges", (*sharedCluster).brokenWatchOfLimitRanges},
	} {
		t.Run(step.name, func(t *testing.T) {
			c := &sharedCluster{Sim: s.For(t).Sim(containmentCatalog), address: address, neap: neap}
			c.empty(t)
			step.run(c, t)
		})
	}
}

// empty takes the cluster back to no work and no nodes.
func (c *sharedCluster) empty(t *testing.T) {
	_, err := c.Kubectl("", "delete", "--namespace=tenant", "--all", "--wait=false", "deployments,daemonsets,resourcequotas,provisioningrequests")
	testbed.Must(t, err)
	c.Apply(eagerPool)
	c.Scale("shop", 0)
	c.WaitNodes(0)
}

// shopGrows has the shop scale up, and demands that it gets small nodes, this many in all.
func (c *sharedCluster) shopGrows(t *testing.T, replicas, nodes int) {
	t.Helper()
	c.Scale("shop", replicas)
	c.WaitReady("shop", replicas)
	testbed.Must(t, testbed.Equal(nodesBy(c.Cluster, model.LabelInstanceType), fmt.Sprintf("[small:%d]", nodes)))
}

// waitSeen waits until the controller's snapshot has the text.
func (c *sharedCluster) waitSeen(t *testing.T, text string) {
	t.Helper()
	testbed.Eventually(t, "the snapshot has "+text, func() error { return expectReply(loopback, c.address, "/api/snapshot", "", 200, text) })
}

func tenantDaemons(cpu string) string {
	return `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: tenant}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent, suite: tracing}}, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: ` + cpu + `}}}]}}}}`
}

func tenantDeployment(name string, replicas int32) *appsv1.Deployment {
	deployment := testbed.Deployment(name, replicas, "200m", "64Mi")
	deployment.Namespace = "tenant"
	return deployment
}

func (c *sharedCluster) daemonOverQuota(t *testing.T) {
	c.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: small, namespace: tenant}, spec: {hard: {cpu: 1}}}`)
	testbed.Eventually(t, "the quota is in force", func() error {
		quota, err := c.Client.CoreV1().ResourceQuotas("tenant").Get(t.Context(), "small", metav1.GetOptions{})
		return errors.Join(err, testbed.Equal(len(quota.Status.Used), 1))
	})
	c.Apply(tenantDaemons("62"))
	c.waitSeen(t, string(model.DaemonOverQuota))
	c.shopGrows(t, 1, 1)
	waitEvent(t, c.Cluster, "Compromised", "DaemonSet")
	testbed.Must(t, testbed.Equal(len(c.Pods("agent")), 0))

	t.Log("The quota admits one pod and no more, so the next node needs no room for one")
	c.Scale("shop", 0)
	c.Apply(tenantDaemons("600m"))
	c.Create(testbed.Pod("anchor", "1", "64Mi"))
	c.WaitReady("anchor", 1)
	c.WaitReady("agent", 1)
	c.waitSeen(t, string(model.DaemonOverQuota))
	c.shopGrows(t, 1, 2)
	testbed.Must(t, errors.Join(testbed.Equal(len(c.Pods("agent")), 1), c.Objects.Delete(t.Context(), testbed.Pod("anchor", "1", "64Mi"))))
}

func (c *sharedCluster) requestsPastTheCap(t *testing.T) {
	request := func(namespace, name, class string, sets, count int) string {
		return fmt.Sprintf("---\n{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {namespace: %s, name: %s}, spec: "+
			"{provisioningClassName: %s.autoscaling.x-k8s.io, podSets: [%s]}}\n",
			namespace, name, class, strings.Repeat(fmt.Sprintf("{count: %d, podTemplateRef: {name: worker}},", count), sets))
	}
	waitCondition := func(namespace, name, kind, reason string) {
		testbed.Eventually(t, fmt.Sprintf("%s of %s has the reason %s", kind, name, reason), func() error {
			var conditions []metav1.Condition
			text, err := c.Kubectl("", "get", "provisioningrequest", name, "--namespace", namespace, "-o", "jsonpath={.status.conditions}")
			err = errors.Join(err, json.Unmarshal([]byte(text), &conditions))
			if found := meta.FindStatusCondition(conditions, kind); err == nil && (found == nil || found.Reason != reason) {
				return errors.New(text)
			}
			return err
		})
	}
	for _, namespace := range []string{"tenant", "default"} {
		template := testbed.Deployment("worker", 0, "100m", "64Mi").Spec.Template
		c.Create(&corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "worker"}, Template: template})
	}
	var flood string
	for i := range 8 {
		flood += request("tenant", fmt.Sprint("vast-", i), "best-effort-atomic-scale-up", 32, 16384)
		flood += request("tenant", fmt.Sprint("large-", i), "check-capacity", 1, 16384)
	}
	c.Apply(flood)
	c.waitSeen(t, string(model.RequestCapReached))
	c.shopGrows(t, 1, 1)
	c.Apply(request("default", "modest", "best-effort-atomic-scale-up", 1, 2))
	waitCondition("default", "modest", "Provisioned", "CapacityIsProvisioned")
	waitCondition("tenant", "vast-7", "Failed", "RequestTooLarge")
	waitCondition("tenant", "large-7", "Provisioned", "RequestCapReached")
	_, err := c.Kubectl("", "delete", "provisioningrequest", "modest")
	testbed.Must(t, err)
}

func (c *sharedCluster) forgedSurgeLabel(t *testing.T) {
	c.shopGrows(t, 1, 1)
	node := c.Nodes()[0]
	forged := tenantDeployment("forged", 2)
	forged.Labels = map[string]string{"neap.dev/surge": string(node.UID)}
	forged.Spec.Template.Spec.NodeSelector = map[string]string{"nowhere": "here"}
	testbed.Must(t, c.Objects.Create(t.Context(), forged, client.FieldOwner("neap")))

	testbed.Neap(t, "retire", "node/"+node.Name, "--kubeconfig", c.Kubeconfig)
	testbed.Eventually(t, "the node has been replaced", func() error {
		nodes := c.Nodes()
		return testbed.Equal(len(nodes) == 1 && nodes[0].UID != node.UID, true)
	})
	c.WaitReady("shop", 1)
	for _, write := range c.Writes(chartNamespace, "neap") {
		if strings.Contains(write.RequestURI, "/deployments") {
			t.Errorf("Neap tried to %s %s", write.Verb, write.RequestURI)
		}
	}
}

func (c *sharedCluster) daemonOf100CPUs(t *testing.T) {
	c.Apply(tenantDaemons("100"))
	c.waitSeen(t, "daemonset/tenant/agent")
	c.shopGrows(t, 2, 2)
}

// spreadOverDaemonsOnAFloor has a spread count the pods of a DaemonSet, which the machines for a floor add to.
func (c *sharedCluster) spreadOverDaemonsOnAFloor(t *testing.T) {
	collector := tenantDeployment("collector", 3)
	collector.Spec.Template.Labels["suite"] = "tracing"
	collector.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: model.LabelZone, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"suite": "tracing"}},
	}}
	// Nothing can be bought until all of it is there, so that one plan has to provide for it all.
	c.Apply(eagerPool + "  limits: {nodes: 0}\n---\n" + tenantDaemons("50m"))
	c.Create(collector)
	c.Scale("shop", 1)
	testbed.Eventually(t, "all pods wait", func() error { return testbed.Equal(len(c.Pods("collector"))+len(c.Pods("shop")), 4) })
	c.waitSeen(t, "deployment/default/shop")
	c.Apply(eagerPool + "  floors: [{nodes: 6}]\n")
	c.WaitReady("shop", 1)
	c.WaitNodes(6)
}

func (c *sharedCluster) brokenWatchOfLimitRanges(t *testing.T) {
	allow := func(verbs ...string) {
		var role rbacv1.ClusterRole
		testbed.Must(t, c.Objects.Get(t.Context(), client.ObjectKey{Name: "neap"}, &role))
		for i := range role.Rules {
			role.Rules[i].Resources = slices.DeleteFunc(role.Rules[i].Resources, func(resource string) bool { return resource == "limitranges" })
		}
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Resources) == 0 })
		role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"limitranges"}, Verbs: verbs})
		testbed.Must(t, c.Objects.Update(t.Context(), &role))
	}
	// A watch that has begun is not authorised again, so the controller starts anew without one.
	testbed.Must(t, c.neap.Stop())
	checkNothingForbidden(t, c.Sim, c.neap)
	allow("list")
	neap := runChart(t, c.Sim, c.address)
	waitLogged(t, neap, `"leading"`)
	allow("get")
	stale := func() error {
		return expectReply(loopback, c.address, "/readyz", "", 503, "cannot list resource \"limitranges\"")
	}
	testbed.Eventually(t, "the view is stale", stale)
	c.shopGrows(t, 2, 2)

	c.Scale("shop", 0)
	testbed.Consistently(t, 4*time.Second, "nothing is removed on a stale view", func() error {
		return errors.Join(stale(), testbed.Equal(len(c.Instances()), 2))
	})
}
