package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// This file follows each evicted pod to its landing, to tell the harm that no autoscaler could have avoided.
// That is only what a scheduler chooses where it cannot be steered, and while there is a harmless place to choose:
//
//   - soft rules, memory limits and gathering, for the pods of a node that has to go;
//   - gathering alone on a node that goes to save money, and only where Nomad draws the clients that it compares by lot.
//
// Nor does Neap answer for the soft rules of a pod that its pool has had forced out. Consent is never excused.

// flight is a pod that was evicted by choice.
type flight struct {
	from *node
	at   time.Duration
	// saves says that its node goes to save money, and hadPlace that some node could have taken it without harm.
	saves, hadPlace bool
	// forced says that its drain had run out of time, in a pool that wants the node emptied all the same.
	forced bool
	// standards are how its workload was placed at the eviction, and when the removal was decided. To meet either is harmless.
	standards []placement
}

// excused sums up the harm that such landings have done to a workload. Its maps are replaced, never changed.
type excused struct {
	unmet      map[string]int
	gatherings int
	// carried counts, by risk, the pods that took it along from a pool that has opted in to one that has not.
	carried map[string]int
}

func (e excused) since(earlier excused) excused {
	e.unmet = maps.Clone(e.unmet)
	for rule := range e.unmet {
		e.unmet[rule] -= earlier.unmet[rule]
	}
	e.carried = maps.Clone(e.carried)
	for name := range e.carried {
		e.carried[name] -= earlier.carried[name]
	}
	e.gatherings -= earlier.gatherings
	return e
}

// departing follows the eviction of a pod, or the surge that makes its successor.
func (c *placementCheck) departing(p *pod, forced bool) {
	load := p.workload
	from := p.node
	if !from.chosen() || load.Shape.Daemon || expendable(load) {
		return
	}
	f := flight{from: from, at: c.elapsed, saves: from.machine.reason.SavesMoney(), forced: forced && c.pools.escalated(from)}
	f.standards = []placement{c.placementWith(load, from)}
	if i := slices.Index(from.machine.placedBefore.workloads, load); i >= 0 {
		f.standards = append(f.standards, from.machine.placedBefore.placements[i])
	}
	f.hadPlace = c.hasHarmlessPlace(load, f, func(*node) bool { return true })
	c.flights[load] = append(c.inFlight(load), f)
}

// hasHarmlessPlace reports whether a node that passes a test could take a pod now, and meet one of its standards.
func (c *placementCheck) hasHarmlessPlace(load *workload, f flight, test func(*node) bool) bool {
	allows := podRulesTest(load, c.cluster.nodes)
	return slices.ContainsFunc(c.cluster.nodes, func(n *node) bool {
		fits := n != f.from && test(n) && n.takes(load) && n.openTo(load.Shape) && allows(n)
		return fits && slices.ContainsFunc(f.standards, c.placementWith(load, n).asGoodAs)
	})
}

// inFlight leaves out the flights from before a disturbance, as their pods may never get a successor.
func (c *placementCheck) inFlight(load *workload) []flight {
	return slices.DeleteFunc(slices.Clone(c.flights[load]), func(f flight) bool { return f.at < c.cluster.disturbed })
}

// placementWith is how a workload would be placed with one more pod on a node, and those in flight back where they were.
func (c *placementCheck) placementWith(load *workload, n *node) placement {
	return c.placementOf(load, func(of *workload) []*node {
		nodes := actual(of)
		for _, f := range c.inFlight(of) {
			nodes = append(nodes, f.from)
		}
		if of == load {
			nodes = append(nodes, n)
		}
		return nodes
	})
}

func (s placement) asGoodAs(before placement) bool {
	for rule, unmet := range s.unmet {
		if unmet > before.unmet[rule] {
			return false
		}
	}
	return !s.gathers(before) && !slices.ContainsFunc(risks, func(r risk) bool { return s.unasked[r.name] > before.exposed[r.name] })
}

// landing precedes the binding of a pod, which it takes for the successor of the earliest one in flight.
func (c *placementCheck) landing(p *pod, n *node) {
	load := p.workload
	flights := c.inFlight(load)
	if len(flights) == 0 {
		return
	}
	f := flights[0]
	c.flights[load] = flights[1:]
	c.noteCarried(load, f.from, n)
	byLot := c.nomad() && !comparesMany(load.Shape)
	byChance := f.hadPlace && (!f.saves || byLot) && c.beyondSteering(load, f, n)
	if !byChance && !f.forced {
		return
	}
	before := c.placementWith(load, f.from)
	after := c.placementWith(load, n)
	e := c.excused[load]
	if after.gathers(before) {
		e.gatherings++
	}
	if !f.saves || f.forced {
		e.unmet = maps.Collect(maps.All(e.unmet))
		for rule, unmet := range after.unmet {
			e.unmet[rule] += max(unmet-before.unmet[rule], 0)
		}
	}
	c.excused[load] = e
}

// noteCarried sees to it that a pod which keeps a risk that it has is not held against an earlier removal, which gave it that risk with consent.
func (c *placementCheck) noteCarried(load *workload, from, to *node) {
	for _, r := range risks {
		if r.on(from.labels) && !c.unasked(load, from, r) && c.unasked(load, to, r) {
			e := c.excused[load]
			e.carried = maps.Collect(maps.All(e.carried))
			e.carried[r.name]++
			c.excused[load] = e
		}
	}
}

// beyondSteering reports whether Neap has no means to keep a pod off a node, or has used the one that it has in vain.
func (c *placementCheck) beyondSteering(load *workload, f flight, n *node) bool {
	// A group's machine is open from the moment that it joins.
	justJoined := n.machine.Group != "" && n.created.After(epoch.Add(f.at-waveLag))
	if c.nomad() || n.machine.pool == nil || justJoined || tolerates(load.Shape, discouraged) {
		return true
	}
	return n.mark == model.Discouraged && c.hasHarmlessPlace(load, f, func(other *node) bool { return other.mark != model.Discouraged })
}
