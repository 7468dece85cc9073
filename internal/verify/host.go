package verify

import (
	"fmt"
	"slices"

	"github.com/neap/neap/internal/model"
)

// amount is how much of one resource is used.
type amount struct {
	name  model.Resource
	value int64
}

// need returns all that one pod takes of a machine, but for volumes that it may share.
func (c *check) need(shape *model.Shape) []amount {
	need, ok := c.needs[shape]
	if !ok {
		need = append(need, amount{model.Pods, 1})
		for name, value := range shape.Requests {
			if value > 0 {
				need = append(need, amount{name, value})
			}
		}
		for _, v := range shape.Volumes {
			if v.ID == "" {
				need = append(need, amount{model.VolumeSlots(v.Driver), 1})
			}
		}
		c.needs[shape] = need
	}
	return need
}

// load is what some pods take of one machine.
type load struct {
	amounts []amount
	shared  []model.Volume
	ports   []model.Port
}

func (l *load) of(name model.Resource) int64 {
	for _, a := range l.amounts {
		if a.name == name {
			return a.value
		}
	}
	return 0
}

func (l *load) take(name model.Resource, value int64) {
	for i := range l.amounts {
		if l.amounts[i].name == name {
			l.amounts[i].value += value
			return
		}
	}
	l.amounts = append(l.amounts, amount{name, value})
}

// add counts pods of a shape. Volumes that are attached already take no further slot.
func (c *check) add(l *load, shape *model.Shape, count int, attached []model.Volume) {
	for _, a := range c.need(shape) {
		l.take(a.name, a.value*int64(count))
	}
	for _, v := range shape.Volumes {
		if v.ID != "" && !slices.Contains(l.shared, v) && !slices.Contains(attached, v) {
			l.shared = append(l.shared, v)
			l.take(model.VolumeSlots(v.Driver), 1)
		}
	}
	l.ports = append(l.ports, shape.Ports...)
}

// daemonsOn returns the daemons that a machine will run, or may run for all that is known of it.
func (c *check) daemonsOn(m *model.Machine) []*model.Shape {
	barred := func(d *model.Shape) bool {
		return untolerated(d, m) != nil || slices.ContainsFunc(d.NodeRules, func(rule model.NodeRule) bool {
			return !slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return meets(m, term, true) })
		})
	}
	if !slices.ContainsFunc(c.s.Daemons, barred) {
		return c.s.Daemons
	}
	return slices.DeleteFunc(slices.Clone(c.s.Daemons), barred)
}

// comingDaemons returns the daemons that have yet to start on a host.
func (c *check) comingDaemons(h *host) []*model.Shape {
	switch {
	case h.node == nil:
		return c.daemonsOn(h.Machine)
	case h.node.State != model.Upcoming:
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.daemonsOn(h.Machine)), func(d *model.Shape) bool {
		return slices.ContainsFunc(h.node.Pods, func(pod *model.Pod) bool {
			return pod.Shape == d || pod.Shape.Daemon && d.Owner != "" && pod.Shape.Owner == d.Owner
		})
	})
}

// resident returns the load on a host before its new work comes. Expendable pods give way to others.
func (c *check) resident(h *host, withExpendable bool) *load {
	if h.node == nil {
		return c.overhead(h.Machine)
	}
	l := &load{}
	for _, d := range c.comingDaemons(h) {
		c.add(l, d, 1, nil)
	}
	for _, pod := range h.node.Pods {
		if withExpendable || !c.expendable(pod.Shape) {
			c.add(l, pod.Shape, 1, nil)
		}
	}
	return l
}

// overhead returns the load of a new machine's daemons, which is shared and not to be changed.
func (c *check) overhead(m *model.Machine) *load {
	// Most machines run the same daemons as the one before.
	if daemons := c.daemonsOn(m); !slices.Equal(daemons, c.last.daemons) {
		c.last.daemons = daemons
		c.last.overhead = &load{}
		for _, d := range daemons {
			c.add(c.last.overhead, d, 1, nil)
		}
	}
	return c.last.overhead
}

// checkHost applies the rules that concern one machine alone.
func (c *check) checkHost(h *host) {
	if len(h.arriving) == 0 {
		return
	}
	resident := c.resident(h, false)
	arriving := &load{amounts: make([]amount, 0, 4)}
	for _, b := range h.arriving {
		shape := b.pod.Shape
		if h.node != nil && h.node.Cordoned && !tolerates(shape, cordon) {
			c.fail(Taint, "pod %s is placed on %s, which is cordoned", b.pod.Name, h.name)
		}
		if len(shape.Ports) > 0 && (b.count > 1 || clash(shape.Ports, arriving.ports)) {
			c.fail(Port, "pod %s shares a host port with another new pod on %s", b.pod.Name, h.name)
		}
		c.add(arriving, shape, b.count, resident.shared)
	}
	for _, j := range h.journeys {
		if j.from == nil {
			continue
		}
		for name, amount := range j.pod.Shape.Shrunk {
			arriving.take(name, amount)
		}
	}
	if f := holds(h.Machine, resident, arriving, h.arriving); f != nil {
		c.fail(f.Kind, "on %s, %s", h.name, f.Detail)
	}
	if h.launch != nil {
		c.checkAlternatives(h, arriving)
		return
	}
	// An expendable pod has no right to the room of another.
	for _, b := range h.arriving {
		if c.expendable(b.pod.Shape) {
			own := &load{}
			c.add(own, b.pod.Shape, b.count, resident.shared)
			if f := holds(h.Machine, c.resident(h, true), own, nil); f != nil {
				c.fail(f.Kind, "on %s, %s", h.name, f.Detail)
			}
		}
	}
}

// holds says why a machine with a resident load cannot take the work, or returns nil. As in
// kube-scheduler, a resource that is overdrawn already matters only to pods that ask for it.
func holds(m *model.Machine, resident, arriving *load, work []batch) *Fault {
	for _, a := range arriving.amounts {
		if used, has := a.value+resident.of(a.name), m.Allocatable.Supply(a.name); used > has {
			return &Fault{Resources, fmt.Sprintf("the pods need %s of %s", a.name.Format(used), a.name.Format(has))}
		}
	}
	if clash(arriving.ports, resident.ports) {
		return &Fault{Port, "a host port of a new pod is taken"}
	}
	for _, b := range work {
		if rule := brokenRule(b.pod.Shape, m, true); rule != nil {
			return &Fault{NodeRule, fmt.Sprintf("the %s of pod %s does not hold", rule.Source, b.pod.Name)}
		}
		if taint := untolerated(b.pod.Shape, m); taint != nil {
			return &Fault{Taint, fmt.Sprintf("pod %s does not tolerate %s", b.pod.Name, taint.Key)}
		}
	}
	return nil
}

func clash(these, those []model.Port) bool {
	everywhere := func(p model.Port) bool { return p.IP == "" || p.IP == "0.0.0.0" }
	for _, a := range these {
		for _, b := range those {
			if a.Number == b.Number && a.Protocol == b.Protocol && (a.IP == b.IP || everywhere(a) || everywhere(b)) {
				return true
			}
		}
	}
	return false
}

var cordon = model.Taint{Key: model.TaintUnschedulable, Effect: model.NoSchedule}

func tolerates(shape *model.Shape, taint model.Taint) bool {
	return slices.ContainsFunc(shape.Tolerations, func(t model.Toleration) bool { return t.Tolerates(taint) })
}

func untolerated(shape *model.Shape, m *model.Machine) *model.Taint {
	for i, taint := range m.Taints {
		if taint.Effect != model.PreferNoSchedule && !tolerates(shape, taint) {
			return &m.Taints[i]
		}
	}
	return nil
}

func brokenRule(shape *model.Shape, m *model.Machine, withVolumes bool) *model.NodeRule {
	for i, rule := range shape.NodeRules {
		if rule.Volume && !withVolumes {
			continue
		}
		if !slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return meets(m, term, false) }) {
			return &shape.NodeRules[i]
		}
	}
	return nil
}

// meets takes perhaps as the answer to a requirement on a value that is not known yet.
func meets(m *model.Machine, term model.Selector, perhaps bool) bool {
	for _, r := range term {
		var ok bool
		switch {
		case slices.Contains(m.Uncertain, r.Key):
			ok = r.Operator == model.Exists || perhaps && r.Operator != model.DoesNotExist
		case r.OtherKey != "" && slices.Contains(m.Uncertain, r.OtherKey):
			ok = perhaps
		case unnamed(m, r.Key):
			ok = r.Matches(model.Labels{r.Key: "\x00"})
		default:
			ok = r.Matches(m.Labels)
		}
		if !ok {
			return false
		}
	}
	return true
}

// unique reports whether every machine has a value of its own for a label, once it has joined.
func unique(key string) bool { return key == model.LabelHostname || key == model.LabelNodeName }

// unnamed reports whether the machine has yet to join and get such a value. One that has joined
// without a hostname label simply lacks it.
func unnamed(m *model.Machine, key string) bool {
	return unique(key) && m.Labels[key] == "" && m.Labels[model.LabelNodeName] == ""
}
