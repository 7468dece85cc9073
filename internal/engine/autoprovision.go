package engine

import (
	"context"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// creation is the life of a group that Neap makes. Until the group exists, its size is the number
// of its Requested claims: they are free to come and go, and become one call once it does.
type creation struct {
	// madeFor is the pool against whose cap the group counts, even while listings lack it.
	madeFor string
	// asked is when the cloud accepted the group, until it exists.
	asked  time.Time
	listed bool
	failed bool
	// empty is since when the group has had no machine and no claim.
	empty    time.Time
	deleting bool
}

// createGroup asks for a group that claims wait for. A group's name follows from what it is, so
// asking again after a restart creates no second one.
func (e *Engine) createGroup(g *group, listed *cloud.Group, wanted []*claim) {
	wanted = slices.DeleteFunc(wanted, func(c *claim) bool { return !c.Status.AwaitsGroup })
	if len(wanted) == 0 || !g.asked.IsZero() {
		return
	}
	if listed != nil {
		g.asked = e.now
		return
	}
	if !g.open(e.now) || !slices.ContainsFunc(wanted, (*claim).stored) {
		return
	}
	creator, creates := e.opts.Cloud.(cloud.GroupCreator)
	spec, described := e.inventory.market.GroupSpec(g.name)
	if !creates || !described {
		e.failCreation(g, wanted, "its pool no longer asks for it")
		return
	}
	spec.Pool = e.inventory.pools[spec.Pool.Name].cloud
	g.madeFor = spec.Pool.Name
	g.missing = time.Time{}
	e.ledger.change()
	e.do(&g.gate, "cloud.CreateGroup", "group/"+g.name, e.fenced(func(ctx context.Context) error {
		return creator.CreateGroup(ctx, spec)
	}), func(err error) {
		e.inventory.relist = true
		if refusal, definite := cloud.Definite(err); definite {
			g.madeFor = ""
			e.failCreation(g, byGroup(e.claims.awake, unattempted)[g.name], refusal.Error())
		} else if err == nil {
			g.creation = creation{madeFor: spec.Pool.Name, asked: e.now}
			e.log.Info("creating a group", "object", "group/"+g.name, "pool", spec.Pool.Name, "type", spec.Choice.MachineType, "zone", spec.Choice.Zone)
		}
	})
}

// unlistedGroups counts the groups that Neap has made for a pool, and that the market does not know of.
func (e *Engine) unlistedGroups(pool string) (n int) {
	for _, g := range e.groups {
		if known := e.inventory.market.Group(g.name); g.madeFor == pool && (known == nil || known.State == model.GroupTheoretical) {
			n++
		}
	}
	return n
}

// failCreation frees the pods that wait for a group for another choice.
func (e *Engine) failCreation(g *group, claims []*claim, why string) {
	g.asked = time.Time{}
	g.failed = true
	e.backOff(model.Key{Group: g.name}, "the group could not be had: "+why)
	for _, c := range claims {
		if unattempted(c) {
			e.tell(c, ScaleUpFailed, model.BackedOff, "could not get %s: %s", c.machine(), why)
			e.lose(c, model.BackedOff)
		}
	}
}

// deleteIfEmpty deletes a group that Neap created, once it has long had nothing or has failed to come about.
func (e *Engine) deleteIfEmpty(g *group, listed *cloud.Group, machines int) {
	creator, creates := e.opts.Cloud.(cloud.GroupCreator)
	upcoming := e.inventory.listing.upcoming[g.name]
	if !creates || !listed.Created || machines > 0 || listed.Target > 0 || e.groupSize(g.name) > 0 {
		g.empty = time.Time{}
		g.deleting = g.deleting && g.busy
		g.failed = g.failed && upcoming
		return
	}
	if g.empty.IsZero() {
		g.empty = e.now
	}
	wait := e.timers.EmptyGroup
	switch {
	case g.failed:
		wait = 0
	case upcoming:
		wait = e.timers.CreateGroup
	}
	// A plan in the making may be about to buy from it.
	if !e.past(g.empty, wait) || !g.open(e.now) || e.distrust() != nil || e.growth.busy {
		return
	}
	g.deleting = true
	e.do(&g.gate, "cloud.DeleteGroup", "group/"+g.name, e.fenced(func(ctx context.Context) error {
		return unless(creator.DeleteGroup(ctx, g.name), cloud.ErrNotFound)
	}), func(err error) {
		g.deleting = err == nil
		if err == nil {
			g.next = e.now.Add(e.timers.Orphan)
			e.inventory.relist = true
			e.record(Event{Kind: GroupDeleted, Object: "group/" + g.name, Pool: listed.Pool, Message: "deleted the group, which was empty"})
		}
	})
}
