package pace

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// Scan says when removals are to be weighed. A scan that finds nothing to do is followed by a quiet time, in which none is made.
type Scan struct {
	// Gate is busy while a scan is being made, and keeps scans an interval apart.
	Gate Gate

	interval time.Duration
	// The quiet time ends at quietUntil, or as soon as woken is set.
	quietUntil time.Time
	woken      bool
	// If nothing at all has changed since the latest scan, it ends at firstTimer, when the first timer of a node runs out.
	firstTimer time.Time
	seen       Revisions
}

// Revisions grow with every change of what a scan looks at.
type Revisions struct{ Fleet, Config uint64 }

// NewScan returns a pace at which the first scan is due.
func NewScan(timers Timers) *Scan { return &Scan{interval: timers.Scan} }

// Wake ends the quiet time. It is for a change that is more than pods coming and going.
func (s *Scan) Wake() { s.woken = true }

// Due reports whether a scan is to begin.
func (s *Scan) Due(now time.Time, current Revisions) bool {
	return !s.quiet(now, current) && s.Gate.Open(now)
}

func (s *Scan) quiet(now time.Time, current Revisions) bool {
	if s.woken || s.seen.Config != current.Config {
		return false
	}
	return now.Before(s.quietUntil) && (s.seen.Fleet != current.Fleet || now.Before(s.firstTimer))
}

// Begin notes that a scan is being prepared, which will see all that has woken it.
func (s *Scan) Begin() { s.woken = false }

// Saw notes the revisions of a scan's snapshot.
func (s *Scan) Saw(revisions Revisions) { s.seen = revisions }

// Rest says when the next scan is due, after one that made a plan, or nil, for a cluster of so many pods.
// Pods that come or go start timers of their own, and among those only a spare node's are waited for to the second.
func (s *Scan) Rest(now time.Time, plan *model.Plan, pods int) {
	s.Gate.Next = now.Add(Stretch(s.interval, pods))
	s.quietUntil = time.Time{}
	if plan == nil || len(plan.Remove)+len(plan.Launch) > 0 {
		return
	}
	s.quietUntil = now.Add(4 * min(Stretch(s.interval, pods), 4*s.interval))
	s.firstTimer = s.quietUntil
	for _, keep := range plan.Keep {
		switch {
		case keep.Reason == model.NotUnneededOtherReason:
			s.quietUntil = now
		case keep.Reason == model.NotUnneededLongEnough && slices.Contains(plan.Discourage, keep.Node):
			s.quietUntil = Earliest(s.quietUntil, keep.NextCheck)
		case keep.Basis == "":
			s.firstTimer = Earliest(s.firstTimer, keep.NextCheck)
		}
	}
}

// Stretch lengthens, up to eight times, the interval of work that looks at all of a cluster with so many pods.
func Stretch(interval time.Duration, pods int) time.Duration {
	return interval * time.Duration(min(1+pods/2500, 8))
}
