package contain

import (
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
)

// WhyNode says why a node stays or goes. If the plan is one for growth alone, a full one is made.
func (o *Outcome) WhyNode(name string) (e model.Explanation, err error) {
	defer Recover(&err)
	if o.whole.GrowOnly {
		full := *o.whole
		full.GrowOnly = false
		o, err = Plan(&full)
		if err != nil {
			return e, err
		}
	}
	return plan.WhyNode(o.reduced, o.Plan, name)
}

// WhyPod says what is coming for a pod, or what rules out each pool. The name is "namespace/name".
func (o *Outcome) WhyPod(name string) (e model.Explanation, err error) {
	defer Recover(&err)
	e, err = plan.WhyPod(o.reduced, o.Plan, name)
	for _, aside := range o.Aside {
		if aside.Kind != model.PoolCulprit {
			continue
		}
		// To the planner, such a pool may merely have no offerings.
		if i := slices.IndexFunc(e.Blockers, func(b model.Blocker) bool { return b.Object == aside.Object() }); i >= 0 {
			e.Blockers[i] = *blockerOf(aside)
		}
	}
	return e, err
}
