package nomad

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
)

func testClaim(name string) *v1alpha1.NodeClaim {
	claim := &v1alpha1.NodeClaim{}
	claim.Name = name
	return claim
}

func mustPut(t *testing.T, s adapter.Store, claim *v1alpha1.NodeClaim) *v1alpha1.NodeClaim {
	t.Helper()
	stored, err := s.PutClaim(t.Context(), claim)
	must(t, err)
	return stored
}

func expectConflict(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, adapter.ErrConflict) {
		t.Errorf("%s gave %v, want a conflict", what, err)
	}
}

// twoStores are those of two replicas.
func twoStores(t *testing.T) (one, other *store, m *mock) {
	first, m := mockCluster(t, nil)
	second, _ := m.replica()
	return first.store, second.store, m
}

func TestClaimsAreCompareAndSet(t *testing.T) {
	ctx := t.Context()
	one, other, _ := twoStores(t)
	claim := testClaim("a")
	first := mustPut(t, one, claim)
	_, err := other.PutClaim(ctx, claim)
	expectConflict(t, "a second creation", err)

	second := mustPut(t, other, first)
	_, err = one.PutClaim(ctx, first)
	expectConflict(t, "an update of an old version", err)
	expectConflict(t, "a deletion of an old version", one.DeleteClaim(ctx, first))

	must(t, one.DeleteClaim(ctx, second))
	must(t, other.DeleteClaim(ctx, second))
	_, err = one.PutClaim(ctx, second)
	expectConflict(t, "an update of a deleted claim", err)
}

func TestClaimsReadsOnlyThoseThatOthersChanged(t *testing.T) {
	one, other, m := twoStores(t)
	mustPut(t, one, testClaim("kept")).Spec.Pool = "the caller's copy"
	changed := mustPut(t, one, testClaim("changed"))
	changed.Spec.Pool = "web"
	mustPut(t, other, changed)
	must(t, other.DeleteClaim(t.Context(), mustPut(t, one, testClaim("deleted"))))

	for _, wantReads := range [][]string{{"var/neap/default/claims/changed"}, nil} {
		claims, err := one.Claims(t.Context())
		must(t, err)
		var got []string
		for _, claim := range claims {
			got = append(got, claim.Name+":"+claim.Spec.Pool)
			claim.Spec.Pool = "the caller's copy"
		}
		if reads := m.takeReads("var/"); !slices.Equal(got, []string{"changed:web", "kept:"}) || !slices.Equal(reads, wantReads) {
			t.Errorf("got %v by reading %v", got, reads)
		}
	}
}

func TestClaimsAreReadWholeOrNotAtAll(t *testing.T) {
	for answer, want := range map[string]string{
		"fail": "No cluster leader",
		`{"Items": {"format": "2", "data": "{}"}}`: `has format "2"`,
		`{"Items": {"format": "1", "data": "{"}}`:  "unexpected end of JSON",
	} {
		one, other, m := twoStores(t)
		mustPut(t, other, testClaim("good"))
		mustPut(t, other, testClaim("bad"))
		m.answer("var/neap/default/claims/bad", answer)
		if claims, err := one.Claims(t.Context()); claims != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, %v", answer, claims, err)
		}
	}
}

func TestAnyNameHasAPathOfItsOwnThatNomadTakes(t *testing.T) {
	valid := regexp.MustCompile(`^[a-zA-Z0-9_~/-]{1,128}$`)
	taken := map[string]bool{}
	for _, name := range []string{"a", "a.b", "a/b", "a b", strings.Repeat("n", 56), strings.Repeat("n", 57), strings.Repeat("n", 253)} {
		path := "neap/" + pathElement(name) + "/" + claimPath(testClaim(name))
		if !valid.MatchString(path) || strings.Count(path, "/") != 3 || taken[path] {
			t.Errorf("%q has the path %s", name, path)
		}
		taken[path] = true
	}
}

func TestTheLedgerIsCompareAndSet(t *testing.T) {
	ctx := t.Context()
	one, other, _ := twoStores(t)
	empty, err := one.Ledger(ctx)
	if err != nil || empty.Version != "" {
		t.Fatalf("the first ledger is %+v, %v", empty, err)
	}
	first, err := one.PutLedger(ctx, adapter.Ledger{Data: []byte("1")})
	must(t, err)
	_, err = other.PutLedger(ctx, empty)
	expectConflict(t, "a second first ledger", err)

	second, err := other.PutLedger(ctx, adapter.Ledger{Data: []byte("2"), Version: first.Version})
	must(t, err)
	_, err = one.PutLedger(ctx, first)
	expectConflict(t, "a write of an old ledger", err)
	_, err = one.PutLedger(ctx, adapter.Ledger{Data: make([]byte, 64<<10), Version: second.Version})
	if err == nil || errors.Is(err, adapter.ErrConflict) {
		t.Errorf("a ledger that is too large gave %v", err)
	}
	if read, err := one.Ledger(ctx); err != nil || string(read.Data) != "2" || read.Version != second.Version {
		t.Errorf("read %d bytes at version %s: %v", len(read.Data), read.Version, err)
	}
}

func TestADeletedClaimIsHeardOfOnceAndNeverFromAFailedListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one, other, m := twoStores(t)
		mustPut(t, one, testClaim("kept"))
		doomed := mustPut(t, one, testClaim("doomed"))
		go one.watchClaims(t.Context())
		expect := func(when string, want ...string) {
			t.Helper()
			time.Sleep(3 * claimsEvery)
			if got := one.DeletedClaims(); !slices.Equal(got, want) {
				t.Errorf("%s: got %v, want %v", when, got, want)
			}
		}
		m.answer("vars", "fail")
		must(t, other.DeleteClaim(t.Context(), doomed))
		expect("while listings fail")
		m.answer("vars", "")
		expect("after a listing", "doomed")
		expect("later")
	})
}
