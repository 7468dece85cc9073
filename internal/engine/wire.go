package engine

import (
	"cmp"
	"log/slog"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/demand"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/drain"
	"github.com/neap/neap/internal/engine/due"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/grow"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/launch"
	"github.com/neap/neap/internal/engine/lifecycle"
	"github.com/neap/neap/internal/engine/mark"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/engine/poolstatus"
	"github.com/neap/neap/internal/engine/removal"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/engine/scan"
	"github.com/neap/neap/internal/engine/shrink"
	"github.com/neap/neap/internal/engine/steer"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/engine/supply"
	"github.com/neap/neap/internal/model"
)

// NewShadow returns a shadow that has seen nothing yet.
func NewShadow(opts Options) *Shadow {
	c := newCore(&opts, newTurn(&opts), nil)
	return &Shadow{core: c, levers: &planning.Levers{Planner: c.planner}}
}

// New returns an engine that has done nothing yet.
func New(opts Options) *Engine {
	turn := newTurn(&opts)
	ledger := store.NewLedger(turn, opts.Store, opts.Seed)
	c := newCore(&opts, turn, ledger)
	publisher, _ := opts.Cluster.(adapter.Publisher)
	c.calls.publisher = publisher
	c.reporter.Publisher = publisher
	e := &Engine{core: c, ledger: ledger}

	timers := turn.Timers
	e.savings = savings.New(savings.Timers{Settle: timers.Settle, Pause: timers.Undo, LongestPause: timers.LongestVainPause()})
	e.moves = disrupt.New(disrupt.Timers{Step: timers.Step, Lag: timers.ViewLag, Abandoned: timers.Undo, RolledBack: timers.Backoff, Force: timers.Force})
	marks := mark.New(turn, c.claims, opts.Cluster)
	removals := &removal.Removals{
		Turn: turn, Ledger: ledger, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet, Backoffs: c.backoffs, Savings: e.savings, Growth: c.growth,
	}

	steering := steer.Parts{
		Turn: turn, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet, Demand: c.demand, Marks: marks, Growth: c.growth, Steerer: opts.steerer(),
	}
	e.holds = steer.NewHolds(steering)
	e.evictions = steer.NewEvictions(steering)

	launching := launch.Parts{
		Turn: turn, Cloud: opts.Cloud, Cluster: opts.Cluster, Ledger: ledger, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet,
		Backoffs: c.backoffs, Removals: removals, Growth: c.growth,
	}
	if steering.Steerer != nil {
		launching.JoinTaints = steering.Steerer.JoinTaints()
	}
	e.attempts, e.groups, e.strays = launch.New(launching)
	// A Shadow has no groups of its own, so the core is made without them.
	c.supply.Groups = e.groups

	e.notices = &lifecycle.Notices{Turn: turn, Cloud: opts.Cloud, Claims: c.claims, Backoffs: c.backoffs, Attempts: e.attempts}
	e.lifecycle = lifecycle.New(lifecycle.Parts{
		Turn: turn, Cloud: opts.Cloud, Cluster: opts.Cluster, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet,
		Backoffs: c.backoffs, Marks: marks, Holds: e.holds, Removals: removals, Groups: e.groups, Growth: c.growth,
	})
	e.grower = &grow.Grower{
		Turn: turn, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet, Demand: c.demand, Backoffs: c.backoffs, Supply: c.supply,
		Planner: c.planner, Removals: removals, Groups: e.groups, Savings: e.savings, Pace: c.growth,
		Requests: grow.NewRequests(turn, c.fleet, opts.Cluster),
	}
	e.shrinker = &shrink.Shrinker{
		Turn: turn, Ledger: ledger, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet, Demand: c.demand, Planner: c.planner,
		Scanner: c.scanner, Grower: e.grower, Removals: removals, Moves: e.moves, Steering: e.evictions, Savings: e.savings, Growth: c.growth,
	}
	e.drainer = &drain.Drainer{
		Turn: turn, Cluster: opts.Cluster, Ledger: ledger, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet, Demand: c.demand,
		Marks: marks, Steering: e.evictions, Planner: c.planner, Removals: removals, Moves: e.moves, Savings: e.savings, Growth: c.growth,
	}
	return e
}

func newTurn(opts *Options) *effect.Turn {
	return &effect.Turn{Timers: opts.Timers.WithDefaults(), Log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler))}
}

// newCore makes the core of an Engine or, with no ledger, of a Shadow.
func newCore(opts *Options, turn *effect.Turn, ledger *store.Ledger) *core {
	settings := cmp.Or(opts.Settings, new(model.DefaultSettings()))
	dialect, _ := opts.Cluster.(adapter.Dialect)
	scans := pace.NewScan(turn.Timers)
	c := &core{
		turn: turn, cluster: opts.Cluster, growth: pace.NewGrowth(turn.Timers),
		calls:  &caller{turn: turn, clock: opts.Clock, executor: opts.Executor, observer: opts.Observer},
		claims: store.NewClaims(turn, ledger), backoffs: backoff.New(turn),
	}
	if namer, able := opts.Cloud.(cloud.QuotaNamer); able {
		c.backoffs.QuotaOf = namer.QuotaOf
	}
	if opts.Clock == nil {
		c.calls.clock = realClock{}
	}
	c.inventory = inventory.New(inventory.Parts{Turn: turn, Claims: c.claims, Config: opts.Pools, Cloud: opts.Cloud, Dialect: dialect, Shadow: ledger == nil})
	c.fleet = fleet.New(fleet.Parts{Turn: turn, Claims: c.claims, Inventory: c.inventory, Backoffs: c.backoffs, Growth: c.growth, Scan: scans})
	c.demand = demand.New(demand.Parts{Turn: turn, Claims: c.claims, Fleet: c.fleet, Backoffs: c.backoffs, Growth: c.growth, Settings: settings})
	c.supply = &supply.Supply{Turn: turn, Claims: c.claims, Inventory: c.inventory, Backoffs: c.backoffs, Growth: c.growth, Scan: scans, Floors: opts.Floors}
	c.planner = &planning.Planner{
		Turn: turn, Inventory: c.inventory, Fleet: c.fleet, Demand: c.demand, Supply: c.supply,
		Settings: settings, Seed: opts.Seed, Steers: opts.steerer() != nil,
	}
	c.bound = &planning.Bound{Planner: c.planner}
	c.finder = due.New(due.Parts{Turn: turn, Cloud: opts.Cloud, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet, Backoffs: c.backoffs, Scan: scans})
	c.scanner = &scan.Scanner{
		Turn: turn, Claims: c.claims, Inventory: c.inventory, Fleet: c.fleet, Backoffs: c.backoffs, Supply: c.supply,
		Finder: c.finder, Planner: c.planner, Pace: scans,
	}
	c.reporter = &poolstatus.Reporter{
		Turn: turn, Inventory: c.inventory, Fleet: c.fleet, Backoffs: c.backoffs, Supply: c.supply, Finder: c.finder, Settings: settings,
	}
	return c
}
