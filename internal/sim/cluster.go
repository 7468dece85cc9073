package sim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// What Kubernetes takes by default, or about that.
const (
	podStartTime = 5 * time.Second
	podStopTime  = 10 * time.Second
	// A silent node is unready after unreadyAfter, and loses its pods after evictUnreadyAfter more.
	unreadyAfter      = 50 * time.Second
	evictUnreadyAfter = 5 * time.Minute
)

// cluster is the true state of the simulated orchestrator.
type cluster struct {
	*env
	meter *meter
	// resources are those that some workload asks for, and index every amounts.
	resources []model.Resource
	workloads []*workload
	daemons   []*workload
	budgets   []*budget
	// spreads counts the spread rules of all workloads.
	spreads int
	// nodes are sorted by name, and pending by age.
	nodes   []*node
	pending []*pod
	pods    map[string]*pod
	// ranOn has the labels of each pod's node, also once the pod is gone, as a stale view may still show it.
	ranOn map[string]model.Labels

	// schedulingDue says that a pending pod may have a chance that it did not have before.
	schedulingDue bool
	// revision grows with every change.
	revision uint64
	// serial numbers the UIDs of nodes and pods.
	serial int
	// disturbed is when pods last came, went or lost a node for some cause other than Neap.
	disturbed time.Duration
}

// amounts has one number for each of the cluster's resources. The first two are compute and memory.
type amounts []int64

func (a amounts) add(other amounts, sign int64) {
	for i, amount := range other {
		a[i] += sign * amount
	}
}

type node struct {
	name, uid string
	machine   *machine
	labels    model.Labels
	// taints leave out those that stand for mark and for being unready.
	taints []model.Taint
	// taintless nodes are Nomad's clients.
	taintless   bool
	allocatable model.Resources
	mark        model.Mark
	// withdrawn is since when the node has been out of service. evicted has the pods that have been evicted
	// from it since, and stopped the workloads that have had one stopped for any cause.
	withdrawn time.Time
	evicted   []*pod
	stopped   []*workload
	ready     bool
	// silent nodes have no working kubelet, which the orchestrator notices only after a while.
	silent                      bool
	created, since, podsChanged time.Time
	pods                        []*pod
	// waiting are the pods of late daemons that have found no room on it.
	waiting []*model.Pod

	capacity, used amounts
	// yielding is the part of used that terminating and expendable pods hold.
	yielding amounts
	// running counts, by workload, the pods that are not terminating.
	running []int32
	// domains remembers for each spread rule the node's domain: its number, -1 if the node does not count, or 0 if not asked yet.
	domains []int32
	// admitted remembers for each workload whether labels and taints let it in: 1, -1, or 0 if not asked yet.
	admitted []int8
	// nominees are the pending pods nominated for the node. It is set only while the scheduler runs.
	nominees []*pod
	// seen is the node as views show it, or nil if it has changed since.
	seen *model.Node
	// removal is the checker's record of the node's way out, or nil.
	removal *removal
}

type pod struct {
	name, uid string
	workload  *workload
	created   time.Time
	version   int
	node      *node
	// bound is when the pod got its node.
	bound time.Duration
	// nominated is the node on which the scheduler has preempted for the pod.
	nominated string
	// refusal is what the scheduler said when it last found no node for the pod.
	refusal string
	// admitted are the instances whose nodes the pod may enter while they are earmarked.
	admitted []string
	// started pods have been ready at some time.
	ready, started bool
	// evicted is when the pod was, if ever.
	evicted time.Time
	// returned pods were made after one of their workload was evicted from their node.
	returned bool
	// terminating pods still take room. A stuck one does not finish terminating until stuckUntil.
	terminating bool
	stuckUntil  time.Duration
	graceEnds   time.Time
	// surged pods have a successor on its way, and no longer count as a replica.
	surged bool
	gone   bool
	seen   *model.Pod
}

func newCluster(e *env, m *meter) *cluster {
	c := &cluster{env: e, meter: m, pods: map[string]*pod{}, ranOn: map[string]model.Labels{}, resources: []model.Resource{model.CPU, model.Memory}}
	if e.nomad() {
		c.resources[0] = model.MHz
	}
	requests := make([]model.Resources, len(e.scenario.Workloads))
	for i, spec := range e.scenario.Workloads {
		requests[i] = model.Resources{model.Pods: 1}
		requests[i].Add(spec.Shape.Requests, 1)
		for _, volume := range spec.Shape.Volumes {
			if volume.ID == "" {
				requests[i][model.VolumeSlots(volume.Driver)]++
			}
		}
		for _, name := range slices.Sorted(maps.Keys(requests[i])) {
			if !slices.Contains(c.resources, name) {
				c.resources = append(c.resources, name)
			}
		}
	}
	for i, spec := range e.scenario.Workloads {
		load := &workload{Workload: spec, index: i, requests: make(amounts, len(c.resources)), zones: map[string]int{}}
		for j, name := range c.resources {
			load.requests[j] = requests[i][name]
		}
		if e.nomad() {
			load.pin = (*pod).nomadPin
		}
		c.workloads = append(c.workloads, load)
		if spec.Kind == scenario.DaemonSet && len(spec.Rollouts) == 0 {
			c.daemons = append(c.daemons, load)
		}
	}
	for _, load := range c.workloads {
		c.resolveRules(load)
	}
	for _, spec := range e.scenario.Budgets {
		c.budgets = append(c.budgets, &budget{Budget: spec, covers: c.selected(spec.Selector)})
	}
	return c
}

func (c *cluster) findNode(name string) (int, bool) {
	return slices.BinarySearchFunc(c.nodes, name, func(n *node, name string) int { return strings.Compare(n.name, name) })
}

func (c *cluster) node(name string) *node {
	if i, ok := c.findNode(name); ok {
		return c.nodes[i]
	}
	return nil
}

// describe works out what follows from a node's labels, taints and allocatable.
func (c *cluster) describe(n *node) {
	n.admitted = make([]int8, len(c.workloads))
	n.domains = make([]int32, c.spreads)
	n.capacity = make(amounts, len(c.resources))
	for i, name := range c.resources {
		n.capacity[i] = n.allocatable.Supply(name)
	}
	if n.used == nil {
		n.used = make(amounts, len(c.resources))
		n.yielding = make(amounts, len(c.resources))
		n.running = make([]int32, len(c.workloads))
	}
}

func (c *cluster) addNode(n *node) {
	i, _ := c.findNode(n.name)
	c.nodes = slices.Insert(c.nodes, i, n)
	c.nodeChanged(n)
}

// nodeChanged must follow every change to a node itself. Maps and slices that a view may hold
// are replaced, never modified.
func (c *cluster) nodeChanged(n *node) {
	c.describe(n)
	c.touch(n)
	c.schedulingDue = true
	c.startDaemons(n)
}

func (c *cluster) touch(n *node) {
	c.revision++
	if n != nil {
		n.seen = nil
	}
}

func (c *cluster) disturb() { c.disturbed = c.elapsed }

func (c *cluster) podChanged(p *pod) {
	p.seen = nil
	c.touch(p.node)
}

// removeNode deletes a node and, as the pod garbage collector does, its pods.
func (c *cluster) removeNode(n *node) {
	if len(n.work()) > 0 {
		c.disturb()
	}
	for _, p := range slices.Clone(n.pods) {
		c.removePod(p)
	}
	i, _ := c.findNode(n.name)
	c.nodes = slices.Delete(c.nodes, i, i+1)
	n.machine.node = nil
	c.touch(n)
	c.schedulingDue = true
}

func (c *cluster) present(n *node) bool { return c.node(n.name) == n }

// silence stops a node's kubelet.
func (c *cluster) silence(n *node) {
	if n.silent {
		return
	}
	n.silent = true
	n.machine.everSilent = true
	if n.removal == nil || len(n.work()) > 0 {
		c.disturb()
	}
	c.after(unreadyAfter, func() {
		if !n.silent || !n.ready || !c.present(n) {
			return
		}
		c.setReady(n, false)
		if c.nomad() {
			// The allocations of a client that is down are lost, and replaced at once.
			for _, p := range slices.Clone(n.pods) {
				c.removePod(p)
			}
			return
		}
		since := n.since
		c.after(evictUnreadyAfter, func() {
			if n.since.Equal(since) && c.present(n) {
				for _, p := range n.work() {
					c.disturb()
					c.stopPod(p)
				}
			}
		})
	})
}

// revive starts the kubelet of a silent node again.
func (c *cluster) revive(n *node) {
	n.silent = false
	if !n.ready {
		c.setReady(n, true)
	}
	for _, p := range slices.Clone(n.pods) {
		if p.terminating {
			c.finishStopping(p)
		} else {
			c.setPodReady(p, true)
		}
	}
}

func (c *cluster) setReady(n *node, ready bool) {
	c.log("node", n.name, map[bool]string{true: "is ready again", false: "is unready"}[ready])
	if n.removal == nil || len(n.work()) > 0 {
		c.disturb()
	}
	n.ready = ready
	n.since = c.now
	for _, p := range n.pods {
		c.setPodReady(p, ready)
	}
	c.nodeChanged(n)
}

// work returns the pods that would have to move if the node went.
func (n *node) work() []*pod {
	var work []*pod
	for _, p := range n.pods {
		if !p.terminating && !p.workload.Shape.Daemon {
			work = append(work, p)
		}
	}
	return work
}

func (c *cluster) bind(p *pod, n *node) {
	p.node = n
	p.nominated = ""
	p.refusal = ""
	p.admitted = nil
	p.bound = c.elapsed
	i, _ := slices.BinarySearchFunc(n.pods, p, byName)
	n.pods = slices.Insert(n.pods, i, p)
	p.count(1)
	p.returned = slices.ContainsFunc(n.evicted, func(old *pod) bool { return old.workload == p.workload && !p.created.Before(old.evicted) })
	c.ranOn[p.name] = n.labels
	c.runs(p.workload, 1)
	if !p.workload.Shape.Daemon {
		n.podsChanged = c.now
		c.meter.waited(c.now.Sub(p.created))
		c.log("bind", p.name, n.name)
	}
	c.podChanged(p)
	c.after(podStartTime, func() { c.setPodReady(p, !n.silent) })
}

// count adds a bound pod to the sums of its node and its workload (1), or takes it out (-1).
func (p *pod) count(sign int) {
	p.occupy(sign)
	if p.terminating {
		return
	}
	zones := p.workload.zones
	zone := p.node.machine.Zone
	zones[zone] += sign
	if zones[zone] == 0 {
		delete(zones, zone)
	}
}

// occupy is count for the node alone.
func (p *pod) occupy(sign int) {
	n := p.node
	load := p.workload
	n.used.add(load.requests, int64(sign))
	if p.terminating || expendable(load) {
		n.yielding.add(load.requests, int64(sign))
	}
	if !p.terminating {
		n.running[load.index] += int32(sign)
	}
}

func byName(a, b *pod) int { return cmp.Compare(a.name, b.name) }

func (c *cluster) setPodReady(p *pod, ready bool) {
	ready = ready && !p.terminating && !p.gone
	if ready == p.ready {
		return
	}
	p.ready = ready
	if ready {
		p.started = true
		p.workload.dirty = p.workload.dirty || p.workload.rolling
		p.workload.ready++
		p.workload.readied(c.elapsed)
	} else {
		p.workload.ready--
	}
	c.podChanged(p)
}

// stopPod deletes a pod gracefully.
func (c *cluster) stopPod(p *pod) {
	if p.node == nil {
		c.removePod(p)
		return
	}
	if p.terminating {
		return
	}
	c.setPodReady(p, false)
	p.count(-1)
	c.runs(p.workload, -1)
	p.terminating = true
	if n := p.node; !n.withdrawn.IsZero() {
		n.stopped = append(n.stopped, p.workload)
	}
	p.workload.dirty = true
	c.schedulingDue = true
	p.graceEnds = c.now.Add(podStopTime)
	p.count(1)
	c.podChanged(p)
	c.after(max(podStopTime, p.stuckUntil-c.elapsed), func() { c.finishStopping(p) })
}

func (c *cluster) finishStopping(p *pod) {
	if !p.node.silent && c.elapsed >= p.stuckUntil {
		c.removePod(p)
	}
}

func (c *cluster) removePod(p *pod) {
	if p.gone {
		return
	}
	c.setPodReady(p, false)
	p.gone = true
	// The successor of a pod that a fault has kept from stopping comes when nobody expects it.
	if p.stuckUntil > 0 && p.workload.Kind == scenario.StatefulSet {
		c.disturb()
	}
	p.workload.dirty = true
	c.schedulingDue = true
	delete(c.pods, p.name)
	p.workload.pods = without(p.workload.pods, p)
	if n := p.node; n != nil {
		n.pods = without(n.pods, p)
		p.count(-1)
		if !p.terminating {
			c.runs(p.workload, -1)
		}
		if !p.workload.Shape.Daemon {
			n.podsChanged = c.now
		} else if c.present(n) {
			c.after(0, func() { c.restartDaemons(n) })
		}
	} else {
		c.meter.neverRan++
		c.pending = without(c.pending, p)
		c.meter.waited(c.now.Sub(p.created))
	}
	c.podChanged(p)
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

func (c *cluster) newPod(load *workload, ordinal int) *pod {
	c.serial++
	p := &pod{name: podName(load, ordinal), uid: strconv.Itoa(c.serial), workload: load, created: c.now, version: load.version}
	load.made++
	load.pods = append(load.pods, p)
	c.pods[p.name] = p
	return p
}
