package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// scan paces the plans that weigh removals too.
type scan struct {
	gate
	drift gate
	// No scan is due before quietUntil, unless something has stirred: a change that is more than pods coming and going.
	quietUntil time.Time
	stirred    bool
	// While the engine's revision stays this one, the quiet ends early, when the first timer of a node runs out.
	revision uint64
	timer    time.Time
	// config is the revision of the configuration that the latest scan saw.
	config uint64
	// due is since when a scan has been giving way to growth.
	due time.Time
	// unremovable are the refusals that were costly to find. Each scan replaces them, which
	// forgets the nodes that are gone.
	unremovable map[string]model.Keep
	halts       []model.Halt
	outlooks    map[string]model.Outlook
	// unlearned is set while there are ready nodes that the market has not learned from.
	unlearned bool
	// wantsGrowth is set when a scan has found something to buy for a floor or for headroom.
	wantsGrowth bool
	// shadowed is the latest that a dry run has reported of each object.
	shadowed map[string]string
}

// revision grows with every change of the cluster, the claims or the market.
func (e *Engine) revision() uint64 { return e.fleet.revision + e.fleet.view.Revision }

// bulk is the factor, from 1 to 8, by which a large cluster spaces out the work that looks at all of it.
func (e *Engine) bulk() time.Duration { return time.Duration(min(1+e.fleet.pods/2500, 8)) }

// rest says when the next scan is due. One that found nothing to do is repeated less often: pods that
// come or go start timers of their own, and among such changes only those of a spare node are waited for to the second.
func (e *Engine) rest(d *decision) {
	sc := &e.scan
	sc.next = e.now.Add(e.timers.Scan * e.bulk())
	sc.quietUntil = time.Time{}
	if d == nil || len(d.plan.Remove)+len(d.plan.Launch) > 0 {
		return
	}
	sc.quietUntil = e.now.Add(4 * e.timers.Scan * min(e.bulk(), 4))
	sc.timer = sc.quietUntil
	for _, keep := range d.plan.Keep {
		switch {
		case keep.Reason == model.NotUnneededOtherReason:
			sc.quietUntil = e.now
		case keep.Reason == model.NotUnneededLongEnough && slices.Contains(d.plan.Discourage, keep.Node):
			sc.quietUntil = earliest(sc.quietUntil, keep.NextCheck)
		case keep.Basis == "":
			sc.timer = earliest(sc.timer, keep.NextCheck)
		}
	}
}

func (e *Engine) quiet() bool {
	sc := &e.scan
	if sc.stirred || sc.config != e.inventory.config.Revision {
		return false
	}
	return e.now.Before(sc.quietUntil) && (sc.revision != e.revision() || e.now.Before(sc.timer))
}

// stirs reports whether a change of a node calls for a scan.
func stirs(before, after *model.Node) bool {
	return before == nil || before.State != after.State || before.Retiring != after.Retiring || before.Cordoned != after.Cordoned ||
		(before.Pinned == nil) != (after.Pinned == nil) || hasWork(before) && !hasWork(after)
}

func (e *Engine) weighRemovals() {
	sc := &e.scan
	if e.quiet() || !sc.open(e.now) || e.distrust() != nil || !e.inventory.settled() {
		return
	}
	// Work that has just arrived is provided for first, or it would take back the nodes that the scan closes.
	sc.due = earliest(sc.due, e.now)
	if !e.opts.DryRun && (e.growth.busy || !e.batchCloses().IsZero()) && !e.past(sc.due, e.timers.BatchMax) {
		return
	}
	sc.due = time.Time{}
	sc.stirred = false
	sc.config = e.inventory.config.Revision
	e.readFloors()
	e.backoffs.forget(e.now.Add(-6 * e.timers.BackoffMax))
	e.askDrift()
	e.findDue()
	for _, c := range e.claims.all {
		if c.shown != nil && c.shown.Pinned != nil && c.shown.Pinned.Reason == model.RemovalUndone {
			e.reshow(c)
		}
	}
	e.learn()

	s := e.snapshot()
	s.Destination = e.opts.DryRun
	s.Unbounded = !e.opts.DryRun
	sc.outlooks = e.outlook.Observe(s)
	e.savings.Keep(func(pool string) bool { return e.inventory.pools[pool] != nil })
	s.History = model.History{
		Removals: e.ledger.recentRemovals(e.now), Spending: e.ledger.rations.Spending(e.now), Outlooks: sc.outlooks,
		Shortfalls: e.moves.Shortfalls(), Unremovable: sc.unremovable, Halts: slices.Concat(sc.halts, e.savings.Halts(e.now)),
	}
	sc.revision = e.revision()
	bought := e.growth.bought
	e.decide(&sc.gate, "plan.full", s, func(d *decision) {
		e.rest(d)
		if d == nil {
			// Floors must not depend on the search for removals.
			sc.wantsGrowth = true
			e.growth.urgent = true
			return
		}
		e.scanned.Store(d)
		e.trackUnremovable(d.plan.Keep)
		switch {
		case e.opts.DryRun:
			e.shadow(d)
		case sc.config != e.opts.Pools.Config().Revision:
			sc.next = e.now
		case e.distrust() == nil:
			e.shrink(d, bought != e.growth.bought)
		}
	})
}

// shrink carries out a plan's moves. What it buys for other ends is left to a plan for growth,
// which is fresher.
func (e *Engine) shrink(d *decision, grown bool) {
	removals := map[int][]model.Removal{}
	launches := map[int][]model.Launch{}
	for _, r := range d.plan.Remove {
		removals[r.Move] = append(removals[r.Move], r)
	}
	for _, l := range d.plan.Launch {
		launches[l.Move] = append(launches[l.Move], l)
	}
	if len(launches[0]) > 0 || len(d.plan.Reopen) > 0 {
		e.scan.wantsGrowth = true
		e.growth.urgent = e.growth.urgent || e.batchCloses().IsZero()
	}
	for _, number := range slices.Sorted(maps.Keys(removals)) {
		// What was bought during the search may have used up the limit that the replacements need.
		squeezed := grown && slices.ContainsFunc(launches[number], func(l model.Launch) bool { return limited(d.snapshot, l) })
		if number != 0 && !squeezed {
			e.beginMove(d.snapshot, removals[number], launches[number])
		}
	}
	for _, place := range d.plan.Place {
		if c := e.claimNamed(place.Node); c != nil && e.demand.waiters[place.Pod] == nil {
			e.demand.homes[place.Pod] = c
		}
	}
	for _, c := range e.claims.all {
		if c.is(v1alpha1.Ready) && c.node != nil && c.Status.WindingDown != slices.Contains(d.plan.Close, c.node.Name) {
			c.Status.WindingDown = !c.Status.WindingDown
			e.touch(c)
			e.log.Info("closing or reopening a node whose jobs or protections are to run out", "object", c.object(), "closed", c.Status.WindingDown)
		}
	}
	if e.steers() {
		e.markSpare(d.plan.Discourage)
	}
}

// markSpare keeps new pods away from the nodes that are not needed, so that those empty by themselves.
func (e *Engine) markSpare(names []string) {
	spare := make(map[string]bool, len(names))
	for _, name := range names {
		spare[name] = true
	}
	for _, c := range e.claims.all {
		if c.node != nil && c.spare != spare[c.node.Name] {
			c.spare = !c.spare
			e.reshow(c)
		}
	}
}

func limited(s *model.Snapshot, l model.Launch) bool {
	return l.Group != "" || sizeLimited(s, l.Pool) || s.Settings.Ceiling.Nodes != nil || poolIn(s, l.Pool).Limits.Nodes != nil
}

// ordinary are the reasons for which a node stays that are no news to anyone.
var ordinary = []model.Reason{
	model.NotAutoscaled, model.OwnedByAnotherAutoscaler, model.NotUnneededLongEnough, model.NotUnderutilized,
	model.CurrentlyBeingDeleted, model.ReplacesOtherNodes, model.RemovalUndone, model.NotReadyYet, model.ReceivesPods,
	model.NotUnneededOtherReason, model.RoomInDemand,
}

func (e *Engine) trackUnremovable(keeps []model.Keep) {
	e.scan.unremovable = make(map[string]model.Keep, len(e.scan.unremovable))
	for _, keep := range keeps {
		if keep.Basis != "" && !keep.NextCheck.IsZero() {
			e.scan.unremovable[keep.Node] = keep
		}
		m := e.fleet.byName[keep.Node]
		if m == nil || m.kept == keep.Reason || len(keep.Blockers) == 0 || slices.Contains(ordinary, keep.Reason) {
			continue
		}
		m.kept = keep.Reason
		e.record(Event{
			Kind: DisruptionBlocked, Object: "node/" + keep.Node, UID: m.node.UID, Pool: m.node.Pool,
			Reason: keep.Reason, Message: disrupt.Describe(keep.Blockers),
		})
	}
}

// shadow reports what a dry run would do, each time that changes.
func (e *Engine) shadow(d *decision) {
	before := e.scan.shadowed
	e.scan.shadowed = map[string]string{}
	news := func(subject, message string) bool {
		e.scan.shadowed[subject] = message
		return before[subject] != message
	}
	for _, l := range d.plan.Launch {
		message := fmt.Sprintf("would buy %s at %.4g an hour for %s", offeringObject(l.Key), l.Price, model.Counted(len(l.Pods), "pod"))
		if news(l.Name, message) {
			e.record(Event{Kind: TriggeredScaleUp, Object: "nodepool/" + l.Pool, Pool: l.Pool, Reason: l.Reason, Message: message})
		}
	}
	for _, r := range d.plan.Remove {
		if object := "node/" + r.Node; news(object, string(r.Reason)) {
			e.record(Event{Kind: ScaleDown, Object: object, Reason: r.Reason, Message: "would remove the node"})
		}
	}
	e.tellUnschedulable(d.plan.Unschedulable)
	cost := d.plan.Cost
	message := fmt.Sprintf("dry run: would buy %d machines and remove %d, taking the hourly cost from %.2f to %.2f, which saves %.2f a month",
		len(d.plan.Launch), len(d.plan.Remove), cost.Before, cost.After, (cost.Before-cost.After)*hoursInMonth)
	if news("", message) {
		e.log.Info(message, "before", cost.Before, "after", cost.After, "lowerBound", cost.LowerBound)
	}
}

const hoursInMonth = 730
