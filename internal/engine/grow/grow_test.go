package grow_test

import (
	"context"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/grow"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

// plans steps the grower, and reports whether it has had a plan made.
func plans(b *parttest.Bed) bool {
	b.Grower.Step()
	return b.TryAll("plan.grow") > 0
}

func TestAMachineIsBoughtOnceThoughTheViewWasStale(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.SetPending(parttest.Pod("web", 3))
	b.SetStale(parttest.ErrNoAnswer)
	b.Expect("planned on a stale view", plans(b), true)
	b.SetStale(nil)
	for range 2 {
		b.Growth.PlanNow()
		b.Expect("planned", plans(b), true)
		b.Expect("claims", len(b.Claims.All()), 1)
		b.Expect("its pods", b.Claims.All()[0].Status.Pods, []string{"default/web"})
	}
	b.Pass(time.Hour)
	b.Expect("planned again while its machine is coming", plans(b), false)
}

func TestAPlanThatHasBeenOvertakenBuysNothingAndIsMadeAgain(t *testing.T) {
	for name, overtake := range map[string]func(*parttest.Bed){
		"by a change of pools": func(b *parttest.Bed) { b.Cluster.SetPools(b.T, "{limits: {nodes: 0}}") },
		"by a purchase":        func(b *parttest.Bed) { b.Grower.Buy(model.Launch{Pool: "a", Key: parttest.Medium}) },
	} {
		t.Run(name, func(t *testing.T) {
			b := parttest.New(t, parttest.Options{})
			b.SetPending(parttest.Pod("web", 3))
			b.Grower.Step()
			overtake(b)
			bought := b.Grower.Bought()
			b.Run("plan.grow")
			b.Expect("bought", b.Grower.Bought(), bought)
			b.Expect("due", b.Growth.Due(b.Turn.Now), true)
		})
	}
}

func TestWorkThatHasNoMachineIsPlannedAgain(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Replan: 7 * time.Second}})
	b.SetPending(parttest.Pod("huge", 100))
	b.Expect("planned", plans(b), true)
	b.ExpectAfter(7*time.Second, "the next plan", func() bool { return plans(b) })
}

func TestAMachineForThePodsOfAClosingNodeBelongsToItsMove(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1", parttest.Pod("web", 3))
	b.Removals.BeginAlone(c, model.Drifted)
	b.Expect("planned", plans(b), true)
	b.Expect("claims", len(b.Claims.All()), 2)
	b.Expect("replaces", b.Claims.All()[1].Status.Replaces, c.Status.Removal.Move)
}

func TestAGangThatCannotBeWholeGivesBackOnlyTheMachinesThatNoOtherPodWaitsFor(t *testing.T) {
	for _, shared := range []bool{false, true} {
		b := parttest.New(t, parttest.Options{})
		member := parttest.Pod("member", 1)
		member.Shape.Gang = "default/job"
		huge := parttest.Pod("huge", 100)
		huge.Shape.Gang = "default/job"
		web := parttest.Pod("web", 1)
		c := b.Launched("n1")
		c.Status.Gangs = []string{"default/job"}
		b.SetPending(huge, member)
		b.Demand.Assign(member.Name, c)
		if shared {
			b.SetPending(huge, member, web)
			b.Demand.Assign(web.Name, c)
		}
		b.Expect("planned", plans(b), true)
		b.Expect("kept", c.Coming(), shared)
	}
}

// answering is a cluster that has capacity requests.
type answering struct{ adapter.Cluster }

func (answering) Answer(context.Context, model.RequestAnswer) error { return nil }

func TestAnUnchangedAnswerIsRepeatedOnlyNowAndThen(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Resync: 7 * time.Minute}})
	b.Grower.Requests = grow.NewRequests(b.Turn, b.Fleet, answering{b.Cluster})
	pod := parttest.Pod("huge", 100)
	pod.Shape.Gang = "default/job"
	b.Cluster.Requests = []model.CapacityRequest{{Name: "default/job", Pods: []*model.Pod{pod}}}
	b.Observe()
	answered := func() bool {
		b.Growth.PlanNow()
		return plans(b) && b.TryAll("cluster.Answer") > 0
	}
	b.Expect("answered", answered(), true)
	b.ExpectAfter(7*time.Minute, "the repeat", answered)
}
