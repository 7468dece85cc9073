package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/sim/scenario"
)

// cloudPort is the cloud as one process reaches it: over a network, with faults.
type cloudPort struct {
	p *process
	// upcoming is as of this process's latest call to Groups or CreateGroup.
	upcoming map[string]bool
}

// replica is a copy of a list that the cloud serves while its lists lag.
type replica[T any] struct {
	items []T
	// taken is 0 until the first call.
	taken time.Duration
}

// list answers a list call from fresh, or from an old copy, and perhaps with items missing.
func list[T any](w *World, old *replica[T], fresh func() []T) []T {
	if lag := w.fault(scenario.LaggingLists); lag == nil || old.taken == 0 || w.elapsed >= old.taken+time.Duration(lag.Delay) {
		old.items = fresh()
		old.taken = w.elapsed
	}
	return slices.DeleteFunc(slices.Clone(old.items), func(T) bool { return w.strikes(scenario.PartialLists) })
}

// listedGroup is a group together with whether it was upcoming when it was listed.
type listedGroup struct {
	cloud.Group
	upcoming bool
}

func (c *cloudPort) reach() error {
	if err := c.p.send(); err != nil {
		return err
	}
	if c.p.strikes(scenario.Throttling) {
		return &cloud.Error{Kind: cloud.Throttled, Message: "request limit exceeded"}
	}
	return nil
}

// write makes one change in the cloud. Under CallTimeout it is made, but no answer comes.
func (c *cloudPort) write(verb, object, detail string, change func() error) error {
	p := c.p
	p.mayCrash()
	if err := c.reach(); err != nil {
		return err
	}
	p.log(verb, object, detail)
	err := change()
	if err != nil {
		p.remark("refused", object, err.Error())
	}
	p.syncFleet()
	p.mayCrash()
	if p.strikes(scenario.CallTimeout) {
		p.remark("timeout", object, "")
		p.sleep(cmp.Or(p.scenario.Timers.Call, pace.DefaultTimers().Call))
		return errTimeout
	}
	return err
}

func (c *cloudPort) Name() string { return c.p.cloud.Name() }

func (c *cloudPort) RepairPolicies() []cloud.RepairPolicy { return c.p.cloud.RepairPolicies() }

func (c *cloudPort) GPUs(ctx context.Context) (cloud.GPUs, error) { return c.p.cloud.GPUs(ctx) }

func (c *cloudPort) Drift(ctx context.Context, pool cloud.Pool, instance cloud.Instance) (string, error) {
	return c.p.cloud.Drift(ctx, pool, instance)
}

func (c *cloudPort) MachineTypes(ctx context.Context, pool cloud.Pool) ([]cloud.MachineType, error) {
	if err := c.reach(); err != nil {
		return nil, err
	}
	return c.p.cloud.MachineTypes(ctx, pool)
}

func (c *cloudPort) Instances(ctx context.Context) ([]cloud.Instance, error) {
	if err := c.reach(); err != nil {
		return nil, err
	}
	return list(c.p.World, &c.p.fleet.instanceList, func() []cloud.Instance {
		instances, _ := c.p.cloud.Instances(context.WithoutCancel(ctx))
		return instances
	}), nil
}

func (c *cloudPort) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	if err := c.reach(); err != nil {
		return cloud.Instance{}, err
	}
	return c.p.cloud.Instance(ctx, id)
}

func (c *cloudPort) Groups(ctx context.Context) ([]cloud.Group, error) {
	if err := c.reach(); err != nil {
		return nil, err
	}
	listed := list(c.p.World, &c.p.fleet.groupList, func() (listed []listedGroup) {
		groups, _ := c.p.cloud.Groups(context.WithoutCancel(ctx))
		for _, g := range groups {
			listed = append(listed, listedGroup{g, c.p.cloud.IsUpcoming(g.Name)})
		}
		return listed
	})
	clear(c.upcoming)
	groups := make([]cloud.Group, len(listed))
	for i, g := range listed {
		groups[i] = g.Group
		c.upcoming[g.Name] = g.upcoming
	}
	c.p.check.groupsListed(groups)
	return groups, nil
}

func (c *cloudPort) IsUpcoming(group string) bool { return c.upcoming[group] }

// Notices is a long poll, as on a message queue.
func (c *cloudPort) Notices(ctx context.Context) ([]cloud.Notice, error) {
	if err := c.reach(); err != nil {
		return nil, err
	}
	for polls := 0; ; polls++ {
		notices, err := c.p.cloud.Notices(ctx)
		if err != nil || len(notices) > 0 || polls == 10 {
			return notices, err
		}
		c.p.sleep(2 * time.Second)
	}
}

func (c *cloudPort) Acknowledge(ctx context.Context, notice cloud.Notice) error {
	return c.write("acknowledge", notice.InstanceID, string(notice.Kind), func() error { return c.p.cloud.Acknowledge(ctx, notice) })
}

func (c *cloudPort) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	var instances []cloud.Instance
	err := c.write("launch", req.Token, fmt.Sprint(req.Count, " of ", req.Choices[:min(1, len(req.Choices))]), func() (err error) {
		instances, err = c.p.cloud.Launch(ctx, req)
		c.p.syncFleet()
		c.p.check.launched(req, len(instances))
		return err
	})
	if errors.Is(err, errTimeout) {
		return nil, err
	}
	return instances, err
}

func (c *cloudPort) Terminate(ctx context.Context, id string) error {
	return c.write("terminate", id, "", func() error {
		c.p.syncFleet()
		if m := c.p.fleet.byID[id]; m != nil && m.State != cloud.Stopping {
			c.p.check.terminating(m)
			c.p.check.left(m)
			c.p.meter.removed++
		}
		return c.p.cloud.Terminate(ctx, id)
	})
}

func (c *cloudPort) retarget(verb, group string, from, to int, call func() error) error {
	return c.write(verb, group, fmt.Sprint(from, " to ", to), func() error {
		before, _ := c.p.group(group)
		c.p.check.groupTouched(before)
		err := call()
		if after, _ := c.p.group(group); after.Target > before.Target {
			c.p.syncFleet()
			c.p.check.grown(after, after.Target-before.Target)
		}
		return err
	})
}

func (c *cloudPort) Grow(ctx context.Context, group string, from, to int) error {
	return c.retarget("grow", group, from, to, func() error { return c.p.cloud.Grow(ctx, group, from, to) })
}

func (c *cloudPort) GrowAtomically(ctx context.Context, group string, from, to int) error {
	return c.retarget("grow atomically", group, from, to, func() error { return c.p.cloud.GrowAtomically(ctx, group, from, to) })
}

func (c *cloudPort) Cancel(ctx context.Context, group string, from, to int) error {
	return c.retarget("cancel", group, from, to, func() error { return c.p.cloud.Cancel(ctx, group, from, to) })
}

func (c *cloudPort) CreateGroup(ctx context.Context, spec cloud.GroupSpec) error {
	return c.write("create group", spec.Name, "", func() error {
		err := c.p.cloud.CreateGroup(ctx, spec)
		c.upcoming[spec.Name] = c.p.cloud.IsUpcoming(spec.Name)
		c.p.check.groupCreated(spec.Pool.Name)
		return err
	})
}

func (c *cloudPort) DeleteGroup(ctx context.Context, name string) error {
	return c.write("delete group", name, "", func() error {
		if g, ok := c.p.group(name); ok {
			c.p.check.deletingGroup(g)
		}
		return c.p.cloud.DeleteGroup(ctx, name)
	})
}
