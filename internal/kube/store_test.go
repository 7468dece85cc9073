package kube

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/expect"
)

func expectConflict(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, adapter.ErrConflict) {
		t.Errorf("%s gave %v, want a conflict", what, err)
	}
}

func TestClaimsAreCompareAndSet(t *testing.T) {
	ctx := t.Context()
	store := newAPIServer(t).cluster().Store()
	claim := &v1alpha1.NodeClaim{}
	claim.Name = "one"
	first, err := store.PutClaim(ctx, claim)
	expect.Must(t, err)
	_, err = store.PutClaim(ctx, claim)
	expectConflict(t, "a second creation", err)

	first.Spec.Pool = "changed"
	second, err := store.PutClaim(ctx, first)
	expect.Must(t, err)
	_, err = store.PutClaim(ctx, first)
	expectConflict(t, "an update of an old version", err)
	expectConflict(t, "a deletion of an old version", store.DeleteClaim(ctx, first))
	claims, err := store.Claims(ctx)
	if err != nil || len(claims) != 1 || claims[0].Spec.Pool != "changed" || claims[0].ResourceVersion != second.ResourceVersion {
		t.Fatalf("read %v, %v", claims, err)
	}

	expect.Must(t, store.DeleteClaim(ctx, second))
	expect.Must(t, store.DeleteClaim(ctx, second))
	_, err = store.PutClaim(ctx, second)
	expectConflict(t, "an update of a deleted claim", err)
}

func TestAMissingResourceIsNoConflict(t *testing.T) {
	s := newAPIServer(t)
	s.refuse("POST nodeclaims", http.StatusNotFound)
	if _, err := s.cluster().Store().PutClaim(t.Context(), &v1alpha1.NodeClaim{}); err == nil || errors.Is(err, adapter.ErrConflict) {
		t.Errorf("got %v", err)
	}
}

func TestTheLedgerIsCompareAndSet(t *testing.T) {
	ctx := t.Context()
	store := newAPIServer(t).cluster().Store()
	empty, err := store.Ledger(ctx)
	if err != nil || empty.Version != "" || empty.Data != nil {
		t.Fatalf("the first ledger is %+v, %v", empty, err)
	}
	first, err := store.PutLedger(ctx, adapter.Ledger{Data: []byte("1")})
	expect.Must(t, err)
	_, err = store.PutLedger(ctx, empty)
	expectConflict(t, "a second first ledger", err)

	first.Data = []byte("2")
	second, err := store.PutLedger(ctx, first)
	expect.Must(t, err)
	_, err = store.PutLedger(ctx, first)
	expectConflict(t, "a write of an old ledger", err)
	if read, err := store.Ledger(ctx); err != nil || string(read.Data) != "2" || read.Version != second.Version {
		t.Errorf("read %+v, %v", read, err)
	}
}

func TestALeaderThatCannotRenewLosesTheLedgerBeforeItsLeaseEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const duration = 15 * time.Second
		s := newAPIServer(t)
		c := s.cluster()
		expect.Must(t, c.Lead(t.Context(), "one", duration, func(term context.Context) error {
			time.Sleep(4 * duration)
			_, err := c.Store().Ledger(t.Context())
			expect.Must(t, errors.Join(err, term.Err()))

			s.refuse("PUT leases/neap/neap", http.StatusServiceUnavailable)
			time.Sleep(duration*2/3 + time.Millisecond)
			if term.Err() == nil {
				t.Error("the term outlasts two thirds of the lease")
			}
			_, readErr := c.Store().Ledger(t.Context())
			_, writeErr := c.Store().PutLedger(t.Context(), adapter.Ledger{})
			if !errors.Is(readErr, errLapsed) || !errors.Is(writeErr, errLapsed) {
				t.Errorf("a read gave %v, and a write %v", readErr, writeErr)
			}
			return nil
		}))
	})
}
