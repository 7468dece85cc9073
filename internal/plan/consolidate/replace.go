package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// replace buys machines for pods, and returns those that it could not.
func (mv *mover) replace(m *move, pods []*model.Pod) []*model.Pod {
	if len(pods) == 0 || m.scope == intoFreeRoom {
		return pods
	}
	t := buy.Terms{Pool: func(name string) bool { return m.reason().Forced() || !mv.fleet.hasSurged(name) }}
	if m.reason().SavesMoney() {
		t.MaxPrice = m.saving()
		if mv.hopeless(m, pods) {
			return pods
		}
	}
	mv.effort -= purchaseEffort + len(pods)
	var bought []*draft.Launch
	var left []*model.Pod
	mv.state.Spreads.WhileDraining(m.draining(), func() { bought, left = mv.buyer.ForPods(pods, t) })
	mv.adopt(m, bought)
	m.demotes = m.reason().SavesMoney() && mv.demotes(m)
	return left
}

func (mv *mover) adopt(m *move, bought []*draft.Launch) {
	for _, l := range bought {
		mv.count(l.Node.Machine, 1)
	}
	m.bought = append(m.bought, bought...)
}

// hopeless reports whether machines for the pods would cost too much for the packer to be asked.
func (mv *mover) hopeless(m *move, pods []*model.Pod) bool {
	worth := mv.draft.Catalog().Estimate.Worth(func(yield func(*fit.Class) bool) {
		for _, pod := range pods {
			if !yield(mv.state.ClassOf(pod)) {
				return
			}
		}
	})
	return mixGain*worth >= m.gain()
}

// mixGain allows for a mix of machines that beats the estimate of their worth.
const mixGain = 0.97

// demotes reports whether a move would spend more than before on some tier and those after it. Growth
// buys from an earlier tier whatever it costs, and consolidation must not undo that.
func (mv *mover) demotes(m *move) bool {
	catalog := mv.draft.Catalog()
	return slices.ContainsFunc(catalog.Tiers, func(t *supply.Tier) bool {
		spend := func(n *fit.Node) float64 {
			if catalog.RankOf(n.Machine, mv.draft.Pool(n.Pool), mv.budgets.allow.group(n.Group)).Compare(t.Rank) < 0 {
				return 0
			}
			return n.Price
		}
		rise := 0.0
		for _, l := range m.bought {
			rise += spend(l.Node)
		}
		for _, c := range m.nodes {
			rise -= spend(c.Node)
		}
		return rise > 1e-9
	})
}
