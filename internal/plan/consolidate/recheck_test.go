package consolidate_test

import (
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/consolidate"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestRecheck(t *testing.T) {
	fill := func(f *plantest.Fleet) {
		f.App("db").Requests[model.CPU] = 3500
		f.App("db").Priority = -100
	}
	for _, test := range []struct {
		name   string
		want   model.Reason
		change func(f *plantest.Fleet)
	}{
		{"nothing changed", "", func(*plantest.Fleet) {}},
		{"a protected pod landed", model.NotSafeToEvictAnnotation, func(f *plantest.Fleet) { f.App("web").Guards.Pinned = "an annotation" }},
		{"the PDB ran out", model.NotEnoughPdb, func(f *plantest.Fleet) { f.PDB("web", 0) }},
		{"the pods of a PDB can take turns", "", func(f *plantest.Fleet) { f.PDB("web", 1) }},
		{"the room was taken", model.NoPlaceToMovePods, func(f *plantest.Fleet) { f.App("db").Requests[model.CPU] = 3500 }},
		{"it was taken by a pod that gives way", "", fill},
		{"but not to one that never preempts", model.NoPlaceToMovePods, func(f *plantest.Fleet) {
			fill(f)
			f.App("web").NeverPreempts = true
		}},
		{"a free volume was taken", model.NoPlaceToMovePods, func(f *plantest.Fleet) {
			f.App("web").VolumeClaims = []model.VolumeClaim{{Candidates: []model.FreeVolume{{Name: "last", Terms: []model.Selector{{}}}}}}
		}},
		{"the target failed", model.NoPlaceToMovePods, func(f *plantest.Fleet) { f.Nodes[2].State = model.Unready }},
		{"a pause", model.Paused, func(f *plantest.Fleet) { f.Pool.Disruption.Paused = true }},
		{"a floor rose", model.NodeGroupMinSizeReached, func(f *plantest.Fleet) { f.Pool.MinNodes = 2 }},
		{"a forced removal", "", func(f *plantest.Fleet) {
			f.Nodes[0].Going = model.Unhealthy
			f.Nodes[1].Going = model.Interrupted
			f.Nodes[2].State = model.Unready
			f.Settings.Paused = true
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := plantest.NewFleet()
			for _, name := range []string{"a", "b"} {
				n := f.Node(name, 4, "web")
				n.State = model.Closing
				n.Going = model.Underutilized
			}
			f.Node("c", 4, "db")
			test.change(f)
			var got model.Reason
			if blockers := consolidate.Recheck(f.Snapshot, []string{"a", "b"}); len(blockers) > 0 {
				got = blockers[0].Reason
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestARemovalIsCheckedForHarmAgain(t *testing.T) {
	s := plantest.CarefulScene()
	s.Running("web", 500, s.Offering(2, "a"), s.Offering(2, "b"), s.Offering(2, "c"))
	s.Nodes[0].State = model.Closing
	s.Nodes[0].Going = model.Underutilized
	if blockers := consolidate.Recheck(s.Snapshot, []string{"web0"}); len(blockers) > 0 {
		t.Errorf("with two zones left: %v", blockers)
	}
	s.Nodes = s.Nodes[:2]
	if len(consolidate.Recheck(s.Snapshot, []string{"web0"})) == 0 {
		t.Error("the removal goes on, though it would now gather the workload")
	}
}

func TestADrainThatNeedsFreeRoomStopsOnceExpendablePodsHaveIt(t *testing.T) {
	for _, needs := range []bool{true, false} {
		s := plantest.CarefulScene()
		s.Running("web", 1500, s.Offering(2, "a"))
		s.Running("filler", 1500, s.Offering(2, "b")).Priority = -100
		going := s.Nodes[0]
		going.State = model.Closing
		going.Going = model.Drifted
		going.NeedsFreeRoom = needs
		if blockers := consolidate.Recheck(s.Snapshot, []string{going.Name}); len(blockers) > 0 != needs {
			t.Errorf("where the move needs free room: %t, the check finds %v", needs, blockers)
		}
		going.State = model.Leaving
		if _, homeless := place.NextSteering(s.Snapshot, place.Drains{Nodes: []string{going.Name}}); len(homeless) > 0 != needs {
			t.Errorf("where the move needs free room: %t, the pods without room are %v", needs, homeless)
		}
	}
}

func TestAMoveMayGoBeforeAnotherWhosePodsHoldUpItsSpread(t *testing.T) {
	s := plantest.SimpleScene()
	plantest.ZoneSpread(s.Running("web", 1500, s.Offering(2, "a"), s.Offering(2, "b"), s.Offering(2, "b"), s.Offering(2, "c")))
	s.Run("roomy", s.Offering(8, "b"))
	s.Run("full", s.Offering(2, "a")).Allocatable = model.Resources{}
	first := s.Nodes[1]
	for _, n := range []*model.Node{first, s.Nodes[0]} {
		n.State = model.Closing
		n.Going = model.Underutilized
	}
	if blockers := consolidate.Recheck(s.Snapshot, []string{first.Name}); len(blockers) > 0 {
		t.Errorf("got %v", blockers)
	}
}
