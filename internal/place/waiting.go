package place

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Waiting places waiting pods on open nodes, those that were added too, and returns the pods for which there is no room.
func (p *Placer) Waiting(pods []*model.Pod) []*model.Pod {
	batches := p.Batches(p.Nominated(pods))
	p.Fill(batches)
	return Unplaced(batches)
}

// Fill places what it can of the batches on the nodes that there are.
func (p *Placer) Fill(batches []*Batch) {
	for again := true; again; {
		before := Count(batches)
		for _, b := range batches {
			p.fillFor(b)
		}
		batches = slices.DeleteFunc(Unfinished(batches), func(b *Batch) bool { return !b.Class.DependsOnPods() })
		again = len(batches) > 0 && Count(batches) < before
	}
}

func (p *Placer) fillFor(b *Batch) {
	for from := 0; len(b.Pods) > 0; {
		n, first := p.preferred(b.Class, from)
		if n == nil && from > 0 && b.Class.DependsOnPods() {
			n, first = p.preferred(b.Class, 0)
		}
		if n == nil {
			break
		}
		from = first
		if b.Class.SoftRules().AboutPods() {
			p.Next(b, n)
		} else {
			p.FillNode(b, n)
		}
	}
	if p.preemptible {
		p.preempt(b)
	}
}

// preferred chooses among the first few nodes that admit the class: by its soft rules, then a node
// that is there to stay, then the one that it fills best. first is the index of the first of them.
func (p *Placer) preferred(c *fit.Class, from int) (best *fit.Node, first int) {
	const choices = 24
	var least [3]float64
	seen := 0
	for n := range p.state.WithRoom(c, from) {
		if !p.state.Fits(c, n) {
			continue
		}
		score := [3]float64{float64(c.Penalty(n)), 0, 0}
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
func (p *Placer) preempt(b *Batch) {
	for _, n := range p.state.Nodes() {
		if len(b.Pods) == 0 {
			return
		}
		p.preemptOn(b, n)
	}
}

func (p *Placer) preemptOn(b *Batch, n *fit.Node) {
	victim := func(r *fit.Resident) bool { return !r.Planned() && !r.Preempted && p.snap.Expendable(r.Pod.Shape) }
	if n.Closed || !p.snap.Preempts(b.Class.Shape) || !slices.ContainsFunc(n.Residents, victim) {
		return
	}
	p.state.Try(func() bool {
		before := len(b.Pods)
		for _, r := range n.Residents {
			if len(b.Pods) > 0 && victim(r) {
				p.state.Preempt(r)
				p.FillNode(b, n)
			}
		}
		return len(b.Pods) < before
	})
}

// Preempts reports whether the plan counts on the room of some expendable pod of the node.
func (p *Placer) Preempts(n *fit.Node) bool {
	return p.preemptible && slices.ContainsFunc(n.Residents, func(r *fit.Resident) bool { return r.Preempted })
}
