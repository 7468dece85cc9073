package sim

import (
	"maps"
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// This file ranks clients as Nomad's scheduler does with its default algorithm, binpack.

// maxSkipped is how many clients with a poor score are passed over in the hope of better ones.
const maxSkipped = 3

// binpack returns the best of a few clients that fit, drawn at random, or nil if none does.
func (s *scheduler) binpack(load *workload, fits func(*node) bool) *node {
	enough := s.sampleSize(load)
	var best *node
	top := math.Inf(-1)
	skipped := 0
	for _, i := range s.rng.Perm(len(s.cluster.nodes)) {
		n := s.cluster.nodes[i]
		if !fits(n) {
			continue
		}
		score := n.nomadScore(load)
		if score > top {
			best = n
			top = score
		}
		if score <= 0 && skipped < maxSkipped {
			skipped++
			continue
		}
		enough--
		if enough == 0 {
			break
		}
	}
	return best
}

// sampleSize is how many clients are compared.
func (s *scheduler) sampleSize(load *workload) int {
	switch {
	case comparesMany(load.Shape):
		return max(100, load.want)
	case load.Kind == scenario.Job:
		return 2
	}
	return max(2, int(math.Ceil(math.Log2(float64(max(1, len(s.cluster.nodes)))))))
}

func comparesMany(shape *model.Shape) bool { return len(shape.Preferences)+len(shape.Spreads) > 0 }

// nomadScore is the mean of the scores that apply: for fullness, against the job's own allocations, and for its affinities and spreads.
func (n *node) nomadScore(load *workload) float64 {
	free := func(i int) float64 { return 1 - float64(n.used[i]+load.requests[i])/float64(max(1, n.capacity[i])) }
	sum := (20 - math.Pow(10, free(0)) - math.Pow(10, free(1))) / 18
	scores := 1.0
	add := func(score float64) {
		if score != 0 {
			sum += score
			scores++
		}
	}
	if own := n.running[load.index]; own > 0 {
		add(-float64(own+1) / float64(max(1, load.want)))
	}
	add(n.preferred(load.Shape))
	for _, rule := range load.rules.soft.spreads {
		add(n.evenness(load, rule.key))
	}
	return sum / scores
}

// evenness scores a spread with no targets. Only the values that have an allocation count towards the least.
func (n *node) evenness(load *workload, key string) float64 {
	counts := map[string]float64{}
	for _, p := range load.pods {
		if p.node != nil && !p.terminating {
			counts[p.node.labels[key]]++
		}
	}
	if len(counts) == 0 {
		return 0
	}
	all := slices.Collect(maps.Values(counts))
	least := slices.Min(all)
	most := slices.Max(all)
	switch here := counts[n.labels[key]]; {
	case here != least:
		return (least - here) / least
	case least == most:
		return -1
	}
	return (most - least) / least
}
