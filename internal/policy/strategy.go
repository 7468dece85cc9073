package policy

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// strategy turns a metric's samples, oldest first, into a number of nodes.
type strategy interface {
	// want returns false if the samples call for nothing.
	want(samples []float64, nodes int) (int, bool)
}

func (r *reader) strategy(block pluginBlock) (s strategy) {
	keys := settings{r, block.Config}
	need := func(key string) {
		if !keys.has(key) {
			r.fail(fmt.Errorf("the strategy %s needs %s", block.Name, key))
		}
	}
	switch block.Name {
	case "target-value":
		need("target")
		s = targetValue{keys.number("target", 0), keys.number("threshold", 0.01), keys.stepLimit()}
	case "pass-through":
		s = passThrough{keys.stepLimit()}
	case "fixed-value":
		need("value")
		s = fixedValue(keys.whole("value", 0, 0))
	case "threshold":
		s = keys.threshold()
	default:
		r.fail(fmt.Errorf("the strategy %q is not one of target-value, threshold, pass-through, fixed-value", block.Name))
	}
	if len(keys.left) > 0 {
		r.fail(fmt.Errorf("the strategy %s takes no %s", block.Name, strings.Join(slices.Sorted(maps.Keys(keys.left)), " or ")))
	}
	return s
}

// stepLimit bounds the change that one evaluation makes.
type stepLimit struct{ up, down int }

func (s settings) stepLimit() stepLimit {
	return stepLimit{s.whole("max_scale_up", 0, maxNodes), s.whole("max_scale_down", 0, maxNodes)}
}

func (s stepLimit) toward(wanted float64, nodes int) int {
	return int(min(max(wanted, float64(nodes-s.down)), float64(nodes+s.up)))
}

// roundUp does not let the error of a division buy a node.
func roundUp(x float64) float64 { return math.Ceil(x - 1e-9) }

type targetValue struct {
	target, deadBand float64
	stepLimit
}

func (t targetValue) want(samples []float64, nodes int) (int, bool) {
	ratio := samples[len(samples)-1]
	if t.target != 0 {
		ratio /= t.target
	}
	if nodes > 0 && ratio >= 1-t.deadBand && ratio <= 1+t.deadBand {
		return nodes, true
	}
	return t.toward(roundUp(ratio*float64(max(nodes, 1))), nodes), true
}

type passThrough struct{ stepLimit }

func (p passThrough) want(samples []float64, nodes int) (int, bool) {
	return p.toward(math.Trunc(samples[len(samples)-1]), nodes), true
}

type fixedValue int

func (f fixedValue) want([]float64, int) (int, bool) { return int(f), true }

// threshold sets the size to nodes*factor + add once enough samples lie in [lower, upper).
type threshold struct {
	lower, upper float64
	trigger      int
	factor       float64
	add          int
}

func (s settings) threshold() threshold {
	if !s.has("lower_bound") && !s.has("upper_bound") {
		s.fail(errors.New("the strategy threshold needs lower_bound or upper_bound"))
	}
	if len(slices.DeleteFunc([]string{"delta", "percentage", "value"}, s.has)) != 2 {
		s.fail(errors.New("the strategy threshold needs exactly one of delta, percentage and value"))
	}
	t := threshold{
		lower: s.number("lower_bound", math.Inf(-1)), upper: s.number("upper_bound", math.Inf(1)),
		trigger: s.whole("within_bounds_trigger", 0, 5),
		factor:  1 + s.number("percentage", 0)/100,
		add:     s.whole("delta", -maxNodes, 0),
	}
	if s.has("value") {
		t.add = s.whole("value", 0, 0)
		t.factor = 0
	}
	return t
}

func (t threshold) want(samples []float64, nodes int) (int, bool) {
	within := 0
	for _, sample := range samples {
		if sample >= t.lower && sample < t.upper {
			within++
		}
	}
	return int(min(max(0, roundUp(float64(nodes)*t.factor)), maxNodes)) + t.add, within >= t.trigger
}
