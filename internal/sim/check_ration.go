package sim

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/neap/neap/internal/sim/scenario"
)

// drainLag is the longest that an eviction is taken to trail the last check of its ration.
const drainLag = 20 * time.Minute

// rationedEviction is an eviction to save money, and the replicas that its workload had.
type rationedEviction struct {
	at       time.Duration
	replicas int
}

// withinRation judges a pod that is about to be evicted to save money.
func (c *harmCheck) withinRation(p *pod) {
	n := p.node
	load := p.workload
	if !n.machine.reason.SavesMoney() || load.Shape.Daemon || expendable(load) {
		return
	}
	spec := &n.machine.pool.Spec
	if load.Kind == scenario.Job && load.Shape.Guards.Job && ptr.Deref(spec.Disruption.Protect.Jobs, true) {
		c.violate(NoHarm, "the job %s was evicted from %s to save money", p.name, n.name)
	}
	if spec.Replicas != nil || n.machine.failed() {
		return
	}
	replicas := load.peakWithin(drainLag, c.elapsed)
	load.rationed = slices.DeleteFunc(load.rationed, func(t rationedEviction) bool { return c.elapsed-t.at >= 24*time.Hour })
	load.rationed = append(load.rationed, rationedEviction{c.elapsed, replicas})
	ration := int(ptr.Deref(spec.Disruption.EvictionsPerDay.LoneReplica, 1))
	if replicas > 1 {
		most := slices.MaxFunc(load.rationed, func(a, b rationedEviction) int { return a.replicas - b.replicas })
		ration = most.replicas * int(ptr.Deref(spec.Disruption.EvictionsPerDay.PerReplica, 2))
	}
	if len(load.rationed) > ration {
		c.violate(NoHarm, "with %s, %s has had %d evictions in a day to save money, and its ration is %d", p.name, load.Name, len(load.rationed), ration)
	}
}
