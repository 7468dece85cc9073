//go:build e2e

package e2e

import (
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/e2e/testbed"
)

func TestNomadRolloutsBuyAtTheNewSize(t *testing.T) { onEachNomad(t, testNomadRolloutsBuyAtTheNewSize) }

func testNomadRolloutsBuyAtTheNewSize(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.run(testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadKeeps)))
	deploy := func(id string, canaries, memory int) *api.Job {
		job := nomadJob(id, 1, 100, memory)
		job.TaskGroups[0].Update = &api.UpdateStrategy{Canary: &canaries, AutoPromote: new(canaries > 0), MinHealthyTime: new(time.Second)}
		n.register(job)
		return job
	}
	deploy("canary", 1, 300)
	n.waitDeployment(deploy("rolling", 0, 300), api.DeploymentStatusSuccessful)
	n.waitDeployment(&api.Job{ID: new("canary")}, api.DeploymentStatusSuccessful)
	testbed.Must(t, testbed.Equal(n.fleet(), "[general/small]"))

	updated := []*api.Job{deploy("canary", 1, 3000), deploy("rolling", 0, 3000)}
	n.waitFleet("[general/large general/large general/small]")
	for _, job := range updated {
		n.waitDeployment(job, api.DeploymentStatusSuccessful)
	}
	testbed.Must(t, testbed.Equal(n.fleet(), "[general/large general/large general/small]"))
}

func TestNomadKeepsAnEmptyClientOnlyIfAsked(t *testing.T) {
	onEachNomad(t, testNomadKeepsAnEmptyClientOnlyIfAsked)
}

func testNomadKeepsAnEmptyClientOnlyIfAsked(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.run(testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, "disruption: {consolidateAfter: 5s, budgets: [{nodes: 100%}]}")))
	// It runs more often than a client has to be empty.
	housekeeping := nomadJob("housekeeping", 1, 100, 32)
	housekeeping.Type = new(api.JobTypeSysbatch)
	housekeeping.Periodic = &api.PeriodicConfig{Spec: new("*/3 * * * * * *")}
	housekeeping.TaskGroups[0].Update = nil
	housekeeping.TaskGroups[0].Tasks[0].Config = map[string]any{"command": "/bin/true"}
	n.register(housekeeping)
	web := nomadJob("web", 2, 100, 600)
	n.register(web)
	n.waitRunning(web, 2)

	kept := n.nodes()[0]
	setMeta := func(args ...string) {
		_, err := testbed.Output("", "env", append([]string{
			"NOMAD_ADDR=" + n.address, "NOMAD_TOKEN=" + n.root, release.program(), "node", "meta", "apply", "-node-id", kept.ID,
		}, args...)...)
		testbed.Must(t, err)
	}
	setMeta("neap.dev.do-not-disrupt=true")
	testbed.Eventually(t, "the servers have the meta", func() error {
		node, _, err := n.Nodes().Info(kept.ID, nil)
		testbed.Must(t, err)
		return testbed.Equal(node.Meta["neap.dev.do-not-disrupt"], "true")
	})
	n.register(nomadJob("web", 0, 100, 600))
	n.waitFleet("[general/small]")
	allocs, _, err := n.Nodes().Allocations(kept.ID, nil)
	testbed.Must(t, errors.Join(err, n.untouched(kept), testbed.Equal(len(allocs) > 2, true)))
	setMeta("-unset", "neap.dev.do-not-disrupt")
	n.waitGone(kept)
}

func TestNomadGrowsFromZeroForASecret(t *testing.T) {
	t.Parallel()
	n := newestNomad.start(t)
	n.run(testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadKeeps)))
	_, _, err := n.Variables().Create(&api.Variable{Path: "nomad/jobs/web", Items: api.VariableItems{"key": "value"}}, nil)
	testbed.Must(t, err)
	web := nomadJob("web", 1, 100, 32)
	web.TaskGroups[0].Tasks[0].Secrets = []*api.Secret{{Name: "s", Provider: "nomad", Path: "nomad/jobs/web"}}
	n.register(web)
	n.waitRunning(web, 1)
}
