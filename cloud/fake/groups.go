package fake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/neap/neap/cloud"
)

// Upcoming is a scriptable cloud.UpcomingChecker. The zero value says no to every group.
type Upcoming struct {
	upcoming sync.Map
}

// SetUpcoming says whether a group is still being created.
func (u *Upcoming) SetUpcoming(group string, upcoming bool) { u.upcoming.Store(group, upcoming) }

// IsUpcoming returns what was last set for the group.
func (u *Upcoming) IsUpcoming(group string) bool {
	upcoming, _ := u.upcoming.Load(group)
	return upcoming == true
}

// CreateAsynchronously makes each group that CreateGroup makes from now on upcoming, until
// SetUpcoming says otherwise.
func (p *Provider) CreateAsynchronously(async bool) { p.gate.locked(func() { p.async = async }) }

// AddGroup adds a group that exists already. It has no machines until Deliver or AddInstance.
func (p *Provider) AddGroup(group cloud.Group) {
	p.gate.locked(func() { p.groups = append(p.groups, &group) })
}

// UpdateGroup changes a group behind Neap's back: its target, say, its options or its failure.
// The change must not call the provider.
func (p *Provider) UpdateGroup(name string, change func(*cloud.Group)) (err error) {
	p.gate.locked(func() {
		var g *cloud.Group
		g, err = p.group(name)
		if err == nil {
			change(g)
		}
	})
	return err
}

// RemoveGroup takes a group and its machines away behind Neap's back.
func (p *Provider) RemoveGroup(name string) {
	p.gate.locked(func() {
		p.removeGroup(name)
		p.SetUpcoming(name, false)
	})
}

func (s *state) removeGroup(name string) {
	s.groups = slices.DeleteFunc(s.groups, func(g *cloud.Group) bool { return g.Name == name })
	s.instances = slices.DeleteFunc(s.instances, func(i cloud.Instance) bool { return i.Group == name })
}

// HoldDelivery stops a group from delivering machines by itself when its target rises.
func (p *Provider) HoldDelivery(group string, hold bool) {
	p.gate.locked(func() { p.undelivered[group] = hold })
}

// Deliver starts up to n of the machines by which a group is short of its target, and returns them.
func (p *Provider) Deliver(group string, n int) (instances []cloud.Instance) {
	p.gate.locked(func() {
		if g, err := p.group(group); err == nil {
			instances = p.deliver(g, n)
		}
	})
	return instances
}

func (s *state) deliver(g *cloud.Group, n int) (instances []cloud.Instance) {
	for range min(n, g.Target-s.members(g.Name)) {
		g.Failure = s.refusal(g, 1)
		if g.Failure != nil {
			break
		}
		instance, _ := s.start(cloud.Instance{Choice: groupChoice(g, s.members(g.Name)), Group: g.Name})
		instances = append(instances, instance)
	}
	return instances
}

// refusal says why a group cannot have n more machines.
func (s *state) refusal(g *cloud.Group, n int) *cloud.Error {
	switch {
	case s.soldOut[groupChoice(g, s.members(g.Name))]:
		return &cloud.Error{Kind: cloud.NoCapacity, Message: "sold out"}
	case s.createsLeft >= 0 && s.createsLeft < n:
		return capReached()
	}
	return nil
}

// groupChoice is what a group's machine number i is. Zones take turns.
func groupChoice(g *cloud.Group, i int) cloud.Choice {
	t := g.Template
	if t == nil || len(t.Zones) == 0 {
		return cloud.Choice{}
	}
	return cloud.Choice{MachineType: t.MachineType, Zone: t.Zones[i%len(t.Zones)], CapacityType: t.CapacityType}
}

func (s *state) group(name string) (*cloud.Group, error) {
	if i := slices.IndexFunc(s.groups, func(g *cloud.Group) bool { return g.Name == name }); i >= 0 {
		return s.groups[i], nil
	}
	return nil, fmt.Errorf("group %s: %w", name, cloud.ErrNotFound)
}

func (s *state) members(group string) (n int) {
	for _, instance := range s.instances {
		if instance.Group == group {
			n++
		}
	}
	return n
}

// Groups lists every group, in the order in which they were added.
func (p *Provider) Groups(ctx context.Context) (groups []cloud.Group, err error) {
	err = p.gate.do(ctx, Call{Op: OpGroups}, func() error {
		for _, g := range p.groups {
			groups = append(groups, *g)
		}
		return nil
	})
	return groups, err
}

// Grow raises a target and, unless delivery is held, starts the machines at once.
func (p *Provider) Grow(ctx context.Context, group string, from, to int) error {
	call := Call{Op: OpGrow, Target: group, From: from, To: to}
	return p.gate.do(ctx, call, func() error { return p.resize(call, p.IsUpcoming(group)) })
}

// GrowAtomically is Grow, but refuses if the group is sold out or the cap on creates is too near.
func (p *Provider) GrowAtomically(ctx context.Context, group string, from, to int) error {
	call := Call{Op: OpGrowAtomically, Target: group, From: from, To: to}
	return p.gate.do(ctx, call, func() error { return p.resize(call, p.IsUpcoming(group)) })
}

// Cancel lowers a target, but never below the number of machines.
func (p *Provider) Cancel(ctx context.Context, group string, from, to int) error {
	call := Call{Op: OpCancel, Target: group, From: from, To: to}
	return p.gate.do(ctx, call, func() error { return p.resize(call, p.IsUpcoming(group)) })
}

func (s *state) resize(call Call, upcoming bool) error {
	g, err := s.group(call.Target)
	growing := call.Op != OpCancel
	switch {
	case err != nil:
		return err
	case upcoming:
		return &cloud.Error{Kind: cloud.Invalid, Message: "group " + g.Name + " does not exist yet"}
	case g.Target == call.To:
		return nil
	case g.Target != call.From || !growing && s.members(g.Name) > call.To:
		return fmt.Errorf("group %s: %w", g.Name, cloud.ErrConflict)
	case growing != (call.To > call.From) || growing && call.To > g.Max:
		return &cloud.Error{Kind: cloud.Invalid, Message: fmt.Sprintf("group %s cannot go from %d to %d", g.Name, call.From, call.To)}
	}
	if refusal := s.refusal(g, call.To-call.From); refusal != nil && call.Op == OpGrowAtomically {
		return refusal
	}
	g.Target = call.To
	if !growing {
		g.Failure = nil
	} else if !s.undelivered[g.Name] {
		s.deliver(g, g.Target)
	}
	return nil
}

// CreateGroup makes an empty group of an offering in the pool's catalog.
func (p *Provider) CreateGroup(ctx context.Context, spec cloud.GroupSpec) error {
	return p.gate.do(ctx, Call{Op: OpCreateGroup, Target: spec.Name}, func() error {
		if _, err := p.group(spec.Name); err == nil {
			return nil
		}
		t, o, listed := p.lookUp(spec.Pool.Name, spec.Choice)
		if !listed {
			return &cloud.Error{Kind: cloud.Invalid, Message: fmt.Sprintf("%v is not in the catalog", spec.Choice)}
		}
		template := TemplateOf(t, o)
		template.Taints = spec.Taints
		maps.Copy(template.Labels, spec.Labels)
		maps.Copy(template.Allocatable, spec.ExtraResources)
		p.groups = append(p.groups, &cloud.Group{Name: spec.Name, Pool: spec.Pool.Name, Max: spec.Max, Template: template, Created: true})
		p.SetUpcoming(spec.Name, p.async)
		return nil
	})
}

// DeleteGroup deletes an empty group that is marked as Created.
func (p *Provider) DeleteGroup(ctx context.Context, group string) error {
	return p.gate.do(ctx, Call{Op: OpDeleteGroup, Target: group}, func() error {
		g, err := p.group(group)
		switch {
		case err != nil:
			return err
		case !g.Created:
			return &cloud.Error{Kind: cloud.Invalid, Message: "group " + group + " was not made by CreateGroup"}
		case g.Target > 0 || p.members(group) > 0:
			return fmt.Errorf("group %s is not empty: %w", group, cloud.ErrConflict)
		}
		p.removeGroup(group)
		p.SetUpcoming(group, false)
		return nil
	})
}
