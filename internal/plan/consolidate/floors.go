package consolidate

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

type groupSize struct {
	*model.Group
	// coming counts the machines that may never join. They hold up no minimum, and yet keep the group from going whole.
	staying, coming int
	// closing counts those of staying that a move is to remove.
	closing int
}

// least is the size below which the group must not fall, short of going whole.
func (g *groupSize) least() int {
	if g.Options.ZeroOrMax && g.staying+g.coming > 0 {
		return g.Max
	}
	return g.Min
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
