package fit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
)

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

// spell writes down all that can be read of a state's nodes, and its verdict on some shapes.
func spell(s *State, shapes []*model.Shape) string {
	var b strings.Builder
	for _, n := range s.Nodes() {
		var pods []string
		for _, r := range n.Residents {
			pods = append(pods, fmt.Sprintf("%p:%t:%t", r.Pod, r.Preempted, r.Present()))
		}
		slices.Sort(pods)
		fmt.Fprintln(&b, n.Name, n.Free, n.Closed, n.Removed, pods)
		for _, shape := range shapes {
			fmt.Fprintln(&b, s.Check(s.Class(shape), n), s.HasRoom(s.Class(shape), n))
		}
	}
	return b.String()
}

func TestARevertRestoresTheStateExactly(t *testing.T) {
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 1))
		shapes := randomShapes(r)
		var list []*model.Node
		for i := range 6 {
			list = append(list, node(fmt.Sprint("n", i), fmt.Sprint(i%3), shapes[2*i], shapes[2*i+1]))
		}
		s := stateOf(list...)
		watched := 0
		s.Watch(func(_ *Node, delta int) { watched += delta })
		change := func() {
			n := s.Nodes()[r.IntN(len(s.Nodes()))]
			switch kind := r.IntN(6); {
			case n.Removed || kind == 0:
				s.AddNode("new", &node("new", fmt.Sprint(r.IntN(4))).Machine)
			case kind == 1:
				s.RemoveNode(n)
			case kind == 2:
				s.SetClosed(n, !n.Closed)
			case kind == 3 && len(n.Residents) > 0:
				s.Remove(n.Residents[0])
			case kind == 4 && len(n.Residents) > 0 && !n.Residents[0].Preempted:
				s.Preempt(n.Residents[0])
			default:
				s.Add(&model.Pod{Shape: shapes[r.IntN(len(shapes))]}, n)
			}
		}
		before := spell(s, shapes)
		s.WhatIf(func() {
			for range 10 {
				change()
				s.Try(func() bool {
					change()
					return r.IntN(2) == 0
				})
			}
			if spell(s, shapes) == before {
				t.Fatalf("seed %d: the trial changed nothing", seed)
			}
		})
		if after := spell(s, shapes); after != before || watched != len(list) {
			t.Fatalf("seed %d: the watcher counts %d nodes, and the state is\n%s\nwhere it was\n%s", seed, watched, after, before)
		}
	}
}

func TestATrialUndoesItsCallersBooksLatestFirst(t *testing.T) {
	s := stateOf()
	var undone []string
	note := func(name string) { s.OnRevert(func() { undone = append(undone, name) }) }
	note("outside")
	s.Try(func() bool {
		note("kept")
		return true
	})
	s.WhatIf(func() {
		note("first")
		s.Try(func() bool {
			note("nested")
			return true
		})
	})
	if !slices.Equal(undone, []string{"nested", "first"}) {
		t.Errorf("undone: %v", undone)
	}
}

func TestArrivalsAreThePodsThatAStepLeftInPlace(t *testing.T) {
	s := stateOf(node("n", "a"))
	add := func(name string) *Resident { return s.Add(&model.Pod{Name: name, Shape: app("web")}, s.Node("n")) }
	s.WhatIf(func() {
		add("earlier")
		got := s.Arrivals(func() {
			s.Remove(add("removed"))
			s.WhatIf(func() { add("reverted") })
			add("stays")
		})
		if len(got) != 1 || got[0].Pod.Name != "stays" || !got[0].Planned() {
			t.Errorf("got %d arrivals: %v", len(got), got)
		}
	})
}

func TestNewMachinesGetTheirDaemonsOnce(t *testing.T) {
	agent := app("agent", func(s *model.Shape) { s.Daemon = true })
	coming := func(n *model.Node) { n.State = model.Upcoming }
	s := New(&model.Snapshot{Cluster: model.Cluster{
		Daemons: []*model.Shape{agent, app("gpu", where("gpu", model.Exists))},
		Nodes:   nodes(node("ready", "a"), with(node("bare", "a"), coming), with(node("started", "a", agent), coming)),
	}})
	s.AddNode("added", &node("added", "a").Machine)
	var free []int64
	for _, n := range s.Nodes() {
		free = append(free, n.Free[CPU])
	}
	if !slices.Equal(free, []int64{4000, 3500, 3500, 3500}) {
		t.Errorf("the free CPU is %v", free)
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
