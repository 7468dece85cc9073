package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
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

func (w *warnings) ofOtherNodes() {
	var others []string
	for _, n := range w.draft.Snap.Nodes {
		if n.Pool == "" && !n.ControlPlane {
			others = append(others, n.Name+" ("+cmp.Or(n.InstanceType, "no instance type")+")")
		}
	}
	if len(others) > 0 {
		w.add(model.NodeNotCounted, "cluster",
			"these nodes are in no pool, or the catalog has no price for their type, so they stay, may take work, and are in neither cost: %s", model.Some(others))
	}
}

// ofMissingLabels names the labels by which running pods choose their nodes, and that no machine on offer has. Such work
// keeps the nodes that it has, and such a daemon takes no room on new ones.
func (w *warnings) ofMissingLabels() {
	onOffer := map[string]bool{}
	missing := func(r model.Requirement) bool {
		if _, known := onOffer[r.Key]; !known {
			onOffer[r.Key] = fit.PerNode(r.Key) || slices.ContainsFunc(w.draft.Snap.Offerings, func(o *model.Offering) bool {
				_, has := o.Labels[r.Key]
				return has || slices.Contains(o.Uncertain, r.Key)
			})
		}
		return !onOffer[r.Key] && !r.Matches(nil)
	}
	lacks := func(term model.Selector) bool { return slices.ContainsFunc(term, missing) }
	workloads := map[string]map[string]bool{}
	seen := map[*model.Shape]bool{}
	for _, node := range w.draft.Snap.Nodes {
		replaced := len(w.draft.Plan.Launch) > 0 && w.draft.State.Node(node.Name).Removed
		for _, pod := range node.Pods {
			if node.Pool == "" || seen[pod.Shape] || pod.Shape.Daemon && !replaced {
				continue
			}
			seen[pod.Shape] = true
			for _, rule := range pod.Shape.NodeRules {
				if rule.Volume || len(rule.Terms) == 0 || slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return !lacks(term) }) {
					continue
				}
				key := rule.Terms[0][slices.IndexFunc(rule.Terms[0], missing)].Key
				if workloads[key] == nil {
					workloads[key] = map[string]bool{}
				}
				workloads[key][pod.Subject()] = true
			}
		}
	}
	for key, names := range workloads {
		w.add(model.LabelNotOnOffer, "cluster", "no machine on offer has the label %s, so none is bought for, or leaves room for, %s; give a NodePool that has it",
			key, model.Some(slices.Sorted(maps.Keys(names))))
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
