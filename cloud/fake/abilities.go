package fake

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/neap/neap/cloud"
)

// abilities are the answers to the contract's optional questions.
type abilities struct {
	classKinds []string
	pricing    func(cloud.Group) (float64, error)
	limits     cloud.Limits
	gpus       cloud.GPUs
	drift      map[string]string
	repair     []cloud.RepairPolicy
	notices    []cloud.Notice
}

// SetNodeClassKinds sets the kinds of node class that the provider supports.
func (p *Provider) SetNodeClassKinds(kinds ...string) { p.gate.locked(func() { p.classKinds = kinds }) }

// NodeClassKinds returns what was set.
func (p *Provider) NodeClassKinds() (kinds []string) {
	p.gate.locked(func() { kinds = slices.Clone(p.classKinds) })
	return kinds
}

// SetPricing sets the pricing model for groups. Without one, Price is unsupported.
func (p *Provider) SetPricing(pricing func(cloud.Group) (float64, error)) {
	p.gate.locked(func() { p.pricing = pricing })
}

// Price asks the pricing model.
func (p *Provider) Price(_ context.Context, group cloud.Group) (float64, error) {
	var pricing func(cloud.Group) (float64, error)
	p.gate.locked(func() { pricing = p.pricing })
	if pricing == nil {
		return 0, errors.ErrUnsupported
	}
	return pricing(group)
}

// SetLimits sets the floors and ceilings of the cluster.
func (p *Provider) SetLimits(limits cloud.Limits) { p.gate.locked(func() { p.limits = limits }) }

// Limits returns what was set.
func (p *Provider) Limits(context.Context) (limits cloud.Limits, err error) {
	p.gate.locked(func() { limits = p.limits })
	return limits, nil
}

// SetGPUs sets how nodes with GPUs are told.
func (p *Provider) SetGPUs(gpus cloud.GPUs) { p.gate.locked(func() { p.gpus = gpus }) }

// GPUs returns what was set.
func (p *Provider) GPUs(context.Context) (gpus cloud.GPUs, err error) {
	p.gate.locked(func() { gpus = p.gpus })
	return gpus, nil
}

// SetDrift says how a machine has drifted or, with an empty id, how all have. An empty reason takes it back.
func (p *Provider) SetDrift(id, reason string) { p.gate.locked(func() { p.drift[id] = reason }) }

// Drift returns what was set.
func (p *Provider) Drift(_ context.Context, _ cloud.Pool, instance cloud.Instance) (reason string, err error) {
	p.gate.locked(func() { reason = cmp.Or(p.drift[instance.ID], p.drift[""]) })
	return reason, nil
}

// SetRepairPolicies sets which conditions call for a new machine.
func (p *Provider) SetRepairPolicies(policies ...cloud.RepairPolicy) {
	p.gate.locked(func() { p.repair = policies })
}

// RepairPolicies returns what was set.
func (p *Provider) RepairPolicies() (policies []cloud.RepairPolicy) {
	p.gate.locked(func() { policies = slices.Clone(p.repair) })
	return policies
}

// Notify queues a notice.
func (p *Provider) Notify(notice cloud.Notice) {
	p.gate.locked(func() { p.notices = append(p.notices, notice) })
}

// Notices returns, without waiting, the notices that have not been acknowledged.
func (p *Provider) Notices(context.Context) (notices []cloud.Notice, err error) {
	p.gate.locked(func() { notices = slices.Clone(p.notices) })
	return notices, nil
}

// Acknowledge takes a notice off the queue.
func (p *Provider) Acknowledge(ctx context.Context, notice cloud.Notice) error {
	return p.gate.do(ctx, Call{Op: OpAcknowledge, Target: notice.InstanceID}, func() error {
		p.notices = slices.DeleteFunc(p.notices, func(n cloud.Notice) bool { return n == notice })
		return nil
	})
}
