package simkube

import (
	"context"
	"errors"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/simcloud"
)

var errReadOnly = errors.New("the simulated cloud is read-only")

// ask makes one call on the present state. The log line stands in for a real cloud's audit trail.
func ask[T any](ctx context.Context, c *Cloud, name string, call func() (T, error)) (result T, refusal error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	c.options.Log.Debug("call to the simulated cloud", "call", name)
	if err := c.Do(ctx, func(*simcloud.Cloud) { result, refusal = call() }); err != nil {
		return none, err
	}
	return result, refusal
}

func (c *Cloud) change(ctx context.Context, name string, call func() error) error {
	if c.options.ReadOnly {
		return errReadOnly
	}
	_, err := ask(ctx, c, name, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// Name implements cloud.Provider.
func (c *Cloud) Name() string { return c.inner.Name() }

// Instances implements cloud.Provider.
func (c *Cloud) Instances(ctx context.Context) ([]cloud.Instance, error) {
	return ask(ctx, c, "Instances", func() ([]cloud.Instance, error) { return c.inner.Instances(ctx) })
}

// Instance implements cloud.Provider.
func (c *Cloud) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	return ask(ctx, c, "Instance", func() (cloud.Instance, error) { return c.inner.Instance(ctx, id) })
}

// Terminate implements cloud.Provider.
func (c *Cloud) Terminate(ctx context.Context, id string) error {
	return c.change(ctx, "Terminate", func() error { return c.inner.Terminate(ctx, id) })
}

// MachineTypes implements cloud.Catalog.
func (c *Cloud) MachineTypes(ctx context.Context, pool cloud.Pool) ([]cloud.MachineType, error) {
	return ask(ctx, c, "MachineTypes", func() ([]cloud.MachineType, error) { return c.inner.MachineTypes(ctx, pool) })
}

// Launch implements cloud.Launcher.
func (c *Cloud) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	if c.options.ReadOnly {
		return nil, errReadOnly
	}
	return ask(ctx, c, "Launch", func() ([]cloud.Instance, error) { return c.inner.Launch(ctx, req) })
}

// Groups implements cloud.Grouper.
func (c *Cloud) Groups(ctx context.Context) ([]cloud.Group, error) {
	return ask(ctx, c, "Groups", func() ([]cloud.Group, error) { return c.inner.Groups(ctx) })
}

// Grow implements cloud.Grouper.
func (c *Cloud) Grow(ctx context.Context, group string, from, to int) error {
	return c.change(ctx, "Grow", func() error { return c.inner.Grow(ctx, group, from, to) })
}

// Cancel implements cloud.Grouper.
func (c *Cloud) Cancel(ctx context.Context, group string, from, to int) error {
	return c.change(ctx, "Cancel", func() error { return c.inner.Cancel(ctx, group, from, to) })
}

// GrowAtomically implements cloud.AtomicGrower.
func (c *Cloud) GrowAtomically(ctx context.Context, group string, from, to int) error {
	return c.change(ctx, "GrowAtomically", func() error { return c.inner.GrowAtomically(ctx, group, from, to) })
}

// CreateGroup implements cloud.GroupCreator.
func (c *Cloud) CreateGroup(ctx context.Context, spec cloud.GroupSpec) error {
	return c.change(ctx, "CreateGroup", func() error { return c.inner.CreateGroup(ctx, spec) })
}

// DeleteGroup implements cloud.GroupCreator.
func (c *Cloud) DeleteGroup(ctx context.Context, group string) error {
	return c.change(ctx, "DeleteGroup", func() error { return c.inner.DeleteGroup(ctx, group) })
}

// Notices implements cloud.Notifier.
func (c *Cloud) Notices(ctx context.Context) ([]cloud.Notice, error) {
	return ask(ctx, c, "Notices", func() ([]cloud.Notice, error) { return c.inner.Notices(ctx) })
}

// Acknowledge implements cloud.Notifier.
func (c *Cloud) Acknowledge(ctx context.Context, notice cloud.Notice) error {
	return c.change(ctx, "Acknowledge", func() error { return c.inner.Acknowledge(ctx, notice) })
}

// IsUpcoming implements cloud.UpcomingChecker.
func (c *Cloud) IsUpcoming(group string) bool { return c.inner.IsUpcoming(group) }

// Drift implements cloud.Drifter. It answers from the state last read.
func (c *Cloud) Drift(ctx context.Context, pool cloud.Pool, instance cloud.Instance) (string, error) {
	return c.inner.Drift(ctx, pool, instance)
}

// RepairPolicies implements cloud.Repairer.
func (c *Cloud) RepairPolicies() []cloud.RepairPolicy { return c.inner.RepairPolicies() }

// GPUs implements cloud.GPULabeler.
func (c *Cloud) GPUs(ctx context.Context) (cloud.GPUs, error) { return c.inner.GPUs(ctx) }

// Limits implements cloud.Limiter.
func (c *Cloud) Limits(ctx context.Context) (cloud.Limits, error) { return c.inner.Limits(ctx) }
