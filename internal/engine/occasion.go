package engine

import (
	"time"

	"github.com/neap/neap/internal/model"
)

const (
	// An occasion comes when demand has stood still for restTime, or when it has fallen within
	// fallTime to fallShare of its peak.
	restTime, fallTime, fallShare = 5 * time.Minute, 15 * time.Minute, 0.8
	// It lasts for grace once nodes have waited out consolidateAfter. Each move in its first
	// longestOccasion starts that time again.
	grace, longestOccasion = 4 * time.Minute, time.Hour
)

// occasion says when to regroup the whole fleet. The search is costly, and under demand that keeps
// drifting, a tight arrangement takes half as many evictions again and is soon out of date.
type occasion struct {
	// demand has been the same since changed. rested is set once that has been an occasion.
	demand  int64
	changed time.Time
	rested  bool
	// peak is the highest demand since peakAt.
	peak   int64
	peakAt time.Time
	// began is when the latest occasion came, and renewed is that or its latest move.
	began, renewed time.Time
}

// regroups reports whether a plan for the snapshot should seek an arrangement of the whole fleet.
func (e *Engine) regroups(s *model.Snapshot) bool {
	if e.opts.DryRun || !e.steersMoves() {
		return false
	}
	if !midDrain(s) {
		demand := bulkOf(s.Pending)
		for _, n := range s.Nodes {
			demand += bulkOf(n.Pods)
		}
		e.occasion.watch(e.now, demand)
	}
	return e.occasion.lasts(e.now, s.Pools)
}

func bulkOf(pods []*model.Pod) (bulk int64) {
	for _, pod := range pods {
		if pod.IsWork() {
			bulk += model.Bulk(pod.Shape.Requests[model.CPU], pod.Shape.Requests[model.Memory])
		}
	}
	return bulk
}

func (o *occasion) watch(now time.Time, demand int64) {
	if demand != o.demand || o.changed.IsZero() {
		o.demand, o.changed, o.rested = demand, now, false
	}
	fell := float64(demand) < fallShare*float64(o.peak)
	if fell || demand >= o.peak || now.Sub(o.peakAt) >= fallTime {
		o.peak, o.peakAt = demand, now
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
