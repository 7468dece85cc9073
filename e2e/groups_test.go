//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simcloud"
)

// The pool standing has two groups. The pool made has none, and may create them.
const (
	groupPools = `
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: standing}
spec:
  disruption: {consolidateAfter: 2s, budgets: [{nodes: "100%"}]}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: made}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [small]}
  groups: {autoProvision: {}}
  disruption: {consolidateAfter: 2s, budgets: [{nodes: "100%"}]}
`
	standingGroups = `
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: workers-a}
spec: {pool: standing, instanceTypes: [small], zones: [zone-a], max: 2}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: workers-b}
spec: {pool: standing, instanceTypes: [small], zones: [zone-b], max: 2}
`
)

// groupsCluster returns a cluster, and a way to start controllers on it. A new group takes an hour, unless hastened.
func groupsCluster(t *testing.T) (*testbed.Sim, func() *testbed.Process) {
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(groupPools)
	groups := testbed.File(t, "groups.yaml", standingGroups)
	return s, func() *testbed.Process { return s.Run("-f", groups, "--sim-group-delay=1h", "--timer=empty-group=2s") }
}

// wholeNodes returns a Deployment each of whose pods needs a small machine of the pool to itself.
func wholeNodes(name, pool string, replicas int32) *appsv1.Deployment {
	d := testbed.Deployment(name, replicas, "1500m", "1Gi")
	d.Spec.Template.Spec.NodeSelector = map[string]string{model.LabelPool: pool}
	return d
}

// waitTargets waits for the targets of the standing groups, followed by those of the created ones.
func waitTargets(t *testing.T, s *testbed.Sim, want string) {
	t.Helper()
	testbed.Eventually(t, "the groups have their targets", func() error {
		var targets []int
		for _, g := range s.Groups() {
			targets = append(targets, g.Target)
		}
		return testbed.Equal(fmt.Sprint(targets), want)
	})
}

func waitAwaitingGroup(t *testing.T, s *testbed.Sim, want int) {
	t.Helper()
	testbed.Eventually(t, "claims wait for the group", func() error {
		waiting := 0
		for _, c := range s.Claims() {
			if c.Status.Phase == v1alpha1.Requested && c.Status.AwaitsGroup {
				waiting++
			}
		}
		return testbed.Equal(waiting, want)
	})
}

// launchedSoFar counts the machines that the cloud has ever delivered to a controller.
func launchedSoFar(s *testbed.Sim) (n int) {
	for _, event := range s.Events("Launched") {
		n += int(max(1, event.Count))
	}
	return n
}

func TestGroupsSlowCreation(t *testing.T) {
	t.Parallel()
	slowCreation(t, false)
}

func TestGroupsSlowCreationWithTheControllerKilled(t *testing.T) {
	t.Parallel()
	slowCreation(t, true)
}

func slowCreation(t *testing.T, kill bool) {
	s, start := groupsCluster(t)
	controller := start()
	s.Create(wholeNodes("batch", "made", 2))
	waitAwaitingGroup(t, s, 2)
	waitTargets(t, s, "[0 0 0]")
	if kill {
		controller.Kill()
		start()
	}

	// While the group is upcoming more pods arrive for it, and the standing groups scale from zero.
	s.Scale("batch", 3)
	s.Create(wholeNodes("web", "standing", 2))
	s.WaitReady("web", 2)
	waitAwaitingGroup(t, s, 3)
	waitTargets(t, s, "[1 1 0]")

	s.Do((*simcloud.Cloud).Hasten)
	s.WaitReady("batch", 3)
	s.WaitSettled()
	waitTargets(t, s, "[1 1 3]")

	s.Scale("batch", 0)
	s.Scale("web", 0)
	s.WaitNodes(0)
	waitTargets(t, s, "[0 0]")
	s.WaitSettled()
	testbed.Eventually(t, "exactly the needed machines were bought", func() error { return testbed.Equal(launchedSoFar(s), 5) })
}

func TestGroupsGangThatCannotBeMetLeavesNoMachine(t *testing.T) {
	t.Parallel()
	s, start := groupsCluster(t)
	// The gang needs both groups. One delivers, and must be rolled back when the other does not.
	s.Do(func(c *simcloud.Cloud) { c.Withhold(simcloud.Shortage{Choice: cloud.Choice{Zone: "zone-b"}}) })
	job := wholeNodes("job", "standing", 4)
	job.Spec.Template.Labels[model.LabelGang] = "job"
	s.Create(job)
	testbed.Eventually(t, "the whole gang waits", func() error { return testbed.Equal(len(s.Pods("job")), 4) })
	controller := start()

	testbed.Eventually(t, "one group has grown", func() error { return testbed.Equal(logHas(controller, "grew a group"), true) })
	testbed.Eventually(t, "the gang is given up", func() error { return testbed.Equal(logHas(controller, "cannot have all its machines"), true) })
	waitTargets(t, s, "[0 0]")
	s.WaitSettled()
	testbed.Must(t, testbed.Equal(len(s.Instances()), 0))
	testbed.Must(t, testbed.Equal(s.ReadyPods("job"), 0))
}

func logHas(p *testbed.Process, text string) bool { return strings.Contains(p.Log(), text) }
