package store_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// save asks for the writes that are due, and runs none.
func save(b *parttest.Bed) { b.Claims.Save(func(*store.Claim) bool { return false }) }

func TestTheTermIsRaisedBeforeTheClaimsAreRead(t *testing.T) {
	old := parttest.New(t, parttest.Options{})
	l := parttest.NewLoop(t, pace.Timers{})
	ledger := store.NewLedger(l.Turn, old.Store, 1)
	retry := func() *store.Inheritance {
		l.Pass(time.Minute)
		return ledger.TakeOver()
	}

	retry()
	l.Fail("store.TakeOver")
	retry()
	retry()
	l.Expect("calls", []int{l.Asked("store.TakeOver"), l.Asked("store.Claims")}, []int{1, 0})
	last := old.Ready("n1")
	l.Run("store.TakeOver")
	l.Expect("the old fence", old.Ledger.Fence().Check(t.Context()), adapter.ErrDeposed)

	retry()
	l.Fail("store.Claims")
	l.Expect("taken over with no claims read", retry() != nil, false)
	l.Expect("why not", ledger.Err(), parttest.ErrNoAnswer)
	l.Run("store.Claims")
	claims := store.NewClaims(l.Turn, ledger)
	claims.Resume(retry())
	l.Expect("held", ledger.Held(), true)
	l.Expect("the new fence", ledger.Fence().Check(t.Context()), nil)
	l.Expect("the old leader's last claim", claims.OfInstance("n1").Name, last.Name)
}

func TestALedgerThatCannotBeUnderstoodIsNotTakenOver(t *testing.T) {
	for data, want := range map[string]string{
		`{"format": 2}`: "a later release",
		`{"format": `:   "damaged",
		`{"format": 1, "rations": {"entries": "AAA="}}`: "damaged",
	} {
		l := parttest.NewLoop(t, pace.Timers{})
		s := parttest.NewStore()
		s.Document.Data = []byte(data)
		store.NewLedger(l.Turn, s, 1).TakeOver()
		if err := l.Try("store.TakeOver"); err == nil || !strings.Contains(err.Error(), want) || s.Writes > 0 {
			t.Errorf("%s: got %v, after %d writes", data, err, s.Writes)
		}
	}
}

func TestADeposedLeaderWritesNothingOfConsequence(t *testing.T) {
	for name, test := range map[string]struct {
		act  func(*parttest.Bed, *store.Claim)
		call string
	}{
		"a new claim": {func(b *parttest.Bed, _ *store.Claim) { b.Requested() }, "store.PutClaim"},
		"a removal":   {func(b *parttest.Bed, c *store.Claim) { b.Removals.BeginAlone(c, model.Empty) }, "store.PutClaim"},
		"a deletion":  {func(_ *parttest.Bed, c *store.Claim) { c.Drop() }, "store.DeleteClaim"},
		"the ledger":  {func(b *parttest.Bed, _ *store.Claim) { b.Ledger.Save(store.Entries{}) }, "store.PutLedger"},
		"an audit":    {func(b *parttest.Bed, _ *store.Claim) { b.Pass(time.Hour) }, "store.Claims"},
	} {
		t.Run(name, func(t *testing.T) {
			b := parttest.New(t, parttest.Options{})
			c := b.Ready("n1")
			b.Successor()
			writes := b.Store.Writes
			test.act(b, c)
			save(b)
			b.Expect("error", b.Try(test.call), adapter.ErrDeposed)
			b.Expect("writes", b.Store.Writes, writes)
		})
	}
}

func TestNoNameIsUsedTwiceThoughTheLedgerIsLost(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Store.Document = adapter.Ledger{}
	b.Expect("the fence", b.Ledger.Fence().Check(t.Context()), adapter.ErrDeposed)
	b.Pass(time.Second)
	b.Expect("the same first name", b.Successor().Ledger.NewID(10) == b.Ledger.NewID(10), false)
}

func TestASuccessorKeepsOnlyTheClaimsOfWhichSomethingCanHaveCome(t *testing.T) {
	type status = v1alpha1.NodeClaimStatus
	tests := map[string]struct {
		status status
		kept   bool
	}{
		"unattempted":         {status{Phase: v1alpha1.Requested}, false},
		"unarmed":             {status{Phase: v1alpha1.Requested, Attempt: &v1alpha1.Attempt{Token: "unarmed"}}, false},
		"armed":               {status{Phase: v1alpha1.Requested, Attempt: &v1alpha1.Attempt{Token: "armed"}}, true},
		"awaits-group":        {status{Phase: v1alpha1.Requested, AwaitsGroup: true}, true},
		"ready":               {status{Phase: v1alpha1.Ready, ProviderID: "n1"}, true},
		"ready-twice":         {status{Phase: v1alpha1.Ready, ProviderID: "n1"}, false},
		"ready-with-nothing":  {status{Phase: v1alpha1.Ready}, false},
		"draining-for-no-end": {status{Phase: v1alpha1.Draining, ProviderID: "n2"}, false},
		"terminating":         {status{Phase: v1alpha1.Terminating, ProviderID: "n3"}, true},
	}
	b := parttest.New(t, parttest.Options{})
	b.Ledger.Save(store.Entries{Armed: []string{"armed"}})
	b.Run("store.PutLedger")
	for name, test := range tests {
		_, err := b.Store.PutClaim(t.Context(), &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: test.status})
		b.Expect("error", err, nil)
	}

	b = b.Successor()
	b.StoreClaims()
	for name, test := range tests {
		b.Expect(name+" in memory", b.Claims.Named(name) != nil, test.kept)
		b.Expect(name+" in the store", b.Store.Kept[name] != nil, test.kept)
	}
	b.Expect("the claim of the machine that had two", b.Claims.OfInstance("n1").Name, "ready")
}

func TestARemovalCountsOnceWhetherOrNotItsLedgerWasStored(t *testing.T) {
	for _, stored := range []bool{false, true} {
		b := parttest.New(t, parttest.Options{})
		c := b.Ready("n1")
		b.Removals.BeginAlone(c, model.Empty)
		c.CountRemoval()
		b.StoreClaims()
		if stored {
			b.StoreLedger()
		}

		b = b.Successor()
		b.Expect("removals", len(b.Ledger.RecentRemovals()), 1)
		b.Expect("committed", b.Claims.OfInstance("n1").Committed(), stored)
		b.Pass(time.Hour + time.Second)
		b.Expect("removals after an hour", len(b.Ledger.RecentRemovals()), 0)
	}
}

func TestAWriteOfTheLedgerStoresOnlyTheChangesBeforeIt(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	first := b.Ledger.Change()
	b.Ledger.Save(store.Entries{})
	b.Fail("store.PutLedger")
	b.Expect("stored by a write that failed", b.Ledger.Stored(first), false)

	b.ExpectAfter(b.Turn.Timers.Retry, "the retry", b.Ledger.Due)
	b.Ledger.Save(store.Entries{})
	second := b.Ledger.Change()
	b.Run("store.PutLedger")
	b.Expect("stored", []bool{b.Ledger.Stored(first), b.Ledger.Stored(second)}, []bool{true, false})
}
