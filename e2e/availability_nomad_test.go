//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/e2e/testbed"
)

const nomadDrifted = "nomad: {class: general, purge: true, meta: {image: new}}"

// nomadPair is a healthy service of two, on a client each, which must never be without a healthy allocation.
type nomadPair struct {
	*nomadServer
	web        *api.Job
	controller *testbed.Process
	pools      string
}

func startNomadPair(t *testing.T, release nomadRelease, maxParallel *int) nomadPair {
	p := nomadPair{
		nomadServer: release.start(t),
		web:         slowNomadService("web", 2).Constrain(api.NewConstraint("", api.ConstraintDistinctHosts, "")),
		pools:       testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadShrinks)),
	}
	p.controller = p.run(p.pools)
	p.web.TaskGroups[0].Migrate.MaxParallel = maxParallel
	p.register(p.web)
	p.waitHealthy(p.web, 2)
	p.forbidOutage(p.web)
	return p
}

// drift changes the pool, and waits until all its clients have been replaced.
func (p nomadPair) drift() {
	old := p.nodes()
	reloadNomadPool(p.t, p.controller, p.pools, nomadDrifted, nomadShrinks)
	p.waitGone(old...)
	p.waitRunning(p.web, 2)
}

func TestAvailabilityNomadConsolidationAndDrift(t *testing.T) {
	onEachNomad(t, testAvailabilityNomadConsolidationAndDrift)
}

func testAvailabilityNomadConsolidationAndDrift(t *testing.T, release nomadRelease) {
	p := startNomadPair(t, release, nil)
	p.web.Constraints = nil
	p.register(p.web)
	p.waitFleet("[general/small]")
	// The drift comes while the first successor is still starting, and finds both replicas on one client.
	p.drift()
}

// Nomad's own drain would stop both replicas of this service at once.
func TestAvailabilityNomadUnpacedService(t *testing.T) {
	onEachNomad(t, testAvailabilityNomadUnpacedService)
}

func testAvailabilityNomadUnpacedService(t *testing.T, release nomadRelease) {
	startNomadPair(t, release, new(2)).drift()
}

// Nomad's own drain would stop the last healthy replica as soon as the first successor is found unhealthy.
func TestAvailabilityNomadUnhealthySuccessor(t *testing.T) {
	onEachNomad(t, testAvailabilityNomadUnhealthySuccessor)
}

func testAvailabilityNomadUnhealthySuccessor(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.run(testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadShrinks)))
	const healthyDeadline = 24 * time.Second
	web := slowNomadService("web", 2)
	group := web.TaskGroups[0]
	group.Migrate.HealthyDeadline = new(healthyDeadline)
	group.RestartPolicy = &api.RestartPolicy{Attempts: new(100), Delay: new(time.Second), Interval: new(time.Hour)}
	group.Tasks[0].Config = map[string]any{"command": "/bin/sh", "args": []string{"-c", "[ ${node.class} = general ] && exec /bin/sleep 600; /bin/sleep 5; exit 1"}}
	n.register(web)
	n.waitHealthy(web, 2)
	n.forbidOutage(web)

	n.addSpare()
	survivor := n.waitHealthy(web, 1)
	testbed.Consistently(t, healthyDeadline+5*time.Second, "the other replica is left alone", func() error {
		ids, err := n.healthy(web)
		return errors.Join(err, testbed.Equal(fmt.Sprint(ids), fmt.Sprint(survivor)))
	})
}

// On a client with several jobs, Nomad's own drain stops both replicas of most of them. Disks that
// move side by side with other work could lose their room.
func TestAvailabilityNomadSeveralJobsOnAClient(t *testing.T) {
	onEachNomad(t, testAvailabilityNomadSeveralJobsOnAClient)
}

func testAvailabilityNomadSeveralJobsOnAClient(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.run(testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadShrinks)))
	var jobs []*api.Job
	for _, id := range []string{"db", "web", "api", "mail", "shop"} {
		job := nomadJob(id, 2, 20, 32)
		job.TaskGroups[0].Migrate = &api.MigrateStrategy{MinHealthyTime: new(5 * time.Second)}
		job.TaskGroups[0].EphemeralDisk = &api.EphemeralDisk{SizeMB: new(150), Sticky: new(id == "db"), Migrate: new(id == "db")}
		n.register(job)
		jobs = append(jobs, job)
	}
	for _, job := range jobs {
		n.waitHealthy(job, 2)
		n.forbidOutage(job)
	}
	db := jobs[0]
	for _, a := range n.running(db) {
		testbed.Must(t, os.WriteFile(n.dataFile(a), []byte("rows"), 0o644))
	}
	old := n.nodes()
	n.addSpare()
	n.waitGone(old...)
	n.waitRunning(db, 2)
	for _, a := range n.running(db) {
		data, err := os.ReadFile(n.dataFile(a))
		testbed.Must(t, errors.Join(err, testbed.Equal(string(data), "rows")))
	}
}

func TestAvailabilityNomadStickyDisk(t *testing.T) { onEachNomad(t, testAvailabilityNomadStickyDisk) }

func testAvailabilityNomadStickyDisk(t *testing.T, release nomadRelease) {
	t.Run("moved by a drain", func(t *testing.T) { checkNomadStickyDisk(t, release, true) })
	t.Run("moved by an update", func(t *testing.T) { checkNomadStickyDisk(t, release, false) })
}

// checkNomadStickyDisk makes the copy slow on any machine by freezing the client that is to fetch it.
func checkNomadStickyDisk(t *testing.T, release nomadRelease, drained bool) {
	t.Parallel()
	n := release.start(t)
	pools := testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadKeeps))
	neap := n.run(pools)
	db := slowNomadService("db", 1)
	db.TaskGroups[0].EphemeralDisk = &api.EphemeralDisk{Sticky: new(true), Migrate: new(true)}
	agent := nomadSystemJob().Constrain(api.NewConstraint("${node.class}", "=", "general"))
	n.register(agent)
	n.register(db)
	n.waitRunning(db, 1)
	n.waitRunning(agent, 1)
	source := n.nodes()[0]
	first := n.running(db)[0]
	data := make([]byte, 32<<20)
	rand.Read(data)
	testbed.Must(t, os.WriteFile(n.dataFile(first), data, 0o644))

	thaw := n.freeze(n.addSpare())
	if !drained {
		n.register(db.Constrain(api.NewConstraint("${node.class}", "=", "spare")))
		n.waitRunning(db, 0)
	}
	reloadNomadPool(t, neap, pools, nomadGeneral, nomadShrinks)
	n.waitRunning(db, 0)
	time.Sleep(8 * time.Second) // Several times as long as it takes to remove an empty client.
	if fleet, agents := n.fleet(), len(n.running(agent)); fleet != "[general/small spare/local-2]" || agents != 1 {
		t.Errorf("before the disk has been fetched the fleet is %s, and %d system allocations run", fleet, agents)
	}
	thaw()

	n.waitRunning(db, 1)
	arrived, err := os.ReadFile(n.dataFile(n.running(db)[0]))
	if !bytes.Equal(arrived, data) {
		t.Fatalf("%d of %d bytes have arrived: %v", len(arrived), len(data), err)
	}
	n.waitGone(source)
	stopped, _, err := n.Jobs().Allocations(*agent.ID, false, nil)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal(stopped[0].ClientStatus, api.AllocClientStatusComplete))
}

// dataFile names a file on an allocation's ephemeral disk.
func (n *nomadServer) dataFile(a *api.AllocationListStub) string {
	n.t.Helper()
	folders, err := filepath.Glob(filepath.Join(n.dir, "*", "*", "alloc", a.ID, "alloc", "data"))
	testbed.Must(n.t, errors.Join(err, testbed.Equal(len(folders), 1)))
	return filepath.Join(folders[0], "table")
}

func TestAvailabilityNomadFailedRollout(t *testing.T) {
	onEachNomad(t, testAvailabilityNomadFailedRollout)
}

func testAvailabilityNomadFailedRollout(t *testing.T, release nomadRelease) {
	n := release.start(t)
	pools := testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadShrinks))
	n.run(pools)
	web := slowNomadService("web", 3)
	group := web.TaskGroups[0]
	// With no progress deadline, the first unhealthy allocation fails the deployment.
	group.Update = &api.UpdateStrategy{MaxParallel: new(1), MinHealthyTime: new(nomadStartTime), ProgressDeadline: new(time.Duration(0))}
	group.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	n.register(web)
	n.waitHealthy(web, 3)
	n.waitDeployment(web, api.DeploymentStatusSuccessful)
	client := n.nodes()[0]

	group.Tasks[0].Config["command"] = "/bin/false"
	n.register(web)
	n.waitDeployment(web, api.DeploymentStatusFailed)
	survivors := n.waitHealthy(web, 2)
	// With room elsewhere for nothing, the client is not worth its price.
	n.addSpare()
	testbed.Consistently(t, 8*time.Second, "the healthy allocations are left alone", func() error {
		ids, err := n.healthy(web)
		return errors.Join(err, n.untouched(client), testbed.Equal(fmt.Sprint(ids), fmt.Sprint(survivors)))
	})
	why := n.command("why", "node/"+client.Name, "-f", pools, "--catalog", testbed.File(t, "catalog.csv", nomadCatalog))
	testbed.Must(t, nomadSays(why, "RolloutInProgress"))

	_, _, err := n.Jobs().Revert(*web.ID, 0, nil, nil, "", "")
	testbed.Must(t, err)
	testbed.Eventually(t, "the client is removed once the job is whole again", func() error {
		return testbed.Equal(n.untouched(client) != nil, true)
	})
	deployment, _, err := n.Jobs().LatestDeployment(*web.ID, nil)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal(deployment.Status, api.DeploymentStatusSuccessful))
}

func (n *nomadServer) waitDeployment(job *api.Job, status string) {
	n.t.Helper()
	testbed.Eventually(n.t, "the deployment is "+status, func() error {
		deployment, _, err := n.Jobs().LatestDeployment(*job.ID, nil)
		if deployment == nil {
			return errors.Join(err, errors.New("there is none"))
		}
		return testbed.Equal(deployment.Status, status)
	})
}

func TestAvailabilityNomadRetire(t *testing.T) { onEachNomad(t, testAvailabilityNomadRetire) }

func testAvailabilityNomadRetire(t *testing.T, release nomadRelease) {
	n := release.start(t)
	// The engine's own listing of claims comes too late to find the deleted one.
	neap := n.run(testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadKeeps)), "--timer=catalog=1h")
	web := slowNomadService("web", 2)
	n.register(web)
	n.waitRunning(web, 2)
	old := n.nodes()[0]
	subject := "node/" + old.Name

	testbed.Must(t, nomadSays(n.command("retire", subject, "--cancel"), "was not to be retired"))
	n.waitHealthy(web, 2)
	n.forbidOutage(web)
	path := n.onlyClaim().Path
	_, err := n.Variables().Delete(path, nil)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Poll(t.Context(), 20*time.Second, "the deleted claim is back", func() error {
		_, _, err := n.Variables().Read(path, nil)
		return errors.Join(err, nomadSays(neap.Log(), "neap retire "+subject))
	}))

	testbed.Must(t, nomadSays(n.command("retire", subject), subject+": to be retired"))
	n.waitHealthy(web, 1)
	testbed.Must(t, testbed.Equal(n.fleet(), "[general/small general/small]"))
	testbed.Must(t, nomadSays(n.command("retire", subject, "--cancel"), "no longer to be retired"))
	testbed.Eventually(t, "the client is open again", func() error {
		node, _, err := n.Nodes().Info(old.ID, nil)
		testbed.Must(t, err)
		return testbed.Equal(node.SchedulingEligibility, api.NodeSchedulingEligible)
	})

	apply := testbed.Run(t, []string{"NOMAD_TOKEN=" + n.token, "NOMAD_ADDR=" + n.address},
		release.program(), "node", "meta", "apply", "-node-id", old.ID, "neap.dev.retire=true")
	testbed.Must(t, apply.Wait(time.Minute))
	n.waitGone(old)
	n.waitRunning(web, 2)
}

func (n *nomadServer) onlyClaim() *api.Variable {
	n.t.Helper()
	claims, _, err := n.Variables().PrefixList("neap/default/claims/", nil)
	testbed.Must(n.t, errors.Join(err, testbed.Equal(len(claims), 1)))
	claim, _, err := n.Variables().Read(claims[0].Path, nil)
	testbed.Must(n.t, err)
	return claim
}

func TestAvailabilityNomadDisconnect(t *testing.T) { onEachNomad(t, testAvailabilityNomadDisconnect) }

func testAvailabilityNomadDisconnect(t *testing.T, release nomadRelease) {
	n := release.start(t, `server { heartbeat_grace = "8s" }`)
	pools := testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadKeeps))
	neap := n.run(pools)
	edge := nomadJob("edge", 1, 100, 32)
	if release == oldestNomad {
		edge.TaskGroups[0].MaxClientDisconnect = new(20 * time.Second) //nolint:staticcheck // That release has no disconnect block.
	} else {
		edge.TaskGroups[0].Disconnect = &api.DisconnectStrategy{LostAfter: new(20 * time.Second)}
	}
	n.register(edge)
	n.waitRunning(edge, 1)
	client := n.nodes()[0]
	n.freeze(client)
	testbed.Eventually(t, "the client is disconnected", func() error {
		node, _, err := n.Nodes().Info(client.ID, nil)
		testbed.Must(t, err)
		return testbed.Equal(node.Status, api.NodeStatusDisconnected)
	})
	cutOff := time.Now()

	testbed.Must(t, nomadSays(n.command("retire", "node/"+client.Name), "lost_after"))
	// A new controller sees the request at once, where this one would at its next listing.
	testbed.Must(t, neap.Stop())
	n.run(pools)
	testbed.Consistently(t, 18*time.Second-time.Since(cutOff), "the client is waited for", func() error { return n.untouched(client) })
	n.waitGone(client)
}

func TestAvailabilityNomadInterruptionIn30Seconds(t *testing.T) {
	onEachNomad(t, testAvailabilityNomadInterruptionIn30Seconds)
}

func testAvailabilityNomadInterruptionIn30Seconds(t *testing.T, release nomadRelease) {
	i := interruptNomadClient(t, release, 30*time.Second)
	testbed.Must(t, testbed.Poll(t.Context(), time.Until(i.deadline), "everything has stopped in good order", func() error {
		return testbed.Equal(i.left(), "[]")
	}))
	t.Logf("%.1fs of the notice are left", time.Until(i.deadline).Seconds())
	i.waitGone(i.client)
}

func TestAvailabilityNomadInterruptionInTwoMinutes(t *testing.T) {
	onEachNomad(t, testAvailabilityNomadInterruptionInTwoMinutes)
}

func testAvailabilityNomadInterruptionInTwoMinutes(t *testing.T, release nomadRelease) {
	i := interruptNomadClient(t, release, 2*time.Minute)
	// At 90 seconds everything would be forced out.
	testbed.Must(t, testbed.Poll(t.Context(), time.Minute, "what is not protected has left, and the rest runs on", func() error {
		return testbed.Equal(i.left(), "[agent batch protected]")
	}))
}

// nomadInterruption is a client with work of every kind, whose machine the cloud takes at the deadline.
type nomadInterruption struct {
	*nomadServer
	client   *api.NodeListStub
	deadline time.Time
}

// interruptNomadClient puts the notice in the client's claim, as the local cloud sends none.
func interruptNomadClient(t *testing.T, release nomadRelease, notice time.Duration) nomadInterruption {
	n := release.start(t)
	pools := testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadKeeps))
	neap := n.run(pools)
	protected := nomadJob("protected", 1, 100, 32)
	protected.Meta = map[string]string{"neap.dev/do-not-disrupt": "true"}
	batch := nomadJob("batch", 1, 100, 32)
	batch.Type = new(api.JobTypeBatch)
	batch.TaskGroups[0].Update = nil
	for _, job := range []*api.Job{protected, batch, nomadSystemJob(), nomadJob("web", 1, 100, 32)} {
		n.register(job)
		n.waitRunning(job, 1)
	}
	i := nomadInterruption{nomadServer: n, client: n.nodes()[0]}
	testbed.Must(t, errors.Join(testbed.Equal(i.left(), "[agent batch protected web]"), neap.Stop()))

	stored := n.onlyClaim()
	var claim v1alpha1.NodeClaim
	testbed.Must(t, json.Unmarshal([]byte(stored.Items["data"]), &claim))
	i.deadline = time.Now().Add(notice)
	claim.Status.Notice = &v1alpha1.Notice{Kind: string(cloud.Interruption), Deadline: metav1.NewMicroTime(i.deadline)}
	data, err := json.Marshal(claim)
	testbed.Must(t, err)
	n.putVariable(stored.Path, string(data))
	n.run(pools)
	return i
}

// left lists the jobs whose allocations on the client have not come to an orderly end.
func (i nomadInterruption) left() string {
	allocs, _, err := i.Allocations().List(nil)
	testbed.Must(i.t, err)
	var jobs []string
	for _, a := range allocs {
		if a.NodeID == i.client.ID && a.ClientStatus != api.AllocClientStatusComplete {
			jobs = append(jobs, a.JobID)
		}
	}
	slices.Sort(jobs)
	return fmt.Sprint(jobs)
}

// putVariable stores a document as Neap does or, given none, a note.
func (n *nomadServer) putVariable(path, data string) {
	n.t.Helper()
	items := api.VariableItems{"format": "1"}
	if data != "" {
		items["data"] = data
	}
	_, _, err := n.Variables().Create(&api.Variable{Path: path, Items: items}, nil)
	testbed.Must(n.t, err)
}
