package verify

import "github.com/neap/neap/internal/model"

// rations counts a plan's evictions to save money, and those of drains under way, against the ration of each workload.
type rations struct {
	*endState
	*report
	replicas *replicas
	// pods counts evictions by workload. It is nil until the first charge.
	pods map[string]int
}

// count books the pods of a node, and returns those that draw on a ration.
func (r *rations) count(node *model.Node, reason model.Reason) []*model.Pod {
	pool := r.pools[node.Pool]
	if pool == nil || pool.Disruption.Ration == nil {
		return nil
	}
	if reason != model.DaemonWithoutRoom && (pool.Fixed || !reason.SavesMoney() || node.State == model.Unready) {
		return nil
	}
	var drawing []*model.Pod
	for _, pod := range node.Pods {
		if r.needsHome(pod) && pod.Shape.Owner != "" {
			r.pods[pod.Shape.Workload()]++
			drawing = append(drawing, pod)
		}
	}
	return drawing
}

func (r *rations) charge(rm removal) {
	if r.pods == nil {
		r.pods = map[string]int{}
		for _, node := range r.s.Nodes {
			if r.underWay(node) {
				r.count(node, node.Going)
			}
		}
	}
	spending := &r.s.History.Spending
	for _, pod := range r.count(rm.node, rm.Reason) {
		workload := pod.Shape.Workload()
		spent, listed := spending.Workloads[model.IDOf(workload)]
		ration := rm.pool.Disruption.Ration.Of(r.replicas.of(pod), spent)
		unknown := !listed && spending.UnknownUntil.After(r.s.Now)
		if ration == 0 || !r.s.Destination && (unknown || spent.Evictions+r.pods[workload] > ration) {
			r.fail(Budget, blameRemoval(rm.Node), "removing %s takes %s past its ration of %d evictions", rm.Node, workload, ration)
		}
	}
}
