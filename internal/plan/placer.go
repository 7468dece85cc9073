package plan

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// evictee is a pod that needs another home.
type evictee struct {
	pod   *model.Pod
	class *fit.Class
}

// placer finds room for pods on the nodes that a state has already.
type placer struct {
	state *fit.State
	// compute is the dimension of processor time: CPU, or MHz where work is measured so.
	compute int
	// scales holds, by node index, the inverse of each machine's compute and memory.
	scales []scale
	// packs is that of the snapshot's cluster.
	packs bool
	// receivers are those of the snapshot's nodes that may get pods, best first. admitting has them by filter, once asked for.
	receivers []*fit.Node
	admitting map[*fit.Filter][]*fit.Node
	// existing counts the snapshot's nodes, which come before all that were added.
	existing int
	// tried counts the searches for a node.
	tried int
}

type scale struct {
	machine         *model.Machine
	compute, memory float64
}

func newPlacer(s *model.Snapshot, state *fit.State) *placer {
	h := &placer{state: state, compute: fit.CPU, packs: s.Packs, existing: len(s.Nodes)}
	h.prefer(state.Nodes()[:h.existing])
	if slices.ContainsFunc(s.Nodes, func(n *model.Node) bool { return n.Allocatable[model.MHz] > 0 }) {
		h.compute = state.Dim(model.MHz)
	}
	return h
}

// prefer says which of the snapshot's nodes may get pods, best first.
func (h *placer) prefer(receivers []*fit.Node) {
	h.receivers = receivers
	h.admitting = map[*fit.Filter][]*fit.Node{}
}

// fitting yields the nodes on which a pod of the class may run: the receivers in their order, and then new machines.
func (h *placer) fitting(c *fit.Class) iter.Seq[*fit.Node] {
	filter := h.state.Filter(c)
	admitting, known := h.admitting[filter]
	if !known {
		admitting = slices.DeleteFunc(slices.Clone(h.receivers), func(n *fit.Node) bool { return !filter.AdmitsNode(n) })
		h.admitting[filter] = admitting
	}
	return func(yield func(*fit.Node) bool) {
		for _, n := range admitting {
			if h.state.HasRoom(c, n) && h.state.Fits(c, n) && !yield(n) {
				return
			}
		}
		for n := range h.state.Roomy(c, h.existing) {
			if h.state.Fits(c, n) && !yield(n) {
				return
			}
		}
	}
}

// free is the share of a node's compute, and of its memory, that would be free with so many more pods.
func (h *placer) free(c *fit.Class, n *fit.Node, pods int64) (compute, memory float64) {
	for n.Index >= len(h.scales) {
		h.scales = append(h.scales, scale{})
	}
	s := &h.scales[n.Index]
	if s.machine != n.Machine {
		inverse := func(dim int) float64 { return 1 / float64(max(n.Allocatable[h.state.Resources()[dim]], 1)) }
		*s = scale{n.Machine, inverse(h.compute), inverse(fit.Memory)}
	}
	return float64(n.Free[h.compute]-pods*c.Alone(h.compute)) * s.compute, float64(n.Free[fit.Memory]-pods*c.Request[fit.Memory]) * s.memory
}

// slack is how much of a node's compute and memory would be free with one more pod, from 0 to 2.
func (h *placer) slack(c *fit.Class, n *fit.Node) float64 {
	compute, memory := h.free(c, n, 1)
	return compute + memory
}

// waste scores a node for a pod, lowest best. Above all it counts the room that would be stranded, because one
// of compute and memory is used up before the other.
func (h *placer) waste(c *fit.Class, n *fit.Node) float64 {
	const slackWeight = 0.3
	computeBefore, memoryBefore := h.free(c, n, 0)
	compute, memory := h.free(c, n, 1)
	size := computeBefore - compute + memoryBefore - memory
	stranded := math.Abs(compute-memory) - math.Abs(computeBefore-memoryBefore)
	return stranded/max(size, 1e-9) + slackWeight*(compute+memory)
}

// largestFirst returns the pods with those that are hardest to house first, with equal ones together.
func (h *placer) largestFirst(pods []evictee) []evictee {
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

// tightChoices is how many nodes with room are compared for each pod. More find no less
// waste, as they are the likelier to go themselves.
const tightChoices = 8

// tightly puts each pod, largest first, where it leaves the least room, and returns those that have none.
func (h *placer) tightly(pods []evictee) []evictee {
	return h.house(h.largestFirst(pods), h.tightest, false)
}

// allOrNothing is tightly, but it stops at the first pod that can have no room.
func (h *placer) allOrNothing(pods []evictee) []evictee {
	return h.house(h.largestFirst(pods), h.tightest, true)
}

func (h *placer) tightest(c *fit.Class) *fit.Node {
	var best *fit.Node
	least := 0.0
	seen := 0
	for n := range h.fitting(c) {
		if waste := h.waste(c, n); best == nil || waste < least {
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

// asPlanned puts pods where their move meant them to go, which a greedy search may not find again,
// and the rest tightly.
func (h *placer) asPlanned(pods []evictee) []evictee {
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
func (h *placer) onto(nodes []*fit.Node, pods []evictee) []evictee {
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

// forecast places pods as the scheduler will, which knows of no plan: as they come back, each on the
// emptiest node or, if it packs, on the fullest. A discouraged node is its last choice.
func (h *placer) forecast(pods []evictee) []evictee {
	pods = slices.SortedFunc(slices.Values(pods), func(a, b evictee) int {
		return cmp.Or(turn(a.pod.Shape)-turn(b.pod.Shape), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return h.house(pods, func(c *fit.Class) *fit.Node {
		var best *fit.Node
		top := 0.0
		for n := range h.state.Roomy(c, 0) {
			if score := h.score(c, n); (best == nil || score > top) && h.state.Fits(c, n) {
				best = n
				top = score
			}
		}
		return best
	}, false)
}

// score is how much the scheduler likes a node for a pod.
func (h *placer) score(c *fit.Class, n *fit.Node) float64 {
	const mostSlack = 2
	score := h.slack(c, n)
	if h.packs {
		score = mostSlack - score
	}
	if n.Source != nil && n.Source.Mark == model.Discouraged {
		score -= mostSlack
	}
	return score
}

// turn orders evicted pods by when they come back. A StatefulSet's comes only once the old one has stopped.
func turn(shape *model.Shape) int {
	if strings.HasPrefix(shape.Owner, "statefulset/") {
		return 1
	}
	return 0
}

// house goes over the pods until no more find room: one that waits on others gets another turn.
func (h *placer) house(pods []evictee, choose func(*fit.Class) *fit.Node, giveUp bool) []evictee {
	var left []evictee
	for {
		var waiting []evictee
		var refused *fit.Class
		progress := false
		for _, e := range pods {
			var n *fit.Node
			if e.class != refused {
				h.tried++
				n = choose(e.class)
			}
			switch {
			case n != nil:
				h.state.Rely(e.class, n)
				h.state.Add(e.pod, n)
				refused = nil
				progress = progress || len(waiting) > 0
			case giveUp && !h.mayYetFit(e.class):
				return []evictee{e}
			case e.class.Sociable():
				waiting = append(waiting, e)
				refused = e.class
			default:
				left = append(left, e)
				refused = e.class
			}
		}
		if !progress {
			return append(left, waiting...)
		}
		pods = waiting
	}
}

// mayYetFit reports whether some node refuses the class only for where other pods are.
func (h *placer) mayYetFit(c *fit.Class) bool {
	if !c.Sociable() {
		return false
	}
	for n := range h.state.Roomy(c, 0) {
		if h.state.Suits(c, n) {
			return true
		}
	}
	return false
}
