package demand

import (
	"cmp"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// NominateWaiting returns waiting pods with what is remembered of them: the machine that each is planned
// for, that it needs a new one, or why nothing may be bought for it. It changes neither the slice nor a pod.
func (d *Demand) NominateWaiting(pods []*model.Pod) []*model.Pod {
	out := slices.Clone(pods)
	newOnly := newNodesOnly{}
	tries := d.latestTries()
	for i, pod := range pods {
		w := d.waiting[pod.Name]
		if w == nil || pod.Refused != nil {
			continue
		}
		shown := *pod
		shown.Refused = d.Backoffs.Gang(pod.Shape.Gang)
		hopeful := w.claim != nil && d.followClaim(w, &shown, tries)
		if w.overruled && !hopeful {
			shown.Shape = newOnly.of(pod.Shape)
		}
		if shown != *pod {
			out[i] = new(shown)
		}
	}
	return out
}

// followClaim adds to a pod what follows from the latest machine that it was planned for. It reports
// whether that has only just become a node, on which the scheduler may yet put the pod.
func (d *Demand) followClaim(w *waitingPod, pod *model.Pod, tries latestTries) (hopeful bool) {
	c := w.claim
	if c.Coming() && (!c.NodeReady() || Suits(d.Fleet.Show(c), pod)) {
		pod.Nominated = d.Fleet.Show(c).Name
		return false
	}
	opened := c.ReadyAt
	if c.Coming() {
		opened = d.Turn.Now
	}
	if opened.IsZero() {
		return false
	}
	lastTry := w.misses+1 >= patience && !d.crowded(c.Node, pod)
	settled := opened.Add(d.Turn.Timers.Settle)
	switch {
	case d.Turn.Now.Before(settled):
		if !c.Coming() && pod.Nominated == "" {
			pod.Nominated = c.Status.Node
		}
		// What keeps the pod off may be passing, as a start-up taint that nobody has declared is.
		if unsuited := c.Node != nil && !Suits(c.Node, pod); (unsuited || lastTry) && pod.NotBefore.Before(settled) {
			pod.NotBefore = settled
		}
		return true
	case lastTry:
		pod.Refused = cmp.Or(d.brake(w, pod, tries), pod.Refused)
	}
	return false
}

// Suits reports whether a node has turned out such that a pod could run on it, if it had only its daemons.
func Suits(n *model.Node, pod *model.Pod) bool {
	daemons := requestsOn(n, func(p *model.Pod) bool { return p.Shape.Daemon })
	for name, amount := range pod.Shape.RequestsOn(&n.Machine) {
		if amount > 0 && daemons[name]+amount > n.Allocatable.Supply(name) {
			return false
		}
	}
	return fit.BrokenRule(pod.Shape, &n.Machine) == nil && fit.Untolerated(pod.Shape, &n.Machine) == nil && fit.HasDevicesFor(&n.Machine, pod.Shape)
}

// NominateLeaving does the same for the pods of nodes on their way out, and forgets the destinations of all other pods.
func (d *Demand) NominateLeaving(nodes []*model.Node) []*model.Node {
	if len(d.destinations) == 0 {
		return nodes
	}
	nodes = slices.Clone(nodes)
	kept := map[string]*store.Claim{}
	for i, n := range nodes {
		if n.State != model.Closing && n.State != model.Leaving {
			continue
		}
		nodes[i] = new(*n)
		nodes[i].Pods = slices.Clone(n.Pods)
		for j, pod := range n.Pods {
			if c := d.destinations[pod.Name]; c != nil && (c.Coming() || c.Is(v1alpha1.Ready)) {
				kept[pod.Name] = c
				nodes[i].Pods[j] = new(*pod)
				nodes[i].Pods[j].Nominated = d.Fleet.Show(c).Name
			}
		}
	}
	d.destinations = kept
	return nodes
}
