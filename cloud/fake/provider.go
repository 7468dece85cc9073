// Package fake is a scriptable provider for tests. It has every ability in package cloud, keeps
// its machines in memory, and is safe for concurrent use.
//
// To test against fewer abilities, hide the rest: struct{ cloud.Launcher }{fake.New()}.
package fake

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/neap/neap/cloud"
)

// Provider is a cloud in memory. Make one with New.
type Provider struct {
	Upcoming

	mu sync.Mutex
	state
}

// state is all that Reset forgets.
type state struct {
	now   func() time.Time
	hooks Hooks
	calls []Call
	// failures are one-shot errors, in the order in which they strike.
	failures map[Op][]failure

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
	p.set(func() {
		p.state = state{
			now:          time.Now,
			failures:     map[Op][]failure{},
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

func (p *Provider) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// SetClock sets where the creation times of machines come from.
func (p *Provider) SetClock(now func() time.Time) { p.set(func() { p.now = now }) }

// AddInstance puts a machine into the cloud behind Neap's back. It changes no group's target.
func (p *Provider) AddInstance(instance cloud.Instance) {
	p.set(func() { p.instances = append(p.instances, instance) })
}

// RemoveInstance takes a machine away behind Neap's back. It changes no group's target.
func (p *Provider) RemoveInstance(id string) { p.set(func() { p.remove(id) }) }

func (s *state) remove(id string) {
	s.instances = slices.DeleteFunc(s.instances, func(i cloud.Instance) bool { return i.ID == id })
}

func (s *state) find(id string) (cloud.Instance, error) {
	if i := slices.IndexFunc(s.instances, func(i cloud.Instance) bool { return i.ID == id }); i >= 0 {
		return s.instances[i], nil
	}
	return cloud.Instance{}, fmt.Errorf("instance %s: %w", id, cloud.ErrNotFound)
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
	err = p.do(ctx, Call{Op: OpInstances}, func() error {
		instances = slices.Clone(p.instances)
		return nil
	})
	return instances, err
}

// Instance looks up one machine.
func (p *Provider) Instance(ctx context.Context, id string) (instance cloud.Instance, err error) {
	err = p.do(ctx, Call{Op: OpInstance, Target: id}, func() (err error) {
		instance, err = p.find(id)
		return err
	})
	return instance, err
}

// Terminate destroys one machine at once.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	return p.do(ctx, Call{Op: OpTerminate, Target: id}, func() error {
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
	return p.do(context.Background(), Call{Op: OpClose}, func() error { return nil })
}
