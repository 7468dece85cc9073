package consolidate

import (
	"fmt"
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

// newAllowance starts with no machine staying and no removal under way.
func newAllowance(s *model.Snapshot) *allowance {
	a := &allowance{snap: s, pools: map[string]*poolAllowance{}, groups: map[string]*groupSize{}, resources: model.Resources{}}
	for _, pool := range s.Pools {
		p := &poolAllowance{Pool: pool, spotTypes: map[string]int{}}
		if !s.Destination {
			for i := range pool.Disruption.Budgets {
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

// group returns the snapshot's group of that name, or nil.
func (a *allowance) group(name string) *model.Group {
	if g := a.groups[name]; g != nil {
		return g.Group
	}
	return nil
}
