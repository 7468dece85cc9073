//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/provider/local"
)

// What the release 5a7c58d stored in the middle of a drain, with its times and machines left open.
// The hash is that of a pool with the spec nomadGeneral. These are stored formats: never update them.
const (
	releasedNomadClaim = `{"metadata":{"name":"%s"},"spec":{"format":1,"pool":"general","instanceType":"small","zone":"zone-a",` +
		`"capacityType":"on-demand","price":0.02,"poolHash":"7177c2ce5c4b700c"},` +
		`"status":{"phase":"%s","since":"%s","providerID":"local://%[4]s","node":"general-%[4]s"%[5]s}}`
	releasedNomadRemoval = `,"removal":{"reason":"Underutilized","move":"k4khsukms2","evicting":true,"deadline":"%s"}`
	releasedNomadLedger  = `{"format":1,"term":%d,"removals":[{"pool":"general","reason":"Underutilized","at":"%[2]s","count":1}],` +
		`"moved":{"job/default/web":"%[2]s"}}`
	releasedNomadTime = "2006-01-02T15:04:05.000000Z"
)

func TestUpgradeNomadInTheMiddleOfADrain(t *testing.T) {
	t.Parallel()
	n := oldestNomad.start(t)
	web := slowNomadService("web", 2)
	agent := nomadSystemJob()
	leaving := n.launchAsReleased("leaving")
	n.waitClients(1)
	old := n.nodes()[0]
	n.register(web)
	n.register(agent)
	n.waitRunning(web, 2)
	staying := n.launchAsReleased("staying")
	n.waitClients(2)
	replicas := n.waitHealthy(web, 2)
	n.forbidOutage(web)
	n.moveFirstReplica(old.ID, replicas[0])

	start := time.Now().UTC()
	now := start.Format(releasedNomadTime)
	removal := fmt.Sprintf(releasedNomadRemoval, start.Add(15*time.Minute).Format(releasedNomadTime))
	n.putVariable("neap/default/claims/general-fa7knyxhhb", fmt.Sprintf(releasedNomadClaim, "general-fa7knyxhhb", "Draining", now, leaving, removal))
	n.putVariable("neap/default/claims/general-2pdc5367a6", fmt.Sprintf(releasedNomadClaim, "general-2pdc5367a6", "Ready", now, staying, ""))
	n.putVariable("neap/default/ledger", fmt.Sprintf(releasedNomadLedger, start.UnixMicro(), now))
	n.putVariable("neap/default/nodes/closed/"+old.ID, "")
	_, err := n.Nodes().UpdateDrainOpts(old.ID, &api.DrainOptions{DrainSpec: &api.DrainSpec{}, Meta: map[string]string{"drained_by": "neap"}}, nil)
	testbed.Must(t, err)

	neap := n.run(testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadShrinks)))
	n.waitGone(old)
	n.waitRunning(web, 2)
	testbed.Consistently(t, 3*time.Second, "the other client stays, and nothing is bought", func() error {
		client := n.nodes()[0]
		return errors.Join(testbed.Equal(n.fleet(), "[general/small]"), testbed.Equal(client.Name, "general-"+staying), n.untouched(client))
	})
	notes, _, err := n.Variables().PrefixList("neap/default/nodes/", nil)
	testbed.Must(t, errors.Join(err, testbed.Equal(len(notes), 0), testbed.Equal(n.onlyClaim().Path, "neap/default/claims/general-2pdc5367a6")))
	for _, word := range []string{"Drifted", "ScaleDownFailed", "ScaleUp"} {
		if strings.Contains(neap.Log(), word) {
			t.Errorf("the log has %s", word)
		}
	}
}

// moveFirstReplica takes the first step of the released drain. Nomad is not left to take it, as its drainer
// also stops the second replica if it looks again before the scheduler has stopped the first.
func (n *nomadServer) moveFirstReplica(client, allocation string) {
	n.t.Helper()
	_, err := n.Nodes().ToggleEligibility(client, false, nil)
	testbed.Must(n.t, err)
	_, err = n.Allocations().Stop(&api.Allocation{ID: allocation}, nil)
	testbed.Must(n.t, err)
	testbed.Eventually(n.t, "the first replica is stopped", func() error {
		stopped, _, err := n.Allocations().Info(allocation, nil)
		if err != nil {
			return err
		}
		return testbed.Equal(stopped.DesiredStatus, api.AllocDesiredStatusStop)
	})
}

// launchAsReleased starts a small client of the pool "general", and returns the name of its machine.
func (n *nomadServer) launchAsReleased(token string) string {
	n.t.Helper()
	provider, err := local.New(local.Config{Dir: n.dir, Program: n.release.program(), Server: n.rpc, MaxClients: 2, Catalog: []cloud.MachineType{{
		Name:        "small",
		Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1Gi")},
		Offerings:   []cloud.Offering{{Zone: "zone-a", CapacityType: cloud.OnDemand, Price: 0.02}},
	}}})
	testbed.Must(n.t, err)
	instances, err := provider.Launch(n.t.Context(), cloud.LaunchRequest{
		Token: token, Pool: cloud.Pool{Name: "general"}, Count: 1,
		Labels:  map[string]string{"neap.dev/pool": "general", "node.class": "general"},
		Choices: []cloud.Choice{{MachineType: "small", Zone: "zone-a", CapacityType: cloud.OnDemand}},
	})
	testbed.Must(n.t, err)
	return strings.TrimPrefix(instances[0].ID, "local://")
}
