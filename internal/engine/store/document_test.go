package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/ration"
	"github.com/neap/neap/internal/model"
)

func TestABusyHourFitsTheLedgerAndLosesNoRemoval(t *testing.T) {
	const many, pools = 7000, 40
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	var removals []model.PastRemoval
	reasons := []model.Reason{model.Underutilized, model.Empty, model.Drifted, model.Expired}
	armed := slices.Repeat([]string{"neap-abcdefghijklmnopqrst"}, 500)
	var rations ration.Book
	shortfalls := map[string]model.Shortfall{}
	for i := range many {
		at := now.Add(-budgetWindow * time.Duration(many-i) / many)
		removals = append(removals, model.PastRemoval{Pool: fmt.Sprintf("pool-%02d", i%pools), Reason: reasons[i/pools%len(reasons)], At: at})
		workload := fmt.Sprintf("deployment/default/web-%04d", i)
		rations.Charge(workload, 3, at)
		shortfalls[workload] = model.Shortfall{Replicas: 3, Ready: 3, At: at}
	}

	data, err := json.Marshal(newDocument(now.UnixMicro(), Entries{Armed: armed, Shortfalls: shortfalls}, rations.Store(now, rationsRoom(armed)), removals))
	if err != nil || len(data) > ledgerLimit {
		t.Fatalf("%d bytes, of at most %d: %v", len(data), ledgerLimit, err)
	}
	doc, err := decode(data)
	if err != nil {
		t.Fatal(err)
	}

	read := doc.pastRemovals()
	if len(read) != many {
		t.Fatalf("%d removals are left of %d", len(read), many)
	}
	byPoolAndTime := func(a, b model.PastRemoval) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Reason, b.Reason), a.At.Compare(b.At))
	}
	slices.SortFunc(removals, byPoolAndTime)
	slices.SortFunc(read, byPoolAndTime)
	for i, r := range read {
		// A removal that seemed older would stop counting against its budget too soon.
		if was := removals[i]; r.Pool != was.Pool || r.Reason != was.Reason || r.At.Before(was.At) {
			t.Fatalf("%v has become %v", was, r)
		}
	}
	if _, kept := doc.Shortfalls["deployment/default/web-0000"]; !kept {
		t.Error("the oldest shortfall is left out")
	}
	if !doc.Rations.UnknownUntil.After(now) {
		t.Error("rations are left out, and a successor is not told so")
	}
}

func TestEveryFieldOfALedgerInFormat1IsKnown(t *testing.T) {
	data, err := os.ReadFile("../testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	var fixture struct{ Ledger json.RawMessage }
	if err := json.Unmarshal(data, &fixture); err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(fixture.Ledger))
	decoder.DisallowUnknownFields()
	var doc document
	if err := decoder.Decode(&doc); err != nil {
		t.Fatal(err)
	}
	if doc.Format != 1 || len(doc.Armed) != 2 || len(doc.pastRemovals()) != 2 || len(doc.Moved) != 1 {
		t.Errorf("got %+v", doc)
	}
}
