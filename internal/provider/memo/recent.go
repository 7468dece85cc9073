// Package memo saves providers calls to their clouds: it remembers writes that lists do not show yet, keeps slow reads, and batches calls.
package memo

import (
	"maps"
	"sync"
	"time"
)

// Recent is a map that forgets each entry TTL after it was last put.
type Recent[V any] struct {
	TTL time.Duration

	mu      sync.Mutex
	entries map[string]dated[V]
	pruned  time.Time
}

type dated[V any] struct {
	value V
	at    time.Time
}

// Put sets an entry.
func (r *Recent[V]) Put(key string, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries == nil {
		r.entries = map[string]dated[V]{}
	}
	if time.Since(r.pruned) > r.TTL {
		maps.DeleteFunc(r.entries, func(_ string, e dated[V]) bool { return time.Since(e.at) > r.TTL })
		r.pruned = time.Now()
	}
	r.entries[key] = dated[V]{value, time.Now()}
}

// Get returns an entry that has not been forgotten.
func (r *Recent[V]) Get(key string) (value V, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry, ok := r.entries[key]; ok && time.Since(entry.at) <= r.TTL {
		return entry.value, true
	}
	return value, false
}

// Values returns what has not been forgotten, in no order.
func (r *Recent[V]) Values() (values []V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.entries {
		if time.Since(entry.at) <= r.TTL {
			values = append(values, entry.value)
		}
	}
	return values
}

// Forget removes an entry.
func (r *Recent[V]) Forget(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key)
}

// Clear removes every entry.
func (r *Recent[V]) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.entries)
}

// Once tells of each key once, and again when TTL has passed.
type Once struct{ told Recent[struct{}] }

// NewOnce returns one that has told of no key.
func NewOnce(ttl time.Duration) *Once { return &Once{Recent[struct{}]{TTL: ttl}} }

// Due reports whether it is time to tell of a key, and takes that to be done.
func (o *Once) Due(key string) bool {
	_, told := o.told.Get(key)
	if !told {
		o.told.Put(key, struct{}{})
	}
	return !told
}
