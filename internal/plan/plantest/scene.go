// Package plantest builds snapshots for the tests of the planner's packages, and spells the plans made for them.
//
// Begin with SimpleScene for a test of what is bought, and with NewFleet for one of what is removed.
package plantest

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/verify"
)

// Zones are those in which a simple scene sells.
var Zones = []string{"a", "b", "c"}

// Scene builds a snapshot for the tests of growth.
type Scene struct{ *model.Snapshot }

// NewScene returns a destination with no pools.
func NewScene() *Scene {
	return &Scene{&model.Snapshot{Destination: true, Settings: model.DefaultSettings()}}
}

// SimpleScene has one pool, "main", that sells 2, 4 and 8 CPUs in three zones, at a little under 1 for each CPU.
func SimpleScene() *Scene {
	s := NewScene()
	s.Pool("main")
	for _, zone := range Zones {
		s.Sell("main", 2, zone, 2)
		s.Sell("main", 4, zone, 3.9)
		s.Sell("main", 8, zone, 7.7)
	}
	return s
}

// Pool adds a pool that never consolidates.
func (s *Scene) Pool(name string) *model.Pool {
	pool := &model.Pool{Name: name, Disruption: model.Disruption{Consolidation: model.Never}}
	s.Pools = append(s.Pools, pool)
	return pool
}

// Sell adds an on-demand offering with 4 GiB for each CPU.
func (s *Scene) Sell(pool string, cpus int, zone string, price float64) *model.Offering {
	o := &model.Offering{Machine: model.Machine{
		Pool: pool, InstanceType: fmt.Sprint("c", cpus), Zone: zone, CapacityType: model.OnDemand, Price: price,
		Labels:      model.Labels{model.LabelZone: zone, model.LabelPool: pool, model.LabelInstanceType: fmt.Sprint("c", cpus)},
		Allocatable: model.Resources{model.CPU: int64(cpus) * 1000, model.Memory: int64(cpus) << 32, model.Pods: 110},
	}}
	s.Offerings = append(s.Offerings, o)
	return o
}

// GroupOf has an offering sold through a new group, which has a maximum.
func (s *Scene) GroupOf(o *model.Offering, most int) *model.Group {
	o.Group = o.Pool + "-" + o.InstanceType + o.Zone
	g := &model.Group{Name: o.Group, Pool: o.Pool, State: model.GroupExisting, Max: most}
	s.Groups = append(s.Groups, g)
	return g
}

// Run adds a ready node of an offering.
func (s *Scene) Run(name string, o *model.Offering) *model.Node {
	n := &model.Node{Machine: o.Machine, Name: name, State: model.Ready}
	n.Labels = maps.Clone(o.Labels)
	n.Labels[model.LabelHostname] = name
	n.Labels[model.LabelNodeName] = name
	s.Nodes = append(s.Nodes, n)
	return n
}

// Want adds the waiting pods of a new workload.
func (s *Scene) Want(app string, pods int, millicores int64) *model.Shape {
	shape := &model.Shape{
		Namespace: "default", Labels: model.Labels{"app": app}, Owner: "deployment/default/" + app,
		Requests: model.Resources{model.CPU: millicores},
	}
	for i := range pods {
		s.Pending = append(s.Pending, &model.Pod{Name: fmt.Sprintf("default/%s-%d", app, i), Shape: shape})
	}
	return shape
}

// Take removes the last pods wanted from the pending ones, and returns them.
func (s *Scene) Take(pods int) []*model.Pod {
	taken := slices.Clone(s.Pending[len(s.Pending)-pods:])
	s.Pending = s.Pending[:len(s.Pending)-pods]
	return taken
}

// Plan makes the scene's plan, and fails the test if the verifier rejects it.
func (s *Scene) Plan(t testing.TB) *model.Plan {
	t.Helper()
	p := plan.Make(s.Snapshot)
	if err := verify.Plan(s.Snapshot, p); err != nil {
		t.Fatalf("the verifier rejects %s: %v", Bought(p), err)
	}
	return p
}

// CarryOut does what the engine does with a plan: launches become upcoming nodes, and pods may get hints.
func (s *Scene) CarryOut(p *model.Plan, hints bool) {
	homes := map[string]string{}
	for _, placed := range p.Place {
		homes[placed.Pod] = placed.Node
	}
	for _, l := range p.Launch {
		o := s.Offerings[slices.IndexFunc(s.Offerings, func(o *model.Offering) bool { return o.Pool == l.Pool && o.Key() == l.Key })]
		s.Nodes = append(s.Nodes, &model.Node{Machine: o.Machine, Name: l.Name, State: model.Upcoming})
		for _, g := range s.Groups {
			if g.Name == l.Group && g.State == model.GroupTheoretical {
				g.State = model.GroupUpcoming
				s.Pools[slices.IndexFunc(s.Pools, func(pool *model.Pool) bool { return pool.Name == g.Pool })].MaxNewGroups--
			}
		}
		if o.Available != nil {
			o.Available = new(*o.Available - 1)
		}
		for _, pod := range l.Pods {
			homes[pod] = l.Name
		}
	}
	pods := slices.Clone(s.Pending)
	for _, n := range s.Nodes {
		pods = append(pods, n.Pods...)
		if slices.Contains(p.Reopen, n.Name) {
			n.State = model.Ready
			n.Going = ""
		}
	}
	for _, pod := range pods {
		if hints {
			pod.Nominated = homes[pod.Name]
		}
	}
}
