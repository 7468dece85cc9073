package scenario

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Random says what is drawn from the seed, beside what the scenario spells out.
type Random struct {
	// Pools, Workloads and Faults are each the most that are drawn.
	Pools     int `json:"pools"`
	Workloads int `json:"workloads"`
	Faults    int `json:"faults"`
	// Nomad is the share of seeds whose orchestrator is Nomad, whatever the scenario says.
	Nomad float64 `json:"nomad"`
}

// Draw returns the scenario as it is for one seed, with nothing left to chance.
func (s *Scenario) Draw(seed uint64) *Scenario {
	drawn := *s
	drawn.Random = Random{}
	drawn.Pools = slices.Clip(s.Pools)
	drawn.Groups = slices.Clip(s.Groups)
	drawn.Workloads = slices.Clip(s.Workloads)
	drawn.Budgets = slices.Clip(s.Budgets)
	drawn.Faults = slices.Clip(s.Faults)
	// Each part has a stream of its own, so that the same seed gives the same faults under other pools.
	part := func(stream uint64, most int, draw func(d generator, i int)) {
		d := generator{rand.New(rand.NewPCG(seed, stream)), &drawn}
		if most > 0 {
			for i := range d.between((most+1)/2, most) {
				draw(d, i)
			}
		}
	}
	part(1, s.Random.Pools, generator.pool)
	part(2, s.Random.Workloads, generator.workload)
	wishes := generator{rand.New(rand.NewPCG(seed, 4)), &drawn}
	// In half of the seeds some workloads have soft rules, and most pools buy nothing unasked. In the rest, pools opt into all.
	wishful := wishes.chance(0.5)
	for _, load := range drawn.Workloads[len(s.Workloads):] {
		if wishful && load.Kind != DaemonSet {
			wishes.wishes(load.Shape)
		}
	}
	for _, pool := range drawn.Pools[len(s.Pools):] {
		if !wishful || wishes.chance(0.4) {
			optIn(&pool.Spec)
		}
	}
	setting := generator{rand.New(rand.NewPCG(seed, 5)), &drawn}
	if setting.chance(s.Random.Nomad) {
		drawn.Orchestrator = Nomad
	}
	if s.Random.Workloads > 0 && setting.chance(0.3) {
		setting.hostileTenant()
	}
	part(3, s.Random.Faults, generator.fault)
	drawn.Pools = slices.SortedFunc(slices.Values(drawn.Pools), func(a, b *v1alpha1.NodePool) int { return cmp.Compare(a.Name, b.Name) })
	drawn.Faults = slices.SortedStableFunc(slices.Values(drawn.Faults), func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	if drawn.Orchestrator == Nomad {
		translated, _ := drawn.toNomad() // What Nomad lacks was drawn, as the loader has refused any other.
		return translated
	}
	return &drawn
}

// generator draws the random parts of a scenario, and adds them to s.
type generator struct {
	*rand.Rand
	s *Scenario
}

func (d generator) between(least, most int) int { return least + d.IntN(most-least+1) }
func (d generator) chance(p float64) bool       { return d.Float64() < p }
func pick[T any](d generator, from ...T) T      { return from[d.IntN(len(from))] }

// moment is a time in the scenario, in whole seconds.
func (d generator) moment() Duration {
	return Duration(time.Duration(d.Int64N(int64(d.s.Duration))).Truncate(time.Second))
}

func (d generator) minutes(least, most int) *v1alpha1.Duration {
	return &v1alpha1.Duration{Duration: metav1.Duration{Duration: time.Duration(d.between(least, most)) * time.Minute}}
}

func (d generator) offering() (string, cloud.Offering) {
	machine := pick(d, d.s.Catalog...)
	return machine.Name, pick(d, machine.Offerings...)
}

const dedicated = "dedicated"

var tolerateAll = []model.Toleration{{AnyValue: true}}

func labelled(namespace, key, value string) model.PodSelector {
	return model.PodSelector{Namespaces: []string{namespace}, Labels: model.Selector{{Key: key, Operator: model.In, Values: []string{value}}}}
}

func inZone(zone string) []model.NodeRule {
	return []model.NodeRule{{Source: "node selector", Terms: []model.Selector{{{Key: model.LabelZone, Operator: model.In, Values: []string{zone}}}}}}
}

func (d generator) pool(i int) {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("pool-%c", 'a'+i)}}
	spec := &pool.Spec
	spec.Weight = pick[int32](d, 0, 0, 10)
	if i > 0 && d.chance(0.3) {
		spec.Taints = []v1alpha1.Taint{{Key: dedicated, Effect: corev1.TaintEffectNoSchedule}}
	}
	switch d.IntN(6) {
	case 0:
		spec.Limits.Nodes = new(int32(d.between(3, 12)))
	case 1:
		spec.Limits.Resources = corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(d.between(16, 64)), resource.DecimalSI)}
	case 2:
		spec.Limits.HourlyCost = resource.NewMilliQuantity(int64(d.between(600, 3000)), resource.DecimalSI)
	}
	if d.chance(0.2) {
		spec.Price = v1alpha1.Price{PerNode: resource.NewMilliQuantity(20, resource.DecimalSI), DiscountPercent: 10}
	}
	if d.chance(0.1) {
		spec.Floors = []v1alpha1.Floor{{Nodes: int32(d.between(1, 2))}}
	}
	if d.chance(0.1) {
		spec.Headroom.Resources = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
	}
	spec.Disruption = d.disruption()

	switch d.IntN(5) {
	case 0, 1:
		for j := range d.between(1, 4) {
			// Neap cannot put a pool's taints on a group that it has not created.
			d.group(fmt.Sprintf("%s-%d", pool.Name, j), pool.Name).Taints = spec.Taints
		}
	case 2:
		spec.Groups.AutoProvision = &v1alpha1.AutoProvision{MaxGroups: int32(d.between(2, 6))}
	default:
		if d.chance(0.3) {
			spec.StartupTaints = []v1alpha1.Taint{{Key: "network-unready", Effect: corev1.TaintEffectNoSchedule}}
		}
		if d.chance(0.3) {
			spec.Requirements = []v1alpha1.Requirement{{Key: model.LabelCapacityType, Operator: corev1.NodeSelectorOpIn, Values: []string{string(cloud.OnDemand)}}}
		}
	}
	d.s.Pools = append(d.s.Pools, pool)
	if i == 0 && d.chance(0.4) {
		d.group("foreign", "someone-else").Size = 1
	}
}

// optIn lets a pool buy whatever it offers for any pod.
func optIn(spec *v1alpha1.NodePoolSpec) {
	spec.Placement.SpecialTypes = v1alpha1.Compete
	for _, key := range []string{model.LabelArch, model.LabelCapacityType} {
		spec.Requirements = append(spec.Requirements, v1alpha1.Requirement{Key: key, Operator: corev1.NodeSelectorOpExists})
	}
}

func (d generator) wishes(shape *model.Shape) {
	own := labelled("default", "app", shape.Labels["app"])
	if d.chance(0.3) {
		shape.Spreads = append(shape.Spreads, model.Spread{Selector: own, TopologyKey: pick(d, model.LabelZone, model.LabelZone, model.LabelHostname), MaxSkew: 1, Soft: true})
	}
	if d.chance(0.3) {
		shape.AntiAffinity = append(shape.AntiAffinity, model.PodRule{Selector: own, TopologyKey: model.LabelHostname, Soft: true, Weight: int32(d.between(1, 100))})
	}
	if d.chance(0.2) {
		_, offering := d.offering()
		wanted := pick(d,
			model.Requirement{Key: model.LabelZone, Operator: model.In, Values: []string{offering.Zone}},
			model.Requirement{Key: model.LabelCapacityType, Operator: model.In, Values: []string{string(offering.CapacityType)}})
		shape.Preferences = append(shape.Preferences, model.Preference{Weight: int32(d.between(1, 100)), Selector: model.Selector{wanted}})
	}
	if d.chance(0.2) {
		shape.MemoryLimit = 12 << 30
	}
	if d.chance(0.1) {
		delete(shape.Requests, model.Memory)
		shape.Assumed = model.Resources{model.Memory: 200 << 20}
	}
}

func (d generator) disruption() v1alpha1.Disruption {
	disruption := v1alpha1.Disruption{
		Consolidation: pick(d, "", "", "", "", string(model.WhenEmpty)),
		Drain:         v1alpha1.Drain{Deadline: d.minutes(6, 15), OnDeadline: pick(d, "Undo", "Undo", "Force"), SurgeSingleReplicas: d.chance(0.3)},
	}
	if d.chance(0.15) {
		disruption.ExpireAfter = d.minutes(15, 30)
	}
	switch d.IntN(4) {
	case 0:
		disruption.Budgets = []v1alpha1.Budget{{Nodes: new(pick(d, intstr.FromInt32(2), intstr.FromString("50%"), intstr.FromString("100%")))}}
	case 1:
		disruption.Budgets = []v1alpha1.Budget{{Nodes: new(intstr.FromInt32(3)), PerHour: new(intstr.FromInt32(int32(d.between(8, 20))))}}
	}
	return disruption
}

func (d generator) group(name, pool string) *v1alpha1.NodeGroupSpec {
	machine, offering := d.offering()
	doc := &v1alpha1.NodeGroup{
		Metadata: metav1.ObjectMeta{Name: name},
		Spec:     v1alpha1.NodeGroupSpec{Pool: pool, InstanceTypes: []string{machine}, CapacityType: string(offering.CapacityType), Max: int32(d.between(3, 20))},
	}
	if d.chance(0.8) {
		doc.Spec.Zones = []string{offering.Zone}
	}
	if d.chance(0.15) {
		doc.Spec.Min = 1
		doc.Spec.Size = 1
	}
	d.s.Groups = append(d.s.Groups, doc)
	return &doc.Spec
}

func (d generator) workload(i int) {
	app := fmt.Sprintf("app-%d", i)
	shape := &model.Shape{
		Namespace: "default", Labels: model.Labels{"app": app}, Owner: "deployment/default/" + app,
		Requests: model.Resources{model.CPU: pick[int64](d, 100, 250, 500, 1000, 1500, 3000), model.Memory: pick[int64](d, 128, 512, 1024, 2048, 6144) << 20},
	}
	load := Workload{Name: "default/" + app, Kind: Deployment, Shape: shape}
	own := labelled("default", "app", app)
	most := 12
	switch d.IntN(16) {
	case 0:
		shape.Requests = model.Resources{model.CPU: 100, model.Memory: 128 << 20}
		shape.Daemon = true
		shape.Owner = "daemonset/default/" + app
		shape.Tolerations = tolerateAll
		d.s.Workloads = append(d.s.Workloads, Workload{Name: load.Name, Kind: DaemonSet, Shape: shape})
		return
	case 1, 2:
		shape.Spreads = []model.Spread{{Selector: own, TopologyKey: model.LabelZone, MaxSkew: d.between(1, 2)}}
	case 3:
		shape.AntiAffinity = []model.PodRule{{Selector: own, TopologyKey: model.LabelHostname}}
		most = 5
	case 4:
		_, offering := d.offering()
		load.Kind = StatefulSet
		shape.Owner = "statefulset/default/" + app
		most = 4
		shape.NodeRules = inZone(offering.Zone)
	case 5:
		shape.Requests[model.GPU] = 1
		most = 3
	case 6:
		shape.Guards.Pinned = "karpenter.sh/do-not-disrupt"
		most = 3
	case 7:
		load.Kind = Job
		shape.Owner = "job/default/" + app
		shape.Gang = "gang/default/" + app
		most = 5
		shape.Guards.Job = true
	case 8:
		most = 1
	case 9:
		shape.Ports = []model.Port{{Protocol: "TCP", Number: 8080}}
		most = 3
	case 10:
		shape.Priority = pick[int32](d, -100, 1000)
	case 11:
		load.Kind = Job
		shape.Owner = "job/default/" + app
		shape.Guards.Job = true
		load.Demand = d.cron()
	}
	switch d.IntN(16) {
	case 0:
		shape.Tolerations = tolerateAll
	case 1, 2, 3, 4, 5:
		shape.Tolerations = []model.Toleration{{Key: dedicated, AnyValue: true}}
	}
	if d.chance(0.2) && load.Kind == Deployment {
		load.Rollouts = []Duration{d.moment()}
	}
	if d.chance(0.3) && load.Kind != Job {
		d.budget(load.Name, own)
	}
	if load.Demand == nil {
		load.Demand = d.steps(most)
	}
	d.s.Workloads = append(d.s.Workloads, load)
}

func (d generator) budget(name string, pods model.PodSelector) {
	budget := Budget{Name: name, Selector: pods, MaxUnavailable: new(intstr.FromInt32(pick[int32](d, 1, 1, 2)))}
	if d.chance(0.4) {
		budget.MaxUnavailable = nil
		budget.MinAvailable = new(intstr.FromString("60%"))
	}
	d.s.Budgets = append(d.s.Budgets, budget)
}

// cron is the demand of a CronJob: a few pods, for a part of each period.
func (d generator) cron() Steps {
	const mostRuns = 1000
	period := max(time.Duration(d.between(3, 10))*time.Minute, d.s.Duration/mostRuns)
	length := time.Duration(d.between(30, 150)) * time.Second
	pods := d.between(1, 3)
	var steps Steps
	for at := time.Duration(d.between(0, 2)) * time.Minute; at+length < d.s.Duration; at += period {
		steps = append(steps, Step{At: Duration(at), Replicas: pods}, Step{At: Duration(at + length)})
	}
	return steps
}

// steps is a demand that changes a few times, up to most.
func (d generator) steps(most int) Steps {
	steps := Steps{{Replicas: d.between(0, most)}}
	for range d.between(1, 4) {
		steps = append(steps, Step{At: d.moment(), Replicas: d.between(0, most)})
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	return steps
}

func (d generator) fault(int) {
	traits := pick(d, faultKinds...)
	fault := Fault{Kind: traits.kind, At: d.moment()}
	// Trouble finds more to break when demand has just changed.
	if len(d.s.Workloads) > 0 && d.chance(0.7) {
		if steps, ok := pick(d, d.s.Workloads...).Demand.(Steps); ok && len(steps) > 0 {
			fault.At = max(0, pick(d, steps...).At+Duration(time.Duration(d.between(-10, 20))*time.Second))
		}
	}
	if !traits.instant {
		fault.For = Duration(time.Duration(d.between(20, 600)) * time.Second)
	}
	if traits.rate > 0 {
		fault.Rate = min(1, traits.rate*pick(d, 0.5, 1, 2))
	}
	if traits.delay > 0 {
		fault.Delay = Duration(traits.delay * time.Duration(d.between(1, 6)) / 4)
	}
	machine, offering := d.offering()
	switch fault.Kind {
	case ZoneOutage:
		fault.Zone = offering.Zone
	case SpotLoss:
		fault.CapacityType = string(cloud.Spot)
	case SoldOut, Quota:
		fault.Zone = pick(d, "", offering.Zone)
		fault.InstanceType = pick(d, "", "", machine)
		fault.CapacityType = pick(d, "", string(offering.CapacityType))
	}
	d.s.Faults = append(d.s.Faults, fault)
}
