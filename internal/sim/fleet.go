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
	*env
	cloud   *simcloud.Cloud
	pools   *poolSet
	cluster *cluster
	meter   *meter
	// onBoot is told of each new machine that a pool owns, and onJoin of each node before it is added.
	onBoot func(*machine)
	onJoin func(*node)

	// machines are those that are not gone, oldest first, and byID has the same.
	machines []*machine
	byID     map[string]*machine
	revision uint64
	// listed is what the cloud had at that revision.
	listed []simcloud.Machine
	// freedName is the name of the node whose machine went last.
	freedName string
}

type machine struct {
	simcloud.Machine
	// pool is nil for a machine that is not Neap's.
	pool        *v1alpha1.NodePool
	price       float64
	allocatable model.Resources
	node        *node
	gone        bool
	// everSilent says that the machine has at some time been silent, and broken that it is so for good.
	everSilent, broken bool
	// claims counts the stored claims that name it, and reason is why the latest has it removed, if it does.
	claims int
	reason model.Reason
	// move is the latest that has had it removed, or tried to.
	move string
	// placedBefore is set from the storing of a removal by choice.
	placedBefore placedBefore
}

func (m *machine) running() bool { return !m.gone && m.State != cloud.Stopping }

// sync takes in what has changed in the cloud.
func (f *fleet) sync() {
	revision := f.cloud.Revision()
	if revision == f.revision {
		return
	}
	f.revision = revision
	f.listed = f.cloud.MachinesInto(f.listed)
	present := f.listed
	kept := make([]*machine, 0, len(present))
	for _, m := range f.machines {
		// Both lists are in order of creation.
		if len(present) > 0 && present[0].ID == m.ID {
			m.Machine = present[0]
			present = present[1:]
			kept = append(kept, m)
		} else {
			f.log("gone", m.ID, "")
			m.gone = true
			delete(f.byID, m.ID)
		}
		if !m.running() && m.node != nil && !m.node.silent {
			f.freedName = m.node.name
			f.cluster.silence(m.node)
		}
	}
	for _, started := range present {
		kept = append(kept, f.boot(started))
	}
	f.machines = kept
	f.meter.hourly = 0
	f.meter.machines = 0
	for _, m := range kept {
		if m.pool != nil {
			f.meter.hourly += m.price
			f.meter.machines++
		}
	}
}

func (f *fleet) boot(started simcloud.Machine) *machine {
	spec := f.cloud.Node(started)
	m := &machine{Machine: started, pool: f.pools.pool(started.Pool)}
	if g, ok := f.pools.group(m.Group); ok {
		m.pool = f.pools.owner(g)
	}
	m.allocatable = f.pools.allocatable(m.pool, spec.Allocatable)
	f.log("boot", m.ID, m.MachineType+" "+string(m.CapacityType)+" "+m.Group)
	f.byID[m.ID] = m
	if m.pool != nil {
		m.price = billed(m.pool, spec.Price)
		f.meter.launched++
		f.onBoot(m)
	}

	if f.faults.strikesMachine(scenario.NeverJoin, m) != nil {
		return m
	}
	delay := spec.ReadyAt.Sub(f.now)
	if late := f.faults.strikesMachine(scenario.LateJoin, m); late != nil {
		delay += f.upTo(time.Duration(late.Delay))
	}
	f.after(delay, func() { f.register(m, spec) })
	return m
}

// register makes a booted machine a node.
func (f *fleet) register(m *machine, spec simcloud.Node) {
	f.sync()
	if !m.running() {
		return
	}
	if f.faults.find(scenario.OrchestratorDown) != nil || f.faults.cutOff(m) {
		f.after(10*time.Second, func() { f.register(m, spec) })
		return
	}
	c := f.cluster
	c.serial++
	n := &node{
		name: spec.Name, uid: strconv.Itoa(c.serial), machine: m, labels: spec.Labels, allocatable: m.allocatable,
		taints: market.ModelTaints(spec.Taints), taintless: f.nomad(), ready: true, created: f.now, since: f.now, podsChanged: f.now,
	}
	if f.freedName != "" && f.faults.strikesMachine(scenario.ReusedName, m) != nil {
		n.name = f.freedName
		f.freedName = ""
		if old := c.node(n.name); old != nil {
			c.removeNode(old)
		}
	}
	n.labels[model.LabelHostname] = n.name
	n.labels[model.LabelNodeName] = n.name
	if slices.Contains(n.taints, joining) {
		n.taints = without(n.taints, joining)
		n.mark = model.Held
	}
	if f.faults.strikesMachine(scenario.TaintedJoin, m) != nil {
		n.taints = append(n.taints, foreignTaint)
	}
	f.finishStarting(n, spec)
	m.node = n
	f.log("join", n.name, m.ID)
	f.onJoin(n)
	c.addNode(n)
}

// finishStarting has a node advertise its GPUs late, and shed its start-up taints.
func (f *fleet) finishStarting(n *node, spec simcloud.Node) {
	later := func(d time.Duration, change func()) {
		f.after(d, func() {
			if f.cluster.present(n) {
				change()
				f.cluster.nodeChanged(n)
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
