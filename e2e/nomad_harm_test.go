//go:build e2e

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/e2e/testbed"
)

// nomadStartTime is how long a slow service's allocation takes to become healthy.
const nomadStartTime = 15 * time.Second

// nomadGeneral is the start of the spec of the pool "general".
const nomadGeneral = "nomad: {class: general, purge: true}"

func slowNomadService(id string, count int) *api.Job {
	job := nomadJob(id, count, 100, 200)
	job.TaskGroups[0].Migrate = &api.MigrateStrategy{MinHealthyTime: new(nomadStartTime)}
	return job
}

func nomadSystemJob() *api.Job {
	job := nomadJob("agent", 1, 100, 32)
	job.Type = new(api.JobTypeSystem)
	return job
}

// healthy returns the sorted ids of the job's allocations that are healthy and have not been told to stop.
func (n *nomadServer) healthy(job *api.Job) ([]string, error) {
	allocs, _, err := n.Jobs().Allocations(*job.ID, false, nil)
	var ids []string
	for _, a := range allocs {
		health := a.DeploymentStatus
		if a.ClientStatus == api.AllocClientStatusRunning && a.DesiredStatus == api.AllocDesiredStatusRun &&
			health != nil && health.Healthy != nil && *health.Healthy {
			ids = append(ids, a.ID)
		}
	}
	slices.Sort(ids)
	return ids, err
}

func (n *nomadServer) waitHealthy(job *api.Job, count int) (ids []string) {
	n.t.Helper()
	testbed.Eventually(n.t, strconv.Itoa(count)+" of "+*job.ID+" are healthy", func() (err error) {
		ids, err = n.healthy(job)
		return errors.Join(err, testbed.Equal(len(ids), count))
	})
	return ids
}

// forbidOutage fails the test if the job has no healthy allocation at any time from now on.
func (n *nomadServer) forbidOutage(job *api.Job) {
	ctx := n.t.Context()
	done := make(chan struct{})
	n.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			if ids, err := n.healthy(job); len(ids) == 0 {
				n.t.Errorf("%s has no healthy allocation; the error of the read is %v", *job.ID, err)
				return
			}
		}
	}()
}

// addSpare starts a client that is in no pool and has room for all, and returns it once it is ready.
func (n *nomadServer) addSpare() *api.NodeListStub {
	n.t.Helper()
	clients := len(n.nodes())
	n.launch("spare", "local-2", "", map[string]string{"node.class": "spare"})
	n.waitClients(clients + 1)
	nodes := n.nodes()
	return nodes[slices.IndexFunc(nodes, func(node *api.NodeListStub) bool { return node.NodeClass == "spare" })]
}

// freeze stops a client's agent, as if it were cut off, until thaw is called.
func (n *nomadServer) freeze(client *api.NodeListStub) (thaw func()) {
	n.t.Helper()
	_, machine, _ := strings.Cut(client.Name, "-")
	text, err := os.ReadFile(filepath.Join(n.dir, machine, "pid"))
	testbed.Must(n.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	testbed.Must(n.t, err)
	testbed.Must(n.t, syscall.Kill(pid, syscall.SIGSTOP))
	return func() { testbed.Must(n.t, syscall.Kill(pid, syscall.SIGCONT)) }
}

// waitGone waits until the machines of the clients have been terminated, and the clients purged.
func (n *nomadServer) waitGone(clients ...*api.NodeListStub) {
	n.t.Helper()
	testbed.Eventually(n.t, "the old clients are gone", func() error {
		for _, node := range n.nodes() {
			if slices.ContainsFunc(clients, func(old *api.NodeListStub) bool { return old.ID == node.ID }) {
				return errors.New(node.Name + " is still there")
			}
		}
		return nil
	})
}

// untouched returns an error if the client has been closed, drained or purged.
func (n *nomadServer) untouched(client *api.NodeListStub) error {
	node, _, err := n.Nodes().Info(client.ID, nil)
	if err == nil && (node.LastDrain != nil || node.SchedulingEligibility != api.NodeSchedulingEligible) {
		err = errors.New(client.Name + " has been closed or drained")
	}
	return err
}

// command runs the binary to its end with the shipped policy, and returns what it printed.
func (n *nomadServer) command(args ...string) string {
	n.t.Helper()
	p := n.neap(n.token, args...)
	testbed.Must(n.t, p.Wait(time.Minute))
	return p.Log()
}

func nomadSays(output, want string) error {
	if !strings.Contains(output, want) {
		return errors.New(strconv.Quote(want) + " is not in: " + output)
	}
	return nil
}

// reloadNomadPool has the controller read its pool "general" again, with this spec.
func reloadNomadPool(t *testing.T, neap *testbed.Process, path string, spec ...string) {
	t.Helper()
	testbed.Must(t, os.WriteFile(path, []byte(nomadPool("general", spec...)), 0o600))
	testbed.Must(t, neap.Signal(syscall.SIGHUP))
}
