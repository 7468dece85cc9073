// Package fake is a scriptable provider for tests. It has every ability in package cloud, keeps
// its machines in memory, and is safe for concurrent use.
//
// It has no delays and does nothing unasked: a machine runs or is gone as soon as the call returns,
// and a test scripts each failure and each late delivery. Neap's simulator has a cloud of its own
// for the opposite need, in which machines boot, stop and are replaced as a clock runs.
//
// To test against fewer abilities, hide the rest: struct{ cloud.Launcher }{fake.New()}.
package fake

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
)

// Provider is a cloud in memory. Make one with New.
type Provider struct {
	Upcoming

	// state is read and written only inside gate.locked or gate.do.
	gate gate
	state
}

// state is what the cloud holds and sells.
type state struct {
	now func() time.Time

	catalog      []cloud.MachineType
	poolCatalogs map[string][]cloud.MachineType
	poolErrors   map[string]error
	soldOut      map[cloud.Choice]bool
	// createsLeft is negative when there is no cap.
	createsLeft int

	serial    int
	instances []cloud.Instance
	launches  map[string]launch

	groups      []*cloud.Group
	undelivered map[string]bool
	async       bool

	abilities
}

// New returns a provider that sells the Default catalog and has no machines or groups.
func New() *Provider {
	p := &Provider{}
	p.Reset()
	return p
}

// Reset makes the provider as New returned it.
func (p *Provider) Reset() {
	p.upcoming.Clear()
	p.gate.locked(func() {
		p.gate.reset(p.groupOf)
		p.state = state{
			now:          time.Now,
			catalog:      Default(),
			poolCatalogs: map[string][]cloud.MachineType{},
			poolErrors:   map[string]error{},
			soldOut:      map[cloud.Choice]bool{},
			createsLeft:  -1,
			launches:     map[string]launch{},
			undelivered:  map[string]bool{},
			abilities:    abilities{drift: map[string]string{}},
		}
	})
}

// SetClock sets where the creation times of machines come from.
func (p *Provider) SetClock(now func() time.Time) { p.gate.locked(func() { p.now = now }) }

// AddInstance puts a machine into the cloud behind Neap's back. It changes no group's target.
func (p *Provider) AddInstance(instance cloud.Instance) {
	p.gate.locked(func() { p.instances = append(p.instances, instance) })
}

// RemoveInstance takes a machine away behind Neap's back. It changes no group's target.
func (p *Provider) RemoveInstance(id string) { p.gate.locked(func() { p.remove(id) }) }

func (s *state) remove(id string) {
	s.instances = slices.DeleteFunc(s.instances, func(i cloud.Instance) bool { return i.ID == id })
}

func (s *state) find(id string) (cloud.Instance, error) {
	if i := slices.IndexFunc(s.instances, func(i cloud.Instance) bool { return i.ID == id }); i >= 0 {
		return s.instances[i], nil
	}
	return cloud.Instance{}, fmt.Errorf("instance %s: %w", id, cloud.ErrNotFound)
}

// groupOf is empty for a single machine, and for an id that names none.
func (s *state) groupOf(id string) string {
	instance, _ := s.find(id)
	return instance.Group
}

// start makes one machine, if the cap on creates allows.
func (s *state) start(instance cloud.Instance) (cloud.Instance, bool) {
	if s.createsLeft == 0 {
		return instance, false
	}
	if s.createsLeft > 0 {
		s.createsLeft--
	}
	s.serial++
	instance.Created = s.now()
	instance.State = cloud.Running
	instance.ID = fmt.Sprintf("fake:///i-%04d", s.serial)
	s.instances = append(s.instances, instance)
	return instance, true
}

// Name returns "fake".
func (*Provider) Name() string { return "fake" }

// Instances lists every machine, oldest first.
func (p *Provider) Instances(ctx context.Context) (instances []cloud.Instance, err error) {
	err = p.gate.do(ctx, Call{Op: OpInstances}, func() error {
		instances = slices.Clone(p.instances)
		return nil
	})
	return instances, err
}

// Instance looks up one machine.
func (p *Provider) Instance(ctx context.Context, id string) (instance cloud.Instance, err error) {
	err = p.gate.do(ctx, Call{Op: OpInstance, Target: id}, func() (err error) {
		instance, err = p.find(id)
		return err
	})
	return instance, err
}

// Terminate destroys one machine at once.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	return p.gate.do(ctx, Call{Op: OpTerminate, Target: id}, func() error {
		instance, err := p.find(id)
		if err != nil {
			return err
		}
		p.remove(id)
		if g, err := p.group(instance.Group); err == nil {
			g.Target = max(0, g.Target-1)
		}
		return nil
	})
}

// Close does nothing but appear among the Calls.
func (p *Provider) Close() error {
	return p.gate.do(context.Background(), Call{Op: OpClose}, func() error { return nil })
}
