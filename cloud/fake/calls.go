package fake

import (
	"context"
	"slices"

	"github.com/neap/neap/cloud"
)

// Op names a method of the contract.
type Op string

// The methods that are logged and can be made to fail.
const (
	OpInstances      Op = "Instances"
	OpInstance       Op = "Instance"
	OpTerminate      Op = "Terminate"
	OpMachineTypes   Op = "MachineTypes"
	OpLaunch         Op = "Launch"
	OpGroups         Op = "Groups"
	OpGrow           Op = "Grow"
	OpGrowAtomically Op = "GrowAtomically"
	OpCancel         Op = "Cancel"
	OpCreateGroup    Op = "CreateGroup"
	OpDeleteGroup    Op = "DeleteGroup"
	OpAcknowledge    Op = "Acknowledge"
	OpClose          Op = "Close"
)

// Call is one entry of the call log.
type Call struct {
	Op Op
	// Target is the instance, group or pool that the call was about.
	Target string
	// From and To are the targets given to Grow, GrowAtomically and Cancel.
	From, To int
	// Request is the argument of Launch.
	Request cloud.LaunchRequest
}

// Calls returns the calls of the given kinds so far, or all of them, failed ones included.
func (p *Provider) Calls(ops ...Op) (calls []Call) {
	p.gate.locked(func() {
		calls = slices.DeleteFunc(slices.Clone(p.gate.calls), func(c Call) bool { return len(ops) > 0 && !slices.Contains(ops, c.Op) })
	})
	return calls
}

// FailNext makes the next call of a kind return err and have no effect. Several queue up.
func (p *Provider) FailNext(op Op, err error) {
	p.gate.locked(func() { p.gate.failures[op] = append(p.gate.failures[op], failure{err: err}) })
}

// LoseNextReply makes the next call of a kind take effect, and then time out.
func (p *Provider) LoseNextReply(op Op) {
	p.gate.locked(func() {
		p.gate.failures[op] = append(p.gate.failures[op], failure{err: context.DeadlineExceeded, late: true})
	})
}

// Hooks are called before the provider acts, with no lock held, so they may call it. An error
// from one is returned to the caller, and the call has no effect. Any may be nil.
type Hooks struct {
	// OnScaleUp is called by Grow and GrowAtomically, and by Cancel with a negative delta.
	OnScaleUp func(group string, delta int) error
	// OnScaleDown is called by Terminate. The group is empty for a single machine.
	OnScaleDown func(group, id string) error
	OnCreate    func(group string) error
	OnDelete    func(group string) error
	// HasInstance is called by Instance, which reports the machine gone if it returns false.
	HasInstance func(id string) (bool, error)
}

// SetHooks replaces all hooks.
func (p *Provider) SetHooks(hooks Hooks) { p.gate.locked(func() { p.gate.hooks = hooks }) }
