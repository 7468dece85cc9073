package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// penalty keeps Neap from trying something again too soon.
type penalty struct {
	cause    model.Blocker
	until    time.Time
	failures int
}

// impose starts a penalty that doubles from first to longest with each failure. Failures during a
// penalty are taken for more of the one that caused it.
func (p *penalty) impose(now time.Time, first, longest time.Duration, cause model.Blocker) {
	if now.Before(p.until) {
		return
	}
	p.until = now.Add(min(first<<min(p.failures, 16), max(first, longest)))
	p.failures++
	p.cause = cause
	p.cause.Detail = fmt.Sprintf("%s; not tried again before %s", cause.Detail, p.until.UTC().Format(time.TimeOnly+" MST"))
}

type penalties[K comparable] map[K]penalty

func (ps penalties[K]) impose(key K, now time.Time, first, longest time.Duration, cause model.Blocker) {
	p := ps[key]
	p.impose(now, first, longest, cause)
	ps[key] = p
}

func (ps penalties[K]) active(key K, now time.Time) *model.Blocker {
	if p, ok := ps[key]; ok && now.Before(p.until) {
		return new(p.cause)
	}
	return nil
}

func (ps penalties[K]) forget(before time.Time) {
	maps.DeleteFunc(ps, func(_ K, p penalty) bool { return p.until.Before(before) })
}

// terms is one way in which a pool buys.
type terms struct {
	pool         string
	capacityType model.CapacityType
}

// streak counts rounds of launches that were all refused.
type streak struct {
	rounds int
	last   time.Time
}

type backoffs struct {
	// offerings has a group under a key with nothing but its name.
	offerings penalties[model.Key]
	// interruptions keeps, under the same keys, the markets that have taken machines back.
	interruptions penalties[model.Key]
	terms         penalties[terms]
	streaks       map[terms]streak
	gangs         penalties[string]
	// replacements halts drift and expiry by pool.
	replacements penalties[string]
	// removals keeps nodes, by claim, whose removal was undone.
	removals penalties[string]
}

func newBackoffs() backoffs {
	return backoffs{
		offerings: penalties[model.Key]{}, interruptions: penalties[model.Key]{}, terms: penalties[terms]{}, streaks: map[terms]streak{},
		gangs: penalties[string]{}, replacements: penalties[string]{}, removals: penalties[string]{},
	}
}

func (b *backoffs) forget(before time.Time) {
	b.offerings.forget(before)
	b.interruptions.forget(before)
	b.terms.forget(before)
	b.gangs.forget(before)
	b.replacements.forget(before)
	b.removals.forget(before)
}

func penaltyKey(key model.Key) model.Key {
	if key.Group != "" {
		return model.Key{Group: key.Group}
	}
	return key
}

func offeringObject(key model.Key) string {
	if key.Group != "" {
		return "group/" + key.Group
	}
	return fmt.Sprintf("offering/%s/%s/%s", key.InstanceType, key.Zone, key.CapacityType)
}

// avoid passes over an offering that is scarce for now.
func (e *Engine) avoid(key model.Key, detail string) {
	e.backoffs.offerings.impose(penaltyKey(key), e.now, e.timers.Avoid, 0,
		model.Blocker{Reason: model.OfferingUnavailable, Object: offeringObject(key), Detail: "is avoided: " + detail})
}

// shun passes over a market that is taking machines back: for a moment at all costs, and for twice as
// long each time unless work has nowhere else to go.
func (e *Engine) shun(key model.Key) {
	e.avoid(key, "the cloud is taking such machines back")
	e.backoffs.interruptions.impose(penaltyKey(key), e.now, e.timers.Avoid, 2*e.timers.BackoffMax,
		model.Blocker{Reason: model.OfferingUnavailable, Object: offeringObject(key), Detail: "is avoided: the cloud keeps taking such machines back"})
}

// starved reports whether some pod waits for a machine that might be had if no market were shunned.
func (e *Engine) starved() bool {
	return slices.ContainsFunc(e.demand.unschedulable, func(u model.Unschedulable) bool {
		return u.Reason == model.OfferingUnavailable || u.Reason == model.LimitReached || u.Reason == model.BackedOff || u.Reason == model.GangIncomplete
	})
}

// backOff passes over an offering or a group that has failed, for longer each time.
func (e *Engine) backOff(key model.Key, detail string) {
	e.backoffs.offerings.impose(penaltyKey(key), e.now, e.timers.Backoff, e.timers.BackoffMax,
		model.Blocker{Reason: model.BackedOff, Object: offeringObject(key), Detail: "is backed off: " + detail})
}

// objection says why an offering is not to be bought now, or returns nil.
func (e *Engine) objection(o *model.Offering) *model.Blocker {
	if b := e.backoffs.offerings.active(penaltyKey(o.Key()), e.now); b != nil {
		return b
	}
	if g := e.groups[o.Group]; g != nil && g.deleting {
		return &model.Blocker{Reason: model.OfferingUnavailable, Object: "group/" + o.Group, Detail: "is being deleted"}
	}
	if p := e.inventory.pools[o.Pool]; p != nil && p.objection != nil {
		return p.objection
	}
	return e.backoffs.terms.active(terms{o.Pool, o.CapacityType}, e.now)
}
