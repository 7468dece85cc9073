//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/model"
)

// nomadPool returns a NodePool whose spec has these further lines of YAML.
func nomadPool(name string, spec ...string) string {
	return fmt.Sprintf("---\napiVersion: neap.dev/v1alpha1\nkind: NodePool\nmetadata: {name: %s}\nspec:\n  %s\n", name, strings.Join(spec, "\n  "))
}

const (
	nomadKeeps = "disruption: {consolidation: Never}"
	// These fleets are so small that nearly every saving puts a job on one client.
	nomadShrinks = "disruption: {consolidateAfter: 1s, budgets: [{nodes: 100%}]}\n  placement: {gathering: Allow}"
)

func TestNomadGrowsFromZero(t *testing.T) { onEachNomad(t, testNomadGrowsFromZero) }

func testNomadGrowsFromZero(t *testing.T, release nomadRelease) {
	n := release.start(t)
	pools := testbed.File(t, "pools.yaml", nomadPool("general", "nomad: {datacenter: east-1}", nomadKeeps))
	n.run(pools)

	_, err := n.Namespaces().Register(&api.Namespace{Name: "shop"}, nil)
	testbed.Must(t, err)
	web := nomadJob("web", 2, 1300, 600)
	web.Namespace = new("shop")
	web.Datacenters = []string{"east-*"}
	// For the check, Nomad adds a constraint on the version of a client that does not exist yet.
	web.TaskGroups[0].Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
	web.TaskGroups[0].Services = []*api.Service{{
		Provider: "nomad", PortLabel: "http", Checks: []api.ServiceCheck{{Type: "tcp", Interval: time.Minute, Timeout: time.Second}},
	}}
	n.register(web)
	n.waitRunning(web, 2)
	testbed.Must(t, testbed.Equal(n.fleet(), "[general/small general/small]"))

	// The two clients have room for it between them, and neither has alone. At the 2,000 MHz a core
	// that Neap first assumed it would take a large machine; by now it knows that a small one will do.
	wide := nomadJob("wide", 1, 2400, 100)
	n.register(wide)
	n.waitRunning(wide, 1)
	testbed.Must(t, testbed.Equal(n.fleet(), "[general/small general/small general/small]"))

	big := nomadJob("big", 1, 3000, 2000)
	n.register(big)
	n.waitRunning(big, 1)
	testbed.Must(t, testbed.Equal(n.fleet(), "[general/large general/small general/small general/small]"))

	t.Run("plan and why", func(t *testing.T) { checkNomadCommands(t, n, pools, n.running(big)[0]) })
}

// ask returns what a command prints of the cluster.
func (n *nomadServer) ask(token, pools string, args ...string) string {
	p := n.neap(token, append(args, "-f", pools, "--catalog", testbed.File(n.t, "catalog.csv", nomadCatalog))...)
	_ = p.Wait(time.Minute) // What it printed says more than its status.
	return p.Log()
}

// plansOne checks the machine that a plan buys for a job in HCL that asks for those resources.
func (n *nomadServer) plansOne(pools, resources, machine string) error {
	job := testbed.File(n.t, "more.nomad.hcl", `job "more" {
		group "app" {
			task "task" {
				driver = "raw_exec"
				resources { `+resources+` }
			}
		}
	}`)
	var plan model.Plan
	output := n.ask(n.root, pools, "plan", "-f", job, "-o", "json")
	if err := json.NewDecoder(strings.NewReader(output[max(0, strings.Index(output, "{")):])).Decode(&plan); err != nil ||
		len(plan.Launch) != 1 || plan.Launch[0].InstanceType != machine || fmt.Sprint(plan.Launch[0].Pods) != "[default/more.app[0]]" {
		return errors.Join(err, fmt.Errorf("the plan does not buy the job a %s machine:\n%s", machine, output))
	}
	return nil
}

func checkNomadCommands(t *testing.T, n *nomadServer, pools string, big *api.AllocationListStub) {
	if err := n.plansOne(pools, "memory = 4000", "large"); err != nil {
		t.Error(err)
	}
	if output := n.ask(n.token, pools, "why", "alloc/"+big.ID[:8]); !strings.Contains(output, big.NodeName) {
		t.Errorf("why does not name the allocation's node:\n%s", output)
	}
	n.register(nomadJob("huge", 1, 90_000, 100))
	testbed.Eventually(t, "why says what a job lacks", func() error {
		if output := n.ask(n.token, pools, "why", "job/huge"); !strings.Contains(output, "90000 MHz") {
			return errors.New(output)
		}
		return nil
	})
}

func TestNomadPlanRecallsWhatEarlierClientsTaught(t *testing.T) {
	t.Parallel()
	n := newestNomad.start(t)
	pools := testbed.File(t, "pools.yaml", nomadPool("general", "nomad: {class: general, purge: true, drivers: [raw_exec]}", nomadShrinks))
	const wide = "cpu = 2400"
	testbed.Must(t, n.plansOne(pools, wide, "large"))

	n.run(pools)
	n.register(nomadJob("web", 1, 100, 32))
	n.waitClients(1)
	teacher := n.nodes()[0]
	n.register(nomadJob("web", 0, 100, 32))
	n.waitGone(teacher)
	testbed.Eventually(t, "the plan knows the speed of a core", func() error { return n.plansOne(pools, wide, "small") })
}

func TestNomadPoolsScaleSeparately(t *testing.T) { onEachNomad(t, testNomadPoolsScaleSeparately) }

func testNomadPoolsScaleSeparately(t *testing.T, release nomadRelease) {
	n := release.start(t)
	east := nomadPool("east", "nomad: {class: web, datacenter: east}", nomadKeeps)
	west := nomadPool("west", "nomad: {class: web, datacenter: west}", nomadKeeps)
	// It shares its datacenter with one pool and is never needed.
	other := nomadPool("other", "nomad: {class: db, datacenter: east}", nomadShrinks)
	pools := testbed.File(t, "pools.yaml", east+other)
	neap := n.run(pools)
	place := func(datacenter string, count int) *api.Job {
		job := nomadJob(datacenter, count, 1500, 100).Constrain(api.NewConstraint("${node.class}", "=", "web"))
		job.Datacenters = []string{datacenter}
		n.register(job)
		return job
	}
	inEast := place("east", 2)
	inWest := place("west", 1)
	n.waitRunning(inEast, 2)
	testbed.Must(t, testbed.Equal(n.fleet(), "[east/small east/small]"))

	testbed.Must(t, os.WriteFile(pools, []byte(east+other+west), 0o600))
	testbed.Must(t, neap.Signal(syscall.SIGHUP))
	n.waitRunning(inWest, 1)
	testbed.Must(t, testbed.Equal(n.fleet(), "[east/small east/small west/small]"))

	// A pool that asks for class OR datacenter claims east's clients too, so nobody removes them.
	east = strings.Replace(east, nomadKeeps, nomadShrinks, 1)
	west = strings.Replace(west, nomadKeeps, nomadShrinks, 1)
	other = strings.Replace(other, "datacenter: east", "datacenter: east, match: Any", 1)
	testbed.Must(t, os.WriteFile(pools, []byte(east+other+west), 0o600))
	testbed.Must(t, neap.Signal(syscall.SIGHUP))
	place("east", 0)
	place("west", 0)
	n.waitFleet("[east/small east/small]")
	testbed.Consistently(t, 3*time.Second, "contested clients stay", func() error { return testbed.Equal(n.fleet(), "[east/small east/small]") })
	if !strings.Contains(neap.Log(), "is claimed by the pools east and other") {
		t.Error("the contested clients were not reported")
	}
}

func TestNomadShrinks(t *testing.T) { onEachNomad(t, testNomadShrinks) }

func testNomadShrinks(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.run(testbed.File(t, "pools.yaml", nomadPool("general", "nomad: {class: general, purge: true}", nomadShrinks)))
	agent := nomadJob("agent", 1, 100, 32)
	web := nomadJob("web", 2, 100, 200)
	big := nomadJob("big", 2, 100, 900)
	agent.Type = new(api.JobTypeSystem)
	web.TaskGroups[0].Migrate = &api.MigrateStrategy{MinHealthyTime: new(time.Second)}
	n.register(agent)
	n.register(web.Constrain(api.NewConstraint("", api.ConstraintDistinctHosts, "")))
	n.register(big)
	n.waitRunning(web, 2)
	n.waitRunning(big, 2)
	n.waitRunning(agent, 4)
	events, err := n.EventStream().Stream(t.Context(), map[api.Topic][]string{api.TopicNode: {"*"}}, 0, nil)
	testbed.Must(t, err)

	// Nomad updates these allocations in place, so it takes a drain to bring them together.
	web.Constraints = nil
	n.register(web)
	n.waitFleet("[general/small general/small general/small]")
	big.TaskGroups[0].Count = new(1)
	n.register(big)
	n.waitFleet("[general/small general/small]")
	testbed.Eventually(t, "the stopped clients are purged", func() error { return testbed.Equal(len(n.nodes()), 2) })
	n.waitRunning(web, 2)
	n.waitRunning(big, 1)

	drained := map[string]bool{}
	testbed.Eventually(t, "both were drained first", func() error {
		for len(events) > 0 {
			for _, event := range (<-events).Events {
				if node, _ := event.Node(); node != nil && node.LastDrain != nil && node.LastDrain.Meta["drained_by"] == "neap" {
					drained[node.ID] = true
				}
			}
			time.Sleep(10 * time.Millisecond)
		}
		return testbed.Equal(len(drained), 2)
	})
}

func TestNomadFailover(t *testing.T) { onEachNomad(t, testNomadFailover) }

func testNomadFailover(t *testing.T, release nomadRelease) {
	n := release.start(t)
	// Clients do not boot until the gate opens, which keeps the launch in flight.
	program, err := exec.LookPath(release.program())
	testbed.Must(t, err)
	gate := n.dir + ".gate"
	slow := n.dir + ".sh"
	script := fmt.Sprintf("#!/bin/sh\nuntil [ -e %s ]; do sleep 0.2; done\nexec %s \"$@\"\n", gate, n.share(program))
	testbed.Must(t, os.WriteFile(slow, []byte(script), 0o755))

	pools := testbed.File(t, "pools.yaml", nomadPool("general", "nomad: {class: general}", nomadKeeps))
	replica := func(until string) *testbed.Process {
		p := n.run(pools, "--local-nomad", slow, "--lease-duration=6s")
		testbed.Eventually(t, "a replica is "+until, func() error { return testbed.Equal(strings.Contains(p.Log(), until), true) })
		return p
	}
	first := replica("leading")
	second := replica("standing for election")
	web := nomadJob("web", 3, 100, 600)
	n.register(web)
	testbed.Eventually(t, "the launch has begun", func() error { return testbed.Equal(len(n.instances()) > 0, true) })
	if strings.Contains(second.Log(), "leading") {
		t.Fatal("the second replica leads beside the first")
	}
	first.Kill()

	testbed.Eventually(t, "the second replica leads", func() error { return testbed.Equal(strings.Contains(second.Log(), "leading"), true) })
	const fleet = "[general/small general/small general/small]"
	n.waitFleet(fleet)
	testbed.Consistently(t, 3*time.Second, "nothing is bought twice", func() error { return testbed.Equal(n.fleet(), fleet) })
	testbed.Must(t, os.WriteFile(gate, nil, 0o644))
	n.waitRunning(web, 3)
	testbed.Must(t, errors.Join(testbed.Equal(n.fleet(), fleet), testbed.Equal(len(n.nodes()), 3)))
}

func TestNomadMetricPolicy(t *testing.T) { onEachNomad(t, testNomadMetricPolicy) }

func testNomadMetricPolicy(t *testing.T, release nomadRelease) {
	n := release.start(t)
	var queue atomic.Int64
	queue.Store(2)
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if queue.Load() < 0 {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},"values":[[1,"%d"]]}]}}`, queue.Load())
	}))
	t.Cleanup(prometheus.Close)
	policy := testbed.File(t, "policy.hcl", `scaling "workers" {
		max = 5
		policy {
			cooldown            = "0s"
			evaluation_interval = "1s"
			check "queue" {
				source = "prometheus"
				query  = "sum(queue_length)"
				strategy "pass-through" {}
			}
			target "aws-asg" {
				node_class = "worker"
				node_purge = true
			}
		}
	}`)
	pools := testbed.File(t, "pools.yaml", nomadPool("general", "nomad: {class: worker}", nomadShrinks))
	start := func() *testbed.Process { return n.run(pools, "--policy", policy, "--prometheus", prometheus.URL) }
	neap := start()
	n.waitClients(2)

	queue.Store(-1)
	testbed.Must(t, neap.Stop())
	neap = start()
	testbed.Eventually(t, "the query fails", func() error { return testbed.Equal(strings.Contains(neap.Log(), "a check failed"), true) })
	testbed.Consistently(t, 4*time.Second, "empty clients stay while the query fails, even after a restart", func() error {
		return testbed.Equal(n.fleet(), "[general/small general/small]")
	})
	queue.Store(1)
	n.waitFleet("[general/small]")
	testbed.Eventually(t, "the policy's node_purge is obeyed", func() error { return testbed.Equal(len(n.nodes()), 1) })
}

func TestPolicyOnKubernetes(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(nomadPool("general", nomadShrinks))
	fixed := func(nodes int) string {
		return fmt.Sprintf(`{"scaling": {"general": {"max": 5, "policy": {"cooldown": "0s", "evaluation_interval": "1s",
			"check": {"fixed": {"strategy": {"fixed-value": {"value": %d}}}}}}}}`, nodes)
	}
	policy := testbed.File(t, "policy.json", fixed(2))
	neap := s.Run("--policy", policy)
	s.WaitNodes(2)
	testbed.Must(t, os.WriteFile(policy, []byte(fixed(1)), 0o600))
	testbed.Must(t, neap.Signal(syscall.SIGHUP))
	s.WaitNodes(1)
}
