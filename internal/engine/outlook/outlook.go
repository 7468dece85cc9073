// Package outlook follows the demand of each pool, and says from its recent past how long a saving will last.
package outlook

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/model"
)

const (
	// memory is how long a peak is remembered. It spans two runs of an hourly job.
	memory = 2*time.Hour + 10*time.Minute
	// A rise is measured in so many slots, which end now, and is carried on for leadSlots.
	slots, leadSlots, slot = 6, 3, 5 * time.Minute
	// calm is the most drift at which demand that has grown of late is taken to go on doing so.
	calm = 0.4
)

// tracked are the resources of which demand is followed.
var tracked = [...]model.Resource{model.CPU, model.MHz, model.Memory, model.GPU}

// demand has an amount for each of the tracked resources.
type demand [len(tracked)]int64

// sample is a demand that has lasted from a time until the next sample.
type sample struct {
	at time.Time
	demand
}

// Tracker remembers the demand of each pool. The zero value has seen none.
type Tracker struct {
	// pools has samples by pool, oldest first. Neighbours differ.
	pools map[string][]sample
}

// Observe takes in the present demand, and returns the outlook of each pool whose demand is not still.
func (t *Tracker) Observe(s *model.Snapshot) map[string]model.Outlook {
	if t.pools == nil {
		t.pools = map[string][]sample{}
	}
	present := measure(s)
	maps.DeleteFunc(t.pools, func(pool string, _ []sample) bool { return present[pool] == nil })
	outlooks := map[string]model.Outlook{}
	for pool, now := range present {
		samples := t.pools[pool]
		if len(samples) == 0 || samples[len(samples)-1].demand != *now {
			samples = append(samples, sample{s.Now, *now})
		}
		for len(samples) > 1 && s.Now.Sub(samples[1].at) > memory {
			samples = samples[1:]
		}
		t.pools[pool] = samples
		outlook := foresee(samples, s.Now)
		if len(outlook.Reserve)+len(outlook.Rise) > 0 || outlook.Drift > 0 {
			outlooks[pool] = outlook
		}
	}
	return outlooks
}

func foresee(samples []sample, now time.Time) model.Outlook {
	outlook := model.Outlook{Reserve: reserve(samples), Drift: drift(samples, now)}
	if outlook.Drift > calm {
		return outlook
	}
	outlook.Rise = model.Resources{}
	for name, pace := range pace(samples, now) {
		outlook.Rise[name] = leadSlots * pace
		outlook.Reserve[name] += slots * pace
	}
	return outlook
}

// measure returns the demand of each pool. An eviction must not show as a fall, so a waiting pod counts
// in a pool where its workload has pods, and a drained pod counts until its successor exists.
func measure(s *model.Snapshot) map[string]*demand {
	pools := make(map[string]*demand, len(s.Pools))
	for _, pool := range s.Pools {
		pools[pool.Name] = &demand{}
	}
	homes := map[string]*demand{}
	for _, pod := range s.Pending {
		homes[pod.Shape.Owner] = nil
	}
	delete(homes, "")
	sizes := map[*model.Shape]demand{}
	add := func(to *demand, shape *model.Shape) {
		size, known := sizes[shape]
		if !known {
			for i, name := range tracked {
				size[i] = shape.Requests[name]
			}
			sizes[shape] = size
		}
		for i, amount := range size {
			to[i] += amount
		}
	}
	for _, node := range s.Nodes {
		pool := pools[node.Pool]
		for _, pod := range node.Pods {
			shape := pod.Shape
			if pool == nil || shape.Daemon || s.Expendable(shape) {
				continue
			}
			if home, awaited := homes[shape.Owner]; awaited && home == nil {
				homes[shape.Owner] = pool
			}
			if !pod.Terminating || node.State == model.Leaving && strings.HasPrefix(shape.Owner, "statefulset/") {
				add(pool, shape)
			}
		}
	}
	for _, pod := range s.Pending {
		if home := homes[pod.Shape.Owner]; home != nil && s.KeepsNode(pod) {
			add(home, pod.Shape)
		}
	}
	return pools
}

// reserve is by how much demand may be expected to come back: up to its recent peak, and by no more than it has
// come back before. So a fall that is not part of a swing is taken to last.
func reserve(samples []sample) model.Resources {
	reserve := model.Resources{}
	for i, name := range tracked {
		var peak, rebound int64
		// before is the peak so far as of each sample.
		before := make([]int64, len(samples))
		for k, s := range samples {
			peak = max(peak, s.demand[i])
			before[k] = peak
		}
		var after int64
		for k, s := range slices.Backward(samples) {
			after = max(after, s.demand[i])
			rebound = max(rebound, min(before[k], after)-s.demand[i])
		}
		if amount := min(rebound, peak-samples[len(samples)-1].demand[i]); amount > 0 {
			reserve[name] = amount
		}
	}
	return reserve
}

// drift is the share by which demand changes in an hour. The few minutes in which it changed most do not count, so nor does a single step.
func drift(samples []sample, now time.Time) float64 {
	const minutes, exceptions, leastMinutes = 60, 4, 15
	var changes [minutes]float64
	for k := len(samples) - 1; k > 0 && now.Sub(samples[k].at) < minutes*time.Minute; k-- {
		largest := 0.0
		for i, to := range samples[k].demand {
			from := samples[k-1].demand[i]
			largest = max(largest, float64(max(to-from, from-to))/float64(max(to, from, 1)))
		}
		changes[max(now.Sub(samples[k].at), 0)/time.Minute] += largest
	}
	slices.Sort(changes[:])
	sum := 0.0
	for _, change := range changes[:minutes-exceptions] {
		sum += change
	}
	return sum * minutes / min(max(now.Sub(samples[0].at).Minutes(), leastMinutes), minutes)
}

// pace is by how much demand grows in a slot, if it has grown in most of them.
func pace(samples []sample, now time.Time) model.Resources {
	pace := model.Resources{}
	for i, name := range tracked {
		var changes [slots]int64
		for k := len(samples) - 1; k > 0 && now.Sub(samples[k].at) < slots*slot; k-- {
			changes[max(now.Sub(samples[k].at), 0)/slot] += samples[k].demand[i] - samples[k-1].demand[i]
		}
		slices.Sort(changes[:])
		if steady := changes[slots/2-1]; steady > 0 {
			pace[name] = steady
		}
	}
	return pace
}
