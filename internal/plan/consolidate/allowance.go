package consolidate

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// allowance knows what the operator lets go: halts, budgets and floors.
type allowance struct {
	snap    *model.Snapshot
	pools   map[string]*poolAllowance
	groups  map[string]*groupSize
	unready int
	// nodes and resources are totals over the machines that stay.
	nodes     int
	resources model.Resources
}

type poolAllowance struct {
	*model.Pool
	// all counts the nodes of which budgets are a share: not those still to come, which may be cancelled.
	// staying and steady count the machines that stay, and those of them that are not spot.
	all, staying, steady int
	// spotTypes counts the spot machines that stay, by instance type.
	spotTypes map[string]int
	budgets   []budgetUse
}

type groupSize struct {
	*model.Group
	// coming counts the machines that may never join. They hold up no minimum, and yet keep the group from going whole.
	staying, coming int
	// closing counts those of staying that a move is to remove.
	closing int
}

type budgetUse struct {
	*model.Budget
	underWay, lastHour int
	// oldest is the first removal of the last hour.
	oldest time.Time
}

func (b *budgetUse) covers(reason model.Reason) bool {
	return slices.Contains(b.Reasons, reason.Listed()) || len(b.Reasons) == 0 && reason != "" && !reason.Forced()
}

// newAllowance starts with no machine staying and no removal under way.
func newAllowance(s *model.Snapshot) *allowance {
	a := &allowance{snap: s, pools: map[string]*poolAllowance{}, groups: map[string]*groupSize{}, resources: model.Resources{}}
	for _, pool := range s.Pools {
		p := &poolAllowance{Pool: pool, spotTypes: map[string]int{}}
		for i := range pool.Disruption.Budgets {
			if !s.Destination {
				p.budgets = append(p.budgets, budgetUse{Budget: &pool.Disruption.Budgets[i], oldest: s.Now})
			}
		}
		a.pools[pool.Name] = p
	}
	for _, group := range s.Groups {
		a.groups[group.Name] = &groupSize{Group: group}
	}
	for _, node := range s.Nodes {
		if p := a.pools[node.Pool]; p != nil && node.State != model.Upcoming {
			p.all++
		}
		if node.State == model.Unready {
			a.unready++
		}
	}
	for _, past := range s.History.Removals {
		if p := a.pools[past.Pool]; p != nil && s.Now.Sub(past.At) < time.Hour {
			p.noteRemoval(past)
		}
	}
	return a
}

func (p *poolAllowance) noteRemoval(past model.PastRemoval) {
	for i := range p.budgets {
		if b := &p.budgets[i]; b.covers(past.Reason) {
			b.lastHour++
			if past.At.Before(b.oldest) {
				b.oldest = past.At
			}
		}
	}
}

// rules returns how a pool's nodes are removed. A pool that is not in the snapshot has opted into nothing.
func (a *allowance) rules(pool string) *model.Disruption {
	if p := a.pools[pool]; p != nil {
		return &p.Disruption
	}
	return &model.Disruption{}
}

// count books a machine as one that stays (1), or takes that back (-1).
func (a *allowance) count(m *model.Machine, sign int) {
	a.nodes += sign
	for name := range a.snap.Settings.Floor {
		a.resources[name] += int64(sign) * m.Allocatable[name]
	}
	if p := a.pools[m.Pool]; p != nil {
		p.staying += sign
		if m.CapacityType != model.Spot {
			p.steady += sign
		} else {
			p.spotTypes[m.InstanceType] += sign
			if p.spotTypes[m.InstanceType] == 0 {
				delete(p.spotTypes, m.InstanceType)
			}
		}
	}
	if g := a.groups[m.Group]; g != nil {
		g.staying += sign
	}
}

// spend books removals against a pool's budgets: so many more under way, and so many more begun.
func (a *allowance) spend(pool string, reason model.Reason, underWay, begun int) {
	if p := a.pools[pool]; p != nil {
		for i := range p.budgets {
			if b := &p.budgets[i]; b.covers(reason) {
				b.underWay += underWay
				b.lastHour += begun
			}
		}
	}
}

// halts lists what stops every removal of a kind in a pool.
func (a *allowance) halts(pool *model.Pool, reason model.Reason) []model.Blocker {
	var all []model.Blocker
	for _, halt := range a.snap.History.Halts {
		if (halt.Pool == "" || halt.Pool == pool.Name) && (halt.For == reason.Listed() || halt.For == "" && reason != model.Interrupted) {
			all = append(all, halt.Cause)
		}
	}
	if reason.Forced() {
		return all
	}
	set := &a.snap.Settings
	if set.Paused {
		all = append(all, model.Blocker{Reason: model.Paused, Object: "cluster", Detail: "all removals are paused", Remedy: "lift the pause"})
	}
	if pool.Disruption.Paused {
		all = append(all, model.Blocker{
			Reason: model.Paused, Object: "nodepool/" + pool.Name, Detail: "removals are paused", Remedy: "set disruption.paused to false",
		})
	}
	if a.unready > set.MaxUnreadyNodes && a.unready*100 > set.MaxUnreadyPercent*len(a.snap.Nodes) {
		all = append(all, model.Blocker{
			Reason: model.ClusterUnhealthy, Object: "cluster",
			Detail: fmt.Sprintf("%d of %d nodes are unready, which is more than %d%%", a.unready, len(a.snap.Nodes), set.MaxUnreadyPercent),
			Remedy: "find out why the nodes are unready",
		})
	}
	return all
}

func usedUp(share *model.Share, used, nodes int) bool { return share != nil && used >= share.Of(nodes) }

// spentBudget returns the first of the pool's budgets that has no room for one more removal or, with
// untouched, that is in use at all.
func (p *poolAllowance) spentBudget(reason model.Reason, untouched bool) *budgetUse {
	for i := range p.budgets {
		b := &p.budgets[i]
		touched := b.AtOnce != nil && b.underWay > 0 || b.PerHour != nil && b.lastHour > 0
		if b.covers(reason) && (usedUp(b.AtOnce, b.underWay, p.all) || usedUp(b.PerHour, b.lastHour, p.all) || untouched && touched) {
			return b
		}
	}
	return nil
}

// frozen reports whether a budget in force lets no node go for a reason, however few are going.
func (p *poolAllowance) frozen(reason model.Reason) bool {
	return slices.ContainsFunc(p.budgets, func(b budgetUse) bool {
		return b.covers(reason) && (usedUp(b.AtOnce, 0, p.all) || usedUp(b.PerHour, 0, p.all))
	})
}

// idleBudget returns how many nodes may go at once for a reason. It is 0 if there is no such limit,
// if any node is going, or if a limit by the hour could hold up those that follow.
func (p *poolAllowance) idleBudget(reason model.Reason) int {
	var limits []int
	for _, b := range p.budgets {
		switch {
		case !b.covers(reason):
		case b.PerHour != nil || b.underWay > 0:
			return 0
		case b.AtOnce != nil:
			limits = append(limits, b.AtOnce.Of(p.all))
		}
	}
	if len(limits) == 0 {
		return 0
	}
	return slices.Min(limits)
}

// exhausted explains a spent budget, if there is one, with the time when it has room again if that is known.
func (p *poolAllowance) exhausted(reason model.Reason) (blocker *model.Blocker, until time.Time) {
	b := p.spentBudget(reason, false)
	if b == nil {
		return nil, until
	}
	blocker = &model.Blocker{Reason: model.BudgetExhausted, Object: "nodepool/" + p.Name, Remedy: "wait, or raise disruption.budgets"}
	if usedUp(b.PerHour, b.lastHour, p.all) {
		blocker.Detail = fmt.Sprintf("lets %s go in an hour, and has begun with %d", model.Counted(b.PerHour.Of(p.all), "node"), b.lastHour)
		return blocker, b.oldest.Add(time.Hour)
	}
	blocker.Detail = fmt.Sprintf("lets %s go at once, and has %d going", model.Counted(b.AtOnce.Of(p.all), "node"), b.underWay)
	return blocker, until
}

// floors lists the floors that the machines now counted fall short of, and that m would help to meet.
func (a *allowance) floors(m *model.Machine) []model.Blocker {
	var all []model.Blocker
	add := func(reason model.Reason, object, floor, remedy string) {
		all = append(all, model.Blocker{Reason: reason, Object: object, Detail: "keeps at least " + floor, Remedy: remedy})
	}
	if p := a.pools[m.Pool]; p != nil {
		if p.staying < p.MinNodes {
			add(model.NodeGroupMinSizeReached, "nodepool/"+p.Name, model.Counted(p.MinNodes, "node"), "lower the pool's replicas or floors")
		}
		if m.CapacityType != model.Spot && p.steady < p.OnDemandFloor && p.steady < p.staying {
			add(model.NodeGroupMinSizeReached, "nodepool/"+p.Name, model.Counted(p.OnDemandFloor, "on-demand node"), "lower spot.onDemandFloor")
		}
		if m.CapacityType == model.Spot && len(p.spotTypes) < min(p.SpotTypes, p.staying-p.steady) && p.spotTypes[m.InstanceType] == 0 {
			add(model.NodeGroupMinSizeReached, "nodepool/"+p.Name, model.Counted(p.SpotTypes, "spot type"), "lower spot.minTypes")
		}
	}
	if g := a.groups[m.Group]; g != nil && g.staying < g.least() {
		add(model.NodeGroupMinSizeReached, "group/"+g.Name, model.Counted(g.least(), "node"), "lower the group's minimum")
	}
	const lower = "lower the cluster's floor"
	set := &a.snap.Settings
	if a.nodes < set.FloorNodes {
		add(model.MinimalResourceLimitExceeded, "cluster", model.Counted(set.FloorNodes, "node"), lower)
	}
	if len(set.Floor) > 0 {
		for _, name := range slices.Sorted(maps.Keys(set.Floor)) {
			if m.Allocatable[name] > 0 && a.resources[name] < set.Floor[name] {
				add(model.MinimalResourceLimitExceeded, "cluster", name.Format(set.Floor[name]), lower)
			}
		}
	}
	return all
}

// replaces reports whether m makes up for old in every floor that is not met without old. uncounted
// is 1 if m has yet to be counted, and otherwise 0.
func (a *allowance) replaces(m, old *model.Machine, uncounted int64) bool {
	for name, floor := range a.snap.Settings.Floor {
		if has := m.Allocatable[name]; has < old.Allocatable[name] && a.resources[name]+uncounted*has < floor {
			return false
		}
	}
	if p := a.pools[old.Pool]; p != nil && m.CapacityType == model.Spot && old.CapacityType != model.Spot && p.steady < p.OnDemandFloor {
		return false
	}
	g := a.groups[old.Group]
	return m.Pool == old.Pool && (g == nil || m.Group == old.Group || g.staying >= g.least())
}

// awaitsStandIn reports whether a machine's group is short of its minimum only until some that are on their way have joined.
func (a *allowance) awaitsStandIn(m *model.Machine) bool {
	g := a.groups[m.Group]
	return g != nil && g.staying < g.least() && g.staying-g.closing+g.coming >= g.least()
}

// least is the size below which the group must not fall, short of going whole.
func (g *groupSize) least() int {
	if g.Options.ZeroOrMax && g.staying+g.coming > 0 {
		return g.Max
	}
	return g.Min
}

// group returns the snapshot's group of that name, or nil.
func (a *allowance) group(name string) *model.Group {
	if g := a.groups[name]; g != nil {
		return g.Group
	}
	return nil
}
