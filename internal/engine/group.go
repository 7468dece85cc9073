package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// group is the engine's account of a node group. Its claims add up to its target: one for each
// member, and one with no machine for each that is still to be delivered.
//
// Targets are absolute, so a call can be repeated only if nothing else has moved the target since.
// Hence a group grows, cancels or terminates, but never two of these at once.
type group struct {
	gate
	name         string
	terminations int
	// target is what the cloud's is taken to be, if known. The engine's latest write ended at wrote.
	target int
	known  bool
	wrote  time.Time
	// missing is since when listings have lacked the group.
	missing time.Time

	creation
}

func (e *Engine) group(name string) *group {
	if e.groups[name] == nil {
		e.groups[name] = &group{name: name}
	}
	return e.groups[name]
}

func (e *Engine) wroteGroup(g *group) {
	g.wrote = e.now
	e.inventory.relist = true
}

func (e *Engine) growing(g *group) bool {
	return slices.ContainsFunc(e.attempts, func(a *attempt) bool { return a.group == g.name })
}

func byGroup(claims []*claim, keep func(*claim) bool) map[string][]*claim {
	var groups map[string][]*claim
	for _, c := range claims {
		if c.Spec.Group != "" && !c.dropped && keep(c) {
			if groups == nil {
				groups = map[string][]*claim{}
			}
			groups[c.Spec.Group] = append(groups[c.Spec.Group], c)
		}
	}
	return groups
}

// groupSize counts the machines that a group has, or is to have, and is to keep.
func (e *Engine) groupSize(name string) (size int) {
	for _, c := range e.claims.all {
		if c.Spec.Group == name && (c.coming() || c.is(v1alpha1.Ready)) {
			size++
		}
	}
	return size
}

// undelivered returns the claim that a group's next machine belongs to, or nil.
func (e *Engine) undelivered(name string) *claim {
	var best *claim
	rank := func(c *claim) int {
		return slices.Index([]v1alpha1.Phase{v1alpha1.Terminating, v1alpha1.Requested, v1alpha1.Launched}, c.Status.Phase)
	}
	for _, c := range e.claims.awake {
		if c.Spec.Group == name && awaitsListing(c) && !unattempted(c) && (best == nil || rank(c) > rank(best)) {
			best = c
		}
	}
	return best
}

// spared reports whether a member that Neap found is kept although it has no node. If there are
// nodes and not one machine can be matched with any, the provider's ids may not be the nodes', and
// the members could be hard at work.
func (e *Engine) spared(c *claim) bool {
	return c.Spec.Found && c.Status.ProviderID != "" &&
		!slices.ContainsFunc(e.claims.all, func(other *claim) bool { return other.node != nil && !other.dropped }) &&
		slices.ContainsFunc(e.fleet.members, func(m *member) bool { return !m.node.ControlPlane })
}

// observeGroups squares each group's claims with a new listing.
func (e *Engine) observeGroups(l *listing, foreigners map[string]int) {
	claimed := byGroup(e.claims.all, func(*claim) bool { return true })
	for name := range claimed {
		e.group(name)
	}
	for _, listed := range l.groups {
		e.group(listed.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(e.groups)) {
		g := e.groups[name]
		listed := l.group(name)
		claims := claimed[name]
		switch {
		case listed == nil:
			e.missGroup(g, l, claims)
			continue
		case e.inventory.market.Group(name) == nil:
			// No pool claims the group any more, so it is its operator's again.
			for _, c := range claims {
				if c.is(v1alpha1.Ready) || c.coming() && c.Status.Attempt == nil || awaitsListing(c) && c.is(v1alpha1.Terminating) {
					e.drop(c)
				}
			}
		case l.upcoming[name]:
			if listed.Failure != nil {
				e.failCreation(g, claims, listed.Failure.Error())
			}
		default:
			e.reconcile(g, listed, l.began, claims, foreigners[name])
		}
		g.missing = time.Time{}
		g.listed = true
		if listed.Created {
			g.madeFor = listed.Pool
		}
		e.deleteIfEmpty(g, listed, len(claims)+foreigners[name])
	}
}

func (e *Engine) missGroup(g *group, l *listing, claims []*claim) {
	g.known = false
	if g.missing.IsZero() {
		g.missing = l.began
	}
	gone := l.began.Sub(g.missing) >= e.timers.Orphan
	if known := e.inventory.market.Group(g.name); known != nil && len(claims) > 0 {
		g.madeFor = known.Pool
	}
	switch {
	case len(claims) == 0:
		// One that Neap made counts against its pool's cap for longer, as nothing else would show that it is there.
		forgotten := gone && (g.madeFor == "" || l.began.Sub(g.missing) >= e.timers.CreateGroup)
		if (forgotten || g.deleting) && !g.busy && g.terminations == 0 {
			delete(e.groups, g.name)
		}
	case !g.asked.IsZero() && l.began.After(g.asked) && (g.listed || l.began.Sub(g.asked) >= e.timers.Orphan):
		e.failCreation(g, claims, "the cloud no longer lists it")
	case gone:
		for _, c := range claims {
			if awaitsListing(c) && c.Status.Attempt == nil && !c.Status.AwaitsGroup {
				e.lose(c, model.OfferingUnavailable)
				e.drop(c)
			}
		}
	}
}

// reconcile notices a group that fails to deliver, and a target that someone else has changed.
func (e *Engine) reconcile(g *group, listed *cloud.Group, began time.Time, claims []*claim, foreigners int) {
	if !g.asked.IsZero() {
		g.asked = time.Time{}
		e.record(Event{Kind: GroupCreated, Object: "group/" + g.name, Pool: listed.Pool, Message: "the group now exists"})
	}
	if g.busy || g.terminations > 0 || e.growing(g) || began.Before(g.wrote) {
		return
	}
	expected := foreigners
	unsure := false
	var undelivered []*claim
	for _, c := range claims {
		if c.is(v1alpha1.Requested) || !c.terminatedAt.IsZero() {
			continue
		}
		expected++
		// A termination may have lowered the target, unheard or before a restart.
		unsure = unsure || c.is(v1alpha1.Terminating) && c.Status.ProviderID != ""
		if c.Status.ProviderID == "" {
			undelivered = append(undelivered, c)
		}
	}
	if !g.known && g.wrote.IsZero() {
		// An earlier leader's write may not show yet either.
		for _, c := range undelivered {
			if c.is(v1alpha1.Launched) && !c.Spec.Found && c.Status.Since.After(g.wrote) {
				g.target = expected
				g.known = true
				g.wrote = c.Status.Since.Time
			}
		}
	}
	// Whatever came of an unanswered write, the target cannot be under the machines that are to stay.
	staying := len(slices.DeleteFunc(slices.Clone(claims), func(c *claim) bool { return c.is(v1alpha1.Requested) || c.is(v1alpha1.Terminating) }))
	lagging := g.known && listed.Target != g.target || !g.known && listed.Target < staying
	if lagging && began.Sub(g.wrote) < e.timers.Orphan {
		return
	}
	g.target = listed.Target
	g.known = true
	if !unsure && foreigners == 0 {
		e.follow(g, listed.Target-expected, claims, undelivered)
	}
	if listed.Failure != nil {
		e.failDelivery(g, undelivered, listed.Failure)
	}
}

// follow makes the claims add up to a target that is off by surplus.
func (e *Engine) follow(g *group, surplus int, claims, undelivered []*claim) {
	if surplus > 0 || surplus < 0 && len(undelivered) > 0 {
		e.log.Info("following a group's target", "object", "group/"+g.name, "target", g.target, "unexplained", surplus)
	}
	for _, c := range claims {
		if surplus > 0 && unattempted(c) {
			e.enter(c, v1alpha1.Launched)
			surplus--
		}
	}
	for ; surplus > 0; surplus-- {
		e.find(e.inventory.market.Group(g.name).Pool, model.Key{Group: g.name})
	}
	for _, phase := range []v1alpha1.Phase{v1alpha1.Terminating, v1alpha1.Launched} {
		for _, c := range slices.Backward(undelivered) {
			if surplus < 0 && c.is(phase) {
				e.lose(c, model.OfferingUnavailable)
				e.drop(c)
				surplus++
			}
		}
	}
}

func (e *Engine) failDelivery(g *group, undelivered []*claim, failure *cloud.Error) {
	for _, c := range undelivered {
		if c.is(v1alpha1.Launched) {
			e.backOff(model.Key{Group: g.name}, failure.Error())
			e.tell(c, ScaleUpFailed, model.BackedOff, "could not get %s: %v", c.machine(), failure)
			e.lose(c, model.OfferingUnavailable)
		}
	}
}

// stepGroups creates groups, and moves their targets to what their claims call for.
func (e *Engine) stepGroups() {
	claimed := byGroup(e.claims.awake, func(c *claim) bool { return unattempted(c) || c.Status.ProviderID == "" && c.is(v1alpha1.Terminating) })
	if claimed == nil {
		return
	}
	l := e.inventory.listing
	for _, name := range slices.Sorted(maps.Keys(claimed)) {
		g := e.group(name)
		listed := l.group(name)
		wanted := slices.DeleteFunc(slices.Clone(claimed[name]), func(c *claim) bool { return !unattempted(c) })
		cancelled := slices.DeleteFunc(claimed[name], unattempted)
		e.expire(g, wanted)
		wanted = slices.DeleteFunc(wanted, func(c *claim) bool { return c.dropped })
		switch {
		case listed == nil || l.upcoming[name]:
			e.createGroup(g, listed, wanted)
		case g.busy || g.terminations > 0 || !g.known || e.growing(g):
		case len(cancelled) > 0 && g.target > listed.Min && g.open(e.now) && e.distrust() == nil:
			e.cancel(g, cancelled[:min(len(cancelled), g.target-listed.Min)])
		case len(wanted) > 0 && len(e.attempts) < mostAttempts:
			e.beginGrowth(g, listed, wanted)
		}
	}
}

// expire gives up the machines for which the group could not even be asked in time.
func (e *Engine) expire(g *group, wanted []*claim) {
	for _, c := range wanted {
		limit := e.timers.Launch
		if c.Status.AwaitsGroup {
			limit = e.timers.CreateGroup
		}
		if e.past(c.Status.Since.Time, limit) {
			e.failCreation(g, wanted, fmt.Sprintf("it was not ready to grow within %s", limit))
			return
		}
	}
}

// beginGrowth asks for the machines of one gang, or for all that belong to none, in one call.
func (e *Engine) beginGrowth(g *group, listed *cloud.Group, wanted []*claim) {
	gang := len(wanted[0].Status.Gangs) > 0
	if first := wanted[0].Status.Gangs; !listed.Options.ZeroOrMax {
		wanted = slices.DeleteFunc(wanted, func(c *claim) bool { return !slices.Equal(c.Status.Gangs, first) })
	}
	if room := max(0, listed.Max-g.target); len(wanted) > room {
		e.avoid(model.Key{Group: g.name}, "its target is at its maximum")
		for _, c := range wanted[room:] {
			e.lose(c, model.LimitReached)
		}
		wanted = wanted[:room]
		if room == 0 {
			return
		}
	}
	a := e.newAttempt(wanted)
	a.From = int32(g.target)
	a.To = int32(g.target + len(wanted))
	a.Atomic = gang || listed.Options.ZeroOrMax
}

func (e *Engine) growGroup(a *attempt) {
	g := e.group(a.group)
	provider := e.opts.Cloud
	from := int(a.From)
	to := int(a.To)
	atomic := a.Atomic
	e.do(&a.gate, "cloud.Grow", "group/"+g.name, e.fenced(func(ctx context.Context) error {
		if grower, ok := provider.(cloud.AtomicGrower); ok && atomic {
			if err := grower.GrowAtomically(ctx, g.name, from, to); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
		if grouper, ok := provider.(cloud.Grouper); ok {
			return grouper.Grow(ctx, g.name, from, to)
		}
		return cloud.ErrNotFound
	}), func(err error) {
		e.wroteGroup(g)
		switch _, definite := cloud.Definite(err); {
		case err == nil:
			a.answered = true
			g.target = to
			g.known = true
			e.log.Info("grew a group", "object", "group/"+g.name, "from", from, "to", to)
			for _, c := range a.unfilled() {
				e.enter(c, v1alpha1.Launched)
			}
		case errors.Is(err, cloud.ErrConflict):
			// The target has been moved. If that was this very call, unheard, the next listing says so.
			a.answered = true
			a.conflicted = true
			g.known = false
		case definite, errors.Is(err, cloud.ErrNotFound):
			e.backOff(model.Key{Group: g.name}, err.Error())
			e.failAttempt(a, ScaleUpFailed, err.Error())
		}
	})
}

// cancel lowers the target by machines that were never delivered. The provider refuses if one has
// arrived meanwhile; the next listing then gives it to one of these claims.
func (e *Engine) cancel(g *group, cancelled []*claim) {
	grouper, ok := e.opts.Cloud.(cloud.Grouper)
	if !ok || slices.ContainsFunc(cancelled, func(c *claim) bool { return !c.stored() }) {
		return
	}
	from := g.target
	to := g.target - len(cancelled)
	e.do(&g.gate, "cloud.Cancel", "group/"+g.name, e.fenced(func(ctx context.Context) error {
		return grouper.Cancel(ctx, g.name, from, to)
	}), func(err error) {
		e.wroteGroup(g)
		g.known = err == nil
		if err != nil {
			return
		}
		g.target = to
		e.log.Info("cancelled undelivered machines", "object", "group/"+g.name, "from", from, "to", to)
		for _, c := range cancelled {
			if c.Status.ProviderID == "" {
				e.drop(c)
			}
		}
	})
}
