package disrupt

import (
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
)

func TestAMoveOnWhichThePlannerPanicsFailsAlone(t *testing.T) {
	b := newBed(t)
	var checks []*Check
	for _, name := range []string{"a", "b", "c"} {
		b.node(name, "web")
		b.remove(name, model.Drifted)
		checks = append(checks, &Check{Move: name, shown: []*model.Node{nodeIn(b.snapshot(), name)}})
	}
	judge(*b.snapshot(), checks, func(_ *model.Snapshot, nodes []string) []model.Blocker {
		if slices.Contains(nodes, "b") {
			panic("out of range")
		}
		return nil
	})
	for _, c := range checks {
		fails := c.Move == "b"
		if (c.Fault != nil) != fails || slices.Contains(c.blockers, plannerFailed(c.Move)) != fails || c.Err != nil {
			t.Errorf("%s has the fault %v, the blockers %v and the error %v", c.Move, c.Fault, c.blockers, c.Err)
		}
	}
}

func TestADrainOnWhichTheSearchForRoomPanicsIsRolledBackAlone(t *testing.T) {
	b := newBed(t)
	names := []string{"a", "b", "c"}
	v := &Survey{byNode: map[string]*surveyed{}}
	for _, name := range names {
		n := b.node(name, "web")
		v.byNode[name] = &surveyed{node: Node{Seen: n}, drain: &drain{}, due: true, pods: n.Pods}
	}
	_, homeless := v.nextSteering(place.Drains{Nodes: names}, func(_ *model.Snapshot, drains place.Drains) (_ place.Steering, searched []place.Homeless) {
		for _, name := range drains.Nodes {
			if name == "b" {
				panic("out of range")
			}
			searched = append(searched, place.Homeless{Node: name})
		}
		return place.Steering{}, searched
	})
	if len(homeless) != 2 || len(v.Faults) != 1 {
		t.Errorf("the answer is %v, want one for both other drains; the faults are %v", homeless, v.Faults)
	}
	for name, d := range v.byNode {
		b.controller.noteSurvey(*d, b.now)
		fails := name == "b"
		if (d.drain.objection.why != "") != fails || (len(d.pods) == 0) != fails {
			t.Errorf("%s has the objection %q, and %d pods in the wave", name, d.drain.objection.why, len(d.pods))
		}
	}
}
