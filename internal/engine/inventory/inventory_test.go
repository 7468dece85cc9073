package inventory_test

import (
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// unread returns an inventory that has asked for its first reads.
func unread(l *parttest.Loop, parts inventory.Parts, pools ...string) *inventory.Inventory {
	cluster := &parttest.Cluster{}
	cluster.SetPools(l.T, pools...)
	parts.Turn = l.Turn
	parts.Claims = store.NewClaims(l.Turn, nil)
	parts.Config = cluster
	parts.Cloud = fake.New()
	inv := inventory.New(parts)
	inv.ReadPools()
	inv.Poll()
	return inv
}

func TestTheFirstMarketWaitsForEveryCatalogToAnswerOrFail(t *testing.T) {
	l := parttest.NewLoop(t, pace.Timers{})
	inv := unread(l, inventory.Parts{}, "{}", "{}")
	for _, call := range []string{"cloud.Instances", "cloud.Limits", "cloud.MachineTypes"} {
		l.Run(call)
		l.Expect("ready after "+call, inv.Ready(), false)
	}
	l.Fail("cloud.MachineTypes")
	l.Expect("ready", inv.Ready(), true)
}

func TestOnlyInShadowModeDoNoPoolsStandForTheDefaultOne(t *testing.T) {
	for shadow, pools := range map[bool]int{false: 0, true: 1} {
		l := parttest.NewLoop(t, pace.Timers{})
		l.Expect("pools", len(unread(l, inventory.Parts{Shadow: shadow}).Pools()), pools)
	}
}

// labelling is a dialect that gives every machine a label.
type labelling struct{ adapter.Dialect }

func (labelling) Describe(_ *v1alpha1.NodePool, m *model.Machine) { m.Labels["described"] = "yes" }

func TestADialectDescribesTheOfferingsAgainWhenItHasLearned(t *testing.T) {
	l := parttest.NewLoop(t, pace.Timers{})
	inv := unread(l, inventory.Parts{Dialect: labelling{}}, "{}")
	l.TryAll("cloud.")
	inv.Rebuild()
	l.Expect("label", inv.Market().Offering("a", parttest.Medium).Labels["described"], "yes")
	for _, rebuilt := range []bool{true, false} {
		inv.FollowDialect(1)
		l.Expect("rebuilt", inv.Rebuild(), rebuilt)
	}
}

func TestAFailedReadLeavesTheOneBeforeInPlace(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	listing := b.Inventory.Listing()
	b.Pass(time.Hour)
	b.Inventory.Poll()
	b.Fail("cloud.Instances")
	b.Fail("cloud.MachineTypes")

	b.Expect("errors", []error{b.Inventory.Err(), b.Inventory.Catalog("a").Err}, []error{parttest.ErrNoAnswer, parttest.ErrNoAnswer})
	b.Expect("the same listing", b.Inventory.Listing() == listing, true)
	b.Expect("taken twice", b.Inventory.TakeListing() != nil, false)
	b.Inventory.Outdate()
	b.Inventory.Rebuild()
	b.Expect("still on offer", b.Inventory.Market().Offering("a", parttest.Medium) != nil, true)
}

func TestTheCloudIsListedMoreOftenWhileAMachineIsAwaited(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	listed := func() bool {
		b.Inventory.Poll()
		return b.TryAll("cloud.Instances") > 0
	}
	b.ExpectAfter(b.Turn.Timers.Refresh, "a listing", listed)
	b.Requested()
	b.ExpectAfter(b.Turn.Timers.Poll, "a listing", listed)
	b.Expect("a new market, with nothing changed", b.Inventory.Rebuild(), false)
}

func TestADeletedPoolHasAStandInForItsMachines(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Ready("n1")
	deleted := b.Turn.Now
	for range 2 {
		b.Cluster.SetPools(t)
		b.List()
		b.Expect("deleted at", b.Inventory.Pool("a").DeletedAt, deleted)
		b.Pass(time.Minute)
	}
	b.Expect("may buy", b.Inventory.Pool("a").Objection == nil, false)
	b.Expect("consolidation", b.Inventory.Disruption("a").Consolidation, model.WhenEmpty)

	b.Cluster.SetPools(t, "{}")
	b.List()
	b.Expect("deleted once it is back", b.Inventory.Pool("a").Deleted(), false)
}

func TestADrainHasItsPoolsDeadlineOrElseTheDefault(t *testing.T) {
	b := parttest.New(t, parttest.Options{Pool: "{disruption: {drain: {deadline: 2m}}}"})
	b.Expect("the pool's own", b.Inventory.Disruption("a").DrainDeadline, 2*time.Minute)
	b.Expect("that of a pool which the market lacks", b.Inventory.Disruption("unknown").DrainDeadline, 15*time.Minute)
}
