package nomad

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

func decode[T any](t testing.TB, text string) *T {
	t.Helper()
	value := new(T)
	if err := json.Unmarshal([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

// jobJSON is a job of one group. Fields that are given twice take their later value.
func jobJSON(group, resources string) string {
	return fmt.Sprintf(`{"ID": "web", "TaskGroups": [{"Name": "app", "Tasks": [{"Driver": "docker", "Resources": {%s}}] %s}]}`, resources, group)
}

func shapeFrom(t *testing.T, text string) *model.Shape {
	job := decode[api.Job](t, text)
	return shapeOf(job, job.TaskGroups[0], situation{coreMHz: 3000}, region{})
}

func testPool(name string, spec v1alpha1.NomadPool) *v1alpha1.NodePool {
	pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{Nomad: &spec}}
	pool.Name = name
	return pool
}

func addClient(t testing.TB, c *mirror, id, fields string, allocs ...*api.Allocation) {
	node := decode[api.Node](t, fmt.Sprintf(`{"ID": %[1]q, "Name": %[1]q, "Datacenter": "dc1", "Status": "ready", "SchedulingEligibility": "eligible",
		"Drivers": {"docker": {"Detected": true, "Healthy": true}, "exec": {"Detected": true}},
		"NodeResources": {"Cpu": {"CpuShares": 6000, "TotalCpuCores": 2}, "Memory": {"MemoryMB": 4096}} %s}`, id, fields))
	c.putClient(node, allocs, 0)
}

func allocOf(job *api.Job, index int, desired string) *api.Allocation {
	return &api.Allocation{
		ID: fmt.Sprint("alloc-", index), Namespace: "default", Name: fmt.Sprintf("web.app[%d]", index), TaskGroup: "app",
		Job: job, DesiredStatus: desired, ClientStatus: "running",
	}
}

func podNames(pods []*model.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

func TestRequestsFollowTheLifecycle(t *testing.T) {
	got := shapeFrom(t, jobJSON(`, "Tasks": [
		{"Resources": {"Cores": 1, "MemoryMB": 100}},
		{"Resources": {"CPU": 200, "MemoryMB": 50}, "Lifecycle": {"Hook": "poststart"}},
		{"Resources": {"CPU": 10, "MemoryMB": 1000}, "Lifecycle": {"Hook": "prestart"}},
		{"Resources": {"CPU": 30, "MemoryMB": 20}, "Lifecycle": {"Hook": "prestart", "Sidecar": true}},
		{"Resources": {"CPU": 500, "MemoryMB": 500}, "Lifecycle": {"Hook": "poststop"}}]`, "")).Requests
	want := model.Resources{model.MHz: 3000 + 500, model.Cores: 1, model.Memory: (1000 + 20) << 20, model.EphemeralStorage: 300 << 20}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestGuards(t *testing.T) {
	for group, want := range map[string]model.Guards{
		`"Meta": {"neap.dev/do-not-disrupt": "true"}`:                     {Pinned: metaDoNotDisrupt},
		`"Volumes": {"db": {"Source": "d"}}`:                              {LocalStorage: "db"},
		`"Volumes": {"db": {"Source": "d", "ReadOnly": true}, "x": null}`: {},
		`"EphemeralDisk": {"Sticky": true}`:                               {LocalStorage: "ephemeral_disk"},
		`"EphemeralDisk": {"Sticky": true, "Migrate": true}`:              {MigratesDisk: true},
	} {
		want.MaxParallel = 1
		if got := shapeFrom(t, jobJSON(","+group, "")).Guards; got != want {
			t.Errorf("%s: got %+v", group, got)
		}
	}
	if shapeFrom(t, jobJSON(`, "Volumes": {"db": {"Type": "csi"}}`, "")).Unmodelled == "" {
		t.Error("a CSI volume is taken for modelled")
	}
}

func TestDevices(t *testing.T) {
	const t4 = `{"Vendor": "nvidia", "Type": "gpu", "Name": "T4", "Instances": [{"Healthy": true}, {"Healthy": true}, {}],
		"Attributes": {"memory": {"Int": 16384, "Unit": "MiB"}}}`
	machine := func(devices string) *model.Machine {
		return &newClient(decode[api.Node](t, `{"Drivers": {"docker": {"Detected": true, "Healthy": true}}, "NodeResources": {"Devices": [`+devices+`]}}`)).base.Machine
	}
	like := machine(t4)
	mixed := machine(t4 + "," + strings.Replace(t4, "T4", "L4", 1))
	if like.Allocatable[model.GPU] != 2 {
		t.Errorf("%d healthy GPUs, want 2", like.Allocatable[model.GPU])
	}
	memory := func(op, value string) string {
		return fmt.Sprintf(`"gpu", "Constraints": [{"LTarget": "${device.attr.memory}", "Operand": %q, "RTarget": %q}]`, op, value)
	}
	for request, want := range map[string][2]bool{
		`"gpu"`: {true, true}, `"nvidia/gpu"`: {true, true}, `"amd/gpu"`: {}, `"nvidia/gpu/T4"`: {true, false},
		memory(">=", "2 GiB"): {true, true}, memory("=", "16 GiB"): {true, true}, memory(">", "18GB"): {},
	} {
		shape := shapeFrom(t, jobJSON("", `"Devices": [{"Count": 2, "Name": `+request+`}]`))
		if got := [2]bool{fit.BrokenRule(shape, like) == nil, fit.BrokenRule(shape, mixed) == nil}; got != want || shape.Requests[model.GPU] != 2 {
			t.Errorf("%s: asks for %v; like and mixed devices admit it: %v", request, shape.Requests, got)
		}
	}
}

func TestClients(t *testing.T) {
	c := newMirror(Options{Pools: FixedPools{
		testPool("both", v1alpha1.NomadPool{Class: "web", Datacenter: "dc1"}),
		testPool("either", v1alpha1.NomadPool{Class: "db", NodePool: "batch", Match: "Any"}),
		testPool("labelled", v1alpha1.NomadPool{}),
	}})
	c.self = self{allocID: "alloc-7"}
	addClient(t, c, "a", `, "NodeClass": "web", "Attributes": {"unique.platform.aws.instance-id": "i-1", "platform.aws.placement.availability-zone": "us-east-1a"}`)
	addClient(t, c, "b", `, "NodeClass": "web", "Datacenter": "dc2"`)
	addClient(t, c, "c", `, "NodeClass": "web", "NodePool": "batch"`)
	addClient(t, c, "d", `, "NodeClass": "db"`, allocOf(decode[api.Job](t, jobJSON("", "")), 7, "run"))
	addClient(t, c, "e", `, "Name": "a", "CreateIndex": 9, "Meta": {"neap.dev/pool": "labelled", "neap.dev/do-not-disrupt": "true"}`)
	addClient(t, c, "f", `, "Status": "down"`)
	addClient(t, c, "g", `, "Status": "down", "NodeClass": "db"`)
	before := c.View()
	var got []string
	for _, node := range before.Nodes {
		got = append(got, fmt.Sprint(node.Name, " ", node.State, " ", node.Pool, " ", orElse(node.Pinned, model.Blocker{}).Reason, node.ProviderID))
	}
	want := []string{
		"a Ready both aws:///us-east-1a/i-1", "a-e Ready labelled ScaleDownDisabledAnnotation", "b Ready  ",
		"c Ready both ClaimedByTwoPools", "d Ready either RunsAutoscaler", "g Unready either ",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	addClient(t, c, "b", `, "SchedulingEligibility": "ineligible"`)
	if after := c.View(); after.Nodes[0] != before.Nodes[0] || !after.Nodes[2].Cordoned || after.Revision <= before.Revision {
		t.Error("a change to one client must change that node, the revision and nothing else")
	}
}

func TestQueuedIsBoundedByTheCount(t *testing.T) {
	job := decode[api.Job](t, jobJSON(`, "Count": 3`, ""))
	for queued, want := range map[int][]string{
		1: {"default/web.app[0]"},
		9: {"default/web.app[0]", "default/web.app[2]"},
	} {
		c := newMirror(Options{})
		addClient(t, c, "a", "", allocOf(job, 1, "run"), allocOf(job, 2, "stop"))
		c.putJob(keyOf(job), demand{spec: job, queued: map[string]int{"app": queued}}, rollout{})
		view := c.View()
		if diff := cmp.Diff(want, podNames(view.Pending)); diff != "" || view.Pending[0].Shape != view.Nodes[0].Pods[0].Shape {
			t.Errorf("%d queued: %s", queued, diff)
		}
	}
}

func TestAnUpdateInPlaceIsAChangeOnlyIfTheRulesDiffer(t *testing.T) {
	c := newMirror(Options{})
	changed := func(version uint64, group string) time.Time {
		job := decode[api.Job](t, jobJSON(group, ""))
		job.Version = &version
		addClient(t, c, "a", "", allocOf(job, 0, "run"))
		return c.View().Nodes[0].PodsChanged
	}
	first := changed(0, "")
	scaled := changed(1, `, "Count": 5`)
	constrained := changed(2, `, "Constraints": [{"Operand": "distinct_hosts"}]`)
	if !scaled.Equal(first) || !constrained.After(first) {
		t.Errorf("the pods changed at %s, then %s, then %s", first, scaled, constrained)
	}
}

func TestAJobFileReplacesTheRunningJob(t *testing.T) {
	running := decode[api.Job](t, jobJSON(`, "Count": 2`, ""))
	running.CreateIndex = new(uint64(5))
	for file, want := range map[string][2]int{
		jobJSON(`, "Count": 3`, ""):           {2, 1},
		jobJSON(`, "Count": 1`, ""):           {1, 0},
		jobJSON(`, "Count": 2`, `"CPU": 900`): {0, 2},
	} {
		c := newMirror(Options{})
		addClient(t, c, "a", "", allocOf(running, 0, "run"), allocOf(running, 1, "run"))
		c.suppose(decode[api.Job](t, file))
		if view := c.View(); [2]int{len(view.Nodes[0].Pods), len(view.Pending)} != want {
			t.Errorf("%s: %v stay and %v wait", file, podNames(view.Nodes[0].Pods), podNames(view.Pending))
		}
	}
}

func TestDescribeLearnsFromClients(t *testing.T) {
	pool := testPool("web", v1alpha1.NomadPool{Class: "web", Meta: map[string]string{"rack": "r1"}, Reserved: v1alpha1.NomadReserved{CPU: 100}})
	c := newMirror(Options{Pools: FixedPools{pool}})
	describe := func(want string) {
		t.Helper()
		m := &model.Machine{InstanceType: "big", Labels: model.Labels{}, Allocatable: model.Resources{model.CPU: 4000}}
		dialect{c}.Describe(pool, m)
		got := fmt.Sprint(m.Allocatable[model.MHz])
		for _, key := range []string{"meta.rack", LabelClass, LabelDatacenter, "driver.exec", "attr.consul.version", "attr.cpu.modelname", "attr.unique.hostname"} {
			got += "|" + m.Labels[key]
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	describe("7900|r1|web|dc1|1|99.0.0||")
	addClient(t, c, "a", `, "NodeClass": "web", "Datacenter": "east",
		"Attributes": {"consul.version": "1.20.0", "cpu.modelname": "x", "unique.hostname": "a", "platform.aws.instance-type": "small"}`)
	describe("11900|r1|web|east||1.20.0||")
	addClient(t, c, "a", `, "NodeClass": "web", "Status": "down", "ModifyIndex": 2`)
	describe("11900|r1|web|east||1.20.0||")
	pool.Spec.Nomad.MHzPerCore = 1000
	pool.Spec.Nomad.Drivers = []string{"exec"}
	describe("3900|r1|web|east|1|1.20.0||")
}

func TestTheNextClientIsLikeTheNewest(t *testing.T) {
	pool := testPool("web", v1alpha1.NomadPool{Class: "web"})
	c := newMirror(Options{Pools: FixedPools{pool}})
	// Nomad adds these constraints to a job with services and a bridge network.
	service := shapeFrom(t, jobJSON(`, "Networks": [{"Mode": "bridge"}], "Constraints": [
		{"LTarget": "${attr.consul.version}", "Operand": "semver", "RTarget": ">= 1.8.0"},
		{"LTarget": "${attr.nomad.version}", "Operand": "semver", "RTarget": ">= 1.4.0"}]`, ""))
	stateful := shapeFrom(t, jobJSON(`, "Volumes": {"db": {"Source": "db"}}`, ""))
	admitted := func(when string, shape *model.Shape, want bool) {
		t.Helper()
		m := &model.Machine{Labels: model.Labels{}, Allocatable: model.Resources{model.CPU: 4000}}
		dialect{c}.Describe(pool, m)
		if (fit.BrokenRule(shape, m) == nil) != want {
			t.Errorf("%s, a new client breaks %v", when, fit.BrokenRule(shape, m))
		}
	}
	join := func(index int, consul, mode, more string) {
		addClient(t, c, fmt.Sprint(index), fmt.Sprintf(`, "NodeClass": "web", "CreateIndex": %d, "Attributes": {"consul.version": %q},
			"NodeResources": {"Networks": [{"Mode": %q}]} %s`, index, consul, mode, more))
	}
	admitted("with no client", service, true)
	join(1, "", "bridge", "")
	admitted("after one without Consul", service, false)
	join(2, "1.20.0", "host", "")
	admitted("after one without the bridge", service, false)
	join(3, "1.20.0", "bridge", `, "Drivers": {"docker": {"Detected": true}}`)
	join(4, "1.21.0", "bridge", `, "HostVolumes": {"db": {}}`)
	admitted("during an upgrade, with Docker down on one", service, true)
	admitted("with a volume on one", stateful, false)
}

func TestAGroupsClientStaysInViewWhenItIsDown(t *testing.T) {
	c := newMirror(Options{Pools: FixedPools{testPool("grouped", v1alpha1.NomadPool{Purge: true})}})
	const down = `, "Status": "down", "Meta": {"neap.dev/provider-id": "x"}`
	addClient(t, c, "cut-off", down)
	addClient(t, c, "retired", down+`, "SchedulingEligibility": "ineligible"`)
	if nodes := c.View().Nodes; len(nodes) != 1 || nodes[0].Name != "cut-off" {
		t.Errorf("the view has %+v", nodes)
	}
}

func TestAHalfMadeMarkIsNeitherOpenNorClosed(t *testing.T) {
	c := newMirror(Options{})
	c.notes[note{closed, "a"}] = true
	for eligibility, want := range map[string]model.Mark{"eligible": model.Held, "ineligible": model.Closed} {
		addClient(t, c, "a", fmt.Sprintf(`, "SchedulingEligibility": %q`, eligibility))
		if got := c.View().Nodes[0].Mark; got != want {
			t.Errorf("%s: the mark is %q", eligibility, got)
		}
	}
}

func TestReadFiles(t *testing.T) {
	web := jobJSON(`, "Count": 2`, "")
	with := func(field string) string { return strings.Replace(web, `"ID"`, field+`, "ID"`, 1) }
	for text, want := range map[string]string{
		web:                           "2 wait, 0 daemons",
		`{"Job": ` + web + `}`:        "2 wait, 0 daemons",
		"\n[" + web + "]\r\n":         "2 wait, 0 daemons",
		strings.ToLower(web):          "2 wait, 0 daemons",
		web + with(`"Namespace":"b"`): "4 wait, 0 daemons",
		with(`"Type": "system"`):      "0 wait, 1 daemons",
		with(`"Periodic": {}`):        "0 wait, 0 daemons",
		with(`"Stop": true`):          "0 wait, 0 daemons",
		web + web:                     "is also in",
		with(`"Type": "cron"`):        `the Type "cron"`,
		with("\n,"):                   "line 2",
		jobJSON(`, "Count": -1`, ""):  "the Count -1",
		jobJSON("", `"CPU": -1`):      "an amount",
		"\n\n" + with(","):            "line 3",
		`job web {}`:                  "name one with --nomad",
		`job "web" {}`:                "name one with --nomad",
	} {
		cluster, _, err := Read(t.Context(), Options{}, []File{{"job", []byte(text)}})
		got := fmt.Sprintf("%d wait, %d daemons %v", len(cluster.Pending), len(cluster.Daemons), err)
		if !IsJob("job", []byte(text)) || !strings.Contains(got, want) || (err == nil) != strings.Contains(want, "wait") {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	if IsJob("map.yaml", []byte("data:\n  x: |\n    job \"web\" {}")) || IsJob("policy.hcl", []byte(`scaling "x" {}`)) {
		t.Error("another kind of file was taken for a job")
	}
}

// The amounts are those of the tasks that a server adds.
func TestAJobFileGetsItsProxies(t *testing.T) {
	const sidecar = `"Services": [{"Connect": {"SidecarService": {} %s}}]`
	for group, want := range map[string][2]int64{
		fmt.Sprintf(sidecar, ""): {100 + 250, 300 + 128},
		fmt.Sprintf(sidecar, `, "SidecarTask": {"Resources": {"CPU": 900}}`):                        {100 + 900, 300 + 300},
		fmt.Sprintf(sidecar, "") + `, "Tasks": [{"Driver": "docker", "Kind": "connect-proxy:web"}]`: {100, 300},
		`"Services": [{"Connect": {"Gateway": {}}}], "Tasks": null`:                                 {250, 128},
	} {
		cluster, _, err := Read(t.Context(), Options{}, []File{{"job", []byte(jobJSON(","+group, ""))}})
		if err != nil {
			t.Fatal(err)
		}
		if got := cluster.Pending[0].Shape.Requests; [2]int64{got[model.MHz], got[model.Memory] >> 20} != want {
			t.Errorf("%s asks for %v", group, got)
		}
	}
}

func FuzzReadFiles(f *testing.F) {
	f.Add(jobJSON(`, "Constraints": [null, {"LTarget": "a", "Operand": "set_contains", "RTarget": "${meta.x}"}]`, `"Devices": [null, {"Name": "a/b/c"}]`))
	f.Add(`[null, {"Job": null}]`)
	f.Fuzz(func(t *testing.T, text string) {
		cluster, _, _ := Read(t.Context(), Options{}, []File{{"job", []byte(text)}})
		for _, pod := range cluster.Pending {
			if pod.Shape.Requests[model.Memory] <= 0 {
				t.Errorf("%s asks for %v", pod.Name, pod.Shape.Requests)
			}
		}
	})
}

func TestTokenAndTLSComeFromTheEnvironment(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%q", r.Header.Get("X-Nomad-Token"))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	echo := func() (token string, err error) {
		client, err := NewAPI(server.URL)
		if err == nil {
			token, err = client.Status().Leader()
		}
		return token, err
	}
	t.Setenv("NOMAD_TOKEN", "secret")
	if _, err := echo(); err == nil {
		t.Error("an unknown certificate was trusted")
	}
	authority := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NOMAD_CACERT", authority)
	if token, err := echo(); token != "secret" {
		t.Errorf("the server saw the token %q: %v", token, err)
	}
}

func TestAFailedReadMakesTheViewStale(t *testing.T) {
	c, m := mockCluster(t, nil)
	for _, answer := range []string{"[]", "fail", "[]"} {
		m.answer("allocations", answer)
		failing := answer == "fail"
		if err := c.watcher.list(t.Context()); (err != nil) != failing || (c.View().Stale != nil) != failing {
			t.Errorf("failing is %t: the listing gave %v, and Stale is %v", failing, err, c.View().Stale)
		}
	}
	c.mirror.listed = time.Now().Add(-time.Hour)
	if c.View().Stale == nil {
		t.Error("an hour-old view is trusted")
	}
}

func TestSpreadsAndAffinitiesAreSoftRules(t *testing.T) {
	shape := shapeFrom(t, jobJSON(`, "Count": 10,
		"Spreads": [
			{"Attribute": "${node.datacenter}", "Weight": 80, "SpreadTarget": [{"Value": "dc1", "Percent": 55}]},
			{"Attribute": "${node.unique.id}"}],
		"Affinities": [{"LTarget": "${meta.rack}", "Operand": "=", "RTarget": "r1", "Weight": -30}]`, ""))
	var got []string
	for _, s := range shape.Spreads {
		got = append(got, fmt.Sprint(s.TopologyKey, " ", s.Soft, s.Weight, s.Targets, s.Selector.Matches(shape, nil)))
	}
	want := []string{LabelDatacenter + " true 80 map[*:5 dc1:6] true", model.LabelHostname + " true 50 map[] true"}
	if !slices.Equal(got, want) {
		t.Errorf("got the spreads %q, want %q", got, want)
	}
	if len(shape.Preferences) != 1 || shape.Preferences[0].Weight != -30 {
		t.Errorf("got the preferences %v, want one of weight -30", shape.Preferences)
	}
}

func TestMetadataTellsTheTypeOnlyWhereNoFingerprintDoes(t *testing.T) {
	for attributes, want := range map[string]string{``: "stated", `"platform.aws.instance-type": "m7i.large"`: "m7i.large"} {
		node := decode[api.Node](t, `{"Meta": {"node.kubernetes.io/instance-type": "stated"}, "Attributes": {`+attributes+`}}`)
		if got := clientLabels(node)[model.LabelInstanceType]; got != want {
			t.Errorf("with the attributes {%s} the type is %q, want %q", attributes, got, want)
		}
	}
}
