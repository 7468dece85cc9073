package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// endState is the cluster as the plan leaves it. The accountant builds it, and the checks read it.
type endState struct {
	*index
	p *model.Plan
	// hosts are the nodes that stay, then the launches.
	hosts   []*host
	staying map[string]*host
	removed map[string]*model.Removal
	// offerings is nil if the plan launches nothing.
	offerings map[offeringID]*model.Offering
	// movedFrom has the node of each pod that moves by choice. It is nil until a fault needs it.
	movedFrom map[*model.Pod]string
}

type offeringID struct {
	pool string
	key  model.Key
	// chosen is model.Offering.Chosen, spelled.
	chosen string
}

func (e *endState) launches() []*host { return e.hosts[len(e.staying):] }

// removalByChoice returns the removal by choice that the plan begins for a node, or nil. The node may be nil too.
func (e *endState) removalByChoice(node *model.Node) *model.Removal {
	if node == nil || going(node) {
		return nil
	}
	if r := e.removed[node.Name]; r != nil && !r.Reason.Forced() {
		return r
	}
	return nil
}

// underWay reports whether a node's removal was begun before the plan, which does not reopen it.
func (e *endState) underWay(node *model.Node) bool { return going(node) && e.staying[node.Name] == nil }

func (e *endState) warns(reason model.Reason, object string) bool {
	return slices.ContainsFunc(e.p.Warnings, func(w model.Warning) bool { return w.Reason == reason && w.Object == object })
}

// host is a machine of the end state.
type host struct {
	*model.Machine
	name string
	// Either node is set, or launch and what it names.
	node     *model.Node
	launch   *model.Launch
	offering *model.Offering
	// alternatives are those of the launch that its pool sells. hostCheck sets them.
	alternatives []*model.Offering
	// arriving is the work that the plan puts here, and placements is the same pod by pod.
	arriving   []batch
	placements []placement
}

// batch is some identical pods, named after the first.
type batch struct {
	pod   *model.Pod
	count int
}

func (h *host) receive(pod *model.Pod) {
	if last := len(h.arriving) - 1; last >= 0 && h.arriving[last].pod.Shape == pod.Shape {
		h.arriving[last].count++
		return
	}
	h.arriving = append(h.arriving, batch{pod, 1})
}

// placement is a pod that the plan puts on a host, and for a running one where it comes from.
type placement struct {
	pod  *model.Pod
	from *model.Node
	// removal is set if the pod moves by choice, in a move that this plan begins.
	removal *model.Removal
}
