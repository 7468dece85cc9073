package plan

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
)

// ledger keeps every limit as a budget on which launches draw. The snapshot's nodes count whatever
// becomes of them, as they are paid for until they are gone. Only a destination sees them go.
type ledger struct {
	left []float64
	// blockers say, by budget, what it means for it to run out.
	blockers []func() model.Blocker
	ceiling  []meter
	accounts map[string]*poolAccount
	stocks   map[model.Key]int
	// paid counts the snapshot's nodes by group.
	paid map[string]int
	// maxima has the budget of each group that is on offer.
	maxima map[string]int
	// sizes count the nodes that stay, launches included.
	sizes map[place]int
}

// place is a group, or else a zone of a pool.
type place struct{ pool, group, zone string }

func placeOf(m *model.Machine) place {
	if m.Group != "" {
		return place{group: m.Group}
	}
	return place{pool: m.Pool, zone: m.Zone}
}

// meter ties a budget to how much of it a machine takes.
type meter struct {
	budget int
	use    func(*model.Machine) float64
}

// poolAccount is a pool and the make-up of its nodes that stay, launches included.
type poolAccount struct {
	*model.Pool
	meters []meter
	// fixed is the budget of a pool of fixed size, which follows its nodes as they go as well as come.
	fixed       int
	nodes, spot int
	spotByType  map[string]int
	newGroups   map[string]int
	// spotBill is what the spot nodes cost, and markets what those of each market do.
	spotBill float64
	markets  map[model.Market]float64
	// marketsOnSale is nil until it is needed.
	marketsOnSale map[model.Market]bool
	// allSpot says that the pool offers nothing else.
	allSpot bool
}

func (l *ledger) newBudget(amount float64, blocker func() model.Blocker) int {
	l.left = append(l.left, amount)
	l.blockers = append(l.blockers, blocker)
	return len(l.left) - 1
}

func (l *ledger) openBooks(s *model.Snapshot, state *fit.State) {
	l.accounts = map[string]*poolAccount{}
	l.stocks = map[model.Key]int{}
	l.paid = map[string]int{}
	l.sizes = map[place]int{}
	l.maxima = map[string]int{}
	l.ceiling = l.meters(s.Settings.Ceiling, "cluster", "the cluster has a ceiling of ", "raise the cluster's ceiling")
	for _, pool := range s.Pools {
		a := &poolAccount{
			Pool: pool, fixed: -1, allSpot: true,
			spotByType: map[string]int{}, newGroups: map[string]int{}, markets: map[model.Market]float64{},
		}
		object := "nodepool/" + pool.Name
		a.meters = l.meters(pool.Limits, object, "pool "+pool.Name+" has a limit of ", "raise the pool's limits")
		if pool.Fixed {
			detail := fmt.Sprintf("pool %s is fixed at %s", pool.Name, model.Counted(pool.MinNodes, "node"))
			a.fixed = l.newBudget(float64(pool.MinNodes), limitReached(object, detail, "raise the pool's replicas"))
		}
		l.accounts[pool.Name] = a
	}
	for _, node := range s.Nodes {
		for m := range l.metersOf(node.Pool) {
			l.left[m.budget] -= m.use(&node.Machine)
		}
		if node.Group != "" {
			l.paid[node.Group]++
		}
	}
	for _, pledge := range s.Pledges {
		// A pledge makes machines larger, and adds none.
		for m := range l.metersOf(pledge.Pool) {
			l.left[m.budget] -= m.use(&model.Machine{Price: pledge.Price, Allocatable: pledge.Resources}) - m.use(&model.Machine{})
		}
	}
	state.Watch(l.census)
}

// refund gives back what a node of the snapshot took of each limit.
func (l *ledger) refund(node *model.Machine) {
	for m := range l.metersOf(node.Pool) {
		l.left[m.budget] += m.use(node)
	}
	if budget, ok := l.maxima[node.Group]; ok {
		l.left[budget]++
	}
}

// metersOf yields the meters on which a machine of the pool draws.
func (l *ledger) metersOf(pool string) iter.Seq[meter] {
	if a := l.accounts[pool]; a != nil && len(a.meters) > 0 {
		return slices.Values(slices.Concat(a.meters, l.ceiling))
	}
	return slices.Values(l.ceiling)
}

func limitReached(object, detail, remedy string) func() model.Blocker {
	return func() model.Blocker {
		return model.Blocker{Reason: model.LimitReached, Object: object, Detail: detail, Remedy: remedy}
	}
}

func (l *ledger) meters(limits model.Limits, object, lead, remedy string) []meter {
	var meters []meter
	add := func(amount float64, spelt string, use func(*model.Machine) float64) {
		meters = append(meters, meter{l.newBudget(amount, limitReached(object, lead+spelt, remedy)), use})
	}
	if limits.Nodes != nil {
		add(float64(*limits.Nodes), model.Counted(*limits.Nodes, "node"), func(*model.Machine) float64 { return 1 })
	}
	if limits.HourlyCost != nil {
		add(*limits.HourlyCost, fmt.Sprintf("%v an hour", *limits.HourlyCost), func(m *model.Machine) float64 { return m.Price })
	}
	for _, name := range slices.Sorted(maps.Keys(limits.Resources)) {
		amount := limits.Resources[name]
		add(float64(amount), name.Format(amount), func(m *model.Machine) float64 { return float64(m.Allocatable[name]) })
	}
	return meters
}

// census follows the nodes of the state as they come and go.
func (l *ledger) census(n *fit.Node, delta int) {
	a := l.accounts[n.Pool]
	if a == nil {
		return
	}
	l.sizes[placeOf(n.Machine)] += delta
	a.nodes += delta
	if a.fixed >= 0 {
		l.left[a.fixed] -= float64(delta)
	}
	if n.CapacityType == model.Spot {
		a.spot += delta
		a.spotByType[n.InstanceType] += delta
		a.spotBill += n.Price * float64(delta)
	}
	if market, known := n.Market(); known {
		a.markets[market] += n.Price * float64(delta)
	}
}

// charge works out what an offer draws on.
func (l *ledger) charge(o *offer) {
	for _, meters := range [][]meter{o.account.meters, l.ceiling} {
		for _, m := range meters {
			if use := m.use(&o.Machine); use > 0 {
				o.draws = append(o.draws, pack.Draw{Budget: m.budget, Amount: use})
			}
		}
	}
	if o.account.fixed >= 0 {
		o.draws = append(o.draws, pack.Draw{Budget: o.account.fixed, Amount: 1})
	}
	if g := o.group; g != nil {
		budget := l.newBudget(float64(g.Max-l.paid[g.Name]), func() model.Blocker {
			detail := fmt.Sprintf("group %s has a maximum of %s", g.Name, model.Counted(g.Max, "node"))
			return limitReached("group/"+g.Name, detail, "raise the group's maximum")()
		})
		l.maxima[g.Name] = budget
		o.draws = append(o.draws, pack.Draw{Budget: budget, Amount: 1})
		o.scarce = true
	}
	if o.Available != nil {
		budget, ok := l.stocks[o.Key()]
		if !ok {
			budget = l.newBudget(float64(*o.Available), func() model.Blocker {
				return model.Blocker{
					Reason: model.OfferingUnavailable, Object: "nodepool/" + o.Pool,
					Detail: fmt.Sprintf("no more %s %s can be had in %s", o.CapacityType, o.InstanceType, o.Zone),
					Remedy: "allow more instance types, zones or capacity types",
				}
			})
			l.stocks[o.Key()] = budget
		}
		// Pools read their catalogs at different times, and the lower figure is the safe one.
		l.left[budget] = min(l.left[budget], float64(*o.Available))
		o.draws = append(o.draws, pack.Draw{Budget: budget, Amount: 1})
		o.scarce = true
	}
}

// overdrawn returns a budget that has too little left for the offer, or -1.
func (l *ledger) overdrawn(o *offer) int { return exceeds(o, nil, l.left) }

// exceeds returns a budget of which the offer takes more than is spare, or -1. instead, if not nil, is a launch's offer that it would replace.
func exceeds(o, instead *offer, spare []float64) int {
	for _, d := range o.draws {
		left := spare[d.Budget]
		if instead != nil {
			for _, refund := range instead.draws {
				if refund.Budget == d.Budget {
					left += refund.Amount
				}
			}
		}
		if d.Amount > left+1e-9 {
			return d.Budget
		}
	}
	return -1
}

// needsNewGroup reports whether buying the offer would create a group.
func (o *offer) needsNewGroup() bool {
	return o.group != nil && o.group.State == model.GroupTheoretical && o.account.newGroups[o.Group] == 0
}

// allOrNone reports whether the offer is that of a ZeroOrMax group.
func (o *offer) allOrNone() bool { return o.group != nil && o.group.Options.ZeroOrMax }

// withinLimits reports whether the budgets and the cap on new groups allow the offer.
func (l *ledger) withinLimits(o *offer) bool {
	return l.overdrawn(o) < 0 && (!o.needsNewGroup() || len(o.account.newGroups) < o.account.MaxNewGroups)
}

// belowOnDemandFloor reports whether the offer is spot, and its pool must first have more nodes that are not.
func (o *offer) belowOnDemandFloor() bool {
	return o.CapacityType == model.Spot && o.account.nodes-o.account.spot < o.account.OnDemandFloor
}

// crowdsSpot reports whether the offer would give its instance type more than an even part of the pool's spot nodes.
func (o *offer) crowdsSpot() bool {
	a := o.account
	return a.SpotTypes > 1 && o.CapacityType == model.Spot && a.spotByType[o.InstanceType] > a.spot/a.SpotTypes
}

func (l *ledger) book(o *offer, n int) {
	for _, d := range o.draws {
		if d.Budget != o.account.fixed {
			l.left[d.Budget] -= d.Amount * float64(n)
		}
	}
	if o.group != nil && o.group.State == model.GroupTheoretical {
		o.account.newGroups[o.Group] += n
		if o.account.newGroups[o.Group] == 0 {
			delete(o.account.newGroups, o.Group)
		}
	}
}

// mayBuy reports whether one more of the offer may be launched now.
func (sh *shop) mayBuy(o *offer) bool {
	return sh.withinLimits(o) && !o.belowOnDemandFloor() && !sh.state.Upsets(&o.Machine)
}

// open buys a machine. It is named when the plan is finished.
func (p *planner) open(o *offer) *launch {
	sh := p.shop()
	l := &launch{node: p.state.AddNode("", &o.Machine), offer: o}
	p.launches = append(p.launches, l)
	sh.book(o, 1)
	p.state.OnRevert(func() {
		p.launches = p.launches[:len(p.launches)-1]
		sh.book(o, -1)
	})
	return l
}

// cancel takes a launch back.
func (p *planner) cancel(l *launch) {
	p.state.RemoveNode(l.node)
	p.onSale.book(l.offer, -1)
	p.state.OnRevert(func() { p.onSale.book(l.offer, 1) })
}
