package fit

import (
	"testing"

	"github.com/neap/neap/internal/model"
)

const zone, host = model.LabelZone, model.LabelHostname

func node(name, inZone string, shapes ...*model.Shape) *model.Node {
	n := &model.Node{Name: name, State: model.Ready, Machine: model.Machine{
		Labels:      model.Labels{host: name, model.LabelNodeName: name},
		Allocatable: model.Resources{model.CPU: 4000, model.Memory: 8 << 30, model.VolumeSlots("ebs"): 2},
	}}
	if inZone != "" {
		n.Labels[zone] = inZone
	}
	for _, shape := range shapes {
		n.Pods = append(n.Pods, &model.Pod{Shape: shape})
	}
	return n
}

func app(name string, set ...func(*model.Shape)) *model.Shape {
	shape := &model.Shape{Namespace: "default", Labels: model.Labels{"app": name}, Requests: model.Resources{model.CPU: 500}}
	for _, f := range set {
		f(shape)
	}
	return shape
}

func of(apps ...string) model.PodSelector {
	return model.PodSelector{Namespaces: []string{"default"}, Labels: model.Selector{{Key: "app", Operator: model.In, Values: apps}}}
}

func near(name, key string) func(*model.Shape) {
	return func(s *model.Shape) {
		s.Affinity = append(s.Affinity, model.PodRule{Selector: of(name), TopologyKey: key})
	}
}

func away(name, key string) func(*model.Shape) {
	return func(s *model.Shape) { s.AntiAffinity = []model.PodRule{{Selector: of(name), TopologyKey: key}} }
}

func spreadOver(name, key string, minDomains int) func(*model.Shape) {
	return func(s *model.Shape) {
		s.Spreads = []model.Spread{{Selector: of(name), TopologyKey: key, MaxSkew: 1, MinDomains: minDomains}}
	}
}

func needs(name model.Resource, amount int64) func(*model.Shape) {
	return func(s *model.Shape) { s.Requests = model.Resources{name: amount} }
}

func port(ip string) func(*model.Shape) {
	return func(s *model.Shape) { s.Ports = []model.Port{{IP: ip, Protocol: "TCP", Number: 80}} }
}

func volume(id string) func(*model.Shape) {
	return func(s *model.Shape) { s.Volumes = append(s.Volumes, model.Volume{Driver: "ebs", ID: id}) }
}

func where(key string, op model.Operator, values ...string) func(*model.Shape) {
	return func(s *model.Shape) {
		s.NodeRules = []model.NodeRule{{Terms: []model.Selector{{{Key: key, Operator: op, Values: values}}}}}
	}
}

// with returns a node after a change to it.
func with(n *model.Node, set func(*model.Node)) *model.Node {
	set(n)
	return n
}

func nodes(list ...*model.Node) []*model.Node { return list }

func tainted(key, value string, effect model.Effect) func(*model.Node) {
	return func(n *model.Node) { n.Taints = append(n.Taints, model.Taint{Key: key, Value: value, Effect: effect}) }
}

func labelled(key, value string) func(*model.Node) {
	return func(n *model.Node) { n.Labels[key] = value }
}

func ending(n *model.Node) { n.Pods[0].Terminating = true }

func tolerating(t model.Toleration) func(*model.Shape) {
	return func(s *model.Shape) { s.Tolerations = append(s.Tolerations, t) }
}

// softly makes the rules that a shape has so far soft ones.
func softly(s *model.Shape) {
	for i := range s.Affinity {
		s.Affinity[i].Soft = true
	}
	for i := range s.AntiAffinity {
		s.AntiAffinity[i].Soft = true
	}
	for i := range s.Spreads {
		s.Spreads[i].Soft = true
	}
}

func prefers(weight int32, inZone string) func(*model.Shape) {
	return func(s *model.Shape) {
		s.Preferences = append(s.Preferences, model.Preference{Weight: weight, Selector: model.Selector{{Key: zone, Operator: model.In, Values: []string{inZone}}}})
	}
}

func limited(gib int64) func(*model.Shape) { return func(s *model.Shape) { s.MemoryLimit = gib << 30 } }

func owned(s *model.Shape) { s.Owner = "deployment/default/" + s.Labels["app"] }

func stateOf(list ...*model.Node) *State {
	return New(&model.Snapshot{Cluster: model.Cluster{Nodes: list}})
}

// carefulState applies Neap's own rules, to nodes that are all in a pool which opts into nothing, unless they are called "foreign".
func carefulState(list ...*model.Node) *State {
	pool := &model.Pool{Name: "main", ArchOnRequest: true, KeepsArch: true, SpotOnRequest: true, KeepsSoftRules: true, KeepsApart: true}
	for _, n := range list {
		if n.Name != "foreign" {
			n.Pool = pool.Name
		}
	}
	s := New(&model.Snapshot{Cluster: model.Cluster{Nodes: list}, Supply: model.Supply{Pools: []*model.Pool{pool}}})
	s.ApplyOwnRules()
	return s
}

// checkCase asks about the node "n".
type checkCase struct {
	nodes []*model.Node
	shape *model.Shape
	want  Rule
}

func runChecks(t *testing.T, cases map[string]checkCase) {
	t.Helper()
	for name, c := range cases {
		s := stateOf(c.nodes...)
		if got := s.Check(s.Class(c.shape), s.Node("n")); got.Rule != c.want {
			t.Errorf("%s: the node %v, want %q", name, got, Refusal{Rule: c.want})
		}
		if got := s.Fits(s.Class(c.shape), s.Node("n")); got != (c.want == 0) {
			t.Errorf("%s: Fits is %t, and Check disagrees", name, got)
		}
	}
}
