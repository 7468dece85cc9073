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
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/sim/scenario"
)

// cloudPort is the cloud as one process reaches it: over a network, with faults.
type cloudPort struct {
	p     *process
	cloud *simcloud.Cloud
	lists *cloudLists
	pools *poolSet
	fleet *fleet
	meter *meter
	check *checker
	// upcoming is as of this process's latest call to Groups or CreateGroup.
	upcoming map[string]bool
}

// cloudLists are the old copies of its lists that the cloud serves to every process.
type cloudLists struct {
	instances replica[cloud.Instance]
	groups    replica[listedGroup]
}

// replica is a copy of a list that the cloud serves while its lists lag.
type replica[T any] struct {
	items []T
	// taken is 0 until the first call.
	taken time.Duration
}

// list answers a list call from fresh, or from an old copy, and perhaps with items missing.
func list[T any](e *env, old *replica[T], fresh func() []T) []T {
	if lag := e.faults.find(scenario.LaggingLists); lag == nil || old.taken == 0 || e.elapsed >= old.taken+time.Duration(lag.Delay) {
		old.items = fresh()
		old.taken = e.elapsed
	}
	return slices.DeleteFunc(slices.Clone(old.items), func(T) bool { return e.faults.strikes(scenario.PartialLists) })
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
	if c.p.faults.strikes(scenario.Throttling) {
		c.p.supervisor.task.refused = true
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
	c.fleet.sync()
	p.mayCrash()
	if p.faults.strikes(scenario.CallTimeout) {
		p.remark("timeout", object, "")
		p.sleep(cmp.Or(p.scenario.Timers.Call, pace.DefaultTimers().Call))
		return errTimeout
	}
	return err
}

func (c *cloudPort) Name() string { return c.cloud.Name() }

func (c *cloudPort) RepairPolicies() []cloud.RepairPolicy { return c.cloud.RepairPolicies() }

func (c *cloudPort) GPUs(ctx context.Context) (cloud.GPUs, error) { return c.cloud.GPUs(ctx) }

func (c *cloudPort) Drift(ctx context.Context, pool cloud.Pool, instance cloud.Instance) (string, error) {
	return c.cloud.Drift(ctx, pool, instance)
}

func (c *cloudPort) MachineTypes(ctx context.Context, pool cloud.Pool) ([]cloud.MachineType, error) {
	if err := c.reach(); err != nil {
		return nil, err
	}
	if catalog := c.pools.catalogs[pool.Name]; catalog != nil {
		task := c.p.supervisor.task
		task.onEnd = append(task.onEnd, func() { catalog.hear(c.p) })
	}
	return c.cloud.MachineTypes(ctx, pool)
}

func (c *cloudPort) Instances(ctx context.Context) ([]cloud.Instance, error) {
	if err := c.reach(); err != nil {
		return nil, err
	}
	return list(c.p.env, &c.lists.instances, func() []cloud.Instance {
		instances, _ := c.cloud.Instances(context.WithoutCancel(ctx))
		return instances
	}), nil
}

func (c *cloudPort) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	if err := c.reach(); err != nil {
		return cloud.Instance{}, err
	}
	return c.cloud.Instance(ctx, id)
}

func (c *cloudPort) Groups(ctx context.Context) ([]cloud.Group, error) {
	if err := c.reach(); err != nil {
		return nil, err
	}
	listed := list(c.p.env, &c.lists.groups, func() (listed []listedGroup) {
		groups, _ := c.cloud.Groups(context.WithoutCancel(ctx))
		for _, g := range groups {
			listed = append(listed, listedGroup{g, c.cloud.IsUpcoming(g.Name)})
		}
		return listed
	})
	clear(c.upcoming)
	groups := make([]cloud.Group, len(listed))
	for i, g := range listed {
		groups[i] = g.Group
		c.upcoming[g.Name] = g.upcoming
	}
	c.check.limits.groupsListed(c.p, groups, c.lists.groups.taken)
	return groups, nil
}

func (c *cloudPort) IsUpcoming(group string) bool { return c.upcoming[group] }

// Notices is a long poll, as on a message queue.
func (c *cloudPort) Notices(ctx context.Context) ([]cloud.Notice, error) {
	if err := c.reach(); err != nil {
		return nil, err
	}
	for polls := 0; ; polls++ {
		notices, err := c.cloud.Notices(ctx)
		if err != nil || len(notices) > 0 || polls == 10 {
			return notices, err
		}
		c.p.sleep(2 * time.Second)
	}
}

func (c *cloudPort) Acknowledge(ctx context.Context, notice cloud.Notice) error {
	return c.write("acknowledge", notice.InstanceID, string(notice.Kind), func() error { return c.cloud.Acknowledge(ctx, notice) })
}

func (c *cloudPort) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	var instances []cloud.Instance
	err := c.write("launch", req.Token, fmt.Sprint(req.Count, " of ", req.Choices[:min(1, len(req.Choices))]), func() (err error) {
		instances, err = c.cloud.Launch(ctx, req)
		c.fleet.sync()
		c.check.claims.launched(req, len(instances))
		return err
	})
	if errors.Is(err, errTimeout) {
		return nil, err
	}
	return instances, err
}

func (c *cloudPort) Terminate(ctx context.Context, id string) error {
	return c.write("terminate", id, "", func() error {
		c.fleet.sync()
		if m := c.fleet.byID[id]; m != nil && m.State != cloud.Stopping {
			c.check.isolation.groupWritten(m.Group)
			c.check.removals.terminating(m)
			c.check.placement.left(m)
			c.meter.removed++
		}
		return c.cloud.Terminate(ctx, id)
	})
}

func (c *cloudPort) retarget(verb, group string, from, to int, call func() error) error {
	return c.write(verb, group, fmt.Sprint(from, " to ", to), func() error {
		before, _ := c.pools.group(group)
		c.check.groupTouched(before)
		c.check.isolation.groupWritten(group)
		err := call()
		if after, _ := c.pools.group(group); after.Target > before.Target {
			c.fleet.sync()
			c.check.claims.grown(after, after.Target-before.Target)
		}
		return err
	})
}

func (c *cloudPort) Grow(ctx context.Context, group string, from, to int) error {
	return c.retarget("grow", group, from, to, func() error { return c.cloud.Grow(ctx, group, from, to) })
}

func (c *cloudPort) GrowAtomically(ctx context.Context, group string, from, to int) error {
	return c.retarget("grow atomically", group, from, to, func() error { return c.cloud.GrowAtomically(ctx, group, from, to) })
}

func (c *cloudPort) Cancel(ctx context.Context, group string, from, to int) error {
	return c.retarget("cancel", group, from, to, func() error { return c.cloud.Cancel(ctx, group, from, to) })
}

func (c *cloudPort) CreateGroup(ctx context.Context, spec cloud.GroupSpec) error {
	return c.write("create group", spec.Name, "", func() error {
		err := c.cloud.CreateGroup(ctx, spec)
		c.upcoming[spec.Name] = c.cloud.IsUpcoming(spec.Name)
		c.check.limits.groupCreated(spec.Pool.Name)
		c.check.isolation.groupCreated(spec.Pool.Name)
		return err
	})
}

func (c *cloudPort) DeleteGroup(ctx context.Context, name string) error {
	return c.write("delete group", name, "", func() error {
		if g, ok := c.pools.group(name); ok {
			c.check.deletingGroup(g)
		}
		return c.cloud.DeleteGroup(ctx, name)
	})
}
