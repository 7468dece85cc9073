package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// allowance knows what the operator lets go: switches, budgets and floors.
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
	// all counts the snapshot's nodes, of which budgets are a share; staying and steady count the
	// machines that stay, and those of them that are not spot.
	all, staying, steady int
	budgets              []budgetUse
}

type groupSize struct {
	*model.Group
	staying int
}

type budgetUse struct {
	*model.Budget
	underWay, lastHour int
	// oldest is the first removal of the last hour.
	oldest time.Time
}

func (b *budgetUse) covers(reason model.Reason) bool {
	return slices.Contains(b.Reasons, reason) || len(b.Reasons) == 0 && reason != "" && !reason.Forced()
}

// newAllowance starts with no machine staying and no removal under way.
func newAllowance(s *model.Snapshot) *allowance {
	a := &allowance{snap: s, pools: map[string]*poolAllowance{}, groups: map[string]*groupSize{}, resources: model.Resources{}}
	for _, pool := range s.Pools {
		p := &poolAllowance{Pool: pool}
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
		if p := a.pools[node.Pool]; p != nil {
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

// switches lists what stops every removal of a kind in a pool.
func (a *allowance) switches(pool *model.Pool, reason model.Reason) []model.Blocker {
	var all []model.Blocker
	for _, halt := range a.snap.History.Halts {
		if (halt.Pool == "" || halt.Pool == pool.Name) && (halt.For == reason || halt.For == "" && reason != model.Interrupted) {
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

// exhausted returns the first of a pool's budgets that has no room for one more removal, with the
// time when it will have, if that is known. With untouched, the budget must be wholly unused too.
func (a *allowance) exhausted(p *poolAllowance, reason model.Reason, untouched bool) (*model.Blocker, time.Time) {
	for i := range p.budgets {
		b := &p.budgets[i]
		if !b.covers(reason) {
			continue
		}
		full := func(share *model.Share, used int) bool {
			return share != nil && (used >= share.Of(p.all) || untouched && used > 0)
		}
		var detail string
		var until time.Time
		switch {
		case full(b.AtOnce, b.underWay):
			detail = fmt.Sprintf("lets %s go at once, with %d going", counted(b.AtOnce.Of(p.all), "node"), b.underWay)
		case full(b.PerHour, b.lastHour):
			detail = fmt.Sprintf("lets %s go in an hour, with %d gone", counted(b.PerHour.Of(p.all), "node"), b.lastHour)
			until = b.oldest.Add(time.Hour)
		default:
			continue
		}
		return &model.Blocker{
			Reason: model.BudgetExhausted, Object: "nodepool/" + p.Name, Detail: "a budget " + detail, Remedy: "wait, or raise disruption.budgets",
		}, until
	}
	return nil, time.Time{}
}

// floors lists the floors that the machines now counted fall short of, and that m would help to meet.
func (a *allowance) floors(m *model.Machine) []model.Blocker {
	var all []model.Blocker
	add := func(reason model.Reason, object, floor, remedy string) {
		all = append(all, model.Blocker{Reason: reason, Object: object, Detail: "keeps at least " + floor, Remedy: remedy})
	}
	if p := a.pools[m.Pool]; p != nil {
		if p.staying < p.MinNodes {
			add(model.NodeGroupMinSizeReached, "nodepool/"+p.Name, counted(p.MinNodes, "node"), "lower the pool's replicas or floors")
		}
		if m.CapacityType != model.Spot && p.steady < p.OnDemandFloor && p.steady < p.staying {
			add(model.NodeGroupMinSizeReached, "nodepool/"+p.Name, counted(p.OnDemandFloor, "on-demand node"), "lower spot.onDemandFloor")
		}
	}
	if g := a.groups[m.Group]; g != nil && g.staying < g.Min {
		add(model.NodeGroupMinSizeReached, "group/"+g.Name, counted(g.Min, "node"), "lower the group's minimum")
	}
	const lower = "lower the cluster's floor"
	set := &a.snap.Settings
	if a.nodes < set.FloorNodes {
		add(model.MinimalResourceLimitExceeded, "cluster", counted(set.FloorNodes, "node"), lower)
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
