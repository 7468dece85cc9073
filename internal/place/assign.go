package place

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Assignment is a pod and the node that is meant for it, which is nil if there is none.
type Assignment struct {
	Pod
	Node *fit.Node
}

// Nominated puts waiting pods where the scheduler or an earlier plan meant them to go, and returns the
// others. A packing is too tight to be found again by chance, so this is what keeps plans stable.
func (p *Placer) Nominated(pods []*model.Pod) []*model.Pod {
	if !slices.ContainsFunc(pods, func(pod *model.Pod) bool { return pod.Nominated != "" }) {
		return pods
	}
	var others []*model.Pod
	var nominated []Assignment
	for _, pod := range pods {
		if n := p.state.Node(pod.Nominated); n != nil && !n.Closed && !n.Removed && !p.state.ClassOf(pod).MovesByChoice() {
			nominated = append(nominated, Assignment{Pod{pod, p.state.ClassOf(pod)}, n})
		} else {
			others = append(others, pod)
		}
	}
	slices.SortStableFunc(nominated, func(a, b Assignment) int { return cmp.Compare(b.Shape.Priority, a.Shape.Priority) })
	// Neap had its say when the pod was nominated.
	p.state.AsScheduler(func() {
		for _, refused := range p.assignInSomeOrder(nominated) {
			b := Batch{refused.Class, []*model.Pod{refused.Pod.Pod}}
			if p.preemptible {
				p.preemptOn(&b, refused.Node)
			}
			others = append(others, b.Pods...)
		}
	})
	return others
}

// AsPlanned puts moving pods where their move meant them to go, which a greedy search may not find again.
// It places the rest tightly, and returns those that have no room.
func (p *Placer) AsPlanned(pods []Pod) []Pod {
	planned := make([]Assignment, len(pods))
	for i, pod := range pods {
		planned[i] = Assignment{pod, p.state.Node(pod.Nominated)}
	}
	var rest []Pod
	for _, refused := range p.assignInRounds(planned) {
		rest = append(rest, refused.Pod)
	}
	return p.Tightly(rest)
}

// mostOrders is how many orders are tried for nominated pods.
const mostOrders = 6

// assignInSomeOrder is Assign, but looks for a better order if pods are refused only for coming
// after those that their rules count.
func (p *Placer) assignInSomeOrder(all []Assignment) []Assignment {
	order := slices.Clone(all)
	for range mostOrders {
		var refused []Assignment
		late := map[*fit.Class]bool{}
		kept := p.state.Try(func() bool {
			refused = p.Assign(slices.Clone(order))
			for _, a := range refused {
				if rule := p.state.Check(a.Class, a.Node).Rule; rule == fit.Spread || rule == fit.DomainCap || rule == fit.Affinity {
					late[a.Class] = true
				}
			}
			return len(late) == 0
		})
		if kept {
			return refused
		}
		first := slices.DeleteFunc(slices.Clone(order), func(a Assignment) bool { return !late[a.Class] })
		order = append(first, slices.DeleteFunc(order, func(a Assignment) bool { return late[a.Class] })...)
	}
	return p.Assign(all)
}

// Assign places pods on their nodes, coming back to those that other pods must precede. It returns
// the assignments that were refused, and overwrites its argument.
func (p *Placer) Assign(all []Assignment) []Assignment {
	var refused []Assignment
	for len(all) > 0 {
		// The pods of a class are neighbours. A spread admits them in turn by domain, so each run is finished before the next.
		end := 1
		for end < len(all) && all[end].Class == all[0].Class {
			end++
		}
		refused = append(refused, p.assignInRounds(all[:end])...)
		all = all[end:]
	}
	return p.assignInRounds(refused)
}

// assignInRounds goes over the assignments until no more are taken, as a spread may admit a pod only once others have their places.
func (p *Placer) assignInRounds(left []Assignment) []Assignment {
	for {
		before := len(left)
		left = slices.DeleteFunc(left, func(a Assignment) bool { return a.Node != nil && p.put(a.Pod, a.Node) })
		if len(left) == before {
			return left
		}
	}
}

// Slot is room on a node for any one pod of a batch.
type Slot struct {
	Batch *Batch
	Node  *fit.Node
}

// FillSlots puts a pod in each slot, in their order. It goes back and forth over those that were
// refused, for as long as that places any. It overwrites its argument.
func (p *Placer) FillSlots(slots []Slot) {
	fill := func(s Slot) bool { return p.Next(s.Batch, s.Node) }
	slots = slices.DeleteFunc(slots, fill)
	for {
		before := len(slots)
		slots = slices.DeleteFunc(slots, fill)
		if len(slots) == before {
			return
		}
		slices.Reverse(slots)
	}
}
