//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/provider/azure/azuretest"
	"github.com/neap/neap/internal/provider/gce/gcetest"
	"github.com/neap/neap/internal/provider/groupcloud/grouptest"
	"github.com/neap/neap/internal/provider/simcloud"
)

// groupCloud is a stand-in for Google or Azure, with what the binary needs to reach it under a workload identity.
type groupCloud struct {
	*grouptest.World
	t         *testing.T
	env, args []string
	machines  func() []grouptest.Machine
}

func startGoogle(t *testing.T) groupCloud {
	s := gcetest.Start(t)
	args := []string{"--cloud=gce", "--gce-project=" + gcetest.Project, "--gce-location=" + gcetest.Region}
	for _, endpoint := range s.Endpoints {
		args = append(args, "--gce-endpoint="+endpoint)
	}
	return groupCloud{World: s.World, t: t, env: s.Env(), args: args, machines: s.Machines}
}

func startAzure(t *testing.T, configure func(*azuretest.Server)) groupCloud {
	s := azuretest.Start(t)
	configure(s)
	args := []string{"--cloud=azure"}
	for _, endpoint := range s.Endpoints {
		args = append(args, "--azure-endpoint="+endpoint)
	}
	return groupCloud{World: s.World, t: t, env: s.Env(), args: args, machines: s.Machines}
}

func (g groupCloud) neap(args ...string) *testbed.Process {
	binary, err := testbed.Binary()
	testbed.Must(g.t, err)
	return testbed.Run(g.t, g.env, binary, slices.Concat(args, g.args)...)
}

func (g groupCloud) run(c *testbed.Cluster, args ...string) *testbed.Process {
	return g.neap(append([]string{"run", "--kubeconfig", c.Kubeconfig, "--listen=127.0.0.1:0", "--lease-duration=9s", testbed.QuickTimers}, args...)...)
}

// startCluster returns a control plane in which each of the cloud's machines becomes a node.
func (g groupCloud) startCluster() *testbed.Cluster {
	c := testbed.Start(g.t, testbed.Options{})
	runStandInKubelet(g.t, c, func(context.Context) (nodes []simcloud.Node, _ error) {
		for _, machine := range g.machines() {
			node := standInNode(machine.Name, machine.ProviderID)
			maps.Copy(node.Labels, machine.Labels)
			node.Taints = machine.Taints
			nodes = append(nodes, node)
		}
		return nodes, nil
	})
	return c
}

func (g groupCloud) waitTargets(want string) {
	g.t.Helper()
	testbed.Eventually(g.t, "the targets are "+want, func() error { return testbed.Equal(g.Targets(), want) })
}

// upAndDown takes two pods to machines and back. The cheapest group is sold out, the next is over its quota, and the
// reply to the first growth is lost. The last group is not the cluster's. One machine is then taken back as spot.
func (g groupCloud) upAndDown(growth string, warn func(*testbed.Cluster, string), args ...string) {
	c := g.startCluster()
	g.FailNext(growth, grouptest.Fault{})
	c.Apply(cloudPool("general", "groups: {match: ['.*'], priorities: [{priority: 2, match: ['.*sold-out']}, {priority: 1, match: ['.*over-quota']}]}, "+
		"requirements: [{key: neap.dev/capacity-type, operator: In, values: [on-demand, spot]}]"))
	controller := g.run(c, args...)
	c.Create(testbed.Deployment("web", 2, "1500m", "1Gi"))
	c.WaitReady("web", 2)
	g.waitTargets("[0 0 2 1]")
	testbed.Must(g.t, testbed.Equal(g.Delivered(), 3))
	for _, cause := range []string{"NoCapacity", "Quota"} {
		testbed.Must(g.t, testbed.Equal(logHas(controller, cause), true))
	}

	warned := c.Pods("web")[0].Spec.NodeName
	warn(c, warned)
	testbed.Eventually(g.t, "the machine that is being taken is given back", func() error {
		return testbed.Equal(slices.ContainsFunc(g.machines(), func(m grouptest.Machine) bool { return m.Name == warned }), false)
	})

	c.Scale("web", 0)
	g.waitTargets("[0 0 0 1]")
	c.WaitNodes(1)
	testbed.Eventually(g.t, "no claim is left", func() error { return testbed.Equal(len(c.Claims()), 0) })
}

// evict marks the member that has a node's name.
func (g groupCloud) evict(_ *testbed.Cluster, node string) {
	g.Do(func() {
		for _, group := range g.Groups {
			for _, m := range group.Members {
				if m.Name == node {
					m.Evicted = time.Now()
				}
			}
		}
	})
}

var foreignTaint = []corev1.Taint{{Key: "foreign", Effect: corev1.TaintEffectNoSchedule}}

func TestGCEThroughAStockOutAQuotaAndALostReply(t *testing.T) {
	t.Parallel()
	g := startGoogle(t)
	g.Add(&grouptest.Group{Name: "web-sold-out", Zone: gcetest.ZoneA, Type: "e2-standard-2", Shortage: "ZONE_RESOURCE_POOL_EXHAUSTED"})
	g.Add(&grouptest.Group{Name: "web-over-quota", Zone: gcetest.ZoneA, Type: "n2-standard-2", Shortage: "QUOTA_EXCEEDED", Message: "Quota 'N2_CPUS' exceeded."})
	g.Add(&grouptest.Group{Name: "web-spot", Zone: gcetest.ZoneB, Type: "e2-standard-2", Spot: true})
	g.Add(&grouptest.Group{Name: "database", Zone: gcetest.ZoneB, Type: "e2-standard-2", Target: 1, Taints: foreignTaint})
	g.upAndDown("compute.instanceGroupManagers.createInstances", g.evict, "--gce-discovery=namePrefix=web-,min=0,max=5")
}

func TestAzureThroughAStockOutAQuotaAndALostReply(t *testing.T) {
	t.Parallel()
	forewarn := func(c *testbed.Cluster, node string) {
		condition := `{"status": {"conditions": [{"type": "PreemptionScheduled", "status": "True", "reason": "SpotEvictionIncoming"}]}}`
		_, err := c.Client.CoreV1().Nodes().Patch(t.Context(), node, types.StrategicMergePatchType, []byte(condition), metav1.PatchOptions{}, "status")
		testbed.Must(t, err)
	}
	for _, kind := range []string{"Flexible", "AKS"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			g := startAzure(t, func(s *azuretest.Server) {
				s.Flexible = kind == "Flexible"
				s.CountsDeleting = s.Flexible
				s.LockedDown = kind == "AKS"
			})
			for i, group := range []*grouptest.Group{
				{Name: "sold-out", Type: "Standard_D2as_v5", Shortage: "ZonalAllocationFailed"},
				{Name: "over-quota", Type: "Standard_D2s_v5", Shortage: "OperationNotAllowed", Message: "It would exceed the standardDSv5Family Cores quota."},
				{Name: "works", Type: "Standard_D2as_v5", Spot: kind == "Flexible"},
			} {
				group.Zone = "1"
				group.Pool = map[bool]string{true: fmt.Sprint("pool", i)}[kind == "AKS"]
				group.Extra = `{"tags": {"cluster-autoscaler-enabled": "true", "cluster-autoscaler-name": "prod", "min": "0", "max": "5"}}`
				g.Add(group)
			}
			g.Add(&grouptest.Group{Name: "database", Type: "Standard_D2as_v5", Target: 1, Taints: foreignTaint})
			if kind == "AKS" {
				g.upAndDown("AgentPoolsClient.BeginCreateOrUpdate", forewarn, "--cluster-name=prod", "--aks-cluster="+azuretest.Cluster)
			} else {
				g.upAndDown("VirtualMachineScaleSetsClient.BeginUpdate", g.evict, "--cluster-name=prod", "--azure-resource-group="+azuretest.NodeGroup)
			}
		})
	}
}

func TestGCECatalogAndNomad(t *testing.T) {
	t.Parallel()
	g := startGoogle(t)
	g.checkCatalog(`e2-standard-2,amd64,1\.93,6009,0,110,us-central1-b,spot,0\.028`)
	g.Add(&grouptest.Group{Name: "clients", Type: "e2-standard-2"})
	g.upAndDownOnNomad("platform.gce.machine-type", func(m grouptest.Machine) string { return m.ProviderID }, "--gce-group=0:3:clients")
}

func TestAzureCatalogAndNomad(t *testing.T) {
	t.Parallel()
	g := startAzure(t, func(*azuretest.Server) {})
	g.checkCatalog(`Standard_D2as_v5,amd64,1\.9,5429,0,110,eastus-2,spot,0\.018`, "--azure-location=eastus")
	g.Add(&grouptest.Group{Name: "clients", Type: "Standard_D2as_v5"})
	asOnNomad := func(m grouptest.Machine) string {
		return "azure:///" + strings.ToUpper(azuretest.NodeGroup) + "/clients_" + m.ProviderID[strings.LastIndex(m.ProviderID, "/")+1:]
	}
	g.upAndDownOnNomad("platform.azure.vm-size", asOnNomad, "--azure-resource-group="+azuretest.NodeGroup, "--azure-group=0:3:clients")
}

// checkCatalog has the catalog printed, and read back.
func (g groupCloud) checkCatalog(row string, args ...string) {
	catalog := g.neap(append([]string{"catalog"}, args...)...)
	testbed.Must(g.t, catalog.Wait(testbed.Patience))
	if !regexp.MustCompile(`(?m)^` + row + `\b`).MatchString(catalog.Log()) {
		g.t.Errorf("the catalog lacks %s:\n%s", row, catalog.Log())
	}
	testbed.Neap(g.t, "catalog", "--catalog", testbed.File(g.t, "prices.csv", catalog.Log()))
}

// upAndDownOnNomad grows the one group from zero for a job that asks for its type by an attribute of the cloud. A real client then
// plays the machine. Its probes for metadata are off, so it is told the id, and the job no longer asks for the attribute.
func (g groupCloud) upAndDownOnNomad(attribute string, idOf func(grouptest.Machine) string, args ...string) {
	n := newestNomad.start(g.t)
	// Neap would keep a client that has its own host name, unless it knows that it is an allocation, and not on that client.
	g.env = append(g.env, "NOMAD_TOKEN="+n.token, "NOMAD_ALLOC_ID=elsewhere")
	pools := testbed.File(g.t, "pools.yaml", cloudPool("batch", "nomad: {drivers: [raw_exec]}, groups: {match: ['.*clients']}"))
	g.neap(append([]string{"run", "--nomad", n.address, "-f", pools, "--listen=127.0.0.1:0", testbed.QuickTimers}, args...)...)
	job := nomadJob("report", 1, 500, 256)
	job.Constrain(api.NewConstraint("${attr."+attribute+"}", "=", g.Groups[0].Type))
	n.register(job)
	g.waitTargets("[1]")

	job.Constraints = nil
	n.register(job)
	n.launch("client", "local-2", fmt.Sprintf(`client { meta { "neap.dev/provider-id" = %q } }`, idOf(g.machines()[0])), nil)
	n.waitRunning(job, 1)
	_, _, err := n.Jobs().Deregister(*job.ID, false, nil)
	testbed.Must(g.t, err)
	g.waitTargets("[0]")
	testbed.Must(g.t, testbed.Equal(g.Delivered(), 1))
}
