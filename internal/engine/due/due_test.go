package due_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

func dueFor(b *parttest.Bed, node string) model.Reason {
	b.Finder.Step()
	return b.Fleet.Member(node).Due()
}

func TestAChangeOfPoolDriftsOnlyTheNodesThatItSetsUp(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Ready("single")
	b.Ready("member").Spec.Group = "workers"
	b.Launched("starting")
	b.Boot("starting")
	b.Boot("unclaimed")
	b.Cluster.SetPools(t, "{labels: {team: new}}")
	b.List()
	for node, want := range map[string]model.Reason{"single": model.Drifted, "member": "", "starting": "", "unclaimed": ""} {
		b.Expect(node, dueFor(b, node), want)
	}
}

func TestNothingIsReplacedOnAFailedQuestionAboutDrift(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Ready("n1")
	b.Cloud.SetDrift("n1", "a new image")
	b.Finder.Step()
	b.Fail("cloud.Drift")
	b.Pass(b.Turn.Timers.Retry)
	b.Expect("after a failure", dueFor(b, "n1"), model.Reason(""))
	b.Run("cloud.Drift")
	b.Expect("after an answer", dueFor(b, "n1"), model.Drifted)
}

func TestAGraceOutlivesItsLeaderUntilTheNextMustHaveHeardOfTheDrift(t *testing.T) {
	b := parttest.New(t, parttest.Options{Pool: "{disruption: {terminationGracePeriod: 1h}}"})
	b.Ready("n1")
	b.Cloud.SetDrift("n1", "a new image")
	b.Finder.Step()
	b.Run("cloud.Drift")
	b.Finder.Step()
	b.StoreClaims()

	b = b.Successor()
	b.ExpectAfter(2*b.Turn.Timers.Catalog, "the end of the grace", func() bool {
		b.Finder.Step()
		return b.Claims.OfInstance("n1").Status.DueSince.IsZero()
	})
}

func TestNoMoreThanAFifthOfAPoolIsRepaired(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Cloud.SetRepairPolicies(cloud.RepairPolicy{Condition: "Ready", Status: "False", Toleration: time.Minute})
	for i := range 5 {
		b.Ready(fmt.Sprint("n", i))
	}
	sicken := func(n *model.Node) {
		n.Conditions = []model.Condition{{Type: "Ready", Status: "False", Since: b.Turn.Now}}
	}
	b.Change("n0", sicken)
	b.ExpectAfter(time.Minute, "the repair", func() bool { return dueFor(b, "n0") == model.Unhealthy })
	b.Change("n1", sicken)
	b.Expect("with two sick", dueFor(b, "n0"), model.Reason(""))
	b.Expect("halt", b.Finder.Halts()[0].Cause.Reason, model.ClusterUnhealthy)
}

func TestADeletedPoolLosesNoNodeWhileItMayComeBack(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Missing: 7 * time.Minute}})
	b.Ready("n1")
	b.Cluster.SetPools(t)
	b.List()
	b.ExpectAfter(7*time.Minute, "the end of the halt", func() bool {
		b.Expect("due", dueFor(b, "n1"), model.Reason(""))
		return len(b.Finder.Halts()) == 0
	})
}

func TestAPoolCanSwitchRepairOff(t *testing.T) {
	b := parttest.New(t, parttest.Options{Pool: "{disruption: {repair: false}}"})
	b.Cloud.SetRepairPolicies(cloud.RepairPolicy{Condition: "Ready", Status: "False", Toleration: time.Minute})
	b.Ready("n1")
	b.Change("n1", func(n *model.Node) {
		n.Conditions = []model.Condition{{Type: "Ready", Status: "False", Since: b.Turn.Now}}
	})
	b.Pass(time.Hour)
	b.Expect("with repair off", dueFor(b, "n1"), model.Reason(""))
	b.Cluster.SetPools(t, "{}")
	b.List()
	b.Expect("with it on", dueFor(b, "n1"), model.Unhealthy)
}

func TestAnAdoptedMachineDriftsIfItsProviderGivesItARevision(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	for name, revision := range map[string]string{"known": "image-1", "unknown": ""} {
		c := b.Ready(name)
		c.Spec.Found = true
		c.Machine.Instance.Token = ""
		c.Machine.Instance.Revision = revision
		b.Cloud.SetDrift(name, "a new image")
	}
	b.Finder.Step()
	b.Run("cloud.Drift")
	b.Expect("with a revision", dueFor(b, "known"), model.Drifted)
	b.Expect("without", dueFor(b, "unknown"), model.Reason(""))
}
