package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/model"
)

// pauseCheck tells rest from a pause between two tries of a move. Only the engine knows its pauses, so it is asked.
//
// One pause counts as rest: that after a move for which a group had no stock. Nothing but another try
// can show whether it has some again.
type pauseCheck struct {
	cluster *cluster
	offers  *offers
	// soldOut are those moves, and latest is each pool's latest move to save money.
	soldOut map[string]bool
	latest  map[string]string
	// excusedMisses are, by pool, the moves in a row that had fallen short when faults stopped.
	excusedMisses map[string]int
}

func (c *pauseCheck) changed(old, stored *v1alpha1.NodeClaim) {
	if stored != nil && stored.Status.Removal != nil && stored.Status.Removal.Reason == string(model.Underutilized) && (old == nil || old.Status.Removal == nil) {
		c.latest[stored.Spec.Pool] = stored.Status.Removal.Move
	}
	if old == nil || old.Status.Replaces == "" || old.Spec.Group == "" || old.Status.ProviderID != "" {
		return
	}
	givenUp := stored == nil || stored.Status.Replaces == "" && stored.Status.ProviderID == ""
	if o := c.offers.ofClaim(old); givenUp && o != nil && c.offers.stock(o.Key()) <= 0 {
		c.soldOut[old.Status.Replaces] = true
	}
}

// faultsStopped returns when the pauses end that are in force at that moment, and may be the faults' doing.
func (c *pauseCheck) faultsStopped(status *engine.Status) (end time.Duration) {
	if status == nil {
		return 0
	}
	for pool, account := range status.Savings {
		c.excusedMisses[pool] = account.Misses
		if account.Until.After(epoch) {
			end = max(end, account.Until.Sub(epoch))
		}
	}
	return end
}

// pauses describes those that are in force.
func (c *pauseCheck) pauses(status *engine.Status) []string {
	var pauses []string
	rationed := map[string]bool{}
	// halted pools were so in the latest plan, which may be older than the end of their pause.
	halted := map[string]bool{}
	for _, keep := range status.Plan.Keep {
		n := c.cluster.node(keep.Node)
		if n == nil || n.machine.pool == nil {
			continue
		}
		if keptFor(keep, model.RemovalUndone) && !c.soldOut[n.machine.move] {
			pauses = append(pauses, fmt.Sprintf("the removal of %s was undone, and is to be tried again", n.name))
		}
		pool := n.machine.pool.Name
		rationed[pool] = rationed[pool] || keptFor(keep, model.RationSpent)
		halted[pool] = halted[pool] || keptFor(keep, model.NoProgress)
	}
	for _, pool := range slices.Sorted(maps.Keys(status.Savings)) {
		switch account := status.Savings[pool]; {
		case c.soldOut[c.latest[pool]]:
		case halted[pool], account.Until.After(status.At):
			pauses = append(pauses, fmt.Sprintf("pool %s has made moves that did not save, and is to try again", pool))
		case rationed[pool] && account.Misses-c.excusedMisses[pool] > 1:
			pauses = append(pauses, fmt.Sprintf("pool %s has made moves that did not save, until a ration was spent", pool))
		}
	}
	return pauses
}

func keptFor(keep model.Keep, reason model.Reason) bool {
	return keep.Reason == reason || slices.ContainsFunc(keep.Blockers, func(b model.Blocker) bool { return b.Reason == reason })
}
