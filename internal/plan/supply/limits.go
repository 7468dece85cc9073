package supply

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
)

// Limits keeps every limit as a budget on which launches draw. The snapshot's nodes count whatever
// becomes of them, as they are paid for until they are gone. Only a destination sees them go, by Refund.
type Limits struct {
	// left and blockers are by budget: what is left of it, and what it means for it to run out.
	left     []float64
	blockers []func() model.Blocker

	ceiling []meter
	pools   map[string]*PoolUsage
	// stocks has the budget of each offering that has a stock, and maxima that of each group that is on offer.
	stocks map[model.Key]int
	maxima map[string]int
	// paid counts the snapshot's nodes by group.
	paid map[string]int
	// sizes count the nodes that stay, launches included.
	sizes map[site]int
}

// site is a group, or else a zone of a pool.
type site struct{ pool, group, zone string }

func siteOf(m *model.Machine) site {
	if m.Group != "" {
		return site{group: m.Group}
	}
	return site{pool: m.Pool, zone: m.Zone}
}

// meter ties a budget to how much of it a machine takes.
type meter struct {
	budget int
	use    func(*model.Machine) float64
}

func newLimits(s *model.Snapshot, state *fit.State) *Limits {
	l := &Limits{
		pools: map[string]*PoolUsage{}, stocks: map[model.Key]int{}, maxima: map[string]int{}, paid: map[string]int{}, sizes: map[site]int{},
	}
	l.ceiling = l.meters(s.Settings.Ceiling, "cluster", "the cluster has a ceiling of ", "raise the cluster's ceiling")
	for _, pool := range s.Pools {
		u := newPoolUsage(pool)
		object := "nodepool/" + pool.Name
		u.meters = l.meters(pool.Limits, object, "pool "+pool.Name+" has a limit of ", "raise the pool's limits")
		if pool.Fixed {
			detail := fmt.Sprintf("pool %s is fixed at %s", pool.Name, model.Counted(pool.MinNodes, "node"))
			u.fixed = l.newBudget(float64(pool.MinNodes), limitReached(object, detail, "raise the pool's replicas"))
		}
		l.pools[pool.Name] = u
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
	state.Watch(l.follow)
	return l
}

func (l *Limits) newBudget(amount float64, blocker func() model.Blocker) int {
	l.left = append(l.left, amount)
	l.blockers = append(l.blockers, blocker)
	return len(l.left) - 1
}

func limitReached(object, detail, remedy string) func() model.Blocker {
	return func() model.Blocker {
		return model.Blocker{Reason: model.LimitReached, Object: object, Detail: detail, Remedy: remedy}
	}
}

func (l *Limits) meters(limits model.Limits, object, lead, remedy string) []meter {
	var meters []meter
	add := func(amount float64, spelt string, use func(*model.Machine) float64) {
		meters = append(meters, meter{l.newBudget(amount, limitReached(object, lead+spelt, remedy)), use})
	}
	if limits.Nodes != nil {
		add(float64(*limits.Nodes), model.Counted(*limits.Nodes, "node"), func(*model.Machine) float64 { return 1 })
	}
	if limits.HourlyCost != nil {
		add(*limits.HourlyCost, fmt.Sprintf("%.9g an hour", *limits.HourlyCost), func(m *model.Machine) float64 { return m.Price })
	}
	for _, name := range slices.Sorted(maps.Keys(limits.Resources)) {
		amount := limits.Resources[name]
		add(float64(amount), name.Format(amount), func(m *model.Machine) float64 { return float64(m.Allocatable[name]) })
	}
	return meters
}

// metersOf yields the meters on which a machine of the pool draws.
func (l *Limits) metersOf(pool string) iter.Seq[meter] {
	if a := l.pools[pool]; a != nil && len(a.meters) > 0 {
		return slices.Values(slices.Concat(a.meters, l.ceiling))
	}
	return slices.Values(l.ceiling)
}

// follow counts the nodes of the state as they come (1) and go (-1).
func (l *Limits) follow(n *fit.Node, delta int) {
	u := l.pools[n.Pool]
	if u == nil {
		return
	}
	l.sizes[siteOf(n.Machine)] += delta
	if u.fixed >= 0 {
		l.left[u.fixed] -= float64(delta)
	}
	u.count(n.Machine, delta)
}

// charge works out what an offer draws on.
func (l *Limits) charge(o *Offer) {
	for _, meters := range [][]meter{o.Usage.meters, l.ceiling} {
		for _, m := range meters {
			if use := m.use(&o.Machine); use > 0 {
				o.Draws = append(o.Draws, pack.Draw{Budget: m.budget, Amount: use})
			}
		}
	}
	if o.Usage.fixed >= 0 {
		o.Draws = append(o.Draws, pack.Draw{Budget: o.Usage.fixed, Amount: 1})
	}
	if g := o.NodeGroup; g != nil {
		budget := l.newBudget(float64(g.Max-l.paid[g.Name]), func() model.Blocker {
			detail := fmt.Sprintf("group %s has a maximum of %s", g.Name, model.Counted(g.Max, "node"))
			return limitReached("group/"+g.Name, detail, "raise the group's maximum")()
		})
		l.maxima[g.Name] = budget
		o.Draws = append(o.Draws, pack.Draw{Budget: budget, Amount: 1})
		o.Scarce = true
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
		o.Draws = append(o.Draws, pack.Draw{Budget: budget, Amount: 1})
		o.Scarce = true
	}
}

// Book draws on the budgets for so many machines of an offer. A negative number gives them back.
func (l *Limits) Book(o *Offer, n int) {
	for _, d := range o.Draws {
		// That budget follows the state's nodes.
		if d.Budget != o.Usage.fixed {
			l.left[d.Budget] -= d.Amount * float64(n)
		}
	}
	if o.NodeGroup != nil && o.NodeGroup.State == model.GroupTheoretical {
		o.Usage.newGroups[o.Group] += n
		if o.Usage.newGroups[o.Group] == 0 {
			delete(o.Usage.newGroups, o.Group)
		}
	}
}

// Refund gives back what a node of the snapshot took of each limit.
func (l *Limits) Refund(node *model.Machine) {
	for m := range l.metersOf(node.Pool) {
		l.left[m.budget] += m.use(node)
	}
	if budget, ok := l.maxima[node.Group]; ok {
		l.left[budget]++
	}
}

// Afford reports whether every budget has enough left for one more of the offer.
func (l *Limits) Afford(o *Offer) bool { return exceeds(o, nil, l.left) < 0 }

// Allow reports whether the budgets and the cap on new groups allow one more of the offer.
func (l *Limits) Allow(o *Offer) bool {
	return l.Afford(o) && (!o.NeedsNewGroup() || o.Usage.NewGroupsLeft() > 0)
}

// Blocker describes the first budget that cannot afford an offer. There must be one.
func (l *Limits) Blocker(o *Offer) model.Blocker { return l.blockers[exceeds(o, nil, l.left)]() }

// Budgets returns a copy of what is left of each budget.
func (l *Limits) Budgets() []float64 { return slices.Clone(l.left) }

// Peers counts the nodes that stay in the offer's group or, if it has none, in its zone of its pool.
func (l *Limits) Peers(o *Offer) int { return l.sizes[siteOf(&o.Machine)] }

// exceeds returns a budget of which the offer takes more than is spare, or -1. instead, if not nil, is a launch's offer that it would replace.
func exceeds(o, instead *Offer, spare []float64) int {
	for _, d := range o.Draws {
		left := spare[d.Budget]
		if instead != nil {
			for _, refund := range instead.Draws {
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

// Slack is, by budget, how much more than it was planned to each launch of a plan may draw.
type Slack []float64

// Slack returns that of the launches of some offers. The cloud chooses for all of them at once, so they share what is
// left of each limit evenly. A stock or a group's maximum is not shared: asking beyond it is refused, and breaks nothing.
func (l *Limits) Slack(launched []*Offer) Slack {
	sharers := make([]float64, len(l.left))
	for _, o := range launched {
		for m := range l.metersOf(o.Pool) {
			sharers[m.budget]++
		}
	}
	slack := l.Budgets()
	for budget, n := range sharers {
		slack[budget] /= max(n, 1)
	}
	return slack
}

// Allows reports whether a launch may take an offer instead of the one that was planned.
func (s Slack) Allows(o, instead *Offer) bool { return exceeds(o, instead, s) < 0 }
