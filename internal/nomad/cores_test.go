package nomad

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// nextClient describes a machine of eight cores.
func nextClient(m *mirror, pool *v1alpha1.NodePool) *model.Machine {
	machine := &model.Machine{InstanceType: "big", Labels: model.Labels{}, Allocatable: model.Resources{model.CPU: 8000}}
	dialect{m}.Describe(pool, machine)
	return machine
}

func TestReservedCoresChangeNoRate(t *testing.T) {
	const cpu = `, "NodeResources": {"Cpu": {"CpuShares": 6000, "TotalCpuCores": %d, "ReservableCpuCores": [1]}}, "Attributes": {"cpu.numcores": "2" %s}`
	for client, coreMHz := range map[string]int64{
		fmt.Sprintf(cpu, 2, `, "cpu.frequency": "2600"`):                              3000,
		fmt.Sprintf(cpu, 1, `, "cpu.usablecompute": "3000", "cpu.frequency": "3000"`): 3000,
		fmt.Sprintf(cpu, 1, `, "cpu.usablecompute": "6000", "cpu.frequency": "2600"`): 2600,
	} {
		pool := testPool("all", v1alpha1.NomadPool{Datacenter: "dc1"})
		m := newMirror(Options{Pools: FixedPools{pool}})
		addClient(t, m, "a", client, allocWith(t, jobJSON("", `"Cores": 1`), 0, ""))
		node := m.View().Nodes[0]
		next := nextClient(m, pool).Allocatable
		got := [4]int64{node.Allocatable[model.CPU], node.Pods[0].Shape.Requests[model.MHz], next[model.MHz], next[model.Cores]}
		if want := [4]int64{2000, coreMHz, 24000, 7}; got != want {
			t.Errorf("%s: got %v, want %v", client, got, want)
		}
		pool.Spec.Nomad.Reserved.Cores = 3
		if got := nextClient(m, pool).Allocatable[model.Cores]; got != 5 {
			t.Errorf("with three reserved, the next client has %d cores", got)
		}
	}
}

func TestAReservedCoreIsChargedAtTheRateOfWhereItGoes(t *testing.T) {
	pool := testPool("own", v1alpha1.NomadPool{Class: "own"})
	m := newMirror(Options{Pools: FixedPools{pool}})
	const size = `, "NodeClass": %q, "NodeResources": {"Cpu": {"CpuShares": %d, "TotalCpuCores": 2, "ReservableCpuCores": [0, 1]},
		"Memory": {"MemoryMB": 4096}, "Disk": {"DiskMB": 4096}}`
	other := func(mhz int) *api.Allocation {
		job := strings.Replace(jobJSON("", fmt.Sprint(`"CPU": `, mhz)), "web", fmt.Sprint("other-", mhz), 1)
		return allocWith(t, job, mhz, "")
	}
	addClient(t, m, "slow", fmt.Sprintf(size, "own", 5000), allocWith(t, jobJSON("", `"Cores": 1`), 0, ""))
	addClient(t, m, "fast-full", fmt.Sprintf(size, "", 6000), other(3001))
	addClient(t, m, "fast-roomy", fmt.Sprintf(size, "", 6000), other(3000))
	whole := decode[api.Job](t, strings.Replace(jobJSON(`, "Count": 1`, `"Cores": 2`), "web", "whole", 1))
	m.putJob(keyOf(whole), demand{spec: whole, queued: map[string]int{"app": 1}}, rollout{})

	state := fit.New(&model.Snapshot{Cluster: m.View().Cluster})
	next := nextClient(m, pool)
	pinned := state.Node("slow").Residents[0].Class
	for client, want := range map[string]bool{"fast-full": false, "fast-roomy": true} {
		if got := state.Fits(pinned, state.Node(client)); got != want {
			t.Errorf("a reserved core fits on %s: %t", client, got)
		}
	}
	if got := m.View().Pending[0].Shape.MHzOn(next); got != 5000 {
		t.Errorf("two cores of the pool's next client are taken to need %d MHz", got)
	}
}

func TestARequiredNUMAAffinity(t *testing.T) {
	pool := testPool("all", v1alpha1.NomadPool{Datacenter: "dc1"})
	m := newMirror(Options{Pools: FixedPools{pool}})
	text := jobJSON(`, "Count": 2`, `"Cores": 5, "NUMA": {"Affinity": "require"}`)
	job := decode[api.Job](t, text)
	m.putJob(keyOf(job), demand{spec: job, queued: map[string]int{"app": 1}}, rollout{})
	if rule := fit.BrokenRule(m.View().Pending[0].Shape, nextClient(m, pool)); rule != nil {
		t.Errorf("a type that no client has had breaks %v", rule)
	}
	const twoNodes = `, "Attributes": {"platform.aws.instance-type": %q, "numa.node.count": "2", "numa.node0.cores": %q, "numa.node1.cores": "9"}`
	addClient(t, m, "narrow", fmt.Sprintf(twoNodes, "big", "0-1,4-5"))
	addClient(t, m, "one", `, "Attributes": {"numa.node.count": "1", "numa.node0.cores": "0-4"}`, allocWith(t, text, 0, ""))
	addClient(t, m, "wide", fmt.Sprintf(twoNodes, "bigger", "0-3,8"))
	view := m.View()
	var got string
	for _, machine := range []*model.Machine{&view.Nodes[0].Machine, &view.Nodes[1].Machine, &view.Nodes[2].Machine, nextClient(m, pool)} {
		got += fmt.Sprintln(fit.BrokenRule(view.Pending[0].Shape, machine) == nil, fit.BrokenRule(view.Nodes[1].Pods[0].Shape, machine) == nil)
	}
	if want := "false false\ntrue true\ntrue false\nfalse false\n"; got != want {
		t.Errorf("one that waits and one that runs are admitted:\n%swant\n%s", got, want)
	}
}

func TestSecretsProvidersArePresumedUntilAClientLacksThem(t *testing.T) {
	withSecret := func(provider string) *model.Shape {
		text := jobJSON(`, "Tasks": [{"Driver": "docker", "Secrets": [{"Provider": "`+provider+`"}]}]`, "")
		cluster, _, err := Read(t.Context(), Options{}, []File{{"job", []byte(text)}})
		must(t, err)
		return cluster.Pending[0].Shape
	}
	pool := testPool("all", v1alpha1.NomadPool{Datacenter: "dc1", Drivers: []string{"docker"}})
	m := newMirror(Options{Pools: FixedPools{pool}})
	for provider, want := range map[string]bool{"nomad": true, "vault": true, "aws": false} {
		if got := fit.BrokenRule(withSecret(provider), nextClient(m, pool)) == nil; got != want {
			t.Errorf("the first client has the provider %s: %t", provider, got)
		}
	}
	addClient(t, m, "old", `, "Attributes": {"nomad.version": "1.10.5"}`)
	if fit.BrokenRule(withSecret("nomad"), nextClient(m, pool)) == nil {
		t.Error("a client of 1.10 is expected to have a secrets provider")
	}
}
