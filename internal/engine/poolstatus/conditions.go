package poolstatus

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// conditions carries on from those of the latest report, or else from the stored ones, so that times of transition last.
func (r *Reporter) conditions(p pool, offerings []*model.Offering, scanned *model.Plan) []metav1.Condition {
	conditions := slices.Clone(p.Status.Conditions)
	if last, ok := r.latest.Pools[p.Name]; ok {
		conditions = slices.Clone(last.Conditions)
	}
	problem := r.problem(p)
	r.set(&conditions, p, v1alpha1.PoolReady, "Ready", problem)
	r.set(&conditions, p, v1alpha1.PoolCanGrow, "Open", cmp.Or(problem, p.atLimit(), r.allAvoided(p, offerings)))
	r.set(&conditions, p, v1alpha1.PoolCanShrink, "Open", r.cannotShrink(p, scanned))
	return conditions
}

// set makes a condition true, for the reason given, unless there is a cause.
func (r *Reporter) set(conditions *[]metav1.Condition, p pool, kind, reason string, cause *model.Blocker) {
	condition := metav1.Condition{
		Type: kind, Status: metav1.ConditionTrue, Reason: reason,
		ObservedGeneration: p.Generation, LastTransitionTime: metav1.NewTime(r.Turn.Now.Truncate(time.Second)),
	}
	if cause != nil {
		condition.Status = metav1.ConditionFalse
		condition.Reason = string(cause.Reason)
		condition.Message = fmt.Sprintf("%.2000s", disrupt.Describe([]model.Blocker{*cause}))
	}
	if old := meta.FindStatusCondition(*conditions, kind); old == nil && cause != nil || old != nil && old.Reason != condition.Reason {
		r.Turn.Log.Info("a pool's condition has changed", "pool", p.Name, "condition", kind, "status", condition.Status, "reason", condition.Reason, "detail", condition.Message)
	}
	meta.SetStatusCondition(conditions, condition)
}

func (r *Reporter) problem(p pool) *model.Blocker {
	catalog := r.Inventory.Catalog(p.Name)
	switch err := r.Inventory.Market().Problem(p.Name); {
	case p.Objection != nil:
		return p.Objection
	case catalog != nil && catalog.Err != nil:
		return &model.Blocker{Reason: model.OfferingUnavailable, Detail: "its catalog cannot be read: " + catalog.Err.Error()}
	case err != nil:
		return &model.Blocker{Reason: model.NoOfferingFits, Detail: err.Error()}
	}
	return nil
}

func (p pool) atLimit() *model.Blocker {
	reached := func(format string, args ...any) *model.Blocker {
		return &model.Blocker{Reason: model.LimitReached, Detail: fmt.Sprintf(format, args...)}
	}
	limits := p.terms.Limits
	switch {
	case p.terms.Fixed && len(p.nodes) >= p.terms.MinNodes:
		return reached("it has its fixed size of %s", model.Counted(p.terms.MinNodes, "node"))
	case limits.Nodes != nil && len(p.nodes) >= *limits.Nodes:
		return reached("it has its limit of %s", model.Counted(*limits.Nodes, "node"))
	case limits.HourlyCost != nil && HourlyCost(p.nodes) >= *limits.HourlyCost:
		return reached("it costs its limit of %g an hour", *limits.HourlyCost)
	}
	for _, name := range slices.Sorted(maps.Keys(limits.Resources)) {
		if limit := limits.Resources[name]; p.total[name] >= limit && (limit > 0 || name == model.CPU || name == model.Memory) {
			return reached("it has its limit of %s", name.Format(limit))
		}
	}
	return nil
}

// allAvoided says why the pool's last offering is avoided if all are, and otherwise returns nil.
func (r *Reporter) allAvoided(p pool, offerings []*model.Offering) (cause *model.Blocker) {
	for _, o := range offerings {
		if o.Pool != p.Name {
			continue
		}
		cause = cmp.Or(r.Supply.Objection(o), o.Avoid)
		if cause == nil {
			return nil
		}
	}
	return cause
}

func (r *Reporter) cannotShrink(p pool, scanned *model.Plan) *model.Blocker {
	if p.terms.Disruption.Paused || r.Settings.Paused {
		return &model.Blocker{Reason: model.Paused, Detail: "removals are paused"}
	}
	if err := r.Fleet.Stale(); err != nil {
		return &model.Blocker{Reason: model.StateUnknown, Detail: err.Error()}
	}
	for _, halt := range r.Finder.Halts() {
		if halt.Pool == p.Name {
			return &halt.Cause
		}
	}
	if scanned == nil {
		return nil
	}
	for _, keep := range scanned.Keep {
		if keep.Reason != model.ClusterUnhealthy && keep.Reason != model.BudgetExhausted {
			continue
		}
		if _, own := slices.BinarySearchFunc(p.nodes, keep.Node, func(n *model.Node, name string) int { return cmp.Compare(n.Name, name) }); own {
			return &model.Blocker{Reason: keep.Reason, Detail: disrupt.Describe(keep.Blockers)}
		}
	}
	return nil
}
