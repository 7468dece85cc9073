//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/provider/local"
)

// nomadRelease is a version of Nomad that `make tools` installs. Before you add one, read its list of
// fingerprints, and see that the local provider switches off each that reaches out.
type nomadRelease string

const (
	oldestNomad nomadRelease = "1.6.3"
	newestNomad nomadRelease = "1.11.3"
)

func (r nomadRelease) program() string { return "nomad-" + string(r) }

// onEachNomad runs a test on every release, beside other tests.
func onEachNomad(t *testing.T, test func(*testing.T, nomadRelease)) {
	t.Parallel()
	for _, release := range []nomadRelease{oldestNomad, newestNomad} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

// nomadServerConfig has every outward probe off.
const nomadServerConfig = `
data_dir             = "%[1]s"
bind_addr            = "127.0.0.1"
disable_update_check = true
ports {
  http = %[2]d
  rpc  = %[3]d
  serf = %[4]d
}
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
vault { enabled = false }
consul {
  address          = "unix://%[1]s/no-consul.sock"
  auto_advertise   = false
  client_auto_join = false
  server_auto_join = false
}
plugin "docker" {
  config { endpoint = "unix://%[1]s/no-docker.sock" }
}
server {
  enabled           = true
  bootstrap_expect  = 1
  raft_multiplier   = 1
  min_heartbeat_ttl = "2s"
  heartbeat_grace   = "60s"
}
`

// nomadCatalog's cheapest fleets can be worked out by hand. A local core has 2,500 MHz.
const nomadCatalog = `name,arch,cpu,memory_mib,max_pods,zone,price
small,amd64,1,1024,100,zone-a,0.02
large,amd64,4,4096,100,zone-a,0.09
`

// nomadServer is a real server, and a folder for its clients.
type nomadServer struct {
	t       *testing.T
	release nomadRelease
	// With ACLs on, Client has a management token. The token for Neap has the shipped policy alone.
	*api.Client
	address, rpc, root, token, dir string
}

// startWithoutACLs returns a server that may have no leader yet.
func (r nomadRelease) startWithoutACLs(t *testing.T, extra ...string) *nomadServer {
	t.Helper()
	// The path is short for the clients' sockets, and open because they may run as another user.
	dir, err := os.MkdirTemp("/tmp", "neap-")
	testbed.Must(t, err)
	testbed.Must(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	var ports [3]int
	for i := range ports {
		ports[i], err = testbed.FreePort()
		testbed.Must(t, err)
	}
	config := fmt.Sprintf(nomadServerConfig, filepath.Join(dir, "server"), ports[0], ports[1], ports[2])
	args := []string{"agent", "-log-level=warn"}
	for _, text := range append([]string{config}, extra...) {
		args = append(args, "-config", testbed.File(t, "server.hcl", text))
	}
	testbed.Run(t, nil, r.program(), args...)

	n := &nomadServer{
		t: t, release: r, dir: filepath.Join(dir, "c"),
		address: fmt.Sprint("http://127.0.0.1:", ports[0]), rpc: fmt.Sprint("127.0.0.1:", ports[1]),
	}
	n.Client, err = api.NewClient(&api.Config{Address: n.address})
	testbed.Must(t, err)
	t.Cleanup(func() {
		provider := n.cloud("")
		for _, instance := range n.instances() {
			testbed.Must(t, provider.Terminate(context.Background(), instance.ID))
		}
	})
	return n
}

// start returns a server with ACLs on, and adds the extra configuration to its own.
func (r nomadRelease) start(t *testing.T, extra ...string) *nomadServer {
	t.Helper()
	n := r.startWithoutACLs(t, append(extra, "acl { enabled = true }")...)
	testbed.Eventually(t, "Nomad has a leader", func() error {
		token, _, err := n.ACLTokens().Bootstrap(nil)
		if err == nil {
			n.root = token.SecretID
		}
		return err
	})
	n.SetSecretID(n.root)
	testbed.Eventually(t, "Nomad can encrypt variables", func() error {
		_, _, err := n.Variables().Create(&api.Variable{Path: "ready", Items: api.VariableItems{"ready": "yes"}}, nil)
		return err
	})
	rules, err := os.ReadFile(testbed.Root("deploy", "nomad", "policy.hcl"))
	testbed.Must(t, err)
	n.token = n.tokenFor("neap", string(rules))
	return n
}

func (n *nomadServer) tokenFor(name, rules string) string {
	_, err := n.ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: rules}, nil)
	testbed.Must(n.t, err)
	token, _, err := n.ACLTokens().Create(&api.ACLToken{Name: name, Type: "client", Policies: []string{name}}, nil)
	testbed.Must(n.t, err)
	return token.SecretID
}

// cloud opens the folder of clients as Neap does. Those that it starts get the extra configuration.
func (n *nomadServer) cloud(extra string) *local.Provider {
	config := local.Config{Dir: n.dir, Program: n.release.program(), Server: n.rpc, MaxClients: 20}
	if extra != "" {
		config.Extra = testbed.File(n.t, "extra.hcl", extra)
	}
	provider, err := local.New(config)
	testbed.Must(n.t, err)
	return provider
}

// share copies a program to where the clients' user can run it.
func (n *nomadServer) share(program string) string {
	path := n.dir + "." + filepath.Base(program)
	_, err := testbed.Output("", "install", "-m", "755", program, path)
	testbed.Must(n.t, err)
	return path
}

func (n *nomadServer) instances() []cloud.Instance {
	instances, err := n.cloud("").Instances(context.Background())
	testbed.Must(n.t, err)
	return instances
}

// fleet lists the running machines as "POOL/TYPE", sorted.
func (n *nomadServer) fleet() string {
	var machines []string
	for _, instance := range n.instances() {
		machines = append(machines, instance.Pool+"/"+instance.MachineType)
	}
	slices.Sort(machines)
	return fmt.Sprint(machines)
}

// neap starts the binary against this server.
func (n *nomadServer) neap(token string, args ...string) *testbed.Process {
	binary, err := testbed.Binary()
	testbed.Must(n.t, err)
	return testbed.Run(n.t, []string{"NOMAD_TOKEN=" + token}, binary, append(args, "--nomad", n.address)...)
}

// run starts a replica of the autoscaler with the shipped policy.
func (n *nomadServer) run(pools string, args ...string) *testbed.Process {
	return n.neap(n.token, append([]string{
		"run", "--cloud=local", "--local-dir", n.dir, "--local-nomad", n.release.program(),
		"--catalog", testbed.File(n.t, "catalog.csv", nomadCatalog),
		"-f", pools, "--listen=", testbed.QuickTimers,
	}, args...)...)
}

func nomadJob(id string, count, mhz, memory int) *api.Job {
	task := api.NewTask("task", "raw_exec").SetConfig("command", "/bin/sleep").SetConfig("args", []string{"600"})
	task.Resources = &api.Resources{CPU: &mhz, MemoryMB: &memory}
	task.LogConfig = &api.LogConfig{Disabled: new(true)}
	group := api.NewTaskGroup("app", count).AddTask(task)
	// A job with no deployment can be scaled at once.
	group.Update = &api.UpdateStrategy{MaxParallel: new(0)}
	return &api.Job{ID: &id, TaskGroups: []*api.TaskGroup{group}}
}

func (n *nomadServer) register(job *api.Job) {
	n.t.Helper()
	_, _, err := n.Jobs().Register(job, nil)
	testbed.Must(n.t, err)
}

func (n *nomadServer) running(job *api.Job) []*api.AllocationListStub {
	q := &api.QueryOptions{}
	if job.Namespace != nil {
		q.Namespace = *job.Namespace
	}
	allocs, _, err := n.Jobs().Allocations(*job.ID, false, q)
	testbed.Must(n.t, err)
	return slices.DeleteFunc(allocs, func(a *api.AllocationListStub) bool { return a.ClientStatus != api.AllocClientStatusRunning })
}

func (n *nomadServer) waitRunning(job *api.Job, count int) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprintf("%d of %s run", count, *job.ID), func() error { return testbed.Equal(len(n.running(job)), count) })
}

func (n *nomadServer) nodes() []*api.NodeListStub {
	nodes, _, err := n.Nodes().List(nil)
	testbed.Must(n.t, err)
	return nodes
}

func (n *nomadServer) waitFleet(want string) {
	n.t.Helper()
	testbed.Eventually(n.t, "the fleet is "+want, func() error { return testbed.Equal(n.fleet(), want) })
}

// launch starts a client without the autoscaler.
func (n *nomadServer) launch(name, machineType, extra string, labels map[string]string) {
	n.t.Helper()
	_, err := n.cloud(extra).Launch(n.t.Context(), cloud.LaunchRequest{
		Token: name, Pool: cloud.Pool{Name: name}, Count: 1, Labels: labels,
		Choices: []cloud.Choice{{MachineType: machineType, Zone: "local", CapacityType: cloud.OnDemand}},
	})
	testbed.Must(n.t, err)
}

func (n *nomadServer) waitClients(count int) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprint(count, " clients are ready"), func() error {
		ready := slices.DeleteFunc(n.nodes(), func(node *api.NodeListStub) bool { return node.Status != api.NodeStatusReady })
		return testbed.Equal(len(ready), count)
	})
}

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
