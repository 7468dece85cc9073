package verify

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func machine(kind, zone string, cpus int64) model.Machine {
	return model.Machine{
		Pool: "general", InstanceType: kind, Zone: zone, CapacityType: model.OnDemand, Price: float64(cpus),
		Labels:      model.Labels{model.LabelZone: zone, model.LabelInstanceType: kind},
		Allocatable: model.Resources{model.CPU: cpus * 1000},
	}
}

func shape(app string) *model.Shape {
	return &model.Shape{Namespace: "ns", Labels: model.Labels{"app": app}, Requests: model.Resources{model.CPU: 1000}}
}

func selecting(app string) model.PodSelector {
	return model.PodSelector{Namespaces: []string{"ns"}, Labels: model.Selector{{Key: "app", Operator: model.In, Values: []string{app}}}}
}

func podRule(app, key string) []model.PodRule {
	return []model.PodRule{{Selector: selecting(app), TopologyKey: key}}
}

func on(key string, op model.Operator, values ...string) []model.NodeRule {
	return []model.NodeRule{{Source: "node selector", Terms: []model.Selector{{{Key: key, Operator: op, Values: values}}}}}
}

// world is a sound plan with a bit of everything: web-0 and web-1 get a new machine in zone b,
// and the api pod moves in beside the db pod in zone a, so that its node can go.
type world struct {
	*model.Snapshot
	*model.Plan
	pool         *model.Pool
	web, api, db *model.Shape
	stays, goes  *model.Node
	small, large *model.Offering
}

func newWorld() *world {
	w := &world{web: shape("web"), api: shape("api"), db: shape("db")}
	node := func(name string, pod *model.Pod) *model.Node {
		n := &model.Node{Machine: machine("large", "a", 4), Name: name, State: model.Ready, Pods: []*model.Pod{pod}}
		n.Labels[model.LabelHostname] = name
		return n
	}
	w.stays = node("stays", &model.Pod{Name: "ns/db", Shape: w.db, Ready: true})
	w.goes = node("goes", &model.Pod{Name: "ns/api", Shape: w.api, Ready: true})
	w.small = &model.Offering{Machine: machine("small", "b", 2)}
	w.large = &model.Offering{Machine: machine("large", "b", 4)}
	w.pool = &model.Pool{Name: "general", Disruption: model.Disruption{
		Consolidation: model.WhenEmptyOrUnderutilized, After: time.Minute, ProtectLocalStorage: true, ProtectSystemPods: true,
	}}
	w.Snapshot = &model.Snapshot{Now: now, Settings: model.DefaultSettings()}
	w.Nodes = []*model.Node{w.goes, w.stays}
	w.Pending = []*model.Pod{{Name: "ns/web-0", Shape: w.web}, {Name: "ns/web-1", Shape: w.web}}
	w.Pools = []*model.Pool{w.pool}
	w.Offerings = []*model.Offering{w.small, w.large}
	w.Plan = &model.Plan{
		Launch: []model.Launch{{
			Name: "new", Pool: "general", Key: w.small.Key(), Price: 2, Pods: []string{"ns/web-0", "ns/web-1"},
			Alternatives: []model.Alternative{{Key: w.large.Key(), Price: 4}},
		}},
		Place:  []model.Placement{{Pod: "ns/api", Node: "stays"}},
		Remove: []model.Removal{{Node: "goes", Reason: model.Underutilized, Move: 1}},
		Keep:   []model.Keep{{Node: "stays", Reason: model.NoPlaceToMovePods}},
		Cost:   model.Cost{Before: 8, After: 6, LowerBound: 4},
	}
	return w
}

func (w *world) buyThrough(group model.Group) {
	group.Name = "workers"
	group.Pool = "general"
	w.Groups = []*model.Group{&group}
	w.small.Group = group.Name
	w.Launch[0].Key = w.small.Key()
	w.Launch[0].Alternatives = nil
}

func (w *world) removeFrom(group model.Group) {
	group.Name = "workers"
	group.Pool = "general"
	w.Groups = []*model.Group{&group}
	w.stays.Group = group.Name
	w.goes.Group = group.Name
}

func (w *world) guardAPI(allowed int) {
	w.Budgets = append(w.Budgets, model.DisruptionBudget{Name: "ns/api", Selector: selecting("api"), Allowed: allowed})
}

// drainAnother adds a node that is on its way out, with an api pod that has found no home.
func (w *world) drainAnother() {
	w.Nodes = append(w.Nodes, &model.Node{
		Machine: machine("free", "a", 0), Name: "leaving", State: model.Leaving, Going: model.Underutilized,
		Pods: []*model.Pod{{Name: "ns/api-2", Shape: w.api, Ready: true}},
	})
	w.Remove = append(w.Remove, model.Removal{Node: "leaving", Reason: model.Underutilized})
	w.Unschedulable = append(w.Unschedulable, model.Unschedulable{Pod: "ns/api-2", Reason: model.LimitReached})
}

func (w *world) spreadWeb(maxSkew int) *model.Spread {
	w.web.Spreads = []model.Spread{{Selector: selecting("web"), TopologyKey: model.LabelZone, MaxSkew: maxSkew}}
	return &w.web.Spreads[0]
}

func TestPlantedFaults(t *testing.T) {
	port := []model.Port{{Protocol: "TCP", Number: 80}}
	dedicated := []model.Taint{{Key: "dedicated", Effect: model.NoSchedule}}
	for _, test := range []struct {
		name  string
		want  Kind
		plant func(w *world)
	}{
		{"reserved cores on a faster node", Resources, func(w *world) {
			w.api.Requests = model.Resources{model.Cores: 1, model.MHz: 2500}
			w.api.CorePhases = model.CorePhases{{Cores: 1}}
			w.stays.Allocatable[model.Cores] = 2
			w.stays.Allocatable[model.MHz] = 2700
			w.stays.CoreMHz = 3000
		}},
		{"pod left out", Accounting, func(w *world) { w.Launch[0].Pods = w.Launch[0].Pods[:1] }},
		{"evicted pod left out", Accounting, func(w *world) { w.Place = nil }},
		{"pod placed twice", Accounting, func(w *world) { w.Place = append(w.Place, model.Placement{Pod: "ns/web-0", Node: "stays"}) }},
		{"pod moved off a node that stays", Accounting, func(w *world) { w.Launch[0].Pods = append(w.Launch[0].Pods, "ns/db") }},
		{"node left out", Accounting, func(w *world) { w.Keep = nil }},
		{"node kept and removed", Accounting, func(w *world) { w.Keep = append(w.Keep, model.Keep{Node: "goes", Reason: model.Paused}) }},
		{"launch named as a node", Accounting, func(w *world) { w.Launch[0].Name = "stays" }},
		{"ready node reopened", Accounting, func(w *world) { w.Reopen = []string{"stays"} }},
		{"removal while only growing", Accounting, func(w *world) { w.GrowOnly = true }},
		{"unready target", Target, func(w *world) { w.stays.State = model.Unready }},
		{"closing target", Target, func(w *world) {
			w.stays.State = model.Closing
			w.stays.Pods = nil
		}},
		{"removed target", Target, func(w *world) { w.Place[0].Node = "goes" }},
		{"too much CPU", Resources, func(w *world) { w.web.Requests[model.CPU] = 1001 }},
		{"no GPU", Resources, func(w *world) { w.api.Requests[model.GPU] = 1 }},
		{"no pod slot", Resources, func(w *world) { w.stays.Allocatable[model.Pods] = 1 }},
		{"room of a terminating pod", Resources, func(w *world) {
			w.db.Requests[model.CPU] = 4000
			w.stays.Pods[0].Terminating = true
		}},
		{"daemon forgotten", Resources, func(w *world) { w.Daemons = []*model.Shape{shape("agent")} }},
		{"no volume slot", Resources, func(w *world) {
			w.small.Allocatable[model.VolumeSlots("ebs")] = 1
			w.web.Volumes = []model.Volume{{Driver: "ebs"}}
		}},
		{"node selector", NodeRule, func(w *world) { w.api.NodeRules = on(model.LabelZone, model.In, "b") }},
		{"uncertain label", NodeRule, func(w *world) {
			w.web.NodeRules = on("rack", model.NotIn, "1")
			w.small.Uncertain = []string{"rack"}
		}},
		{"taint", Taint, func(w *world) { w.small.Taints = dedicated }},
		{"cordon", Taint, func(w *world) { w.stays.Cordoned = true }},
		{"port of a running pod", Port, func(w *world) {
			w.db.Ports = port
			w.api.Ports = []model.Port{{IP: "10.0.0.1", Protocol: "TCP", Number: 80}}
		}},
		{"port of a twin", Port, func(w *world) { w.web.Ports = port }},
		{"affinity to another zone", Affinity, func(w *world) { w.web.Affinity = podRule("db", model.LabelZone) }},
		{"affinity to an evicted pod", Affinity, func(w *world) { w.api.Affinity = podRule("gone", model.LabelZone) }},
		{"affinity in a circle", Affinity, func(w *world) {
			w.stays.Labels["site"] = "x"
			w.small.Labels["site"] = "x"
			w.large.Labels["site"] = "x"
			w.web.Affinity = podRule("api", "site")
			w.api.Affinity = podRule("web", "site")
		}},
		{"two first pods", Affinity, func(w *world) {
			w.api.Labels["app"] = "web"
			w.api.Affinity = podRule("web", model.LabelZone)
			w.web.Affinity = podRule("web", model.LabelZone)
		}},
		{"affinity to the pod's own old place", Affinity, func(w *world) {
			w.stays.Labels["site"] = "x"
			w.goes.Labels["site"] = "x"
			w.api.Affinity = podRule("api", "site")
			far := &model.Node{Machine: machine("large", "c", 4), Name: "far", Pods: []*model.Pod{{Name: "ns/twin", Shape: w.api}}}
			far.Pool = ""
			far.Labels["site"] = "y"
			w.Nodes = append(w.Nodes, far)
			w.Keep = append(w.Keep, model.Keep{Node: "far", Reason: model.NotAutoscaled})
		}},
		{"own anti-affinity", AntiAffinity, func(w *world) { w.api.AntiAffinity = podRule("db", model.LabelHostname) }},
		{"anti-affinity of a running pod", AntiAffinity, func(w *world) { w.db.AntiAffinity = podRule("api", model.LabelZone) }},
		{"anti-affinity of twins", AntiAffinity, func(w *world) { w.web.AntiAffinity = podRule("web", model.LabelHostname) }},
		{"skew", Spread, func(w *world) { w.spreadWeb(1) }},
		{"too few domains", Spread, func(w *world) {
			w.spreadWeb(1).MinDomains = 3
			w.db.Labels["app"] = "web"
		}},
		{"spread without the key", Spread, func(w *world) { w.spreadWeb(5).TopologyKey = "rack" }},
		{"domain cap", DomainCap, func(w *world) {
			w.web.DomainCaps = []model.DomainCap{{Selector: selecting("web"), TopologyKey: model.LabelZone, Max: 1}}
		}},
		{"half a gang", Gang, func(w *world) {
			w.web.Gang = "g"
			w.Launch[0].Pods = w.Launch[0].Pods[:1]
			w.Unschedulable = []model.Unschedulable{{Pod: "ns/web-1", Reason: model.LimitReached}}
		}},
		{"less than a gang's minimum", Gang, func(w *world) {
			w.web.Gang = "g"
			w.web.GangSize = 100
		}},
		{"no such offering", Purchase, func(w *world) { w.Launch[0].Zone = "z" }},
		{"avoided offering", Purchase, func(w *world) { w.small.Avoid = &model.Blocker{} }},
		{"bought for expendable pods", Purchase, func(w *world) { w.web.Priority = -11 }},
		{"sold out", Stock, func(w *world) { w.small.Available = new(0) }},
		{"node limit, counting the node that goes", Limit, func(w *world) { w.pool.Limits.Nodes = new(2) }},
		{"spend limit", Limit, func(w *world) { w.pool.Limits.HourlyCost = new(9.9) }},
		{"ceiling", Limit, func(w *world) { w.Settings.Ceiling.Resources = model.Resources{model.CPU: 9000} }},
		{"fixed size", Limit, func(w *world) {
			w.pool.Fixed = true
			w.pool.MinNodes = 1
		}},
		{"group maximum", Group, func(w *world) { w.buyThrough(model.Group{Max: 0}) }},
		{"one group too many", Group, func(w *world) { w.buyThrough(model.Group{Max: 5, State: model.GroupTheoretical}) }},
		{"group grown in part", Group, func(w *world) { w.buyThrough(model.Group{Max: 2, Options: model.GroupOptions{ZeroOrMax: true}}) }},
		{"group shrunk in part", Group, func(w *world) { w.removeFrom(model.Group{Max: 2, Options: model.GroupOptions{ZeroOrMax: true}}) }},
		{"group minimum", Group, func(w *world) { w.removeFrom(model.Group{Min: 2, Max: 5}) }},
		{"alternative too small", Alternative, func(w *world) { w.large.Allocatable[model.CPU] = 1000 }},
		{"too few values", Alternative, func(w *world) { w.pool.MinValues = map[string]int{model.LabelZone: 3} }},
		{"a label that no offering has chosen", Purchase, func(w *world) { w.Launch[0].Labels = model.Labels{"team": "red"} }},
		{"alternative mispriced", Alternative, func(w *world) { w.Launch[0].Alternatives[0].Price = 3 }},
		{"alternative over a limit", Alternative, func(w *world) { w.pool.Limits.HourlyCost = new(10.0) }},
		{"alternative in another zone", Alternative, func(w *world) { w.large.Labels[model.LabelZone] = "c"; w.spreadWeb(2) }},
		{"foreign node", Ownership, func(w *world) {
			w.goes.Pool = ""
			w.Cost.Before = 4
		}},
		{"paused", Policy, func(w *world) { w.Settings.Paused = true }},
		{"halted", Policy, func(w *world) { w.History.Halts = []model.Halt{{Pool: "general"}} }},
		{"only when empty", Policy, func(w *world) { w.pool.Disruption.Consolidation = model.WhenEmpty }},
		{"not empty", Policy, func(w *world) { w.Remove[0].Reason = model.Empty }},
		{"not due", Policy, func(w *world) { w.Remove[0].Reason = model.Interrupted }},
		{"too soon", Policy, func(w *world) { w.goes.PodsChanged = now.Add(-time.Second) }},
		{"unhealthy cluster", Policy, func(w *world) {
			w.goes.State = model.Unready
			w.Settings.MaxUnreadyNodes = 0
		}},
		{"work dropped", Protection, func(w *world) {
			w.Place = nil
			w.Unschedulable = []model.Unschedulable{{Pod: "ns/api", Reason: model.NoOfferingFits}}
		}},
		{"pinned node", Protection, func(w *world) { w.goes.Pinned = &model.Blocker{Reason: model.RunsAutoscaler} }},
		{"pinned pod", Protection, func(w *world) { w.api.Guards.Pinned = "karpenter.sh/do-not-disrupt" }},
		{"pinned pod, though expendable", Protection, func(w *world) {
			w.api.Priority = -11
			w.api.Guards.Pinned = "an annotation"
		}},
		{"pod protected for a while", Protection, func(w *world) { w.goes.Pods[0].ProtectedUntil = now.Add(time.Second) }},
		{"bare pod", Protection, func(w *world) { w.api.Guards.Bare = true }},
		{"local storage", Protection, func(w *world) { w.api.Guards.LocalStorage = "cache" }},
		{"system pod", Protection, func(w *world) { w.api.Guards.System = true }},
		{"override not recorded", Protection, func(w *world) {
			w.api.Guards.Bare = true
			w.goes.Due = model.Unhealthy
			w.Remove[0].Reason = model.Unhealthy
		}},
		{"PDB", Protection, func(w *world) { w.guardAPI(0) }},
		{"PDB, counting a drain under way", Protection, func(w *world) { w.guardAPI(1); w.drainAnother() }},
		{"two PDBs", Protection, func(w *world) { w.guardAPI(1); w.guardAPI(1) }},
		{"too many at once", Budget, func(w *world) {
			w.pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 10, Percent: true}}}
			w.drainAnother()
		}},
		{"too many in an hour", Budget, func(w *world) {
			w.pool.Disruption.Budgets = []model.Budget{{PerHour: &model.Share{Value: 1}}}
			w.History.Removals = []model.PastRemoval{{Pool: "general", Reason: model.Empty, At: now.Add(-time.Minute)}}
		}},
		{"pool floor", Floor, func(w *world) { w.pool.MinNodes = 3 }},
		{"cluster floor", Floor, func(w *world) { w.Settings.Floor = model.Resources{model.CPU: 7000} }},
		{"headroom", Floor, func(w *world) { w.pool.Headroom = []model.Headroom{{Requests: w.web.Requests, Count: 3}} }},
		{"on-demand floor", Floor, func(w *world) {
			w.small.CapacityType = model.Spot
			w.Launch[0].CapacityType = model.Spot
			w.pool.OnDemandFloor = 2
		}},
		{"wrong sum", Cost, func(w *world) { w.Cost.After = 5 }},
		{"wrong price", Cost, func(w *world) { w.Launch[0].Price = 1 }},
		{"bound above the cost", Cost, func(w *world) { w.Cost.LowerBound = 7 }},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld()
			test.plant(w)
			var fault *Fault
			if err := Plan(w.Snapshot, w.Plan); !errors.As(err, &fault) || fault.Kind != test.want {
				t.Errorf("got %v, want a fault of kind %q", err, test.want)
			}
		})
	}
}

func TestSoundPlans(t *testing.T) {
	for name, change := range map[string]func(w *world){
		"as it is":           func(*world) {},
		"skew within bounds": func(w *world) { w.spreadWeb(2) },
		"skew that was there": func(w *world) {
			w.spreadWeb(1)
			w.db.Labels["app"] = "web"
			w.stays.Allocatable[model.CPU] = 100000
			w.stays.Pods = slices.Repeat(w.stays.Pods, 9)
		},
		"a zone that the pod cannot use": func(w *world) { w.spreadWeb(1); w.web.NodeRules = on(model.LabelZone, model.In, "b") },
		"a soft rule":                    func(w *world) { w.spreadWeb(1).Soft = true },
		"the first of its kind":          func(w *world) { w.web.Affinity = podRule("web", model.LabelZone) },
		"a chain of affinities": func(w *world) {
			w.stays.Labels["site"] = "x"
			w.small.Labels["site"] = "x"
			w.large.Labels["site"] = "x"
			w.web.Affinity = podRule("api", "site")
			w.api.Affinity = podRule("db", "site")
		},
		"twins of a pod that has yet to move": func(w *world) {
			w.goes.Labels["site"] = "x"
			w.small.Labels["site"] = "x"
			w.large.Labels["site"] = "x"
			w.stays.Labels["site"] = "y"
			w.api.Labels["app"] = "web"
			w.db.Labels["app"] = "web"
			w.web.Affinity = podRule("web", "site")
		},
		"a node that joined with no hostname label": func(w *world) {
			w.api.AntiAffinity = podRule("db", model.LabelHostname)
			w.stays.Labels = model.Labels{model.LabelNodeName: "stays"}
		},
		"a moved pod does not repel itself": func(w *world) { w.api.AntiAffinity = podRule("api", model.LabelZone) },
		"a shared volume": func(w *world) {
			w.small.Allocatable[model.VolumeSlots("ebs")] = 1
			w.web.Volumes = []model.Volume{{Driver: "ebs", ID: "v"}}
		},
		"a daemon for other machines": func(w *world) {
			w.Daemons = []*model.Shape{shape("agent")}
			w.Daemons[0].NodeRules = on(model.LabelZone, model.In, "a")
		},
		"the room of an expendable pod": func(w *world) {
			w.db.Priority = -11
			w.db.Requests[model.CPU] = 4000
		},
		"a system pod with a PDB": func(w *world) { w.api.Guards.System = true; w.guardAPI(1) },
		"timers and budgets at the destination": func(w *world) {
			w.Destination = true
			w.goes.PodsChanged = now
			w.pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{}}}
		},
		"a failed launch takes no budget": func(w *world) {
			w.pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 1}}}
			w.drainAnother()
			w.Nodes[2].Going = ""
		},
		"a recorded override": func(w *world) {
			w.guardAPI(0)
			w.api.Guards.Bare = true
			w.goes.Due = model.Interrupted
			w.Settings.Paused = true
			w.Remove[0].Reason = model.Interrupted
			w.Remove[0].Overrides = []model.Blocker{{Reason: model.NotReplicated}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			change(w)
			if err := Plan(w.Snapshot, w.Plan); err != nil {
				t.Error(err)
			}
		})
	}
}

// BenchmarkPlan checks 8,000 pods of 400 spread shapes on 1,000 launches, from 3,000 offerings.
func BenchmarkPlan(b *testing.B) {
	s := &model.Snapshot{GrowOnly: true}
	p := &model.Plan{}
	s.Pools = []*model.Pool{{Name: "general"}}
	s.Daemons = []*model.Shape{shape("agent")}
	for i := range 3000 {
		s.Offerings = append(s.Offerings, &model.Offering{Machine: machine(fmt.Sprint("type-", i/3), fmt.Sprint(i%3), 16)})
	}
	shapes := make([]*model.Shape, 400)
	for i := range shapes {
		shapes[i] = shape(fmt.Sprint(i))
		shapes[i].Spreads = []model.Spread{{Selector: selecting(fmt.Sprint(i)), TopologyKey: model.LabelZone, MaxSkew: 20}}
	}
	for i := range 1000 {
		l := model.Launch{Name: fmt.Sprint("new-", i), Pool: "general", Key: s.Offerings[i].Key(), Price: 16}
		for j := range 5 {
			l.Alternatives = append(l.Alternatives, model.Alternative{Key: s.Offerings[i+3+3*j].Key(), Price: 16})
		}
		for range 8 {
			pod := &model.Pod{Name: fmt.Sprint("ns/pod-", len(s.Pending)), Shape: shapes[len(s.Pending)/20]}
			s.Pending = append(s.Pending, pod)
			l.Pods = append(l.Pods, pod.Name)
		}
		p.Launch = append(p.Launch, l)
		p.Cost.After += l.Price
	}
	for b.Loop() {
		if err := Plan(s, p); err != nil {
			b.Fatal(err)
		}
	}
}
