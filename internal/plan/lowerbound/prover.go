package lowerbound

import (
	"math"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
)

const (
	// A proof is made anew once it has lost proofDecay of what a fresh one should give, or work has changed
	// by proofReach of its worth, or it is proofAge old.
	proofDecay, proofReach = 0.015, 0.2
	proofAge               = time.Hour
)

// Prover follows the lower bound of a cluster as its work changes. The zero value is ready for use.
//
// The quick bound is blind to pods that do not add up to a machine. The bound that sees those is slow, but it
// carries over: work that has since come cannot lower it, and a pod that has gone by no more than a machine of its own.
type Prover struct {
	at time.Time
	// prices sums those of the offerings that the proof was made for.
	prices        float64
	quick, proven float64
	work          map[*model.Shape]provenWork
}

// provenWork is the pods of one shape in a proof, and the price of the cheapest machine that holds one.
type provenWork struct {
	pods  int
	alone float64
}

// Bound returns an hourly cost under which no fleet can run the snapshot's work: the pods on the
// pools' nodes, and the waiting pods that some offering without a stock could hold. It ignores limits.
func (v *Prover) Bound(s *model.Snapshot) float64 {
	d := draft.New(s)
	work := append(running(d), waiting(d)...)
	quick := prove(d, work, 0)
	prices := 0.0
	for _, o := range s.Offerings {
		prices += o.Price
	}
	if prices == v.prices && s.Now.Sub(v.at) < proofAge && v.quick > 0 && math.Abs(quick/v.quick-1) < proofReach {
		if bound := max(quick, v.carriedOver(work)); bound >= (1-proofDecay)*v.proven*quick/v.quick {
			return bound
		}
	}
	*v = Prover{at: s.Now, prices: prices, quick: quick, proven: prove(d, work, math.Inf(1)), work: map[*model.Shape]provenWork{}}
	for _, w := range work {
		before := v.work[w.class.Shape]
		v.work[w.class.Shape] = provenWork{before.pods + w.pods, max(before.alone, w.alone(d))}
	}
	return v.proven
}

// carriedOver is what the latest proof still says of some work.
func (v *Prover) carriedOver(work []demand) float64 {
	pods := make(map[*model.Shape]int, len(work))
	for _, w := range work {
		pods[w.class.Shape] += w.pods
	}
	var losses []float64
	for shape, proven := range v.work {
		if gone := proven.pods - pods[shape]; gone > 0 {
			losses = append(losses, float64(gone)*proven.alone)
		}
	}
	// The order of a map must not show in the sum.
	slices.Sort(losses)
	bound := v.proven
	for _, loss := range losses {
		bound -= loss
	}
	return bound
}
