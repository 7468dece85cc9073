// Package shrink has removals weighed, and turns each move of the plan into Draining claims and their
// Requested replacements. That is where a removal by choice begins.
package shrink

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/demand"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/grow"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/engine/removal"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/engine/scan"
	"github.com/neap/neap/internal/engine/steer"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/engine/supply"
	"github.com/neap/neap/internal/model"
)

// Shrinker carries out scans.
type Shrinker struct {
	Turn      *effect.Turn
	Ledger    *store.Ledger
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Demand    *demand.Demand
	Planner   *planning.Planner
	Scanner   *scan.Scanner
	Grower    *grow.Grower
	Removals  *removal.Removals
	Moves     *disrupt.Controller
	Steering  *steer.Evictions
	Savings   *savings.Book
	Growth    *pace.Growth

	// yielding is since when a scan that is due has been giving way to growth.
	yielding time.Time
}

// Step has a scan made, if one is due.
func (sh *Shrinker) Step() {
	if !sh.Scanner.Due() {
		return
	}
	// Work that has just arrived is provided for first, or it would take back the nodes that the scan closes.
	now := sh.Turn.Now
	sh.yielding = pace.Earliest(sh.yielding, now)
	growing := sh.Growth.Gate.Busy() || !sh.Growth.BatchCloses().IsZero()
	if growing && !sh.Turn.Past(sh.yielding, sh.Turn.Timers.BatchMax) {
		return
	}
	sh.yielding = time.Time{}

	sh.Inventory.DoubtTaints(sh.Demand.DoubtedGroups())
	d := sh.Scanner.Begin()
	sh.Savings.Keep(func(pool string) bool { return sh.Inventory.Pool(pool) != nil })
	d.Snapshot.Unbounded = true
	history := &d.Snapshot.History
	history.Removals = sh.Ledger.RecentRemovals()
	history.Spending = sh.Ledger.Rations.Spending(now)
	history.Shortfalls = sh.Moves.Shortfalls()
	history.Halts = slices.Concat(history.Halts, sh.Savings.Halts(now))
	sh.Turn.Ask(d.Request(&makePlan{Decision: d, shrinker: sh, bought: sh.Grower.Bought()}))
}

type makePlan struct {
	*planning.Decision
	shrinker *Shrinker
	bought   int
}

func (m *makePlan) Finish(err error) {
	sh := m.shrinker
	accepted := sh.Scanner.Accept(m.Decision, err)
	switch {
	case !accepted:
		// Floors must not depend on the search for removals.
		sh.Growth.Want()
		sh.Growth.PlanNow()
	case sh.Planner.Overtaken(m.Decision):
		sh.Scanner.Pace.Gate.Next = sh.Turn.Now
	case sh.Fleet.Stale() == nil:
		sh.carryOut(m.Decision, m.bought != sh.Grower.Bought())
	}
}

// move is the nodes that go together, and the machines that replace them.
type move struct {
	removals []model.Removal
	launches []model.Launch
}

// movesOf returns a plan's moves by number. Number 0 has all that belongs to none.
func movesOf(plan *model.Plan) map[int]move {
	moves := map[int]move{}
	for _, r := range plan.Remove {
		m := moves[r.Move]
		m.removals = append(m.removals, r)
		moves[r.Move] = m
	}
	for _, l := range plan.Launch {
		m := moves[l.Move]
		m.launches = append(m.launches, l)
		moves[l.Move] = m
	}
	return moves
}

// carryOut begins a plan's moves. What it buys for other ends is left to a plan for growth, which is fresher.
// grown says that machines were bought during the search.
func (sh *Shrinker) carryOut(d *planning.Decision, grown bool) {
	moves := movesOf(d.Plan)
	if len(moves[0].launches) > 0 || len(d.Plan.Reopen) > 0 {
		sh.Growth.Want()
		sh.Growth.PlanSoon()
	}
	for _, number := range slices.Sorted(maps.Keys(moves)) {
		m := moves[number]
		// Those machines may have used up the limit that the replacements need.
		squeezed := grown && slices.ContainsFunc(m.launches, func(l model.Launch) bool { return limited(d.Snapshot, l) })
		if number != 0 && len(m.removals) > 0 && !squeezed {
			sh.begin(d.Snapshot, m)
		}
	}
	for _, place := range d.Plan.Place {
		if c := sh.Fleet.ClaimNamed(place.Node); c != nil && !sh.Demand.Waits(place.Pod) {
			sh.Demand.SetDestination(place.Pod, c)
		}
	}
	sh.windDown(d.Plan.Close)
	if sh.Planner.Steers {
		sh.markSpare(d.Plan.Discourage)
	}
}

// limited reports whether any limit bears on a launch.
func limited(s *model.Snapshot, l model.Launch) bool {
	return l.Group != "" || supply.SizeLimited(s, l.Pool) || s.Settings.Ceiling.Nodes != nil || supply.PoolIn(s, l.Pool).Limits.Nodes != nil
}

// begin does nothing unless the move's nodes are still as its plan saw them, and no evicted pod is on its way to one.
func (sh *Shrinker) begin(s *model.Snapshot, m move) {
	claims := make([]*store.Claim, len(m.removals))
	for i, r := range m.removals {
		c := sh.Fleet.ClaimNamed(r.Node)
		if c == nil || !c.Is(v1alpha1.Ready) || c.Node == nil || sh.Steering.Awaits(c) {
			return
		}
		claims[i] = c
	}

	id := sh.Removals.NewMove()
	timers := &sh.Turn.Timers
	wait := timers.Replace
	saving := 0.0
	for _, launch := range m.launches {
		c := sh.Grower.Buy(launch)
		c.Status.Replaces = id
		saving -= launch.Price
		wait = max(wait, timers.CreateGroup+timers.Launch+sh.Fleet.Startup.JoinTime(c))
	}
	for i, c := range claims {
		r := m.removals[i]
		price := sh.Fleet.Show(c).Price
		saving += price
		c.Tell(effect.ScaleDown, r.Reason, "removing %s, at %.4g an hour, in a move of %s for %s", c.Describe(), price,
			model.Counted(len(claims), "node"), model.Counted(len(m.launches), "new one"))
		if len(r.Overrides) > 0 {
			c.Tell(effect.ProtectionOverride, r.Reason, "its removal overrides %s", disrupt.Describe(r.Overrides))
		}
		sh.Removals.Begin(c, &v1alpha1.Removal{
			Reason: string(r.Reason), Move: id, Delicate: r.Delicate, NeedsFreeRoom: r.NeedsFreeRoom,
			Phase: v1alpha1.Cordoning, Deadline: metav1.NewMicroTime(sh.Turn.Now.Add(wait)),
		})
		c.CountRemoval()
	}
	sh.account(s, id, claims[0].Spec.Pool, m, saving)
}

// account enters a move that has begun in the book of savings.
func (sh *Shrinker) account(s *model.Snapshot, id, pool string, m move, saving float64) {
	switch reason := m.removals[0].Reason; {
	case supply.PoolIn(s, pool).Fixed:
	case reason == model.Underutilized:
		nodes := make([]string, len(m.removals))
		for i, r := range m.removals {
			nodes[i] = r.Node
		}
		sh.Savings.Begin(id, pool, nodes, saving, sh.Turn.Now)
	case reason == model.Empty && saving > 0:
		bill := 0.0
		for _, node := range s.Nodes {
			if node.Pool == pool {
				bill += node.Price
			}
		}
		sh.Savings.Emptied(pool, saving/bill, sh.Turn.Now)
	}
}

// windDown closes the named nodes, whose jobs or protections are to run out, and reopens any other that was closed for that.
func (sh *Shrinker) windDown(names []string) {
	for _, c := range sh.Claims.All() {
		if c.Is(v1alpha1.Ready) && c.Node != nil && c.Status.WindingDown != slices.Contains(names, c.Node.Name) {
			c.Status.WindingDown = !c.Status.WindingDown
			c.Touch()
			sh.Turn.Log.Info("closing or reopening a node whose jobs or protections are to run out", "object", c.Object(), "closed", c.Status.WindingDown)
		}
	}
}

// markSpare keeps new pods away from the nodes that are not needed, so that those empty by themselves.
func (sh *Shrinker) markSpare(names []string) {
	spare := make(map[string]bool, len(names))
	for _, name := range names {
		spare[name] = true
	}
	for _, c := range sh.Claims.All() {
		if c.Node != nil && c.Spare != spare[c.Node.Name] {
			c.Spare = !c.Spare
			sh.Fleet.Reshow(c)
		}
	}
}
