package aws

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/neap/neap/internal/provider/nodegroup"
)

// recent is a map that forgets each entry ttl after it was last put.
type recent[V any] struct {
	ttl time.Duration

	mu      sync.Mutex
	entries map[string]dated[V]
	pruned  time.Time
}

type dated[V any] struct {
	value V
	at    time.Time
}

func (r *recent[V]) put(key string, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries == nil {
		r.entries = map[string]dated[V]{}
	}
	if time.Since(r.pruned) > r.ttl {
		maps.DeleteFunc(r.entries, func(_ string, e dated[V]) bool { return time.Since(e.at) > r.ttl })
		r.pruned = time.Now()
	}
	r.entries[key] = dated[V]{value, time.Now()}
}

func (r *recent[V]) get(key string) (value V, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry, ok := r.entries[key]; ok && time.Since(entry.at) <= r.ttl {
		return entry.value, true
	}
	return value, false
}

func (r *recent[V]) forget(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key)
}

// cache keeps the results of slow reads, and lets one caller at a time make each.
type cache[V any] struct {
	ttl time.Duration
	// stale, if set, lets an expired result stand in for a read that fails, and is told so.
	stale *slog.Logger

	locks   nodegroup.Locks
	entries sync.Map
}

func (c *cache[V]) get(ctx context.Context, key string, read func() (V, error)) (value V, err error) {
	unlock, err := c.locks.Lock(ctx, key)
	if err != nil {
		return value, err
	}
	defer unlock()
	entry, _ := c.entries.Load(key)
	old, known := entry.(dated[V])
	if known && time.Since(old.at) < c.ttl {
		return old.value, nil
	}
	value, err = read()
	switch {
	case err == nil:
		c.entries.Store(key, dated[V]{value, time.Now()})
	case known && c.stale != nil && ctx.Err() == nil:
		c.stale.Warn("using an old answer from AWS", "for", key, "error", err)
		c.entries.Store(key, dated[V]{old.value, time.Now().Add(time.Minute - c.ttl)})
		return old.value, nil
	}
	return value, err
}

// A batch waits this long for company. Its size is the most values that EC2 takes in filters.
const (
	batchWindow = 20 * time.Millisecond
	batchSize   = 200
)

// batcher turns calls about single instances, made at about the same time, into one call.
type batcher[V any] struct {
	call func(ctx context.Context, ids []string) (map[string]V, error)

	mu   sync.Mutex
	open *batch[V]
}

type batch[V any] struct {
	ids     []string
	done    chan struct{}
	results map[string]V
	err     error
}

func (b *batcher[V]) do(ctx context.Context, id string) (value V, found bool, err error) {
	if err := ctx.Err(); err != nil {
		return value, false, err
	}
	b.mu.Lock()
	if b.open == nil || len(b.open.ids) == batchSize {
		next := &batch[V]{done: make(chan struct{})}
		// The call serves many callers, so it must outlive the first.
		time.AfterFunc(batchWindow, func() { b.send(context.WithoutCancel(ctx), next) })
		b.open = next
	}
	mine := b.open
	mine.ids = append(mine.ids, id)
	b.mu.Unlock()

	select {
	case <-mine.done:
		value, found = mine.results[id]
		return value, found, mine.err
	case <-ctx.Done():
		return value, false, ctx.Err()
	}
}

func (b *batcher[V]) send(ctx context.Context, full *batch[V]) {
	b.mu.Lock()
	if b.open == full {
		b.open = nil
	}
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	full.results, full.err = b.call(ctx, full.ids)
	close(full.done)
}
