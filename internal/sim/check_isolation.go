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

// hindrances are the faults under which Neap cannot be sure to read what is on offer, or to store a claim.
var hindrances = []scenario.FaultKind{
	scenario.Throttling, scenario.LaggingLists, scenario.PartialLists, scenario.OrchestratorDown, scenario.LostReply, scenario.Crash, scenario.TwoLeaders,
}

// source is what fails as one: a group, the single machines of one capacity type, or the groups that a pool has yet to create.
type source struct {
	group        string
	capacityType model.CapacityType
	newGroupsOf  string
}

func sourceOf(key model.Key) source {
	if key.Group != "" {
		return source{group: key.Group}
	}
	return source{capacityType: key.CapacityType}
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
	// spoiled is when a node last joined with a foreign taint. Neap may put the brake on pods that waited then.
	spoiled time.Time
}

func (c *isolationCheck) fail(key model.Key) { c.failed[sourceOf(key)] = c.elapsed }

// groupCreated follows every call that creates a group. One that vanishes cannot be told from one that lists hide, and counts against its pool's cap.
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
	if slices.Contains(n.taints, foreignTaint) {
		c.spoiled = c.now
		c.fail(model.Key{Group: n.machine.Group, CapacityType: model.CapacityType(n.machine.CapacityType)})
	}
}

// changed notes the claims that end because the cloud has failed them. Giving up a sound machine is no failure.
func (c *isolationCheck) changed(old, stored *v1alpha1.NodeClaim, m *machine) {
	if old == nil || old.Status.Removal != nil || stored != nil && stored.Status.Removal == nil {
		return
	}
	undelivered := m == nil || m.node == nil
	if undelivered && (old.Status.Phase != v1alpha1.Requested || old.Status.Attempt != nil || old.Status.AwaitsGroup) || !undelivered && m.excused() {
		c.fail(keyOf(old))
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
	if slices.ContainsFunc(c.faults.active, func(f *scenario.Fault) bool { return slices.Contains(hindrances, f.Kind) }) {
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

// forgone names an offering that Neap could be buying for a pod and is not, or returns "".
func (c *isolationCheck) forgone(p *pod) string {
	backoff := c.scenario.Timers.WithDefaults().BackoffMax
	shown := !p.created.After(epoch.Add(c.watch.shows))
	braked := !p.created.After(c.spoiled) && c.now.Sub(c.spoiled) < backoff
	provided := slices.ContainsFunc(c.offers.coming(), func(n *node) bool { return n.takes(p.workload) })
	// Only a fresh view shows that the scheduler goes on refusing a pod for which there seems to be room.
	doubted := p.workload.Filter != scenario.NoFilter && c.faults.find(scenario.StaleView) != nil
	if !shown || doubted || braked || provided || p.nominated != "" {
		return ""
	}
	sound := func(s source) bool {
		at, failed := c.failed[s]
		return !failed || c.elapsed-at > backoff
	}
	// A gang that has lost one machine gives back the rest, and pauses.
	for s := range c.failed {
		if p.workload.Shape.Gang != "" && !sound(s) {
			return ""
		}
	}
	return c.offers.offerFor(p.workload, func(o *model.Offering) bool {
		_, exists := c.pools.group(o.Group)
		return sound(sourceOf(o.Key())) && (o.Group == "" || exists || sound(source{newGroupsOf: o.Pool}))
	})
}
