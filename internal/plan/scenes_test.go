package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/plan/plantest"
)

const randomScenes = 300

// randomScene draws on every rule and limit that growth knows.
func randomScene(seed uint64) *plantest.Scene {
	r := rand.New(rand.NewPCG(seed, 7))
	one := func(in int) bool { return r.IntN(in) == 0 }
	s := plantest.NewScene()
	s.GrowOnly = one(2)
	for _, name := range []string{"main", "other"}[:1+r.IntN(2)] {
		pool := s.Pool(name)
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
			for _, zone := range plantest.Zones[:2+r.IntN(2)] {
				o := s.Sell(name, cpus, zone, float64(cpus)*(1+float64(r.IntN(3))/10))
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
					g := s.GroupOf(o, r.IntN(6))
					g.Priority = int32(r.IntN(2))
					g.Options.ZeroOrMax = one(8)
					g.Min = min(r.IntN(9)/8, g.Max)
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
		n := s.Run(fmt.Sprint("n", i), s.Offerings[r.IntN(len(s.Offerings))])
		n.State = []model.NodeState{model.Ready, model.Ready, model.Ready, model.Upcoming, model.Unready, model.Closing, model.Leaving}[r.IntN(7)]
		if n.State == model.Closing || n.State == model.Leaving {
			n.Going = model.Underutilized
		}
		nodes = append(nodes, n)
	}
	apps := 1 + r.IntN(6)
	for app := range apps {
		name := fmt.Sprint("app", app)
		shape := s.Want(name, 1+r.IntN(9), int64(100+r.IntN(4)*r.IntN(1000)))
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
			shape.Spreads = append(shape.Spreads, model.Spread{Selector: plantest.OfApp(selected), TopologyKey: key, MaxSkew: 1 + r.IntN(2), MinDomains: r.IntN(4), Soft: r.IntN(5) == 0})
		}
	case 3:
		shape.AntiAffinity = append(shape.AntiAffinity, model.PodRule{Selector: plantest.OfApp(selected), TopologyKey: key, Soft: r.IntN(5) == 0})
	case 4:
		shape.Affinity = append(shape.Affinity, model.PodRule{Selector: plantest.OfApp(selected), TopologyKey: key, Soft: r.IntN(5) == 0})
	case 5:
		shape.NodeRules = append(shape.NodeRules, plantest.InZone(plantest.Zones[r.IntN(3)]))
	case 6:
		shape.Ports = []model.Port{{Protocol: "TCP", Number: int32(80 + r.IntN(2))}}
	case 7:
		shape.Gang = selected
	case 8:
		shape.DomainCaps = append(shape.DomainCaps, model.DomainCap{Selector: plantest.OfApp(selected), TopologyKey: key, Max: 1 + r.IntN(3)})
	default:
		shape.Tolerations = []model.Toleration{{AnyValue: true}}
	}
}

const wornScenes = 300

// wornScene is a random scene that has been grown, and has since lost pods and gained troubles.
func wornScene(seed uint64) *plantest.Scene {
	r := rand.New(rand.NewPCG(seed, 9))
	s := randomScene(seed)
	one := func(in int) bool { return r.IntN(in) == 0 }
	if !one(4) {
		s.GrowOnly = true
		s.CarryOut(plan.Make(s.Snapshot), true)
		for _, n := range s.Nodes {
			if n.State == model.Upcoming {
				n.State = model.Ready
			}
			for _, pod := range s.Pending {
				if pod.Nominated == n.Name {
					n.Pods = append(n.Pods, &model.Pod{Name: pod.Name, Shape: pod.Shape, Ready: true})
				}
			}
		}
		s.Pending = slices.DeleteFunc(s.Pending, func(pod *model.Pod) bool { return pod.Nominated != "" })
	}
	s.Destination = one(2)
	s.GrowOnly = false
	if one(5) {
		s.Settings.FloorNodes = r.IntN(4)
		s.Settings.Floor = model.Resources{model.CPU: int64(r.IntN(20)) * 1000}
	}
	for _, pool := range s.Pools {
		pool.Disruption.CloseWhileProtected = one(3)
		pool.Disruption.Consolidation = model.WhenEmptyOrUnderutilized
		if one(2) {
			pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: r.IntN(4)}}}
		}
	}
	for _, app := range []string{"app0", "app1"} {
		if one(3) {
			s.Budgets = append(s.Budgets, model.DisruptionBudget{Name: "default/" + app, Selector: plantest.OfApp(app), Allowed: r.IntN(4)})
		}
	}
	for _, n := range s.Nodes {
		n.Pods = slices.DeleteFunc(n.Pods, func(pod *model.Pod) bool { return !pod.Shape.Daemon && one(3) })
		if one(5) {
			n.Due = []model.Reason{model.Drifted, model.Expired, model.Unhealthy}[r.IntN(3)]
		}
		if len(n.Pods) > 0 && one(20) {
			n.Pods[0].Shape.Guards.RunToCompletion = true
		}
	}
	return s
}

// wary gives a random scene the defaults, a catalog of mixed risks, and more soft rules.
func wary(s *plantest.Scene, seed uint64) *plantest.Scene {
	r := rand.New(rand.NewPCG(seed, 10))
	one := func(in int) bool { return r.IntN(in) == 0 }
	for _, pool := range s.Pools {
		plantest.WithDefaults(pool)
		pool.ArchOnRequest = !one(4)
		pool.KeepsArch = pool.ArchOnRequest || seed%2 == 0
		pool.SpotOnRequest = !one(2)
		pool.KeepsSoftRules = !one(8)
	}
	for _, o := range s.Offerings {
		o.Labels[model.LabelArch] = []string{"amd64", "amd64", "arm64"}[r.IntN(3)]
		o.Resort = model.Resort(r.IntN(12) / 5)
		o.Burstable = one(12)
	}
	pods := slices.Clone(s.Pending)
	for _, n := range s.Nodes {
		n.Labels[model.LabelArch] = []string{"amd64", "amd64", "arm64"}[r.IntN(3)]
		pods = append(pods, n.Pods...)
	}
	seen := map[*model.Shape]bool{}
	for _, pod := range pods {
		shape := pod.Shape
		if seen[shape] || shape.Daemon {
			continue
		}
		seen[shape] = true
		key := []string{model.LabelZone, model.LabelHostname}[r.IntN(2)]
		switch app := shape.Labels["app"]; r.IntN(8) {
		case 0:
			shape.Spreads = append(shape.Spreads, plantest.SoftSpread(app, key)...)
		case 1:
			shape.AntiAffinity = append(shape.AntiAffinity, plantest.SoftRule(app, key)...)
		case 2:
			shape.Preferences = []model.Preference{{Weight: int32(r.IntN(3)*40 - 30), Selector: plantest.Having(model.LabelZone, "b")}}
		case 3:
			shape.MemoryLimit = 12 * plantest.GiB
		case 4:
			shape.Assumed = model.Resources{model.CPU: 100, model.Memory: 200 << 20}
		case 5:
			shape.NodeRules = append(shape.NodeRules, plantest.Requiring(model.LabelArch, "amd64", "arm64")...)
		}
	}
	return s
}

// onSpot gives each pool of a scene a floor, and sells its single machines as spot, each under several names.
func onSpot(s *plantest.Scene, seed uint64) *plantest.Scene {
	r := rand.New(rand.NewPCG(seed, 15))
	for _, pool := range s.Pools {
		pool.MarketPercent = 15
		pool.SpotOnRequest = false
		pool.MinNodes = 6 + r.IntN(12)
		if r.IntN(4) > 0 {
			pool.Limits = model.Limits{}
			pool.SpotTypes = 0
		}
	}
	for _, o := range slices.Clone(s.Offerings) {
		if o.Group != "" {
			continue
		}
		for i := range r.IntN(4) {
			twin := *o
			twin.InstanceType = fmt.Sprint(o.InstanceType, o.CapacityType, i)
			twin.CapacityType = model.Spot
			twin.Price *= 0.3 + 0.4*r.Float64()
			twin.Labels = maps.Clone(o.Labels)
			twin.Labels[model.LabelInstanceType] = twin.InstanceType
			s.Offerings = append(s.Offerings, &twin)
		}
	}
	return s
}
