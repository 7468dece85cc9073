package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// daemonsOn returns the daemons for which a machine must have room: those that it will run, or may run for all that is
// known of it. One that the machine could not hold even alone stays pending, and counts only where its pool can do better.
func (ls *loads) daemonsOn(m *model.Machine) []*model.Shape {
	absent := func(d *model.Shape) bool { return barred(d, m) || ls.tooSmall(m, d) && !ls.catersFor(m.Pool, d) }
	if !slices.ContainsFunc(ls.s.Daemons, absent) {
		return ls.s.Daemons
	}
	return slices.DeleteFunc(slices.Clone(ls.s.Daemons), absent)
}

func barred(d *model.Shape, m *model.Machine) bool {
	return untolerated(d, m) != nil || slices.ContainsFunc(d.NodeRules, func(rule model.NodeRule) bool {
		return !slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return meets(m, term, true) })
	})
}

func (ls *loads) tooSmall(m *model.Machine, d *model.Shape) bool {
	return slices.ContainsFunc(ls.need(d), func(a amount) bool {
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
	caters = !d.Outsized() && len(holding) > 0 && slices.Min(holding) == slices.Min(offered)
	ls.catered[poolDaemon{pool, d}] = caters
	return caters
}

// holdsDaemons reports whether a new machine has room for all its daemons together.
func (ls *loads) holdsDaemons(m *model.Machine) bool {
	return holds(m, &load{}, ls.overhead(m), nil) == nil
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
		return holds(&rm.node.Machine, used, own, nil) != nil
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
