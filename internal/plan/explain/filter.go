package explain

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/supply"
)

// stage is the filter that stopped the last of a pool's offers. The later, the more useful it is to report.
type stage int

const (
	noPools stage = iota
	noStorage
	noOfferings
	wrongTaints
	wrongLabels
	tooSmall
	wrongDevices
	unknownDevices
	notAgreed
	wrongNeighbours
	notOnSale
	beyondLimits
	passed
)

type verdict struct {
	model.Blocker
	stage stage
}

// query asks why one pool sells nothing to one class.
type query struct {
	state   *fit.State
	catalog *supply.Catalog
	pool    *model.Pool
	class   *fit.Class
}

// filter is one test of offers, and what to say if none passes, given those that had come so far.
type filter struct {
	passes   func(*supply.Offer) bool
	describe func(offers []*supply.Offer) verdict
}

// filter passes the pool's offers through one filter after another, and describes the one that stops the
// last of them. If some pass them all, it returns the cheapest. agreed stands for the class's consent.
func (q query) filter(agreed func(*supply.Profile) bool) (verdict, *supply.Offer) {
	offers := q.catalog.Offers
	for _, f := range slices.Concat(q.machineFilters(), q.consentFilters(agreed), q.supplyFilters()) {
		var kept []*supply.Offer
		for _, o := range offers {
			if f.passes(o) {
				kept = append(kept, o)
			}
		}
		if len(kept) == 0 {
			return f.describe(offers), nil
		}
		offers = kept
	}
	at := slices.IndexFunc(offers, func(o *supply.Offer) bool { return q.catalog.MayBuy(o) && !o.AllOrNone() })
	if at < 0 {
		return q.withheld(offers[0]), offers[0]
	}
	return q.limit(passed, "limits leave no room for it beside the other waiting work", "raise the limits"), offers[at]
}

// byProfile makes a test of offers from one of profiles, which it asks once about each.
func (q query) byProfile(passes func(*supply.Profile) bool) func(*supply.Offer) bool {
	var set supply.ProfileSet
	return func(o *supply.Offer) bool {
		if set == "" {
			set = q.catalog.Profiles.Where(func(pr *supply.Profile) bool { return pr.Pool == q.pool.Name && passes(pr) })
		}
		return set.Has(o.Profile)
	}
}

// machineFilters test the pool's machines by the class's hard rules, its size, its devices and its host ports.
func (q query) machineFilters() []filter {
	shape := q.class.Shape
	filters := []filter{{
		q.byProfile(func(*supply.Profile) bool { return true }),
		func([]*supply.Offer) verdict {
			return q.unfit(noOfferings, "pool "+q.pool.Name+" has no offerings", "widen the pool's requirements, or check its node class and groups")
		},
	}, {
		q.byProfile(func(pr *supply.Profile) bool { return fit.Untolerated(shape, pr.Machine) == nil }),
		func(offers []*supply.Offer) verdict {
			key := fit.Untolerated(shape, &offers[0].Machine).Key
			return q.unfit(wrongTaints, "does not tolerate the taint "+key, "tolerate the taint, or add a pool without it")
		},
	}}
	for _, rule := range shape.NodeRules {
		alone := &model.Shape{NodeRules: []model.NodeRule{rule}}
		filters = append(filters, filter{
			q.byProfile(func(pr *supply.Profile) bool { return fit.BrokenRule(alone, pr.Machine) == nil }),
			func([]*supply.Offer) verdict {
				remedy := "change the rule, or allow such machines in a pool"
				if tiedByStorage(rule) {
					remedy = remedyOwnNode
				}
				return q.unfit(wrongLabels, "no offering matches its "+rule.Source+spellRule(rule), remedy)
			},
		})
	}
	return append(filters, filter{
		func(o *supply.Offer) bool { return o.HoldsAlone(q.class) },
		func(offers []*supply.Offer) verdict {
			if v, crowded := q.crowdedOut(offers); crowded {
				return v
			}
			remedy := "lower its requests, or allow larger machines in a pool"
			if driver := q.unseenDriver(offers); driver != "" {
				remedy = "start one node that runs the driver " + driver + ", as by a floor, so that Neap sees its devices"
			}
			return q.unfit(tooSmall, q.shortOf(offers), remedy)
		},
	}, filter{
		q.byProfile(func(pr *supply.Profile) bool { return q.catalog.Eligible.DevicesFor(q.class, pr) > 0 }),
		q.lacksDevices,
	}, filter{
		q.byProfile(func(pr *supply.Profile) bool {
			holder, _ := q.portHolder(pr)
			return holder == nil
		}),
		q.portHeld,
	})
}

// consentFilters test for the risks and the kinds of machine that a pod must ask for.
func (q query) consentFilters(agreed func(*supply.Profile) bool) []filter {
	return []filter{{
		q.byProfile(agreed),
		func(offers []*supply.Offer) verdict { return q.lacksConsent(offers[0]) },
	}, {
		q.byProfile(func(pr *supply.Profile) bool { return !pr.Burstable || q.class.Consent.NamesTypes() }),
		func([]*supply.Offer) verdict {
			return q.unfit(notAgreed, "only burstable machines would do", "name their type or family in the pool's requirements, or in the pod")
		},
	}, {
		q.byProfile(func(pr *supply.Profile) bool {
			return pr.Resort == model.Ordinary || q.catalog.Eligible.Keeping(q.class, 0).Has(pr)
		}),
		func([]*supply.Offer) verdict {
			return q.unfit(notAgreed, "only machines with accelerators, or bare metal, would do, and it needs neither",
				"select them in the pod, or set placement.specialTypes to Compete")
		},
	}}
}

// supplyFilters test for what changes as a plan is made: where other pods are, what is on sale, and what limits leave.
func (q query) supplyFilters() []filter {
	var latest fit.Refusal
	fits := map[*supply.Profile]bool{}
	return []filter{{
		func(o *supply.Offer) bool {
			if _, known := fits[o.Profile]; !known {
				latest = q.state.CheckNew(q.class, q.asAgreed(&o.Machine))
				fits[o.Profile] = latest.OK()
			}
			return fits[o.Profile]
		},
		func([]*supply.Offer) verdict {
			return q.unfit(wrongNeighbours, "a new node "+latest.String(), remedyFor(latest))
		},
	}, {
		func(o *supply.Offer) bool { return o.Avoid == nil },
		func(offers []*supply.Offer) verdict { return verdict{*offers[0].Avoid, notOnSale} },
	}, {
		q.catalog.Limits.Afford,
		func(offers []*supply.Offer) verdict {
			return verdict{q.catalog.Limits.Blocker(offers[0]), beyondLimits}
		},
	}}
}
