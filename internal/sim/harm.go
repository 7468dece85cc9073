package sim

import (
	"math"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// Harm is what a run did to its workloads. The world measures it; the engine has no say. The pods of
// DaemonSets are in none of the figures.
type Harm struct {
	// Outages counts the times that a removal by choice left a workload of two or more replicas with none ready.
	Outages int `json:"outages"`
	// JobEvictions counts the running pods of Jobs that were evicted to save money.
	JobEvictions int `json:"jobEvictions"`
	// EvictionsPerPodDay is all evictions, over the days that pods ran within the scenario's duration.
	EvictionsPerPodDay float64 `json:"evictionsPerPodDay"`
	// WorstEvictionsPerDay is the same for the workload that fared worst, of those that wanted pods throughout.
	WorstEvictionsPerDay float64 `json:"worstEvictionsPerDay"`
	// NeverRan counts the pods that were deleted without having had a node.
	NeverRan int `json:"neverRan"`
}

// record is the accounts of one workload.
type record struct {
	evictions int
	// running pods have had a node since then, and ran is the sum of such time before.
	running int
	since   time.Duration
	ran     float64
	// rested says that the workload has at some time wanted no pod.
	rested bool
}

// runs notes that the number of pods with a node changes. Time past the scenario's end does not count.
func (c *cluster) runs(load *workload, change int) {
	r := &load.record
	now := min(c.elapsed, c.scenario.Duration)
	r.ran += float64(r.running) * (now - r.since).Hours() / 24
	r.since = now
	r.running += change
}

func (m *meter) evicted(p *pod) {
	m.evictions++
	p.workload.record.evictions++
	reason := p.node.machine.reason
	if p.workload.Kind == scenario.Job && p.started && (reason == model.Empty || reason == model.Underutilized) {
		m.jobEvictions++
	}
}

func (a *accounts) harm() Harm {
	perDay := func(evictions int, days float64) float64 {
		if days == 0 {
			return 0
		}
		return math.Round(float64(evictions)/days*1e4) / 1e4
	}
	harm := Harm{Outages: a.meter.outages, JobEvictions: a.meter.jobEvictions, NeverRan: a.meter.neverRan}
	days := 0.0
	for _, load := range a.cluster.workloads {
		if load.Kind == scenario.DaemonSet {
			continue
		}
		a.cluster.runs(load, 0)
		r := &load.record
		days += r.ran
		if !r.rested {
			harm.WorstEvictionsPerDay = max(harm.WorstEvictionsPerDay, perDay(r.evictions, r.ran))
		}
	}
	harm.EvictionsPerPodDay = perDay(a.meter.evictions, days)
	return harm
}
