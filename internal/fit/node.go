package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// Node is a node of the snapshot or a machine added since. Its fields are for reading.
type Node struct {
	*model.Machine
	Name string
	// Source is nil for a machine that was added.
	Source *model.Node
	// Index is the node's place in State.Nodes.
	Index int
	// Free is what is left of each resource, by Dim. It is negative where the node is overcommitted.
	Free []int64
	// Residents are in no particular order, and change as pods come and go.
	Residents []*Resident
	// Closed nodes take no new work. At first they are those that are Unready, Closing, Leaving or marked Closed.
	Closed bool
	// Removed nodes are no longer part of the cluster.
	Removed bool

	// draining is set on a removed node while it counts as a domain. See Spreads.WhileDraining.
	draining bool
	// pool is nil for a node that is in none.
	pool       *model.Pool
	arch, zone string
	// taints numbers the list of those of a node of the snapshot.
	taints int32
	// preempted counts the pods that have been preempted here.
	preempted int32
	// assumed is the CPU and memory that stand-ins for missing requests have taken from Free.
	assumed [2]int64
	ports   []model.Port
	// volumes counts the pods that use each shared volume.
	volumes   map[model.Volume]int
	reachable reachable
	// freeDevices is by group of Devices.
	freeDevices []int
}

// Resident is a pod on a node.
type Resident struct {
	Pod   *model.Pod
	Class *Class
	Node  *Node
	// Arrival is 0 for a pod that the snapshot has here and for a daemon that comes with its
	// machine. Otherwise it rises with each pod added.
	Arrival int

	// Preempted pods take none of the node's resources.
	Preempted bool

	// inClass is the pod's place among the residents of its class, while it is present.
	inClass int32
	// ignored pods count in no rule about other pods.
	ignored bool
	// devices is nil until a pod that has claims to be allocated is attached.
	devices *holding
}

// Planned reports whether the pod was added to the state, and so has yet to start on its node.
func (r *Resident) Planned() bool { return r.Arrival > 0 }

// Present reports whether the pod is still on its node.
func (r *Resident) Present() bool {
	return int(r.inClass) < len(r.Class.residents) && r.Class.residents[r.inClass] == r
}

func (n *Node) take(c *Class, pods int64) {
	for dim, amount := range c.Request {
		n.Free[dim] -= amount * pods
	}
	if surcharge := c.Surcharge(n.Machine); surcharge > 0 {
		n.Free[c.base.mhzDim] -= surcharge * pods
	}
	for dim, amount := range c.assumed {
		n.assumed[dim] += amount * pods
	}
}

// Owned reports whether the node is in a pool.
func (n *Node) Owned() bool { return n.pool != nil }

// Upcoming reports whether the snapshot has the node as on its way.
func (n *Node) Upcoming() bool { return n.Source != nil && n.Source.State == model.Upcoming }

// Leaving reports whether the node's drain has begun.
func (n *Node) Leaving() bool { return n.Source != nil && n.Source.State == model.Leaving }

// takesNoWork reports whether a node of the snapshot is closed to begin with. A machine that was added has no source.
func takesNoWork(source *model.Node) bool {
	if source == nil {
		return false
	}
	return source.Mark == model.Closed || source.State == model.Unready || source.State == model.Closing || source.State == model.Leaving
}

// busy reports whether the node has a pod that is no daemon.
func (n *Node) busy() bool {
	return slices.ContainsFunc(n.Residents, func(r *Resident) bool { return !r.Class.Shape.Daemon })
}

// nodeSet is the nodes of a state, and the pods on them. Every change goes through it, so that each
// node's free resources, the index of room, the domains of spreads and all tallies stay in step.
type nodeSet struct {
	// all is by Node.Index.
	all []*Node
	// byName is made on first use, and has only the snapshot's nodes.
	byName map[string]*Node
	rooms  rooms

	// resources names the dimensions, and dims is its inverse. Every node's Free is as long.
	resources []model.Resource
	dims      map[model.Resource]int

	pools      map[string]*model.Pool
	topologies topologies
	spreads    *Spreads
	volumes    *Volumes
	claims     sharedClaims
	watcher    func(n *Node, delta int)
	// slowestCore is the rate at which classes count reserved cores.
	slowestCore int64
	// mixed says that there has been a node which a moving pod that says nothing has not agreed to.
	mixed bool
}

func newNodeSet(snap *model.Snapshot, topologies topologies, spreads *Spreads, volumes *Volumes) nodeSet {
	set := nodeSet{
		all: make([]*Node, 0, len(snap.Nodes)), dims: map[model.Resource]int{}, pools: make(map[string]*model.Pool, len(snap.Pools)),
		topologies: topologies, spreads: spreads, volumes: volumes, claims: sharedClaims{}, slowestCore: slowestCore(snap),
	}
	for _, pool := range snap.Pools {
		set.pools[pool.Name] = pool
	}
	for _, name := range []model.Resource{CPU: model.CPU, Memory: model.Memory, Slots: model.Pods} {
		set.dim(name)
	}
	return set
}

func (set *nodeSet) dim(name model.Resource) int {
	dim, ok := set.dims[name]
	if !ok {
		dim = len(set.resources)
		set.dims[name] = dim
		set.resources = append(set.resources, name)
		for _, n := range set.all {
			n.Free = append(n.Free, n.Allocatable.Supply(name))
		}
	}
	return dim
}

func (set *nodeSet) named(name string) *Node {
	if set.byName == nil {
		set.byName = make(map[string]*Node, len(set.all))
		for _, n := range set.all {
			if n.Source != nil {
				set.byName[n.Name] = n
			}
		}
	}
	return set.byName[name]
}

func (set *nodeSet) add(name string, m *model.Machine, source *model.Node) *Node {
	n := &Node{Machine: m, Name: name, Source: source, Index: len(set.all), Free: make([]int64, len(set.resources))}
	n.freeDevices = freeDevices(m)
	n.pool = set.pools[m.Pool]
	n.arch = archOf(m)
	n.zone = m.Labels[model.LabelZone]
	set.mixed = set.mixed || (Consent{keepsArch: true}).missing(n.pool, n.arch, m.CapacityType) != ""
	for dim, resource := range set.resources {
		n.Free[dim] = m.Allocatable.Supply(resource)
	}
	set.all = append(set.all, n)
	set.announce(n, 1)
	return n
}

// dropLast undoes add, and forgets what was cached under the node's index.
func (set *nodeSet) dropLast(n *Node) {
	for len(n.Residents) > 0 {
		set.detach(n.Residents[len(n.Residents)-1])
	}
	set.setRemoved(n, true)
	set.all = set.all[:n.Index]
	for _, t := range set.topologies {
		t.forget(n)
	}
}

func (set *nodeSet) setRemoved(n *Node, removed bool) {
	if n.Removed == removed {
		return
	}
	n.Removed = removed
	if removed {
		set.announce(n, -1)
	} else {
		set.announce(n, 1)
	}
}

// announce tells all that follow the nodes of one's coming (1) or going (-1).
func (set *nodeSet) announce(n *Node, delta int32) {
	set.rooms.update(n)
	for _, sp := range set.spreads.scopes {
		sp.count(n, delta)
	}
	if set.watcher != nil {
		set.watcher(n, int(delta))
	}
}

func (set *nodeSet) attach(r *Resident) {
	n := r.Node
	c := r.Class
	n.Residents = append(n.Residents, r)
	r.inClass = int32(len(c.residents))
	c.residents = append(c.residents, r)
	if len(c.Shape.Ports) > 0 {
		n.ports = append(n.ports, c.Shape.Ports...)
	}
	set.account(r, 1)
}

func (set *nodeSet) detach(r *Resident) {
	n := r.Node
	c := r.Class
	at := len(n.Residents) - 1
	for n.Residents[at] != r {
		at--
	}
	n.Residents = slices.Delete(n.Residents, at, at+1)
	last := c.residents[len(c.residents)-1]
	c.residents[r.inClass] = last
	last.inClass = r.inClass
	c.residents = c.residents[:len(c.residents)-1]
	for _, port := range c.Shape.Ports {
		i := slices.Index(n.ports, port)
		n.ports = slices.Delete(n.ports, i, i+1)
	}
	set.account(r, -1)
}

// account books a pod's coming (1) or going (-1) in its node's resources and in every tally.
func (set *nodeSet) account(r *Resident, delta int32) {
	n := r.Node
	c := r.Class
	if !r.Preempted {
		n.take(c, int64(delta))
	}
	for _, v := range c.shared {
		if n.volumes == nil {
			n.volumes = map[model.Volume]int{}
		}
		before := n.volumes[v.Volume]
		n.volumes[v.Volume] = before + int(delta)
		if before == 0 || before+int(delta) == 0 {
			n.Free[v.dim] -= int64(delta)
		}
	}
	if len(c.Shape.VolumeClaims) > 0 {
		set.volumes.count(r, delta)
	}
	if len(c.Shape.DeviceClaims) > 0 && (r.Planned() || !r.Pod.HoldsDevices) {
		set.claims.count(r, int(delta))
	}
	set.rooms.update(n)
	for _, sel := range c.selectedBy {
		for _, t := range sel.tallies {
			t.count(r, delta)
		}
	}
	for _, t := range c.repels {
		t.count(r, delta)
	}
}
