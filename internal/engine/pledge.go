package engine

import (
	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// pledges says what unanswered launches may add beyond the machines that were planned. Without
// them, a second plan could spend the room under a limit that the first has given to its alternatives.
func (e *Engine) pledges(supply model.Supply) []model.Pledge {
	limits := &model.Snapshot{Supply: supply, Settings: market.Tighten(*e.opts.Settings, e.inventory.limits)}
	var pledges []model.Pledge
	var offerings map[offeringID]*model.Offering
	asked := map[string][]model.Key{}
	for _, c := range e.claims.awake {
		if !c.is(v1alpha1.Requested) || c.Spec.Group != "" || !sizeLimited(limits, c.Spec.Pool) {
			continue
		}
		if offerings == nil {
			offerings = make(map[offeringID]*model.Offering, len(supply.Offerings))
			for _, o := range supply.Offerings {
				offerings[offeringID{o.Pool, o.Key()}] = o
			}
		}
		choices := c.alternatives
		if attempt := c.Status.Attempt; attempt != nil {
			if _, ok := asked[attempt.Token]; !ok {
				asked[attempt.Token] = choicesOf(attempt)
			}
			choices = asked[attempt.Token]
		}
		planned := offerings[offeringID{c.Spec.Pool, c.key()}]
		pledge := model.Pledge{Pool: c.Spec.Pool, Resources: model.Resources{}}
		for _, key := range choices {
			if o := offerings[offeringID{c.Spec.Pool, key}]; o != nil && planned != nil {
				pledge.Price = max(pledge.Price, o.Price-planned.Price)
				for name, amount := range o.Allocatable {
					pledge.Resources[name] = max(pledge.Resources[name], amount-planned.Allocatable[name])
				}
			}
		}
		if len(pledge.Resources) > 0 {
			pledges = append(pledges, pledge)
		}
	}
	return pledges
}

type offeringID struct {
	pool string
	key  model.Key
}

// choicesOf reads the stored request, which outlives the leader that knew the alternatives.
func choicesOf(stored *v1alpha1.Attempt) []model.Key {
	// A damaged request is never sent.
	request, _ := (&attempt{Attempt: *stored}).request()
	keys := make([]model.Key, len(request.Choices))
	for i, choice := range request.Choices {
		keys[i] = market.Key(choice)
	}
	return keys
}

// sizeLimited reports whether it matters to some limit which machine a pool gets.
func sizeLimited(s *model.Snapshot, pool string) bool {
	bySize := func(l model.Limits) bool { return l.HourlyCost != nil || len(l.Resources) > 0 }
	return bySize(s.Settings.Ceiling) || bySize(poolIn(s, pool).Limits)
}
