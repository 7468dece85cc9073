package fleet_test

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

func TestOnlyWhatHasChangedIsShownAnew(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Ready("n1")
	c := b.Ready("n2")
	before := b.Fleet.Nodes()
	b.Removals.BeginAlone(c, model.Empty)
	after := b.Fleet.Nodes()
	b.Expect("the same copy of the other node", after[0] == before[0], true)
	b.Expect("the node before and after", []model.NodeState{before[1].State, after[1].State}, []model.NodeState{model.Ready, model.Closing})
}

func TestANodeThatWasBoughtForADaemonSaysSo(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1")
	b.Expect("an ordinary node made room", b.Fleet.Show(c).MadeRoom, false)
	c.Spec.Reason = string(model.DaemonWithoutRoom)
	b.Fleet.Reshow(c)
	b.Expect("a replacement made room", b.Fleet.Show(c).MadeRoom, true)
}

func TestAMachineCountsAsComingUntilItIsOverdue(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Launched("n1")
	b.Expect("its CPUs", b.Fleet.Nodes()[0].Allocatable[model.CPU], int64(4000))
	b.ExpectAfter(b.Turn.Timers.Join, "its counting no more", func() bool {
		b.Fleet.Reshow(c)
		return b.Fleet.Nodes()[0].State != model.Upcoming
	})
}

func TestAStartingNodeIsShownAsItWillBe(t *testing.T) {
	b := parttest.New(t, parttest.Options{Pool: "{startupTaints: [{key: cni, effect: NoSchedule}]}"})
	c := b.Launched("n1")
	b.Boot("n1")
	b.Change("n1", func(n *model.Node) { n.Taints = []model.Taint{{Key: "cni", Effect: model.NoSchedule}} })
	b.Expect("what it lacks", b.Fleet.Startup.Lacks(c), "it still has the taint cni")
	b.Expect("nodes", len(b.Fleet.Nodes()), 1)
	b.Expect("taints shown", len(b.Fleet.Show(c).Taints), 0)
	b.Expect("taints in the view", len(c.Node.Taints), 1)
}

func TestANodeWaitsOnlyForTheDevicesThatItMayHaveBeenBoughtFor(t *testing.T) {
	const podENI = "vpc.amazonaws.com/pod-eni"
	for name, c := range map[string]struct {
		requests     model.Resource
		reason, want string
	}{
		"a plain pod":                 {requests: model.CPU},
		"a pod with a GPU":            {requests: model.GPU, want: "it does not advertise nvidia.com/gpu"},
		"a pod with a security group": {requests: podENI, want: "it does not advertise " + podENI},
		"no pod that is known":        {want: "it does not advertise nvidia.com/gpu"},
		"a move, and a plain pod":     {requests: model.CPU, reason: string(model.Drifted), want: "it does not advertise nvidia.com/gpu"},
	} {
		b := parttest.New(t, parttest.Options{Provider: func(p *fake.Provider) cloud.Provider {
			types := fake.Default()
			types[1].Allocatable["nvidia.com/gpu"] = resource.MustParse("1")
			types[1].Allocatable[podENI] = resource.MustParse("9")
			p.SetCatalog(types)
			return p
		}})
		claim := b.Launched("n1")
		claim.Spec.Reason = c.reason
		if c.requests != "" {
			pod := parttest.Pod("web", 1)
			pod.Shape.Requests[c.requests] = 1
			b.SetPending(pod)
			b.Demand.Assign(pod.Name, claim)
		}
		b.Boot("n1")
		b.Fleet.Show(claim)
		b.Expect(name, b.Fleet.Startup.Lacks(claim), c.want)
		b.Change("n1", func(n *model.Node) { n.Allocatable = model.Resources{model.GPU: 1} })
		b.Expect(name+" is done once there is a GPU", b.Fleet.Startup.Done(claim), c.requests != podENI)
	}
}

func TestAMachineWithTwoNodesHasTheReadyOne(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1")
	again := *c.Node
	again.Name = "n1-again"
	b.Cluster.Put(&again)
	b.Change("n1", func(n *model.Node) { n.State = model.Unready })
	b.Change("n1", func(n *model.Node) { n.Cordoned = true })
	b.Expect("its node", c.Node.Name, "n1-again")

	b.Cluster.Remove("n1-again")
	b.Observe()
	b.Expect("unclaimed nodes", len(slices.Collect(b.Fleet.Unclaimed())), 0)
	b.Expect("the node that is left", c.Node.Name, "n1")
}

func TestANodeWithNoClaimIsNeverOfferedForRemoval(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Boot("n1")
	b.Expect("pinned", b.Fleet.Nodes()[0].Pinned != nil, true)
	b.Change("n1", func(n *model.Node) { n.Pinned = &model.Blocker{Reason: model.OwnedByAnotherAutoscaler} })
	b.Expect("the pool of another autoscaler's node", b.Fleet.Nodes()[0].Pool, "")
}

func TestATombstoneLastsForAsLongAsTheMachineMayShow(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Terminate: 7 * time.Minute}})
	b.Fleet.Terminated.Add("n1")
	b.ExpectAfter(7*time.Minute, "its end", func() bool {
		b.Fleet.Terminated.ForgetOld()
		return !b.Fleet.Terminated.Has("n1")
	})
}

func TestAMachineThatIsGoneTakesNothingOfItsPoolsLimits(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1")
	b.Removals.Terminate(c, model.Empty)
	b.Expect("its pool while it runs", b.Fleet.Show(c).Pool, "a")
	c.Machine.Gone = true
	b.Fleet.Reshow(c)
	b.Expect("its pool once it is gone", b.Fleet.Show(c).Pool, "")
}

func TestAMemberOfAGroupThatListsHideKeepsThePriceAtWhichItWasBought(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1")
	c.Spec.Group = "hidden"
	c.Spec.Price = 9
	b.Fleet.Reshow(c)
	b.Expect("its price", b.Fleet.Show(c).Price, 9.0)
}
