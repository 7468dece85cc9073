package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

// fleet builds a running cluster. Its catalog has machines of 2, 4, 8 and 16 CPUs, at a tenth a CPU.
type fleet struct {
	*model.Snapshot
	pool   *model.Pool
	shapes map[string]*model.Shape
	pods   int
}

func newFleet() *fleet {
	f := &fleet{
		Snapshot: &model.Snapshot{Now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), Settings: model.DefaultSettings()},
		pool: &model.Pool{Name: "general", Disruption: model.Disruption{
			Consolidation: model.WhenEmptyOrUnderutilized, After: time.Minute, ProtectLocalStorage: true, ProtectSystemPods: true,
		}},
		shapes: map[string]*model.Shape{},
	}
	f.Pools = []*model.Pool{f.pool}
	for _, cpus := range []int{2, 4, 8, 16} {
		f.Offerings = append(f.Offerings, &model.Offering{Machine: fleetMachine(cpus, 4, "a")})
	}
	return f
}

func fleetMachine(cpus, gibPerCPU int, zone string) model.Machine {
	kind := fmt.Sprintf("m%d-%d", gibPerCPU, cpus)
	return model.Machine{
		Pool: "general", InstanceType: kind, Zone: zone, CapacityType: model.OnDemand, Price: float64(cpus) * (0.08 + 0.005*float64(gibPerCPU)),
		Labels:      model.Labels{model.LabelZone: zone, model.LabelInstanceType: kind, model.LabelPool: "general"},
		Allocatable: model.Resources{model.CPU: int64(cpus) * 1000, model.Memory: int64(cpus*gibPerCPU) << 30, model.Pods: 110},
	}
}

// app returns the shape of a workload, whose pods ask for one CPU unless a test says otherwise.
func (f *fleet) app(name string) *model.Shape {
	if f.shapes[name] == nil {
		f.shapes[name] = &model.Shape{
			Namespace: "ns", Owner: "deployment/ns/" + name, Labels: model.Labels{"app": name},
			Requests: model.Resources{model.CPU: 1000, model.Memory: 1 << 30},
		}
	}
	return f.shapes[name]
}

func (f *fleet) pod(app string) *model.Pod {
	f.pods++
	return &model.Pod{Name: fmt.Sprintf("ns/%s-%d", app, f.pods), Shape: f.app(app), Ready: true}
}

// node adds a node with one pod for each word of apps.
func (f *fleet) node(name string, cpus int, apps string) *model.Node {
	n := &model.Node{Machine: fleetMachine(cpus, 4, "a"), Name: name, State: model.Ready}
	n.Labels[model.LabelHostname] = name
	for app := range strings.FieldsSeq(apps) {
		n.Pods = append(n.Pods, f.pod(app))
	}
	f.Nodes = append(f.Nodes, n)
	return n
}

// roomy adds a node of no pool, with room for anything.
func (f *fleet) roomy() { f.node("foreign", 100, "").Pool = "" }

func appSelector(app string) model.PodSelector {
	return model.PodSelector{Namespaces: []string{"ns"}, Labels: model.Selector{{Key: "app", Operator: model.In, Values: []string{app}}}}
}

func (f *fleet) pdb(app string, allowed int) {
	f.Budgets = append(f.Budgets, model.DisruptionBudget{Name: "ns/" + app, Selector: appSelector(app), Allowed: allowed})
}

// group puts the nodes so far, which have 4 CPUs, in a group through which alone the pool buys.
func (f *fleet) group(g model.Group) {
	g.Name = "workers"
	g.Pool = "general"
	g.State = model.GroupExisting
	f.Groups = []*model.Group{&g}
	f.Offerings = f.Offerings[1:2]
	f.Offerings[0].Group = g.Name
	f.Offerings[0].Labels[model.LabelGroup] = g.Name
	for _, n := range f.Nodes {
		n.Group = g.Name
	}
}

// twoGroups has a full node in a group of some priority, and one with a little room in a far cheaper group of priority 0.
func (f *fleet) twoGroups(priority int32) {
	f.node("a", 4, "web web web web")
	f.group(model.Group{Max: 9, Priority: priority})
	cheap := f.node("b", 4, "web web web")
	cheap.Group = "cheap"
	cheap.Price = 0.1
	offering := &model.Offering{Machine: fleetMachine(4, 4, "a")}
	offering.Group = cheap.Group
	offering.Price = cheap.Price
	f.Groups = append(f.Groups, &model.Group{Name: "cheap", Pool: "general", Max: 9})
	f.Offerings = append(f.Offerings, offering)
}

func (f *fleet) plan(t testing.TB) *model.Plan {
	t.Helper()
	p := Make(f.Snapshot)
	if err := verify.Plan(f.Snapshot, p); err != nil {
		t.Fatalf("%s: %v", outcome(p), err)
	}
	return p
}

// outcome spells a plan: "-node:Reason", "+type", and "node:Reason" for one that stays, with its
// first blocker if that differs.
func outcome(p *model.Plan) string {
	var words []string
	for _, r := range p.Remove {
		words = append(words, fmt.Sprintf("-%s:%s%s", r.Node, r.Reason, strings.Repeat("!", len(r.Overrides))))
	}
	for _, l := range p.Launch {
		words = append(words, "+"+l.InstanceType)
	}
	for _, name := range p.Close {
		words = append(words, "#"+name)
	}
	for _, k := range p.Keep {
		word := fmt.Sprintf("%s:%s", k.Node, k.Reason)
		if first := k.Blockers[0].Reason; first != k.Reason {
			word += "/" + string(first)
		}
		if k.Node != "foreign" {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func TestShrink(t *testing.T) {
	one := &model.Share{Value: 1}
	for _, test := range []struct {
		name, want string
		build      func(f *fleet)
	}{
		{"empty node", "-a:Empty", func(f *fleet) { f.node("a", 4, "") }},
		{"daemons and expendable pods keep no node", "-a:Empty", func(f *fleet) {
			f.node("a", 4, "agent filler")
			f.app("agent").Daemon, f.app("filler").Priority = true, -100
		}},
		{"an expendable pod that refuses eviction", "a:BlockedByPod/NotSafeToEvictAnnotation", func(f *fleet) {
			f.node("a", 4, "filler")
			f.app("filler").Priority, f.app("filler").Guards.Pinned = -100, "an annotation"
		}},
		{"an expendable pod with no owner", "-a:Empty", func(f *fleet) {
			f.node("a", 4, "filler")
			f.app("filler").Priority, f.app("filler").Guards.Bare = -100, true
		}},
		{"a reservation is not left for spot", "a:NoPlaceToMovePods", func(f *fleet) {
			f.node("a", 2, "web web").CapacityType = model.Reserved
			f.Offerings[0].CapacityType = model.Spot
			f.Offerings[0].Price = 0.01
		}},
		{"nor a pool for a lighter one", "a:NoPlaceToMovePods", func(f *fleet) {
			f.node("a", 2, "web web")
			f.pool.Weight = 1
			f.Pools = append(f.Pools, &model.Pool{Name: "light"})
			f.Offerings[0].Pool = "light"
			f.Offerings[0].Price = 0.01
		}},
		{"nor a group for one of lower priority", "a:NoPlaceToMovePods b:NoPlaceToMovePods", func(f *fleet) { f.twoGroups(1) }},
		{"but for one of the same", "+m4-4 -a:Underutilized b:ReceivesPods", func(f *fleet) { f.twoGroups(0) }},
		{"work fits elsewhere", "-a:Underutilized b:ReceivesPods", func(f *fleet) { f.node("a", 4, "web"); f.node("b", 4, "web web web") }},
		{"full node", "a:NoPlaceToMovePods", func(f *fleet) { f.node("a", 4, "web web web web") }},
		{"one for a cheaper one", "+m4-2 -a:Underutilized", func(f *fleet) { f.node("a", 16, "web web") }},
		{"one split in two", "+m4-2 +m4-8 -a:Underutilized", func(f *fleet) {
			f.node("a", 16, "big small")
			f.app("big").Requests[model.CPU], f.app("small").Requests[model.CPU] = 8000, 2000
		}},
		{"three for one", "+m4-16 -a:Underutilized -b:Underutilized -c:Underutilized", func(f *fleet) {
			f.app("big").Requests[model.CPU] = 5000
			f.node("a", 8, "big")
			f.node("b", 8, "big")
			f.node("c", 8, "big")
		}},
		{"spot to spot", "+m4-2 -a:Underutilized", func(f *fleet) {
			f.node("a", 8, "web").CapacityType = model.Spot
			f.Offerings[0].CapacityType = model.Spot
		}},
		{"a saving too small", "a:NotWorthDisruption", func(f *fleet) { f.node("a", 2, "web web").Price *= 1.02; f.Destination = true }},
		{"a saving enough for plain pods", "+m4-2 -a:Underutilized", func(f *fleet) { f.node("a", 2, "web web").Price *= 1.15 }},
		{"but not for important ones", "a:NotWorthDisruption", func(f *fleet) {
			f.node("a", 2, "web web").Price *= 1.15
			f.app("web").Priority = 1e9
			f.Destination = true
		}},
		{"nor for dear ones", "a:NotWorthDisruption", func(f *fleet) {
			n := f.node("a", 2, "web")
			n.Price = n.Price * 1.15
			n.Pods[0].DeletionCost = 1e9
			f.Destination = true
		}},
		{"a fuller node does not take the room of one that only waits", "a:NotUnneededLongEnough b:NoPlaceToMovePods", func(f *fleet) {
			f.node("a", 16, "web").PodsChanged = f.Now
			f.node("b", 4, "db db db")
		}},
		{"too soon", "a:NotUnneededLongEnough", func(f *fleet) { f.node("a", 4, "").PodsChanged = f.Now }},
		{"an empty node waits, and is not filled", "a:NoPlaceToMovePods b:NotUnneededLongEnough", func(f *fleet) {
			f.node("a", 2, "web web")
			f.node("b", 2, "").PodsChanged = f.Now
		}},
		{"too soon, at the destination", "-a:Empty", func(f *fleet) {
			f.node("a", 4, "").PodsChanged = f.Now
			f.Destination = true
		}},
		{"briefly unready", "a:NotUnreadyLongEnough", func(f *fleet) {
			n := f.node("a", 4, "")
			n.State = model.Unready
			n.Since = f.Now
		}},
		{"long unready", "-a:Empty", func(f *fleet) { f.node("a", 4, "").State = model.Unready }},
		{"upcoming", "a:NotReadyYet", func(f *fleet) { f.node("a", 4, "").State = model.Upcoming }},
		{"needed for a waiting pod", "a:ReceivesPods", func(f *fleet) { f.node("a", 4, ""); f.Pending = []*model.Pod{f.pod("web")} }},
		{"no pool", "a:NotAutoscaled", func(f *fleet) { f.node("a", 4, "").Pool = "" }},
		{"pinned", "a:ScaleDownDisabledAnnotation", func(f *fleet) {
			f.node("a", 4, "").Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		}},
		{"bare pod", "a:BlockedByPod/NotReplicated", func(f *fleet) { f.node("a", 8, "web"); f.app("web").Guards.Bare = true }},
		{"local storage", "a:BlockedByPod/LocalStorageRequested", func(f *fleet) { f.node("a", 8, "web"); f.app("web").Guards.LocalStorage = "tmp" }},
		{"local storage, unprotected", "+m4-2 -a:Underutilized", func(f *fleet) {
			f.node("a", 8, "web")
			f.app("web").Guards.LocalStorage = "tmp"
			f.pool.Disruption.ProtectLocalStorage = false
		}},
		{"system pod", "a:BlockedByPod/UnmovableKubeSystemPod", func(f *fleet) { f.node("a", 8, "dns"); f.app("dns").Guards.System = true }},
		{"system pod with a PDB", "+m4-2 -a:Underutilized", func(f *fleet) { f.node("a", 8, "dns"); f.app("dns").Guards.System = true; f.pdb("dns", 1) }},
		{"PDB across moves", "-a:Underutilized b:BlockedByPod/NotEnoughPdb", func(f *fleet) {
			f.node("a", 4, "db")
			f.node("b", 4, "db")
			f.roomy()
			f.pdb("db", 1)
		}},
		{"PDB across a drain under way", "-a:Underutilized b:BlockedByPod/NotEnoughPdb", func(f *fleet) {
			n := f.node("a", 4, "db")
			n.State = model.Leaving
			n.Going = model.Underutilized
			f.node("b", 2, "db web")
			f.roomy()
			f.pdb("db", 1)
		}},
		{"budget at once", "-a:Empty b:BudgetExhausted", func(f *fleet) {
			f.node("a", 8, "")
			f.node("b", 4, "")
			f.pool.Disruption.Budgets = []model.Budget{{AtOnce: one}}
		}},
		{"budget an hour", "a:BudgetExhausted", func(f *fleet) {
			f.node("a", 4, "")
			f.pool.Disruption.Budgets = []model.Budget{{PerHour: one}}
			f.History.Removals = []model.PastRemoval{{Pool: "general", Reason: model.Drifted, At: f.Now.Add(-time.Minute)}}
		}},
		{"a node that is reopened uses the budget until it is", "a:ReceivesPods b:BudgetExhausted", func(f *fleet) {
			n := f.node("a", 8, "web")
			n.State = model.Closing
			n.Going = model.Underutilized
			n.Mark = model.Closed
			f.node("b", 2, "")
			f.app("big").Requests[model.CPU] = 6000
			f.Pending = append(f.Pending, f.pod("big"))
			f.pool.Disruption.Budgets = []model.Budget{{AtOnce: one}}
		}},
		{"a machine on its way holds up no minimum", "a:NodeGroupMinSizeReached b:NotReadyYet", func(f *fleet) {
			f.node("a", 4, "")
			f.node("b", 4, "").State = model.Upcoming
			f.group(model.Group{Name: "g", Min: 1, Max: 5})
		}},
		{"budget for another reason", "-a:Empty", func(f *fleet) {
			f.node("a", 4, "").Due = model.Drifted
			f.pool.Disruption.Budgets = []model.Budget{{Reasons: []model.Reason{model.Drifted}, AtOnce: &model.Share{}}}
		}},
		{"paused", "a:Paused", func(f *fleet) { f.node("a", 4, ""); f.Settings.Paused = true }},
		{"halted", "a:BackedOff", func(f *fleet) {
			f.node("a", 2, "web web").Due = model.Drifted
			f.History.Halts = []model.Halt{{For: model.Drifted, Cause: model.Blocker{Reason: model.BackedOff}}}
		}},
		{"unhealthy cluster", "a:ClusterUnhealthy", func(f *fleet) {
			f.node("a", 4, "").State = model.Unready
			f.Settings.MaxUnreadyNodes = 0
		}},
		{"only when empty", "-b:Empty a:ConsolidationDisabled", func(f *fleet) {
			f.node("a", 8, "web")
			f.node("b", 8, "")
			f.pool.Disruption.Consolidation = model.WhenEmpty
		}},
		{"pool floor", "-b:Empty a:NodeGroupMinSizeReached", func(f *fleet) { f.node("a", 4, ""); f.node("b", 8, ""); f.pool.MinNodes = 1 }},
		{"cluster floor", "a:MinimalResourceLimitExceeded", func(f *fleet) { f.node("a", 4, ""); f.Settings.Floor = model.Resources{model.CPU: 1} }},
		{"headroom", "-a:Empty b:Headroom", func(f *fleet) {
			f.node("a", 4, "")
			f.node("b", 2, "")
			f.pool.Headroom = []model.Headroom{{Requests: f.app("web").Requests, Count: 2}}
		}},
		{"fixed size", "-a:Empty b:NodeGroupMinSizeReached", func(f *fleet) {
			f.node("a", 8, "")
			f.node("b", 4, "")
			f.pool.Fixed = true
			f.pool.MinNodes = 1
		}},
		{"fixed pools replace a node at a time", "+m4-2 -a:Drifted b:NodeGroupMinSizeReached", func(f *fleet) {
			f.node("a", 4, "").Due, f.node("b", 4, "").Due = model.Drifted, model.Drifted
			f.pool.Fixed = true
			f.pool.MinNodes = 2
		}},
		{"newest first", "-b:Empty a:NodeGroupMinSizeReached", func(f *fleet) {
			f.node("a", 4, "")
			f.node("b", 4, "").Created = f.Now
			f.pool.MinNodes = 1
			f.pool.Disruption.Order = "newest_create_index"
		}},
		{"group minimum", "-a:Empty b:NodeGroupMinSizeReached", func(f *fleet) { f.node("a", 4, ""); f.node("b", 4, ""); f.group(model.Group{Min: 1, Max: 9}) }},
		{"group threshold", "a:NotUnderutilized", func(f *fleet) {
			f.node("a", 4, "web web web")
			f.group(model.Group{Max: 9, Options: model.GroupOptions{UtilizationThreshold: new(0.5)}})
			f.roomy()
		}},
		{"whole group", "-a:Empty -b:Empty", func(f *fleet) {
			f.node("a", 4, "")
			f.node("b", 4, "")
			f.group(model.Group{Max: 2, Options: model.GroupOptions{ZeroOrMax: true}})
			f.pool.Disruption.Budgets = []model.Budget{{AtOnce: one}}
		}},
		{"never half a group", "a:AtomicScaleDownFailed b:AtomicScaleDownFailed", func(f *fleet) {
			f.node("a", 4, "")
			f.node("b", 4, "web")
			f.group(model.Group{Max: 2, Options: model.GroupOptions{ZeroOrMax: true}})
		}},
		{"drift, whatever it costs", "+m4-2 -a:Drifted", func(f *fleet) {
			n := f.node("a", 2, "db db")
			n.Due = model.Drifted
			n.Price = 0.01
			f.pdb("db", 1)
		}},
		{"drift, with expendable pods that would use up their PDB", "a:BlockedByPod/NotEnoughPdb", func(f *fleet) {
			f.node("a", 2, "filler filler").Due, f.app("filler").Priority = model.Drifted, -100
			f.pdb("filler", 1)
		}},
		{"drift, protected", "a:BlockedByPod/NotSafeToEvictAnnotation", func(f *fleet) {
			f.node("a", 2, "web").Due, f.app("web").Guards.Pinned = model.Drifted, "an annotation"
		}},
		{"drift, at a limit", "a:NoPlaceToMovePods", func(f *fleet) {
			f.node("a", 2, "web").Due = model.Drifted
			f.pool.Limits.Nodes = new(1)
		}},
		{"repair overrides, and says so", "+m4-2 -a:Unhealthy!!", func(f *fleet) {
			f.node("a", 2, "db").Due, f.app("db").Guards.Pinned, f.Settings.Paused = model.Unhealthy, "an annotation", true
			f.pdb("db", 0)
		}},
		{"closed until its job ends", "#a a:BlockedByOnCompletionPod", func(f *fleet) {
			f.node("a", 8, "job")
			f.app("job").Guards.RunToCompletion = true
			f.pool.Disruption.CloseWhileProtected = true
		}},
		{"a zone is not given up", "a:NoPlaceToMovePods b:NoPlaceToMovePods", func(f *fleet) {
			f.app("web").Spreads = []model.Spread{{Selector: appSelector("web"), TopologyKey: model.LabelZone, MaxSkew: 1}}
			f.Offerings = append(f.Offerings, &model.Offering{Machine: fleetMachine(2, 4, "b")})
			f.node("a", 2, "web")
			f.node("b", 2, "web").Machine = fleetMachine(2, 4, "b")
		}},
		{"a fit that the scheduler would miss", "a:NoPlaceToMovePods b:NotAutoscaled c:NotAutoscaled", func(f *fleet) {
			f.app("wide").Requests[model.CPU] = 3000
			f.node("a", 4, "web wide")
			f.node("b", 4, "web").Pool, f.node("c", 2, "web").Pool = "", ""
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFleet()
			test.build(f)
			if got := outcome(f.plan(t)); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestRefusalIsRememberedUntilItsBasisChanges(t *testing.T) {
	f := newFleet()
	f.node("a", 4, "web web web web")
	refusal := f.plan(t).Keep[0]
	if !refusal.NextCheck.Equal(f.Now.Add(5*time.Minute)) || refusal.Basis == "" {
		t.Fatalf("the refusal has no next check or basis: %+v", refusal)
	}
	f.History.Unremovable = map[string]model.Keep{"a": refusal, "gone": refusal}

	f.Now = f.Now.Add(time.Minute)
	if got := f.plan(t).Keep; !reflect.DeepEqual(got, []model.Keep{refusal}) {
		t.Errorf("a minute on: got %+v, want the same refusal", got)
	}
	f.roomy()
	if got := outcome(f.plan(t)); got != "-a:Underutilized" {
		t.Errorf("with new room: got %s", got)
	}
	f.Nodes = f.Nodes[:1]
	f.Now = refusal.NextCheck
	if got := f.plan(t).Keep[0].NextCheck; !got.Equal(f.Now.Add(5 * time.Minute)) {
		t.Errorf("at its time: the next check is %v", got)
	}
}

func TestRecheck(t *testing.T) {
	for _, test := range []struct {
		name   string
		want   model.Reason
		change func(f *fleet)
	}{
		{"nothing changed", "", func(*fleet) {}},
		{"a protected pod landed", model.NotSafeToEvictAnnotation, func(f *fleet) { f.app("web").Guards.Pinned = "an annotation" }},
		{"the PDB ran out", model.NotEnoughPdb, func(f *fleet) { f.pdb("web", 0) }},
		{"the pods of a PDB can take turns", "", func(f *fleet) { f.pdb("web", 1) }},
		{"the room was taken", model.NoPlaceToMovePods, func(f *fleet) { f.app("db").Requests[model.CPU] = 3500 }},
		{"the target failed", model.NoPlaceToMovePods, func(f *fleet) { f.Nodes[2].State = model.Unready }},
		{"a pause", model.Paused, func(f *fleet) { f.pool.Disruption.Paused = true }},
		{"a floor rose", model.NodeGroupMinSizeReached, func(f *fleet) { f.pool.MinNodes = 2 }},
		{"a forced removal", "", func(f *fleet) {
			f.Nodes[0].Going, f.Nodes[1].Going, f.Nodes[2].State, f.Settings.Paused = model.Unhealthy, model.Interrupted, model.Unready, true
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFleet()
			for _, name := range []string{"a", "b"} {
				n := f.node(name, 4, "web")
				n.State = model.Closing
				n.Going = model.Underutilized
			}
			f.node("c", 4, "db")
			test.change(f)
			var got model.Reason
			if blockers := Recheck(f.Snapshot, []string{"a", "b"}); len(blockers) > 0 {
				got = blockers[0].Reason
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

// halfEmptyFleet has nodes of 30 pods each, which a random half of their neighbours have left.
// A third of the workloads spread over zones, a tenth keep apart by node, and a fifth have a PDB.
func halfEmptyFleet(seed uint64, nodes, workloads int, fill float64) *fleet {
	f := newFleet()
	random := rand.New(rand.NewPCG(seed, 0))
	f.Offerings = nil
	zones := []string{"a", "b", "c"}
	for _, zone := range zones {
		for _, ratio := range []int{2, 4, 8} {
			for _, cpus := range []int{2, 4, 8, 12, 16, 24, 32, 48, 64, 96} {
				f.Offerings = append(f.Offerings, &model.Offering{Machine: fleetMachine(cpus, ratio, zone)})
			}
		}
	}
	for i := range workloads {
		name := fmt.Sprint("app", i)
		cpu := int64(100 + 50*random.IntN(19))
		shape := f.app(name)
		shape.Requests = model.Resources{model.CPU: cpu, model.Memory: cpu * int64(1+random.IntN(6)) << 20}
		if i%3 == 0 {
			shape.Spreads = []model.Spread{{Selector: appSelector(name), TopologyKey: model.LabelZone, MaxSkew: 1 + i%2}}
		}
		if i%10 == 1 {
			shape.AntiAffinity = []model.PodRule{{Selector: appSelector(name), TopologyKey: model.LabelHostname}}
		}
		if i%5 == 2 {
			f.pdb(name, 1+30*nodes/workloads)
		}
	}
	for i := range nodes {
		n := f.node(fmt.Sprintf("node-%05d", i), 32, "")
		n.Machine = fleetMachine(32, 4, zones[i%3])
		n.Labels[model.LabelHostname] = n.Name
		var cpu, memory int64
		for tries := 0; tries < 200 && len(n.Pods) < int(60*fill); tries++ {
			name := fmt.Sprint("app", random.IntN(workloads))
			shape := f.app(name)
			twin := slices.ContainsFunc(n.Pods, func(p *model.Pod) bool { return p.Shape == shape })
			if r := shape.Requests; cpu+r[model.CPU] <= 32000 && memory+r[model.Memory] <= 128<<30 && (!twin || shape.AntiAffinity == nil) {
				n.Pods = append(n.Pods, f.pod(name))
				cpu = cpu + r[model.CPU]
				memory = memory + r[model.Memory]
			}
		}
	}
	return f
}

// apply does what a plan says, a long while ago.
func (f *fleet) apply(p *model.Plan) {
	pods := map[string]*model.Pod{}
	nodes := map[string]*model.Node{}
	for _, n := range f.Nodes {
		nodes[n.Name] = n
		for _, pod := range n.Pods {
			pods[pod.Name] = pod
		}
	}
	for _, place := range p.Place {
		nodes[place.Node].Pods = append(nodes[place.Node].Pods, pods[place.Pod])
	}
	f.Nodes = slices.DeleteFunc(f.Nodes, func(n *model.Node) bool {
		return slices.ContainsFunc(p.Remove, func(r model.Removal) bool { return r.Node == n.Name })
	})
	for _, l := range p.Launch {
		f.pods++
		n := f.node(fmt.Sprintf("replacement-%05d", f.pods), 0, "")
		o := f.Offerings[slices.IndexFunc(f.Offerings, func(o *model.Offering) bool { return o.Key() == l.Key })]
		labels := n.Labels
		n.Machine = o.Machine
		labels[model.LabelZone] = o.Zone
		n.Labels = labels
		for _, name := range l.Pods {
			n.Pods = append(n.Pods, pods[name])
		}
	}
}

func TestConsolidationEnds(t *testing.T) {
	for seed := range uint64(6) {
		f := halfEmptyFleet(seed, 6+3*int(seed), 25, 0.2+0.1*float64(seed))
		f.Destination = seed%2 == 0
		f.pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 20, Percent: true}}}
		for round := 0; ; round++ {
			p := f.plan(t)
			if round == 0 && !reflect.DeepEqual(p, f.plan(t)) {
				t.Errorf("seed %d: the same snapshot gave two plans", seed)
			}
			if len(p.Remove) == 0 {
				if p.Cost.After > 1.2*p.Cost.LowerBound {
					t.Errorf("seed %d: came to rest at %.2f, with a bound of %.2f", seed, p.Cost.After, p.Cost.LowerBound)
				}
				break
			}
			if p.Cost.After >= p.Cost.Before || round > 20 {
				t.Fatalf("seed %d, round %d: %s goes from %.2f to %.2f", seed, round, outcome(p), p.Cost.Before, p.Cost.After)
			}
			f.apply(p)
		}
	}
}

func benchmarkShrink(b *testing.B, f *fleet) {
	var p *model.Plan
	for b.Loop() {
		p = f.plan(b)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys>>20), "MiB-from-OS")
	b.ReportMetric(float64(len(p.Remove)), "removed")
	b.ReportMetric(math.Round(1000*p.Cost.After/p.Cost.Before)/1000, "after/before")
	b.ReportMetric(math.Round(1000*p.Cost.After/p.Cost.LowerBound)/1000, "after/bound")
}

// BenchmarkConsolidation plans and verifies the whole saving on 5,000 nodes with 150,000 pods.
func BenchmarkConsolidation(b *testing.B) {
	f := halfEmptyFleet(1, 5000, 3000, 0.5)
	f.Destination = true
	benchmarkShrink(b, f)
}

// BenchmarkConsolidationStep is one plan of a running controller for the same cluster.
func BenchmarkConsolidationStep(b *testing.B) {
	f := halfEmptyFleet(1, 5000, 3000, 0.5)
	f.pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 10, Percent: true}}}
	benchmarkShrink(b, f)
}

// BenchmarkConsolidationAtRest is the routine plan for 1,000 full nodes whose refusals are remembered.
func BenchmarkConsolidationAtRest(b *testing.B) {
	f := halfEmptyFleet(1, 1000, 200, 1.5)
	for range 1000 {
		p := f.plan(b)
		fresh := false
		f.apply(p)
		earlier := f.History.Unremovable
		f.History.Unremovable = map[string]model.Keep{}
		for _, k := range p.Keep {
			f.History.Unremovable[k.Node] = k
			fresh = fresh || k.Basis != earlier[k.Node].Basis
		}
		if !fresh && len(p.Remove) == 0 {
			break
		}
	}
	benchmarkShrink(b, f)
}
