package sim

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/sim/scenario"
)

// startupTime is how long a node keeps its pool's start-up taints.
const startupTime = 10 * time.Second

// foreignTaint is what a node joins with under TaintedJoin. Nothing ever removes it.
var foreignTaint = model.Taint{Key: "sim.neap.dev/misconfigured", Effect: model.NoSchedule}

// fleet follows the cloud's machines, and plays their kubelets.
type fleet struct {
	// machines are those that are not gone, oldest first.
	machines []*machine
	byID     map[string]*machine
	revision uint64
	// listed is what the cloud had at that revision.
	listed []simcloud.Machine
	// freedName is the name of the node whose machine went last.
	freedName string

	instanceList replica[cloud.Instance]
	groupList    replica[listedGroup]
}

type machine struct {
	simcloud.Machine
	// pool is nil for a machine that is not Neap's.
	pool        *v1alpha1.NodePool
	price       float64
	allocatable model.Resources
	node        *node
	gone        bool
	// ailed says that the machine has at some time been silent, and broken that it is so for good.
	ailed, broken bool
	// claims counts the stored claims that name it, and reason is why the latest has it removed, if it does.
	claims int
	reason model.Reason
	// departure is set from the storing of a removal by choice.
	departure departure
}

func (m *machine) running() bool { return !m.gone && m.State != cloud.Stopping }

func (w *World) group(name string) (cloud.Group, bool) {
	groups := w.cloud.PeekGroups()
	if i := slices.IndexFunc(groups, func(g cloud.Group) bool { return g.Name == name }); i >= 0 {
		return groups[i], true
	}
	return cloud.Group{}, false
}

// owner returns the pool that a group belongs to, or nil.
func (w *World) owner(g cloud.Group) *v1alpha1.NodePool {
	if owned := w.market.Group(g.Name); owned != nil {
		return w.pool(owned.Pool)
	}
	return w.pool(g.Pool)
}

// billed turns a list price into what the pool pays.
func billed(pool *v1alpha1.NodePool, list float64) float64 {
	price := list * (1 - pool.Spec.Price.DiscountPercent/100)
	if fee := pool.Spec.Price.PerNode; fee != nil {
		price += fee.AsApproximateFloat64()
	}
	return price
}

// syncFleet takes in what has changed in the cloud.
func (w *World) syncFleet() {
	revision := w.cloud.Revision()
	if revision == w.fleet.revision {
		return
	}
	w.fleet.revision = revision
	w.fleet.listed = w.cloud.MachinesInto(w.fleet.listed)
	present := w.fleet.listed
	kept := make([]*machine, 0, len(present))
	for _, m := range w.fleet.machines {
		// Both lists are in order of creation.
		if len(present) > 0 && present[0].ID == m.ID {
			m.Machine = present[0]
			present = present[1:]
			kept = append(kept, m)
		} else {
			w.log("gone", m.ID, "")
			m.gone = true
			delete(w.fleet.byID, m.ID)
		}
		if !m.running() && m.node != nil && !m.node.silent {
			w.fleet.freedName = m.node.name
			w.orch.silence(m.node)
		}
	}
	for _, started := range present {
		kept = append(kept, w.boot(started))
	}
	w.fleet.machines = kept
	w.meter.hourly = 0
	w.meter.machines = 0
	for _, m := range kept {
		if m.pool != nil {
			w.meter.hourly += m.price
			w.meter.machines++
		}
	}
}

func (w *World) boot(started simcloud.Machine) *machine {
	spec := w.cloud.Node(started)
	m := &machine{Machine: started, pool: w.pool(started.Pool), allocatable: market.Resources(spec.Allocatable)}
	if g, ok := w.group(m.Group); ok {
		m.pool = w.owner(g)
	}
	w.log("boot", m.ID, m.MachineType+" "+string(m.CapacityType)+" "+m.Group)
	w.fleet.byID[m.ID] = m
	if m.pool != nil {
		m.price = billed(m.pool, spec.Price)
		w.meter.launched++
		w.check.audit(m)
	}

	if w.afflicts(scenario.NeverJoin, m) != nil {
		return m
	}
	delay := spec.ReadyAt.Sub(w.now)
	if late := w.afflicts(scenario.LateJoin, m); late != nil {
		delay += w.upTo(time.Duration(late.Delay))
	}
	w.after(delay, func() { w.register(m, spec) })
	return m
}

// register makes a booted machine a node.
func (w *World) register(m *machine, spec simcloud.Node) {
	w.syncFleet()
	if !m.running() {
		return
	}
	if w.fault(scenario.OrchestratorDown) != nil || w.cutOff(m) {
		w.after(10*time.Second, func() { w.register(m, spec) })
		return
	}
	c := w.orch
	c.serial++
	n := &node{
		name: spec.Name, uid: strconv.Itoa(c.serial), machine: m, labels: spec.Labels, allocatable: m.allocatable,
		taints: market.ModelTaints(spec.Taints), ready: true, created: w.now, since: w.now, podsChanged: w.now,
	}
	if w.fleet.freedName != "" && w.afflicts(scenario.ReusedName, m) != nil {
		n.name = w.fleet.freedName
		w.fleet.freedName = ""
		if old := c.node(n.name); old != nil {
			c.removeNode(old)
		}
	}
	n.labels[model.LabelHostname], n.labels[model.LabelNodeName] = n.name, n.name
	if slices.Contains(n.taints, joining) {
		n.taints = without(n.taints, joining)
		n.mark = model.Held
	}
	if w.afflicts(scenario.TaintedJoin, m) != nil {
		n.taints = append(n.taints, foreignTaint)
	}
	w.finishStarting(n, spec)
	m.node = n
	w.log("join", n.name, m.ID)
	w.check.joined(n)
	c.addNode(n)
}

// finishStarting has a node advertise its GPUs late, and shed its start-up taints.
func (w *World) finishStarting(n *node, spec simcloud.Node) {
	later := func(d time.Duration, change func()) {
		w.after(d, func() {
			if w.orch.present(n) {
				change()
				w.orch.nodeChanged(n)
			}
		})
	}
	if delay := spec.GPUsAt.Sub(spec.ReadyAt); delay > 0 {
		n.allocatable = maps.Clone(n.allocatable)
		delete(n.allocatable, model.GPU)
		later(delay, func() { n.allocatable = n.machine.allocatable })
	}
	if pool := n.machine.pool; pool != nil && len(pool.Spec.StartupTaints) > 0 {
		startup := market.ModelTaints(market.CloudTaints(pool.Spec.StartupTaints))
		later(startupTime, func() {
			n.taints = slices.DeleteFunc(slices.Clone(n.taints), func(t model.Taint) bool { return slices.Contains(startup, t) })
		})
	}
}
