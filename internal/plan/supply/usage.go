package supply

import (
	"cmp"

	"github.com/neap/neap/internal/model"
)

// PoolUsage is a pool and the make-up of its nodes that stay, launches included. It follows the state, through reverts too.
type PoolUsage struct {
	*model.Pool
	// AllSpot says that the pool offers nothing else.
	AllSpot bool

	meters []meter
	// fixed is the budget of a pool of fixed size, which follows its nodes as they go as well as come. It is -1 for other pools.
	fixed       int
	nodes, spot int
	spotByType  map[string]int
	// newGroups counts the launches in each group that has yet to be created. None is listed with zero.
	newGroups map[string]int
	// spotBill is what the spot nodes cost, and markets what those of each market do.
	spotBill float64
	markets  map[model.Market]float64
	// marketsOnSale is nil until it is needed.
	marketsOnSale map[model.Market]bool
}

func newPoolUsage(pool *model.Pool) *PoolUsage {
	return &PoolUsage{
		Pool: pool, fixed: -1, AllSpot: true,
		spotByType: map[string]int{}, newGroups: map[string]int{}, markets: map[model.Market]float64{},
	}
}

func (u *PoolUsage) count(m *model.Machine, delta int) {
	u.nodes += delta
	if m.CapacityType == model.Spot {
		u.spot += delta
		u.spotByType[m.InstanceType] += delta
		u.spotBill += m.Price * float64(delta)
	}
	if market, known := m.Market(); known {
		u.markets[market] += m.Price * float64(delta)
	}
}

// Nodes counts them all.
func (u *PoolUsage) Nodes() int { return u.nodes }

// OnDemandNodes counts the nodes that are not spot.
func (u *PoolUsage) OnDemandNodes() int { return u.nodes - u.spot }

// NewGroupsLeft is how many more groups the pool may create.
func (u *PoolUsage) NewGroupsLeft() int { return u.MaxNewGroups - len(u.newGroups) }

// SpotBill is what the spot nodes cost by the hour.
func (u *PoolUsage) SpotBill() float64 { return u.spotBill }

// MarketCap is the most that one market should cost the pool, as its spot bill stands. It has none below ten spot nodes.
func (u *PoolUsage) MarketCap() (most float64, capped bool) {
	return u.spotBill * float64(u.MarketPercent) / 100, u.MarketPercent > 0 && u.spot >= model.SpreadSpotFrom
}

// BelowOnDemandFloor reports whether the offer is spot, and its pool must first have more nodes that are not.
func (o *Offer) BelowOnDemandFloor() bool {
	return o.CapacityType == model.Spot && o.Usage.OnDemandNodes() < o.Usage.OnDemandFloor
}

// CrowdsType reports whether the offer would give its instance type more than an even part of the pool's spot nodes.
func (o *Offer) CrowdsType() bool {
	u := o.Usage
	return u.SpotTypes > 1 && o.CapacityType == model.Spot && u.spotByType[o.InstanceType] > u.spot/u.SpotTypes
}

// MarketBill is what the pool's nodes in the offer's spot market cost by the hour.
func (o *Offer) MarketBill() float64 {
	market, _ := o.Market()
	return o.Usage.markets[market]
}

// MarketName spells the offer's spot market for people.
func (o *Offer) MarketName() string { return o.InstanceType + " in " + cmp.Or(o.Zone, "any zone") }

// Concentrated reports whether the offer's market holds too much of its pool's spot bill.
func (o *Offer) Concentrated() bool {
	market, known := o.Market()
	most, capped := o.Usage.MarketCap()
	return known && capped && o.Usage.markets[market] > most+1e-9
}

// OverfillsMarket reports whether one more of the offer would leave its market with too much of the pool's spot bill.
func (o *Offer) OverfillsMarket() bool {
	u := o.Usage
	market, known := o.Market()
	capped := u.MarketPercent > 0 && u.spot+1 >= model.SpreadSpotFrom
	return known && capped && u.markets[market]+o.Price > (u.spotBill+o.Price)*float64(u.MarketPercent)/100+1e-9
}

// CanSpreadSpot reports whether a pool can buy in enough spot markets now to stay under its cap.
func (c *Catalog) CanSpreadSpot(u *PoolUsage) bool {
	if u.marketsOnSale == nil {
		u.marketsOnSale = map[model.Market]bool{}
		for _, o := range c.Offers {
			if market, known := o.Market(); known && o.Usage == u && o.Avoid == nil {
				u.marketsOnSale[market] = true
			}
		}
	}
	return len(u.marketsOnSale)*u.MarketPercent >= 100
}
