package verify

import (
	"math"

	"github.com/neap/neap/internal/model"
)

// checkCost checks the plan's own sums, and that its lower bound is one.
func checkCost(end *endState, faults *report) {
	var before, after float64
	for _, node := range end.s.Nodes {
		if node.Pool == "" {
			continue
		}
		before += node.Price
		if end.removed[node.Name] == nil {
			after += node.Price
		}
	}
	for _, h := range end.launches() {
		after += h.Price
	}
	got := end.p.Cost
	if !near(got.Before, before) || !near(got.After, after) {
		faults.fail(Cost, nil, "the plan says %v before and %v after, but its machines cost %v and %v", got.Before, got.After, before, after)
	}
	if exceeds(got.LowerBound, after) || got.LowerBound < 0 {
		faults.fail(Cost, blame{{Kind: model.BoundCulprit}}, "%v is no lower bound on a cost of %v", got.LowerBound, after)
	}
}

// near allows for sums taken in another order, and for prices rounded to six places.
func near(a, b float64) bool { return math.Abs(a-b) <= 1e-6+1e-9*math.Abs(b) }

func exceeds(a, b float64) bool { return a > b && !near(a, b) || math.IsNaN(a) }
