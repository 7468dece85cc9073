package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// ErrUnknown says that a snapshot has no node or pod of the name that was asked about.
var ErrUnknown = errors.New("not found")

// WhyNode says why a node stays or goes. The plan must be the snapshot's; if it is one for growth
// alone, a full one is made.
func WhyNode(s *model.Snapshot, p *model.Plan, name string) (model.Explanation, error) {
	i := slices.IndexFunc(s.Nodes, func(n *model.Node) bool { return n.Name == name })
	if i < 0 {
		return model.Explanation{}, fmt.Errorf("node %s: %w", name, ErrUnknown)
	}
	node := s.Nodes[i]
	e := model.Explanation{Subject: "node/" + name, Blockers: []model.Blocker{}}
	if !node.Unpriced {
		e.HourlyCost = node.Price
	}
	if !explainNode(s, p, node, &e) {
		full := *s
		full.GrowOnly = false
		explainNode(s, Make(&full), node, &e)
	}
	return e, nil
}

func explainNode(s *model.Snapshot, p *model.Plan, node *model.Node, e *model.Explanation) bool {
	if i := slices.IndexFunc(p.Remove, func(r model.Removal) bool { return r.Node == node.Name }); i >= 0 {
		r := p.Remove[i]
		e.Reason, e.Summary, e.Blockers = r.Reason, removalSummary(p, r), append(e.Blockers, r.Overrides...)
		if r.Move == 0 {
			e.Reason = model.CurrentlyBeingDeleted
		}
		return true
	}
	i := slices.IndexFunc(p.Keep, func(k model.Keep) bool { return k.Node == node.Name })
	if i < 0 {
		return false
	}
	k := p.Keep[i]
	e.Reason = k.Reason
	e.NextCheck = k.NextCheck
	e.Blockers = append(e.Blockers, k.Blockers...)
	first := &e.Blockers[0]
	e.Summary = fmt.Sprintf("It stays, because %s %s.", first.Object, first.Detail)
	if node.Due != "" {
		e.Summary = fmt.Sprintf("It is %s, but stays, because %s %s.", node.Due, first.Object, first.Detail)
	}
	if slices.Contains(p.Close, node.Name) {
		e.Summary += " It takes no new work meanwhile."
	} else if slices.Contains(p.Discourage, node.Name) && s.SteersMoves {
		e.Summary += " It is not needed, and gets new work only if no other node has room."
	}
	if first.Reason == model.NoPlaceToMovePods {
		first.Detail += othersFor(s, node, strings.TrimPrefix(first.Object, "pod/"))
	}
	return true
}

func removalSummary(p *model.Plan, r model.Removal) string {
	if r.Move == 0 {
		return fmt.Sprintf("It is on its way out already (%s).", r.Reason)
	}
	summary := fmt.Sprintf("It is to be removed (%s)", r.Reason)
	others := -1
	for _, other := range p.Remove {
		if other.Move == r.Move {
			others++
		}
	}
	if others > 0 {
		summary += " with " + model.Counted(others, "other node")
	}
	machines := 0
	price := 0.0
	for _, l := range p.Launch {
		if l.Move == r.Move {
			machines = machines + 1
			price = price + l.Price
		}
	}
	if machines > 0 {
		summary += fmt.Sprintf(", in exchange for %s at %.4f an hour", model.Counted(machines, "new machine"), price)
	}
	if len(r.Overrides) > 0 {
		summary += ", despite " + model.Counted(len(r.Overrides), "protection")
	}
	return summary + "."
}

// othersFor says what the other nodes have against one pod of a node, commonest first.
func othersFor(s *model.Snapshot, node *model.Node, name string) string {
	i := slices.IndexFunc(node.Pods, func(pod *model.Pod) bool { return pod.Name == name })
	if i < 0 || len(s.Nodes) == 1 {
		return ""
	}
	state := fit.New(s)
	state.Heed()
	own := state.Node(node.Name)
	state.Uproot(slices.Clone(own.Residents), func(*fit.Node) fit.Latitude { return fit.Strict })
	state.RemoveNode(own)
	class := state.ClassOf(node.Pods[i])
	verdicts := map[string]int{}
	for _, n := range state.Nodes() {
		if n.Removed {
			continue
		}
		if refusal := state.Check(class, n); !refusal.OK() {
			verdicts[refusal.String()]++
		} else if runsOnlyJobs(s, n.Source) {
			verdicts["runs only jobs, and is to empty as they end"]++
		} else {
			verdicts["has room that other work needs"]++
		}
	}
	parts := slices.SortedFunc(maps.Keys(verdicts), func(a, b string) int { return cmp.Or(verdicts[b]-verdicts[a], cmp.Compare(a, b)) })
	for i, verdict := range parts {
		parts[i] = fmt.Sprintf("%s: %s", verdict, model.Counted(verdicts[verdict], "node"))
	}
	return " (" + strings.Join(parts, "; ") + ")"
}

// WhyPod says what is coming for a pod, or what rules out each pool. The name is "namespace/name",
// and the plan must be the snapshot's.
func WhyPod(s *model.Snapshot, p *model.Plan, name string) (model.Explanation, error) {
	pod, node := findPod(s, name)
	if pod == nil {
		return model.Explanation{}, fmt.Errorf("pod %s: %w", name, ErrUnknown)
	}
	e := model.Explanation{Subject: "pod/" + name, Blockers: []model.Blocker{}}
	if !explainPlanned(s, p, name, &e) && !explainRefused(s, p, pod, &e) {
		explainUnplanned(s, pod, node, &e)
	} else if node != nil {
		e.Summary = fmt.Sprintf("Its node %s goes. %s", node.Name, e.Summary)
	}
	// A protected pod is not evicted at all.
	if node != nil && len(e.Blockers) == 0 {
		e.Summary = strings.TrimSpace(e.Summary + " " + rationOf(s, pod, node))
	}
	return e, nil
}

func rationOf(s *model.Snapshot, pod *model.Pod, node *model.Node) string {
	i := slices.IndexFunc(s.Pools, func(pool *model.Pool) bool { return pool.Name == node.Pool })
	if i < 0 {
		return ""
	}
	return protect.New(s).Ration(pod, s.Pools[i])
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
			e.Summary = fmt.Sprintf("A machine is to be bought for it: %s %s in %s, from pool %s.", l.CapacityType, l.InstanceType, cmp.Or(l.Zone, "any zone"), l.Pool)
			return true
		}
	}
	i := slices.IndexFunc(p.Place, func(place model.Placement) bool { return place.Pod == name })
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
	case u.Reason != model.NotModelled && u.Reason != model.Expendable:
		// Limits and stock are judged as the plan leaves them.
		planner := newPlanner(s)
		planner.grow()
		e.Blockers = append(e.Blockers, planner.ruleOut(pod)...)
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
	i := slices.IndexFunc(s.Pools, func(pool *model.Pool) bool { return pool.Name == node.Pool })
	if i >= 0 {
		guard := protect.New(s)
		rules := &s.Pools[i].Disruption
		alone := &model.Node{Pods: []*model.Pod{pod}}
		e.Blockers = slices.Concat(e.Blockers, guard.Pod(pod, rules), guard.Jobs(alone, rules, model.Underutilized))
		if len(e.Blockers) > 0 {
			e.Summary = "It runs on node " + node.Name + ", and keeps that node from being removed."
		}
	}
}
