package verify

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// daemonsOn returns the daemons for which a machine must have room.
func (ls *loads) daemonsOn(m *model.Machine) []*model.Shape {
	starting, _ := ls.sortDaemons(m)
	return starting
}

// sortDaemons divides the daemons that a machine will run, or may run for all that is known of it, into those that
// start and those that stay pending for want of room. A critical one never may, where its pool can do better.
func (ls *loads) sortDaemons(m *model.Machine) (starting, pending []*model.Shape) {
	if ls.allDaemons == nil {
		ls.queueDaemons()
	}
	absent := func(d *model.Shape) bool { return barred(d, m) }
	if !overfills(m, &load{}, ls.allDaemons.amountsOn(m)) {
		if !slices.ContainsFunc(ls.daemonQueue, absent) {
			return ls.daemonQueue, nil
		}
		return slices.DeleteFunc(slices.Clone(ls.daemonQueue), absent), nil
	}
	used := &load{}
	for _, d := range ls.daemonQueue {
		switch {
		case absent(d):
		case !overfills(m, used, requested(ls.needOn(m, d), d)) || d.Critical() && ls.catersFor(m.Pool, d):
			ls.add(used, d, 1, nil)
			starting = append(starting, d)
		default:
			pending = append(pending, d)
		}
	}
	return starting, pending
}

// queueDaemons puts the daemons in the order in which they are taken to start, without those that all work could preempt.
func (ls *loads) queueDaemons() {
	ls.daemonQueue = slices.Clone(ls.s.Daemons)
	if slices.ContainsFunc(ls.daemonQueue, ls.lowly) && !ls.someNeverPreempt() {
		ls.daemonQueue = slices.DeleteFunc(ls.daemonQueue, ls.lowly)
	}
	slices.SortStableFunc(ls.daemonQueue, func(a, b *model.Shape) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), model.LargestFirst(a, b))
	})
	ls.allDaemons = &load{}
	for _, d := range ls.daemonQueue {
		ls.add(ls.allDaemons, d, 1, nil)
	}
}

// lowly reports whether a daemon's priority is that of expendable pods.
func (ls *loads) lowly(d *model.Shape) bool { return d.Priority < ls.s.Settings.ExpendableBelow }

func (ls *loads) someNeverPreempt() bool {
	never := func(pod *model.Pod) bool { return pod.Shape.NeverPreempts && ls.matters(pod) }
	return slices.ContainsFunc(ls.s.Pending, never) ||
		slices.ContainsFunc(ls.s.Nodes, func(n *model.Node) bool { return slices.ContainsFunc(n.Pods, never) })
}

func overfills(m *model.Machine, used *load, more []amount) bool {
	return slices.ContainsFunc(more, func(a amount) bool { return used.on(m, a.name)+a.value > m.Allocatable.Supply(a.name) })
}

// requested leaves the slots of a daemon's volumes out of its need.
func requested(need []amount, d *model.Shape) []amount {
	if len(d.Volumes) == 0 {
		return need
	}
	return slices.DeleteFunc(slices.Clone(need), func(a amount) bool { return a.name != model.Pods && d.Requests[a.name] == 0 })
}

func barred(d *model.Shape, m *model.Machine) bool {
	return untolerated(d, m) != nil || slices.ContainsFunc(d.NodeRules, func(rule model.NodeRule) bool {
		return !slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return meets(m, term, true) })
	})
}

func (ls *loads) tooSmall(m *model.Machine, d *model.Shape) bool {
	return slices.ContainsFunc(ls.needOn(m, d), func(a amount) bool {
		return a.name != model.Pods && a.value > m.Allocatable.Supply(a.name) && d.Requests[a.name] > 0
	})
}

type poolDaemon struct {
	pool   string
	daemon *model.Shape
}

// catersFor reports whether a daemon is of an agent's size, and fits one of the plainest machines of a pool that it may run on.
func (ls *loads) catersFor(pool string, d *model.Shape) bool {
	caters, known := ls.catered[poolDaemon{pool, d}]
	if known {
		return caters
	}
	var offered, holding []model.Resort
	for _, o := range ls.s.Offerings {
		if o.Pool == pool && !o.Burstable && !barred(d, &o.Machine) {
			offered = append(offered, o.Resort)
			if !ls.tooSmall(&o.Machine, d) {
				holding = append(holding, o.Resort)
			}
		}
	}
	caters = !d.Outsized() && !ls.lowly(d) && len(holding) > 0 && slices.Min(holding) == slices.Min(offered)
	ls.catered[poolDaemon{pool, d}] = caters
	return caters
}

// cramped reports whether a machine leaves pending a daemon that its pool caters for, unless those are too large together.
func (ls *loads) cramped(m *model.Machine) bool {
	_, pending := ls.sortDaemons(m)
	if !slices.ContainsFunc(pending, func(d *model.Shape) bool { return ls.catersFor(m.Pool, d) }) {
		return false
	}
	total := model.Resources{}
	for _, d := range ls.s.Daemons {
		if !d.Critical() && ls.catersFor(m.Pool, d) {
			total.Add(d.Requests, 1)
			total[model.Pods]++
		}
	}
	return model.BeyondAgents(total) == ""
}

// holdsDaemons reports whether a new machine has room for all its daemons together.
func (ls *loads) holdsDaemons(m *model.Machine) bool {
	return !ls.cramped(m) && holds(m, &load{}, ls.overhead(m), nil) == nil
}

// checkRoomMaking holds the removal of a node for a daemon's sake to its purpose: a daemon's pod lacks room
// there, the node is not itself such a replacement, and the machines that replace it hold all their daemons.
func (c *removalCheck) checkRoomMaking(rm removal, loads *loads) {
	used := &load{}
	for _, pod := range rm.node.Pods {
		loads.add(used, pod.Shape, 1, nil)
	}
	lacksRoom := slices.ContainsFunc(rm.node.WaitingDaemons, func(pod *model.Pod) bool {
		own := &load{}
		loads.add(own, pod.Shape, 1, nil)
		return pod.Refused == nil && !loads.lowly(pod.Shape) && holds(&rm.node.Machine, used, own, nil) != nil
	})
	if !lacksRoom || rm.node.MadeRoom {
		c.fail(Policy, blameRemoval(rm.Node), "node %s has no daemon that lacks room, or was itself bought to make room for one", rm.Node)
	}
	for _, h := range c.launches() {
		if h.launch.Move == rm.Move && !loads.holdsDaemons(h.Machine) {
			c.fail(Resources, blameRemoval(rm.Node), "launch %s, which replaces %s, is too small for its daemons", h.name, rm.Node)
		}
	}
}
