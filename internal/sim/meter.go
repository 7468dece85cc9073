package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/lowerbound"
)

// samples is about how many points a run's series have.
const samples = 480

// meter is the counts that the parts of a run raise as things happen.
type meter struct {
	// hourly and machines are those of the present fleet.
	hourly   float64
	machines int
	// demandChanged says that the lower bound is out of date.
	demandChanged bool

	launched, removed, evictions    int
	outages, jobEvictions, neverRan int
	waits                           []time.Duration
}

func (m *meter) waited(d time.Duration) { m.waits = append(m.waits, d) }

// accounts sums the bill and its lower bound over the scenario's duration, and keeps the series.
type accounts struct {
	*env
	pools   *poolSet
	fleet   *fleet
	cluster *cluster
	meter   *meter

	// hourlyBound and pods are those of the present demand.
	hourlyBound float64
	pods        int
	prover      lowerbound.Prover

	cost, lowerBound    float64
	peakNodes, peakPods int

	series     []Sample
	nextSample time.Duration
	// mostWaiting is the most pods pending at once since the last sample.
	mostWaiting int
}

// measure accounts for the time from now until then, in which nothing happens.
func (a *accounts) measure(then time.Duration) {
	if a.elapsed >= a.scenario.Duration {
		return
	}
	if a.meter.demandChanged {
		a.meter.demandChanged = false
		a.hourlyBound, a.pods = a.bound()
	}
	hours := (then - a.elapsed).Hours()
	a.cost += a.meter.hourly * hours
	a.lowerBound += a.hourlyBound * hours
	a.peakNodes = max(a.peakNodes, a.meter.machines)
	a.peakPods = max(a.peakPods, a.pods)
	a.mostWaiting = max(a.mostWaiting, len(a.cluster.pending))
	if a.elapsed >= a.nextSample || then >= a.scenario.Duration {
		sample := a.sample()
		sample.Waiting = a.mostWaiting
		a.series = append(a.series, sample)
		a.nextSample += max(time.Second, a.scenario.Duration/samples)
		a.mostWaiting = 0
	}
}

func (a *accounts) sample() Sample {
	return Sample{At: a.elapsed, Hourly: a.meter.hourly, Bound: a.hourlyBound, Nodes: a.meter.machines, Pods: a.pods, Waiting: len(a.cluster.pending), Evictions: a.meter.evictions}
}

// bound returns the least hourly cost at which the present demand could run, on machines bought
// afresh and with no fault in force, and how many pods that demand is.
func (a *accounts) bound() (float64, int) {
	s := &model.Snapshot{Now: a.now, Destination: true, Settings: model.DefaultSettings(), Supply: a.pools.market.Supply(a.now)}
	s.Namespaces = a.scenario.Namespaces
	for _, load := range a.cluster.daemons {
		s.Daemons = append(s.Daemons, load.Shape)
	}
	for _, load := range a.cluster.workloads {
		for len(load.nominal) < load.want {
			load.nominal = append(load.nominal, &model.Pod{Name: fmt.Sprintf("%s-%06d", load.Name, len(load.nominal)), Shape: load.Shape})
		}
		s.Pending = append(s.Pending, load.nominal[:load.want]...)
	}
	slices.SortFunc(s.Pending, func(a, b *model.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, m := range a.fleet.machines {
		if m.pool == nil {
			n := a.pools.cloud.Node(m.Machine)
			s.Nodes = append(s.Nodes, &model.Node{
				Name: n.Name, State: model.Ready,
				Machine: model.Machine{Labels: n.Labels, Taints: market.ModelTaints(n.Taints), Allocatable: m.allocatable},
			})
		}
	}
	return a.prover.Bound(s), len(s.Pending)
}
