package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/model"
)

// As on Kubernetes by default, a silent node is unready after unreadyAfter, and loses its pods after evictUnreadyAfter more.
const (
	unreadyAfter      = 50 * time.Second
	evictUnreadyAfter = 5 * time.Minute
)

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
