package savings

import (
	"maps"
	"slices"
	"time"
)

// Total is an estimate of what a pool would have paid beyond its bill, had Neap removed only its empty nodes. It is stored.
//
// A move's saving does not last for ever. Room that was given up would have served later growth, so each purchase
// comes off it. That room would also have emptied in time, so it fades as the pool's empty nodes go.
type Total struct {
	// Saved had accrued by At, since the first move ended at Since. It grows by Hourly from then on.
	Saved  float64   `json:"saved"`
	Hourly float64   `json:"hourly"`
	At     time.Time `json:"at"`
	Since  time.Time `json:"since"`
}

// By returns what has been saved by a time that is no earlier than the latest change.
func (t Total) By(now time.Time) float64 {
	if t.At.IsZero() {
		return 0
	}
	return t.Saved + t.Hourly*max(0, now.Sub(t.At).Hours())
}

// at returns the total as it stands if its rate changes now.
func (t Total) at(now time.Time, hourly float64) Total {
	now = now.UTC().Truncate(time.Second)
	out := Total{Saved: t.By(now), Hourly: hourly, At: now, Since: t.Since}
	if out.Since.IsZero() {
		out.Since = now
	}
	return out
}

// Grown notes that a pool buys at that price for new work, which the room that its moves gave up could have held.
func (b *Book) Grown(pool string, price float64, now time.Time) {
	a := b.accounts[pool]
	if taken := min(price, a.Total.Hourly); taken > 0 {
		a.Total = a.Total.at(now, a.Total.Hourly-taken)
		b.put(pool, a)
		price -= taken
	}
	for _, id := range slices.Sorted(maps.Keys(b.open)) {
		if m := b.open[id]; m.Pool == pool {
			taken := max(0, min(price, m.Realised-m.outgrown))
			m.outgrown += taken
			price -= taken
		}
	}
}

// Emptied notes that empty nodes go, which are that share of their pool's bill.
func (b *Book) Emptied(pool string, share float64, now time.Time) {
	if a := b.accounts[pool]; a.Total.Hourly != 0 && share > 0 {
		a.Total = a.Total.at(now, a.Total.Hourly*max(0, 1-share))
		b.put(pool, a)
	}
}
