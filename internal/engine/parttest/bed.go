package parttest

import (
	"cmp"
	"testing"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/demand"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/due"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/grow"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/launch"
	"github.com/neap/neap/internal/engine/mark"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/engine/removal"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/engine/scan"
	"github.com/neap/neap/internal/engine/steer"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/engine/supply"
	"github.com/neap/neap/internal/model"
)

// Options say how a Bed differs from the usual one.
type Options struct {
	Timers pace.Timers
	// Pool is the spec of pool a, as YAML.
	Pool    string
	Steered bool
	// Provider, if set, gives the cloud other abilities.
	Provider func(*fake.Provider) cloud.Provider
}

// Bed is a leader that has taken over, and has read its cloud and its cluster.
// It has every part on which another depends. A test of one of the rest makes that itself.
type Bed struct {
	*Loop
	Store   *Store
	Cluster *Cluster
	Cloud   *fake.Provider

	Growth    *pace.Growth
	Scan      *pace.Scan
	Ledger    *store.Ledger
	Claims    *store.Claims
	Backoffs  *backoff.Backoffs
	Savings   *savings.Book
	Moves     *disrupt.Controller
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Demand    *demand.Demand
	Marks     *mark.Marks
	Removals  *removal.Removals
	Holds     *steer.Holds
	Evictions *steer.Evictions
	Attempts  *launch.Attempts
	Groups    *launch.Groups
	Strays    *launch.Strays
	Supply    *supply.Supply
	Planner   *planning.Planner
	Finder    *due.Finder
	Scanner   *scan.Scanner
	Grower    *grow.Grower

	opts Options
}

// New returns a bed with one pool and no node. Its cloud sells the types small and medium, of 2 and 4 CPUs.
func New(t testing.TB, opts Options) *Bed {
	t.Helper()
	b := &Bed{Loop: NewLoop(t, opts.Timers), Store: NewStore(), Cluster: &Cluster{}, Cloud: fake.New(), opts: opts}
	b.Cloud.SetCatalog(fake.Default()[:2])
	b.Cluster.SetPools(t, cmp.Or(opts.Pool, "{}"))
	b.start()
	return b
}

// Successor returns the next leader of the same store, cluster and cloud. This one is deposed, and has not noticed.
func (b *Bed) Successor() *Bed {
	b.T.Helper()
	next := &Bed{Loop: NewLoop(b.T, b.opts.Timers), Store: b.Store, Cluster: b.Cluster, Cloud: b.Cloud, opts: b.opts}
	next.Turn.Now = b.Turn.Now
	next.start()
	return next
}

func (b *Bed) start() {
	b.T.Helper()
	b.Cloud.SetClock(func() time.Time { return b.Turn.Now })
	var provider cloud.Provider = b.Cloud
	if b.opts.Provider != nil {
		provider = b.opts.Provider(b.Cloud)
	}
	b.wire(provider)

	b.Ledger.TakeOver()
	b.Run("store.TakeOver")
	b.Ledger.TakeOver()
	b.Run("store.Claims")
	left := b.Ledger.TakeOver()
	b.fence = b.Ledger.Fence()
	b.Claims.Resume(left)
	b.Attempts.Resume()
	b.Groups.Resume(left.Created)
	b.Demand.Resume()
	b.Finder.Resume(left.At)
	b.List()
}

func (b *Bed) wire(provider cloud.Provider) {
	turn := b.Turn
	timers := turn.Timers
	b.Growth = pace.NewGrowth(timers)
	b.Scan = pace.NewScan(timers)
	b.Ledger = store.NewLedger(turn, b.Store, 1)
	b.Claims = store.NewClaims(turn, b.Ledger)
	b.Backoffs = backoff.New(turn)
	b.Savings = savings.New(savings.Timers{Settle: timers.Settle, Pause: timers.Undo, LongestPause: timers.LongestVainPause()})
	b.Moves = disrupt.New(disrupt.Timers{Step: timers.Step, Lag: timers.ViewLag, Abandoned: timers.Undo, RolledBack: timers.Backoff, Force: timers.Force})
	b.Inventory = inventory.New(inventory.Parts{Turn: turn, Claims: b.Claims, Config: b.Cluster, Cloud: provider})
	b.Fleet = fleet.New(fleet.Parts{Turn: turn, Claims: b.Claims, Inventory: b.Inventory, Backoffs: b.Backoffs, Growth: b.Growth, Scan: b.Scan})
	b.Demand = demand.New(demand.Parts{Turn: turn, Claims: b.Claims, Fleet: b.Fleet, Backoffs: b.Backoffs, Growth: b.Growth, Settings: new(model.DefaultSettings())})
	b.Marks = mark.New(turn, b.Claims, b.Cluster)
	b.Removals = &removal.Removals{
		Turn: turn, Ledger: b.Ledger, Claims: b.Claims, Inventory: b.Inventory, Fleet: b.Fleet, Backoffs: b.Backoffs, Savings: b.Savings, Growth: b.Growth,
	}

	steering := steer.Parts{Turn: turn, Claims: b.Claims, Inventory: b.Inventory, Fleet: b.Fleet, Demand: b.Demand, Marks: b.Marks, Growth: b.Growth}
	if b.opts.Steered {
		steering.Steerer = b.Cluster
	}
	b.Holds = steer.NewHolds(steering)
	b.Evictions = steer.NewEvictions(steering)
	b.Attempts, b.Groups, b.Strays = launch.New(launch.Parts{
		Turn: turn, Cloud: provider, Cluster: b.Cluster, Ledger: b.Ledger, Claims: b.Claims, Inventory: b.Inventory, Fleet: b.Fleet,
		Backoffs: b.Backoffs, Removals: b.Removals, Growth: b.Growth,
	})

	b.Supply = &supply.Supply{Turn: turn, Claims: b.Claims, Inventory: b.Inventory, Backoffs: b.Backoffs, Growth: b.Growth, Scan: b.Scan, Groups: b.Groups}
	b.Planner = &planning.Planner{
		Turn: turn, Inventory: b.Inventory, Fleet: b.Fleet, Demand: b.Demand, Supply: b.Supply, Settings: new(model.DefaultSettings()), Steers: b.opts.Steered,
	}
	b.Finder = due.New(due.Parts{Turn: turn, Cloud: provider, Claims: b.Claims, Inventory: b.Inventory, Fleet: b.Fleet, Backoffs: b.Backoffs, Scan: b.Scan})
	b.Scanner = &scan.Scanner{
		Turn: turn, Claims: b.Claims, Inventory: b.Inventory, Fleet: b.Fleet, Backoffs: b.Backoffs, Supply: b.Supply,
		Finder: b.Finder, Planner: b.Planner, Pace: b.Scan,
	}
	b.Grower = &grow.Grower{
		Turn: turn, Claims: b.Claims, Inventory: b.Inventory, Fleet: b.Fleet, Demand: b.Demand, Backoffs: b.Backoffs, Supply: b.Supply,
		Planner: b.Planner, Removals: b.Removals, Groups: b.Groups, Savings: b.Savings, Pace: b.Growth,
		Requests: grow.NewRequests(turn, b.Fleet, b.Cluster),
	}
}

// Observe takes in the cluster as it is now.
func (b *Bed) Observe() {
	changed := b.Fleet.Observe(b.Cluster.View())
	if changed {
		b.Demand.Observe()
	}
}

// List takes in the pools, a new listing of the cloud, and the cluster.
func (b *Bed) List() {
	b.T.Helper()
	b.Inventory.ReadPools()
	b.Inventory.Relist()
	b.Inventory.Poll()
	b.Run("cloud.Instances")
	b.TryAll("cloud.Limits")
	b.TryAll("cloud.MachineTypes")
	b.Fleet.RefreshMarket()
	b.Observe()
	listing := b.Inventory.TakeListing()
	b.Groups.Reconcile(listing, b.Strays.Match(listing))
}

// StoreClaims brings the store's claims up to date. No claim goes to sleep.
func (b *Bed) StoreClaims() {
	for range 3 {
		b.Claims.Save(func(*store.Claim) bool { return false })
		b.TryAll("store.")
	}
}

// StoreLedger stores the ledger, if it has changed.
func (b *Bed) StoreLedger() {
	b.T.Helper()
	if b.Ledger.Due() {
		b.Ledger.Save(store.Entries{Armed: b.Attempts.Armed(), Created: b.Groups.Created()})
		b.Run("store.PutLedger")
	}
}
