package engine

import (
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
)

// withDaemon is a world that has a daemon, and does not start it.
type withDaemon struct {
	*world
	daemon *model.Shape
}

func (d withDaemon) View() adapter.View {
	view := d.world.View()
	view.Daemons = []*model.Shape{d.daemon}
	return view
}

func TestANodeIsHeldForItsDaemonsButNotForEver(t *testing.T) {
	for _, arrives := range []bool{true, false} {
		w := newWorld(t, "{}")
		logs := &model.Shape{Owner: "daemonset/default/logs", Daemon: true}
		w.opts.Cluster = withDaemon{w, logs}
		w.restart()
		w.submit(1, shape("web", 1))
		w.until("a node joins", func() bool { return len(w.nodes) == 1 })
		w.run(pace.DefaultTimers().Hold / 2)
		expect(t, "the mark while the daemon is missing", w.nodes[0].Mark, model.Held)
		if arrives {
			expect(t, "error", w.change(w.nodes[0].Name, func(n *model.Node) { n.Pods = []*model.Pod{w.pod(logs)} }), nil)
		} else {
			w.run(pace.DefaultTimers().Hold / 2)
		}
		w.run(5 * time.Second)
		expect(t, "pods that wait", len(w.pending), 0)
	}
}

func TestANodeWhosePodHasGoneIsStillHeldWhileOthersWait(t *testing.T) {
	w := newWorld(t, "{}")
	web := shape("web", 1)
	huge := shape("huge", 1000)
	w.opts.Cluster = withDaemon{w, &model.Shape{Owner: "daemonset/default/logs", Daemon: true}}
	w.restart()
	w.submit(1, web)
	w.submit(1, huge)
	w.until("the launch", func() bool { return len(w.instances()) == 1 })
	w.finish(web)
	w.until("a node joins", func() bool { return len(w.nodes) == 1 })
	w.run(pace.DefaultTimers().Hold / 2)
	expect(t, "the mark while the daemon is missing", w.nodes[0].Mark, model.Held)
}

func spreadShape(owner string, cpus float64, maxSkew int) *model.Shape {
	s := shape(owner, cpus)
	s.Labels = model.Labels{"app": owner}
	selector := model.PodSelector{Namespaces: []string{s.Namespace}, Labels: model.Selector{{Key: "app", Operator: model.In, Values: []string{owner}}}}
	s.Spreads = []model.Spread{{Selector: selector, TopologyKey: model.LabelZone, MaxSkew: maxSkew}}
	return s
}

func TestANodeWithSpreadPodsIsEarmarkedUntilTheDeadline(t *testing.T) {
	for work, mark := range map[*model.Shape]model.Mark{spreadShape("web", 3, 1): model.Earmarked, shape("web", 3): model.Open} {
		w := newWorld(t, "{}")
		w.boot = func(*model.Node) bool { return len(w.nodes) == 0 }
		w.submit(3, work)
		w.until("a node joins", func() bool { return len(w.nodes) == 1 })
		w.run(pace.DefaultTimers().Hold / 2)
		expect(t, "the mark while the others boot", w.nodes[0].Mark, mark)
		expect(t, "pods that have landed", len(w.nodes[0].Pods), 1)
		w.restart()
		w.run(2*pace.DefaultTimers().Hold + 10*time.Second)
		expect(t, "the mark after a crash and the deadline", w.nodes[0].Mark, model.Open)
	}
}

func TestARefusedAdmissionHoldsNothingUp(t *testing.T) {
	w := newWorld(t, "{}")
	w.admitted = nil
	w.submit(3, spreadShape("web", 3, 1))
	w.until("the nodes join", func() bool { return len(w.nodes) == 3 })
	w.run(6 * time.Second)
	w.expectFleet(3)
}
