//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
	"github.com/neap/neap/internal/place"
)

// TestNomadAgreement asks Nomad's own job plan, and Neap's fit check, how many allocations of a random job have
// room on four unlike, partly used clients. Then it asks both which client an allocation goes to.
func TestNomadAgreement(t *testing.T) { onEachNomad(t, testNomadAgreement) }

func testNomadAgreement(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.launchAgreementClients()
	n.addAgreementVolumes()
	n.waitCSIPlugins(3)
	resident := nomadJob("resident", 2, 900, 700)
	resident.TaskGroups[0].Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{staticPort(release, "http", 8080)}}}
	n.register(resident)
	n.waitRunning(resident, 2)

	options := nomad.Options{Address: n.withToken(n.token)}
	start, _, err := nomad.Read(t.Context(), options, nil)
	testbed.Must(t, err)
	t.Run("rules and sizes", func(t *testing.T) {
		n.compareRoom(t, options, 300, func(r *rand.Rand) *api.Job { return randomNomadJob(r, release, start.Nodes) })
	})
	t.Run("reserved cores", func(t *testing.T) { n.compareRoom(t, options, 60, coresNomadJob) })
	for kind, requests := range volumeCases(release) {
		t.Run(kind, func(t *testing.T) {
			n.compareRoom(t, options, 60, func(r *rand.Rand) *api.Job { return statefulNomadJob(r, requests) })
		})
	}
	t.Run("binpack and spread", func(t *testing.T) { n.compareChoices(t, options, start.Nodes) })
}

func (n *nomadServer) launchAgreementClients() {
	launch := func(name, machineType, extra string, labels map[string]string) {
		n.launch(name, machineType, extra+"\n"+`client { host_network "ipv4" { cidr = "127.0.0.0/8" } }`, labels)
	}
	launch("a", "local-1", `client {
		host_volume "data" { path = "/usr" }
		host_volume "each[0]" { path = "/usr" }
	}`, map[string]string{"rack": "r1", "rank": "9", "release": "1.2.3", "tags": "ssd,gpu", "home": "dc1"})
	launch("b", "local-2", `client {
		host_volume "data" {
			path = "/usr"
			read_only = true
		}
		host_volume "each[1]" { path = "/usr" }
		reserved {
			cpu = 700
			memory = 1000
			disk = 2000
			reserved_ports = "22,8000-8010"
		}
	}`, map[string]string{"node.class": "web", "rack": "r1", "rank": "10", "release": "1.3.0-beta1", "tags": "ssd, arm"})
	launch("c", "local-4", `client { host_network "back" { cidr = "127.0.0.0/8" } }`,
		map[string]string{"node.class": "db", "node.datacenter": "eu-west", "rack": "r2", "rank": "2.5", "release": "2.0", "home": "eu-west"})
	withheld := `client { reserved { cores = "0" } }`
	if n.release == oldestNomad {
		// That release takes reserved cores only out of those that it has found itself, for which it needs cgroups.
		withheld = `client { reservable_cores = "1" }`
	}
	launch("d", "local-2", withheld, map[string]string{"node.datacenter": "eu-north", "node.pool": "batch", "rank": "high", "tags": "gpu"})
	n.waitClients(4)
}

// addAgreementVolumes runs a CSI plugin on the three clients that are in a rack.
func (n *nomadServer) addAgreementVolumes() {
	n.serveCSI("r1", &csiPlugin{segments: map[string]string{"rack": "r1", "os": "linux"}})
	n.serveCSI("r2", &csiPlugin{segments: map[string]string{"rack": "r2"}})
	n.register(n.csiPluginJob("${meta.rack}").Constrain(api.NewConstraint("${meta.rack}", "is_set", "")))
	rack := func(name string) map[string]string { return map[string]string{"rack": name} }
	for id, topologies := range map[string][]map[string]string{
		"anywhere": nil, "in-r1": {rack("r1")}, "in-r1-exactly": {{"rack": "r1", "os": "linux"}}, "in-r2-or-r3": {rack("r3"), rack("r2")},
		"in-r3": {rack("r3")}, "each[0]": {rack("r2")}, "each[1]": nil, "each[2]": {rack("r3")},
	} {
		n.registerCSIVolume(id, api.CSIVolumeAccessModeMultiNodeMultiWriter, topologies...)
	}
	if n.release == oldestNomad {
		return
	}
	_, err := n.Namespaces().Register(&api.Namespace{Name: "shop"}, nil)
	testbed.Must(n.t, err)
	const single, multi = api.HostVolumeAccessModeSingleNodeSingleWriter, api.HostVolumeAccessModeSingleNodeMultiWriter
	n.createHostVolume("default", "scratch", n.client("a"), api.HostVolumeAccessModeSingleNodeWriter, single)
	n.createHostVolume("default", "scratch", n.client("c"), api.HostVolumeAccessModeSingleNodeReader, single, multi)
	n.createHostVolume("default", "shared", n.client("d"), single, multi)
	n.createHostVolume("shop", "foreign", n.client("b"), api.HostVolumeAccessModeSingleNodeWriter)
	n.waitHostVolumes()
	writer := nomadJob("writer", 1, 50, 32)
	writer.NodePool = new(api.NodePoolAll)
	writer.TaskGroups[0].Volumes = map[string]*api.VolumeRequest{"v": {Name: "v", Type: "host", Source: "shared", AccessMode: string(multi)}}
	n.register(writer)
	n.waitRunning(writer, 1)
}

// withJob returns the cluster as Neap sees it with the job waiting.
func withJob(t *testing.T, options nomad.Options, job *api.Job) *model.Snapshot {
	text, err := json.Marshal(job)
	testbed.Must(t, err)
	cluster, _, err := nomad.Read(t.Context(), options, []nomad.File{{Name: "job.json", Data: text}})
	testbed.Must(t, err)
	return &model.Snapshot{Cluster: cluster}
}

func (n *nomadServer) compareRoom(t *testing.T, options nomad.Options, cases int, draw func(*rand.Rand) *api.Job) {
	outcomes := map[string]int{}
	for seed := range uint64(cases) {
		job := draw(rand.New(rand.NewPCG(seed, 6)))
		count := *job.TaskGroups[0].Count
		snap := withJob(t, options, job)
		shape, _ := json.Marshal(snap.Pending[0].Shape)
		plan, _, err := n.Jobs().Plan(job, false, nil)
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, shape)
		}
		want := count
		if failed := plan.FailedTGAllocs["app"]; failed != nil {
			want -= failed.CoalescedFailures + 1
		}
		if got := roomFor(snap); got != want || len(snap.Pending) != count || snap.Pending[0].Shape.Unmodelled != "" {
			t.Errorf("seed %d: Neap has room for %d of %d, and Nomad for %d of %d\n%s", seed, got, len(snap.Pending), want, count, shape)
		}
		switch want {
		case 0:
			outcomes["none"]++
		case count:
			outcomes["all"]++
		default:
			outcomes["some"]++
		}
	}
	t.Logf("%d cases, by how many allocations had room: %v", cases, outcomes)
	for _, outcome := range []string{"none", "some", "all"} {
		if outcomes[outcome] < cases/20 {
			t.Errorf("only %d cases had room for %s, so agreement means little", outcomes[outcome], outcome)
		}
	}
}

func roomFor(snap *model.Snapshot) (placed int) {
	state := fit.New(snap)
	for _, pod := range snap.Pending {
		for _, node := range snap.Nodes {
			if node := state.Node(node.Name); state.Check(state.Class(pod.Shape), node).OK() {
				state.Add(pod, node)
				placed++
				break
			}
		}
	}
	return placed
}

// compareChoices offers an allocation two clients, which is as many as Nomad is sure to compare.
func (n *nomadServer) compareChoices(t *testing.T, options nomad.Options, nodes []*model.Node) {
	for i, one := range nodes {
		for _, other := range nodes[:i] {
			var chosen []string
			for _, algorithm := range []api.SchedulerAlgorithm{api.SchedulerAlgorithmBinpack, api.SchedulerAlgorithmSpread} {
				_, _, err := n.Operator().SchedulerSetConfiguration(&api.SchedulerConfiguration{SchedulerAlgorithm: algorithm}, nil)
				testbed.Must(t, err)
				job := nomadJob(fmt.Sprint(algorithm, one.Name, other.Name), 1, 300, 200)
				job.NodePool = new(api.NodePoolAll)
				job.Constrain(api.NewConstraint(one.UID+","+other.UID, "set_contains", "${node.unique.id}"))
				forecast := forecastFor(withJob(t, options, job))
				chosen = append(chosen, n.placeOnce(job))
				if !slices.Contains(forecast, chosen[len(chosen)-1]) {
					t.Errorf("%s between %s and %s: Neap expects %v, and Nomad chose %s", algorithm, one.Name, other.Name, forecast, chosen[len(chosen)-1])
				}
			}
			if chosen[0] == chosen[1] {
				t.Errorf("between %s and %s the algorithm made no difference, so agreement means little", one.Name, other.Name)
			}
		}
	}
}

// forecastFor names the node to which Neap expects the waiting pod to go, if any.
func forecastFor(snap *model.Snapshot) (nodes []string) {
	state := fit.New(snap)
	pod := place.Pod{Pod: snap.Pending[0], Class: state.Class(snap.Pending[0].Shape)}
	state.WhatIf(func() {
		for _, r := range state.Arrivals(func() { place.New(snap, state).Forecast().Place([]place.Pod{pod}) }) {
			nodes = append(nodes, r.Node.Name)
		}
	})
	return nodes
}

// placeOnce returns the name of the client that a job's one allocation got, once that has room for others again.
func (n *nomadServer) placeOnce(job *api.Job) string {
	job.Type = new(api.JobTypeBatch)
	job.TaskGroups[0].Update = nil
	job.TaskGroups[0].Tasks[0].Config = map[string]any{"command": "/bin/true"}
	n.register(job)
	var client string
	testbed.Must(n.t, testbed.Poll(n.t.Context(), testbed.Patience, *job.ID+" has run", func() error {
		allocs, _, err := n.Jobs().Allocations(*job.ID, false, nil)
		if len(allocs) == 0 {
			return fmt.Errorf("it has no allocation: %w", err)
		}
		client = allocs[0].NodeName
		return testbed.Equal(allocs[0].ClientStatus, api.AllocClientStatusComplete)
	}))
	return client
}
