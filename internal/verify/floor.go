package verify

import (
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
)

// floorCheck holds removals by choice to floors and headroom.
type floorCheck struct {
	*endState
	*report
	loads *loads
}

// checkFloors checks that removals by choice take no total below its floor, or further below it.
func (c *floorCheck) checkFloors(chosen []removal) {
	hold := func(kind Kind, what string, floor int64, size func(*model.Machine) int64) {
		if floor <= 0 {
			return
		}
		var end, lost int64
		for _, h := range c.hosts {
			end += size(h.Machine)
			if h.launch != nil && h.launch.Move > 0 {
				lost -= size(h.Machine)
			}
		}
		for _, rm := range chosen {
			lost += size(&rm.node.Machine)
		}
		if lost > 0 && end < floor {
			apart := func(rm removal) bool { return size(&rm.node.Machine) == 0 }
			c.fail(kind, blameRemovals(slices.DeleteFunc(slices.Clone(chosen), apart)), "%s would be %d, and the floor is %d", what, end, floor)
		}
	}
	count := func(in func(*model.Machine) bool) func(*model.Machine) int64 {
		return func(m *model.Machine) int64 {
			if in(m) {
				return 1
			}
			return 0
		}
	}

	hold(Floor, "the cluster's nodes", int64(c.s.Settings.FloorNodes), func(*model.Machine) int64 { return 1 })
	for name, floor := range c.s.Settings.Floor {
		hold(Floor, "the cluster's "+string(name), floor, func(m *model.Machine) int64 { return m.Allocatable[name] })
	}
	for _, pool := range c.s.Pools {
		hold(Floor, "the nodes of pool "+pool.Name, int64(pool.MinNodes), count(func(m *model.Machine) bool { return m.Pool == pool.Name }))
	}
	sizes := map[string]int{}
	for _, h := range c.hosts {
		sizes[h.Group]++
	}
	for _, group := range c.s.Groups {
		floor := group.Min
		if group.Options.ZeroOrMax && sizes[group.Name] > 0 {
			floor = group.Max
		}
		hold(Group, "the nodes of group "+group.Name, int64(floor), count(func(m *model.Machine) bool { return m.Group == group.Name }))
	}
}

// checkHeadroom checks that a pool which gives up a node with room for its headroom has that room elsewhere.
// A node that takes no new work has none to give up.
func (c *floorCheck) checkHeadroom(pool *model.Pool, chosen []removal) {
	for _, headroom := range pool.Headroom {
		need := c.loads.need(&model.Shape{Requests: headroom.Requests})
		slots := func(h *host) int64 {
			if c.shutOut(pool, h.Machine) {
				return 0
			}
			resident := c.loads.resident(h, false)
			l := &load{}
			for _, b := range h.arriving {
				if !c.expendable(b.pod.Shape) {
					c.loads.add(l, b.pod.Shape, b.count, nil)
				}
			}
			most := int64(math.MaxInt32)
			for _, a := range need {
				most = min(most, max(0, h.Allocatable.Supply(a.name)-resident.of(a.name)-l.of(a.name))/a.value)
			}
			return most
		}
		var lost, left int64
		for _, rm := range chosen {
			if rm.consolidates() && rm.node.State == model.Ready && !rm.node.Cordoned && rm.node.Mark != model.Closed {
				lost += slots(&host{Machine: &rm.node.Machine, node: rm.node})
			}
		}
		if lost == 0 {
			continue
		}
		for _, h := range c.hosts {
			if h.Pool == pool.Name && left < int64(headroom.Count) {
				left += slots(h)
			}
		}
		if left < int64(headroom.Count) {
			c.fail(Floor, blameRemovals(chosen), "pool %s would have room for %d of the %d pods of its headroom", pool.Name, left, headroom.Count)
		}
	}
}

// shutOut reports whether a machine has a taint that is not the pool's own, so that its room is no headroom.
func (c *floorCheck) shutOut(pool *model.Pool, m *model.Machine) bool {
	return slices.ContainsFunc(m.Taints, func(taint model.Taint) bool {
		return taint.Effect != model.PreferNoSchedule && !slices.ContainsFunc(c.s.Offerings, func(o *model.Offering) bool {
			return o.Pool == pool.Name && slices.ContainsFunc(o.Taints, func(own model.Taint) bool { return own.Key == taint.Key })
		})
	})
}
