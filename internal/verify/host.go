package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// hostCheck applies the rules that concern one machine alone.
type hostCheck struct {
	*endState
	*report
	loads *loads
	// rules spells what each shape asks of a machine's labels and taints.
	rules map[*model.Shape]string
}

func checkHosts(end *endState, loads *loads, faults *report) {
	c := &hostCheck{endState: end, report: faults, loads: loads, rules: map[*model.Shape]string{}}
	for _, h := range c.hosts {
		c.checkHost(h)
		c.checkStandIns(h)
	}
}

func (c *hostCheck) checkHost(h *host) {
	if len(h.arriving) == 0 && h.launch == nil {
		return
	}
	resident := c.loads.resident(h, false)
	arriving := &load{amounts: make([]amount, 0, 4)}
	for _, b := range h.arriving {
		shape := b.pod.Shape
		if h.node != nil && h.node.Cordoned && !tolerates(shape, cordon) {
			c.fail(Taint, c.blamePod(b.pod), "pod %s is placed on %s, which is cordoned", b.pod.Name, h.name)
		}
		if shape.NewNodesOnly && h.node != nil && h.node.State != model.Upcoming {
			c.fail(NodeRule, c.blamePod(b.pod), "pod %s is placed on %s, where the scheduler has refused it", b.pod.Name, h.name)
		}
		if len(shape.Ports) > 0 && (b.count > 1 || clash(shape.Ports, arriving.ports)) {
			c.fail(Port, c.blamePod(b.pod), "pod %s shares a host port with another new pod on %s", b.pod.Name, h.name)
		}
		c.loads.add(arriving, shape, b.count, resident.shared)
	}
	for _, pl := range h.placements {
		if pl.from == nil {
			continue
		}
		for name, amount := range pl.pod.Shape.Shrunk {
			arriving.take(name, amount)
		}
	}
	if f := holds(h.Machine, resident, arriving, h.arriving); f != nil {
		c.fail(f.Kind, c.blameHost(h), "on %s, %s", h.name, f.Detail)
	}
	if h.launch != nil {
		c.checkCramped(h)
		c.checkAlternatives(h, arriving)
		return
	}
	// An expendable pod has no right to the room of another.
	for _, b := range h.arriving {
		if c.expendable(b.pod.Shape) {
			own := &load{}
			c.loads.add(own, b.pod.Shape, b.count, resident.shared)
			if f := holds(h.Machine, c.loads.resident(h, true), own, nil); f != nil {
				c.fail(f.Kind, c.blamePod(b.pod), "on %s, %s", h.name, f.Detail)
			}
		}
	}
	c.checkNeverPreempting(h)
}

// checkNeverPreempting checks that the pods which never preempt fit beside all that a node runs now.
func (c *hostCheck) checkNeverPreempting(h *host) {
	if !slices.ContainsFunc(h.arriving, func(b batch) bool { return b.pod.Shape.NeverPreempts }) {
		return
	}
	resident := c.loads.resident(h, true)
	arriving := &load{}
	for _, b := range h.arriving {
		if b.pod.Shape.NeverPreempts {
			c.loads.add(arriving, b.pod.Shape, b.count, resident.shared)
		}
	}
	if f := holds(h.Machine, resident, arriving, nil); f != nil {
		c.fail(f.Kind, c.blameHost(h), "on %s, without preemption, %s", h.name, f.Detail)
	}
}

// checkStandIns checks that a machine which is bought, or takes pods by choice, has room for the
// requests that its pods lack. A pod that has a machine to itself is judged by its requests alone.
func (c *hostCheck) checkStandIns(h *host) {
	if len(h.placements) == 0 || h.launch == nil && !slices.ContainsFunc(h.placements, func(pl placement) bool { return pl.removal != nil }) {
		return
	}
	var assumed load
	work := 0
	each := func(visit func(shape *model.Shape, count int)) {
		for _, d := range c.loads.comingDaemons(h) {
			visit(d, 1)
		}
		if h.node != nil {
			for _, pod := range h.node.Pods {
				visit(pod.Shape, 1)
			}
		}
		for _, b := range h.arriving {
			visit(b.pod.Shape, b.count)
		}
	}
	each(func(shape *model.Shape, count int) {
		if !c.expendable(shape) {
			assumed.assume(shape, count)
		}
	})
	for _, b := range h.arriving {
		if !c.expendable(b.pod.Shape) {
			work += b.count
		}
	}
	if work < 2 && (h.node == nil || !slices.ContainsFunc(h.node.Pods, c.matters)) {
		return
	}
	for _, a := range assumed.amounts {
		used := a.value
		each(func(shape *model.Shape, count int) {
			if !c.expendable(shape) {
				used += shape.Requests[a.name] * int64(count)
			}
		})
		if has := h.Allocatable.Supply(a.name); used > has {
			c.fail(Resources, c.blameHost(h), "on %s, the pods need %s of %s, with the stand-ins for missing requests", h.name, a.name.Format(used), a.name.Format(has))
		}
	}
}
