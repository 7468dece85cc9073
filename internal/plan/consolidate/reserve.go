package consolidate

import (
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/plan/draft"
)

// scatter is how much free room it takes to hold a unit of demand, as that room lies in scraps on many nodes.
const scatter = 1.5

// reserve is the room that a pool will probably need again soon, and what that is worth by the hour.
type reserve struct {
	load  []int64
	worth float64
	// shares is how many times over the pool has room for it before any move, on the nodes that the plan leaves open.
	shares float64
}

// held is the worth of the part of the reserve that has room, given how many times over it has.
func (r *reserve) held(shares float64) float64 { return min(shares, 1) * r.worth }

// reserves has the reserve of each pool.
type reserves struct {
	draft *draft.Draft
	fleet *fleet
	// byPool is filled on first use. It has nil for a pool without a reserve.
	byPool map[string]*reserve
}

func newReserves(d *draft.Draft, f *fleet) *reserves {
	return &reserves{draft: d, fleet: f, byPool: map[string]*reserve{}}
}

// of returns a pool's reserve, or nil.
func (rs *reserves) of(pool *poolAllowance) *reserve {
	r, known := rs.byPool[pool.Name]
	if known {
		return r
	}
	if amounts := rs.draft.Snap.History.Outlooks[pool.Name].Reserve; len(amounts) > 0 {
		r = &reserve{load: make([]int64, rs.draft.Catalog().Dims)}
		for dim := range r.load {
			r.load[dim] = int64(scatter * float64(amounts[rs.draft.State.Resources()[dim]]))
		}
		r.worth = rs.worth(pool, r.load)
		r.shares = rs.sharesHeld(pool, r)
	}
	rs.byPool[pool.Name] = r
	return r
}

// sharesHeld is how many times over the pool has room for its reserve now.
func (rs *reserves) sharesHeld(pool *poolAllowance, r *reserve) (shares float64) {
	for _, n := range rs.draft.State.Nodes() {
		if n.Pool == pool.Name && !n.Removed && (n.Source == nil || takesWork(n.Source)) {
			shares += shareHeld(n, r.load)
		}
	}
	return shares
}

// inDemand is the hourly worth of the room on a node that its pool's reserve could not do without.
func (rs *reserves) inDemand(c *candidate) float64 {
	r := rs.of(c.pool)
	if r == nil {
		return 0
	}
	own := shareHeld(c.Node, r.load)
	others := r.shares
	if takesWork(c.Source) {
		others -= own
	}
	return r.held(others+own) - r.held(others)
}

// recount takes in that the plan closes or reopens a node. Two nodes must not each close because the other has room.
func (rs *reserves) recount(c *candidate, closes bool) {
	r := rs.of(c.pool)
	switch {
	case r == nil:
	case !closes:
		r.shares += shareHeld(c.Node, r.load)
	case takesWork(c.Source):
		r.shares -= shareHeld(c.Node, r.load)
	}
}

// shareHeld is the part of a load for which a node has room. Room in one dimension alone is of no use.
func shareHeld(n *fit.Node, load []int64) float64 {
	share := 1.0
	for dim, amount := range load {
		if amount > 0 {
			share = min(share, float64(max(n.Free[dim], 0))/float64(amount))
		}
	}
	return share
}

// worth is what a load would cost on the pool's present machines, if they could be bought in fractions.
func (rs *reserves) worth(pool *poolAllowance, load []int64) float64 {
	worth := 0.0
	for dim, amount := range load {
		var price, supply float64
		for _, c := range rs.fleet.all {
			if has := c.Allocatable[rs.draft.State.Resources()[dim]]; amount > 0 && c.pool == pool && has > 0 {
				price += c.Price
				supply += float64(has)
			}
		}
		worth = max(worth, price*float64(amount)/max(supply, 1))
	}
	return worth
}
