package engine

import (
	"time"

	"github.com/neap/neap/internal/model"
)

const (
	// An occasion comes when the number of pods has stood still for restTime, or when it has
	// fallen within fallTime to fallShare of its peak.
	restTime, fallTime, fallShare = 5 * time.Minute, 15 * time.Minute, 0.8
	// It lasts for grace once nodes have waited out consolidateAfter. Each move in its first
	// longestOccasion starts that time again.
	grace, longestOccasion = 4 * time.Minute, time.Hour
)

// occasion says when to regroup the whole fleet. The search is costly, and under demand that keeps
// drifting, a tight arrangement takes half as many evictions again and is soon out of date.
type occasion struct {
	// work counts the pods, as it has since changed. rested is set once that has been an occasion.
	work    int
	changed time.Time
	rested  bool
	// peak is the most pods since peakAt.
	peak   int
	peakAt time.Time
	// began is when the latest occasion came, and renewed is that or its latest move.
	began, renewed time.Time
}

// watch takes note of the number of pods.
func (o *occasion) watch(now time.Time, work int) {
	if work != o.work || o.changed.IsZero() {
		o.work, o.changed, o.rested = work, now, false
	}
	fell := float64(work) < fallShare*float64(o.peak)
	if fell || work >= o.peak || now.Sub(o.peakAt) >= fallTime {
		o.peak, o.peakAt = work, now
	}
	rests := !o.rested && now.Sub(o.changed) >= restTime
	if o.rested = o.rested || rests; fell || rests {
		o.began, o.renewed = now, now
	}
}

// moved takes note of a move towards an arrangement.
func (o *occasion) moved(now time.Time) {
	if now.Sub(o.began) < longestOccasion {
		o.renewed = now
	}
}

func (o *occasion) lasts(now time.Time, pools []*model.Pool) bool {
	var wait time.Duration
	for _, pool := range pools {
		wait = max(wait, pool.Disruption.After)
	}
	return now.Before(o.renewed.Add(wait + grace))
}
