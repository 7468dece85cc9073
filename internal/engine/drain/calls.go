package drain

import (
	"context"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// check takes two calls: the closed nodes are read afresh, and the planner then judges them in a snapshot that is newer still.
func (d *Drainer) check(checks []*disrupt.Check) {
	d.Turn.Ask(effect.Request{Name: "cluster.ReadNode", Object: "cluster", Call: &readNodes{drainer: d, cluster: d.Cluster, checks: checks}})
}

type readNodes struct {
	drainer *Drainer
	cluster disrupt.Cluster
	checks  []*disrupt.Check
}

// Run leaves each failure in its check.
func (r *readNodes) Run(ctx context.Context) error {
	for _, check := range r.checks {
		check.Read(ctx, r.cluster)
	}
	return nil
}

func (r *readNodes) Finish(error) { r.drainer.read = r.checks }

// judge is called within a tick, so that its snapshot is of a view no older than the reads.
func (d *Drainer) judge() {
	if d.read == nil {
		return
	}
	s := d.Planner.ForDrains()
	s.History.Spending = d.Ledger.Rations.Spending(d.Turn.Now)
	d.Turn.Ask(effect.Request{Name: "plan.recheck", Object: "cluster", Call: &judgeMoves{drainer: d, snapshot: s, checks: d.read}})
	d.read = nil
}

type judgeMoves struct {
	drainer  *Drainer
	snapshot *model.Snapshot
	checks   []*disrupt.Check
}

func (j *judgeMoves) Run(context.Context) (err error) {
	defer contain.Recover(&err)
	disrupt.Judge(j.snapshot, j.checks)
	return nil
}

func (j *judgeMoves) Finish(err error) {
	for _, check := range j.checks {
		if check.Err != nil {
			j.drainer.Turn.Log.Warn("could not check a closed node", "move", check.Move, "error", check.Err)
		}
		if check.Fault != nil {
			j.drainer.Planner.Rejected("plan.recheck", check.Fault)
		}
	}
	j.drainer.Moves.Checked(j.checks, err)
}

func (d *Drainer) survey(survey *disrupt.Survey) {
	call := &chooseWave{drainer: d, cluster: d.Cluster, snapshot: d.Planner.ForDrains(), survey: survey}
	d.Turn.Ask(effect.Request{Name: "plan.wave", Object: "cluster", Call: call})
}

type chooseWave struct {
	drainer  *Drainer
	cluster  disrupt.Cluster
	snapshot *model.Snapshot
	survey   *disrupt.Survey
}

func (w *chooseWave) Run(ctx context.Context) (err error) {
	defer contain.Recover(&err)
	w.survey.Run(ctx, w.cluster, w.snapshot)
	return nil
}

func (w *chooseWave) Finish(err error) {
	d := w.drainer
	survey := w.survey
	newShortfalls := d.Moves.Surveyed(survey, err, d.Turn.Now)
	if err != nil {
		return
	}
	for _, fault := range survey.Faults {
		d.Planner.Rejected("plan.wave", fault)
	}
	newCharges := d.chargeRations(w.snapshot, survey.Granted)
	if newShortfalls || newCharges {
		d.wave = d.Ledger.Change()
	}
	for pod, node := range survey.Steering.Homes {
		if c := d.Fleet.ClaimNamed(node); c != nil {
			d.Demand.SetDestination(pod, c)
		}
	}
	if len(survey.Steering.Pods) > 0 {
		d.Steering.Begin(survey.Steering)
	} else if len(survey.Granted) > 0 {
		// The marks of earlier waves would herd these pods onto the latest target.
		d.Steering.LiftMarks()
	}
}

func (d *Drainer) visit(visit *disrupt.Visit) {
	c := d.Claims.Named(visit.Claim)
	call := &visitNode{drainer: d, claim: c, cluster: d.Cluster, visit: visit, node: c.Node.Name, move: c.Status.Removal.Move, reason: c.RemovalReason()}
	d.Turn.Ask(effect.Request{Name: "cluster.Drain", Object: c.Object(), Gate: &c.Gate, Fenced: true, Call: call})
}

type visitNode struct {
	drainer *Drainer
	claim   *store.Claim
	cluster disrupt.Cluster
	visit   *disrupt.Visit
	// These are as they were when the visit began. The claim may have moved on by its end.
	node, move string
	reason     model.Reason
}

func (v *visitNode) Run(ctx context.Context) error {
	return effect.Ignore(v.visit.Run(ctx, v.cluster), adapter.ErrGone)
}

func (v *visitNode) Finish(error) {
	d := v.drainer
	d.Moves.Visited(v.visit, d.Turn.Now)
	// A drain that is forced at its deadline evicts with no survey, so nothing has charged its pods.
	var uncharged []disrupt.Granted
	for _, pod := range v.visit.Evicted {
		// Daemons are not moved, only stopped in good order.
		if pod.Shape.Daemon {
			continue
		}
		d.Turn.Record(effect.Event{
			Kind: effect.Evicted, Object: "pod/" + pod.Name, UID: pod.UID, Pool: v.claim.Spec.Pool, Reason: v.reason,
			Workload: pod.Subject(), Message: "evicted from node " + v.node,
		})
		d.Savings.Evicted(v.move, pod.Shape.Workload())
		if v.reason.Optional() && !d.charged[eviction{move: v.move, pod: pod.UID}] {
			uncharged = append(uncharged, disrupt.Granted{Claim: v.visit.Claim, Pod: pod})
		}
	}
	if len(uncharged) == 0 {
		return
	}
	newCharges := d.chargeRations(d.Planner.Snapshot(), uncharged)
	if newCharges {
		d.Ledger.Change()
	}
}
