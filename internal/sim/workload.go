package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// workload is a controller and its pods.
type workload struct {
	scenario.Workload
	index    int
	requests amounts
	rules    podRules

	want int
	// pods are oldest first, and include those that are terminating.
	pods  []*pod
	ready int
	// zones counts those that are bound and not terminating.
	zones map[string]int
	// made counts the pods ever created.
	made  int
	dirty bool
	// missed counts the ready pods that were evicted by choice, and for which no other has become ready yet.
	missed int
	shrunk []shrinking
	thrift []thrift
	record record
	// nominal are stand-ins for its pods, kept for working out the lower bound.
	nominal []*model.Pod
}

// followDemand sets the replicas that the workload wants, and does so again whenever they may change.
func (c *cluster) followDemand(load *workload) {
	want, next := load.Demand.At(c.elapsed)
	if want == 0 {
		load.record.rested = true
	}
	if want < load.want {
		load.shrunk = append(load.shrunk, shrinking{at: c.elapsed, from: load.want})
		load.missed = min(load.missed, max(0, want-load.ready))
	}
	if want != load.want {
		c.log("scale", load.Name, strconv.Itoa(want))
		load.want = want
		load.dirty = true
		c.meter.demandChanged = true
		c.touch(nil)
	}
	if next < c.scenario.Duration {
		c.after(next-c.elapsed, func() { c.followDemand(load) })
	}
}

// reconcile plays every workload's controller.
func (c *cluster) reconcile() {
	for _, load := range c.workloads {
		c.reconcileOne(load)
	}
}

func (c *cluster) reconcileOne(load *workload) {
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

func (c *cluster) reconcileReplicas(load *workload) {
	replicas := slices.DeleteFunc(slices.Clone(load.pods), func(p *pod) bool { return p.terminating || p.surged })
	missing := load.want - len(replicas)
	if load.Kind == scenario.Pod {
		missing = min(missing, load.want-load.made)
	}
	for range missing {
		c.queue(c.newPod(load, load.made))
	}
	if len(replicas) <= load.want {
		return
	}
	// A job's oldest pods finish first.
	if load.Kind != scenario.Job {
		sortForScaleDown(replicas)
	}
	for _, p := range replicas[:len(replicas)-load.want] {
		c.stopPod(p)
	}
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

// reconcileOrdinals plays a StatefulSet with parallel pod management: a pod is made again, under
// the same name, only once the old one is gone.
func (c *cluster) reconcileOrdinals(load *workload) {
	wanted := map[string]bool{}
	for i := range load.want {
		name := podName(load, i)
		wanted[name] = true
		if c.pods[name] == nil {
			c.queue(c.newPod(load, i))
		}
	}
	for _, p := range slices.Clone(load.pods) {
		if !wanted[p.name] {
			c.stopPod(p)
		}
	}
}

func podName(load *workload, ordinal int) string { return fmt.Sprintf("%s-%d", load.Name, ordinal) }

func (c *cluster) newPod(load *workload, ordinal int) *pod {
	c.serial++
	p := &pod{name: podName(load, ordinal), uid: strconv.Itoa(c.serial), workload: load, created: c.now}
	load.made++
	load.pods = append(load.pods, p)
	c.pods[p.name] = p
	return p
}

func (c *cluster) queue(p *pod) {
	c.pending = append(c.pending, p)
	c.stirred = true
	c.touch(nil)
}

// startDaemons starts the daemons that a node lacks. They tolerate Neap's marks.
func (c *cluster) startDaemons(n *node) {
	for _, load := range c.daemons {
		running := slices.ContainsFunc(n.pods, func(p *pod) bool { return p.workload == load })
		if !running && n.admits(load) && n.holds(load.requests, n.used) {
			c.bind(c.newPod(load, load.made), n)
		}
	}
}

// restartDaemons follows the end of a daemon's pod, unless the node has gone with it.
func (c *cluster) restartDaemons(n *node) {
	if c.present(n) && !n.silent {
		c.startDaemons(n)
	}
}

// budget is a PodDisruptionBudget and the workloads that it covers.
type budget struct {
	scenario.Budget
	covers []*workload
}

// allowed is how many ready pods may be evicted now, given that many more ready replicas.
func (b *budget) allowed(more int) int {
	expected := more
	healthy := more
	for _, load := range b.covers {
		expected += load.want
		healthy += load.ready
	}
	// The loader has refused values that cannot be scaled.
	needed := 0
	if b.MinAvailable != nil {
		needed, _ = intstr.GetScaledValueFromIntOrPercent(b.MinAvailable, expected, true)
	} else if b.MaxUnavailable != nil {
		spare, _ := intstr.GetScaledValueFromIntOrPercent(b.MaxUnavailable, expected, true)
		needed = max(0, expected-spare)
	}
	return max(0, healthy-needed)
}

func (c *cluster) budgetsOf(p *pod) []*budget {
	var covering []*budget
	for _, b := range c.budgets {
		if slices.Contains(b.covers, p.workload) {
			covering = append(covering, b)
		}
	}
	return covering
}

func expendable(load *workload) bool {
	return load.Shape.Priority < model.DefaultSettings().ExpendableBelow
}
