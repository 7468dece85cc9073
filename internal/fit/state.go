// Package fit answers whether a pod may run on a node, by the rules of kube-scheduler's filters.
//
// A State is a snapshot compiled for that question. It can be changed pod by pod and node by node,
// and a trial undoes the changes that come to nothing. Whatever a rule needs counted is counted when
// the rule is first asked about, and kept up to date from then on.
//
// A state that heeds them also applies Neap's own rules for what is bought and moved. See Heed, Uproot and Harm.
package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// State is a cluster under change. It is not safe for concurrent use: even a check may fill a cache.
type State struct {
	namespaces map[string]model.Labels
	daemons    []*model.Pod
	pools      map[string]*model.Pool

	nodes  []*Node
	byName map[string]*Node
	rooms  rooms

	resources []model.Resource
	dims      map[model.Resource]int

	classes   []*Class
	byShape   map[*model.Shape]*Class
	latest    *Class
	filters   map[string]*Filter
	taintSets map[string]int32
	// unheard are the classes whose rules the pods that they select do not know of yet.
	unheard []*Class

	selections selections
	topologies map[string]*topology
	spans      map[spanKey]*span
	// nodeSets are the spans again, in the order of their making.
	nodeSets []*span
	expected []*model.Machine
	hopeful  bool
	heeding  bool
	// timeless says that the plan is a destination, in which all that is on its way has arrived.
	timeless bool
	// mixed says that there has been a node which a moving pod that says nothing has not agreed to.
	mixed bool

	// trips outlive the trials that made them. One is read only while its pod moves or has moved.
	trips map[*model.Pod]trip
	// workloads is nil until a move needs it.
	workloads map[string]*selection

	watcher func(n *Node, delta int)
	journal []change
	trials  int
	clock   int
	spare   []Resident
}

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

	lingers bool
	// pool is nil for a node that is in none.
	pool       *model.Pool
	arch, zone string
	// taints numbers the list of those of a node of the snapshot.
	taints int32
	// assumed is the CPU and memory that stand-ins for missing requests have taken from Free.
	assumed [2]int64
	ports   []model.Port
	volumes map[model.Volume]int
}

// Resident is a pod on a node.
type Resident struct {
	Pod   *model.Pod
	Class *Class
	Node  *Node
	// Arrival is 0 for a pod that the snapshot has here and for a daemon that comes with its
	// machine. Otherwise it rises with each pod added.
	Arrival int

	// Waived pods take none of the node's resources.
	Waived bool

	inClass int32
	// muted pods count in no rule about other pods.
	muted bool
}

// New compiles a snapshot, which it never changes. Upcoming nodes get the daemons that they still lack.
func New(snap *model.Snapshot) *State {
	s := &State{
		namespaces: snap.Namespaces,
		timeless:   snap.Destination,
		nodes:      make([]*Node, 0, len(snap.Nodes)),
		dims:       map[model.Resource]int{},
		byShape:    make(map[*model.Shape]*Class, 4*len(snap.Nodes)),
		filters:    map[string]*Filter{},
		taintSets:  map[string]int32{},
		topologies: map[string]*topology{},
		spans:      map[spanKey]*span{},
		pools:      make(map[string]*model.Pool, len(snap.Pools)),
		trips:      map[*model.Pod]trip{},
	}
	for _, pool := range snap.Pools {
		s.pools[pool.Name] = pool
	}
	for _, name := range []model.Resource{CPU: model.CPU, Memory: model.Memory, Slots: model.Pods} {
		s.Dim(name)
	}
	for _, shape := range snap.Daemons {
		if !shape.Daemon {
			marked := *shape
			marked.Daemon = true
			shape = &marked
		}
		s.daemons = append(s.daemons, &model.Pod{Name: shape.Owner, Shape: shape})
	}
	residents := s.classify(snap.Nodes)
	seats := make([]*Resident, len(residents))
	for _, source := range snap.Nodes {
		n := s.newNode(source.Name, &source.Machine, source)
		n.Closed = source.Mark == model.Closed ||
			source.State == model.Unready || source.State == model.Closing || source.State == model.Leaving
		n.taints = s.taintSet(source.Taints)
		pods := len(source.Pods)
		n.Residents = seats[:0:pods]
		for i := range pods {
			residents[i].Node = n
			s.attach(&residents[i])
		}
		residents = residents[pods:]
		seats = seats[pods:]
		if source.State == model.Upcoming {
			s.startDaemons(n)
		}
	}
	return s
}

// classify returns a resident for each pod of the nodes, in their order, and makes room for them in their classes.
func (s *State) classify(nodes []*model.Node) []Resident {
	pods := 0
	for _, n := range nodes {
		pods += len(n.Pods)
	}
	// Pods lie all over memory. A loop that only reads them lets the processor fetch many at once.
	shapes := make([]*model.Shape, 0, pods)
	for _, n := range nodes {
		for _, pod := range n.Pods {
			shapes = append(shapes, pod.Shape)
		}
	}
	residents := make([]Resident, 0, pods)
	var sizes []int
	for _, n := range nodes {
		for _, pod := range n.Pods {
			c := s.Class(shapes[len(residents)])
			if c.Index == len(sizes) {
				sizes = append(sizes, 0)
			}
			sizes[c.Index]++
			residents = append(residents, Resident{Pod: pod, Class: c})
		}
	}
	for i, size := range sizes {
		s.classes[i].residents = make([]*Resident, 0, size)
	}
	return residents
}

// LookAhead leaves terminating pods out of every rule about other pods, as they will be in a
// moment. They still take room. It must be called before the first check.
func (s *State) LookAhead() {
	for _, n := range s.nodes {
		for _, r := range n.Residents {
			r.muted = r.Pod.Terminating
		}
	}
}

// Nodes lists the snapshot's nodes in its order, then those added. Removed ones keep their place.
func (s *State) Nodes() []*Node { return s.nodes }

// Node returns the snapshot's node of that name, or nil.
func (s *State) Node(name string) *Node {
	if s.byName == nil {
		s.byName = make(map[string]*Node, len(s.nodes))
		for _, n := range s.nodes {
			if n.Source != nil {
				s.byName[n.Name] = n
			}
		}
	}
	return s.byName[name]
}

// Add puts a pod on a node, whether or not it may run there.
func (s *State) Add(pod *model.Pod, n *Node) *Resident {
	r := s.resident(pod, n)
	s.clock++
	r.Arrival = s.clock
	s.attach(r)
	s.record(change{added: r})
	return r
}

// Remove takes a pod off its node.
func (s *State) Remove(r *Resident) {
	s.detach(r)
	s.record(change{removed: r})
}

// Waive frees the resources of a pod that is to be preempted. It still counts in every other rule.
func (s *State) Waive(r *Resident) {
	set := func(waived bool, pods int64) {
		r.Waived = waived
		r.Node.take(r.Class, pods)
		s.rooms.update(r.Node)
	}
	set(true, -1)
	s.OnRevert(func() { set(false, 1) })
}

func (n *Node) take(c *Class, pods int64) {
	for dim, amount := range c.Request {
		n.Free[dim] -= amount * pods
	}
	for dim, amount := range c.assumed {
		n.assumed[dim] += amount * pods
	}
}

// AddNode adds a machine, with the daemons that will run on it.
func (s *State) AddNode(name string, m *model.Machine) *Node {
	n := s.newNode(name, m, nil)
	s.startDaemons(n)
	s.OnRevert(func() { s.dropLast(n) })
	return n
}

// RemoveNode takes a node out of the cluster, with whatever is still on it.
func (s *State) RemoveNode(n *Node) {
	for len(n.Residents) > 0 {
		s.Remove(n.Residents[len(n.Residents)-1])
	}
	s.setRemoved(n, true)
	s.OnRevert(func() { s.setRemoved(n, false) })
}

// SetClosed closes a node to new work, or opens it. A closed node and its pods still count in every domain.
func (s *State) SetClosed(n *Node, closed bool) {
	set := func(to bool) {
		n.Closed = to
		s.rooms.update(n)
	}
	was := n.Closed
	set(closed)
	s.OnRevert(func() { set(was) })
}

// Try runs a trial, and undoes all that it changed unless it returns true. Trials nest.
func (s *State) Try(trial func() bool) bool {
	mark := len(s.journal)
	s.trials++
	keep := trial()
	s.trials--
	if !keep {
		for i := len(s.journal) - 1; i >= mark; i-- {
			switch c := s.journal[i]; {
			case c.added != nil:
				s.detach(c.added)
			case c.removed != nil:
				s.attach(c.removed)
			default:
				c.undo()
			}
		}
	}
	if !keep || s.trials == 0 {
		s.journal = s.journal[:mark]
	}
	return keep
}

// Watch has a function told of each node that there is (1), and from then on of each that comes
// (1) or goes (-1), by a revert too.
func (s *State) Watch(watcher func(n *Node, delta int)) {
	s.watcher = watcher
	for _, n := range s.nodes {
		if !n.Removed {
			watcher(n, 1)
		}
	}
}

// OnRevert makes a change to the caller's own books part of the trial under way, if there is one.
// The function must not change the state.
func (s *State) OnRevert(undo func()) { s.record(change{undo: undo}) }

// change is one step of a trial. Exactly one field is set.
type change struct {
	added, removed *Resident
	undo           func()
}

func (s *State) record(c change) {
	if s.trials > 0 {
		s.journal = append(s.journal, c)
	}
}

func (s *State) newNode(name string, m *model.Machine, source *model.Node) *Node {
	n := &Node{Machine: m, Name: name, Source: source, Index: len(s.nodes), Free: make([]int64, len(s.resources))}
	n.pool = s.pools[m.Pool]
	n.arch = archOf(m)
	n.zone = m.Labels[model.LabelZone]
	s.mixed = s.mixed || (Consent{keepsArch: true}).withheld(n.pool, n.arch, m.CapacityType) != ""
	for dim, resource := range s.resources {
		n.Free[dim] = m.Allocatable.Supply(resource)
	}
	s.nodes = append(s.nodes, n)
	s.rooms.update(n)
	for _, sp := range s.nodeSets {
		sp.count(n, 1)
	}
	if s.watcher != nil {
		s.watcher(n, 1)
	}
	return n
}

// dropLast undoes AddNode, and forgets what was cached under the node's index.
func (s *State) dropLast(n *Node) {
	for len(n.Residents) > 0 {
		s.detach(n.Residents[len(n.Residents)-1])
	}
	s.setRemoved(n, true)
	s.nodes = s.nodes[:n.Index]
	for _, t := range s.topologies {
		t.forget(n)
	}
}

func (s *State) setRemoved(n *Node, removed bool) {
	if n.Removed == removed {
		return
	}
	n.Removed = removed
	s.rooms.update(n)
	delta := int32(1)
	if removed {
		delta = -1
	}
	for _, sp := range s.nodeSets {
		sp.count(n, delta)
	}
	if s.watcher != nil {
		s.watcher(n, int(delta))
	}
}

func (s *State) startDaemons(n *Node) {
	present := n.Residents
	for _, daemon := range s.daemons {
		started := slices.ContainsFunc(present, func(r *Resident) bool {
			shape := r.Pod.Shape
			return shape == daemon.Shape || shape.Daemon && shape.Owner != "" && shape.Owner == daemon.Shape.Owner
		})
		if !started && mayRun(daemon.Shape, n.Machine) {
			s.attach(s.resident(daemon, n))
		}
	}
}

// Daemons lists the classes of the daemons that would run on a new machine.
func (s *State) Daemons(m *model.Machine) []*Class {
	var classes []*Class
	for _, daemon := range s.daemons {
		if mayRun(daemon.Shape, m) {
			classes = append(classes, s.Class(daemon.Shape))
		}
	}
	return classes
}

func (s *State) resident(pod *model.Pod, n *Node) *Resident {
	if len(s.spare) == 0 {
		s.spare = make([]Resident, 64)
	}
	r := &s.spare[0]
	s.spare = s.spare[1:]
	r.Pod, r.Class, r.Node = pod, s.ClassOf(pod), n
	return r
}

func (s *State) attach(r *Resident) {
	n := r.Node
	c := r.Class
	n.Residents = append(n.Residents, r)
	r.inClass = int32(len(c.residents))
	c.residents = append(c.residents, r)
	if len(c.Shape.Ports) > 0 {
		n.ports = append(n.ports, c.Shape.Ports...)
	}
	s.account(r, 1)
}

func (s *State) detach(r *Resident) {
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
	s.account(r, -1)
}

// account books a pod's coming (1) or going (-1) in its node's resources and in every tally.
func (s *State) account(r *Resident, delta int32) {
	n := r.Node
	c := r.Class
	if !r.Waived {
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
	s.rooms.update(n)
	for _, sel := range c.selectedBy {
		for _, t := range sel.tallies {
			t.count(r, delta)
		}
	}
	for _, t := range c.repels {
		t.count(r, delta)
	}
}
