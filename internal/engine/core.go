package engine

import (
	"cmp"
	"sync/atomic"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/demand"
	"github.com/neap/neap/internal/engine/due"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/engine/poolstatus"
	"github.com/neap/neap/internal/engine/scan"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/engine/supply"
	"github.com/neap/neap/internal/model"
)

// core is the parts that look, plan and report. An Engine adds those that act, and a Shadow adds none.
type core struct {
	turn    *effect.Turn
	calls   *caller
	cluster adapter.Cluster
	growth  *pace.Growth

	claims    *store.Claims
	inventory *inventory.Inventory
	backoffs  *backoff.Backoffs
	fleet     *fleet.Fleet
	demand    *demand.Demand
	supply    *supply.Supply

	planner  *planning.Planner
	bound    *planning.Bound
	finder   *due.Finder
	scanner  *scan.Scanner
	reporter *poolstatus.Reporter

	status atomic.Pointer[Status]
	// counted is the revision of the fleet's nodes for which the latest Status has its totals.
	counted uint64
}

// readInventory keeps the pools and the reads of the cloud fresh, and the market with them.
func (c *core) readInventory() {
	changed := c.inventory.ReadPools()
	if changed {
		c.growth.Want()
		c.backoffs.PoolsChanged()
		c.demand.PoolsChanged()
	}
	c.inventory.Poll()
	if c.inventory.Ready() {
		c.fleet.RefreshMarket()
	}
}

// observeCluster takes in the orchestrator's view, and reports whether it has changed.
func (c *core) observeCluster() bool {
	changed := c.fleet.Observe(c.cluster.View())
	if changed {
		c.demand.Observe()
	}
	return changed
}

// newStatus describes the end of a tick. trouble, if set, is why the tick could do nothing.
func (c *core) newStatus(trouble error) *Status {
	s := &Status{At: c.turn.Now}
	if err := cmp.Or(trouble, c.fleet.Stale()); err != nil {
		s.Stale = err.Error()
	}
	if !c.fleet.Observed() {
		s.Stale = cmp.Or(s.Stale, "still reading the cluster and the cloud")
		return s
	}
	s.Observed = true
	s.Nodes = c.fleet.Nodes()
	s.Pending = c.fleet.View().Pending
	s.Unschedulable = c.demand.Unschedulable()
	s.LowerBound = c.bound.Hourly()
	if last := c.Status(); last != nil && last.Claims != nil && c.counted == c.fleet.NodesRevision() {
		s.Claims = last.Claims
		s.HourlyCost = last.HourlyCost
	} else {
		s.Claims = c.claims.CountByPhase()
		s.HourlyCost = poolstatus.HourlyCost(s.Nodes)
		c.counted = c.fleet.NodesRevision()
	}
	if d := c.planner.Scanned(); d != nil {
		s.Plan = d.Plan
		s.Planned = d.Snapshot
	}
	report := c.reporter.Step(s.Plan, s.Stale)
	s.Pools = report.Pools
	s.Groups = report.Groups
	s.Avoided = report.Avoided
	return s
}

// endTick carries out the tick's effects, and publishes its status.
func (c *core) endTick(status *Status) {
	c.calls.endTurn()
	c.status.Store(status)
}

// Status returns the state after the latest tick, or nil before the first.
func (c *core) Status() *Status { return c.status.Load() }

// Snapshot returns the input of the latest plan that weighed removals, or nil before the first.
func (c *core) Snapshot() *model.Snapshot {
	if d := c.planner.Scanned(); d != nil {
		return d.Snapshot
	}
	return nil
}

// Why explains a node, a pod, a workload, a pool or a group, as planning.Planner.Why names it.
func (c *core) Why(subject string) (model.Explanation, error) {
	var now planning.Present
	if status := c.Status(); status != nil {
		cluster := model.Cluster{Nodes: status.Nodes, Pending: status.Pending}
		now = planning.Present{Cluster: cluster, Pools: status.Pools, Groups: status.Groups, Waits: status.Waits}
	}
	return c.planner.Why(subject, now)
}
