//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
)

// withToken returns an address of the server at which every request has the token. Tests that
// run side by side cannot each set NOMAD_TOKEN.
func (n *nomadServer) withToken(token string) string {
	target, err := url.Parse(n.address)
	testbed.Must(n.t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("X-Nomad-Token", token)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	n.t.Cleanup(proxy.Close)
	return proxy.URL
}

// TestNomadAgreement asks Nomad's own job plan, and Neap's fit check, how many allocations of a
// random job have room on four unlike, partly used clients.
func TestNomadAgreement(t *testing.T) { onEachNomad(t, testNomadAgreement) }

func testNomadAgreement(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.launch("a", "local-1", `client { host_volume "data" { path = "/usr" } }`,
		map[string]string{"rack": "r1", "rank": "9", "release": "1.2.3", "tags": "ssd,gpu", "home": "dc1"})
	n.launch("b", "local-2", `client {
		host_volume "data" {
			path = "/usr"
			read_only = true
		}
		reserved {
			cpu = 700
			memory = 1000
			disk = 2000
			reserved_ports = "22,8000-8010"
		}
	}`, map[string]string{"node.class": "web", "rack": "r1", "rank": "10", "release": "1.3.0-beta1", "tags": "ssd, arm"})
	n.launch("c", "local-4", `client { host_network "back" { cidr = "127.0.0.0/8" } }`,
		map[string]string{"node.class": "db", "node.datacenter": "eu-west", "rack": "r2", "rank": "2.5", "release": "2.0", "home": "eu-west"})
	n.launch("d", "local-2", "", map[string]string{"node.datacenter": "eu-north", "node.pool": "batch", "rank": "high", "tags": "gpu"})
	n.waitClients(4)
	resident := nomadJob("resident", 2, 900, 700)
	resident.TaskGroups[0].Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: 8080}}}}
	n.register(resident)
	n.waitRunning(resident, 2)

	options := nomad.Options{Address: n.withToken(n.token)}
	start, _, err := nomad.Read(t.Context(), options, nil)
	testbed.Must(t, err)
	const cases = 300
	outcomes := map[string]int{}
	for seed := range uint64(cases) {
		job := randomNomadJob(rand.New(rand.NewPCG(seed, 6)), start.Nodes)
		text, err := json.Marshal(job)
		testbed.Must(t, err)
		count := *job.TaskGroups[0].Count

		plan, _, err := n.Jobs().Plan(job, false, nil)
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, text)
		}
		want := count
		if failed := plan.FailedTGAllocs["app"]; failed != nil {
			want -= failed.CoalescedFailures + 1
		}
		cluster, _, err := nomad.Read(t.Context(), options, []nomad.File{{Name: "job.json", Data: text}})
		testbed.Must(t, err)
		if got := roomFor(cluster); got != want || len(cluster.Pending) != count {
			shape, _ := json.Marshal(cluster.Pending[0].Shape)
			t.Errorf("seed %d: Neap has room for %d of %d, and Nomad for %d of %d\n%s", seed, got, len(cluster.Pending), want, count, shape)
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

func roomFor(cluster model.Cluster) (placed int) {
	state := fit.New(&model.Snapshot{Cluster: cluster})
	for _, pod := range cluster.Pending {
		for _, node := range cluster.Nodes {
			if node := state.Node(node.Name); state.Check(state.Class(pod.Shape), node).OK() {
				state.Add(pod, node)
				placed++
				break
			}
		}
	}
	return placed
}

var nomadConstraints = [][3]string{
	{"${node.class}", "=", "web"}, {"${node.class}", "!=", "db"}, {"${node.class}", "is_set", ""},
	{"${node.datacenter}", "is", "dc1"}, {"${node.pool}", "not", "batch"}, {"${node.unique.name}", "regexp", "^[ac]-"},
	{"${attr.kernel.name}", "==", "linux"}, {"${attr.nothing}", "!=", "x"}, {"${attr.nothing}", "<", "x"},
	{"${meta.rack}", "is_set", ""}, {"${meta.rack}", "is_not_set", ""}, {"${meta.rack}", "!=", "r1"},
	{"${meta.rank}", ">", "9"}, {"${meta.rank}", ">=", "9"}, {"${meta.rank}", "<", "10"}, {"${meta.rank}", "<=", "2.50"},
	{"${meta.rank}", ">", "a"}, {"3", "<", "${meta.rank}"},
	{"${meta.release}", "version", ">= 1.2"}, {"${meta.release}", "version", "~> 1.2"}, {"${meta.release}", "version", ">= 1.3.0-alpha"},
	{"${meta.release}", "semver", ">= 1.2.4"}, {"${meta.release}", "semver", "> 1.0.0, < 1.3.0"}, {"${attr.nomad.version}", "semver", ">= 1.0.0"},
	{"${meta.tags}", "set_contains", "ssd"}, {"${meta.tags}", "set_contains_all", "arm,ssd"}, {"${meta.tags}", "set_contains_any", "arm, gpu"},
	{"web,db", "set_contains", "${node.class}"}, {"gpu,ssd", "set_contains", "${meta.tags}"}, {"r2,r3", "set_contains_any", "${meta.rack}"},
	{"${meta.home}", "=", "${node.datacenter}"}, {"${meta.home}", "!=", "${meta.rack}"}, {"${meta.x}", "!=", "${meta.y}"},
	{"${unknown}", "is_not_set", ""}, {"a", "=", "a"}, {"a", "=", "b"},
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomNomadJob(r *rand.Rand, nodes []*model.Node) *api.Job {
	job := nomadJob("case", oneOf(r, 1, 3, 12, 24), oneOf(r, 100, 400, 800, 1600, 2500, 4300), oneOf(r, 64, 300, 674, 1348, 3096))
	group := job.TaskGroups[0]
	sometimes := func() bool { return r.IntN(5) == 0 }
	job.Datacenters = oneOf(r, nil, nil, []string{"*"}, []string{"dc1"}, []string{"eu-*"}, []string{"*-west", "dc1"}, []string{"e.-west", "d*1"})
	job.NodePool = new(oneOf(r, "all", "all", "all", "default", "default", "batch"))
	for i := range oneOf(r, 0, 0, 1, 3) {
		task := nomadJob("", 1, oneOf(r, 100, 900, 2000), oneOf(r, 64, 900)).TaskGroups[0].Tasks[0]
		task.Name = fmt.Sprint("extra", i)
		// Poststart is left out: Neap counts such tasks, as Nomad does in later releases than this one.
		task.Lifecycle = oneOf(r, nil, &api.TaskLifecycle{Hook: "prestart"}, &api.TaskLifecycle{Hook: "prestart", Sidecar: true}, &api.TaskLifecycle{Hook: "poststop"})
		group.AddTask(task)
	}
	for range oneOf(r, 0, 1, 1, 1, 2) {
		c := oneOf(r, nomadConstraints...)
		level := oneOf(r, &job.Constraints, &group.Constraints, &group.Tasks[0].Constraints)
		*level = append(*level, api.NewConstraint(c[0], c[1], c[2]))
	}
	if level := oneOf(r, &job.Constraints, &group.Constraints); sometimes() {
		*level = append(*level, oneOf(r,
			api.NewConstraint("", "distinct_hosts", ""), api.NewConstraint("", "distinct_hosts", "true"),
			api.NewConstraint("${meta.rack}", "distinct_property", ""), api.NewConstraint("${node.datacenter}", "distinct_property", "2"),
			api.NewConstraint("${node.unique.name}", "distinct_property", "3")))
	}
	if sometimes() {
		group.Networks = []*api.NetworkResource{oneOf(r,
			&api.NetworkResource{ReservedPorts: []api.Port{{Label: "p", Value: oneOf(r, 22, 8005, 8080, 8080, 9000)}}},
			&api.NetworkResource{ReservedPorts: []api.Port{{Label: "p", Value: 8080}, {Label: "q", Value: 8010}}},
			&api.NetworkResource{Mode: oneOf(r, "bridge", "cni/mesh", "none", "host")},
			&api.NetworkResource{DynamicPorts: []api.Port{{Label: "p", HostNetwork: oneOf(r, "", "back")}}})}
	}
	if sometimes() {
		group.Volumes = map[string]*api.VolumeRequest{"v": {Name: "v", Type: "host", Source: oneOf(r, "data", "data", "data", "other"), ReadOnly: r.IntN(2) == 0}}
	}
	if sometimes() {
		disk := int(oneOf(r, nodes...).Allocatable[model.EphemeralStorage] >> 20)
		group.EphemeralDisk = &api.EphemeralDisk{SizeMB: new(disk / oneOf(r, 1, 2, 3))}
	}
	switch main := group.Tasks[0]; r.IntN(30) {
	case 0:
		main.Driver = "docker"
		main.Config = map[string]any{"image": "none"}
	case 1:
		main.Resources.Devices = []*api.RequestedDevice{{Name: "nvidia/gpu", Count: new(uint64(1))}}
	case 2, 3, 4:
		// Clients charge for a core at different rates, and Neap reckons with the dearest that the job admits.
		main.Resources.Cores = new(oneOf(r, 1, 2, 3))
		main.Resources.CPU = nil
		job.Constrain(api.NewConstraint("${node.unique.name}", "regexp", oneOf(r, "^a-", "^b-", "^c-")))
	}
	return job
}
