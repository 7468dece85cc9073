package verify

import (
	"time"

	"github.com/neap/neap/internal/model"
)

// checkPin holds a removal to the pins that no repair and no escalation may set aside.
func (c *removalCheck) checkPin(rm removal) {
	pin := rm.node.Pinned
	if pin != nil && rm.Reason != model.Interrupted && (pin.Reason == model.HoldsHostVolume || pin.Reason == model.Disconnected) {
		c.fail(Protection, blameRemoval(rm.Node), "node %s is protected by %s", rm.Node, pin.Reason)
	}
}

// protector names something, other than a disruption budget, that protects a node.
func (c *removalCheck) protector(rm removal) string {
	if rm.node.Pinned != nil {
		return string(rm.node.Pinned.Reason)
	}
	rules := rm.pool.Disruption
	for _, pod := range rm.node.Pods {
		dead := !pod.GraceEnds.IsZero() && c.s.Now.After(pod.GraceEnds.Add(time.Minute))
		if pod.Terminating && dead {
			continue
		}
		g := pod.Shape.Guards
		unfinished := g.RunToCompletion || g.Job && rm.optional() && c.matters(pod)
		declared := g.Pinned != "" || unfinished && (!g.Job || !rules.EvictJobs) || pod.ProtectedUntil.After(c.s.Now) || pod.Pinned != nil
		data := g.LocalStorage != "" && rules.ProtectLocalStorage && !pod.Shape.Daemon && !c.expendable(pod.Shape)
		implied := g.Bare || g.OwnerGone || g.Ganged || pod.Shape.Unmodelled != "" ||
			g.System && rules.ProtectSystemPods && len(c.pdbs.over(pod.Shape)) == 0
		if declared || data || implied && c.matters(pod) {
			return "pod " + pod.Name
		}
	}
	return ""
}

// toleratesDrain reports whether a pod can land on a node that is being drained.
func toleratesDrain(shape *model.Shape) bool {
	draining := model.Taint{Key: model.TaintDraining, Effect: model.NoSchedule}
	return shape.Owner != "" && tolerates(shape, cordon) && tolerates(shape, draining)
}

// replicas counts the pods of each workload, once a removal asks.
type replicas struct {
	*index
	all, serving map[string]int
}

// endangered names a pod whose eviction would take its service down, or would be in vain.
func (r *replicas) endangered(rm removal) string {
	for _, pod := range rm.node.Pods {
		if !r.needsHome(pod) || pod.Shape.Owner == "" {
			continue
		}
		if pod.Ready && r.of(pod) > 1 && r.serving[pod.Shape.Workload()] == 1 || rm.optional() && toleratesDrain(pod.Shape) {
			return "pod " + pod.Name
		}
	}
	return ""
}

// of returns how many replicas the pod's workload has.
func (r *replicas) of(pod *model.Pod) int {
	if r.all == nil {
		r.count()
	}
	return r.all[pod.Shape.Workload()]
}

func (r *replicas) count() {
	r.all = make(map[string]int, 4*len(r.s.Nodes))
	r.serving = make(map[string]int, 4*len(r.s.Nodes))
	add := func(pod *model.Pod, serves bool) {
		if pod.Terminating || pod.Shape.Daemon {
			return
		}
		workload := pod.Shape.Workload()
		r.all[workload]++
		if serves {
			r.serving[workload]++
		}
	}
	for _, pod := range r.s.Pending {
		add(pod, r.s.Destination)
	}
	for _, node := range r.s.Nodes {
		for _, pod := range node.Pods {
			add(pod, pod.Ready)
		}
	}
}
