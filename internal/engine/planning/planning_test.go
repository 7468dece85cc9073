package planning_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/model"
)

// decide runs a decision, and has it accepted.
func decide(b *parttest.Bed, d *planning.Decision) {
	b.Expect("error", d.Run(b.T.Context()), nil)
	b.Expect("accepted", b.Planner.Accept(d, nil), true)
}

func TestASnapshotSharesNothingThatTheLoopChanges(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	running := parttest.Pod("db", 1)
	waiting := parttest.Pod("web", 1)
	c := b.Ready("n1", running)
	b.Cluster.Requests = []model.CapacityRequest{{Name: "default/job", Pods: []*model.Pod{parttest.Pod("job", 1)}}}
	b.SetPending(waiting)
	s := b.Planner.Snapshot()
	encoded := func() string {
		data, err := json.Marshal(s)
		b.Expect("error", err, nil)
		return string(data)
	}
	before := encoded()

	coming := b.Launched("n2")
	for _, pod := range []string{running.Name, waiting.Name, "default/job"} {
		b.Demand.Assign(pod, coming)
	}
	b.Removals.BeginAlone(c, model.Drifted)
	b.Backoffs.Avoid(parttest.Medium, "sold out")
	b.Expect("nominated in the next", b.Planner.Snapshot().Pending[0].Nominated, coming.Name)
	b.Expect("changed", encoded() != before, false)
}

func TestARejectedPlanIsToldAndTheNextHasAnotherSeed(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	var gate pace.Gate
	first := b.Planner.ForScan(&gate)
	gate.Fail(b.Turn.Now, time.Second)
	b.Expect("accepted", b.Planner.Accept(first, errors.New("over a limit")), false)
	b.Expect("events", b.Told(effect.PlanRejected), 1)
	b.Expect("kept", b.Planner.Scanned() != nil, false)
	b.Expect("the same seed", b.Planner.ForScan(&gate).Snapshot.Seed == first.Snapshot.Seed, false)
}

func TestAPodIsExplainedByTheNewestSnapshotThoughASlowScanEndsLater(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	slow := b.Planner.ForScan(&pace.Gate{})
	b.Pass(time.Second)
	b.SetPending(parttest.Pod("web", 1))
	decide(b, b.Planner.ForGrowth(&pace.Gate{}))
	b.Expect("a plan for growth counts as a scan", b.Planner.Scanned() != nil, false)
	decide(b, slow)
	_, err := b.Planner.Why("pod/default/web", planning.Present{})
	b.Expect("error", err, nil)
}

func TestThePresentHasTheLastWordOnANode(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	decide(b, b.Planner.ForScan(&pace.Gate{}))
	for state, want := range map[model.NodeState]model.Reason{
		model.Upcoming: model.NotReadyYet, model.Ready: model.NotUnneededLongEnough, model.Leaving: model.CurrentlyBeingDeleted,
	} {
		node := &model.Node{Name: "new", Claim: "general-x", State: state, Machine: model.Machine{Pool: "general", Price: 0.5}}
		why, err := b.Planner.Why("nodeclaim/general-x", planning.Present{Cluster: model.Cluster{Nodes: []*model.Node{node}}})
		b.Expect("error", err, nil)
		b.Expect("subject", why.Subject, "node/new")
		b.Expect("reason", why.Reason, want)
		b.Expect("price", why.HourlyCost, 0.5)
	}
}

func TestTheBoundIsProvedAgainOnlyAfterAChange(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	bound := &planning.Bound{Planner: b.Planner}
	proved := func() bool {
		b.Pass(time.Hour)
		bound.Step()
		return b.TryAll("plan.bound") > 0
	}
	b.Expect("at first", proved(), true)
	b.Expect("with no change", proved(), false)
	b.Ready("n1", parttest.Pod("web", 1))
	b.Expect("after a change", proved() && bound.Hourly() > 0, true)
}
