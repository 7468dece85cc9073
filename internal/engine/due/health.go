package due

import (
	"fmt"
	"iter"
	"time"

	"k8s.io/utils/ptr"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/model"
)

// repairShare is how much of a pool may be unhealthy and still be repaired. Beyond it the fault is
// more likely the cluster's than the machines', and new ones would have it too.
var repairShare = model.Share{Value: 20, Percent: true}

// health is how the fleet stands to the provider's repair policies at one moment.
type health struct {
	now      time.Time
	policies []cloud.RepairPolicy
	// nodes counts, by pool, those that have joined, and sick those of them to which a policy applies.
	nodes, sick map[string]int
}

func (f *Finder) takeHealth() health {
	h := health{now: f.Turn.Now, nodes: map[string]int{}, sick: map[string]int{}}
	if repairer, able := f.Cloud.(cloud.Repairer); able {
		h.policies = repairer.RepairPolicies()
	}
	for _, m := range f.Fleet.Members() {
		n := f.Fleet.ShowMember(m)
		if n.Pool == "" || n.State == model.Upcoming || !repairs(f.Inventory.Pool(n.Pool)) {
			continue
		}
		h.nodes[n.Pool]++
		// A node that is shutting down for another reason looks sick, and says nothing of its pool.
		if h.isSick(n) && (n.State != model.Leaving || n.Going == model.Unhealthy) {
			h.sick[n.Pool]++
		}
	}
	return h
}

// repairs reports whether a pool, which may be nil, leaves repair on.
func repairs(p *inventory.Pool) bool { return p == nil || ptr.Deref(p.Spec.Disruption.Repair, true) }

// symptoms yields each condition of the node to which a policy applies, with how long that tolerates it.
func (h health) symptoms(n *model.Node) iter.Seq2[model.Condition, time.Duration] {
	return func(yield func(model.Condition, time.Duration) bool) {
		for _, policy := range h.policies {
			for _, condition := range n.Conditions {
				applies := condition.Type == string(policy.Condition) && condition.Status == string(policy.Status)
				if applies && !yield(condition, policy.Toleration) {
					return
				}
			}
		}
	}
}

func (h health) isSick(n *model.Node) bool {
	for range h.symptoms(n) {
		return true
	}
	return false
}

// beyondToleration names a condition that has outlasted its toleration, or returns "".
func (h health) beyondToleration(n *model.Node) string {
	for condition, toleration := range h.symptoms(n) {
		if !condition.Since.IsZero() && h.now.Sub(condition.Since) >= toleration {
			return fmt.Sprintf("%s has been %s for over %s", condition.Type, condition.Status, toleration)
		}
	}
	return ""
}

func (h health) repairable(pool string) bool { return h.sick[pool] <= repairShare.Of(h.nodes[pool]) }

func (h health) halts(pool string) []model.Halt {
	if h.repairable(pool) {
		return nil
	}
	return []model.Halt{{Pool: pool, For: model.Unhealthy, Cause: model.Blocker{
		Reason: model.ClusterUnhealthy, Object: "nodepool/" + pool,
		Detail: fmt.Sprintf("has %d of its %d nodes unhealthy, too many to be repaired", h.sick[pool], h.nodes[pool]),
	}}}
}
