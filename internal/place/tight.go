package place

import (
	"cmp"
	"iter"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// SetReceivers says which of the snapshot's nodes Tightly may use, best first. At first it may use all, in their order.
func (p *Placer) SetReceivers(receivers []*fit.Node) {
	p.receivers = receivers
	p.admitting = map[*fit.Filter][]*fit.Node{}
}

// Tightly puts each pod, largest first, where it leaves the least room, and returns those that have none.
func (p *Placer) Tightly(pods []Pod) []Pod {
	return p.greedy(p.largestFirst(pods), p.tightest, false)
}

// AllOrNothing is Tightly, but it stops at the first pod that can have no room.
func (p *Placer) AllOrNothing(pods []Pod) []Pod {
	return p.greedy(p.largestFirst(pods), p.tightest, true)
}

// Onto puts each pod on the first of some nodes that takes it, and returns the rest.
func (p *Placer) Onto(nodes []*fit.Node, pods []Pod) []Pod {
	if len(nodes) == 0 {
		return pods
	}
	return p.greedy(pods, func(c *fit.Class) *fit.Node {
		if i := slices.IndexFunc(nodes, func(n *fit.Node) bool { return p.state.Fits(c, n) }); i >= 0 {
			return nodes[i]
		}
		return nil
	}, false)
}

// largestFirst returns the pods with those that are hardest to place first, with equal ones together.
func (p *Placer) largestFirst(pods []Pod) []Pod {
	bulk := func(c *fit.Class) int64 { return model.Bulk(c.Demand(p.Compute()), c.Request[fit.Memory]) }
	return slices.SortedStableFunc(slices.Values(pods), func(a, b Pod) int {
		if a.Class == b.Class {
			return 0
		}
		return cmp.Or(
			cmp.Compare(len(b.Class.Request), len(a.Class.Request)),
			cmp.Compare(bulk(b.Class), bulk(a.Class)),
			cmp.Compare(a.Class.Index, b.Class.Index))
	})
}

// tightChoices is how many nodes with room are compared for each pod. More find no less
// waste, as they are the likelier to go themselves.
const tightChoices = 8

func (p *Placer) tightest(c *fit.Class) *fit.Node {
	var best *fit.Node
	least := 0.0
	seen := 0
	for n := range p.fitting(c) {
		if waste := p.gauge.waste(c, n); best == nil || waste < least {
			best = n
			least = waste
		}
		seen++
		if seen == tightChoices {
			break
		}
	}
	return best
}

// fitting yields the nodes on which a pod of the class may run: the receivers in their order, and then new machines.
func (p *Placer) fitting(c *fit.Class) iter.Seq[*fit.Node] {
	filter := c.Filter()
	admitting, known := p.admitting[filter]
	if !known {
		admitting = slices.DeleteFunc(slices.Clone(p.receivers), func(n *fit.Node) bool { return !filter.AdmitsNode(n) })
		p.admitting[filter] = admitting
	}
	return func(yield func(*fit.Node) bool) {
		for _, n := range admitting {
			if p.state.HasRoom(c, n) && p.state.Fits(c, n) && !yield(n) {
				return
			}
		}
		for n := range p.state.WithRoom(c, len(p.snap.Nodes)) {
			if p.state.Fits(c, n) && !yield(n) {
				return
			}
		}
	}
}
