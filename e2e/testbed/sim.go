package testbed

import (
	"fmt"
	"os"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/provider/simkube"
)

// QuickTimers is an argument of `neap run` that shortens the waits which only slow a test down.
const QuickTimers = "--timer=tick=200ms,batch-idle=500ms,scan=1s,poll=300ms,refresh=1s,catalog=2s,retry=300ms"

// SmallCatalog is a catalog whose cheapest fleets can be worked out by hand.
const SmallCatalog = `name,arch,cpu,memory_mib,gpu,max_pods,zone,capacity_type,price
small,amd64,2,8192,0,30,zone-a,on-demand,0.10
small,amd64,2,8192,0,30,zone-b,on-demand,0.10
small,amd64,2,8192,0,30,zone-c,on-demand,0.10
large,amd64,8,32768,0,60,zone-a,on-demand,0.36
large,amd64,8,32768,0,60,zone-b,on-demand,0.36
large,amd64,8,32768,0,60,zone-c,on-demand,0.36
`

// Sim is the simulated cloud of a cluster, whether or not a controller is running.
type Sim struct {
	*Cluster
	CatalogPath string
	cloud       *simkube.Cloud
}

// Sim returns the cluster's simulated cloud, which sells what this CSV lists.
func (c *Cluster) Sim(catalogCSV string) *Sim {
	c.t.Helper()
	path := File(c.t, "catalog.csv", catalogCSV)
	file, err := os.Open(path)
	Must(c.t, err)
	defer file.Close()
	types, err := catalog.Read(file)
	Must(c.t, err)
	attached, err := simkube.Attach(c.Client, simkube.Options{Config: simcloud.Config{Catalog: types}})
	Must(c.t, err)
	return &Sim{Cluster: c, CatalogPath: path, cloud: attached}
}

// Run starts a controller on this cloud, with QuickTimers and boots of a second. Later arguments win.
func (s *Sim) Run(args ...string) *Process {
	s.t.Helper()
	return s.RunNeap(append([]string{
		"--cloud=sim", "--catalog", s.CatalogPath, "--sim-boot=1s", "--lease-duration=9s", QuickTimers,
	}, args...)...)
}

// RunKubelet keeps the machines running until the test ends, whether or not a controller does.
func (s *Sim) RunKubelet() { go s.cloud.Run(s.t.Context()) }

// Do inspects or disturbs the cloud. It may call use more than once.
func (s *Sim) Do(use func(*simcloud.Cloud)) {
	s.t.Helper()
	Must(s.t, s.cloud.Do(s.t.Context(), use))
}

// Instances lists the machines that exist.
func (s *Sim) Instances() []cloud.Instance {
	s.t.Helper()
	instances, err := s.cloud.Instances(s.t.Context())
	Must(s.t, err)
	return instances
}

// Groups lists the groups, upcoming ones included.
func (s *Sim) Groups() []cloud.Group {
	s.t.Helper()
	groups, err := s.cloud.Groups(s.t.Context())
	Must(s.t, err)
	return groups
}

// HourlyCost is the list price of the machines that exist.
func (s *Sim) HourlyCost() (cost float64) {
	s.t.Helper()
	s.Do(func(c *simcloud.Cloud) {
		cost = 0
		for _, machine := range c.Machines() {
			cost += c.Node(machine).Price
		}
	})
	return cost
}

// Settled returns an error unless instances, claims and nodes match one to one, with every claim
// ready and every node open.
func (s *Sim) Settled() error {
	s.t.Helper()
	var instances, claims, nodes []string
	for _, instance := range s.Instances() {
		instances = append(instances, instance.ID)
	}
	for _, claim := range s.Claims() {
		claims = append(claims, claim.Status.ProviderID)
		if claim.Status.Phase != v1alpha1.Ready {
			return fmt.Errorf("claim %s is %s", claim.Name, claim.Status.Phase)
		}
	}
	for _, node := range s.Nodes() {
		nodes = append(nodes, node.Spec.ProviderID)
		if node.Spec.Unschedulable {
			return fmt.Errorf("node %s is cordoned", node.Name)
		}
	}
	slices.Sort(instances)
	slices.Sort(claims)
	slices.Sort(nodes)
	if !slices.Equal(instances, claims) || !slices.Equal(instances, nodes) {
		return fmt.Errorf("instances %q, claims %q and nodes %q differ", instances, claims, nodes)
	}
	return nil
}

// WaitSettled waits until Settled holds.
func (s *Sim) WaitSettled() {
	s.t.Helper()
	Eventually(s.t, "instances, claims and nodes match", s.Settled)
}
