package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// chosen reports whether the node is being removed because Neap chose to, and not because the cloud
// is taking it or it has failed.
func (n *node) chosen() bool {
	return slices.Contains(byChoice, n.machine.reason) && n.machine.Ends.IsZero()
}

// harmCheck judges what an eviction or a termination does to a workload.
type harmCheck struct {
	*findings
	pools   *poolSet
	cluster *cluster
	meter   *meter
}

// evicting judges a pod that is about to be evicted.
func (c *harmCheck) evicting(p *pod) {
	n := p.node
	load := p.workload
	if !n.chosen() {
		return
	}
	c.stopping(p, load.ready)
	c.withinRation(p)
	if c.pools.escalated(n) {
		return
	}
	if p.returned {
		c.violate(NoHarm, "%s was evicted from %s, to which it had come when its predecessor left", p.name, n.name)
	}
	known := func(other *pod) bool { return !other.follows() && (n.removal == nil || other.bound < n.removal.readAt) }
	if load.Shape.Daemon && slices.ContainsFunc(n.work(), known) {
		c.violate(NoHarm, "the daemon %s was evicted from %s while work still ran there", p.name, n.name)
	}
	if !p.ready || load.Shape.Daemon || expendable(load) || len(c.cluster.budgetsOf(p)) > 0 {
		return
	}
	// A replica that has become ready since the eviction was decided makes up for it.
	load.forgetGains(c.elapsed)
	if len(load.gains) > 0 {
		load.gains = load.gains[1:]
		return
	}
	// Replicas that are no longer wanted are no longer missed.
	load.missed = min(load.missed, max(0, load.want-load.ready)) + 1
	if most := cmp.Or(load.Shape.Guards.MaxParallel, max(1, load.peakWithin(decisionLag, c.elapsed)/4)); load.missed > most {
		c.violate(NoHarm, "with %s, %s has lost %d of its %d replicas at once, and has no budget that allows more than %d", p.name, load.Name, load.missed, load.want, most)
	}
}

// stopping judges a pod that a removal by choice stops, by an eviction or with its machine, while its
// workload has that many ready.
func (c *harmCheck) stopping(p *pod, ready int) {
	n := p.node
	load := p.workload
	if load.Shape.Daemon || expendable(load) {
		return
	}
	excused := c.pools.escalated(n)
	if p.ready && ready == 1 && load.want > 1 {
		c.meter.outages++
		// No call can ask for the replicas and evict in one step.
		grownSinceRead := n.removal != nil && load.lastAlone >= n.removal.readAt
		if !excused && !grownSinceRead {
			c.violate(NoHarm, "%s was the last ready replica of %s, which wants %d, and was stopped to remove %s", p.name, load.Name, load.want, n.name)
		}
	}
	protect := n.machine.pool.Spec.Disruption.Protect.LocalStorage
	if volume := load.Shape.Guards.LocalStorage; volume != "" && (protect == nil || *protect) && !excused && !c.pools.outlived(n.machine) {
		c.violate(NoHarm, "the data of %s in volume %s was lost to remove %s", p.name, volume, n.name)
	}
}

// terminating judges the termination of a node's machine, with the work that Neap could have known of.
func (c *harmCheck) terminating(n *node, work []*pod) {
	if !n.chosen() || !n.ready || n.silent || !n.machine.running() {
		return
	}
	lost := map[*workload]int{}
	for _, p := range work {
		c.stopping(p, p.workload.ready-lost[p.workload])
		if p.ready {
			lost[p.workload]++
		}
	}
	if c.pools.escalated(n) {
		return
	}
	for _, p := range work {
		if p.ready && c.cluster.overBudget(p) {
			c.violate(NoHarm, "%s was terminated with %s, whose disruption budget allows no eviction", n.name, p.name)
		}
	}
	// A node that was unready at its last read has been out of service already, and its daemons could not be stopped.
	if r := n.removal; r != nil && r.readUnready {
		return
	}
	if delay := loadBalancerDelay(n.machine.pool); !c.nomad() && (n.withdrawn.IsZero() || c.now.Sub(n.withdrawn) < delay) {
		c.violate(NoHarm, "%s was terminated before it had been out of service for %s", n.name, delay)
	}
	for _, p := range n.pods {
		if p.workload.Shape.Daemon && !p.terminating && !p.follows() && c.owedEviction(p) {
			c.violate(NoHarm, "%s was terminated with the daemon %s, which was never evicted", n.name, p.name)
		}
	}
}

// owedEviction reports whether a daemon is to be stopped with its grace, before its machine is.
func (c *harmCheck) owedEviction(p *pod) bool {
	if c.nomad() {
		return !p.node.machine.pool.Spec.Nomad.IgnoreSystemJobs
	}
	return !p.workload.Shape.Guards.Spared && p.created.Before(p.node.withdrawn)
}

func loadBalancerDelay(pool *v1alpha1.NodePool) time.Duration {
	if delay := pool.Spec.Disruption.Drain.LoadBalancerDelay; delay != nil {
		return delay.Duration.Duration
	}
	return 30 * time.Second
}

// follows reports whether a pod has come to a draining node on which one of its workload has been stopped.
// Neap notes a workload before it evicts, as the reply may be lost, and so takes any such pod for a successor.
func (p *pod) follows() bool {
	n := p.node
	return p.returned || !epoch.Add(p.bound).Before(n.withdrawn) && slices.Contains(n.stopped, p.workload)
}

// mayGoWithItsMachine reports whether a pod is a successor that no taint could keep off a node that has to go.
func (p *pod) mayGoWithItsMachine() bool {
	return p.follows() && slices.Contains([]model.Reason{model.Drifted, model.Expired, model.Retired}, p.node.machine.reason)
}

// grantLag is how long an eviction is taken to trail the count of ready replicas that allowed it.
const grantLag = 2 * time.Second

// readied notes that one of the workload's pods has become ready.
func (load *workload) readied(now time.Duration) {
	if load.missed > 0 {
		load.missed--
		return
	}
	load.forgetGains(now)
	load.gains = append(load.gains, now)
}

func (load *workload) forgetGains(now time.Duration) {
	for len(load.gains) > 0 && now-load.gains[0] > grantLag {
		load.gains = load.gains[1:]
	}
}

// peakWithin is the most replicas that the workload has wanted of late. The lag is no more than drainLag.
func (load *workload) peakWithin(lag, now time.Duration) int {
	load.scaleDowns = slices.DeleteFunc(load.scaleDowns, func(s scaleDown) bool { return now-s.at > drainLag })
	peak := load.want
	for _, s := range load.scaleDowns {
		if now-s.at <= lag {
			peak = max(peak, s.from)
		}
	}
	return peak
}

// scaleDown is a fall in the replicas that a workload wants.
type scaleDown struct {
	at   time.Duration
	from int
}
