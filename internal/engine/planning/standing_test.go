package planning_test

import (
	"errors"
	"testing"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/model"
)

// blame has a decision come out as if its first plan had panicked on the workload "bad".
func blame(b *parttest.Bed, d *planning.Decision) {
	d.Snapshot.History.Aside = []model.Aside{{
		Culprit: model.Culprit{Kind: model.WorkloadCulprit, Name: "deployment/default/bad"},
		Reason:  model.PlannerFailed, Until: b.Turn.Now.Add(contain.Hold),
	}}
	b.Expect("error", d.Run(b.T.Context()), nil)
	d.Fault = errors.New("out of range")
	b.Expect("accepted", b.Planner.Accept(d, nil), true)
}

// grow has the grower carry out a plan, and returns the pods for which it has bought so far.
func grow(b *parttest.Bed) (pods []string) {
	b.Growth.PlanNow()
	b.Grower.Step()
	b.Run("plan.grow")
	for _, c := range b.Claims.All() {
		pods = append(pods, c.Status.Pods...)
	}
	return pods
}

func TestACulpritIsToldOnceAndGrowthGoesOn(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.SetPending(parttest.Pod("bad", 3), parttest.Pod("good", 3))
	blame(b, b.Planner.ForGrowth(&pace.Gate{}))
	for range 2 {
		b.Expect("bought for", grow(b), []string{"default/good"})
	}
	b.Expect("rejections", b.Told(effect.PlanRejected), 1)
	b.Expect("events", b.Told(effect.SetAside), 1)
	b.Expect("events beside the purchase", b.Told(effect.Compromised), 0)

	blame(b, b.Planner.ForScan(&pace.Gate{}))
	b.Expect("events once a scan has found the same", b.Told(effect.SetAside), 1)
	why, err := b.Planner.Why("pod/default/bad", planning.Present{})
	b.Expect("error", err, nil)
	b.Expect("why", why.Reason, model.PlannerFailed)

	b.Pass(contain.Hold)
	b.Expect("pods bought for after the hold", len(grow(b)), 2)
}

func TestWhatAScanSetsAsideKeepsNoPodWaiting(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.SetPending(parttest.Pod("bad", 3))
	blame(b, b.Planner.ForScan(&pace.Gate{}))
	b.Expect("held for the next scan", len(b.Planner.ForScan(&pace.Gate{}).Snapshot.History.Aside), 1)
	b.Expect("held for drains", b.Planner.ForDrains().Pending[0].Refused != nil, true)
	b.Expect("bought for", grow(b), []string{"default/bad"})
}

func TestADaemonThatCannotRunIsToldOnceAndGrowthGoesOn(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	huge := []*model.Shape{{Namespace: "default", Owner: "daemonset/default/huge", Daemon: true, Requests: model.Resources{model.CPU: 100_000}}}
	scanWith := func(daemons []*model.Shape) int {
		b.Cluster.Daemons = daemons
		b.Observe()
		decide(b, b.Planner.ForScan(&pace.Gate{}))
		return b.Told(effect.DaemonCannotRun)
	}
	b.Expect("at first", scanWith(huge), 1)
	b.SetPending(parttest.Pod("web", 3))
	b.Expect("bought for", grow(b), []string{"default/web"})
	b.Expect("after more plans", scanWith(huge), 1)
	b.Expect("once it is gone", scanWith(nil), 1)
	b.Expect("once it is back", scanWith(huge), 2)
}
