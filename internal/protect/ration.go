package protect

import (
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// Draws is what the drain of one node takes from the ration of each workload.
type Draws []draw

type draw struct {
	workload model.WorkloadID
	name     string
	pods     int
	// ration is the workload's for a day, and spent what history has used of it.
	ration int
	spent  model.Spent
	// lone says that the workload has one replica, and is down while that moves.
	lone bool
}

// Rationed reports whether a removal is one that draws on rations. The lowering of a pool's fixed size
// is an order, and the pods of an unready node are down already.
func Rationed(node *model.Node, pool *model.Pool, reason model.Reason) bool {
	return reason.SavesMoney() && !pool.Fixed && node.State != model.Unready || reason == model.DaemonWithoutRoom
}

// Draws works out what the removal of a node would take from rations.
func (g *Guard) Draws(node *model.Node, pool *model.Pool, reason model.Reason) Draws {
	ration := pool.Disruption.Ration
	if ration == nil || !Rationed(node, pool, reason) {
		return nil
	}
	var all Draws
	for _, pod := range node.Pods {
		if !g.snap.NeedsHome(pod) {
			continue
		}
		name := pod.Subject()
		i := slices.IndexFunc(all, func(d draw) bool { return d.name == name })
		if i < 0 {
			i = len(all)
			id := model.IDOf(name)
			spent := g.snap.History.Spending.Workloads[id]
			replicas := 1
			if pod.Shape.Owner != "" {
				replicas = g.replicasOf(pod).Live
			}
			all = append(all, draw{workload: id, name: name, ration: ration.Of(replicas, spent), spent: spent, lone: replicas < 2})
		}
		all[i].pods++
	}
	return all
}

// Strain is the share of their rations that the workloads of a node's pods have spent, on average.
func (all Draws) Strain() float64 {
	return all.mean(func(d draw) float64 { return float64(d.spent.Evictions) / float64(max(d.ration, 1)) })
}

// Lone is the share of a node's pods that are the only replica of their workload.
func (all Draws) Lone() float64 {
	return all.mean(func(d draw) float64 {
		if d.lone {
			return 1
		}
		return 0
	})
}

func (all Draws) mean(of func(draw) float64) float64 {
	var sum, pods float64
	for _, d := range all {
		sum += float64(d.pods) * of(d)
		pods += float64(d.pods)
	}
	return sum / max(pods, 1)
}

// Rations counts what drains under way, and the moves chosen so far, take from rations.
type Rations struct {
	snap    *model.Snapshot
	planned map[model.WorkloadID]int
}

// NewRations starts with what the snapshot's history has spent.
func NewRations(s *model.Snapshot) *Rations {
	return &Rations{snap: s, planned: map[model.WorkloadID]int{}}
}

// Spend books a drain (1), or takes it back (-1).
func (r *Rations) Spend(draws Draws, sign int) {
	for _, d := range draws {
		r.planned[d.workload] += sign * d.pods
	}
}

// Bears reports whether every ration has enough left for a drain.
func (r *Rations) Bears(draws Draws) bool { return !slices.ContainsFunc(draws, r.overdraws) }

func (r *Rations) overdraws(d draw) bool {
	// A destination has all the days that it needs.
	if r.snap.Destination {
		return d.ration == 0
	}
	return r.unknown(d) || r.used(d)+d.pods > d.ration
}

func (r *Rations) unknown(d draw) bool {
	spending := &r.snap.History.Spending
	_, listed := spending.Workloads[d.workload]
	return !listed && spending.UnknownUntil.After(r.snap.Now)
}

func (r *Rations) used(d draw) int { return d.spent.Evictions + r.planned[d.workload] }

// Overdrawn lists the rations that have too little left for a drain, and says when the last of them has something back, if that is known.
func (r *Rations) Overdrawn(draws Draws) (all []model.Blocker, until time.Time) {
	spending := &r.snap.History.Spending
	for _, d := range draws {
		if !r.overdraws(d) {
			continue
		}
		b := model.Blocker{
			Reason: model.RationSpent, Object: d.name, Remedy: "wait, or raise disruption.evictionsPerDay",
			Detail: fmt.Sprintf("%s, and has %s on this node", r.describe(d), model.Counted(d.pods, "pod")),
		}
		renews := d.spent.Renews
		switch {
		case d.ration == 0:
			b.Remedy = "raise disruption.evictionsPerDay"
		case r.unknown(d):
			b.Detail = "may have used its ration of evictions under an earlier leader, whose ledger had no room to say"
			b.Remedy = "wait"
			renews = spending.UnknownUntil
		}
		all = append(all, b)
		if renews.After(until) {
			until = renews
		}
	}
	return all, until
}

func (r *Rations) describe(d draw) string {
	if d.ration == 0 {
		return "may not be evicted to save money"
	}
	return fmt.Sprintf("has used %d of the %s a day that may save money", r.used(d), model.Counted(d.ration, "eviction"))
}

// Ration says in a sentence how much of its ration a running pod's workload has used, or returns "" if it has none.
func (g *Guard) Ration(pod *model.Pod, pool *model.Pool) string {
	draws := g.Draws(&model.Node{Pods: []*model.Pod{pod}}, pool, model.Underutilized)
	if len(draws) == 0 {
		return ""
	}
	return "Its workload " + NewRations(g.snap).describe(draws[0]) + "."
}
