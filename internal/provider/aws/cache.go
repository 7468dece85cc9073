package aws

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"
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

// values returns what has not been forgotten, in no order.
func (r *recent[V]) values() (values []V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.entries {
		if time.Since(entry.at) <= r.ttl {
			values = append(values, entry.value)
		}
	}
	return values
}

func (r *recent[V]) forget(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key)
}

// A read is shared, so it has a deadline of its own. One that fails is not repeated at once.
const (
	readTimeout = 5 * time.Minute
	readRetry   = time.Minute
)

// cache keeps the results of slow reads, and makes each once for all who wait.
type cache[V any] struct {
	ttl time.Duration
	// stale, if set, is for what changes slowly. Only the first read is then waited for: later ones
	// happen in the background, and if they fail the log is told and the old value stands.
	stale *slog.Logger

	mu      sync.Mutex
	entries map[string]*cached[V]
}

type cached[V any] struct {
	value   V
	err     error
	expires time.Time
	// reading is closed when the read in progress, if any, ends.
	reading chan struct{}
}

func (c *cache[V]) get(ctx context.Context, key string, read func(context.Context) (V, error)) (value V, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key] == nil {
		if c.entries == nil {
			c.entries = map[string]*cached[V]{}
		}
		maps.DeleteFunc(c.entries, func(_ string, e *cached[V]) bool { return e.reading == nil && time.Since(e.expires) > time.Hour })
		c.entries[key] = &cached[V]{}
	}
	entry := c.entries[key]
	if entry.reading == nil && !time.Now().Before(entry.expires) {
		entry.reading = make(chan struct{})
		go c.fill(context.WithoutCancel(ctx), key, entry, read)
	}
	if reading := entry.reading; reading != nil && (c.stale == nil || entry.expires.IsZero()) {
		c.mu.Unlock()
		select {
		case <-reading:
		case <-ctx.Done():
			err = ctx.Err()
		}
		c.mu.Lock()
		if err != nil {
			return value, err
		}
	}
	return entry.value, entry.err
}

func (c *cache[V]) fill(ctx context.Context, key string, entry *cached[V], read func(context.Context) (V, error)) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	value, err := read(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	life := c.ttl
	switch {
	case err == nil:
		entry.value = value
		entry.err = nil
	case c.stale == nil:
		entry.err = err
		life = 5 * time.Second // the drift of every machine is asked at once
	case entry.err == nil && !entry.expires.IsZero():
		c.stale.Warn("using an old answer from AWS", "for", key, "error", err)
		life = readRetry
	default:
		entry.err = err
		life = readRetry
	}
	close(entry.reading)
	entry.expires = time.Now().Add(life)
	entry.reading = nil
}

// expire has every entry read again when it is next asked for.
func (c *cache[V]) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range c.entries {
		if entry.reading == nil {
			entry.expires = time.Now()
		}
	}
}
