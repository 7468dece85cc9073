//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/model"
)

const strictIntroduction = `server {
  client_introduction { enforcement = "strict" }
}`

// everyJWT is how a token's header begins, in base64.
const everyJWT = "eyJhbGci"

func TestNomadIntroducesClients(t *testing.T) {
	t.Parallel()
	n := newestNomad.start(t, strictIntroduction)
	pools := nomadPool("known", "nomad: {nodePool: inner, introductionToken: true}", nomadKeeps) +
		nomadPool("stranger", "nomad: {nodePool: default}", nomadKeeps)
	_, err := n.NodePools().Register(&api.NodePool{Name: "inner"}, nil)
	testbed.Must(t, err)
	address := testbed.Address(t)
	neap := n.run(testbed.File(t, "pools.yaml", pools), "--listen", address, "--log-level=debug")

	web := nomadJob("web", 1, 100, 100)
	web.NodePool = new("inner")
	web.TaskGroups[0].Tasks[0].Config = map[string]any{"command": "/bin/sh", "args": []string{"-c", "env > env.part; mv env.part env; exec sleep 600"}}
	n.register(web)
	n.register(nomadJob("outside", 1, 100, 100))
	n.waitRunning(web, 1)
	testbed.Eventually(t, "the client with no token is turned away", func() error {
		return contains(filesAt(n.dir, "*", "client.log"), "Permission denied")
	})
	testbed.Must(t, errors.Join(testbed.Equal(n.fleet(), "[known/small stranger/small]"), testbed.Equal(len(n.nodes()), 1)))

	environment := func() string { return filesAt(n.dir, "*", "data", "alloc", "*", "task", "env") }
	testbed.Eventually(t, "the task has listed its environment", func() error { return contains(environment(), "NOMAD_ALLOC_ID") })
	testbed.Must(t, contains(filesAt(n.dir, "*", "data", "client", "intro_token.jwt"), everyJWT))
	node, _, err := n.Nodes().Info(n.nodes()[0].ID, nil)
	testbed.Must(t, err)
	for place, text := range map[string]string{
		"Neap's log":             neap.Log(),
		"its Variables":          n.variablesOfNeap(),
		"its snapshot":           testbed.Neap(t, "snapshot", "--server", "http://"+address),
		"the client's meta":      fmt.Sprint(node.Meta),
		"the task's environment": environment(),
	} {
		if strings.Contains(text, everyJWT) {
			t.Errorf("a token is in %s", place)
		}
	}
}

// TestNomadIntroducesAnEC2Instance runs the script that Neap gives to EC2, and starts a real client on what it leaves.
func TestNomadIntroducesAnEC2Instance(t *testing.T) {
	t.Parallel()
	m := startMoto(t)
	n := newestNomad.start(t, strictIntroduction)
	// moto keeps no user data of a fleet's own, so it is read on the way there.
	var sent atomic.Pointer[string]
	target, err := url.Parse(m.url)
	testbed.Must(t, err)
	ec2 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // moto refuses what is cut short.
		r.Body = io.NopCloser(bytes.NewReader(body))
		if form, _ := url.ParseQuery(string(body)); form.Get("Action") == "CreateFleet" {
			sent.Store(new(form.Get("LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateSpecificationUserData")))
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(ec2.Close)
	pools := motoClass + cloudPool("batch", "nomad: {class: batch, drivers: [raw_exec], introductionToken: true}, "+motoFleet)
	m.neap([]string{"NOMAD_TOKEN=" + n.token, "AWS_ENDPOINT_URL_EC2=" + ec2.URL},
		"run", "--nomad", n.address, "-f", testbed.File(t, "pools.yaml", pools), "--listen=", "--cluster-name=prod", testbed.QuickTimers)
	n.register(nomadJob("report", 1, 500, 256))
	m.waitRunning(1, "neap.dev/pool=batch")

	userData, err := base64.StdEncoding.DecodeString(*sent.Load())
	testbed.Must(t, err)
	script := regexp.MustCompile(`(?s)#!/bin/sh\nset -eu\n.*--no-block nomad\n`).FindString(string(userData))
	image := n.dir + ".image"
	script = strings.NewReplacer("/etc/nomad.d", image, "/var/lib/neap-nomad", image+"/state").Replace(script)
	// The local provider runs root's clients as nobody.
	systemctl := fmt.Sprintf("systemctl() { echo User=%d; }\n", cmp.Or(os.Geteuid(), 65534))
	_, err = testbed.Output(systemctl+script, "/bin/sh")
	testbed.Must(t, err)
	n.launch("instance", "local-1", strings.ReplaceAll(filesAt(image, "zz-neap.json"), "/var/lib/neap-nomad", image+"/state"), nil)
	n.waitClients(1)
	testbed.Must(t, testbed.Equal(n.nodes()[0].NodeClass, "batch"))
}

func TestNomadTooOldToIntroduce(t *testing.T) {
	t.Parallel()
	n := oldestNomad.start(t)
	neap := n.run(testbed.File(t, "pools.yaml", nomadPool("known", "nomad: {introductionToken: true}")))
	n.register(nomadJob("web", 1, 100, 100))
	testbed.Eventually(t, "Neap says why it buys nothing", func() error {
		return contains(neap.Log(), "gets no introduction token: every server, and the agent that Neap talks to, must run Nomad 1.11")
	})
	testbed.Must(t, testbed.Equal(n.fleet(), "[]"))
}

// TestNomadJobFile runs the shipped job in each way that it can reach Nomad.
func TestNomadJobFile(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T){
		"identity": func(t *testing.T) {
			n := newestNomad.start(t)
			n.allowIdentity()
			neap := n.deploy(deployment{introduces: true})
			neap.expectViewers()
			neap.expectCycle()
		},
		"identity with ACLs off": func(t *testing.T) {
			neap := newestNomad.startWithoutACLs(t).deploy(deployment{introduces: true})
			neap.expectCycle()
			testbed.Must(t, testbed.Equal(neap.statusFor("5f3a91c2-0000-4000-8000-000000000000"), http.StatusForbidden))
		},
		"a token comes before the identity": func(t *testing.T) {
			n := newestNomad.start(t)
			n.deploy(deployment{token: n.token}).expectViewers()
		},
		"identity on an old release": func(t *testing.T) {
			n := oldestNomad.start(t)
			n.allowIdentity()
			n.deploy(deployment{}).waitLog("runs Nomad 1.6.3, which drains no client for a workload identity")
		},
		"token on an old release": func(t *testing.T) {
			n := oldestNomad.start(t)
			neap := n.deploy(deployment{token: n.token})
			neap.expectViewers()
			neap.expectCycle()
		},
		"address on an old release with ACLs off": func(t *testing.T) {
			n := oldestNomad.startWithoutACLs(t)
			n.deploy(deployment{nomadAddress: n.address}).expectCycle()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// allowIdentity attaches the shipped policy to the shipped job.
func (n *nomadServer) allowIdentity() {
	policy := &api.ACLPolicy{Name: "neap-job", Rules: shipped(n.t, "policy.hcl"), JobACL: &api.JobACL{Namespace: "default", JobID: "neap"}}
	_, err := n.ACLPolicies().Upsert(policy, nil)
	testbed.Must(n.t, err)
}

func shipped(t *testing.T, name string) string {
	text, err := os.ReadFile(testbed.Root("deploy", "nomad", name))
	testbed.Must(t, err)
	return string(text)
}

// deployment is what an operator chooses.
type deployment struct {
	token, nomadAddress string
	introduces          bool
}

// neapJob is the shipped job, with the binary in the place of its image. It trusts no caller for being on loopback.
type neapJob struct {
	server  *nomadServer
	address string
}

// deploy starts a client that is in no pool, and runs the job there.
func (n *nomadServer) deploy(d deployment) neapJob {
	t := n.t
	pool := fmt.Sprintf("nomad: {class: general, purge: true, introductionToken: %t}", d.introduces)
	items := api.VariableItems{"pools": nomadPool("general", pool, nomadShrinks)}
	if d.token != "" {
		items["token"] = d.token
	}
	testbed.Eventually(t, "the Variable is stored", func() error {
		_, _, err := n.Variables().Create(&api.Variable{Path: "nomad/jobs/neap", Items: items}, nil)
		return err
	})
	// By now the server is ready. A client whose first registration fails waits 15 seconds or more.
	n.launch("host", "local-1", fmt.Sprintf("acl { enabled = %t }", n.root != ""), nil)
	variables := "image = \"neap\"\ncluster = \"prod\"\ncloud = [\"--cloud\", \"local\"]\n"
	if d.nomadAddress != "" {
		variables += fmt.Sprintf("nomad_address = %q\n", d.nomadAddress)
	}
	job, err := n.Jobs().ParseHCLOpts(&api.JobsParseRequest{JobHCL: shipped(t, "neap.nomad.hcl"), Variables: variables})
	testbed.Must(t, err)

	binary, err := testbed.Binary()
	testbed.Must(t, err)
	program, err := exec.LookPath(n.release.program())
	testbed.Must(t, err)
	// The clients that Neap buys descend from its host, and end with it.
	scratch := n.dir + ".open"
	testbed.Must(t, errors.Join(os.Mkdir(scratch, 0o777), os.Chmod(scratch, 0o777)))
	neap := neapJob{server: n, address: testbed.Address(t)}
	group := job.TaskGroups[0]
	group.Count = new(1)
	task := group.Tasks[0]
	task.Driver = "raw_exec"
	task.Config = map[string]any{
		"command": n.share(binary),
		"args": append(task.Config["args"].([]any), "--listen", neap.address, "--trust-loopback=false",
			"--local-dir", scratch+"/c", "--local-nomad", n.share(program), testbed.QuickTimers),
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(neap.log())
		}
	})
	n.register(job)
	neap.waitLog("standing for election")
	return neap
}

func (j neapJob) log() string {
	return filesAt(j.server.dir, "*", "data", "alloc", "*", "alloc", "logs", "neap.stderr.0")
}

func (j neapJob) waitLog(text string) {
	testbed.Eventually(j.server.t, "Neap logs "+text, func() error { return contains(j.log(), text) })
}

// expectViewers has Neap review its callers' tokens. It needs the host to be the only client.
func (j neapJob) expectViewers() {
	n := j.server
	viewer := testbed.File(n.t, "token", n.tokenFor("viewer", shipped(n.t, "viewer.hcl")))
	binary, err := testbed.Binary()
	testbed.Must(n.t, err)
	testbed.Eventually(n.t, "Neap leads, and knows which client it runs on", func() error {
		output, err := testbed.Output("", binary, "why", "node/"+n.nodes()[0].Name, "--server", "http://"+j.address, "--token-file", viewer)
		return errors.Join(err, contains(output, string(model.RunsAutoscaler)))
	})
	for _, token := range []string{n.tokenFor("nodes", `node { policy = "read" }`), "malformed"} {
		testbed.Must(n.t, testbed.Equal(j.statusFor(token), http.StatusForbidden))
	}
}

// expectCycle has Neap buy a client, close it, stop its allocation, drain its system job and purge it, with no call refused.
func (j neapJob) expectCycle() {
	n := j.server
	agent := nomadJob("agent", 1, 100, 32)
	agent.Type = new(api.JobTypeSystem)
	// Beside Neap, its host has room for only one of these two.
	filler := nomadJob("filler", 1, 100, 1000)
	web := nomadJob("web", 1, 100, 1000)
	web.TaskGroups[0].Migrate = &api.MigrateStrategy{MinHealthyTime: new(time.Millisecond)}
	n.register(agent)
	n.register(filler)
	n.waitRunning(filler, 1)
	n.register(web)
	n.waitRunning(web, 1)
	n.waitRunning(agent, 2)

	_, _, err := n.Jobs().Deregister(*filler.ID, false, nil)
	testbed.Must(n.t, err)
	testbed.Eventually(n.t, "the second client is purged", func() error { return testbed.Equal(len(n.nodes()), 1) })
	n.waitRunning(web, 1)
	for line := range strings.Lines(j.log()) {
		if strings.Contains(line, "Permission denied") || strings.Contains(line, "event stream") || strings.Contains(line, "ACL token") {
			n.t.Error(line)
		}
	}
}

// statusFor asks for the dashboard with a token.
func (j neapJob) statusFor(token string) int {
	t := j.server.t
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+j.address, nil)
	testbed.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	testbed.Must(t, err)
	testbed.Must(t, response.Body.Close())
	return response.StatusCode
}

// variablesOfNeap returns all that Neap has stored, as JSON.
func (n *nomadServer) variablesOfNeap() string {
	listed, _, err := n.Variables().PrefixList("neap/", nil)
	testbed.Must(n.t, err)
	var all strings.Builder
	for _, entry := range listed {
		variable, _, err := n.Variables().Peek(entry.Path, nil)
		testbed.Must(n.t, errors.Join(err, json.NewEncoder(&all).Encode(variable)))
	}
	return all.String()
}

// filesAt joins the contents of the files that match a pattern.
func filesAt(pattern ...string) string {
	paths, _ := filepath.Glob(filepath.Join(pattern...))
	var all []byte
	for _, path := range paths {
		text, _ := os.ReadFile(path) // One that has just gone has nothing to add.
		all = append(all, text...)
	}
	return string(all)
}

func contains(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("no %q in:\n%s", part, text)
	}
	return nil
}
