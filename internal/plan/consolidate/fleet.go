package consolidate

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
)

// fleet is the nodes that might go, and knows how wasteful each is.
type fleet struct {
	draft *draft.Draft
	snap  *model.Snapshot
	// all has an entry for each node of the snapshot that is not on its way out; byIndex finds it by Node.Index.
	all     []*candidate
	byIndex []*candidate
	// draining says that some node was on its way out before this plan.
	draining bool
	// surged are the pools that have a machine more than will stay. A fixed pool may have only one.
	surged map[string]bool
	// podPrice is what the average pod pays for its share of the fleet. It is set by appraise.
	podPrice float64
}

// newFleet lists the candidates, and books the machines that stay and the removals under way. It adds those to the plan.
func newFleet(d *draft.Draft, b *budgets) *fleet {
	snap := d.Snap
	f := &fleet{draft: d, snap: snap, byIndex: make([]*candidate, len(snap.Nodes)), surged: map[string]bool{}}
	candidates := make([]candidate, len(snap.Nodes))
	noOptions := &model.GroupOptions{}
	for _, n := range d.State.Nodes() {
		node := n.Source
		if !n.Removed {
			b.allow.count(n.Machine, 1)
		}
		coming := !n.Removed && (node == nil || node.State == model.Upcoming)
		if g := b.allow.groups[n.Group]; g != nil && coming && !snap.Destination {
			g.staying--
			g.coming++
		}
		if node == nil {
			continue
		}
		// A node that this plan reopens still counts: the plan that is acted on for growth may not reopen it.
		if n.Removed || node.State == model.Closing && !snap.Destination {
			b.bookDrain(node)
			b.allow.spend(n.Pool, node.Going, 1, 0)
			f.draining = true
		}
		if n.Removed {
			d.Plan.Remove = append(d.Plan.Remove, model.Removal{Node: n.Name, Reason: cmp.Or(node.Going, model.CurrentlyBeingDeleted)})
			f.surged[n.Pool] = true
			if snap.Destination {
				d.Catalog().Limits.Refund(n.Machine)
			}
			continue
		}
		c := &candidates[n.Index]
		*c = candidate{Node: n, pool: b.allow.pools[n.Pool], options: noOptions}
		if g := b.allow.groups[n.Group]; g != nil {
			c.options = &g.Options
			if node.State == model.Closing {
				g.closing++
			}
			// A node whose machine the cloud has not confirmed may have left its group long ago.
			if node.State == model.Unready && node.Pinned != nil && node.Pinned.Reason == model.NotAutoscaled {
				g.staying--
			}
		}
		f.all = append(f.all, c)
		f.byIndex[n.Index] = c
	}
	return f
}

// hasSurged reports whether a pool is fixed, and has the one machine more that a replacement may add.
func (f *fleet) hasSurged(pool string) bool {
	return f.draft.Pool(pool).Fixed && !f.snap.Destination && f.surged[pool]
}

// appraise works out what the work of each node is worth, and what the average pod costs.
func (f *fleet) appraise() {
	var price, pods float64
	for _, c := range f.all {
		if c.pool != nil {
			price += c.Price
			pods += float64(c.pods)
		}
		if !c.open() && !c.mayEmpty && (c.pool == nil || !c.keptByJobs()) {
			continue
		}
		c.worth = f.draft.Catalog().Estimate.Worth(workOf(f.draft, c))
	}
	f.podPrice = price / max(pods, 1)
}

// workOf yields the classes for which machines would be bought, were a node lost.
func workOf(d *draft.Draft, c *candidate) iter.Seq[*fit.Class] {
	return func(yield func(*fit.Class) bool) {
		for _, r := range c.Residents {
			if !r.Class.Shape.Daemon && d.Snap.KeepsNode(r.Pod) && !yield(d.State.Moves.ClassIfLost(r)) {
				return
			}
		}
	}
}

// queue returns the open candidates that meet a condition, in the order in which they should go.
func (f *fleet) queue(wanted func(*candidate) bool) []*candidate {
	return f.ranked(func(c *candidate) bool { return c.open() && wanted(c) })
}

// ranked returns the candidates that are left and meet a condition, most wasteful first.
func (f *fleet) ranked(wanted func(*candidate) bool) []*candidate {
	var queue []*candidate
	for _, c := range f.all {
		if !c.Removed && wanted(c) {
			c.use = f.use(c)
			queue = append(queue, c)
		}
	}
	slices.SortFunc(queue, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.use, b.use), cmp.Compare(b.Price, a.Price), a.Index-b.Index)
	})
	for _, pool := range f.snap.Pools {
		switch pool.Disruption.Order {
		case "oldest_create_index":
			byAge(queue, pool.Name, 1)
		case "newest_create_index":
			byAge(queue, pool.Name, -1)
		}
	}
	return queue
}

// byAge reorders the nodes of a pool that cost the same, within the places that they hold in a queue: the oldest first (1), or the newest (-1).
func byAge(queue []*candidate, pool string, direction int) {
	alike := map[float64][]*candidate{}
	for _, c := range queue {
		if c.Pool == pool {
			alike[c.Price] = append(alike[c.Price], c)
		}
	}
	for _, nodes := range alike {
		slices.SortStableFunc(nodes, func(a, b *candidate) int { return direction * a.Source.Created.Compare(b.Source.Created) })
	}
	for i, c := range queue {
		if c.Pool == pool {
			queue[i] = alike[c.Price][0]
			alike[c.Price] = alike[c.Price][1:]
		}
	}
}

// receivers returns the nodes to which moved pods may go. Those that are the likeliest to stay come first, so that pods move only once.
func (f *fleet) receivers() []*fit.Node {
	ranked := slices.DeleteFunc(slices.Clone(f.all), func(c *candidate) bool { return c.Removed || c.Closed || RunsOnlyJobs(f.snap, c.Source) })
	for _, c := range ranked {
		c.use = math.Inf(1)
		if c.mayEmpty {
			c.use = f.use(c)
		}
	}
	slices.SortStableFunc(ranked, func(a, b *candidate) int { return cmp.Compare(b.use, a.use) })
	return nodesOf(ranked)
}

// discouraged names the spare nodes that new pods are to avoid. That outweighs their soft rules, so a pool
// that keeps workloads apart leaves them two nodes, and one in each zone.
func (f *fleet) discouraged() (names []string) {
	type site struct{ pool, zone string }
	inPool := map[string]int{}
	inZone := map[site]int{}
	leave := func(c *candidate) {
		inPool[c.Pool]++
		inZone[site{c.Pool, c.Zone}]++
	}
	for _, c := range f.all {
		if !c.Removed && !c.spare && takesWork(c.Source) {
			leave(c)
		}
	}
	for _, c := range slices.Backward(f.ranked(func(c *candidate) bool { return c.spare })) {
		if c.pool.KeepsApart && c.pods > 0 && (inPool[c.Pool] < 2 || inZone[site{c.Pool, c.Zone}] == 0) {
			leave(c)
		} else {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	return names
}
