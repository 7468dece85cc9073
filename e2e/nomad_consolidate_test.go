//go:build e2e

package e2e

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/e2e/testbed"
)

func TestNomadHalfEmptiedFleetIsReplaced(t *testing.T) {
	onEachNomad(t, testNomadHalfEmptiedFleetIsReplaced)
}

func testNomadHalfEmptiedFleetIsReplaced(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.run(testbed.File(t, "pools.yaml", nomadPool("general", "nomad: {class: general}", "disruption: {consolidateAfter: 1s}")))
	big := nomadJob("big", 2, 100, 2200)
	web := nomadJob("web", 6, 100, 500)
	web.TaskGroups[0].Migrate = &api.MigrateStrategy{MinHealthyTime: new(time.Second)}
	n.register(big)
	n.waitRunning(big, 2)
	n.register(web)
	n.waitRunning(web, 6)
	testbed.Must(t, testbed.Equal(n.fleet(), "[general/large general/large]"))

	// One large client would hold what is left for 0.09 an hour, and three small ones do for 0.06.
	_, _, err := n.Jobs().Deregister(*big.ID, false, nil)
	testbed.Must(t, err)
	const cheaper = "[general/small general/small general/small]"
	n.waitFleet(cheaper)
	n.waitRunning(web, 6)
	testbed.Consistently(t, 3*time.Second, "the fleet is at rest", func() error { return testbed.Equal(n.fleet(), cheaper) })

	allocs, _, err := n.Jobs().Allocations(*web.ID, true, nil)
	testbed.Must(t, err)
	if stopped := len(allocs) - 6; stopped > 2*6 {
		t.Errorf("%d allocations were stopped, which is beyond the ration of six replicas", stopped)
	}
}

func TestNomadBatchMovesOnlyIfThePoolAgrees(t *testing.T) {
	onEachNomad(t, testNomadBatchMovesOnlyIfThePoolAgrees)
}

func testNomadBatchMovesOnlyIfThePoolAgrees(t *testing.T, release nomadRelease) {
	n := release.start(t)
	pool := func(protect string) string {
		return nomadPool("general", "nomad: {class: general}", "disruption: {consolidateAfter: 1s"+protect+"}")
	}
	pools := testbed.File(t, "pools.yaml", pool(""))
	neap := n.run(pools)
	big := nomadJob("big", 1, 100, 2200)
	report := nomadJob("report", 1, 100, 300)
	report.Type = new(api.JobTypeBatch)
	report.TaskGroups[0].Update = nil
	n.register(big)
	n.waitRunning(big, 1)
	n.register(report)
	n.waitRunning(report, 1)
	first := n.running(report)[0].ID

	_, _, err := n.Jobs().Deregister(*big.ID, false, nil)
	testbed.Must(t, err)
	testbed.Consistently(t, 6*time.Second, "the batch job runs on", func() error {
		running := n.running(report)
		return errors.Join(testbed.Equal(n.fleet(), "[general/large]"), testbed.Equal(len(running) == 1 && running[0].ID == first, true))
	})

	testbed.Must(t, os.WriteFile(pools, []byte(pool(", protect: {jobs: false}")), 0o600))
	testbed.Must(t, neap.Signal(syscall.SIGHUP))
	n.waitFleet("[general/small]")
	n.waitRunning(report, 1)
}
