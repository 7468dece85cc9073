package plantest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/verify"
)

// Fleet builds a running cluster. Its catalog has machines of 2, 4, 8 and 16 CPUs, at a tenth a CPU.
type Fleet struct {
	*model.Snapshot
	Pool   *model.Pool
	shapes map[string]*model.Shape
	pods   int
}

// NewFleet returns a cluster with one pool, "general", and no nodes.
func NewFleet() *Fleet {
	f := &Fleet{
		Snapshot: &model.Snapshot{Now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), Settings: model.DefaultSettings()},
		Pool: &model.Pool{Name: "general", Disruption: model.Disruption{
			Consolidation: model.WhenEmptyOrUnderutilized, After: time.Minute, ProtectLocalStorage: true, ProtectSystemPods: true,
		}},
		shapes: map[string]*model.Shape{},
	}
	f.Pools = []*model.Pool{f.Pool}
	for _, cpus := range []int{2, 4, 8, 16} {
		f.Offerings = append(f.Offerings, &model.Offering{Machine: FleetMachine(cpus, 4, "a")})
	}
	return f
}

// FleetMachine is an on-demand machine of a fleet's pool.
func FleetMachine(cpus, gibPerCPU int, zone string) model.Machine {
	kind := fmt.Sprintf("m%d-%d", gibPerCPU, cpus)
	return model.Machine{
		Pool: "general", InstanceType: kind, Zone: zone, CapacityType: model.OnDemand, Price: float64(cpus) * (0.08 + 0.005*float64(gibPerCPU)),
		Labels:      model.Labels{model.LabelZone: zone, model.LabelInstanceType: kind, model.LabelPool: "general"},
		Allocatable: model.Resources{model.CPU: int64(cpus) * 1000, model.Memory: int64(cpus*gibPerCPU) << 30, model.Pods: 110},
	}
}

// App returns the shape of a workload, whose pods ask for one CPU unless a test says otherwise.
func (f *Fleet) App(name string) *model.Shape {
	if f.shapes[name] == nil {
		f.shapes[name] = &model.Shape{
			Namespace: "ns", Owner: "deployment/ns/" + name, Labels: model.Labels{"app": name},
			Requests: model.Resources{model.CPU: 1000, model.Memory: 1 << 30},
		}
	}
	return f.shapes[name]
}

// Pod returns a new pod of a workload, which is ready and is in no list of the snapshot.
func (f *Fleet) Pod(app string) *model.Pod {
	f.pods++
	return &model.Pod{Name: fmt.Sprintf("ns/%s-%d", app, f.pods), Shape: f.App(app), Ready: true}
}

// Node adds a node with one pod for each word of apps.
func (f *Fleet) Node(name string, cpus int, apps string) *model.Node {
	n := &model.Node{Machine: FleetMachine(cpus, 4, "a"), Name: name, State: model.Ready}
	n.Labels[model.LabelHostname] = name
	for app := range strings.FieldsSeq(apps) {
		n.Pods = append(n.Pods, f.Pod(app))
	}
	f.Nodes = append(f.Nodes, n)
	return n
}

// Roomy adds a node of no pool, with room for anything.
func (f *Fleet) Roomy() { f.Node("foreign", 100, "").Pool = "" }

// AppSelector selects the pods of a fleet's workload.
func AppSelector(app string) model.PodSelector {
	return model.PodSelector{Namespaces: []string{"ns"}, Labels: Having("app", app)}
}

// PDB gives a workload a disruption budget.
func (f *Fleet) PDB(app string, allowed int) {
	f.Budgets = append(f.Budgets, model.DisruptionBudget{Name: "ns/" + app, Selector: AppSelector(app), Allowed: allowed})
}

// Group puts the nodes so far, which have 4 CPUs, in a group through which alone the pool buys.
func (f *Fleet) Group(g model.Group) {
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

// TwoGroups has a full node in a group of some priority, and one with a little room in a far cheaper group of priority 0.
func (f *Fleet) TwoGroups(priority int32) {
	f.Node("a", 4, "web web web web")
	f.Group(model.Group{Max: 9, Priority: priority})
	cheap := f.Node("b", 4, "web web web")
	cheap.Group = "cheap"
	cheap.Price = 0.1
	offering := &model.Offering{Machine: FleetMachine(4, 4, "a")}
	offering.Group = cheap.Group
	offering.Price = cheap.Price
	f.Groups = append(f.Groups, &model.Group{Name: "cheap", Pool: "general", Max: 9})
	f.Offerings = append(f.Offerings, offering)
}

// Spend records what a workload has used of its ration.
func (f *Fleet) Spend(app string, evictions, replicas int) {
	f.History.Spending.Workloads = map[model.WorkloadID]model.Spent{
		model.IDOf(f.App(app).Workload()): {Evictions: evictions, Replicas: replicas, Renews: f.Now.Add(time.Hour)},
	}
}

// Expect gives the pool an outlook.
func (f *Fleet) Expect(outlook model.Outlook) {
	f.History.Outlooks = map[string]model.Outlook{"general": outlook}
}

// Plan makes the fleet's plan, and fails the test if the verifier rejects it.
func (f *Fleet) Plan(t testing.TB) *model.Plan {
	t.Helper()
	p := plan.Make(f.Snapshot)
	if err := verify.Plan(f.Snapshot, p); err != nil {
		t.Fatalf("%s: %v", Outcome(p), err)
	}
	return p
}

// Apply does what a plan says, a long while ago.
func (f *Fleet) Apply(p *model.Plan) {
	pods := map[string]*model.Pod{}
	nodes := map[string]*model.Node{}
	for _, n := range f.Nodes {
		nodes[n.Name] = n
		for _, pod := range n.Pods {
			pods[pod.Name] = pod
		}
	}
	for _, placed := range p.Place {
		nodes[placed.Node].Pods = append(nodes[placed.Node].Pods, pods[placed.Pod])
	}
	f.Nodes = slices.DeleteFunc(f.Nodes, func(n *model.Node) bool {
		return slices.ContainsFunc(p.Remove, func(r model.Removal) bool { return r.Node == n.Name })
	})
	for _, l := range p.Launch {
		f.pods++
		n := f.Node(fmt.Sprintf("replacement-%05d", f.pods), 0, "")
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

// Snug has a node whose pods fit elsewhere in one way only: the large one must go to the fuller node.
func Snug() *Fleet {
	f := NewFleet()
	f.Offerings = f.Offerings[2:3]
	for app, millicores := range map[string]int64{"db": 5000, "queue": 6000, "large": 2000, "small": 1500} {
		f.App(app).Requests[model.CPU] = millicores
	}
	f.App("db").Guards.Bare = true
	f.App("queue").Guards.Bare = true
	f.Node("a", 8, "db")
	f.Node("b", 8, "queue")
	f.Node("c", 8, "large small small")
	return f
}

// HalfEmptyFleet has nodes of 30 pods each, which a random half of their neighbours have left.
// A third of the workloads spread over zones, a tenth keep apart by node, and a fifth have a PDB.
func HalfEmptyFleet(seed uint64, nodes, workloads int, fill float64) *Fleet {
	f := NewFleet()
	random := rand.New(rand.NewPCG(seed, 0))
	f.Offerings = nil
	zones := []string{"a", "b", "c"}
	for _, zone := range zones {
		for _, ratio := range []int{2, 4, 8} {
			for _, cpus := range []int{2, 4, 8, 12, 16, 24, 32, 48, 64, 96} {
				f.Offerings = append(f.Offerings, &model.Offering{Machine: FleetMachine(cpus, ratio, zone)})
			}
		}
	}
	for i := range workloads {
		name := fmt.Sprint("app", i)
		cpu := int64(100 + 50*random.IntN(19))
		shape := f.App(name)
		shape.Requests = model.Resources{model.CPU: cpu, model.Memory: cpu * int64(1+random.IntN(6)) << 20}
		if i%3 == 0 {
			shape.Spreads = []model.Spread{{Selector: AppSelector(name), TopologyKey: model.LabelZone, MaxSkew: 1 + i%2}}
		}
		if i%10 == 1 {
			shape.AntiAffinity = []model.PodRule{{Selector: AppSelector(name), TopologyKey: model.LabelHostname}}
		}
		if i%5 == 2 {
			f.PDB(name, 1+30*nodes/workloads)
		}
	}
	for i := range nodes {
		n := f.Node(fmt.Sprintf("node-%05d", i), 32, "")
		n.Machine = FleetMachine(32, 4, zones[i%3])
		n.Labels[model.LabelHostname] = n.Name
		var cpu, memory int64
		for tries := 0; tries < 200 && len(n.Pods) < int(60*fill); tries++ {
			name := fmt.Sprint("app", random.IntN(workloads))
			shape := f.App(name)
			twin := slices.ContainsFunc(n.Pods, func(p *model.Pod) bool { return p.Shape == shape })
			if r := shape.Requests; cpu+r[model.CPU] <= 32000 && memory+r[model.Memory] <= 128<<30 && (!twin || shape.AntiAffinity == nil) {
				n.Pods = append(n.Pods, f.Pod(name))
				cpu += r[model.CPU]
				memory += r[model.Memory]
			}
		}
	}
	return f
}
