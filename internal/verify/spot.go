package verify

import (
	"github.com/neap/neap/internal/model"
)

// checkMarkets checks the share of its pool's spot bill of each market in which the plan buys. Growth may
// go beyond the cap if the plan says so. A saving may not, unless the pool has too few markets to keep it.
func (c *check) checkMarkets() {
	for _, pool := range c.s.Pools {
		if pool.MarketPercent <= 0 || len(c.p.Launch) == 0 {
			continue
		}
		nodes, bill, spend := 0, 0.0, map[model.Market]float64{}
		for _, h := range c.hosts {
			if h.Pool != pool.Name || h.CapacityType != model.Spot {
				continue
			}
			nodes++
			bill += h.Price
			if market, known := h.Market(); known {
				spend[market] += h.Price
			}
		}
		for _, h := range c.launches() {
			market, known := h.Market()
			if !known || h.Pool != pool.Name || nodes < model.SpreadSpotFrom || !exceeds(spend[market], bill*float64(pool.MarketPercent)/100) {
				continue
			}
			if !c.warns(model.SpotConcentrated, "nodepool/"+pool.Name) || h.launch.Reason.SavesMoney() && c.marketsOnSale(pool)*pool.MarketPercent >= 100 {
				c.fail(Concentration, "with launch %s, %s in %s has %.1f%% of the spot bill of pool %s", h.name, h.InstanceType, h.Zone, 100*spend[market]/bill, pool.Name)
			}
		}
	}
}

func (c *check) marketsOnSale(pool *model.Pool) int {
	markets := map[model.Market]bool{}
	for _, o := range c.s.Offerings {
		if market, known := o.Market(); known && o.Pool == pool.Name && o.Avoid == nil {
			markets[market] = true
		}
	}
	return len(markets)
}
