package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/consolidate"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
	"github.com/neap/neap/internal/plan/grow"
	"github.com/neap/neap/internal/protect"
)

// WhyPod says what is coming for a pod, or what rules out each pool. The name is "namespace/name",
// and the plan must be the snapshot's.
func WhyPod(s *model.Snapshot, p *model.Plan, name string) (model.Explanation, error) {
	e := model.Explanation{Subject: "pod/" + name, Blockers: []model.Blocker{}}
	daemon := explainWaitingDaemon(s, p, name, &e)
	if daemon {
		return e, nil
	}
	pod, node := findPod(s, name)
	if pod == nil {
		return model.Explanation{}, fmt.Errorf("pod %s: %w", name, ErrUnknown)
	}
	listed := explainPlanned(s, p, name, &e) || explainRefused(s, p, pod, &e)
	if !listed {
		explainUnplanned(s, pod, node, &e)
	} else if node != nil {
		e.Summary = fmt.Sprintf("Its node %s goes. %s", node.Name, e.Summary)
	}
	if pod.Unschedulable != "" && (e.Reason == model.RoomExists || pod.Shape.NewNodesOnly && pod.Refused == nil) {
		e.Summary = strings.TrimSpace(e.Summary + " The scheduler says: " + pod.Unschedulable)
	}
	// A protected pod is not evicted at all.
	if node != nil && len(e.Blockers) == 0 {
		e.Summary = strings.TrimSpace(e.Summary + " " + rationOf(s, pod, node))
	}
	return e, nil
}

func rationOf(s *model.Snapshot, pod *model.Pod, node *model.Node) string {
	pool := poolOf(s, node)
	if pool == nil {
		return ""
	}
	return protect.New(s).Ration(pod, pool)
}

// poolOf returns the pool that owns a node, or nil.
func poolOf(s *model.Snapshot, node *model.Node) *model.Pool {
	if i := slices.IndexFunc(s.Pools, func(pool *model.Pool) bool { return pool.Name == node.Pool }); i >= 0 {
		return s.Pools[i]
	}
	return nil
}

func findPod(s *model.Snapshot, name string) (*model.Pod, *model.Node) {
	named := func(pod *model.Pod) bool { return pod.Name == name }
	if i := slices.IndexFunc(s.Pending, named); i >= 0 {
		return s.Pending[i], nil
	}
	for _, node := range s.Nodes {
		if i := slices.IndexFunc(node.Pods, named); i >= 0 {
			return node.Pods[i], node
		}
	}
	return nil, nil
}

func explainPlanned(s *model.Snapshot, p *model.Plan, name string, e *model.Explanation) bool {
	for _, l := range p.Launch {
		if slices.Contains(l.Pods, name) {
			e.Reason = model.NodeComing
			e.Node = l.Name
			e.HourlyCost = l.Price
			e.Estimated = slices.ContainsFunc(s.Offerings, func(o *model.Offering) bool { return o.Unpriced && o.Key() == l.Key })
			e.Summary = fmt.Sprintf("A machine is to be bought for it: %s %s in %s, from pool %s.", l.CapacityType, l.InstanceType, cmp.Or(l.Zone, "any zone"), l.Pool)
			return true
		}
	}
	i := slices.IndexFunc(p.Place, func(placed model.Placement) bool { return placed.Pod == name })
	if i < 0 {
		return false
	}
	e.Reason = model.RoomExists
	e.Node = p.Place[i].Node
	e.Summary = fmt.Sprintf("There is room for it on node %s, so nothing is bought.", e.Node)
	if slices.ContainsFunc(s.Nodes, func(n *model.Node) bool { return n.Name == e.Node && n.State == model.Upcoming }) {
		e.Reason = model.NodeComing
		e.Summary = fmt.Sprintf("Node %s is on its way, and has room for it.", e.Node)
	}
	return true
}

func explainRefused(s *model.Snapshot, p *model.Plan, pod *model.Pod, e *model.Explanation) bool {
	i := slices.IndexFunc(p.Unschedulable, func(u model.Unschedulable) bool { return u.Pod == pod.Name })
	if i < 0 {
		return false
	}
	u := p.Unschedulable[i]
	e.Reason = u.Reason
	e.Summary = "It cannot run: " + u.Detail + "."
	own := model.Blocker{Reason: u.Reason, Object: e.Subject, Detail: u.Detail, Remedy: u.Remedy}
	switch {
	case pod.Refused != nil:
		own = *pod.Refused
	case pod.Shape.Unmodelled == "" && u.Reason != model.Expendable:
		// Limits and stock are judged as the plan leaves them.
		d := draft.New(s)
		grow.New(d).Run()
		e.Blockers = append(e.Blockers, explain.New(d).Pools(pod)...)
	}
	if !slices.ContainsFunc(e.Blockers, func(b model.Blocker) bool { return b.Reason == u.Reason }) {
		e.Blockers = slices.Insert(e.Blockers, 0, own)
	}
	return true
}

func explainUnplanned(s *model.Snapshot, pod *model.Pod, node *model.Node, e *model.Explanation) {
	if node == nil {
		e.Reason = model.ScaleUpDelayed
		e.Summary = "It does not count as demand."
		if pod.NotBefore.After(s.Now) {
			e.NextCheck = pod.NotBefore
			e.Summary = "It counts as demand from " + pod.NotBefore.UTC().Format(time.RFC3339) + "."
		}
		return
	}
	e.Reason = model.Running
	e.Node = node.Name
	e.Summary = "It runs on node " + node.Name + "."
	if pool := poolOf(s, node); pool != nil {
		guard := protect.New(s)
		rules := &pool.Disruption
		alone := &model.Node{Pods: []*model.Pod{pod}}
		e.Blockers = slices.Concat(e.Blockers, guard.Pod(pod, rules), guard.Jobs(alone, rules, model.Underutilized))
		if len(e.Blockers) > 0 {
			e.Summary = "It runs on node " + node.Name + ", and keeps that node from being removed."
		}
	}
}

// explainWaitingDaemon says what becomes of a daemon's pod that waits for its node, and reports whether the name is that of one.
func explainWaitingDaemon(s *model.Snapshot, p *model.Plan, name string, e *model.Explanation) bool {
	for _, node := range s.Nodes {
		at := slices.IndexFunc(node.WaitingDaemons, func(pod *model.Pod) bool { return pod.Name == name })
		if at < 0 {
			continue
		}
		pod := node.WaitingDaemons[at]
		e.Node = node.Name
		if pod.Refused != nil {
			e.Reason = pod.Refused.Reason
			e.Summary = "It is a daemon's, and could not run on its node " + node.Name + " whatever room that had."
			e.Blockers = append(e.Blockers, *pod.Refused)
			return true
		}
		shortage := explain.Shortage(node, pod)
		if shortage == "" {
			e.Reason = model.RoomExists
			e.Summary = "It is a daemon's, and its node " + node.Name + " has the resources for it."
			return true
		}
		e.Reason = model.DaemonWithoutRoom
		e.Summary = "It is a daemon's, and " + shortage + "."
		removal := removalOf(p, node.Name)
		if removal != nil && removal.Reason == model.DaemonWithoutRoom {
			e.Summary += " That node goes, and new machines keep room for their daemons."
		} else if removal != nil {
			e.Summary += " That node goes as " + string(removal.Reason) + ", and the pod with it."
		} else if against := consolidate.AgainstMakingRoom(draft.New(s), node, pod); against != nil {
			e.Blockers = append(e.Blockers, *against)
		} else if keep := keepOf(p, node.Name); keep != nil {
			e.Summary += " That node is to be replaced, and cannot be yet."
			e.Blockers = append(e.Blockers, keep.Blockers...)
		}
		return true
	}
	return false
}
