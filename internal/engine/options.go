package engine

import (
	"log/slog"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Options are what an engine is made of. Cluster, Pools and Cloud are required, and Store unless DryRun is set.
type Options struct {
	Cluster Cluster
	Store   Store
	Pools   Pools
	Floors  Floors
	Cloud   cloud.Provider

	// Clock and Executor default to the real clock and to goroutines. Whoever brings an Executor
	// calls Tick; otherwise, Run.
	Clock    Clock
	Executor Executor
	Observer Observer
	Log      *slog.Logger

	// Settings default to model.DefaultSettings. The provider's own limits tighten them.
	Settings *model.Settings
	Timers   Timers
	// DryRun makes no write to the cluster, the store or the cloud, and reports what would be done.
	DryRun bool
	// NoSteering leaves new nodes to the scheduler: no holds and no earmarks.
	NoSteering bool
	// Seed decides the planner's ties and the jitter of expiry.
	Seed uint64
}
