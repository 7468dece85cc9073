package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

// randomScene draws on every rule and limit that growth knows.
func randomScene(seed uint64) *scene {
	r := rand.New(rand.NewPCG(seed, 7))
	one := func(in int) bool { return r.IntN(in) == 0 }
	s := newScene()
	s.GrowOnly = one(2)
	for _, name := range []string{"main", "other"}[:1+r.IntN(2)] {
		pool := s.pool(name)
		pool.Weight = int32(r.IntN(2))
		pool.OnDemandFloor = r.IntN(6) / 4
		pool.SpotTypes = r.IntN(3)
		pool.MaxNewGroups = r.IntN(3)
		if one(4) {
			pool.Limits.Nodes = new(r.IntN(8))
		}
		if one(5) {
			pool.Limits.Resources = model.Resources{model.CPU: int64(r.IntN(40)) * 1000}
		}
		if one(6) {
			pool.Fixed = one(2)
			pool.MinNodes = r.IntN(4)
		} else if one(6) {
			pool.Headroom = []model.Headroom{{Requests: model.Resources{model.CPU: 900}, Count: r.IntN(5)}}
		}
		grouped := one(3)
		for _, cpus := range []int{2, 4, 16} {
			for _, zone := range sceneZones[:2+r.IntN(2)] {
				o := s.sell(name, cpus, zone, float64(cpus)*(1+float64(r.IntN(3))/10))
				o.CapacityType = []model.CapacityType{model.OnDemand, model.OnDemand, model.Spot, model.Reserved}[r.IntN(4)]
				o.InstanceType += name
				if one(5) || o.CapacityType == model.Reserved {
					o.Available = new(r.IntN(3))
				}
				if one(10) {
					o.Avoid = &model.Blocker{Reason: model.BackedOff}
				}
				if one(10) {
					o.Taints = []model.Taint{{Key: "special", Effect: model.NoSchedule}}
				}
				if grouped {
					g := s.groupOf(o, r.IntN(6))
					g.Priority, g.Options.ZeroOrMax, g.Min = int32(r.IntN(2)), one(8), min(r.IntN(9)/8, g.Max)
					if one(4) {
						g.State = model.GroupTheoretical
						g.Min = 0
					}
				}
			}
		}
	}
	if one(2) {
		s.Daemons = []*model.Shape{{Namespace: "default", Owner: "daemonset/default/agent", Daemon: true, Requests: model.Resources{model.CPU: 100}}}
	}
	var nodes []*model.Node
	for i := range r.IntN(5) {
		n := s.run(fmt.Sprint("n", i), s.Offerings[r.IntN(len(s.Offerings))])
		n.State = []model.NodeState{model.Ready, model.Ready, model.Ready, model.Upcoming, model.Unready, model.Closing, model.Leaving}[r.IntN(7)]
		if onItsWayOut(n) {
			n.Going = model.Underutilized
		}
		nodes = append(nodes, n)
	}
	apps := 1 + r.IntN(6)
	for app := range apps {
		name := fmt.Sprint("app", app)
		shape := s.want(name, 1+r.IntN(9), int64(100+r.IntN(4)*r.IntN(1000)))
		shape.Priority = []int32{0, 0, 0, 5, 10, -20}[r.IntN(6)]
		for range r.IntN(3) {
			selected := name
			if one(3) {
				selected = fmt.Sprint("app", r.IntN(apps))
			}
			addRandomRule(r, shape, selected)
		}
		if len(nodes) > 0 && one(2) {
			n := nodes[r.IntN(len(nodes))]
			n.Pods = append(n.Pods, &model.Pod{Name: "default/" + name + "-old", Shape: shape, Ready: true, Terminating: one(8)})
		}
	}
	return s
}

func addRandomRule(r *rand.Rand, shape *model.Shape, selected string) {
	key := []string{model.LabelZone, model.LabelHostname}[r.IntN(2)]
	switch r.IntN(10) {
	case 0, 1, 2:
		if !slices.ContainsFunc(shape.Spreads, func(sp model.Spread) bool { return sp.TopologyKey == key }) {
			shape.Spreads = append(shape.Spreads, model.Spread{Selector: ofApp(selected), TopologyKey: key, MaxSkew: 1 + r.IntN(2), MinDomains: r.IntN(4), Soft: r.IntN(5) == 0})
		}
	case 3:
		shape.AntiAffinity = append(shape.AntiAffinity, model.PodRule{Selector: ofApp(selected), TopologyKey: key, Soft: r.IntN(5) == 0})
	case 4:
		shape.Affinity = append(shape.Affinity, model.PodRule{Selector: ofApp(selected), TopologyKey: key, Soft: r.IntN(5) == 0})
	case 5:
		shape.NodeRules = append(shape.NodeRules, inZone(sceneZones[r.IntN(3)]))
	case 6:
		shape.Ports = []model.Port{{Protocol: "TCP", Number: int32(80 + r.IntN(2))}}
	case 7:
		shape.Gang = selected
	case 8:
		shape.DomainCaps = append(shape.DomainCaps, model.DomainCap{Selector: ofApp(selected), TopologyKey: key, Max: 1 + r.IntN(3)})
	default:
		shape.Tolerations = []model.Toleration{{AnyValue: true}}
	}
}

const randomScenes = 300

func TestRandomPlansPassTheVerifier(t *testing.T) {
	launched := 0
	refused := 0
	for seed := range uint64(randomScenes) {
		s := randomScene(seed)
		p := Make(s.Snapshot)
		if err := verify.Plan(s.Snapshot, p); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
		if seed%8 == 0 && !reflect.DeepEqual(p, Make(randomScene(seed).Snapshot)) {
			t.Errorf("seed %d: a second run gave another plan", seed)
		}
		launched = launched + min(len(p.Launch), 1)
		refused = refused + min(len(p.Unschedulable), 1)
	}
	if launched < randomScenes/2 || refused < randomScenes/10 {
		t.Errorf("only %d plans launch and %d refuse something", launched, refused)
	}
}

// Once a plan's machines are on their way, the next plan buys nothing for the pods that it placed.
func TestRandomPlansAreStable(t *testing.T) {
	for seed := range uint64(randomScenes) {
		s := randomScene(seed)
		s.GrowOnly = true
		first := Make(s.Snapshot)
		if len(first.Unschedulable) > 0 {
			continue
		}
		s.carryOut(first, true)
		if second := Make(s.Snapshot); len(second.Launch)+len(second.Unschedulable) > 0 {
			t.Errorf("seed %d: after %s, the next plan has %s and refuses %v", seed, bought(first), bought(second), second.Unschedulable)
		}
	}
}

// A pod is not refused while some machine that would take it could still be bought.
func TestRandomPlansLeaveNoPodThatCouldRun(t *testing.T) {
	for seed := range uint64(randomScenes) {
		s := randomScene(seed)
		// Expendable pods are placed last, so a pod that is drawn to one waits for the next plan.
		s.Pending = slices.DeleteFunc(s.Pending, func(pod *model.Pod) bool { return pod.Shape.Priority < 0 })
		p := newPlanner(s.Snapshot)
		p.grow()
		for _, u := range p.plan.Unschedulable {
			at := slices.IndexFunc(s.Pending, func(pod *model.Pod) bool { return pod.Name == u.Pod })
			if at < 0 || u.Reason != model.NoOfferingFits && u.Reason != model.LimitReached {
				continue
			}
			if p.nearestMiss(p.state.Class(s.Pending[at].Shape)).hurdle == cleared {
				t.Errorf("seed %d: a machine could be bought for %s, which is refused: %s", seed, u.Pod, u.Detail)
				break
			}
		}
	}
}

func TestPlanAndBoundAgainstBruteForce(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 8))
		s := newScene()
		s.pool("main")
		for _, cpus := range []int{1, 2, 3, 4, 8} {
			s.sell("main", cpus, "a", float64(cpus)*(0.6+r.Float64()))
		}
		for i := range 1 + r.IntN(7) {
			s.want(fmt.Sprint("app", i), 1, int64(100+100*r.IntN(40)))
		}
		// cheapest puts each pod in turn with earlier ones or on its own.
		var cheapest func(pods []*model.Pod, loads []int64) float64
		cheapest = func(pods []*model.Pod, loads []int64) (cost float64) {
			if len(pods) == 0 {
				for _, load := range loads {
					price := math.Inf(1)
					for _, o := range s.Offerings {
						if o.Allocatable[model.CPU] >= load {
							price = min(price, o.Price)
						}
					}
					cost += price
				}
				return cost
			}
			cpu := pods[0].Shape.Requests[model.CPU]
			cost = cheapest(pods[1:], append(slices.Clone(loads), cpu))
			for i := range loads {
				loads[i] += cpu
				cost = min(cost, cheapest(pods[1:], loads))
				loads[i] -= cpu
			}
			return cost
		}
		optimum := cheapest(s.Pending, nil)
		p := s.plan(t)
		if math.Abs(p.Cost.After-optimum) > 1e-6 || p.Cost.LowerBound > optimum || new(Prover).Bound(s.Snapshot) > optimum || p.Cost.LowerBound <= 0 {
			t.Errorf("seed %d: %+v and a bound of %v, where the optimum is %v", seed, p.Cost, new(Prover).Bound(s.Snapshot), optimum)
		}
	}
}

// BenchmarkSmallPlan is the plan that a running controller makes most often: a few dozen pods, on a catalog of 300 offerings.
func BenchmarkSmallPlan(b *testing.B) {
	s := newScene()
	s.GrowOnly = true
	s.pool("main")
	for i := range 300 {
		cpus := 2 << (i / 3 % 6)
		o := s.sell("main", cpus, sceneZones[i%3], float64(cpus)*(1+float64(i/18)/20))
		o.InstanceType = fmt.Sprint("type", i/3)
		o.Allocatable[model.Memory] = int64(cpus*(2+i/18)) << 30
	}
	for i := range 6 {
		shape := s.want(fmt.Sprint("app", i), 2+i, int64(250+i*370))
		shape.Requests[model.Memory] = int64(1+i*i%5) << 30
		if i%3 == 0 {
			zoneSpread(shape)
		}
	}
	b.ReportAllocs()
	for b.Loop() {
		Make(s.Snapshot)
	}
}

// BenchmarkGrowthInALargeCluster plans for a burst of waiting pods beside 5,000 nodes and 150,000 running pods.
func BenchmarkGrowthInALargeCluster(b *testing.B) {
	for _, limited := range []bool{false, true} {
		s := simpleScene()
		s.GrowOnly = true
		for i := range 5000 {
			shape := s.want(fmt.Sprint("app", i), 30, int64(200+i%60))
			s.run(fmt.Sprint("n", i), s.Offerings[2+i%3*3]).Pods = s.take(30)
			if i%10 == 0 {
				shape.AntiAffinity = onHost(fmt.Sprint("new", i/10))
			}
		}
		for i := range 500 {
			shape := s.want(fmt.Sprint("new", i), 20, int64(100+i*7))
			shape.Priority = int32(i % 5)
			if i%3 == 0 {
				zoneSpread(shape)
			}
		}
		if limited {
			s.Pools[0].Limits.Nodes = new(5500)
		}
		b.Run(fmt.Sprint("limited=", limited), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Make(s.Snapshot)
			}
		})
	}
}
