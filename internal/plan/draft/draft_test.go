package draft_test

import (
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestATrialUndoesLaunchesAndCancellations(t *testing.T) {
	s := plantest.SimpleScene()
	s.Pools[0].Limits.Nodes = new(1)
	d := draft.New(s.Snapshot)
	o := d.Catalog().Offers[0]
	expect := func(when string, launches int) {
		t.Helper()
		live := d.LaunchesSince(0)
		if mayBuy := d.Catalog().MayBuy(o); len(live) != launches || mayBuy != (launches == 0) || draft.Price(live) != 2*float64(launches) {
			t.Errorf("%s: there are %d launches, and another may be bought: %t", when, len(live), mayBuy)
		}
	}
	d.State.WhatIf(func() {
		d.Launch(o)
		expect("after a launch", 1)
	})
	expect("once it is undone", 0)
	l := d.Launch(o)
	d.State.WhatIf(func() {
		d.Cancel(l)
		expect("after a cancellation", 0)
	})
	expect("once that is undone", 1)
}

func TestHeadroomKeepsRoomOnlyInItsPool(t *testing.T) {
	s := plantest.SimpleScene()
	s.Pools[0].Headroom = []model.Headroom{{Requests: model.Resources{model.CPU: 1000}, Count: 3}}
	s.Offerings[0].Taints = []model.Taint{{Key: "team", Effect: model.NoSchedule}}
	s.Run("foreign", s.Offerings[2]).Pool = ""
	s.Run("own", s.Offerings[0])
	d := draft.New(s.Snapshot)
	left := d.Placer.Waiting(d.Headroom)
	placed := d.PlacedPlaceholders()
	if len(left) != 1 || len(placed) != 2 {
		t.Fatalf("%d placeholders have room, and %d have none", len(placed), len(left))
	}
	if r := placed[0]; r.Node.Name != "own" || d.Starts(r) || !d.NeedsHome(r.Pod) {
		t.Errorf("on %s, a placeholder starts: %t, and needs a home: %t", r.Node.Name, d.Starts(r), d.NeedsHome(r.Pod))
	}
}
