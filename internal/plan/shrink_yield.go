package plan

import (
	"time"

	"github.com/neap/neap/internal/model"
)

const (
	// yieldMargin is how much better used than a settling node another must be to wait for it, for up to longestYield.
	yieldMargin  = 0.03
	longestYield = 2 * time.Minute
)

// settling reports whether a node only waits because a move has just brought it pods. The wait is
// cut short, so that a node whose own pods never rest holds nothing up.
func (s *shrinker) settling(c *candidate) bool {
	return c.onlyWaits() && s.snap.Now.Sub(c.tookMoved) < min(c.pool.Disruption.After, longestYield)
}

// yieldToWasteful holds back the nodes that are better used than one that is settling. The scheduler
// sends evicted pods to the emptiest nodes, and so restarts the wait of just those that should go next.
// Fuller nodes would meanwhile take up the free room, and evict more pods to save the same money.
func (s *shrinker) yieldToWasteful() {
	var first *candidate
	for _, c := range s.all {
		if s.settling(c) && (first == nil || s.use(c) < s.use(first)) {
			first = c
		}
	}
	if first == nil {
		return
	}
	bar, until := s.use(first)+yieldMargin, first.tookMoved.Add(min(first.pool.Disruption.After, longestYield))
	for _, c := range s.all {
		if c.open() && c.reason == model.Underutilized && c.Pool == first.Pool && !c.pool.Fixed && !c.remembered && s.use(c) > bar {
			c.block(until, model.Blocker{
				Reason: model.RecentlyMoved, Object: "node/" + first.Name,
				Detail: "is more wasteful, and is tried first once the pods that have just moved there have settled", Remedy: "wait",
			})
		}
	}
}
