package supply

import (
	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// pledges says what unanswered launches may add beyond the machines that were planned. Without
// them, a second plan could spend the room under a limit that the first has given to its alternatives.
// Of the snapshot it reads the supply and the settings.
func pledges(claims []*store.Claim, s *model.Snapshot) []model.Pledge {
	var all []model.Pledge
	var offerings map[offeringID]*model.Offering
	choicesByToken := map[string][]model.Key{}
	for _, c := range claims {
		if !c.Is(v1alpha1.Requested) || c.Spec.Group != "" || !SizeLimited(s, c.Spec.Pool) {
			continue
		}
		if offerings == nil {
			offerings = index(s.Offerings)
		}
		choices := c.Alternatives
		if attempt := c.Status.Attempt; attempt != nil {
			if _, known := choicesByToken[attempt.Token]; !known {
				choicesByToken[attempt.Token] = choicesOf(attempt)
			}
			choices = choicesByToken[attempt.Token]
		}
		if pledge := pledgeOf(c, choices, offerings); len(pledge.Resources) > 0 {
			all = append(all, pledge)
		}
	}
	return all
}

// pledgeOf is the most by which any of a claim's choices exceeds its planned offering, in price and in each resource.
func pledgeOf(c *store.Claim, choices []model.Key, offerings map[offeringID]*model.Offering) model.Pledge {
	pledge := model.Pledge{Pool: c.Spec.Pool, Resources: model.Resources{}}
	planned := offerings[offeringID{c.Spec.Pool, c.Key()}]
	for _, key := range choices {
		o := offerings[offeringID{c.Spec.Pool, key}]
		if o == nil || planned == nil {
			continue
		}
		pledge.Price = max(pledge.Price, o.Price-planned.Price)
		for name, amount := range o.Allocatable {
			pledge.Resources[name] = max(pledge.Resources[name], amount-planned.Allocatable[name])
		}
	}
	return pledge
}

type offeringID struct {
	pool string
	key  model.Key
}

func index(offerings []*model.Offering) map[offeringID]*model.Offering {
	byID := make(map[offeringID]*model.Offering, len(offerings))
	for _, o := range offerings {
		byID[offeringID{o.Pool, o.Key()}] = o
	}
	return byID
}

// choicesOf reads the stored request, which outlives the leader that knew the alternatives.
func choicesOf(attempt *v1alpha1.Attempt) []model.Key {
	// A damaged request is never sent.
	request, _ := store.LaunchRequest(attempt)
	keys := make([]model.Key, len(request.Choices))
	for i, choice := range request.Choices {
		keys[i] = market.Key(choice)
	}
	return keys
}

// SizeLimited reports whether it matters to some limit which machine a pool gets.
func SizeLimited(s *model.Snapshot, pool string) bool {
	bySize := func(l model.Limits) bool { return l.HourlyCost != nil || len(l.Resources) > 0 }
	return bySize(s.Settings.Ceiling) || bySize(PoolIn(s, pool).Limits)
}

// PoolIn returns a snapshot's pool of that name, or else one that asks for nothing.
func PoolIn(s *model.Snapshot, name string) *model.Pool {
	for _, p := range s.Pools {
		if p.Name == name {
			return p
		}
	}
	return &model.Pool{}
}
