package simcloud

import (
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

// Group is a group as it is configured. Its Template must be set.
type Group struct {
	cloud.Group
	// MachineTypes are delivered in turn. If there are none, the template's is.
	MachineTypes []string `json:"machineTypes,omitempty"`
	// NotAtomic groups answer GrowAtomically with errors.ErrUnsupported.
	NotAtomic bool `json:"notAtomic,omitempty"`
}

// Groups implements cloud.Grouper.
func (c *Cloud) Groups(ctx context.Context) ([]cloud.Group, error) {
	defer c.enter()()
	c.upcoming = map[string]bool{}
	for _, g := range c.groups.all {
		c.upcoming[g.Name] = g.Upcoming
	}
	return c.groups.list(), ctx.Err()
}

// PeekGroups is Groups for an onlooker: it leaves the answers of IsUpcoming as they were.
func (c *Cloud) PeekGroups() []cloud.Group {
	defer c.enter()()
	return c.groups.list()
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
	g := c.groups.find(name)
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
	c.timeline.revision++
	c.timeline.wakeAt(now)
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
		if len(c.fleet.members(g)) >= from {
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
		if refusal := c.stock.refusal(g.choices(), to-len(c.fleet.members(g)), now); refusal != nil {
			return refusal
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
		if have := len(c.fleet.members(g)); have > to {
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
	if c.groups.find(spec.Name) != nil {
		return nil
	}
	o, ok := c.stock.offers[spec.Choice]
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
	fault := c.groups.creationFault(now)
	g := &group{
		Group: Group{Group: cloud.Group{Name: spec.Name, Pool: spec.Pool.Name, Max: spec.Max, Template: template, Created: true}},
		Extra: spec.ExtraResources.DeepCopy(), Settles: now.Add(c.config.GroupCreation + fault.Delay), Doom: fault.Doom,
	}
	g.Upcoming = g.Settles.After(now) || g.Doom != ""
	c.groups.all = append(c.groups.all, g)
	c.timeline.revision++
	if c.upcoming == nil {
		c.upcoming = map[string]bool{}
	}
	c.upcoming[g.Name] = g.Upcoming
	c.timeline.wakeAt(g.Settles)
	return nil
}

// DeleteGroup implements cloud.GroupCreator.
func (c *Cloud) DeleteGroup(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter()()
	g := c.groups.find(name)
	switch {
	case g == nil:
		return fmt.Errorf("group %s: %w", name, cloud.ErrNotFound)
	case !g.Created:
		return invalid("group %s was not created by Neap", name)
	case g.Target > 0 || len(c.fleet.members(g)) > 0:
		return invalid("group %s is not empty", name)
	}
	c.groups.all = slices.DeleteFunc(c.groups.all, func(other *group) bool { return other == g })
	c.timeline.revision++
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
