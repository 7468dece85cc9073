package sim

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// removal follows one node from the moment that it is closed.
type removal struct {
	node   *node
	closed time.Time
	// poolSize is the most machines that the pool has had since.
	poolSize int
	// read says that the node was read afresh once closed. fits says that its work has room elsewhere,
	// and fitted is the latest moment since that read at which it had.
	read, fits bool
	fitted     time.Time
	// readAt is the time of the latest such read, and readUnready says that it found the node unready.
	readAt      time.Duration
	readUnready bool
	// begun is set by the first drain step or by termination.
	begun   bool
	begunBy decision
	reason  model.Reason
}

func (r *removal) over() bool { return r.node.removal != r || !r.node.machine.running() }

// excused reports whether a machine has to go whatever Neap would choose: it is interrupted, or it has failed.
func (m *machine) excused() bool { return !m.Ends.IsZero() || m.gone || m.failed() }

// failed reports whether a machine has been silent, unless its removal by choice began well after it had recovered.
func (m *machine) failed() bool {
	if !m.everSilent {
		return false
	}
	n := m.node
	return n.silent || n.removal == nil || !slices.Contains(byChoice, m.reason) || n.removal.closed.Before(n.since.Add(decisionLag))
}

// removalCheck follows each removal from the cordon to the termination, and holds it to fresh
// reads, to room elsewhere, to budgets and to protections.
type removalCheck struct {
	*findings
	pools      *poolSet
	fleet      *fleet
	cluster    *cluster
	store      *store
	watch      *watch
	supervisor *supervisor
	limits     *limitCheck
	harm       *harmCheck

	// removals are those that are not over, or began within the hour.
	removals []*removal
	// overrides are the objects whose protection the engine has said it overrode.
	overrides map[string]bool
	// proved is the revision at which closed nodes were last tried for fit.
	proved uint64
}

func (c *removalCheck) marked(n *node, mark model.Mark) {
	if mark != model.Closed {
		n.removal = nil
		return
	}
	if n.removal != nil || n.machine.pool == nil {
		return
	}
	c.acted()
	n.removal = &removal{node: n, closed: c.now, poolSize: c.poolSize(n.machine)}
	c.removals = slices.DeleteFunc(c.removals, func(r *removal) bool { return r.over() && c.now.Sub(r.closed) > time.Hour })
	c.removals = append(c.removals, n.removal)
}

// poolSize is the larger of the pool's machines and its claims, which take in those on their way.
func (c *removalCheck) poolSize(of *machine) int {
	machines := 0
	claims := 0
	for _, m := range c.fleet.machines {
		if m.pool == of.pool {
			machines++
		}
	}
	for _, claim := range c.store.claims {
		if claim.Spec.Pool == of.pool.Name {
			claims++
		}
	}
	return max(machines, claims)
}

func (c *removalCheck) undrained(n *node) {
	if n.removal != nil {
		n.removal = nil
		c.marked(n, model.Closed)
	}
}

func (c *removalCheck) nodeRead(n *node) {
	r := n.removal
	if r == nil {
		return
	}
	r.readAt = c.elapsed
	r.readUnready = !n.ready
	if !r.read {
		r.read = true
		c.tryFit(r)
	}
}

// step runs whenever time has passed. The engine looks for room at some moment before each wave,
// so each such moment is tried.
func (c *removalCheck) step() {
	revision := c.cluster.revision
	if c.faults.viewLag() > 0 {
		revision += c.watch.view.Revision
	}
	changed := c.proved != revision
	c.proved = revision
	for _, r := range c.removals {
		if !r.read || r.over() {
			continue
		}
		if r.fits {
			r.fitted = c.now
		}
		if changed {
			c.tryFit(r)
		}
	}
}

func (c *removalCheck) tryFit(r *removal) {
	r.fits = c.roomFor(r.node) == enoughRoom
	if r.fits {
		r.fitted = c.now
	}
}

// roomFor looks for room for a node's work on the nodes that are not closed: in truth or, while the
// view lags and does not say so, in the view.
func (c *removalCheck) roomFor(from *node) room {
	leaves := func(n *node) bool { return n.mark == model.Closed || n.name == from.name }
	found := findRoom(from.work(), c.cluster.nodes, leaves)
	if view := c.watch.view; found != enoughRoom && c.faults.viewLag() > 0 && view.Stale == nil {
		found = max(found, findRoom(from.work(), c.cluster.asShown(view.Nodes), leaves))
	}
	return found
}

// demandRoom objects to a wave from a node whose work has no room. Where the search cannot tell, the scheduler does:
// the wave's successors must all get nodes.
func (c *removalCheck) demandRoom(n *node, wave []*model.Pod) {
	switch c.roomFor(n) {
	case enoughRoom:
	case noRoom:
		c.violate(WorkFits, "%s was drained, and its %d pods have no room elsewhere", n.name, len(n.work()))
	case undecided:
		evicted := c.now
		c.after(landingTime, func() {
			for _, p := range c.cluster.pending {
				ofWave := slices.ContainsFunc(wave, func(old *model.Pod) bool { return old.Shape == p.workload.Shape })
				if ofWave && !p.created.Before(evicted) && c.now.Sub(p.created) > landingTime/2 && !expendable(p.workload) {
					c.violate(WorkFits, "%s was drained, and %s has found no room elsewhere", n.name, p.name)
				}
			}
		})
	}
}

// waveLag is the longest before its evictions are asked for that a wave may have seen room.
const waveLag = 15 * time.Second

func (c *removalCheck) draining(n *node, eviction disrupt.Eviction) {
	c.acted()
	m := n.machine
	if m.pool == nil || m.excused() {
		return
	}
	if eviction.Force && len(n.work()) > 0 && !c.pools.escalated(n) {
		c.violate(Limits, "the drain of %s was forced, though the node is sound and its pool has not asked for that", n.name)
	}
	c.beginRemoval(n)
	r := n.removal
	switch {
	case r == nil || eviction.Pods[0].Shape.Daemon || c.pools.escalated(n):
	case !r.read:
		c.violate(WorkFits, "%s was drained without being read again after it was closed", n.name)
	case r.fitted.Before(c.supervisor.task.issued.Add(-waveLag)):
		c.demandRoom(n, eviction.Pods)
	}
}

// beginRemoval judges the first step that cannot be taken back in removing a sound node.
func (c *removalCheck) beginRemoval(n *node) {
	r := n.removal
	if r == nil {
		c.violate(WorkFits, "%s was being removed while open to new work", n.name)
		return
	}
	if r.begun {
		return
	}
	r.begun = true
	r.begunBy = c.supervisor.task.decision()
	r.reason = n.machine.reason
	if c.supervisor.task.stale {
		c.violate(FreshReads, "the removal of %s was begun on a view known to be stale", n.name)
	}
	c.withinBudgets(r)
}

var byChoice = []model.Reason{model.Empty, model.Underutilized, model.Drifted, model.Expired, model.Retired, model.DaemonWithoutRoom}

func (c *removalCheck) withinBudgets(r *removal) {
	pool := r.node.machine.pool
	if !slices.Contains(byChoice, r.reason) {
		return
	}
	if pool.Spec.Disruption.Paused {
		c.violate(Limits, "%s was removed as %s while pool %s is paused", r.node.name, r.reason, pool.Name)
	}
	size := c.poolSize(r.node.machine)
	peers := slices.DeleteFunc(slices.Clone(c.removals), func(other *removal) bool {
		return other.node.machine.pool != pool || !other.begun && other.over()
	})
	for _, other := range peers {
		size = max(size, other.poolSize)
	}
	// A budget binds only if its window was open both when the node was closed and a while before.
	earlier := c.budgetsAt(pool.Name, r.closed.Add(-decisionLag))
	for _, budget := range c.budgetsAt(pool.Name, r.closed) {
		reasons := budget.Reasons
		if len(reasons) == 0 {
			reasons = byChoice
		}
		if !slices.Contains(reasons, r.reason.Listed()) || !slices.ContainsFunc(earlier, func(b model.Budget) bool { return reflect.DeepEqual(b, budget) }) {
			continue
		}
		atOnce := 0
		inHour := 0
		for _, other := range peers {
			if !slices.Contains(reasons, cmp.Or(other.reason, other.node.machine.reason).Listed()) {
				continue
			}
			if !other.over() && !other.node.machine.excused() {
				atOnce++
			}
			if other.begun && r.closed.Sub(other.closed).Abs() < time.Hour-decisionLag {
				inHour++
			}
		}
		if budget.AtOnce != nil && atOnce > budget.AtOnce.Of(size) {
			c.violate(Limits, "with %s, pool %s is removing %d nodes at once, and may remove %d", r.node.name, pool.Name, atOnce, budget.AtOnce.Of(size))
		}
		if budget.PerHour != nil && inHour > budget.PerHour.Of(size) {
			c.violate(Limits, "with %s, pool %s has removed %d nodes in an hour, and may remove %d", r.node.name, pool.Name, inHour, budget.PerHour.Of(size))
		}
	}
}

func (c *removalCheck) budgetsAt(name string, at time.Time) []model.Budget {
	pools := c.pools.market.Supply(at).Pools
	return pools[slices.IndexFunc(pools, func(p *model.Pool) bool { return p.Name == name })].Disruption.Budgets
}

// guard returns what protects a pod from eviction by choice, disruption budgets aside.
func (c *cluster) guard(p *pod, pool *v1alpha1.NodePool) model.Reason {
	var protect v1alpha1.Protect
	if pool != nil {
		protect = pool.Spec.Disruption.Protect
	}
	on := func(setting *bool) bool { return setting == nil || *setting }
	switch guards := p.workload.Shape.Guards; {
	case guards.Pinned != "":
		return model.NotSafeToEvictAnnotation
	case guards.RunToCompletion && (!guards.Job || on(protect.Jobs)):
		return model.BlockedByOnCompletionPod
	case expendable(p.workload), p.workload.Shape.Daemon:
		return ""
	case p.show().Pinned != nil:
		return p.show().Pinned.Reason
	case guards.Bare:
		return model.NotReplicated
	case guards.Ganged:
		return model.GangMember
	case guards.LocalStorage != "" && on(protect.LocalStorage):
		return model.LocalStorageRequested
	case guards.System && on(protect.SystemPods) && len(c.budgetsOf(p)) == 0:
		return model.UnmovableKubeSystemPod
	}
	return ""
}

// evicting precedes every eviction.
func (c *removalCheck) evicting(p *pod) {
	n := p.node
	if n.silent || c.cluster.guard(p, n.machine.pool) == "" && !c.cluster.overBudget(p) {
		return
	}
	// No read could have shown a rollout that began after the last one.
	if load := p.workload; c.nomad() && load.rolling && n.removal != nil && load.rolledAt >= n.removal.readAt {
		return
	}
	name := p.name
	object := "node/" + n.name
	c.after(decisionLag, func() {
		if !c.overrides[object] && !c.overrides["pod/"+name] {
			c.violate(Limits, "the protection of %s on %s was overridden, and no event says so", name, n.name)
		}
	})
}

func (c *removalCheck) terminating(m *machine) {
	c.acted()
	if m.pool == nil {
		c.violate(Ownership, "%s was terminated, and no pool owns it", m.ID)
		return
	}
	n := m.node
	if n == nil {
		return
	}
	known := slices.DeleteFunc(n.work(), c.unseen)
	c.harm.terminating(n, known)
	if m.excused() {
		return
	}
	work := slices.DeleteFunc(known, func(p *pod) bool { return expendable(p.workload) || p.mayGoWithItsMachine() })
	if n.removal != nil {
		c.beginRemoval(n)
	}
	switch {
	case len(work) == 0 || c.pools.escalated(n):
	case n.removal != nil:
		c.violate(WorkFits, "%s was terminated while it runs %s", n.name, work[0].name)
	default:
		c.violate(FreshReads, "%s was terminated without being closed, while it runs %s", n.name, work[0].name)
	}
	c.limits.aboveMinimum(n)
}

// unseen reports whether nothing could have shown a pod to the call that terminates its machine. Either its node
// joined after the view that the call was decided on, or it landed on a closed node after that view and the last read.
func (c *removalCheck) unseen(p *pod) bool {
	task := c.supervisor.task
	if task.stale {
		return false
	}
	if r := p.node.removal; r != nil {
		return r.read && p.bound >= r.readAt && p.bound > task.shown
	}
	return p.node.created.After(epoch.Add(task.shown))
}

func (c *removalCheck) forgotten(n *node) {
	if n.machine.running() && !n.silent {
		c.violate(FreshReads, "node %s was deleted while its machine runs", n.name)
	}
}
