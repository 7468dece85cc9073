package fit

import (
	"fmt"
	"math/rand/v2"
	"slices"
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

func TestCheck(t *testing.T) {
	with := func(n *model.Node, set func(*model.Node)) *model.Node { set(n); return n }
	unjoined := func(n *model.Node) {
		n.Labels = model.Labels{}
		n.Uncertain = []string{zone}
	}
	web := app("web")
	db := app("db")
	for name, c := range map[string]struct {
		nodes []*model.Node
		shape *model.Shape
		want  Rule
	}{
		"too large":                         {[]*model.Node{node("n", "a", web)}, app("x", needs(model.CPU, 3501)), Insufficient},
		"an unlisted resource":              {[]*model.Node{node("n", "a")}, app("x", needs(model.GPU, 1)), Insufficient},
		"overcommitted in another resource": {[]*model.Node{node("n", "a", app("x", needs(model.Memory, 9<<30)))}, web, 0},
		"cordoned":                          {[]*model.Node{with(node("n", "a"), func(n *model.Node) { n.Cordoned = true })}, web, Cordon},
		"closing":                           {[]*model.Node{with(node("n", "a"), func(n *model.Node) { n.State = model.Closing })}, web, NodeClosed},
		"tainted":                           {[]*model.Node{with(node("n", "a"), func(n *model.Node) { n.Taints = []model.Taint{{Effect: model.NoExecute}} })}, web, Taint},
		"a port on every address":           {[]*model.Node{node("n", "a", app("x", port("")))}, app("y", port("10.0.0.1")), PortTaken},
		"a port on another address":         {[]*model.Node{node("n", "a", app("x", port("10.0.0.2")))}, app("y", port("10.0.0.1")), 0},
		"a volume already attached":         {[]*model.Node{node("n", "a", app("x", volume("v"), volume("")))}, app("y", volume("v")), 0},
		"a volume too many":                 {[]*model.Node{node("n", "a", app("x", volume("v"), volume("")))}, app("y", volume("w")), Insufficient},
		"an uncertain label":                {[]*model.Node{with(node("n", ""), unjoined)}, app("x", where(zone, model.NotIn, "a")), NodeRule},
		"a name to come":                    {[]*model.Node{with(node("n", ""), unjoined)}, app("x", where(host, model.Exists)), 0},
		"affinity within the zone":          {[]*model.Node{node("n", "a"), node("m", "a", db)}, app("x", near("db", zone)), 0},
		"affinity to two different pods":    {[]*model.Node{node("n", "a", db, web)}, app("x", near("db", zone), near("web", zone)), Affinity},
		"the first of its kind":             {[]*model.Node{node("n", "a")}, app("db", near("db", zone)), 0},
		"the second of its kind":            {[]*model.Node{node("n", "a"), node("m", "b", db)}, app("db", near("db", zone)), Affinity},
		"anti-affinity":                     {[]*model.Node{node("n", "a"), node("m", "a", db)}, app("x", away("db", zone)), AntiAffinity},
		"anti-affinity without the label":   {[]*model.Node{node("n", "", db)}, app("x", away("db", zone)), 0},
		"another pod's anti-affinity":       {[]*model.Node{node("n", "a", app("x", away("db", host)))}, db, Repelled},
		"skewed":                            {[]*model.Node{node("n", "a", web), node("m", "b")}, app("web", spreadOver("web", zone, 0)), Spread},
		"level":                             {[]*model.Node{node("n", "a", web), node("m", "b", web)}, app("web", spreadOver("web", zone, 0)), 0},
		"too few domains":                   {[]*model.Node{node("n", "a", web), node("m", "b", web)}, app("web", spreadOver("web", zone, 3)), Spread},
		"a domain that the pod may not use": {[]*model.Node{node("n", "a", web), node("m", "b")}, app("web", spreadOver("web", zone, 0), where(zone, model.In, "a")), 0},
	} {
		if got := Check(&model.Snapshot{Cluster: model.Cluster{Nodes: c.nodes}}, c.shape, "n"); got.Rule != c.want {
			t.Errorf("%s: the node %v, want %q", name, got, Refusal{Rule: c.want})
		}
	}
}

func randomShapes(r *rand.Rand) []*model.Shape {
	var shapes []*model.Shape
	for i := range 12 {
		other := fmt.Sprint(r.IntN(4))
		key := []string{zone, host}[r.IntN(2)]
		rules := []func(*model.Shape){near(other, key), away(other, key), spreadOver(other, key, r.IntN(3)), port(""), volume(other), where(zone, model.NotIn, "0")}
		shapes = append(shapes, app(fmt.Sprint(i%4), rules[r.IntN(len(rules))], rules[r.IntN(len(rules))]))
	}
	return shapes
}

// After any changes, kept or reverted, a state must answer as one compiled afresh does.
func TestAChangedStateAgreesWithAFreshOne(t *testing.T) {
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 0))
		shapes := randomShapes(r)
		s := New(&model.Snapshot{})
		made := 0
		live := func() []*Node {
			return slices.DeleteFunc(slices.Clone(s.Nodes()), func(n *Node) bool { return n.Removed })
		}
		var change func(depth int)
		change = func(depth int) {
			nodes := live()
			c := s.Class(shapes[r.IntN(len(shapes))])
			if len(nodes) == 0 || r.IntN(5) == 0 {
				made++
				m := node(fmt.Sprint("n", made), fmt.Sprint(r.IntN(3))).Machine
				if r.IntN(2) == 0 {
					m.Labels = model.Labels{zone: m.Labels[zone]}
				}
				s.AddNode("", &m)
				return
			}
			switch n, kind := nodes[r.IntN(len(nodes))], r.IntN(12); {
			case kind == 0:
				s.RemoveNode(n)
			case kind == 1 && len(n.Residents) > 0:
				s.Remove(n.Residents[r.IntN(len(n.Residents))])
			case kind < 4 && depth < 2:
				s.Try(func() bool {
					for range 5 {
						change(depth + 1)
					}
					return r.IntN(2) == 0
				})
			case s.Fits(c, n) || kind == 4:
				s.Add(&model.Pod{Shape: c.Shape}, n)
			}
		}
		for range 60 {
			change(0)
		}
		snap := &model.Snapshot{}
		for _, n := range live() {
			copied := &model.Node{Machine: *n.Machine, State: model.Ready}
			for _, resident := range n.Residents {
				copied.Pods = append(copied.Pods, resident.Pod)
			}
			snap.Nodes = append(snap.Nodes, copied)
		}
		fresh := New(snap)
		for _, shape := range shapes {
			roomy := slices.Collect(s.WithRoom(s.Class(shape), 0))
			for i, n := range live() {
				got := s.Check(s.Class(shape), n)
				want := fresh.Check(fresh.Class(shape), fresh.Nodes()[i])
				if got.OK() != want.OK() || got.OK() != s.Fits(s.Class(shape), n) || got.OK() && !slices.Contains(roomy, n) {
					t.Fatalf("seed %d: node %d %v, but compiled afresh it %v", seed, i, got, want)
				}
			}
		}
	}
}

func BenchmarkNew(b *testing.B) {
	for _, nodes := range []int{1000, 5000} {
		snap := &model.Snapshot{}
		shapes := make([]*model.Shape, nodes)
		for i := range shapes {
			shapes[i] = app(fmt.Sprint(i))
		}
		for i := range nodes {
			var pods []*model.Shape
			for k := range 30 {
				pods = append(pods, shapes[(i*31+k*97)%nodes])
			}
			snap.Nodes = append(snap.Nodes, node(fmt.Sprint(i), "a", pods...))
		}
		b.Run(fmt.Sprintf("nodes=%d/pods=%d", nodes, 30*nodes), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				New(snap)
			}
		})
	}
}
