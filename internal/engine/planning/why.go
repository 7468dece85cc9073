package planning

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
)

// Present is how things stood at the latest tick, which may be well after the latest plan.
type Present struct {
	model.Cluster
	Pools  map[string]v1alpha1.NodePoolStatus
	Groups []*model.Group
	// Waits has, by node, what each drain waits for.
	Waits map[string][]model.Blocker
}

// Why explains a pool, a group, or whatever model.Cluster.Resolve can find. The latest plan has the reasons, and the present has the last word.
func (p *Planner) Why(subject string, now Present) (model.Explanation, error) {
	scanned := p.scanned.Load()
	if scanned == nil {
		return model.Explanation{}, errors.New("no plan has been made yet")
	}
	if e, found := now.explainSupply(subject); found {
		return e, nil
	}
	latest := p.latest.Load()
	resolved, err := now.Resolve(subject)
	if err != nil {
		// A pod that has only just ended is still worth an answer.
		resolved, err = latest.Snapshot.Resolve(subject)
	}
	if err != nil {
		return model.Explanation{}, err
	}
	if name, isNode := strings.CutPrefix(resolved, "node/"); isNode {
		return whyNode(scanned, name, now)
	}
	pod := strings.TrimPrefix(resolved, "pod/")
	// What becomes of a daemon's pod is decided by scans alone.
	if scanned.Snapshot.AwaitsItsNode(pod) && latest.Snapshot.AwaitsItsNode(pod) {
		latest = scanned
	}
	e, err := latest.WhyPod(pod)
	if errors.Is(err, plan.ErrUnknown) {
		return now.explainNewPod(pod), nil
	}
	return e, err
}

func whyNode(scanned *Decision, name string, now Present) (model.Explanation, error) {
	node := now.Node(name)
	if node == nil {
		return model.Explanation{}, fmt.Errorf("node %s: %w", name, plan.ErrUnknown)
	}
	e := model.Explanation{Subject: "node/" + name, Blockers: []model.Blocker{}, HourlyCost: node.Price, Estimated: node.Unpriced}
	then := scanned.Snapshot.Node(name)
	switch {
	case node.State == model.Closing || node.State == model.Leaving:
		e.Reason = model.CurrentlyBeingDeleted
		e.Summary = "It is on its way out."
		if node.Going != "" {
			e.Summary = fmt.Sprintf("It is on its way out already (%s).", node.Going)
		}
		e.Blockers = append(e.Blockers, now.Waits[name]...)
	case then != nil && then.State == node.State:
		return scanned.WhyNode(name)
	case node.State == model.Upcoming:
		e.Reason = model.NotReadyYet
		e.Summary = "It is on its way, and is still starting."
	case node.Pool == "":
		e.Reason = model.NotAutoscaled
		e.Summary = "It stays, because it belongs to no pool."
	case node.State == model.Unready:
		e.Reason = model.NotUnreadyLongEnough
		e.Summary = "It has only just stopped being ready. The next scan will weigh it."
	default:
		e.Reason = model.NotUnneededLongEnough
		e.Summary = "It has only just opened to work. The next scan will weigh it."
	}
	return e, nil
}

func (now Present) explainNewPod(name string) model.Explanation {
	e := model.Explanation{
		Subject: "pod/" + name, Blockers: []model.Blocker{},
		Reason: model.ScaleUpDelayed, Summary: "It has arrived since the latest plan. The next will provide for it.",
	}
	for _, node := range now.Nodes {
		if slices.ContainsFunc(node.Pods, func(pod *model.Pod) bool { return pod.Name == name }) {
			e.Reason = model.Running
			e.Node = node.Name
			e.Summary = "It runs on node " + node.Name + "."
		}
	}
	return e
}

// explainSupply answers for "nodepool/NAME" and "group/NAME", and for the bare name of a pool that no node shares.
func (now Present) explainSupply(subject string) (model.Explanation, bool) {
	e := model.Explanation{Blockers: []model.Blocker{}}
	var owns func(*model.Node) bool
	var detail string
	pool := strings.TrimPrefix(subject, "nodepool/")
	status, isPool := now.Pools[pool]
	i := slices.IndexFunc(now.Groups, func(g *model.Group) bool { return "group/"+g.Name == subject })
	switch {
	case isPool && now.Node(subject) == nil:
		e.Subject = "nodepool/" + pool
		owns = func(n *model.Node) bool { return n.Pool == pool }
		for _, c := range status.Conditions {
			if c.Status == metav1.ConditionFalse {
				e.Reason = cmp.Or(e.Reason, model.Reason(c.Reason))
				e.Blockers = append(e.Blockers, model.Blocker{Reason: model.Reason(c.Reason), Object: e.Subject, Detail: c.Type + " is false: " + c.Message})
			}
		}
		if len(e.Blockers) == 0 {
			detail = ", and can grow and shrink"
		}
	case i >= 0:
		g := now.Groups[i]
		e.Subject = subject
		owns = func(n *model.Node) bool { return n.Group == g.Name }
		detail = fmt.Sprintf(" for pool %s, and may have from %d to %d", g.Pool, g.Min, g.Max)
	default:
		return e, false
	}
	nodes := 0
	for _, node := range now.Nodes {
		if owns(node) {
			nodes++
			e.HourlyCost += node.Price
			e.Estimated = e.Estimated || node.Unpriced
		}
	}
	e.Summary = "It has " + model.Counted(nodes, "node") + detail + "."
	return e, true
}
