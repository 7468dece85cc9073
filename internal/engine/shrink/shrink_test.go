package shrink_test

import (
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/shrink"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
)

func newShrinker(b *parttest.Bed) *shrink.Shrinker {
	return &shrink.Shrinker{
		Turn: b.Turn, Ledger: b.Ledger, Claims: b.Claims, Inventory: b.Inventory, Fleet: b.Fleet, Demand: b.Demand, Planner: b.Planner,
		Scanner: b.Scanner, Grower: b.Grower, Removals: b.Removals, Moves: b.Moves, Steering: b.Evictions, Savings: b.Savings, Growth: b.Growth,
	}
}

func TestAnEmptyNodeIsClosedAndCountsAgainstBudgets(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Replace: 7 * time.Minute}})
	c := b.Ready("n1")
	b.Pass(time.Hour)
	newShrinker(b).Step()
	b.Run("plan.full")
	b.Expect("closing", c.Closing(), true)
	b.Expect("its time to be cordoned", c.Status.Removal.Deadline.Sub(b.Turn.Now), 7*time.Minute)
	b.Expect("removals", b.Ledger.RecentRemovals(), []model.PastRemoval{{Pool: "a", Reason: model.Empty, At: b.Turn.Now}})
}

func TestAMoveDoesNotBeginIfTheWorldHasChangedDuringTheSearch(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*parttest.Bed, *store.Claim)
		begins bool
	}{
		"nothing":           {func(*parttest.Bed, *store.Claim) {}, true},
		"a stale view":      {func(b *parttest.Bed, _ *store.Claim) { b.SetStale(parttest.ErrNoAnswer) }, false},
		"a change of pools": {func(b *parttest.Bed, _ *store.Claim) { b.Cluster.SetPools(b.T, "{}") }, false},
		"an interruption":   {func(b *parttest.Bed, c *store.Claim) { b.Removals.Interrupt(c, b.Turn.Now) }, false},
		"a wave that is sent to it": {func(b *parttest.Bed, _ *store.Claim) {
			b.Evictions.Begin(place.Steering{Node: "n1"})
		}, false},
		"a purchase under the same limit": {func(b *parttest.Bed, _ *store.Claim) {
			b.Grower.Buy(model.Launch{Pool: "a", Key: parttest.Medium})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := parttest.New(t, parttest.Options{Pool: "{limits: {nodes: 2}}"})
			c := b.Ready("n1", parttest.Pod("web", 3))
			b.Change("n1", func(n *model.Node) { n.Retiring = true })
			b.Pass(time.Hour)
			newShrinker(b).Step()
			test.change(b, c)
			b.Run("plan.full")
			b.Expect("closing", c.Closing(), test.begins)
			replaces := func(other *store.Claim) bool { return other.Status.Replaces != "" }
			b.Expect("a replacement", slices.ContainsFunc(b.Claims.All(), replaces), test.begins)
		})
	}
}

func TestAScanGivesWayToNewWorkButNotForEver(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	shrinker := newShrinker(b)
	b.SetPending(parttest.Pod("web", 1))
	shrinker.Step()
	b.ExpectAfter(b.Turn.Timers.BatchMax, "the scan", func() bool {
		shrinker.Step()
		return b.Asked("plan.full") > 0
	})
}

func TestAFailedScanLeavesFloorsToAPlanForGrowth(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	newShrinker(b).Step()
	b.Growth.Begin()
	b.Fail("plan.full")
	b.Expect("due and wanted", b.Growth.Due(b.Turn.Now) && b.Growth.Begin().Wanted, true)
}
