package launch_test

import (
	"testing"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

func TestOnlyAMachineThatNeapLaunchedAndNothingUsesIsAnOrphan(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Orphan: 7 * time.Minute, ListLag: time.Minute, Missing: time.Minute}})
	b.Machine("orphan")
	b.Launched("claimed")
	b.Machine("joined")
	b.Boot("joined")
	b.Cloud.AddInstance(cloud.Instance{ID: "no-token", State: cloud.Running, Pool: "a"})
	b.Cloud.AddInstance(cloud.Instance{ID: "no-pool", State: cloud.Running, Token: "token"})
	b.Cloud.AddInstance(cloud.Instance{ID: "member", State: cloud.Running, Pool: "a", Token: "token", Group: "unknown"})
	b.List()
	b.ExpectAfter(7*time.Minute, "the sweep", func() bool {
		b.List()
		return b.TryAll("cloud.Terminate") > 0
	})
	b.Expect("calls", b.Cloud.Calls(fake.OpTerminate), []fake.Call{{Op: fake.OpTerminate, Target: "orphan"}})
}

func TestAnOrphansTimeStartsOverOnAStaleView(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Machine("orphan")
	b.List()
	b.Pass(b.Turn.Timers.Orphan)
	b.SetStale(parttest.ErrNoAnswer)
	b.List()
	b.SetStale(nil)
	b.ExpectAfter(b.Turn.Timers.Orphan, "the sweep", func() bool {
		b.List()
		return b.Asked("cloud.Terminate") > 0
	})
	b.Successor()
	b.Expect("a deposed leader's sweep", b.Try("cloud.Terminate"), adapter.ErrDeposed)
}

func TestALabelAloneNeverMakesANodeNeaps(t *testing.T) {
	running := cloud.Instance{ID: "n1", State: cloud.Running}
	for name, test := range map[string]struct {
		instance cloud.Instance
		pool     string
		pinned   *model.Blocker
		adopted  bool
	}{
		"a running machine":         {instance: running, pool: "a", adopted: true},
		"no such machine":           {instance: cloud.Instance{ID: "another"}, pool: "a"},
		"a machine that stops":      {instance: cloud.Instance{ID: "n1", State: cloud.Stopping}, pool: "a"},
		"a group that no pool has":  {instance: cloud.Instance{ID: "n1", State: cloud.Running, Group: "unknown"}, pool: "a"},
		"another autoscaler's":      {instance: running, pool: "a", pinned: &model.Blocker{Reason: model.OwnedByAnotherAutoscaler}},
		"no such pool":              {instance: running, pool: "gone"},
		"Neap's, of a deleted pool": {instance: cloud.Instance{ID: "n1", State: cloud.Running, Pool: "gone", Token: "token"}, pool: "gone", adopted: true},
	} {
		t.Run(name, func(t *testing.T) {
			b := parttest.New(t, parttest.Options{})
			b.Cloud.AddInstance(test.instance)
			b.Boot("n1")
			b.Change("n1", func(n *model.Node) {
				n.Pool = test.pool
				n.Pinned = test.pinned
			})
			b.Pass(time.Hour)
			b.Strays.Step()
			b.TryAll("cloud.Instance")
			b.Expect("adopted", b.Claims.OfInstance("n1") != nil, test.adopted)
			b.Expect("calls to forget a ready node", b.Asked("cluster.Forget"), 0)
		})
	}
}

func TestADeadNodeIsForgottenOnceTheCloudMustKnowItsMachine(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Refresh: time.Second, Step: time.Second}})
	b.Boot("n1")
	b.Change("n1", func(n *model.Node) { n.State = model.Unready })
	b.ExpectAfter(b.Turn.Timers.Launch, "forgetting it", func() bool {
		b.Strays.Step()
		b.Run("cloud.Instance")
		return b.Asked("cluster.Forget") > 0
	})
}

func TestADeadNodeIsForgottenIfItNamesOnlyAGroupOfThePool(t *testing.T) {
	b := withGroup(t, pace.Timers{Refresh: time.Second, Step: time.Second})
	b.Boot("n1")
	b.Change("n1", func(n *model.Node) {
		n.State = model.Unready
		n.Pool = ""
		n.Labels = model.Labels{model.LabelGroup: "workers"}
	})
	b.ExpectAfter(b.Turn.Timers.Launch, "forgetting it", func() bool {
		b.Strays.Step()
		b.Run("cloud.Instance")
		return b.Asked("cluster.Forget") > 0
	})
}

func TestAMarkIsLiftedFromANodeWithNoClaim(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{ViewLag: 7 * time.Second, Step: time.Second}})
	b.Boot("n1")
	b.Change("n1", func(n *model.Node) { n.Mark = model.Closed })
	b.Strays.Step()
	b.Run("cluster.Mark")
	b.Expect("mark", b.Cluster.Node("n1").Mark, model.Open)
	b.ExpectAfter(7*time.Second, "a second write", func() bool {
		b.Strays.Step()
		return b.Asked("cluster.Mark") > 0
	})
}

func TestNoOrphanIsSweptWhileTheStoreCannotBeRead(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Machine("orphan")
	b.List()
	b.Pass(time.Hour)
	b.Claims.Save(func(*store.Claim) bool { return false })
	b.Fail("store.Claims")
	b.List()
	b.Expect("calls", b.Asked("cloud.Terminate"), 0)
}

func TestAMachineThatWasTerminatedGetsNoNewClaimFromAListThatTrails(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	b.Cloud.AddInstance(cloud.Instance{ID: "terminated", State: cloud.Running, Group: "workers"})
	b.Cloud.AddInstance(cloud.Instance{ID: "stopping", State: cloud.Stopping, Group: "workers"})
	b.Fleet.Terminated.Add("terminated")
	b.List()
	b.Expect("claims", len(b.Claims.All()), 0)
}
