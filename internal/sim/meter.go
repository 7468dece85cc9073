package sim

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/sim/scenario"
)

// samples is about how many points a run's series have.
const samples = 480

// Result is what came of a run. Its JSON is a public contract.
type Result struct {
	Violations []Violation `json:"violations"`
	// Cost is the bill over the scenario's duration, and LowerBound the bound summed over the same time.
	Cost       float64 `json:"cost"`
	LowerBound float64 `json:"lowerBound"`
	// The counts take in the time that the cluster needed afterwards to converge.
	Launched     int `json:"launched"`
	Removed      int `json:"removed"`
	Evictions    int `json:"evictions"`
	PendingAtEnd int `json:"pendingAtEnd"`
	Leaked       int `json:"leaked"`
	// Waits are virtual seconds from a pod's creation until it has a node, is deleted, or the run ends.
	WaitP50   float64 `json:"waitP50"`
	WaitP99   float64 `json:"waitP99"`
	TraceHash string  `json:"traceHash"`
	Harm

	Seed uint64 `json:"seed"`
	// PlaceableAtEnd is how many of the pending pods could have been given a node.
	PlaceableAtEnd int `json:"placeableAtEnd"`
	NodesAtEnd     int `json:"nodesAtEnd"`
	PeakNodes      int `json:"peakNodes"`
	PeakPods       int `json:"peakPods"`
	// Unmet lists the scenario's expectations that did not hold.
	Unmet []string `json:"unmet"`

	Series []Sample         `json:"-"`
	Faults []scenario.Fault `json:"-"`
}

// Sample is the state of a run at one moment.
type Sample struct {
	At time.Duration
	// Hourly is the bill per hour, and Bound the least for which the pods demanded could run.
	Hourly, Bound float64
	Nodes, Pods   int
	// Waiting counts pending pods. In a series, it is the most at once since the sample before.
	Waiting int
	// Evictions are counted from the start.
	Evictions int
}

// Passed reports whether every invariant and every expectation held.
func (r *Result) Passed() bool { return len(r.Violations) == 0 && len(r.Unmet) == 0 }

// OverBoundPercent is how far the bill lies above its lower bound.
func (r *Result) OverBoundPercent() float64 {
	if r.LowerBound == 0 {
		return 0
	}
	return 100 * (r.Cost/r.LowerBound - 1)
}

// meter keeps the accounts of a run.
type meter struct {
	// hourly and machines are those of the present fleet, and bound that of the present demand.
	hourly, bound  float64
	machines, pods int
	demandChanged  bool
	prover         plan.Prover

	cost, lowerBound                float64
	launched, removed, evictions    int
	outages, jobEvictions, neverRan int
	peakNodes, peakPods             int
	waits                           []time.Duration

	series      []Sample
	nextSample  time.Duration
	mostWaiting int
}

func (m *meter) waited(d time.Duration) { m.waits = append(m.waits, d) }

// measure accounts for the time from now until then, in which nothing happens.
func (w *World) measure(then time.Duration) {
	m := &w.meter
	if w.elapsed >= w.scenario.Duration {
		return
	}
	if m.demandChanged {
		m.demandChanged = false
		m.bound, m.pods = w.bound()
	}
	hours := (then - w.elapsed).Hours()
	m.cost += m.hourly * hours
	m.lowerBound += m.bound * hours
	m.peakNodes = max(m.peakNodes, m.machines)
	m.peakPods = max(m.peakPods, m.pods)
	m.mostWaiting = max(m.mostWaiting, len(w.orch.pending))
	if w.elapsed >= m.nextSample || then >= w.scenario.Duration {
		sample := w.Sample()
		sample.Waiting = m.mostWaiting
		m.series = append(m.series, sample)
		m.nextSample += max(time.Second, w.scenario.Duration/samples)
		m.mostWaiting = 0
	}
}

// Sample returns the present state of the run.
func (w *World) Sample() Sample {
	m := &w.meter
	return Sample{At: w.elapsed, Hourly: m.hourly, Bound: m.bound, Nodes: m.machines, Pods: m.pods, Waiting: len(w.orch.pending), Evictions: m.evictions}
}

// bound returns the least hourly cost at which the present demand could run, on machines bought
// afresh and with no fault in force, and how many pods that demand is.
func (w *World) bound() (float64, int) {
	s := &model.Snapshot{Now: w.now, Destination: true, Settings: model.DefaultSettings(), Supply: w.market.Supply(w.now)}
	s.Namespaces = w.scenario.Namespaces
	for _, load := range w.orch.workloads {
		if load.Kind == scenario.DaemonSet {
			s.Daemons = append(s.Daemons, load.Shape)
		}
		for len(load.nominal) < load.want {
			load.nominal = append(load.nominal, &model.Pod{Name: fmt.Sprintf("%s-%06d", load.Name, len(load.nominal)), Shape: load.Shape})
		}
		s.Pending = append(s.Pending, load.nominal[:load.want]...)
	}
	slices.SortFunc(s.Pending, func(a, b *model.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, m := range w.fleet.machines {
		if m.pool == nil {
			n := w.cloud.Node(m.Machine)
			s.Nodes = append(s.Nodes, &model.Node{
				Name: n.Name, State: model.Ready,
				Machine: model.Machine{Labels: n.Labels, Taints: market.ModelTaints(n.Taints), Allocatable: m.allocatable},
			})
		}
	}
	return w.meter.prover.Bound(s), len(s.Pending)
}

func (w *World) result() *Result {
	m := &w.meter
	waits := slices.Clone(m.waits)
	for _, p := range w.orch.pending {
		waits = append(waits, w.now.Sub(p.created))
	}
	slices.Sort(waits)
	percentile := func(share float64) float64 {
		if len(waits) == 0 {
			return 0
		}
		return waits[int(math.Ceil(share*float64(len(waits))))-1].Seconds()
	}
	round := func(v float64) float64 { return math.Round(v*1e4) / 1e4 }
	r := &Result{
		Violations: append([]Violation{}, w.check.violations...),
		Cost:       round(m.cost), LowerBound: round(m.lowerBound),
		Launched: m.launched, Removed: m.removed, Evictions: m.evictions,
		PendingAtEnd: len(w.orch.pending), PlaceableAtEnd: len(w.placeable()), Leaked: len(w.leaks()),
		WaitP50: percentile(0.5), WaitP99: percentile(0.99), TraceHash: hex.EncodeToString(w.trace.Sum(nil)[:16]),
		Harm: w.harm(),
		Seed: w.options.Seed, NodesAtEnd: m.machines, PeakNodes: m.peakNodes, PeakPods: m.peakPods,
		Series: m.series, Faults: w.scenario.Faults,
	}
	r.Unmet = r.unmet(w.scenario.Expect)
	return r
}

func (r *Result) unmet(expect scenario.Expect) []string {
	seconds := func(s float64) scenario.Duration {
		return scenario.Duration(math.Round(s*1000)) * scenario.Duration(time.Millisecond)
	}
	unmet := slices.Concat([]string{},
		above("maxCost", r.Cost, expect.MaxCost),
		above("maxOverBoundPercent", math.Round(r.OverBoundPercent()*100)/100, expect.MaxOverBoundPercent),
		above("maxWaitP50", seconds(r.WaitP50), expect.MaxWaitP50),
		above("maxWaitP99", seconds(r.WaitP99), expect.MaxWaitP99),
		above("maxLaunched", r.Launched, expect.MaxLaunched),
		above("maxEvictions", r.Evictions, expect.MaxEvictions),
		above("maxPendingAtEnd", r.PendingAtEnd, expect.MaxPendingAtEnd),
		above("maxNodesAtEnd", r.NodesAtEnd, expect.MaxNodesAtEnd),
	)
	if least := expect.MinLaunched; least != nil && r.Launched < *least {
		unmet = append(unmet, fmt.Sprintf("minLaunched is %d, but the run had %d", *least, r.Launched))
	}
	return append([]string{}, unmet...)
}

func above[T cmp.Ordered](name string, got T, most *T) []string {
	if most == nil || got <= *most {
		return nil
	}
	return []string{fmt.Sprintf("%s is %v, but the run had %v", name, *most, got)}
}
