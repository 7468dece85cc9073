// Package drain carries Draining claims on to Terminating, or back to Ready.
//
// Package disrupt decides every step of that, from values alone. This one shows it the claims, writes its
// decisions into them, and makes its calls.
package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/demand"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/mark"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/planning"
	"github.com/neap/neap/internal/engine/removal"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/engine/steer"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// Drainer drives a disrupt.Controller.
type Drainer struct {
	Turn      *effect.Turn
	Cluster   disrupt.Cluster
	Ledger    *store.Ledger
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Demand    *demand.Demand
	Marks     *mark.Marks
	Steering  *steer.Evictions
	Planner   *planning.Planner
	Removals  *removal.Removals
	Moves     *disrupt.Controller
	Savings   *savings.Book
	Growth    *pace.Growth

	// read are the checks whose nodes have been read, and that wait for a snapshot.
	read []*disrupt.Check
	// wave is the change of the ledger that stores what the latest wave takes.
	wave store.Change
	// charged has the evictions that count against their workloads' rations already.
	charged map[eviction]bool
}

// Step moves every removal on as far as it can without a call.
func (d *Drainer) Step() {
	d.judge()
	in := disrupt.Input{
		Now: d.Turn.Now, Cluster: d.Fleet.View().Cluster, Revision: d.Fleet.Revision(), Settings: *d.Planner.Settings,
		Trusted:    d.Fleet.Stale() == nil,
		Replanned:  d.Growth.Planned(),
		Reopening:  slices.ContainsFunc(d.Claims.Awake(), d.Marks.Reopening),
		WaveStored: d.Ledger.Stored(d.wave),
		Steering:   d.Steering.State(),
	}
	underWay := map[string]bool{}
	for _, c := range d.Claims.Awake() {
		if c.Is(v1alpha1.Draining) {
			in.Nodes = append(in.Nodes, d.show(c))
			underWay[c.Status.Removal.Move] = true
		}
	}
	in.Unreplaced = d.trackReplacements(underWay)
	d.reportSavings(underWay)
	maps.DeleteFunc(d.charged, func(e eviction, _ bool) bool { return !underWay[e.move] })
	d.apply(d.Moves.Step(in))
}

// TakeBack takes up again the drain of each node that has got work since it was done, unless the cloud has been told to end its machine.
func (d *Drainer) TakeBack() {
	for _, c := range d.Claims.Awake() {
		done := c.Is(v1alpha1.Terminating) && c.Status.Removal != nil && c.Status.Removal.Phase == v1alpha1.Done
		if !done || c.Node == nil || c.Gate.Busy() || !c.Machine.TerminatedAt.IsZero() || !c.Machine.Live() {
			continue
		}
		n := d.show(c)
		if disrupt.Reoccupied(&n, &model.Snapshot{Now: d.Turn.Now, Settings: *d.Planner.Settings}) {
			n.Removal.Phase = v1alpha1.Evicting
			d.Removals.Begin(c, &n.Removal)
		}
	}
}

func (d *Drainer) show(c *store.Claim) disrupt.Node {
	return disrupt.Node{
		Claim: c.Name, Removal: *c.Status.Removal, Seen: c.Node, Shown: d.Fleet.Show(c), Rules: d.Inventory.Disruption(c.Spec.Pool),
		Closed:  c.Node != nil && c.Committed() && d.Marks.Current(c) == model.Closed,
		Idle:    d.Turn.Open(&c.Gate),
		Steered: d.Steering.Steers(c),
	}
}

// trackReplacements returns the moves that wait for a machine, and frees the machines of moves that are over.
func (d *Drainer) trackReplacements(underWay map[string]bool) map[string]bool {
	unreplaced := map[string]bool{}
	for _, c := range d.Claims.Awake() {
		switch move := c.Status.Replaces; {
		case c.Dropped() || move == "":
		case !underWay[move]:
			c.Status.Replaces = ""
			c.Touch()
		case !c.Is(v1alpha1.Ready) || !c.NodeReady():
			unreplaced[move] = true
		}
	}
	return unreplaced
}

// reportSavings tells what the moves that are over have saved.
func (d *Drainer) reportSavings(underWay map[string]bool) {
	for _, outcome := range d.Savings.Step(underWay, d.Turn.Now) {
		d.Ledger.Change()
		message := fmt.Sprintf("a move that was planned to save %.4g an hour saves %.4g", outcome.Planned, outcome.Realised)
		if outcome.Planned < 0 && !outcome.Undone {
			message = fmt.Sprintf("the first stage of a replacement adds %.4g an hour, until the other nodes that it was bought for have gone", -outcome.Realised)
		}
		d.Turn.Record(effect.Event{
			Kind: effect.Consolidated, Object: "nodepool/" + outcome.Pool, Pool: outcome.Pool, Reason: model.Underutilized, Warning: outcome.Missed(),
			Message: message,
		})
	}
}

func (d *Drainer) apply(effects disrupt.Effects) {
	for _, save := range effects.Saves {
		d.save(save)
	}
	for _, override := range effects.Overrides {
		c := d.Claims.Named(override.Claim)
		c.Tell(effect.ProtectionOverride, c.RemovalReason(), "stopping pods whatever protects them: %s", override.Why)
	}
	for _, delay := range effects.Delays {
		d.Claims.Named(delay.Claim).Tell(effect.DisruptionBlocked, delay.Blockers[0].Reason, "the drain waits: %s", disrupt.Describe(delay.Blockers))
	}
	for _, abandon := range effects.Abandons {
		d.Removals.Abandon(abandon.Move, abandon.Pause, abandon.Why)
	}
	for _, reopen := range effects.Reopens {
		d.Removals.Reopen(d.Claims.Named(reopen.Claim), reopen.Pause, reopen.Why)
	}
	if len(effects.Checks) > 0 {
		d.check(effects.Checks)
	}
	for _, visit := range effects.Visits {
		d.visit(visit)
	}
	if effects.Survey != nil {
		d.survey(effects.Survey)
	}
}

func (d *Drainer) save(save disrupt.Save) {
	c := d.Claims.Named(save.Claim)
	c.Status.Removal = &save.Removal
	c.Status.Returned = cmp.Or(save.Returned, c.Status.Returned)
	c.Touch()
	if save.Removal.Phase == v1alpha1.Done {
		d.Removals.Terminate(c, c.RemovalReason())
	}
}
