// Package ration keeps the book of evictions to save money, in a form that is small enough to store.
package ration

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// Book has the evictions of the last model.RationPeriod. The zero value is empty.
type Book struct {
	// entries are by workload, oldest first. None is empty.
	entries map[model.WorkloadID][]entry
	// unknownUntil is that of model.Spending.
	unknownUntil time.Time
}

// entry is what one workload lost within an hour. It counts as lost at the end of that hour.
type entry struct {
	// hour counts from the Unix epoch.
	hour      int64
	evictions int
	// replicas is the most that the workload had at any of them.
	replicas int
}

// absorb adds the evictions of another entry.
func (e *entry) absorb(other entry) {
	e.evictions += other.evictions
	e.replicas = max(e.replicas, other.replicas)
}

func hourOf(t time.Time) int64 { return t.Unix() / 3600 }

func (e entry) expires() time.Time {
	return time.Unix((e.hour+1)*3600, 0).UTC().Add(model.RationPeriod)
}

// Charge notes the eviction of one of a workload's replicas.
func (b *Book) Charge(workload string, replicas int, now time.Time) {
	b.add(model.IDOf(workload), entry{hourOf(now), 1, replicas})
}

func (b *Book) add(id model.WorkloadID, e entry) {
	if b.entries == nil {
		b.entries = map[model.WorkloadID][]entry{}
	}
	entries := b.entries[id]
	// Another leader's clock may have been ahead.
	if last := len(entries) - 1; last >= 0 && entries[last].hour >= e.hour {
		entries[last].absorb(e)
		return
	}
	b.entries[id] = append(entries, e)
}

func (b *Book) forget(now time.Time) {
	for id, entries := range b.entries {
		b.entries[id] = slices.DeleteFunc(entries, func(e entry) bool { return !e.expires().After(now) })
		if len(b.entries[id]) == 0 {
			delete(b.entries, id)
		}
	}
	if !b.unknownUntil.After(now) {
		b.unknownUntil = time.Time{}
	}
}

// Spending returns what counts now. It shares nothing with the book.
func (b *Book) Spending(now time.Time) model.Spending {
	b.forget(now)
	spending := model.Spending{Workloads: make(map[model.WorkloadID]model.Spent, len(b.entries)), UnknownUntil: b.unknownUntil}
	for id, entries := range b.entries {
		all := b.merged(id)
		spending.Workloads[id] = model.Spent{Evictions: all.evictions, Replicas: all.replicas, Renews: entries[0].expires()}
	}
	return spending
}

// Stored is a book as the ledger has it.
type Stored struct {
	// Hour is the latest of any entry, counted from the Unix epoch.
	Hour int64 `json:"hour"`
	// Entries each have four bytes of workload ID, then as varints their age in hours, their evictions and their replicas.
	Entries      []byte    `json:"entries,omitempty"`
	UnknownUntil time.Time `json:"unknownUntil,omitzero"`
}

// Store returns the book with no more than so many bytes of entries. What it gives up to fit only makes
// rations stricter: first each workload's entries become its latest, and then the least recent workloads are left out.
func (b *Book) Store(now time.Time, limit int) Stored {
	b.forget(now)
	ids := slices.SortedFunc(maps.Keys(b.entries), func(x, y model.WorkloadID) int {
		return cmp.Or(cmp.Compare(b.latest(y).hour, b.latest(x).hour), cmp.Compare(x, y))
	})
	stored := Stored{UnknownUntil: b.unknownUntil}
	if len(ids) == 0 {
		return stored
	}
	stored.Hour = b.latest(ids[0]).hour
	for _, id := range ids {
		for _, e := range b.entries[id] {
			stored.Entries = stored.with(id, e)
		}
	}
	if len(stored.Entries) <= limit {
		return stored
	}
	stored.Entries = nil
	for _, id := range ids {
		merged := b.merged(id)
		longer := stored.with(id, merged)
		if len(longer) > limit {
			stored.UnknownUntil = slices.MaxFunc([]time.Time{stored.UnknownUntil, merged.expires()}, time.Time.Compare)
			break
		}
		stored.Entries = longer
	}
	return stored
}

func (b *Book) latest(id model.WorkloadID) entry { return b.entries[id][len(b.entries[id])-1] }

// merged returns all of a workload's entries as one, in the hour of the latest.
func (b *Book) merged(id model.WorkloadID) entry {
	all := entry{hour: b.latest(id).hour}
	for _, e := range b.entries[id] {
		all.absorb(e)
	}
	return all
}

func (s *Stored) with(id model.WorkloadID, e entry) []byte {
	data := binary.BigEndian.AppendUint32(s.Entries, uint32(id))
	for _, number := range []int{int(s.Hour - e.hour), e.evictions, e.replicas} {
		data = binary.AppendUvarint(data, uint64(number))
	}
	return data
}

var errCutShort = errors.New("an entry of the rations is cut short")

// Open returns the book that was stored.
func (s *Stored) Open() (Book, error) {
	b := Book{unknownUntil: s.UnknownUntil}
	for data := s.Entries; len(data) > 0; {
		if len(data) < 4 {
			return Book{}, errCutShort
		}
		id := model.WorkloadID(binary.BigEndian.Uint32(data))
		data = data[4:]
		var numbers [3]int
		for i := range numbers {
			number, size := binary.Uvarint(data)
			if size <= 0 {
				return Book{}, errCutShort
			}
			numbers[i] = int(min(number, math.MaxInt32))
			data = data[size:]
		}
		b.add(id, entry{s.Hour - int64(numbers[0]), numbers[1], numbers[2]})
	}
	return b, nil
}
