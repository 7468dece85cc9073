package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// A pod gets an accelerator or bare metal only if nothing plainer is on offer. A listing that hides the plain
// groups must not make that true, so their offerings stay for a while, as ones that cannot be bought.

// seenGroup is a group that some listing has had.
type seenGroup struct {
	offering *model.Offering
	// hidden is since when listings have lacked it.
	hidden time.Time
}

// noteGroups takes in the offerings of a new market.
func (inv *Inventory) noteGroups(offerings []*model.Offering) {
	for name, g := range inv.seen {
		switch {
		case inv.lists.latest.Group(name) != nil:
			delete(inv.seen, name)
		case g.hidden.IsZero():
			g.hidden = inv.Turn.Now
		case inv.Turn.Past(g.hidden, inv.Turn.Timers.Unlisted):
			delete(inv.seen, name)
		}
	}
	for _, o := range offerings {
		// A group that Neap created stays on offer by itself, as one that could be created.
		if listed := inv.lists.latest.Group(o.Group); listed != nil && !listed.Created {
			inv.seen[o.Group] = &seenGroup{offering: o}
		}
	}
}

// Hidden returns the offerings of the groups that listings have lacked since some time after since. All are avoided.
func (inv *Inventory) Hidden(since time.Time) (offerings []*model.Offering) {
	for _, name := range slices.Sorted(maps.Keys(inv.seen)) {
		if g := inv.seen[name]; g.hidden.After(since) {
			o := *g.offering
			o.Group = ""
			o.Avoid = &model.Blocker{Reason: model.StateUnknown, Object: "group/" + name, Detail: "is missing from the cloud's lists"}
			offerings = append(offerings, &o)
		}
	}
	return offerings
}
