package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// amount is how much of one resource is used.
type amount struct {
	name  model.Resource
	value int64
}

// load is what some pods take of one machine.
type load struct {
	amounts []amount
	shared  []model.Volume
	ports   []model.Port
	// reserving has a shape for each pod that reserves cores.
	reserving []*model.Shape
}

// on returns what the load takes of a resource on a machine, whose cores may have another rate than its pods' requests assume.
func (l *load) on(m *model.Machine, name model.Resource) int64 {
	value := l.of(name)
	if name == model.MHz {
		for _, shape := range l.reserving {
			value += shape.MHzOn(m) - shape.Requests[model.MHz]
		}
	}
	return value
}

// amountsOn returns all that the load takes of a machine.
func (l *load) amountsOn(m *model.Machine) []amount {
	if len(l.reserving) == 0 {
		return l.amounts
	}
	amounts := slices.Clone(l.amounts)
	for i, a := range amounts {
		amounts[i].value = l.on(m, a.name)
	}
	return amounts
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

// assume adds the stand-ins for the requests that some pods lack.
func (l *load) assume(shape *model.Shape, count int) {
	for _, name := range []model.Resource{model.CPU, model.Memory} {
		if value := shape.Assumed[name]; value > 0 {
			l.take(name, value*int64(count))
		}
	}
}

// loads works out what pods and daemons take of machines.
type loads struct {
	*index
	needs map[*model.Shape][]amount
	// catered remembers the answers of catersFor.
	catered map[poolDaemon]bool
	// daemonQueue is set by queueDaemons, and allDaemons is its load.
	daemonQueue []*model.Shape
	allDaemons  *load
	// lastOverhead is the load of lastDaemons, which are those of the machine last asked about.
	lastDaemons  []*model.Shape
	lastOverhead *load
}

func newLoads(x *index) *loads {
	return &loads{index: x, needs: map[*model.Shape][]amount{}, catered: map[poolDaemon]bool{}, lastOverhead: &load{}}
}

// need returns all that one pod takes of a machine, but for volumes that it may share.
func (ls *loads) need(shape *model.Shape) []amount {
	need, ok := ls.needs[shape]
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
		ls.needs[shape] = need
	}
	return need
}

// needOn is need, with reserved cores at a machine's rate.
func (ls *loads) needOn(m *model.Machine, shape *model.Shape) []amount {
	if shape.CorePhases == nil {
		return ls.need(shape)
	}
	return (&load{amounts: ls.need(shape), reserving: []*model.Shape{shape}}).amountsOn(m)
}

// add counts pods of a shape. Volumes that are attached already take no further slot.
func (ls *loads) add(l *load, shape *model.Shape, count int, attached []model.Volume) {
	for _, a := range ls.need(shape) {
		l.take(a.name, a.value*int64(count))
	}
	for _, v := range shape.Volumes {
		if v.ID != "" && !slices.Contains(l.shared, v) && !slices.Contains(attached, v) {
			l.shared = append(l.shared, v)
			l.take(model.VolumeSlots(v.Driver), 1)
		}
	}
	l.ports = append(l.ports, shape.Ports...)
	if shape.CorePhases != nil {
		l.reserving = append(l.reserving, slices.Repeat([]*model.Shape{shape}, count)...)
	}
}

// comingDaemons returns the daemons that have yet to start on a host.
func (ls *loads) comingDaemons(h *host) []*model.Shape {
	switch {
	case h.node == nil:
		return ls.daemonsOn(h.Machine)
	case h.node.State != model.Upcoming:
		return nil
	}
	return slices.DeleteFunc(slices.Clone(ls.daemonsOn(h.Machine)), func(d *model.Shape) bool {
		return slices.ContainsFunc(h.node.Pods, func(pod *model.Pod) bool {
			return pod.Shape == d || pod.Shape.Daemon && d.Owner != "" && pod.Shape.Owner == d.Owner
		})
	})
}

// resident returns the load on a host before its new work comes. Expendable pods give way to others.
func (ls *loads) resident(h *host, withExpendable bool) *load {
	if h.node == nil {
		return ls.overhead(h.Machine)
	}
	l := &load{}
	for _, d := range ls.comingDaemons(h) {
		ls.add(l, d, 1, nil)
	}
	for _, pod := range h.node.Pods {
		if withExpendable || !ls.expendable(pod.Shape) {
			ls.add(l, pod.Shape, 1, nil)
		}
	}
	return l
}

// overhead returns the load of a new machine's daemons, which is shared and not to be changed.
func (ls *loads) overhead(m *model.Machine) *load {
	// Most machines run the same daemons as the one before.
	if daemons := ls.daemonsOn(m); !slices.Equal(daemons, ls.lastDaemons) {
		ls.lastDaemons = daemons
		ls.lastOverhead = &load{}
		for _, d := range daemons {
			ls.add(ls.lastOverhead, d, 1, nil)
		}
	}
	return ls.lastOverhead
}
