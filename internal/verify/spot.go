package verify

import (
	"reflect"
	"slices"

	"github.com/neap/neap/internal/model"
)

// marketCheck holds launches to their pool's cap on the share of one spot market.
type marketCheck struct {
	*endState
	*report
	loads *loads
}

// checkMarkets checks the share of its pool's spot bill of each market in which the plan buys. Growth may
// go beyond the cap if the plan says so, and no other market plainly has room. A saving may not,
// unless the pool has too few markets to keep it.
func checkMarkets(end *endState, loads *loads, faults *report) {
	c := &marketCheck{end, faults, loads}
	for _, pool := range c.s.Pools {
		if pool.MarketPercent <= 0 || len(c.p.Launch) == 0 {
			continue
		}
		nodes := 0
		bill := 0.0
		spend := map[model.Market]float64{}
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
		most := bill * float64(pool.MarketPercent) / 100
		searched := map[*model.Offering]bool{}
		for _, h := range c.launches() {
			market, known := h.Market()
			if !known || h.Pool != pool.Name || nodes < model.SpreadSpotFrom || !exceeds(spend[market], most) {
				continue
			}
			if !c.warns(model.SpotConcentrated, "nodepool/"+pool.Name) || h.launch.Reason.SavesMoney() && c.marketsOnSale(pool)*pool.MarketPercent >= 100 {
				c.fail(Concentration, c.blameHost(h), "with launch %s, %s in %s has %.1f%% of the spot bill of pool %s", h.name, h.InstanceType, h.Zone, 100*spend[market]/bill, pool.Name)
				continue
			}
			if searched[h.offering] {
				continue
			}
			searched[h.offering] = true
			hasRoom := func(o *model.Offering) bool {
				other, _ := o.Market()
				// The trade must keep the cap whether or not it lowers the bill.
				return exceeds(min(bill, bill-h.Price+o.Price)*float64(pool.MarketPercent)/100, spend[other]+o.Price)
			}
			if twin := c.twinOf(h.offering, hasRoom); twin != nil {
				c.fail(Concentration, c.blameHost(h), "with launch %s, %s in %s has %.1f%% of the spot bill of pool %s, though %s would do and has room",
					h.name, h.InstanceType, h.Zone, 100*spend[market]/bill, pool.Name, twin.InstanceType)
			}
		}
	}
}

func (c *marketCheck) marketsOnSale(pool *model.Pool) int {
	markets := map[model.Market]bool{}
	for _, o := range c.s.Offerings {
		if market, known := o.Market(); known && o.Pool == pool.Name && o.Avoid == nil {
			markets[market] = true
		}
	}
	return len(markets)
}

// twinOf returns a spot offering that passes the test and could beyond doubt be bought in the place of
// another, or nil. It is of another type in the same zone, as large, and alike to every rule.
func (c *marketCheck) twinOf(of *model.Offering, test func(*model.Offering) bool) *model.Offering {
	if !plainSpot(of) || !c.choosesFreely(c.pools[of.Pool]) {
		return nil
	}
	keys, limits := c.readByPods()
	for _, o := range c.s.Offerings {
		plentiful := o.Avoid == nil && o.Available == nil
		if o.Pool != of.Pool || o.Zone != of.Zone || o.InstanceType == of.InstanceType || !plentiful || !plainSpot(o) || !test(o) {
			continue
		}
		alike := slices.Equal(o.Taints, of.Taints) && reflect.DeepEqual(o.Devices, of.Devices)
		for key := range keys {
			value, has := o.Labels[key]
			other, otherHas := of.Labels[key]
			alike = alike && value == other && has == otherHas
		}
		for limit := range limits {
			alike = alike && (limit <= o.Allocatable[model.Memory]) == (limit <= of.Allocatable[model.Memory])
		}
		for _, sizes := range []model.Resources{o.Allocatable, of.Allocatable} {
			for name := range sizes {
				alike = alike && o.Allocatable.Supply(name) >= of.Allocatable.Supply(name)
			}
		}
		// A daemon that starts only on the larger machine may leave it with less room.
		if alike && slices.Equal(c.loads.daemonsOn(&o.Machine), c.loads.daemonsOn(&of.Machine)) {
			return o
		}
	}
	return nil
}

func plainSpot(o *model.Offering) bool {
	_, known := o.Market()
	return known && o.Group == "" && o.Resort == model.Ordinary && !o.Burstable
}

// choosesFreely reports whether nothing but its pods bears on which spot types the plan buys for a pool.
// A move changes the bill after growth has been spread, and so does a group that is filled.
func (c *marketCheck) choosesFreely(pool *model.Pool) bool {
	return pool.SpotTypes <= 1 && !capsSize(pool.Limits) && !capsSize(c.s.Settings.Ceiling) &&
		!slices.ContainsFunc(c.p.Remove, func(r model.Removal) bool { return r.Move > 0 }) &&
		!slices.ContainsFunc(c.p.Launch, func(l model.Launch) bool { return l.Pool == pool.Name && l.Group != "" })
}

// readByPods returns the label keys and the memory limits by which any pod or daemon could tell machines apart.
func (c *marketCheck) readByPods() (keys map[string]bool, limits map[int64]bool) {
	shapes := map[*model.Shape]bool{}
	meet := func(pods []*model.Pod) {
		for _, pod := range pods {
			shapes[pod.Shape] = true
		}
	}
	meet(c.s.Pending)
	for _, node := range c.s.Nodes {
		meet(node.Pods)
	}
	for _, request := range c.s.Requests {
		meet(request.Pods)
	}
	for _, daemon := range c.s.Daemons {
		shapes[daemon] = true
	}
	keys = map[string]bool{model.LabelArch: true}
	limits = map[int64]bool{}
	read := func(selector model.Selector) {
		for _, r := range selector {
			keys[r.Key] = true
			keys[r.OtherKey] = true
		}
	}
	for shape := range shapes {
		limits[shape.MemoryLimit] = true
		for _, rule := range shape.NodeRules {
			read(slices.Concat(rule.Terms...))
		}
		for _, preference := range shape.Preferences {
			read(preference.Selector)
		}
		for _, rule := range slices.Concat(shape.Affinity, shape.AntiAffinity) {
			keys[rule.TopologyKey] = true
		}
		for _, rule := range shape.Spreads {
			keys[rule.TopologyKey] = true
		}
		for _, rule := range shape.DomainCaps {
			keys[rule.TopologyKey] = true
		}
	}
	return keys, limits
}
