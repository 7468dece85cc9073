package engine

import (
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/model"
)

// Status is the engine's state after a tick, for dashboards, metrics and health checks.
// It is immutable, and may be read from any goroutine.
type Status struct {
	// At is when the tick began.
	At     time.Time
	DryRun bool
	// Stale, if set, is why the engine does not trust what it sees.
	Stale string
	// Observed says that the cluster has been read. Until then the rest is empty.
	Observed bool
	// Nodes include the machines on their way, with owners, prices and states.
	Nodes   []*model.Node
	Pending []*model.Pod
	Groups  []*model.Group
	// Pools has each pool's status by name.
	Pools map[string]v1alpha1.NodePoolStatus
	// Claims counts claims by phase.
	Claims map[v1alpha1.Phase]int
	// Avoided lists the offerings and groups that are backed off.
	Avoided []model.Key
	// HourlyCost is the present bill for owned nodes.
	HourlyCost float64
	// LowerBound is a bill under which no fleet could run the work. It may be a minute old, or a few in a large cluster.
	LowerBound float64
	// Savings has, by pool, what its moves were planned to save and did.
	Savings map[string]savings.Account
	// Moves are those to save money that are under way, and then the latest that are over.
	Moves []savings.Outcome
	// Levers are set in shadow mode, once they have been weighed.
	Levers []model.Lever
	// Plan is the latest plan that weighed removals too, or nil before the first. Planned is its snapshot.
	Plan    *model.Plan
	Planned *model.Snapshot
	// Unschedulable is what the latest plan of either kind could not place.
	Unschedulable []model.Unschedulable
	// Waits has, by node, what each drain waits for.
	Waits map[string][]model.Blocker
}
