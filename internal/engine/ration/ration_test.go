package ration

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/neap/neap/internal/model"
)

var start = time.Date(2026, 1, 1, 8, 30, 0, 0, time.UTC)

func reopened(t *testing.T, b *Book, now time.Time, limit int) *Book {
	t.Helper()
	stored := b.Store(now, limit)
	opened, err := stored.Open()
	if err != nil || len(stored.Entries) > limit {
		t.Fatalf("stored %d bytes of %d: %v", len(stored.Entries), limit, err)
	}
	return &opened
}

func TestAnEvictionCountsForADayAndSurvivesARestart(t *testing.T) {
	b := &Book{}
	b.Charge("web", 5, start)
	b.Charge("web", 4, start.Add(time.Minute))
	b.Charge("web", 3, start.Add(6*time.Hour))
	for _, step := range []struct {
		after time.Duration
		want  model.Spent
	}{
		{24*time.Hour + time.Minute, model.Spent{Evictions: 3, Replicas: 5, Renews: start.Add(24*time.Hour + 30*time.Minute)}},
		{25 * time.Hour, model.Spent{Evictions: 1, Replicas: 3, Renews: start.Add(30*time.Hour + 30*time.Minute)}},
		{31 * time.Hour, model.Spent{}},
	} {
		now := start.Add(step.after)
		b = reopened(t, b, now, 100)
		if diff := cmp.Diff(step.want, b.Spending(now).Workloads[model.IDOf("web")]); diff != "" {
			t.Errorf("after %s: %s", step.after, diff)
		}
	}
}

func TestABookThatDoesNotFitOnlyGetsStricter(t *testing.T) {
	var b Book
	for i := range 600 {
		b.Charge(fmt.Sprint("web-", i%200), 9, start.Add(time.Duration(i)*time.Minute))
	}
	end := start.Add(10 * time.Hour)
	for _, limit := range []int{2000, 700, 0} {
		// A second restart must not forget what the first has left out.
		opened := reopened(t, reopened(t, &b, end, limit), end, limit)
		truth := reopened(t, &b, end, 1<<20)
		for now := end; now.Before(end.Add(26 * time.Hour)); now = now.Add(30 * time.Minute) {
			got := opened.Spending(now)
			for id, want := range truth.Spending(now).Workloads {
				spent, listed := got.Workloads[id]
				if listed && spent.Evictions < want.Evictions || !listed && !got.UnknownUntil.After(now) {
					t.Fatalf("limit %d, at %s: %+v is stored as %+v", limit, now, want, spent)
				}
			}
		}
		if left := opened.Spending(end.Add(26 * time.Hour)); len(left.Workloads) > 0 || !left.UnknownUntil.IsZero() {
			t.Errorf("limit %d: a day later there is still %+v", limit, left)
		}
	}
}

func TestEntriesThatAreCutShortAreRefused(t *testing.T) {
	var b Book
	b.Charge("web", 300, start)
	whole := b.Store(start, 100).Entries
	for size := 1; size < len(whole); size++ {
		if _, err := (&Stored{Entries: whole[:size]}).Open(); err == nil {
			t.Errorf("%d of %d bytes were opened", size, len(whole))
		}
	}
}
