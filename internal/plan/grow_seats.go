package plan

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// seat is a pod and the node that is meant for it.
type seat struct {
	pod   *model.Pod
	class *fit.Class
	node  *fit.Node
}

// placeNominated puts pods where the scheduler or an earlier plan meant them to go, and returns the
// others. A packing is too tight to be found again by chance, so this is what keeps plans stable.
func (p *planner) placeNominated(pods []*model.Pod) []*model.Pod {
	if !slices.ContainsFunc(pods, func(pod *model.Pod) bool { return pod.Nominated != "" }) {
		return pods
	}
	var others []*model.Pod
	var seats []seat
	for _, pod := range pods {
		if n := p.state.Node(pod.Nominated); n != nil && !n.Closed && !n.Removed && !p.state.ClassOf(pod).Bound() {
			seats = append(seats, seat{pod, p.state.ClassOf(pod), n})
		} else {
			others = append(others, pod)
		}
	}
	slices.SortStableFunc(seats, func(a, b seat) int { return cmp.Compare(b.pod.Shape.Priority, a.pod.Shape.Priority) })
	// Neap had its say when the pod was nominated.
	p.state.AsScheduler(func() {
		for _, s := range p.seatInSomeOrder(seats) {
			b := batch{s.class, []*model.Pod{s.pod}}
			if p.preemptible {
				p.preemptOn(&b, s.node)
			}
			others = append(others, b.pods...)
		}
	})
	return others
}

// seatInSomeOrder is seatAll, but looks for a better order if pods are refused only for coming
// after those that their rules count.
func (p *planner) seatInSomeOrder(seats []seat) []seat {
	order := slices.Clone(seats)
	for range 6 {
		var refused []seat
		late := map[*fit.Class]bool{}
		if p.state.Try(func() bool {
			refused = p.seatAll(slices.Clone(order))
			for _, s := range refused {
				if rule := p.state.Check(s.class, s.node).Rule; rule == fit.Spread || rule == fit.DomainCap || rule == fit.Affinity {
					late[s.class] = true
				}
			}
			return len(late) == 0
		}) {
			return refused
		}
		first := slices.DeleteFunc(slices.Clone(order), func(s seat) bool { return !late[s.class] })
		order = append(first, slices.DeleteFunc(order, func(s seat) bool { return late[s.class] })...)
	}
	return p.seatAll(seats)
}

// seatAll places pods on their nodes, coming back to those that other pods must precede. It returns the seats not taken.
func (p *planner) seatAll(seats []seat) []seat {
	var refused []seat
	for len(seats) > 0 {
		// The pods of a class are neighbours. A spread admits them in turn by domain, so each run is finished before the next.
		end := 1
		for end < len(seats) && seats[end].class == seats[0].class {
			end++
		}
		refused = append(refused, p.seatRepeatedly(seats[:end])...)
		seats = seats[end:]
	}
	return p.seatRepeatedly(refused)
}

func (p *planner) seatRepeatedly(seats []seat) []seat {
	for {
		before := len(seats)
		seats = slices.DeleteFunc(seats, func(s seat) bool { return p.put(s.pod, s.class, s.node) })
		if len(seats) == before {
			return seats
		}
	}
}

// recall places pods that have lost their hints on the empty nodes that were bought for them. The
// planner is deterministic: planning without those nodes buys them again, and shows what each was for.
// It reports whether that placed all the pods, and otherwise changes nothing.
func (p *planner) recall(pods []*model.Pod) bool {
	type kind struct {
		pool string
		model.Key
	}
	return p.state.Try(func() bool {
		pods = p.placeNominated(pods)
		var empty []*fit.Node
		for _, n := range p.state.Nodes() {
			idle := !slices.ContainsFunc(n.Residents, func(r *fit.Resident) bool { return !r.Pod.Shape.Daemon })
			if idle && n.Source != nil && n.Pool != "" && !n.Closed && !n.Removed {
				empty = append(empty, n)
			}
		}
		if len(empty) == 0 || !roomInAll(p.state, pods) {
			return false
		}
		var seats []seat
		p.state.Try(func() bool {
			spare := map[kind][]*fit.Node{}
			for _, n := range empty {
				spare[kind{n.Pool, n.Key()}] = append(spare[kind{n.Pool, n.Key()}], n)
				p.state.RemoveNode(n)
			}
			var bought []*launch
			arrivals := p.state.Arrivals(func() { bought, _ = p.buy(pods, terms{useRoom: true}) })
			twins := map[*fit.Node]*fit.Node{}
			for _, l := range bought {
				k := kind{l.node.Pool, l.node.Key()}
				if len(spare[k]) == 0 {
					return false
				}
				twins[l.node] = spare[k][0]
				spare[k] = spare[k][1:]
			}
			for _, r := range arrivals {
				seats = append(seats, seat{r.Pod, r.Class, cmp.Or(twins[r.Node], r.Node)})
			}
			return false
		})
		return len(seats) == len(pods) && len(p.seatAll(seats)) == 0
	})
}

// roomInAll reports whether the open nodes together have the resources that the pods ask for.
func roomInAll(state *fit.State, pods []*model.Pod) bool {
	free := make([]float64, len(state.Resources()))
	for _, n := range state.Nodes() {
		for dim := range free {
			if !n.Closed && !n.Removed {
				free[dim] += float64(max(n.Free[dim], 0))
			}
		}
	}
	for _, pod := range pods {
		for dim, amount := range state.Class(pod.Shape).Request {
			free[dim] -= float64(amount)
		}
	}
	return slices.Min(free) >= 0
}

// awaitsVictims reports whether all that keeps a pod off the node it is nominated for is pods that are ending.
func (p *planner) awaitsVictims(pod *model.Pod) bool {
	if pod.Nominated == "" {
		return false
	}
	n := p.state.Node(pod.Nominated)
	c := p.state.Class(pod.Shape)
	awaits := false
	if n == nil || !slices.ContainsFunc(n.Residents, func(r *fit.Resident) bool { return r.Pod.Terminating }) || p.state.Fits(c, n) {
		return false
	}
	p.state.Try(func() bool {
		b := batch{c, []*model.Pod{pod}}
		p.preemptOn(&b, n)
		if len(b.pods) == 0 {
			return false
		}
		for _, r := range slices.Clone(n.Residents) {
			if r.Pod.Terminating {
				p.state.Remove(r)
			}
		}
		awaits = p.state.Fits(c, n)
		return false
	})
	return awaits
}
