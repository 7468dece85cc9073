package plan

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// batch is the pods of one class that still need a node.
type batch struct {
	class *fit.Class
	pods  []*model.Pod
}

// batches groups pods by class: the highest priority first, and within it the largest pods.
func (p *planner) batches(pods []*model.Pod) []*batch {
	var all []*batch
	byClass := map[*fit.Class]*batch{}
	for start, end := 0, 0; start < len(pods); start = end {
		c := p.state.ClassOf(pods[start])
		for end < len(pods) && p.state.ClassOf(pods[end]) == c {
			end++
		}
		if b := byClass[c]; b != nil {
			b.pods = append(b.pods, pods[start:end]...)
			continue
		}
		byClass[c] = &batch{class: c, pods: slices.Clone(pods[start:end])}
		all = append(all, byClass[c])
	}
	total := make([]float64, len(p.state.Resources()))
	for _, b := range all {
		for dim, amount := range b.class.Request {
			total[dim] += float64(amount) * float64(len(b.pods))
		}
	}
	bulk := make(map[*batch]float64, len(all))
	for _, b := range all {
		for dim, amount := range b.class.Request {
			bulk[b] += float64(amount) / (total[dim] + 1)
		}
	}
	slices.SortStableFunc(all, func(a, b *batch) int {
		return cmp.Or(cmp.Compare(b.class.Shape.Priority, a.class.Shape.Priority), cmp.Compare(bulk[b], bulk[a]))
	})
	return all
}

func unplaced(batches []*batch) []*model.Pod {
	var pods []*model.Pod
	for _, b := range batches {
		pods = append(pods, b.pods...)
	}
	return pods
}

func waitingIn(batches []*batch) int {
	pods := 0
	for _, b := range batches {
		pods += len(b.pods)
	}
	return pods
}

// unfinished returns the batches that have pods left, in a new slice.
func unfinished(batches []*batch) []*batch {
	return slices.DeleteFunc(slices.Clone(batches), func(b *batch) bool { return len(b.pods) == 0 })
}

// rehearse runs a trial whose changes to the batches are undone with its changes to the state.
func (p *planner) rehearse(batches []*batch, trial func() bool) bool {
	before := make([][]*model.Pod, len(batches))
	for i, b := range batches {
		before[i] = b.pods
	}
	kept := p.state.Try(trial)
	if !kept {
		for i, b := range batches {
			b.pods = before[i]
		}
	}
	return kept
}

// put places a pod on a node if it may run there.
func (p *planner) put(pod *model.Pod, c *fit.Class, n *fit.Node) bool {
	if !p.state.Fits(c, n) {
		return false
	}
	p.state.Rely(c, n)
	p.state.Add(pod, n)
	return true
}

// next places the batch's next pod on a node if it may run there.
func (p *planner) next(b *batch, n *fit.Node) bool {
	if len(b.pods) == 0 || !p.put(b.pods[0], b.class, n) {
		return false
	}
	b.pods = b.pods[1:]
	return true
}

// placeExisting places pods on open nodes and on the plan's launches, and returns those for which there is no room.
func (p *planner) placeExisting(pods []*model.Pod) []*model.Pod {
	batches := p.batches(p.placeNominated(pods))
	p.useRoom(batches)
	return unplaced(batches)
}

// useRoom places what it can of the batches on the nodes that there are.
func (p *planner) useRoom(batches []*batch) {
	for again := true; again; {
		before := waitingIn(batches)
		for _, b := range batches {
			p.useRoomFor(b)
		}
		batches = slices.DeleteFunc(unfinished(batches), func(b *batch) bool { return !b.class.Sociable() })
		again = len(batches) > 0 && waitingIn(batches) < before
	}
}

func (p *planner) useRoomFor(b *batch) {
	for from := 0; len(b.pods) > 0; {
		n, first := p.bestRoom(b.class, from)
		if n == nil && from > 0 && b.class.Sociable() {
			n, first = p.bestRoom(b.class, 0)
		}
		if n == nil {
			break
		}
		from = first
		if p.state.Choosy(b.class) {
			p.next(b, n)
		} else {
			p.fillWith(b, n)
		}
	}
	if p.preemptible {
		p.preempt(b)
	}
}

// bestRoom chooses among the first few nodes that admit the class: by its soft rules, then a node
// that is there to stay, then the one that it fills best. first is the index of the first of them.
func (p *planner) bestRoom(c *fit.Class, from int) (best *fit.Node, first int) {
	const choices = 24
	var least [3]float64
	seen := 0
	for n := range p.state.Roomy(c, from) {
		if !p.state.Fits(c, n) {
			continue
		}
		score := [3]float64{float64(p.state.Dislike(c, n)), 0, 0}
		switch {
		case n.Source != nil && n.Source.Due != "":
			score[1] = 2
		case n.Source == nil || n.Source.State != model.Ready:
			score[1] = 1
		}
		for dim, amount := range c.Request {
			if amount > 0 {
				score[2] -= float64(amount) / float64(n.Free[dim])
			}
		}
		if best == nil {
			first = n.Index
		}
		if best == nil || slices.Compare(score[:], least[:]) < 0 {
			best = n
			least = score
		}
		seen++
		if seen >= choices && least[0] == 0 || seen >= 8*choices {
			break
		}
	}
	return best, first
}

// preempt places pods in room that running expendable pods would have to give up, as the scheduler will.
func (p *planner) preempt(b *batch) {
	for _, n := range p.state.Nodes() {
		if len(b.pods) == 0 {
			return
		}
		p.preemptOn(b, n)
	}
}

func (p *planner) preemptOn(b *batch, n *fit.Node) {
	victim := func(r *fit.Resident) bool { return r.Arrival == 0 && !r.Waived && p.snap.Expendable(r.Pod.Shape) }
	if n.Closed || p.snap.Expendable(b.class.Shape) || !slices.ContainsFunc(n.Residents, victim) {
		return
	}
	p.state.Try(func() bool {
		before := len(b.pods)
		for _, r := range n.Residents {
			if len(b.pods) > 0 && victim(r) {
				p.state.Waive(r)
				p.fillWith(b, n)
			}
		}
		return len(b.pods) < before
	})
}

// preempts reports whether the plan counts on the room of some expendable pod of the node.
func (p *planner) preempts(n *fit.Node) bool {
	return p.preemptible && slices.ContainsFunc(n.Residents, func(r *fit.Resident) bool { return r.Waived })
}

// fillWith places as many of the batch's pods on the node as may run there.
func (p *planner) fillWith(b *batch, n *fit.Node) {
	for placed := true; placed; {
		placed = p.next(b, n)
	}
}
