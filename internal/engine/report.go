package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
)

// reports are what the engine says of its pools.
type reports struct {
	pools map[string]*poolReport
	// The rest was worked out at this time, and is shared between Statuses.
	at       time.Time
	cause    reportCause
	statuses map[string]v1alpha1.NodePoolStatus
	groups   []*model.Group
	avoided  []model.Key
	savings  map[string]savings.Account
	// revision is the fleet's, as of the latest Status.
	revision uint64
}

// reportCause is what makes the reports worth working out again early.
type reportCause struct {
	fleet uint64
	plan  *model.Plan
	stale string
}

type poolReport struct {
	gate
	uid  string
	sent v1alpha1.NodePoolStatus
}

// Status returns the state after the latest tick, or nil before the first.
func (e *Engine) Status() *Status { return e.status.Load() }

// Snapshot returns the input of the latest plan that weighed removals, or nil before the first.
func (e *Engine) Snapshot() *model.Snapshot {
	if d := e.scanned.Load(); d != nil {
		return d.snapshot
	}
	return nil
}

// Why explains "node/NAME", or work as model.Cluster.PodFor names it, as of the latest plan.
func (e *Engine) Why(subject string) (model.Explanation, error) {
	kind, name, _ := strings.Cut(subject, "/")
	d := e.scanned.Load()
	switch latest := e.lastPlan.Load(); {
	case d == nil:
		return model.Explanation{}, errors.New("no plan has been made yet")
	case kind == "node":
		explanation, err := plan.WhyNode(d.snapshot, d.plan, name)
		if status := e.Status(); status != nil && len(status.Waits[name]) > 0 {
			explanation.Blockers = status.Waits[name]
		}
		return explanation, err
	default:
		pod, err := latest.snapshot.PodFor(subject)
		if err != nil {
			return model.Explanation{}, err
		}
		return plan.WhyPod(latest.snapshot, latest.plan, pod)
	}
}

func (e *Engine) publish() {
	s := &Status{At: e.now, DryRun: e.opts.DryRun}
	defer e.status.Store(s)
	if err := cmp.Or(e.ledger.err, e.distrust()); err != nil {
		s.Stale = err.Error()
	}
	if e.fleet.byName == nil {
		s.Stale = cmp.Or(s.Stale, "still reading the cluster and the cloud")
		return
	}
	r := &e.reports
	s.Waits = e.moves.Waits()
	s.LowerBound = e.bound.hourly
	s.Nodes = e.nodes()
	s.Pending = e.fleet.view.Pending
	s.Unschedulable = e.demand.unschedulable
	if last := e.Status(); last != nil && last.Claims != nil && r.revision == e.fleet.revision {
		s.Claims = last.Claims
		s.HourlyCost = last.HourlyCost
	} else {
		s.Claims, s.HourlyCost, r.revision = e.countClaims(), hourlyCost(s.Nodes), e.fleet.revision
	}
	if d := e.scanned.Load(); d != nil {
		s.Plan = d.plan
	}
	cause := reportCause{e.fleet.revision, s.Plan, s.Stale}
	if e.past(r.at, e.timers.Refresh) || cause != r.cause && e.past(r.at, min(e.timers.Poll, e.timers.Scan)*e.bulk()) {
		r.at = e.now
		r.cause = cause
		e.reportPools(s.Plan)
		r.savings = e.savings.Accounts()
	}
	s.Pools = r.statuses
	s.Groups = r.groups
	s.Avoided = r.avoided
	s.Savings = r.savings
}

func (e *Engine) countClaims() map[v1alpha1.Phase]int {
	counts := map[v1alpha1.Phase]int{v1alpha1.Ready: len(e.claims.all) - len(e.claims.awake)}
	for _, c := range e.claims.awake {
		if !c.dropped {
			counts[c.Status.Phase]++
		}
	}
	return counts
}

func hourlyCost(nodes []*model.Node) (cost float64) {
	for _, n := range nodes {
		if !n.Unpriced {
			cost += n.Price
		}
	}
	return cost
}

func (e *Engine) reportPools(latest *model.Plan) {
	r := &e.reports
	supply := e.inventory.market.Supply(e.now)
	r.groups = slices.DeleteFunc(slices.Clone(supply.Groups), func(g *model.Group) bool { return g.State == model.GroupTheoretical })
	r.avoided = slices.DeleteFunc(slices.Collect(maps.Keys(e.backoffs.offerings)), func(key model.Key) bool {
		return e.backoffs.offerings.active(key, e.now) == nil
	})
	slices.SortFunc(r.avoided, func(a, b model.Key) int { return cmp.Compare(offeringObject(a), offeringObject(b)) })

	byPool := map[string][]*model.Node{}
	for _, n := range e.nodes() {
		byPool[n.Pool] = append(byPool[n.Pool], n)
	}
	before := r.statuses
	r.statuses = map[string]v1alpha1.NodePoolStatus{}
	for _, terms := range supply.Pools {
		p := e.inventory.pools[terms.Name]
		nodes := byPool[terms.Name]
		if p == nil || p.retired() && len(nodes) == 0 {
			continue
		}
		total := model.Resources{}
		for _, n := range nodes {
			total.Add(n.Allocatable, 1)
		}
		maps.DeleteFunc(total, func(_ model.Resource, amount int64) bool { return amount == 0 || amount >= model.Unlimited })
		status := v1alpha1.NodePoolStatus{
			Nodes: int32(len(nodes)), HourlyCost: strconv.FormatFloat(hourlyCost(nodes), 'f', 3, 64), Resources: market.ResourceList(total),
			Conditions: slices.Clone(p.Status.Conditions),
		}
		if old, ok := before[p.Name]; ok {
			status.Conditions = slices.Clone(old.Conditions)
		}
		problem := e.problem(p)
		e.setCondition(p, &status, v1alpha1.PoolReady, "Ready", problem)
		e.setCondition(p, &status, v1alpha1.PoolCanGrow, "Open", cmp.Or(problem, atLimit(terms, nodes, total), e.allAvoided(p, supply)))
		e.setCondition(p, &status, v1alpha1.PoolCanShrink, "Open", e.cannotShrink(terms, nodes, latest))
		r.statuses[p.Name] = status
		e.sendReport(p, status)
	}
}

// setCondition makes a condition true, for the reason given, unless there is a cause.
func (e *Engine) setCondition(p *pool, status *v1alpha1.NodePoolStatus, kind, reason string, cause *model.Blocker) {
	condition := metav1.Condition{
		Type: kind, Status: metav1.ConditionTrue, Reason: reason,
		ObservedGeneration: p.Generation, LastTransitionTime: metav1.NewTime(e.now.Truncate(time.Second)),
	}
	if cause != nil {
		condition.Message = fmt.Sprintf("%.2000s", disrupt.Describe([]model.Blocker{*cause}))
		condition.Reason = string(cause.Reason)
		condition.Status = metav1.ConditionFalse
	}
	if old := meta.FindStatusCondition(status.Conditions, kind); old == nil && cause != nil || old != nil && old.Reason != condition.Reason {
		e.log.Info("a pool's condition has changed", "pool", p.Name, "condition", kind, "status", condition.Status, "reason", condition.Reason, "detail", condition.Message)
	}
	meta.SetStatusCondition(&status.Conditions, condition)
}

func (e *Engine) problem(p *pool) *model.Blocker {
	c := e.inventory.catalogs[p.Name]
	switch err := e.inventory.market.Problem(p.Name); {
	case p.objection != nil:
		return p.objection
	case c != nil && c.err != nil:
		return &model.Blocker{Reason: model.OfferingUnavailable, Detail: "its catalog cannot be read: " + c.err.Error()}
	case err != nil:
		return &model.Blocker{Reason: model.NoOfferingFits, Detail: err.Error()}
	}
	return nil
}

func atLimit(p *model.Pool, nodes []*model.Node, total model.Resources) *model.Blocker {
	reached := func(format string, args ...any) *model.Blocker {
		return &model.Blocker{Reason: model.LimitReached, Detail: fmt.Sprintf(format, args...)}
	}
	switch limits := p.Limits; {
	case p.Fixed && len(nodes) >= p.MinNodes:
		return reached("it has its fixed size of %s", model.Counted(p.MinNodes, "node"))
	case limits.Nodes != nil && len(nodes) >= *limits.Nodes:
		return reached("it has its limit of %s", model.Counted(*limits.Nodes, "node"))
	case limits.HourlyCost != nil && hourlyCost(nodes) >= *limits.HourlyCost:
		return reached("it costs its limit of %g an hour", *limits.HourlyCost)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Limits.Resources)) {
		if limit := p.Limits.Resources[name]; total[name] >= limit && (limit > 0 || name == model.CPU || name == model.Memory) {
			return reached("it has its limit of %s", name.Format(limit))
		}
	}
	return nil
}

func (e *Engine) allAvoided(p *pool, supply model.Supply) (cause *model.Blocker) {
	for _, o := range supply.Offerings {
		if o.Pool != p.Name {
			continue
		}
		cause = cmp.Or(e.objection(o), o.Avoid)
		if cause == nil {
			return nil
		}
	}
	return cause
}

func (e *Engine) cannotShrink(p *model.Pool, nodes []*model.Node, latest *model.Plan) *model.Blocker {
	if p.Disruption.Paused || e.opts.Settings.Paused {
		return &model.Blocker{Reason: model.Paused, Detail: "removals are paused"}
	}
	if err := e.distrust(); err != nil {
		return &model.Blocker{Reason: model.StateUnknown, Detail: err.Error()}
	}
	for _, halt := range e.scan.halts {
		if halt.Pool == p.Name {
			return &halt.Cause
		}
	}
	if latest == nil {
		return nil
	}
	for _, keep := range latest.Keep {
		if keep.Reason != model.ClusterUnhealthy && keep.Reason != model.BudgetExhausted {
			continue
		}
		if _, in := slices.BinarySearchFunc(nodes, keep.Node, func(n *model.Node, name string) int { return cmp.Compare(n.Name, name) }); in {
			return &model.Blocker{Reason: keep.Reason, Detail: disrupt.Describe(keep.Blockers)}
		}
	}
	return nil
}

func sameStatus(a, b v1alpha1.NodePoolStatus) bool {
	return a.Nodes == b.Nodes && a.HourlyCost == b.HourlyCost && slices.Equal(a.Conditions, b.Conditions) &&
		maps.EqualFunc(a.Resources, b.Resources, resource.Quantity.Equal)
}

func (e *Engine) sendReport(p *pool, status v1alpha1.NodePoolStatus) {
	cluster, able := e.opts.Cluster.(adapter.Publisher)
	if !able || e.opts.DryRun || p.retired() {
		return
	}
	r := e.reports.pools[p.Name]
	if r == nil || r.uid != string(p.UID) {
		r = &poolReport{uid: string(p.UID)}
		e.reports.pools[p.Name] = r
	}
	if !r.open(e.now) || sameStatus(r.sent, status) {
		return
	}
	sent := *status.DeepCopy()
	e.do(&r.gate, "cluster.Report", "nodepool/"+p.Name, func(ctx context.Context) error {
		return unless(cluster.Report(ctx, p.Name, sent), ErrGone)
	}, func(err error) {
		if err == nil {
			r.sent = status
		}
	})
}
