package place

import (
	"math"
	"slices"
	"strconv"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// This file bounds the scores that Nomad's scheduler gives to clients, under its algorithms binpack and spread.
// It takes the mean of those that apply: for fullness, against the group's own allocations, for affinities and for spreads.

const (
	// Nomad compares at least fewCompared clients that have room, and manyCompared for a group with an affinity or a spread.
	fewCompared, manyCompared = 2, 100
	// negligible is the chance below which a draw of clients is taken not to happen.
	negligible = 1e-6
)

func comparesMany(shape *model.Shape) bool { return len(shape.Preferences)+len(shape.Spreads) > 0 }

// span is the least and the most that a score can be.
type span struct{ least, most float64 }

func exactly(score float64) span { return span{score, score} }

func (s span) plus(other span) span { return span{s.least + other.least, s.most + other.most} }

func (s span) or(other span) span { return span{min(s.least, other.least), max(s.most, other.most)} }

// mayWinOnNomad returns those of the clients with room for the pod that Nomad could choose.
func (fl *flight) mayWinOnNomad(clients []*fit.Node) []*fit.Node {
	compared := fewCompared
	if comparesMany(fl.Shape) {
		compared = manyCompared
	} else if len(clients) > fewCompared {
		return clients
	}
	ranking := fl.newRanking()
	scores := make(map[*fit.Node]span, len(clients))
	var assured []float64
	for _, n := range clients {
		scores[n] = ranking.score(n)
		// A client that a wave may not see join keeps the pod from no other.
		if !n.Closed || !n.Upcoming() {
			assured = append(assured, scores[n].least)
		}
	}
	// Each pod in its company may fill one of the better clients.
	needed := surelyMet(len(clients), compared) + fl.company
	if needed > len(assured) {
		return clients
	}
	slices.Sort(assured)
	bar := assured[len(assured)-needed]
	return slices.DeleteFunc(clients, func(n *fit.Node) bool { return scores[n].most < bar })
}

// surelyMet returns how many of some clients it takes for a draw of so many to include one of them.
func surelyMet(clients, drawn int) int {
	missed := 1.0
	for some := 1; some < clients; some++ {
		missed *= float64(clients-drawn-some+1) / float64(clients-some+1)
		if missed < negligible {
			return some
		}
	}
	return max(clients, 1)
}

// ranking scores clients for one allocation.
type ranking struct {
	*flight
	// count is the size of the group, and onClient says where its other allocations are.
	count    int
	onClient map[*fit.Node]int
	spreads  []spreadUse
}

// spreadUse counts a group's other allocations by the values of a spread's attribute.
type spreadUse struct {
	*model.Spread
	used map[string]int
	// leasts are the counts that Nomad may take for the lowest, and most is the highest.
	leasts []int
	most   int
}

func (fl *flight) newRanking() *ranking {
	r := &ranking{flight: fl, count: 1, onClient: map[*fit.Node]int{}}
	for replica := range fl.Class.Replicas() {
		r.count++
		r.onClient[replica.Node]++
	}
	for i := range fl.Shape.Spreads {
		r.spreads = append(r.spreads, r.useOf(&fl.Shape.Spreads[i]))
	}
	return r
}

func (r *ranking) useOf(spread *model.Spread) spreadUse {
	use := spreadUse{Spread: spread, used: map[string]int{}}
	for n, allocations := range r.onClient {
		if value, ok := use.valueOn(n); ok {
			use.used[value] += allocations
		}
	}
	for _, count := range use.used {
		use.leasts = append(use.leasts, count)
		use.most = max(use.most, count)
	}
	slices.Sort(use.leasts)
	use.leasts = slices.Compact(use.leasts)
	if vacated, ok := use.valueOn(r.state.Moves.From(r.Pod.Pod)); ok && use.used[vacated] == 0 {
		// The value that the allocation leaves is counted with none. Nomad starts its search for the lowest
		// afresh when it meets that one, in no fixed order, so any count may come out.
		use.leasts = append(use.leasts, 0)
	} else if len(use.leasts) > 0 {
		use.leasts = use.leasts[:1]
	}
	return use
}

// valueOn counts the values that have no target of their own as one, as Nomad does.
func (u *spreadUse) valueOn(n *fit.Node) (value string, ok bool) {
	value, ok = n.Labels[u.TopologyKey]
	if u.TopologyKey == model.LabelHostname && !ok {
		// A machine that the plan buys has no name yet.
		return "#" + strconv.Itoa(n.Index), true
	}
	if _, targeted := u.Targets[value]; u.Targets != nil && !targeted {
		return "*", ok
	}
	return value, ok
}

func (r *ranking) score(n *fit.Node) span {
	if slices.ContainsFunc(n.Uncertain, r.scoresBy) {
		return span{math.Inf(-1), math.Inf(1)}
	}
	sum := r.fullness(n)
	fewest := 1.0
	most := 1.0
	// A score of nothing has no part in the mean. For affinities that depends on Nomad's version.
	add := func(score span, countsIfNothing bool) {
		sum = sum.plus(score)
		if score.least > 0 || score.most < 0 {
			fewest++
		}
		if score != (span{}) || countsIfNothing {
			most++
		}
	}
	if own := r.onClient[n]; own > 0 {
		add(exactly(-float64(own+1)/float64(r.count)), false)
	}
	add(exactly(r.affinity(n)), len(r.Shape.Preferences) > 0)
	add(r.spread(n), false)
	return span{min(sum.least/fewest, sum.least/most), max(sum.most/fewest, sum.most/most)}
}

// fullness is the one score in which the two algorithms differ.
func (r *ranking) fullness(n *fit.Node) span {
	compute, memory := r.placer.gauge.free(r.Class, n, 1)
	packed := exactly((20 - math.Pow(10, compute) - math.Pow(10, memory)) / 18)
	if r.company > 0 {
		packed.most = 1
	}
	if r.Shape.WorstFit {
		return span{1 - packed.most, 1 - packed.least}
	}
	return packed
}

func (r *ranking) scoresBy(key string) bool {
	names := func(p model.Preference) bool {
		return slices.ContainsFunc(p.Selector, func(term model.Requirement) bool { return term.Key == key })
	}
	return slices.ContainsFunc(r.Shape.Preferences, names) || slices.ContainsFunc(r.spreads, func(use spreadUse) bool { return use.TopologyKey == key })
}

func (r *ranking) affinity(n *fit.Node) float64 {
	var met, all float64
	for _, p := range r.Shape.Preferences {
		all += math.Abs(float64(p.Weight))
		if p.Selector.Matches(n.Labels) {
			met += float64(p.Weight)
		}
	}
	return met / max(all, 1)
}

func (r *ranking) spread(n *fit.Node) (sum span) {
	var weights float64
	for _, use := range r.spreads {
		weights += float64(use.Weight)
	}
	for _, use := range r.spreads {
		switch value, ok := use.valueOn(n); {
		case !ok:
			sum = sum.plus(exactly(-1))
		case use.Targets == nil:
			sum = sum.plus(use.evenness(use.used[value]))
		default:
			sum = sum.plus(use.shortOfTarget(value, r.count, float64(use.Weight)/max(weights, 1)))
		}
	}
	return sum
}

// evenness scores a value that has so many allocations, under a spread without targets.
func (u *spreadUse) evenness(here int) span {
	if u.most == 0 {
		// A lone allocation is spread as well anywhere.
		return span{-1, 0}
	}
	all := span{math.Inf(1), math.Inf(-1)}
	for _, least := range u.leasts {
		var score float64
		switch {
		case least == 0 && here == 0:
			score = 1
		case least == 0, here == least && least == u.most:
			score = -1
		case here == least:
			score = float64(u.most-least) / float64(least)
		default:
			score = float64(least-here) / float64(least)
		}
		all = all.or(exactly(score))
	}
	return all
}

// shortOfTarget scores a value under a spread with targets. The model has those rounded up, and Nomad does not round them.
func (u *spreadUse) shortOfTarget(value string, count int, weight float64) span {
	target, named := u.Targets[value]
	switch {
	case !named:
		return exactly(-1)
	case target == 0:
		// Such a value gets the lowest score that Nomad has given so far.
		return span{-float64(count) * 100, -1}
	}
	rounding := -count
	for _, share := range u.Targets {
		rounding += share
	}
	lowest := float64(target)
	if rounding != 0 {
		lowest = max(lowest-1, float64(count)/100)
	}
	score := func(desired float64) span { return exactly(weight * (desired - float64(u.used[value]+1)) / desired) }
	return score(lowest).or(score(float64(target)))
}
