package sim

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/neap/neap/internal/sim/scenario"
)

// controllers plays the controller of every workload: each follows its demand, and makes and stops pods to match.
type controllers struct {
	*env
	cluster *cluster
	meter   *meter
}

// followDemand sets the replicas that the workload wants, and does so again whenever they may change.
func (c *controllers) followDemand(load *workload) {
	want, next := load.Demand.At(c.elapsed)
	if want == 0 {
		load.record.rested = true
	}
	if want < load.want {
		load.scaleDowns = append(load.scaleDowns, scaleDown{at: c.elapsed, from: load.want})
		load.missed = min(load.missed, max(0, want-load.ready))
	}
	if want != load.want {
		c.log("scale", load.Name, strconv.Itoa(want))
		if load.want == 1 {
			load.lastAlone = c.elapsed
		}
		load.want = want
		load.dirty = true
		c.meter.demandChanged = true
		c.cluster.disturb()
		c.cluster.touch(nil)
	}
	if next < c.scenario.Duration {
		c.after(next-c.elapsed, func() { c.followDemand(load) })
	}
}

// reconcile plays every workload's controller.
func (c *controllers) reconcile() {
	for _, load := range c.cluster.workloads {
		c.reconcileOne(load)
	}
}

func (c *controllers) reconcileOne(load *workload) {
	if !load.dirty || load.Kind == scenario.DaemonSet {
		return
	}
	if load.Kind == scenario.StatefulSet {
		c.reconcileOrdinals(load)
	} else {
		c.reconcileReplicas(load)
	}
	load.dirty = false
}

func (c *controllers) reconcileReplicas(load *workload) {
	replicas := load.replicas()
	if load.rolling {
		c.rollOut(load, replicas)
		if load.rolling {
			return
		}
		replicas = load.replicas()
	}
	missing := load.want - len(replicas)
	if load.Kind == scenario.Pod {
		missing = min(missing, load.want-load.made)
	}
	for range missing {
		c.queue(c.cluster.newPod(load, load.made))
	}
	if len(replicas) <= load.want {
		return
	}
	// A job's oldest pods finish first.
	if load.Kind != scenario.Job {
		sortForScaleDown(replicas)
	}
	for _, p := range replicas[:len(replicas)-load.want] {
		c.cluster.stopPod(p)
	}
}

// reconcileOrdinals plays a StatefulSet with parallel pod management: a pod is made again, under
// the same name, only once the old one is gone.
func (c *controllers) reconcileOrdinals(load *workload) {
	wanted := map[string]bool{}
	for i := range load.want {
		name := podName(load, i)
		wanted[name] = true
		if c.cluster.pods[name] == nil {
			c.queue(c.cluster.newPod(load, i))
		}
	}
	for _, p := range slices.Clone(load.pods) {
		if !wanted[p.name] {
			c.cluster.stopPod(p)
		}
	}
}

func (c *controllers) queue(p *pod) {
	c.cluster.pending = append(c.cluster.pending, p)
	c.cluster.schedulingDue = true
	c.cluster.touch(nil)
}

// sortForScaleDown orders pods as a ReplicaSet gives them up: unscheduled, then unready, then
// those on nodes with more of their kind, then the newest.
func sortForScaleDown(replicas []*pod) {
	crowd := map[*node]int{}
	for _, p := range replicas {
		crowd[p.node]++
	}
	progress := func(p *pod) int {
		switch {
		case p.node == nil:
			return 0
		case !p.ready:
			return 1
		}
		return 2
	}
	slices.Reverse(replicas)
	slices.SortStableFunc(replicas, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(progress(a), progress(b)), cmp.Compare(crowd[b.node], crowd[a.node]))
	})
}
