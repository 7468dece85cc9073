package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/ration"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/model"
)

const (
	ledgerFormat = 1
	ledgerLimit  = 48 << 10
	// rationsLimit is the share of rations, in bytes before they are spelt in base64.
	rationsLimit = 15 << 10
	// budgetWindow is how long removals count against budgets.
	budgetWindow = time.Hour
)

// ledgerDoc is the stored form of the ledger.
type ledgerDoc struct {
	Format int `json:"format"`
	// Term names the engine that may act. Each new leader raises it.
	Term int64 `json:"term"`
	// Armed are the tokens that the cloud may have been called with. A token is armed once all
	// its claims are stored, and disarmed once all that came of the call is: the one write
	// settles, for a whole batch, whether a successor must repeat the call.
	Armed    []string       `json:"armed,omitempty"`
	Removals []removalCount `json:"removals,omitempty"`
	// Moved is when each workload was last evicted from, in a ledger that was stored without rations. It is read and never written.
	Moved map[string]time.Time `json:"moved,omitempty"`
	// Savings are by pool.
	Savings map[string]savings.Account `json:"savings,omitempty"`
	// Rations and Shortfalls are stored before the evictions that cause them.
	Rations    ration.Stored              `json:"rations,omitzero"`
	Shortfalls map[string]model.Shortfall `json:"shortfalls,omitempty"`
	// Created gives the pool of each group that Neap made, as a successor's first listing may lack some.
	Created map[string]string `json:"created,omitempty"`
}

// removalCount stands for Count removals, of which the last began At.
type removalCount struct {
	model.PastRemoval
	Count int `json:"count"`
}

// ledger is the engine's hold on the store, and the history that must outlive it.
type ledger struct {
	gate
	term int64
	// since is when this engine took over.
	since  time.Time
	fence  *fence
	loaded bool
	err    error
	// wanted counts changes, and saved is how many of them are stored.
	wanted, saved int
	// wave is the change that stores what the latest wave takes.
	wave int
	ids  int

	inherited []string
	removals  []model.PastRemoval
	rations   ration.Book
}

// change returns the number that saved reaches once the present state is stored.
func (l *ledger) change() int {
	l.wanted++
	return l.wanted
}

// newID returns a name that no engine has used before.
func (e *Engine) newID(length int) string {
	e.ledger.ids++
	sum := sha256.Sum256(fmt.Append(nil, e.opts.Seed, e.ledger.term, e.ledger.ids))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:length])
}

// takeOver fences off every earlier leader, and only then reads what they left.
// It reports whether that is done.
func (e *Engine) takeOver() bool {
	l := &e.ledger
	store := e.opts.Store
	switch {
	case l.loaded || !l.open(e.now):
	case l.term == 0:
		var doc ledgerDoc
		var rations ration.Book
		now := e.now
		e.do(&l.gate, "store.TakeOver", "ledger", func(ctx context.Context) error {
			stored, err := store.Ledger(ctx)
			if err == nil {
				doc, err = decodeLedger(stored.Data)
			}
			if err != nil {
				return err
			}
			rations, err = doc.Rations.Open()
			if err != nil {
				return damaged(err)
			}
			// The time keeps terms, and the tokens made from them, apart even if the ledger is lost.
			doc.Format = ledgerFormat
			doc.Term = max(doc.Term+1, now.UnixMicro())
			return writeLedger(ctx, store, doc, stored.Version)
		}, func(err error) {
			l.err = err
			if err == nil {
				l.fence = &fence{store: store, term: doc.Term}
				l.since = e.now
				l.rations = rations
				l.inherit(doc)
				e.savings = newSavings(e.timers, doc.Savings)
				e.moves.Inherit(doc.Shortfalls, e.now)
				for name, pool := range doc.Created {
					e.group(name).madeFor = pool
				}
			}
		})
	default:
		var stored []*v1alpha1.NodeClaim
		e.do(&l.gate, "store.Claims", "claims", func(ctx context.Context) (err error) {
			stored, err = readClaims(ctx, store)
			return err
		}, func(err error) {
			l.err = err
			if err == nil {
				e.resume(stored)
				l.loaded = true
			}
		})
	}
	return l.loaded
}

func (l *ledger) inherit(doc ledgerDoc) {
	l.term = doc.Term
	l.inherited = doc.Armed
	for workload, at := range doc.Moved {
		l.rations.Charge(workload, 1, at)
	}
	for _, r := range doc.Removals {
		l.removals = append(l.removals, slices.Repeat([]model.PastRemoval{r.PastRemoval}, min(max(r.Count, 0), 100_000))...)
	}
}

func decodeLedger(data []byte) (doc ledgerDoc, err error) {
	if len(data) == 0 {
		return doc, nil
	}
	if err := json.Unmarshal(data, &doc); err != nil {
		return doc, damaged(err)
	}
	if doc.Format > ledgerFormat {
		return doc, fmt.Errorf("the ledger has format %d, from a later release of Neap", doc.Format)
	}
	return doc, nil
}

func damaged(err error) error {
	return fmt.Errorf("the ledger is damaged; delete it to start a new one: %w", err)
}

// fence tells effects whether their engine still holds the ledger. It is safe for concurrent use.
type fence struct {
	store  Store
	term   int64
	passed atomic.Pointer[[]byte]
}

// check returns the ledger's version, or ErrDeposed. A ledger that has passed once is not decoded again.
func (f *fence) check(ctx context.Context) (string, error) {
	stored, err := f.store.Ledger(ctx)
	if err != nil {
		return "", err
	}
	if passed := f.passed.Load(); passed == nil || !bytes.Equal(*passed, stored.Data) {
		if doc, err := decodeLedger(stored.Data); err != nil || doc.Term != f.term {
			return "", ErrDeposed
		}
		f.passed.Store(&stored.Data)
	}
	return stored.Version, nil
}

func writeLedger(ctx context.Context, store Store, doc ledgerDoc, version string) error {
	data, err := json.Marshal(doc)
	if err == nil {
		_, err = store.PutLedger(ctx, Ledger{Data: data, Version: version})
	}
	return err
}

func (e *Engine) saveLedger() {
	l := &e.ledger
	if l.saved == l.wanted || !l.open(e.now) {
		return
	}
	doc := ledgerDoc{Format: ledgerFormat, Term: l.term, Created: map[string]string{}}
	for name, g := range e.groups {
		if g.madeFor != "" {
			doc.Created[name] = g.madeFor
		}
	}
	for _, a := range e.attempts {
		if a.stage == armed {
			doc.Armed = append(doc.Armed, a.Token)
		}
	}
	doc.Savings, doc.Rations = e.savings.Accounts(), l.rations.Store(e.now, rationsLimit)
	history := model.History{Removals: l.recentRemovals(e.now), Shortfalls: e.moves.Shortfalls()}
	fence := l.fence
	wanted := l.wanted
	e.do(&l.gate, "store.PutLedger", "ledger", func(ctx context.Context) error {
		version, err := fence.check(ctx)
		if err != nil {
			return err
		}
		return writeLedger(ctx, fence.store, withHistory(doc, history), version)
	}, func(err error) {
		if err == nil {
			l.saved = wanted
		}
	})
}

// recentRemovals forgets the removals that no longer count, and returns a copy of the rest.
func (l *ledger) recentRemovals(now time.Time) []model.PastRemoval {
	horizon := now.Add(-budgetWindow)
	l.removals = slices.DeleteFunc(l.removals, func(r model.PastRemoval) bool { return r.At.Before(horizon) })
	return slices.Clone(l.removals)
}

// withHistory adds as much detail as the ledger has room for. Removals are merged into ever
// longer periods, which only makes budgets stricter. Shortfalls have a share of their own.
func withHistory(doc ledgerDoc, history model.History) ledgerDoc {
	const fewestRemovals = 100
	doc.Shortfalls = storedShortfalls(history.Shortfalls)
	for period := time.Second; period <= 4*budgetWindow; period *= 4 {
		doc.Removals = countRemovals(history.Removals, period)
		if data, _ := json.Marshal(doc); len(data) <= ledgerLimit {
			return doc
		}
	}
	doc.Removals = doc.Removals[max(0, len(doc.Removals)-fewestRemovals):]
	return doc
}

// storedShortfalls keeps the oldest, whose workloads are the likeliest not to recover by themselves.
// For one that is left out, another leader may take one more wave, and never the last ready replica.
func storedShortfalls(all map[string]model.Shortfall) map[string]model.Shortfall {
	const share, overhead = ledgerLimit / 3, 64
	workloads := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(all[a].At.Compare(all[b].At), cmp.Compare(a, b)) })
	stored := map[string]model.Shortfall{}
	size := 0
	for _, workload := range workloads {
		size += len(workload) + overhead
		if size > share {
			break
		}
		short := all[workload]
		short.At = short.At.UTC().Truncate(time.Second)
		stored[workload] = short
	}
	return stored
}

func countRemovals(removals []model.PastRemoval, period time.Duration) []removalCount {
	var counts []removalCount
	index := map[model.PastRemoval]int{}
	for _, r := range removals {
		r.At = r.At.UTC()
		key := model.PastRemoval{Pool: r.Pool, Reason: r.Reason, At: r.At.Truncate(period)}
		i, ok := index[key]
		if !ok {
			i = len(counts)
			index[key] = len(counts)
			counts = append(counts, removalCount{})
		}
		counts[i] = removalCount{PastRemoval: r, Count: counts[i].Count + 1}
	}
	return counts
}
