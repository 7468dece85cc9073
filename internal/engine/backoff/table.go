package backoff

import (
	"fmt"
	"maps"
	"time"

	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
)

// table has the back-offs of one kind of thing. The zero value is empty.
type table[K comparable] map[K]entry

type entry struct {
	cause model.Blocker
	until time.Time
	// failures counts the back-offs so far. An entry outlives until, so that the next one is longer.
	failures int
}

// impose starts a back-off that doubles from first to longest with each failure. A failure during a
// back-off is taken for more of the one that caused it, and changes nothing.
func (t *table[K]) impose(key K, now time.Time, first, longest time.Duration, cause model.Blocker) {
	e := (*t)[key]
	if now.Before(e.until) {
		return
	}
	e.until = now.Add(min(first<<min(e.failures, 16), max(first, longest)))
	e.failures++
	e.cause = cause
	e.cause.Detail = fmt.Sprintf("%s; not tried again before %s", cause.Detail, pace.TimeOfDay(e.until))
	if *t == nil {
		*t = table[K]{}
	}
	(*t)[key] = e
}

func (t *table[K]) active(key K, now time.Time) *model.Blocker {
	if e, ok := (*t)[key]; ok && now.Before(e.until) {
		return new(e.cause)
	}
	return nil
}

func (t *table[K]) forget(before time.Time) {
	maps.DeleteFunc(*t, func(_ K, e entry) bool { return e.until.Before(before) })
}
