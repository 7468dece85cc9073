package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

// These warnings are about the fleet as a whole, so only a plan that shows the destination has them.

// ofGuessedPrices counts, for each pool, the machines before or after the plan whose price is an estimate.
func (w *warnings) ofGuessedPrices() {
	machines := map[string]int{}
	kinds := map[string]map[string]bool{}
	for _, n := range w.draft.State.Nodes() {
		if n.Pool == "" || !n.Unpriced {
			continue
		}
		if machines[n.Pool] == 0 {
			kinds[n.Pool] = map[string]bool{}
		}
		machines[n.Pool]++
		kinds[n.Pool][string(n.CapacityType)+" "+cmp.Or(n.InstanceType, n.Group, "of no type")] = true
	}
	for pool, count := range machines {
		w.add(model.PriceEstimated, "nodepool/"+pool, "no price is known for %s, which the costs have at an estimate: %s",
			model.Counted(count, "machine"), model.Some(slices.Sorted(maps.Keys(kinds[pool]))))
	}
}

// ofLoneNodes names the services that have several replicas, and end with all of them on one node.
func (w *warnings) ofLoneNodes() {
	type spread struct {
		node     string
		replicas int
		apart    bool
	}
	services := map[string]spread{}
	for _, c := range w.draft.State.Classes() {
		workload := c.Shape.Workload()
		if workload == "" || c.Shape.Daemon || c.Shape.Finite() {
			continue
		}
		s := services[workload]
		for _, r := range c.Residents() {
			if r.Pod.IsWork() && !w.draft.Placeholder(r.Pod) {
				s.node = cmp.Or(s.node, r.Node.Name)
				s.apart = s.apart || s.node != r.Node.Name
				s.replicas++
			}
		}
		services[workload] = s
	}
	for workload, s := range services {
		if s.replicas > 1 && !s.apart {
			w.add(model.ServiceOnOneNode, workload, "all %d replicas are on %s; a rule that spreads them would be safer, and may cost more", s.replicas, s.node)
		}
	}
}

func (w *warnings) ofDueNodes() {
	for _, keep := range w.draft.Plan.Keep {
		due := w.draft.State.Node(keep.Node).Source.Due
		if due == "" || len(keep.Blockers) == 0 {
			continue
		}
		first := keep.Blockers[0]
		w.add(model.DueNodeStays, "node/"+keep.Node, "is %s, but stays, because %s %s", strings.ToLower(string(due)), first.Object, first.Detail)
	}
}

// ofConcentratedFleets names the spot markets that hold too much of a pool, though the plan buys nothing in them.
func (w *warnings) ofConcentratedFleets() {
	type fleet struct {
		nodes   int
		bill    float64
		markets map[model.Market]float64
	}
	fleets := map[string]*fleet{}
	for _, n := range w.draft.State.Nodes() {
		market, known := n.Market()
		if !known || n.Pool == "" || n.Removed {
			continue
		}
		if fleets[n.Pool] == nil {
			fleets[n.Pool] = &fleet{markets: map[model.Market]float64{}}
		}
		f := fleets[n.Pool]
		f.nodes++
		f.bill += n.Price
		f.markets[market] += n.Price
	}
	for _, told := range w.list {
		if told.Reason == model.SpotConcentrated {
			delete(fleets, strings.TrimPrefix(told.Object, "nodepool/"))
		}
	}
	for name, f := range fleets {
		pool := w.draft.Pool(name)
		if pool == nil || pool.MarketPercent <= 0 || f.nodes < model.SpreadSpotFrom {
			continue
		}
		for market, bill := range f.markets {
			// Purchases keep to the cap only roughly, and removals not at all. It takes most of the bill to be news.
			if bill > f.bill*float64(max(pool.MarketPercent, 50))/100+1e-9 {
				w.add(model.SpotConcentrated, "nodepool/"+name, "%s in %s holds %.0f%% of the spot bill, over the cap of %d%%, and the cloud can take it all back at once",
					market.InstanceType, market.Zone, 100*bill/f.bill, pool.MarketPercent)
			}
		}
	}
}
