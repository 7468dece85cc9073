package sim

import (
	"encoding/hex"
	"math"
	"slices"
	"time"

	"github.com/neap/neap/internal/sim/scenario"
)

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
	// Pods counts all that have waited for a node, however briefly.
	Pods int `json:"pods"`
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

func (w *World) result() *Result {
	m := w.meter
	a := w.accounts
	waits := slices.Clone(m.waits)
	for _, p := range w.cluster.pending {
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
		Cost:       round(a.cost), LowerBound: round(a.lowerBound),
		Launched: m.launched, Removed: m.removed, Evictions: m.evictions,
		PendingAtEnd: len(w.cluster.pending), PlaceableAtEnd: len(w.check.convergence.placeable()), Leaked: len(w.check.convergence.leaks()),
		WaitP50: percentile(0.5), WaitP99: percentile(0.99), TraceHash: hex.EncodeToString(w.hash.Sum(nil)[:16]),
		Harm: a.harm(),
		Seed: w.options.Seed, NodesAtEnd: m.machines, PeakNodes: a.peakNodes, PeakPods: a.peakPods, Pods: len(waits),
		Series: a.series, Faults: w.scenario.Faults,
	}
	r.Unmet = append(r.unmet(w.scenario.Expect), w.script.unmet()...)
	return r
}
