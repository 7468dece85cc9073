package demand_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

func nominated(b *parttest.Bed) *model.Pod { return b.Demand.NominateWaiting(b.Cluster.Pending)[0] }

func TestAStaleViewTakesNoPodOut(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	pod := parttest.Pod("web", 1)
	b.SetPending(pod)
	b.SetStale(parttest.ErrNoAnswer)
	b.SetPending()
	b.Expect("waits in a stale view", b.Demand.Waits(pod.Name), true)
	b.SetStale(nil)
	b.Expect("waits", b.Demand.Waits(pod.Name), false)
}

func TestAPodStaysPlannedForItsMachineUnderTheNextLeader(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	pod := parttest.Pod("web", 1)
	b.SetPending(pod)
	c := b.Launched("n1")
	b.Demand.Assign(pod.Name, c)
	c.Touch()
	b.StoreClaims()

	b = b.Successor()
	b.Expect("nominated", nominated(b).Nominated, c.Name)
	b.Expect("the view's own pod", pod.Nominated, "")

	namesake := *pod
	namesake.UID = "another"
	b.SetPending(&namesake)
	b.Expect("a namesake", nominated(b).Nominated, "")
}

func TestBuyingPausesAfterThreeNodesThatHadRoomAndDidNotTakeThePod(t *testing.T) {
	expendable := parttest.Pod("scavenger", 4)
	expendable.Shape.Priority = -100
	for _, other := range []*model.Pod{nil, parttest.Pod("other", 4), expendable} {
		crowded := other != nil && other != expendable
		b := parttest.New(t, parttest.Options{})
		pod := parttest.Pod("web", 1)
		b.SetPending(pod)
		for _, name := range []string{"n1", "n2", "n3"} {
			b.Expect("refused before "+name, nominated(b).Refused != nil, false)
			c := b.Launched(name)
			b.Demand.Assign(pod.Name, c)
			b.Boot(name)
			if other != nil {
				b.Change(name, func(n *model.Node) { n.Pods = []*model.Pod{other} })
			}
			c.ReadyAt = b.Turn.Now
			c.Enter(v1alpha1.Ready)
		}
		b.Expect("put off while the scheduler may yet place it", nominated(b).NotBefore.After(b.Turn.Now), !crowded)
		b.Pass(b.Turn.Timers.Settle)
		b.Expect("refused", nominated(b).Refused != nil, !crowded)
		b.Pass(b.Turn.Timers.Backoff)
		b.Expect("refused after the pause", nominated(b).Refused != nil, false)
	}
}

func TestAPodGoesOnFromTheCountOfOneThatWentAwayWithoutANode(t *testing.T) {
	for _, ran := range []bool{false, true} {
		b := parttest.New(t, parttest.Options{})
		for _, name := range []string{"n1", "n2", "n3"} {
			pod := parttest.Pod("web", 1)
			pod.UID = name
			pod.Shape.Owner = "deployment/default/web"
			b.SetPending(pod)
			c := b.Launched(name)
			b.Demand.Assign(pod.Name, c)
			b.Boot(name)
			b.Change(name, func(n *model.Node) { n.Taints = []model.Taint{{Key: "broken", Effect: model.NoSchedule}} })
			c.ReadyAt = b.Turn.Now
			c.Enter(v1alpha1.Ready)
			b.Pass(b.Turn.Timers.Settle)
			b.Expect("refused after "+name, nominated(b).Refused != nil, name == "n3" && !ran)
			if ran {
				b.Change(name, func(n *model.Node) { n.Pods = []*model.Pod{pod} })
			}
			b.SetPending()
		}
	}
}

func TestThePauseGrowsLongerForAPodThatTheSchedulerKeepsOffSoundNodes(t *testing.T) {
	for _, overruled := range []bool{false, true} {
		b := parttest.New(t, parttest.Options{})
		pod := parttest.Pod("web", 1)
		pod.Unschedulable = "not enough free storage"
		b.SetPending(pod)
		for i := range 7 {
			name := "n" + strconv.Itoa(i)
			c := b.Launched(name)
			b.Demand.Assign(pod.Name, c)
			b.Boot(name)
			c.ReadyAt = b.Turn.Now
			c.Enter(v1alpha1.Ready)
			if overruled {
				b.Demand.NoteRoom([]model.Placement{{Pod: pod.Name, Node: name}})
			}
			b.Pass(b.Turn.Timers.Settle)
		}
		b.Pass(b.Turn.Timers.BackoffMax)
		b.Expect("refused after the longest usual pause", nominated(b).Refused != nil, overruled)
		b.Demand.PoolsChanged()
		b.Expect("refused after a change of the pools", nominated(b).Refused != nil, false)
	}
}

func TestADestinationLastsOnlyWhileThePodsNodeIsOnItsWayOut(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	pod := parttest.Pod("web", 1)
	c := b.Ready("n1", pod)
	destination := func() string { return b.Demand.NominateLeaving(b.Fleet.Nodes())[0].Pods[0].Nominated }
	b.Demand.SetDestination(pod.Name, b.Ready("n2"))
	b.Removals.BeginAlone(c, model.Drifted)
	b.Expect("destination", destination(), "n2")
	b.Removals.Reopen(c, 0, "called off")
	b.Expect("once the node stays", destination(), "")
	b.Removals.BeginAlone(c, model.Drifted)
	b.Expect("in a later move", destination(), "")
}

func TestAPodIsToldEachReasonOnce(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.SetPending(parttest.Pod("web", 1))
	for _, reason := range []model.Reason{model.LimitReached, model.LimitReached, model.BackedOff} {
		b.Demand.SetUnschedulable([]model.Unschedulable{{Pod: "default/web", Reason: reason}})
	}
	b.Expect("events", b.Told(effect.NotTriggerScaleUp), 2)
}

func TestPodsOfOneShapeThatAreUnderTheBrakeAreTriedTogether(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	first := parttest.Pod("web", 1)
	second := parttest.Pod("twin", 1)
	second.Shape = first.Shape
	b.SetPending(first, second)
	for _, pod := range []*model.Pod{first, second} {
		for i := range 3 {
			name := pod.UID + strconv.Itoa(i)
			c := b.Launched(name)
			b.Demand.Assign(pod.Name, c)
			b.Boot(name)
			c.ReadyAt = b.Turn.Now
			c.Enter(v1alpha1.Ready)
		}
		b.Pass(b.Turn.Timers.Settle)
	}
	b.ExpectAfter(b.Turn.Timers.Backoff-b.Turn.Timers.Settle, "the next try of the first", func() bool { return nominated(b).Refused == nil })
}

func TestASpreadPodIsNotOverruledWhileMachinesAreComingForItsPeers(t *testing.T) {
	for _, coming := range []bool{false, true} {
		b := parttest.New(t, parttest.Options{})
		pod := parttest.Pod("web", 1)
		pod.Unschedulable = "the spread does not allow it"
		pod.Shape.Spreads = []model.Spread{{TopologyKey: model.LabelZone, MaxSkew: 1}}
		peer := parttest.Pod("peer", 1)
		peer.Shape = pod.Shape
		b.SetPending(pod, peer)
		b.Ready("n1")
		if coming {
			b.Demand.Assign(peer.Name, b.Launched("n2"))
		}
		for range 2 {
			b.Demand.NoteRoom([]model.Placement{{Pod: pod.Name, Node: "n1"}})
			b.Pass(5 * time.Minute)
		}
		b.Expect("kept to new nodes", nominated(b).Shape != pod.Shape, !coming)
	}
}

func TestTheTaintsOfAGroupAreDoubtedOnceItsNewestNodeIsOldAndAPodGoesWithout(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	medium := fake.Default()[1]
	b.Cloud.AddGroup(cloud.Group{Name: "workers", Pool: "a", Max: 3, Template: fake.TemplateOf(medium, medium.Offerings[0])})
	b.List()
	b.Ready("n1").Spec.Group = "workers"
	b.Change("n1", func(n *model.Node) { n.Taints = []model.Taint{{Key: "broken", Effect: model.NoSchedule}} })
	b.SetPending(parttest.Pod("web", 1))
	doubted := func() bool { return len(b.Demand.DoubtedGroups()) > 0 }
	b.ExpectAfter(b.Turn.Timers.BackoffMax, "the doubt", doubted)
	b.SetPending(parttest.Pod("huge", 100))
	b.Expect("for a pod that the node could not hold anyway", doubted(), false)
}
