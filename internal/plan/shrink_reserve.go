package plan

import (
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// scatter is how much free room it takes to hold a unit of demand, as that room lies in scraps on many nodes.
const scatter = 1.5

// reserve is the room that a pool will probably need again soon, and what that is worth by the hour.
type reserve struct {
	load  []int64
	worth float64
	// shares is how many times over the pool had room for it before any move.
	shares float64
}

func (s *shrinker) reserveOf(pool *poolAllowance) *reserve {
	r, known := s.reserves[pool.Name]
	if known {
		return r
	}
	if amounts := s.snap.History.Outlooks[pool.Name].Reserve; len(amounts) > 0 {
		r = &reserve{load: make([]int64, s.shop().dims)}
		for dim := range r.load {
			r.load[dim] = int64(scatter * float64(amounts[s.state.Resources()[dim]]))
		}
		r.worth = s.reserveWorth(pool, r.load)
		r.shares = s.sharesHeld(pool, r)
	}
	s.reserves[pool.Name] = r
	return r
}

// held is the worth of the part of the reserve that has room, given how many times over it has.
func (r *reserve) held(shares float64) float64 { return min(shares, 1) * r.worth }

func (s *shrinker) sharesHeld(pool *poolAllowance, r *reserve) (shares float64) {
	for _, n := range s.state.Nodes() {
		if n.Pool == pool.Name && !n.Removed && (n.Source == nil || takesWork(n.Source)) {
			shares += shareHeld(n, r.load)
		}
	}
	return shares
}

// inDemand is the hourly worth of the room on a node that its pool's reserve could not do without.
func (s *shrinker) inDemand(c *candidate) float64 {
	r := s.reserveOf(c.pool)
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

func takesWork(node *model.Node) bool {
	return node.State == model.Ready && node.Mark != model.Closed && !node.Cordoned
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

// reserveWorth is what a load would cost on the pool's present machines, if they could be bought in fractions.
func (s *shrinker) reserveWorth(pool *poolAllowance, load []int64) float64 {
	worth := 0.0
	for dim, amount := range load {
		var price, supply float64
		for _, c := range s.all {
			if has := c.Allocatable[s.state.Resources()[dim]]; amount > 0 && c.pool == pool && has > 0 {
				price += c.Price
				supply += float64(has)
			}
		}
		worth = max(worth, price*float64(amount)/max(supply, 1))
	}
	return worth
}
