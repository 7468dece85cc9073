package engine

import (
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// thinned has a node that must stay, and another whose pods have room on it.
func thinned(t *testing.T, pool string, moving ...*model.Shape) *world {
	w, filler := running(t, pool, 2)
	w.finish(filler)
	db := shape("db", 2)
	db.Guards.Bare = true
	for i, shapes := range [][]*model.Shape{{db}, moving} {
		_ = w.change(w.nodes[i].Name, func(n *model.Node) { // The node exists.
			for _, s := range shapes {
				pod := w.pod(s)
				pod.Ready = true
				n.Pods = append(n.Pods, pod)
			}
		})
	}
	w.sell(machineType(4))
	return w
}

func (w *world) spent(s *model.Shape) int {
	return w.engine.ledger.Rations.Spending(w.now).Workloads[model.IDOf(s.Workload())].Evictions
}

func TestAnEvictionIsChargedThoughItsLeaderDiesAtOnce(t *testing.T) {
	web := shape("web", 0.25)
	w := thinned(t, "{}", web)
	w.until("the eviction", func() bool { return w.count(effect.Evicted) > 0 })
	w.restart()
	w.run(time.Minute)
	expect(t, "evictions on the new leader's book", w.spent(web), 1)
}

func TestForcedEvictionsAreChargedToo(t *testing.T) {
	web := shape("web", 0.25)
	w := thinned(t, "{disruption: {drain: {deadline: 2m, onDeadline: Force}}}", web, web, web, web)
	w.drainBlocker = &model.Blocker{Reason: model.NotEnoughPdb}
	w.run(8 * time.Minute)
	w.restart()
	w.run(time.Minute)
	expect(t, "pods evicted", w.count(effect.Evicted), 4)
	expect(t, "evictions on the book", w.spent(web), 4)
}
