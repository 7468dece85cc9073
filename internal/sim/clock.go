package sim

import (
	"container/heap"
	"time"

	"github.com/neap/neap/internal/sim/scenario"
)

const quantum = scenario.Quantum

// epoch is when every run starts: midnight UTC on a Monday, which schedules can rely on.
var epoch = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)

// clock is virtual time, and all that is to happen in it.
type clock struct {
	elapsed time.Duration
	now     time.Time
	timers  timerQueue
	serial  uint64
}

// Now implements engine.Clock.
func (c *clock) Now() time.Time { return c.now }

// after has f called once d has passed. What is due at one moment runs in the order it was asked for.
func (c *clock) after(d time.Duration, f func()) {
	c.serial++
	heap.Push(&c.timers, timer{at: (c.elapsed + max(d, 0) + quantum - 1).Truncate(quantum), serial: c.serial, run: f})
}

// next returns the time of the first timer, or limit if that is earlier.
func (c *clock) next(limit time.Duration) time.Duration {
	if len(c.timers) == 0 {
		return limit
	}
	return min(limit, max(c.timers[0].at, c.elapsed+quantum))
}

func (c *clock) advance(to time.Duration) {
	c.elapsed = to
	c.now = epoch.Add(to)
	for len(c.timers) > 0 && c.timers[0].at <= to {
		heap.Pop(&c.timers).(timer).run()
	}
}

type timer struct {
	at     time.Duration
	serial uint64
	run    func()
}

type timerQueue []timer

func (a timerQueue) Len() int      { return len(a) }
func (a timerQueue) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a timerQueue) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}
func (a *timerQueue) Push(x any) { *a = append(*a, x.(timer)) }
func (a *timerQueue) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
