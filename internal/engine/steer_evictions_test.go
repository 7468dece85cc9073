package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// snug returns a world that has just lost most of its demand. The pods of its last node fit on the
// other two only if the large one goes to the second, and the scheduler would put it on the first.
func snug(t *testing.T) *world {
	w, filler := running(t, "{}", 3)
	w.finish(filler)
	db := shape("db", 2.5)
	queue := shape("queue", 3)
	large := shape("large", 1)
	small := shape("small", 0.75)
	db.Guards.Bare = true
	queue.Guards.Bare = true
	for i, shapes := range [][]*model.Shape{{db}, {queue}, {large, small, small}} {
		expect(t, "error", w.change(w.nodes[i].Name, func(n *model.Node) {
			for _, s := range shapes {
				n.Pods = append(n.Pods, w.pod(s))
			}
		}), nil)
	}
	w.sell(machineType(4))
	return w
}

func (w *world) discouraged() bool {
	return slices.ContainsFunc(w.nodes, func(n *model.Node) bool { return n.Mark == model.Discouraged })
}

func TestEvictedPodsAreSteeredToTheirHomes(t *testing.T) {
	for _, crashes := range []bool{false, true} {
		w := snug(t)
		w.until("a node is discouraged", w.discouraged)
		if crashes {
			w.restart()
		}
		w.run(5 * time.Minute)
		w.expectFleet(2)
		expect(t, "machines ever started", len(w.booted), 3)
		expect(t, "a node is still discouraged", w.discouraged(), false)
	}
}

func TestWithoutSteeringASnugMoveIsNotMade(t *testing.T) {
	w := snug(t)
	w.opts.NoSteering = true
	w.restart()
	w.run(15 * time.Minute)
	w.expectFleet(3)
	expect(t, "removals", w.count(effect.ScaleDown), 0)
}

func TestASteeredDrainStopsWhenItsRoomIsTaken(t *testing.T) {
	w := snug(t)
	w.until("a node is discouraged", w.discouraged)
	expect(t, "error", w.change(w.nodes[1].Name, func(n *model.Node) { n.Pods = append(n.Pods, w.pod(shape("guest", 1))) }), nil)
	w.run(2 * time.Minute)
	w.expectFleet(3)
	expect(t, "machines ever started", len(w.booted), 3)
	expect(t, "a node is still marked", w.closed() || w.discouraged(), false)
}

func TestADriftedNodeIsSteeredByAnyLeaderIfItsPodsCouldBeGathered(t *testing.T) {
	for spec, want := range map[string]bool{"{": true, "{placement: {gathering: Allow}, ": false} {
		w, filler := running(t, spec+"disruption: {consolidation: Never}}", 3)
		w.finish(filler)
		web := shape("web", 1)
		for _, n := range w.nodes[:2] {
			expect(t, "error", w.change(n.Name, func(n *model.Node) { n.Pods = append(n.Pods, w.pod(web)) }), nil)
		}
		w.cloud.SetDrift(w.nodes[0].ProviderID, "a new image")
		w.stall = "plan.wave"
		w.until("the node is closed", w.closed)
		w.restart()
		w.run(time.Second)
		expect(t, "needs free room with the pool "+spec, w.engine.planner.Snapshot().Nodes[0].NeedsFreeRoom, want)
		w.stall = ""
		steered := false
		w.until("the pod is evicted", func() bool {
			steered = steered || w.discouraged()
			return w.count(effect.Evicted) > 0
		})
		expect(t, "steered with the pool "+spec, steered, want)
	}
}
