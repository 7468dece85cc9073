package steer_test

import (
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
)

// held returns the claim of a node that has joined, and is held for some pods.
func held(b *parttest.Bed, name string, pods ...*model.Pod) *store.Claim {
	c := b.Launched(name)
	for _, pod := range pods {
		b.Demand.Assign(pod.Name, c)
	}
	b.Boot(name)
	c.Status.Phase = v1alpha1.Registered
	c.Status.Held = true
	return c
}

func released(b *parttest.Bed, c *store.Claim) bool {
	b.Holds.Step()
	return !c.Status.Held
}

func TestAnEarmarkEndsWhenItsPodsHaveLandedOrCannot(t *testing.T) {
	for name, end := range map[string]func(*parttest.Bed){
		"landed":       func(b *parttest.Bed) { b.SetPending() },
		"not admitted": func(b *parttest.Bed) { b.Fail("cluster.Admit") },
	} {
		t.Run(name, func(t *testing.T) {
			b := parttest.New(t, parttest.Options{Steered: true})
			pod := parttest.Pod("web", 1)
			b.SetPending(pod)
			c := held(b, "n1", pod)
			b.Holds.Step()
			b.Holds.Step()
			b.Expect("mark", b.Marks.Wanted(c), model.Earmarked)
			b.Expect("admissions", b.Asked("cluster.Admit"), 1)
			end(b)
			b.Expect("released", released(b, c), true)
		})
	}
}

func TestAnEarmarkHasTheTimeToSteerBeyondThatOfTheHold(t *testing.T) {
	b := parttest.New(t, parttest.Options{Steered: true, Timers: pace.Timers{Steer: 7 * time.Second}})
	pod := parttest.Pod("web", 1)
	b.SetPending(pod)
	c := held(b, "n1", pod)
	b.Holds.Step()
	b.ExpectAfter(b.Turn.Timers.Hold+7*time.Second, "its end", func() bool { return released(b, c) })
}

func TestAGangsNodeIsHeldUntilAllHaveStartedAndNoneIsMissing(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	first := held(b, "n1")
	first.Status.Gangs = []string{"job"}
	b.Launched("n2").Status.Gangs = []string{"job"}
	b.Growth.Done(b.Growth.Begin())
	b.Expect("wanted with no steering", b.Holds.Wanted(first), true)
	b.Holds.Step()
	b.Pass(2 * b.Turn.Timers.Hold)
	b.Expect("released with one to come", released(b, first), false)

	b.Growth.Lost()
	b.Boot("n2")
	b.Expect("released before a loss is made up for", released(b, first), false)
	b.Growth.Done(b.Growth.Begin())
	b.Expect("released", released(b, first), true)
}

func TestAWaveWaitsForItsMarksAndIsSteeredOnlyForSoLong(t *testing.T) {
	b := parttest.New(t, parttest.Options{Steered: true, Timers: pace.Timers{Steer: 7 * time.Second}})
	pod := parttest.Pod("web", 1)
	draining := b.Ready("n1", pod)
	b.Ready("target")
	rival := b.Ready("rival")
	b.Removals.BeginAlone(draining, model.Underutilized)
	draining.Status.Removal.Phase = v1alpha1.Evicting
	state := func() disrupt.SteeringState {
		b.Evictions.Step()
		return b.Evictions.State()
	}

	b.Evictions.Begin(place.Steering{Node: "target", Pods: []*model.Pod{pod}, Rivals: []string{"rival"}})
	b.Marks.Keep(rival)
	b.Run("cluster.Mark")
	b.Expect("before the view has the mark", state(), disrupt.Marking)
	b.Observe()
	b.Expect("once it has", state(), disrupt.Landing)
	b.ExpectAfter(7*time.Second, "the end of the wave", func() bool { return state() == disrupt.Unsteered })

	b.Expect("the rival between waves", b.Marks.Wanted(rival), model.Discouraged)
	b.Pass(market.DefaultDrainDeadline / 2)
	b.Evictions.Step()
	b.Expect("the rival in the second half of the drain", b.Marks.Wanted(rival), model.Open)
}

func TestARivalThatIsStillHeldOpensDiscouraged(t *testing.T) {
	b := parttest.New(t, parttest.Options{Steered: true})
	b.Ready("target")
	rival := held(b, "rival")
	b.Evictions.Begin(place.Steering{Node: "target", Pods: []*model.Pod{parttest.Pod("web", 1)}, Rivals: []string{"rival"}})
	b.Expect("while it is held", b.Marks.Wanted(rival), model.Held)
	rival.Status.Held = false
	b.Expect("once it opens", b.Marks.Wanted(rival), model.Discouraged)
}

func TestAWaveWaitsForARivalThatIsOpenBeforeItsClaimIsReady(t *testing.T) {
	b := parttest.New(t, parttest.Options{Steered: true})
	pod := parttest.Pod("web", 1)
	draining := b.Ready("n1", pod)
	b.Ready("target")
	b.Launched("rival")
	b.Boot("rival")
	b.Removals.BeginAlone(draining, model.Underutilized)
	draining.Status.Removal.Phase = v1alpha1.Evicting
	b.Evictions.Begin(place.Steering{Node: "target", Pods: []*model.Pod{pod}, Rivals: []string{"rival"}})
	b.Evictions.Step()
	b.Expect("while it is open", b.Evictions.State(), disrupt.Marking)
	b.Change("rival", func(n *model.Node) { n.Mark = model.Discouraged })
	b.Evictions.Step()
	b.Expect("once it has its mark", b.Evictions.State(), disrupt.Landing)
}
