package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// reach is the profiles that a class may have.
type reach struct {
	// agreed are those that its hard rules allow and that it has agreed to. It may use spare room on any of them.
	agreed audience
	// resort is the lowest that has a machine for it, and own the part of agreed that may be bought for it.
	resort model.Resort
	own    audience
	// share is planner.share, or negative until that is asked for. basket is the appraiser's.
	share  float64
	basket *basket
}

// likeness is all that decides the reach of a class that has no ports. Many classes have the same.
type likeness struct {
	agreement
	// size is that of the first few dimensions. A class that asks for others has a reach of its own.
	size [6]int64
}

// insistence is a class, and some of its soft rules.
type insistence struct {
	class *fit.Class
	soft  fit.Soft
}

// agreement is all that decides which profiles pods agree to, ports aside.
type agreement struct {
	filter  *fit.Filter
	consent fit.Consent
}

func (sh *shop) reachOf(c *fit.Class) *reach {
	for c.Index >= len(sh.reaches) {
		sh.reaches = append(sh.reaches, nil)
	}
	if r := sh.reaches[c.Index]; r != nil {
		return r
	}
	like := likeness{agreement: agreement{sh.state.Filter(c), c.Consent}}
	if len(c.Shape.Ports) > 0 || len(c.Request) > len(like.size) || sh.dims > len(like.size) && len(c.Shape.Volumes) > 0 {
		sh.reaches[c.Index] = sh.newReach(c)
		return sh.reaches[c.Index]
	}
	for dim := range min(sh.dims, len(like.size)) {
		like.size[dim] = c.Alone(dim)
	}
	if sh.likenesses[like] == nil {
		sh.likenesses[like] = sh.newReach(c)
	}
	sh.reaches[c.Index] = sh.likenesses[like]
	return sh.reaches[c.Index]
}

func (sh *shop) newReach(c *fit.Class) *reach {
	size := sh.size(c)
	r := &reach{agreed: sh.agreedBy(c), share: -1}
	r.own = r.agreed
	for _, resort := range sh.resorts {
		own := sh.upTo(r.agreed, resort)
		if slices.ContainsFunc(sh.offers, func(o *offer) bool { return own.has(o.profile) && o.holds(size) }) {
			r.resort = resort
			r.own = own
			break
		}
	}
	if r.resort >= model.Accelerated && sh.hasPlainer(c, size) {
		r.resort = model.Metal
		r.own = sh.upTo(r.agreed, r.resort)
	}
	return r
}

// hasPlainer reports whether a machine with no accelerator could run a pod of the class, had the pod
// agreed to it. Such a pod does not need an accelerator, and waits for its consent instead.
func (sh *shop) hasPlainer(c *fit.Class, size []int64) bool {
	filter := sh.state.Filter(c)
	plain := sh.narrow("", func(pr *profile) bool {
		return pr.resort < model.Accelerated && !pr.burstable && filter.Admits(pr.Machine) && fit.Clash(c.Shape.Ports, pr.ports) == nil
	})
	return slices.ContainsFunc(sh.offers, func(o *offer) bool { return plain.has(o.profile) && o.holds(size) })
}

func (sh *shop) agreedBy(c *fit.Class) audience {
	key := agreement{sh.state.Filter(c), c.Consent}
	a, ok := sh.agreements[key]
	if !ok {
		a = sh.narrow("", func(pr *profile) bool {
			return (!pr.burstable || c.Consent.NamesTypes()) && sh.state.Withheld(c.Consent, pr.Machine) == "" && key.filter.Admits(pr.Machine)
		})
		sh.agreements[key] = a
	}
	if len(c.Shape.Ports) > 0 {
		return sh.narrow(a, func(pr *profile) bool { return fit.Clash(c.Shape.Ports, pr.ports) == nil })
	}
	return a
}

// upTo leaves out the profiles that are a later resort than the one given.
func (sh *shop) upTo(a audience, resort model.Resort) audience {
	if len(sh.resorts) == 0 || resort >= sh.resorts[len(sh.resorts)-1] {
		return a
	}
	return sh.narrow(a, func(pr *profile) bool { return pr.resort <= resort })
}

// audience returns the profiles that may be bought for the class, within the soft rules that it insists on.
func (sh *shop) audience(c *fit.Class) audience { return sh.pleasing(c, c.Insisted()) }

func (sh *shop) pleasing(c *fit.Class, soft fit.Soft) audience {
	r := sh.reachOf(c)
	if soft != 0 {
		soft &= sh.state.MachineRules(c)
	}
	if soft == 0 {
		return r.own
	}
	key := insistence{c, soft}
	if _, ok := sh.pleased[key]; !ok {
		sh.pleased[key] = sh.narrow(r.own, func(pr *profile) bool { return sh.state.Pleases(c, soft, pr.Machine) })
	}
	return sh.pleased[key]
}

// beside returns the profiles on which the class may run, within some soft rules, among pods that need a resort.
func (sh *shop) beside(c *fit.Class, soft fit.Soft, resort model.Resort) audience {
	r := sh.reachOf(c)
	if resort <= r.resort {
		return sh.pleasing(c, soft)
	}
	return sh.narrow(r.agreed, func(pr *profile) bool { return pr.resort <= resort && sh.state.Pleases(c, soft, pr.Machine) })
}

// lastResort returns the latest resort that any of the batches needs.
func (sh *shop) lastResort(batches []*batch) model.Resort {
	resort := model.Ordinary
	for _, b := range batches {
		resort = max(resort, sh.reachOf(b.class).resort)
	}
	return resort
}

// unasked returns the profiles that a pool buys when no pod asks for anything, as for a floor.
func (sh *shop) unasked(pool string) audience {
	agreed := sh.narrow("", func(pr *profile) bool {
		return pr.Pool == pool && !pr.burstable && sh.state.Withheld(fit.Consent{}, pr.Machine) == ""
	})
	for _, resort := range sh.resorts {
		if a := sh.upTo(agreed, resort); slices.ContainsFunc(sh.profiles, a.has) {
			return a
		}
	}
	return agreed
}

// needed reports whether a launch is an ordinary machine, or has a pod that may buy it.
func (sh *shop) needed(l *launch) bool {
	return l.offer.Resort == model.Ordinary && !l.offer.Burstable || slices.ContainsFunc(l.node.Residents, func(r *fit.Resident) bool {
		return r.Arrival > 0 && sh.reachOf(r.Class).own.has(l.offer.profile)
	})
}
