package fake

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/neap/neap/cloud"
)

// launch is a request with its outcome, which a repeat of its token gets again.
type launch struct {
	request   cloud.LaunchRequest
	instances []cloud.Instance
	err       error
}

// SetCatalog sets what is sold to pools that have no catalog of their own.
func (p *Provider) SetCatalog(types []cloud.MachineType) { p.gate.locked(func() { p.catalog = types }) }

// SetPoolCatalog sets what is sold to one pool.
func (p *Provider) SetPoolCatalog(pool string, types []cloud.MachineType) {
	p.gate.locked(func() { p.poolCatalogs[pool] = types })
}

// SetPoolError makes MachineTypes fail for one pool, until it is set to nil.
func (p *Provider) SetPoolError(pool string, err error) {
	p.gate.locked(func() { p.poolErrors[pool] = err })
}

// SetSoldOut makes launches and groups fail to get an offering that the catalog still lists.
func (p *Provider) SetSoldOut(choice cloud.Choice, soldOut bool) {
	p.gate.locked(func() { p.soldOut[choice] = soldOut })
}

// CapCreates allows n more machines, by launch or by group, and then refuses with a quota error.
// A negative n lifts the cap.
func (p *Provider) CapCreates(n int) { p.gate.locked(func() { p.createsLeft = n }) }

// MachineTypes returns the pool's catalog, with the machines that exist taken off finite offerings.
func (p *Provider) MachineTypes(ctx context.Context, pool cloud.Pool) (types []cloud.MachineType, err error) {
	err = p.gate.do(ctx, Call{Op: OpMachineTypes, Target: pool.Name}, func() error {
		if err := p.poolErrors[pool.Name]; err != nil {
			return err
		}
		for _, t := range p.catalogOf(pool.Name) {
			t.Offerings = slices.Clone(t.Offerings)
			for i, o := range t.Offerings {
				if o.Available != nil {
					t.Offerings[i].Available = new(p.left(t, o))
				}
			}
			types = append(types, t)
		}
		return nil
	})
	return types, err
}

func (s *state) catalogOf(pool string) []cloud.MachineType {
	if types, ok := s.poolCatalogs[pool]; ok {
		return types
	}
	return s.catalog
}

func (s *state) lookUp(pool string, choice cloud.Choice) (cloud.MachineType, cloud.Offering, bool) {
	for _, t := range s.catalogOf(pool) {
		for _, o := range t.Offerings {
			if choiceOf(t, o) == choice {
				return t, o, true
			}
		}
	}
	return cloud.MachineType{}, cloud.Offering{}, false
}

func choiceOf(t cloud.MachineType, o cloud.Offering) cloud.Choice {
	return cloud.Choice{MachineType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}
}

// left is what remains of a finite offering.
func (s *state) left(t cloud.MachineType, o cloud.Offering) int {
	left := *o.Available
	for _, instance := range s.instances {
		if instance.Choice == choiceOf(t, o) {
			left--
		}
	}
	return max(0, left)
}

// Launch starts machines that are running at once. Like a real cloud, it refuses a changed
// request under a token that it has seen.
func (p *Provider) Launch(ctx context.Context, req cloud.LaunchRequest) (instances []cloud.Instance, err error) {
	err = p.gate.do(ctx, Call{Op: OpLaunch, Target: req.Pool.Name, Request: req}, func() error {
		outcome, seen := p.launches[req.Token]
		if !seen {
			outcome = p.launch(req)
			p.launches[req.Token] = outcome
		} else if !reflect.DeepEqual(outcome.request, req) {
			return errors.New("the token " + req.Token + " was used for another request")
		}
		instances = slices.Clone(outcome.instances)
		return outcome.err
	})
	if _, definite := cloud.Definite(err); err != nil && !definite {
		return nil, err
	}
	return instances, err
}

func (s *state) launch(req cloud.LaunchRequest) launch {
	outcome := launch{request: req}
	for range req.Count {
		i := slices.IndexFunc(req.Choices, func(choice cloud.Choice) bool {
			t, o, listed := s.lookUp(req.Pool.Name, choice)
			return listed && !s.soldOut[choice] && (o.Available == nil || s.left(t, o) > 0)
		})
		if i < 0 {
			outcome.err = &cloud.Error{Kind: cloud.NoCapacity, Choices: req.Choices, Message: "sold out"}
			break
		}
		instance, ok := s.start(cloud.Instance{Choice: req.Choices[i], Pool: req.Pool.Name, Token: req.Token})
		if !ok {
			outcome.err = capReached()
			break
		}
		outcome.instances = append(outcome.instances, instance)
	}
	return outcome
}

func capReached() *cloud.Error {
	return &cloud.Error{Kind: cloud.Quota, Message: "the cap on creates is reached"}
}
