package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

var sceneZones = []string{"a", "b", "c"}

// scene builds a snapshot for the tests of growth.
type scene struct{ *model.Snapshot }

func newScene() *scene {
	return &scene{&model.Snapshot{Destination: true, Settings: model.DefaultSettings()}}
}

// simpleScene has one pool, "main", that sells 2, 4 and 8 CPUs in three zones, at a little under 1 for each CPU.
func simpleScene() *scene {
	s := newScene()
	s.pool("main")
	for _, zone := range sceneZones {
		s.sell("main", 2, zone, 2)
		s.sell("main", 4, zone, 3.9)
		s.sell("main", 8, zone, 7.7)
	}
	return s
}

func (s *scene) pool(name string) *model.Pool {
	pool := &model.Pool{Name: name, Disruption: model.Disruption{Consolidation: model.Never}}
	s.Pools = append(s.Pools, pool)
	return pool
}

func (s *scene) sell(pool string, cpus int, zone string, price float64) *model.Offering {
	o := &model.Offering{Machine: model.Machine{
		Pool: pool, InstanceType: fmt.Sprint("c", cpus), Zone: zone, CapacityType: model.OnDemand, Price: price,
		Labels:      model.Labels{model.LabelZone: zone, model.LabelPool: pool, model.LabelInstanceType: fmt.Sprint("c", cpus)},
		Allocatable: model.Resources{model.CPU: int64(cpus) * 1000, model.Memory: int64(cpus) << 32, model.Pods: 110},
	}}
	s.Offerings = append(s.Offerings, o)
	return o
}

func (s *scene) groupOf(o *model.Offering, most int) *model.Group {
	o.Group = o.Pool + "-" + o.InstanceType + o.Zone
	g := &model.Group{Name: o.Group, Pool: o.Pool, State: model.GroupExisting, Max: most}
	s.Groups = append(s.Groups, g)
	return g
}

func (s *scene) run(name string, o *model.Offering) *model.Node {
	n := &model.Node{Machine: o.Machine, Name: name, State: model.Ready}
	n.Labels = maps.Clone(o.Labels)
	n.Labels[model.LabelHostname], n.Labels[model.LabelNodeName] = name, name
	s.Nodes = append(s.Nodes, n)
	return n
}

func (s *scene) want(app string, pods int, millicores int64) *model.Shape {
	shape := &model.Shape{
		Namespace: "default", Labels: model.Labels{"app": app}, Owner: "deployment/default/" + app,
		Requests: model.Resources{model.CPU: millicores},
	}
	for i := range pods {
		s.Pending = append(s.Pending, &model.Pod{Name: fmt.Sprintf("default/%s-%d", app, i), Shape: shape})
	}
	return shape
}

// take removes the last pods wanted from the pending ones, and returns them.
func (s *scene) take(pods int) []*model.Pod {
	taken := slices.Clone(s.Pending[len(s.Pending)-pods:])
	s.Pending = s.Pending[:len(s.Pending)-pods]
	return taken
}

func ofApp(app string) model.PodSelector {
	return model.PodSelector{Namespaces: []string{"default"}, Labels: model.Selector{{Key: "app", Operator: model.In, Values: []string{app}}}}
}

func inZone(zone string) model.NodeRule {
	return model.NodeRule{Source: "node selector", Terms: []model.Selector{{{Key: model.LabelZone, Operator: model.In, Values: []string{zone}}}}}
}

func (s *scene) plan(t testing.TB) *model.Plan {
	t.Helper()
	p := Make(s.Snapshot)
	if err := verify.Plan(s.Snapshot, p); err != nil {
		t.Fatalf("the verifier rejects %s: %v", bought(p), err)
	}
	return p
}

// carryOut does what the engine does with a plan: launches become upcoming nodes, and pods may get hints.
func (s *scene) carryOut(p *model.Plan, hints bool) {
	homes := map[string]string{}
	for _, place := range p.Place {
		homes[place.Pod] = place.Node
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

// bought spells a plan's launches, sorted, as "c4a" for type c4 in zone a.
func bought(p *model.Plan) string {
	var names []string
	for _, l := range p.Launch {
		names = append(names, l.InstanceType+l.Zone)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}
