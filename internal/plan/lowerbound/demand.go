package lowerbound

import (
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
)

// demand is the pods of one class that a fleet has to hold.
type demand struct {
	class *fit.Class
	pods  int
	// kept are the soft rules about the machine that all of them keep. The bound is for fleets that do so too.
	kept fit.SoftSet
	// waiting says that they have no node.
	waiting bool
}

// running returns the pods that a fleet has to hold. Those that the snapshot has on nodes which no
// pool owns stay there, and cost nothing.
func running(d *draft.Draft) []demand {
	var work []demand
	places := map[*fit.Class]int{}
	for _, c := range slices.Clone(d.State.Classes()) {
		machineRules := fit.SoftSet(0)
		if len(c.Shape.Preferences) > 0 || c.Shape.MemoryLimit > 0 {
			machineRules = c.SoftRules().OnMachine()
		}
		var last *fit.Class
		var at int
		for _, r := range c.Residents() {
			if !counts(d, r) {
				continue
			}
			if settled := d.State.Moves.ClassIfLost(r); settled != last {
				last = settled
				if _, ok := places[settled]; !ok {
					places[settled] = len(work)
					work = append(work, demand{class: settled, kept: machineRules})
				}
				at = places[settled]
			}
			w := &work[at]
			w.pods++
			if pool := d.Pool(r.Node.Pool); w.kept != 0 && (pool == nil || !pool.KeepsSoftRules) {
				w.kept = 0
			}
			if w.kept != 0 && !c.SoftRules().MetBy(w.kept, r.Node.Machine) {
				w.kept &= r.KeptSoftRules()
			}
		}
	}
	return work
}

// counts reports whether a pod is among those that running returns.
func counts(d *draft.Draft, r *fit.Resident) bool {
	return (r.Node.Pool != "" || r.Planned()) && d.Snap.KeepsNode(r.Pod) && !d.Placeholder(r.Pod)
}

// waiting returns the waiting pods that a fleet has to hold.
func waiting(d *draft.Draft) []demand {
	pods := slices.DeleteFunc(slices.Clone(d.Snap.Pending), func(pod *model.Pod) bool {
		return !pod.IsWork() || explain.Barred(pod) != nil || d.Snap.Expendable(pod.Shape)
	})
	var work []demand
	for _, b := range d.Placer.Batches(pods) {
		if w := (demand{class: b.Class, pods: len(b.Pods), waiting: true}); !math.IsInf(w.alone(d), 1) {
			work = append(work, w)
		}
	}
	return work
}

// alone is the price of the cheapest offering without a stock that holds one of the pods, or +Inf.
func (w demand) alone(d *draft.Draft) float64 { return d.Catalog().Estimate.Alone(w.class, w.kept) }

// livesAlone reports whether anti-affinity keeps the pods on different nodes, and none share one now.
// A soft rule counts once the pods are placed, in pools that all keep such rules.
func (w demand) livesAlone(s *model.Snapshot) bool {
	shape := w.class.Shape
	softCounts := !w.waiting && !slices.ContainsFunc(s.Pools, func(pool *model.Pool) bool { return !pool.KeepsSoftRules })
	return slices.ContainsFunc(shape.AntiAffinity, func(r model.PodRule) bool {
		return (!r.Soft || softCounts) && fit.PerNode(r.TopologyKey) && r.Selector.Matches(shape, s.Namespaces[shape.Namespace])
	}) && !w.class.SharesNode()
}
