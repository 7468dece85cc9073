package scenario

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// nomadPriority is that of a job which names none. The simulated Nomad does not preempt, as the real one does not by default.
const nomadPriority = 50

// translation rewrites a scenario as what Nomad would be given, and notes what that leaves out.
type translation struct {
	s    *Scenario
	lost []string
}

// toNomad returns a copy of the scenario in Nomad's terms, and a line for each thing in it that Nomad cannot express.
func (s *Scenario) toNomad() (*Scenario, []string) {
	t := &translation{s: s}
	out := *s
	out.Pools = nil
	out.Workloads = nil
	out.Budgets = nil
	for _, pool := range s.Pools {
		out.Pools = append(out.Pools, t.pool(pool))
	}
	out.Groups = nil
	for _, group := range s.Groups {
		untainted := *group
		t.lose(len(group.Spec.Taints) > 0, "NodeGroup "+group.Metadata.Name, "taints")
		untainted.Spec.Taints = nil
		out.Groups = append(out.Groups, &untainted)
	}
	for _, load := range s.Workloads {
		out.Workloads = append(out.Workloads, t.job(load))
	}
	out.Faults = slices.DeleteFunc(slices.Clone(s.Faults), func(f Fault) bool {
		lacks := f.Kind == TaintedJoin || f.Kind == ReusedName
		t.lose(lacks, "spec.faults", "the fault "+string(f.Kind))
		return lacks
	})
	return &out, t.lost
}

func (t *translation) lose(has bool, object, what string) {
	if has {
		t.lost = append(t.lost, fmt.Sprintf("%s has %s", object, what))
	}
}

func (t *translation) pool(pool *v1alpha1.NodePool) *v1alpha1.NodePool {
	pool = pool.DeepCopy()
	spec := &pool.Spec
	t.lose(len(spec.Taints)+len(spec.StartupTaints) > 0, "NodePool "+pool.Name, "taints")
	t.lose(spec.Disruption.Drain.SurgeSingleReplicas, "NodePool "+pool.Name, "surgeSingleReplicas")
	spec.Taints = nil
	spec.StartupTaints = nil
	spec.Disruption.Drain.SurgeSingleReplicas = false
	if spec.Nomad == nil {
		spec.Nomad = &v1alpha1.NomadPool{}
	}
	return pool
}

// job makes a service of a Deployment, a batch job of a Job, and a system job of a DaemonSet.
func (t *translation) job(load Workload) Workload {
	from := load.Shape
	t.lose(load.Kind == StatefulSet || load.Kind == Pod, load.Name, "the kind "+string(load.Kind))
	t.lose(len(from.Affinity) > 0, load.Name, "affinity to pods")
	t.lose(len(from.Volumes) > 0, load.Name, "persistent volumes")
	t.lose(from.Gang != "", load.Name, "a gang")
	t.lose(from.Priority != 0 && !from.Daemon, load.Name, "a priority")
	shape := &model.Shape{
		Namespace: from.Namespace, Labels: from.Labels, Owner: "job/" + load.Name, Daemon: from.Daemon, Priority: nomadPriority,
		Requests: inMHz(from), MemoryLimit: from.MemoryLimit, NodeRules: from.NodeRules, Preferences: from.Preferences, Ports: from.Ports,
		Unmodelled: from.Unmodelled, Guards: model.Guards{Pinned: from.Guards.Pinned, LocalStorage: from.Guards.LocalStorage},
	}
	t.addRules(shape, load)
	switch load.Kind {
	case DaemonSet:
	case Job:
		shape.TaskGroup = "main"
		shape.Guards.Job = true
		shape.Guards.RunToCompletion = true
	default:
		load.Kind = Deployment
		shape.TaskGroup = "main"
		shape.Guards.MaxParallel = t.maxParallel(load)
	}
	load.Shape = shape
	load.Filter = NoFilter
	return load
}

// inMHz also fills in the requests that are missing, as every Nomad task reserves something.
func inMHz(shape *model.Shape) model.Resources {
	requests := model.Resources{}
	maps.Copy(requests, shape.Requests)
	requests.Add(shape.Assumed, 1)
	requests[model.MHz] = requests[model.CPU] * new(v1alpha1.NomadPool).CoreMHz() / 1000
	delete(requests, model.CPU)
	return requests
}

// addRules keeps the rules between a job's own allocations that Nomad has: distinct_hosts, and spread.
func (t *translation) addRules(shape *model.Shape, load Workload) {
	for _, rule := range load.Shape.AntiAffinity {
		distinctHosts := !rule.Soft && rule.TopologyKey == model.LabelHostname && t.selectsOnly(rule.Selector, load)
		t.lose(!distinctHosts, load.Name, "an anti-affinity that is not distinct_hosts")
		if distinctHosts {
			shape.AntiAffinity = append(shape.AntiAffinity, rule)
		}
	}
	for _, spread := range load.Shape.Spreads {
		own := t.selectsOnly(spread.Selector, load)
		t.lose(!own || !spread.Soft || spread.MaxSkew != 1, load.Name, "a spread that is hard, selects others, or has a skew other than 1")
		if own && len(shape.Spreads) == 0 {
			shape.Spreads = append(shape.Spreads, model.Spread{Selector: spread.Selector, TopologyKey: spread.TopologyKey, MaxSkew: 1, Soft: true, Weight: 50})
		} else {
			t.lose(own, load.Name, "more than one spread")
		}
	}
}

func (t *translation) selects(selector model.PodSelector, load Workload) bool {
	return selector.Matches(load.Shape, t.s.Namespaces[load.Shape.Namespace])
}

func (t *translation) selectsOnly(selector model.PodSelector, load Workload) bool {
	return !slices.ContainsFunc(t.s.Workloads, func(other Workload) bool { return t.selects(selector, other) != (other.Name == load.Name) })
}

// maxParallel takes the maxUnavailable of a service's own disruption budget for its migrate.max_parallel.
func (t *translation) maxParallel(load Workload) int {
	most := 1
	for _, b := range t.s.Budgets {
		if !t.selects(b.Selector, load) {
			continue
		}
		plain := b.MaxUnavailable != nil && b.MaxUnavailable.Type == intstr.Int && t.selectsOnly(b.Selector, load)
		t.lose(!plain, load.Name, "a disruption budget that is shared, or is not a number for maxUnavailable")
		if plain {
			most = b.MaxUnavailable.IntValue()
		}
	}
	return most
}
