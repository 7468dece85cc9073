package sim

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// startDaemons starts the daemons that a node lacks. They tolerate Neap's marks, but Nomad starts none on a client that is ineligible or down.
func (c *cluster) startDaemons(n *node) {
	if c.nomad() && (n.mark == model.Closed || !n.ready) {
		return
	}
	for _, load := range c.daemons {
		running := slices.ContainsFunc(n.pods, func(p *pod) bool { return p.workload == load })
		if !running && n.takes(load) && !c.preemptedFrom(n, load) {
			n.waiting = slices.DeleteFunc(slices.Clone(n.waiting), func(p *model.Pod) bool { return p.Shape == load.Shape })
			c.bind(c.newPod(load, load.made), n)
		}
	}
}

// preemptedFrom reports whether the room that a daemon would take is kept for a pod that outranks it.
func (c *cluster) preemptedFrom(n *node, daemon *workload) bool {
	return expendable(daemon) && slices.ContainsFunc(c.pending, func(p *pod) bool { return p.nominated == n.name && p.workload.outranks(daemon) })
}

// addDaemon creates a DaemonSet late. As on Kubernetes, its pods wait for the nodes that are full.
func (c *cluster) addDaemon(load *workload) {
	c.log("rollout", load.Name, "")
	c.daemons = append(c.daemons, load)
	c.disturb()
	c.touch(nil)
	for _, n := range c.nodes {
		if !c.nomad() && n.admits(load) && !n.takes(load) {
			n.waiting = append(slices.Clip(n.waiting), &model.Pod{Name: load.Name + "-" + n.name, Shape: load.Shape, Created: c.now})
		}
		c.nodeChanged(n)
	}
}

// restartDaemons follows the end of a daemon's pod, unless the node has gone with it.
func (c *cluster) restartDaemons(n *node) {
	if c.present(n) && !n.silent {
		c.startDaemons(n)
	}
}
