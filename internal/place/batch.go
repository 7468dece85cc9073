package place

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Batch is the pods of one class that still need a node. They are placed from the front.
type Batch struct {
	Class *fit.Class
	Pods  []*model.Pod
}

// Batches groups pods by class: the highest priority first, and within it the largest pods.
func (p *Placer) Batches(pods []*model.Pod) []*Batch {
	var all []*Batch
	byClass := map[*fit.Class]*Batch{}
	for start, end := 0, 0; start < len(pods); start = end {
		c := p.state.ClassOf(pods[start])
		for end < len(pods) && p.state.ClassOf(pods[end]) == c {
			end++
		}
		if b := byClass[c]; b != nil {
			b.Pods = append(b.Pods, pods[start:end]...)
			continue
		}
		byClass[c] = &Batch{Class: c, Pods: slices.Clone(pods[start:end])}
		all = append(all, byClass[c])
	}
	total := make([]float64, len(p.state.Resources()))
	for _, b := range all {
		for dim, amount := range b.Class.Request {
			total[dim] += float64(amount) * float64(len(b.Pods))
		}
	}
	bulk := make(map[*Batch]float64, len(all))
	for _, b := range all {
		for dim, amount := range b.Class.Request {
			bulk[b] += float64(amount) / (total[dim] + 1)
		}
	}
	slices.SortStableFunc(all, func(a, b *Batch) int {
		return cmp.Or(cmp.Compare(b.Class.Shape.Priority, a.Class.Shape.Priority), cmp.Compare(bulk[b], bulk[a]))
	})
	return all
}

// Unplaced returns the pods that the batches have left.
func Unplaced(batches []*Batch) []*model.Pod {
	var pods []*model.Pod
	for _, b := range batches {
		pods = append(pods, b.Pods...)
	}
	return pods
}

// Count returns how many pods the batches have left.
func Count(batches []*Batch) int {
	pods := 0
	for _, b := range batches {
		pods += len(b.Pods)
	}
	return pods
}

// Unfinished returns the batches that have pods left, in a new slice.
func Unfinished(batches []*Batch) []*Batch {
	return slices.DeleteFunc(slices.Clone(batches), func(b *Batch) bool { return len(b.Pods) == 0 })
}

// Try runs a trial whose changes to the batches are undone with its changes to the state.
func (p *Placer) Try(batches []*Batch, trial func() bool) bool {
	before := make([][]*model.Pod, len(batches))
	for i, b := range batches {
		before[i] = b.Pods
	}
	kept := p.state.Try(trial)
	if !kept {
		for i, b := range batches {
			b.Pods = before[i]
		}
	}
	return kept
}

// Next places the batch's next pod on a node if it may run there, and reports whether it did.
func (p *Placer) Next(b *Batch, n *fit.Node) bool {
	if len(b.Pods) == 0 {
		return false
	}
	placed := p.put(Pod{b.Pods[0], b.Class}, n)
	if placed {
		b.Pods = b.Pods[1:]
	}
	return placed
}

// FillNode places as many of the batch's pods on the node as may run there.
func (p *Placer) FillNode(b *Batch, n *fit.Node) {
	for placed := true; placed; {
		placed = p.Next(b, n)
	}
}
