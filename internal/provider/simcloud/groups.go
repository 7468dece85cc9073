package simcloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
)

// retryDelivery is how often a group that is short of machines tries again.
const retryDelivery = 30 * time.Second

// Group is a group as it is configured. Its Template must be set.
type Group struct {
	cloud.Group
	// MachineTypes are delivered in turn. If there are none, the template's is.
	MachineTypes []string `json:"machineTypes,omitempty"`
	// NotAtomic groups answer GrowAtomically with errors.ErrUnsupported.
	NotAtomic bool `json:"notAtomic,omitempty"`
}

type group struct {
	Group
	Extra corev1.ResourceList `json:"extra,omitempty"`
	// Upcoming groups are settled at Settles: they exist from then on, unless they are doomed.
	Upcoming bool      `json:"upcoming,omitempty"`
	Settles  time.Time `json:"settles,omitzero"`
	Doom     Doom      `json:"doom,omitempty"`
	// NotBefore is when the group next tries to reach its target.
	NotBefore time.Time `json:"notBefore,omitzero"`
	Delivered int       `json:"delivered,omitempty"`
}

func (c *Cloud) group(name string) *group {
	if i := slices.IndexFunc(c.state.Groups, func(g *group) bool { return g.Name == name }); i >= 0 {
		return c.state.Groups[i]
	}
	return nil
}

// members returns the machines that count towards a group's target.
func (c *Cloud) members(g *group) []*Machine {
	var members []*Machine
	for _, m := range c.state.Machines {
		if m.Group == g.Name && m.State != cloud.Stopping {
			members = append(members, m)
		}
	}
	return members
}

// choices lists what the group may deliver, starting one further on each time so that its
// machines are spread over zones and types.
func (g *group) choices() []cloud.Choice {
	types := g.MachineTypes
	if len(types) == 0 {
		types = []string{g.Template.MachineType}
	}
	var choices []cloud.Choice
	for _, name := range types {
		for _, zone := range g.Template.Zones {
			choices = append(choices, cloud.Choice{MachineType: name, Zone: zone, CapacityType: cmp.Or(g.Template.CapacityType, cloud.OnDemand)})
		}
	}
	first := g.Delivered % max(1, len(choices))
	return slices.Concat(choices[first:], choices[:first])
}

// deliver starts the machines that a group lacks. As real groups do, it keeps trying for as long
// as the target stands, and replaces a machine that is taken away.
func (c *Cloud) deliver(g *group, now time.Time) {
	lacking := g.Target - len(c.members(g))
	if g.Upcoming || lacking <= 0 && g.Failure == nil {
		return
	}
	if lacking > 0 && now.Before(g.NotBefore) {
		c.wakeAt(g.NotBefore)
		return
	}
	c.state.Revision++
	g.Failure = nil
	for range lacking {
		choice, refusal := c.choose(g.choices(), now)
		if refusal != nil {
			g.Failure = refusal
			g.NotBefore = now.Add(retryDelivery)
			c.wakeAt(g.NotBefore)
			return
		}
		g.Delivered++
		c.start(Machine{
			Instance: cloud.Instance{Choice: choice, Group: g.Name, Revision: c.revision(cloud.NodeClass{})},
			Labels:   g.Template.Labels, Taints: g.Template.Taints, Extra: g.Extra,
		}, now)
	}
}

// Groups implements cloud.Grouper.
func (c *Cloud) Groups(ctx context.Context) ([]cloud.Group, error) {
	defer c.enter()()
	c.upcoming = map[string]bool{}
	for _, g := range c.state.Groups {
		c.upcoming[g.Name] = g.Upcoming
	}
	return c.listGroups(), ctx.Err()
}

// PeekGroups is Groups for an onlooker: it leaves the answers of IsUpcoming as they were.
func (c *Cloud) PeekGroups() []cloud.Group {
	defer c.enter()()
	return c.listGroups()
}

func (c *Cloud) listGroups() []cloud.Group {
	groups := make([]cloud.Group, len(c.state.Groups))
	for i, g := range c.state.Groups {
		groups[i] = g.Group.Group
	}
	return groups
}

// IsUpcoming implements cloud.UpcomingChecker.
func (c *Cloud) IsUpcoming(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.upcoming[name]
}

// resize runs change if the group's target is from, and does nothing if it is already to.
func (c *Cloud) resize(ctx context.Context, name string, from, to int, change func(*group, time.Time) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter()()
	g := c.group(name)
	switch {
	case g == nil:
		return fmt.Errorf("group %s: %w", name, cloud.ErrNotFound)
	case g.Upcoming:
		return invalid("group %s does not exist yet", name)
	case g.Target == to:
		return nil
	case g.Target != from:
		return fmt.Errorf("group %s has target %d, not %d: %w", name, g.Target, from, cloud.ErrConflict)
	case to > max(from, g.Max) || to < min(from, g.Min):
		return invalid("group %s takes a target of %d to %d, not %d", name, g.Min, g.Max, to)
	}
	now := c.config.Now()
	if err := change(g, now); err != nil {
		return err
	}
	g.Target = to
	c.state.Revision++
	c.wakeAt(now)
	return nil
}

func invalid(format string, args ...any) *cloud.Error {
	return &cloud.Error{Kind: cloud.Invalid, Message: fmt.Sprintf(format, args...)}
}

// Grow implements cloud.Grouper.
func (c *Cloud) Grow(ctx context.Context, name string, from, to int) error {
	return c.resize(ctx, name, from, to, func(g *group, now time.Time) error {
		if to < from {
			return invalid("growing cannot lower a target")
		}
		if len(c.members(g)) >= from {
			g.NotBefore = now.Add(c.config.Delivery)
		}
		return nil
	})
}

// GrowAtomically implements cloud.AtomicGrower.
func (c *Cloud) GrowAtomically(ctx context.Context, name string, from, to int) error {
	return c.resize(ctx, name, from, to, func(g *group, now time.Time) error {
		if g.NotAtomic {
			return fmt.Errorf("group %s cannot grow atomically: %w", name, errors.ErrUnsupported)
		}
		if to < from {
			return invalid("growing cannot lower a target")
		}
		stock := maps.Clone(c.inUse)
		defer func() { c.inUse = stock }()
		for range to - len(c.members(g)) {
			choice, refusal := c.choose(g.choices(), now)
			if refusal != nil {
				return refusal
			}
			c.inUse[choice]++
		}
		g.NotBefore = now
		return nil
	})
}

// Cancel implements cloud.Grouper.
func (c *Cloud) Cancel(ctx context.Context, name string, from, to int) error {
	return c.resize(ctx, name, from, to, func(g *group, _ time.Time) error {
		if to > from {
			return invalid("cancelling cannot raise a target")
		}
		if have := len(c.members(g)); have > to {
			return fmt.Errorf("group %s has %d machines, more than %d: %w", name, have, to, cloud.ErrConflict)
		}
		return nil
	})
}

// CreateGroup implements cloud.GroupCreator.
func (c *Cloud) CreateGroup(ctx context.Context, spec cloud.GroupSpec) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter()()
	if c.group(spec.Name) != nil {
		return nil
	}
	o, ok := c.offers[spec.Choice]
	if !ok || spec.Name == "" {
		return invalid("a group needs a name and an offering of the catalog")
	}
	template := &cloud.Template{
		MachineType: spec.Choice.MachineType, Zones: []string{spec.Choice.Zone}, CapacityType: spec.Choice.CapacityType,
		Allocatable: corev1.ResourceList{}, Labels: map[string]string{}, Taints: slices.Clone(spec.Taints), Price: o.Price,
	}
	maps.Copy(template.Allocatable, o.machine.Allocatable)
	maps.Copy(template.Allocatable, spec.ExtraResources)
	maps.Copy(template.Labels, o.machine.Labels)
	maps.Copy(template.Labels, o.Labels)
	maps.Copy(template.Labels, spec.Labels)

	now := c.config.Now()
	fault := c.creationFault(now)
	g := &group{
		Group: Group{Group: cloud.Group{Name: spec.Name, Pool: spec.Pool.Name, Max: spec.Max, Template: template, Created: true}},
		Extra: spec.ExtraResources.DeepCopy(), Settles: now.Add(c.config.GroupCreation + fault.Delay), Doom: fault.Doom,
	}
	g.Upcoming = g.Settles.After(now) || g.Doom != ""
	c.state.Groups = append(c.state.Groups, g)
	c.state.Revision++
	if c.upcoming == nil {
		c.upcoming = map[string]bool{}
	}
	c.upcoming[g.Name] = g.Upcoming
	c.wakeAt(g.Settles)
	return nil
}

func (c *Cloud) finishCreations(now time.Time) {
	c.state.Groups = slices.DeleteFunc(c.state.Groups, func(g *group) bool {
		if !g.Upcoming || g.Failure != nil {
			return false
		}
		if now.Before(g.Settles) {
			c.wakeAt(g.Settles)
			return false
		}
		c.state.Revision++
		g.Upcoming = g.Doom != ""
		if g.Upcoming {
			g.Failure = &cloud.Error{Kind: cloud.Quota, Message: "the group could not be created"}
		}
		return g.Doom == Vanishes
	})
}

// DeleteGroup implements cloud.GroupCreator.
func (c *Cloud) DeleteGroup(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter()()
	g := c.group(name)
	switch {
	case g == nil:
		return fmt.Errorf("group %s: %w", name, cloud.ErrNotFound)
	case !g.Created:
		return invalid("group %s was not created by Neap", name)
	case g.Target > 0 || len(c.members(g)) > 0:
		return invalid("group %s is not empty", name)
	}
	c.state.Groups = slices.DeleteFunc(c.state.Groups, func(other *group) bool { return other == g })
	c.state.Revision++
	return nil
}

// GroupsOf returns the groups that NodeGroup documents describe.
func GroupsOf(docs []*v1alpha1.NodeGroup, catalog []cloud.MachineType) ([]Group, error) {
	var groups []Group
	for _, doc := range docs {
		described, err := market.DescribeGroup(doc, catalog)
		if err != nil {
			return nil, err
		}
		groups = append(groups, Group{Group: described, MachineTypes: doc.Spec.InstanceTypes})
	}
	return groups, nil
}
