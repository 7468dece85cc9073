package sim

import (
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

const (
	// growthDeadline is how long a pod for which a machine can be had may wait with none claimed.
	growthDeadline = 3 * time.Minute
	// isolationStep is how often waiting pods are looked at.
	isolationStep = 30 * time.Second
)

// source is what fails as one. Just one of its fields is set.
type source struct {
	// offering is a group, or one kind of single machine.
	offering model.Key
	// capacityType stands for all its single machines, as the refusal of one may be that of a quota.
	capacityType model.CapacityType
	// newGroupsOf names the pool whose groups cannot be created, and gang one that has lost a machine.
	newGroupsOf, gang string
}

func sourceOf(key model.Key) source {
	if key.Group != "" {
		key = model.Key{Group: key.Group}
	}
	return source{offering: key}
}

// isolationCheck demands growth for each workload by itself, all through the run. Nothing that another
// workload or pool does is an excuse, unless it has used up a limit or the stock.
type isolationCheck struct {
	*findings
	cluster *cluster
	watch   *watch
	pools   *poolSet
	offers  *offers

	// neglected is since when each workload has had a pod that waits in vain.
	neglected map[*workload]time.Duration
	// failed is when the cloud last refused, lost or spoiled a machine of each source. Neap may back off from that.
	failed map[source]time.Duration
	// spoiled has the times at which a node joined with a foreign taint while a workload waited, or lately had. Neap may put the brake on it.
	spoiled map[*workload][]time.Duration
	// waited is when each workload was last seen to wait.
	waited map[*workload]time.Duration
	// struck is the count of struck calls as of the last step.
	struck int
}

func (c *isolationCheck) fail(key model.Key) { c.failed[sourceOf(key)] = c.elapsed }

// refused follows a launch that has fallen short.
func (c *isolationCheck) refused(key model.Key) {
	c.failed[source{capacityType: key.CapacityType}] = c.elapsed
}

// groupCreated follows every call that creates a group.
func (c *isolationCheck) groupCreated(pool string) {
	if c.faults.find(scenario.FailedGroupCreation) != nil {
		c.failed[source{newGroupsOf: pool}] = c.elapsed
	}
}

// groupWritten follows every call that moves a group's target. While those time out, the group cannot be grown.
func (c *isolationCheck) groupWritten(group string) {
	if group != "" && c.faults.find(scenario.CallTimeout) != nil {
		c.fail(model.Key{Group: group})
	}
}

func (c *isolationCheck) joined(n *node) {
	if !slices.Contains(n.taints, foreignTaint) {
		return
	}
	c.fail(model.Key{Group: n.machine.Group, InstanceType: n.machine.MachineType})
	for _, load := range c.cluster.workloads {
		if waited, ever := c.waited[load]; ever && c.elapsed-waited < decisionLag {
			c.spoiled[load] = append(c.spoiled[load], c.elapsed)
		}
	}
}

// changed notes the claims that end because the cloud has failed them. Giving up a sound machine is no failure.
// stored is nil if the claim is deleted, and m if it has no machine.
func (c *isolationCheck) changed(old, stored *v1alpha1.NodeClaim, m *machine) {
	if old.Status.Removal != nil || stored != nil && stored.Status.Removal == nil {
		return
	}
	undelivered := m == nil || m.node == nil
	if undelivered && (old.Status.Phase != v1alpha1.Requested || old.Status.Attempt != nil || old.Status.AwaitsGroup) || !undelivered && m.excused() {
		c.fail(keyOf(old))
	}
	for _, gang := range old.Status.Gangs {
		c.failed[source{gang: gang}] = c.elapsed
	}
}

// step looks at each workload that has a pod waiting, and does so again after isolationStep.
func (c *isolationCheck) step() {
	if c.closed {
		return
	}
	c.after(isolationStep, c.step)
	before := c.neglected
	c.neglected = map[*workload]time.Duration{}
	for _, p := range c.cluster.pending {
		c.waited[p.workload] = c.elapsed
	}
	if c.hindered() {
		return
	}
	seen := map[*workload]bool{}
	for _, p := range c.cluster.pending {
		load := p.workload
		if seen[load] {
			continue
		}
		seen[load] = true
		offer := c.forgone(p)
		if offer == "" {
			continue
		}
		since, ok := before[load]
		if !ok {
			since = c.elapsed
		}
		c.neglected[load] = since
		if waited := c.elapsed - since; waited >= growthDeadline && waited < growthDeadline+isolationStep {
			c.violate(Isolation, "%s has waited for %s with no machine coming, and could run on %s", p.name, growthDeadline, offer)
		}
	}
}

// hindered reports whether Neap may have been unable, since the last step, to read what is on offer or to store a claim.
func (c *isolationCheck) hindered() bool {
	struck := c.faults.struck != c.struck
	c.struck = c.faults.struck
	return struck || c.faults.find(scenario.OrchestratorDown) != nil || c.faults.find(scenario.TwoLeaders) != nil
}

// forgone names an offering that Neap could be buying for a pod and is not, or returns "".
func (c *isolationCheck) forgone(p *pod) string {
	load := p.workload
	timers := c.scenario.Timers.WithDefaults()
	within := func(pause time.Duration, s source) bool {
		at, failed := c.failed[s]
		return failed && c.elapsed-at <= pause
	}
	// Only a fresh view shows that the scheduler goes on refusing a pod for which there seems to be room.
	doubted := load.Filter != scenario.NoFilter && c.faults.find(scenario.StaleView) != nil
	spoiled := c.spoiled[load]
	braked := len(spoiled) > 0 && c.elapsed-spoiled[len(spoiled)-1] <= timers.Backoff<<min(len(spoiled)-1, 3)
	if !c.shown(p) || doubted || braked || c.provided(load) || p.nominated != "" || within(timers.BackoffMax, source{gang: load.Shape.Gang}) {
		return ""
	}
	return c.offers.offerFor(load, func(o *model.Offering) bool {
		_, exists := c.pools.group(o.Group)
		switch {
		case within(timers.BackoffMax, sourceOf(o.Key())):
			return false
		case o.Group == "":
			// The taint of one node is expected of its type in every zone.
			tainted := within(timers.BackoffMax, sourceOf(model.Key{InstanceType: o.InstanceType}))
			return !tainted && !within(timers.Avoid, source{capacityType: o.CapacityType})
		default:
			return exists || !within(timers.BackoffMax, source{newGroupsOf: o.Pool})
		}
	})
}

func (c *isolationCheck) shown(p *pod) bool { return !p.created.After(epoch.Add(c.watch.shows)) }

// provided reports whether the machines on their way could hold a workload's waiting pods. Where those have rules
// about each other, the first may have to land before more can be bought for.
func (c *isolationCheck) provided(load *workload) bool {
	waiting := 1
	if !load.rules.anyHard() {
		waiting = len(slices.DeleteFunc(slices.Clone(load.pods), func(p *pod) bool { return p.node != nil || !c.shown(p) }))
	}
	for _, claim := range c.offers.store.claims {
		// A pool with groups has no offering for a single machine that it bought while lists hid them.
		if claim.Status.Phase == v1alpha1.Launched && c.offers.ofClaim(claim) == nil {
			return true
		}
	}
	for _, n := range c.offers.coming() {
		for used := slices.Clone(n.used); waiting > 0 && n.admits(load) && n.holds(load.requests, used); used.add(load.requests, 1) {
			waiting--
		}
	}
	return waiting == 0
}
