package store_test

import (
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/store"
)

// beginAudit has an audit asked for, of a leader that has been up for an hour.
func beginAudit(b *parttest.Bed) effect.Request {
	b.Pass(time.Hour)
	save(b)
	return b.Take("store.Claims")
}

func TestAClaimIsStoredOnlyOnceItsLatestChangeIs(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Requested()
	save(b)
	b.Expect("stored during the write", c.Stored(), false)
	b.Fail("store.PutClaim")
	b.Expect("stored by a write that failed", c.Stored(), false)

	b.Pass(b.Turn.Timers.Retry)
	save(b)
	c.Enter(v1alpha1.Launched)
	save(b)
	b.Expect("writes at once", b.Asked("store.PutClaim"), 1)
	b.Run("store.PutClaim")
	b.Expect("stored by a write that began before the change", c.Stored(), false)
	b.StoreClaims()
	b.Expect("stored", c.Stored(), true)
	b.Expect("the stored phase", b.Store.Kept[c.Name].Status.Phase, v1alpha1.Launched)
}

func TestOnlyAStoredReadyClaimSleeps(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1")
	b.Launched("n2")
	awake := func() int {
		b.Claims.Save(func(*store.Claim) bool { return true })
		return len(b.Claims.Awake())
	}
	b.Expect("awake", awake(), 1)
	b.Expect("counts", b.Claims.CountByPhase(), map[v1alpha1.Phase]int{v1alpha1.Ready: 1, v1alpha1.Launched: 1})
	c.Touch()
	b.Expect("awake after a change", awake(), 2)
}

func TestADeletedClaimIsStoredAgainByTheNextAudit(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Audit: 7 * time.Minute}})
	c := b.Ready("n1")
	b.Pass(time.Minute)
	b.StoreClaims()
	restored := func() bool {
		b.StoreClaims()
		return b.Store.Kept[c.Name] != nil
	}

	clear(b.Store.Kept)
	b.ExpectAfter(7*time.Minute, "the audit", restored)
	clear(b.Store.Kept)
	b.Store.Heard = []string{c.Name}
	b.Expect("restored at once in a store that hears of it", restored(), true)
	b.Expect("events", b.Told(effect.ClaimRestored), 2)
}

func TestAClaimThatADeposedLeaderSlippedInIsDeleted(t *testing.T) {
	old := parttest.New(t, parttest.Options{})
	old.Requested()
	save(old)
	pastTheFence := old.Take("store.PutClaim").Call
	b := old.Successor()
	b.Expect("error", pastTheFence.Run(t.Context()), nil)

	b.Pass(time.Minute)
	b.StoreClaims()
	b.Expect("claims in the store and in memory", len(b.Store.Kept)+len(b.Claims.All()), 0)
}

func TestAnAuditSaysNothingOfClaimsWrittenSinceItBegan(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	changed := b.Ready("n1")
	audit := beginAudit(b)
	created := b.Launched("n2")
	b.Expect("error", b.Call(audit), nil)
	changed.Touch()
	b.StoreClaims()

	b.Turn.Finish(audit, nil)
	for _, c := range []*store.Claim{changed, created} {
		b.Expect("the claim in memory", b.Claims.Named(c.Name) == c && c.Stored(), true)
		b.Expect("its version", c.ResourceVersion, b.Store.Kept[c.Name].ResourceVersion)
	}
}

func TestAfterAConflictNothingIsWrittenUntilAnAuditHasWorked(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1")
	_, err := b.Store.PutClaim(t.Context(), b.Store.Kept[c.Name])
	b.Expect("error", err, nil)
	c.Enter(v1alpha1.Terminating)
	save(b)
	b.Expect("error", b.Try("store.PutClaim"), adapter.ErrConflict)

	save(b)
	b.Fail("store.Claims")
	b.Expect("why the store is not trusted", b.Claims.Err(), parttest.ErrNoAnswer)
	b.Pass(b.Turn.Timers.Retry)
	save(b)
	b.Expect("writes", b.Asked("store.PutClaim"), 0)

	b.StoreClaims()
	b.Expect("error", b.Claims.Err(), nil)
	b.Expect("the stored phase", b.Store.Kept[c.Name].Status.Phase, v1alpha1.Terminating)
}
