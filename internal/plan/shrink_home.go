package plan

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// evictee is a pod that needs another home.
type evictee struct {
	pod   *model.Pod
	class *fit.Class
}

// homing finds room for pods on the nodes that a state has already.
type homing struct {
	state *fit.State
	// compute is the dimension of processor time: CPU, or MHz where work is measured so.
	compute int
	// scales holds, by node index, the inverse of each machine's compute and memory.
	scales []scale
}

type scale struct {
	machine         *model.Machine
	compute, memory float64
}

func newHoming(s *model.Snapshot, state *fit.State) *homing {
	h := &homing{state: state, compute: fit.CPU}
	if slices.ContainsFunc(s.Nodes, func(n *model.Node) bool { return n.Allocatable[model.MHz] > 0 }) {
		h.compute = state.Dim(model.MHz)
	}
	return h
}

// slack is how much of a node's compute and memory would be free with one more pod, from 0 to 2.
func (h *homing) slack(c *fit.Class, n *fit.Node) float64 {
	for n.Index >= len(h.scales) {
		h.scales = append(h.scales, scale{})
	}
	s := &h.scales[n.Index]
	if s.machine != n.Machine {
		inverse := func(dim int) float64 { return 1 / float64(max(n.Allocatable[h.state.Resources()[dim]], 1)) }
		*s = scale{n.Machine, inverse(h.compute), inverse(fit.Memory)}
	}
	return float64(n.Free[h.compute]-c.Alone(h.compute))*s.compute + float64(n.Free[fit.Memory]-c.Request[fit.Memory])*s.memory
}

// largestFirst returns the pods with those that are hardest to house first, with equal ones together.
func (h *homing) largestFirst(pods []evictee) []evictee {
	bulk := func(c *fit.Class) int64 { return model.Bulk(c.Alone(h.compute), c.Request[fit.Memory]) }
	return slices.SortedStableFunc(slices.Values(pods), func(a, b evictee) int {
		if a.class == b.class {
			return 0
		}
		return cmp.Or(
			cmp.Compare(len(b.class.Request), len(a.class.Request)),
			cmp.Compare(bulk(b.class), bulk(a.class)),
			cmp.Compare(a.class.Index, b.class.Index))
	})
}

// tightChoices is how many nodes with room are compared for each pod. More find a little less
// waste, at a cost that grows with the cluster.
const tightChoices = 24

// tightly puts each pod, largest first, where it leaves the least room, and returns those that have none.
func (h *homing) tightly(pods []evictee) []evictee {
	return h.house(h.largestFirst(pods), h.tightest, false)
}

// allOrNothing is tightly, but it stops at the first pod that can have no room.
func (h *homing) allOrNothing(pods []evictee) []evictee {
	return h.house(h.largestFirst(pods), h.tightest, true)
}

func (h *homing) tightest(c *fit.Class) *fit.Node {
	var best *fit.Node
	least, seen := 0.0, 0
	for n := range h.state.Roomy(c, 0) {
		if !h.state.Fits(c, n) {
			continue
		}
		if slack := h.slack(c, n); best == nil || slack < least {
			best, least = n, slack
		}
		if seen++; seen == tightChoices {
			break
		}
	}
	return best
}

// asPlanned puts pods where their move meant them to go, which a greedy search may not find again,
// and the rest tightly.
func (h *homing) asPlanned(pods []evictee) []evictee {
	rest := slices.Clone(pods)
	// A spread may admit a pod only once others have their places.
	for before := -1; before != len(rest); {
		before = len(rest)
		rest = slices.DeleteFunc(rest, func(e evictee) bool {
			n := h.state.Node(e.pod.Nominated)
			if n == nil || !h.state.Fits(e.class, n) {
				return false
			}
			h.state.Add(e.pod, n)
			return true
		})
	}
	return h.tightly(rest)
}

// onto puts each pod on the first of some nodes that takes it, and returns the rest.
func (h *homing) onto(nodes []*fit.Node, pods []evictee) []evictee {
	if len(nodes) == 0 {
		return pods
	}
	return h.house(pods, func(c *fit.Class) *fit.Node {
		if i := slices.IndexFunc(nodes, func(n *fit.Node) bool { return h.state.Fits(c, n) }); i >= 0 {
			return nodes[i]
		}
		return nil
	}, false)
}

// loosely places pods as a scheduler does that knows of no plan: as they come, each on the emptiest node.
func (h *homing) loosely(pods []evictee) []evictee {
	return h.house(pods, func(c *fit.Class) *fit.Node {
		var best *fit.Node
		most := 0.0
		for n := range h.state.Roomy(c, 0) {
			if slack := h.slack(c, n); (best == nil || slack > most) && h.state.Fits(c, n) {
				best, most = n, slack
			}
		}
		return best
	}, false)
}

// house goes over the pods until no more find room: one that waits on others gets another turn.
func (h *homing) house(pods []evictee, choose func(*fit.Class) *fit.Node, giveUp bool) []evictee {
	var left []evictee
	for {
		var waiting []evictee
		var refused *fit.Class
		progress := false
		for _, e := range pods {
			var n *fit.Node
			if e.class != refused {
				n = choose(e.class)
			}
			switch shape := e.class.Shape; {
			case n != nil:
				h.state.Rely(e.class, n)
				h.state.Add(e.pod, n)
				refused, progress = nil, progress || len(waiting) > 0
			case len(shape.Affinity)+len(shape.Spreads) > 0:
				waiting, refused = append(waiting, e), e.class
			case giveUp:
				return []evictee{e}
			default:
				left, refused = append(left, e), e.class
			}
		}
		if !progress {
			return append(left, waiting...)
		}
		pods = waiting
	}
}
