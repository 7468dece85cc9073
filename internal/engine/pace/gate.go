package pace

import "time"

// Gate lets one call run at a time, and paces the retries of one that fails. The zero value is open.
type Gate struct {
	// Next is the time before which the gate stays shut. Its owner may move it either way.
	Next time.Time

	busy bool
	// failures counts the latest calls in a row that failed.
	failures int
}

// Open reports whether a call may begin.
func (g *Gate) Open(now time.Time) bool { return !g.busy && !now.Before(g.Next) }

// Busy reports whether a call is under way.
func (g *Gate) Busy() bool { return g.busy }

// Failures counts the latest calls in a row that failed.
func (g *Gate) Failures() int { return g.failures }

// Enter shuts the gate until Succeed or Fail.
func (g *Gate) Enter() { g.busy = true }

// Succeed ends a call that worked.
func (g *Gate) Succeed() {
	g.busy = false
	g.failures = 0
}

// Fail ends a call that did not work, and keeps the gate shut for a pause that doubles up to three times.
func (g *Gate) Fail(now time.Time, firstPause time.Duration) {
	g.busy = false
	g.Next = now.Add(firstPause << min(g.failures, 3))
	g.failures++
}
