package sim

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

var (
	errWatchBroken = errors.New("the watch on the orchestrator is broken")
	unreachable    = model.Taint{Key: "node.kubernetes.io/unreachable", Effect: model.NoSchedule}
)

// watch is the cluster as an informer has last seen it.
type watch struct {
	*env
	cluster *cluster
	view    adapter.View
	// of is the cluster's revision that view shows, and taken is when that was the present one.
	of    uint64
	taken time.Duration
	// shows is the moment whose state view has. Unlike taken, it holds while the view is stale.
	shows time.Duration
}

func (w *watch) current() adapter.View {
	var stale error
	if w.faults.find(scenario.StaleView) != nil || w.faults.find(scenario.OrchestratorDown) != nil {
		stale = errWatchBroken
	}
	if (stale == nil) != (w.view.Stale == nil) {
		w.view.Stale = stale
		w.view.Revision++
		w.taken = -scenario.MaxDuration
	}
	lag := w.faults.find(scenario.LaggingView)
	if stale != nil || lag != nil && w.elapsed < w.taken+time.Duration(lag.Delay) {
		return w.view
	}
	if w.of != w.cluster.revision || w.view.Revision == 0 {
		w.view = adapter.View{Cluster: w.cluster.show(), Revision: w.view.Revision + 1}
	}
	w.of = w.cluster.revision
	w.taken = w.elapsed
	w.shows = w.elapsed
	return w.view
}

func (c *cluster) show() model.Cluster {
	shown := model.Cluster{Nodes: make([]*model.Node, len(c.nodes)), Namespaces: c.scenario.Namespaces, Packs: c.nomad()}
	for i, n := range c.nodes {
		shown.Nodes[i] = n.show()
	}
	for _, p := range c.pending {
		shown.Pending = append(shown.Pending, p.show())
	}
	slices.SortFunc(shown.Pending, func(a, b *model.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, load := range c.daemons {
		shown.Daemons = append(shown.Daemons, load.Shape)
	}
	for _, b := range c.budgets {
		shown.Budgets = append(shown.Budgets, model.DisruptionBudget{Name: b.Name, Selector: b.Selector, Allowed: b.allowed(0), AllowsSurge: b.allowed(1) > 0})
	}
	return shown
}

func (n *node) show() *model.Node {
	if n.seen != nil {
		return n.seen
	}
	n.seen = &model.Node{
		Machine: model.Machine{Pool: n.labels[model.LabelPool], Labels: n.labels, Taints: n.ownTaints(), Allocatable: n.allocatable},
		Name:    n.name, UID: n.uid, ProviderID: n.machine.ID, State: model.Ready, Mark: n.mark,
		Since: n.since, Created: n.created, PodsChanged: n.podsChanged,
		Conditions: []model.Condition{{Type: "Ready", Status: "True", Since: n.since}},
		Pods:       make([]*model.Pod, len(n.pods)), WaitingDaemons: n.waiting,
	}
	if !n.ready {
		n.seen.State = model.Unready
		n.seen.Conditions[0].Status = "Unknown"
	}
	if !n.ready && !n.taintless {
		n.seen.Taints = append(slices.Clone(n.seen.Taints), unreachable)
	}
	for i, p := range n.pods {
		n.seen.Pods[i] = p.show()
	}
	return n.seen
}

func (p *pod) show() *model.Pod {
	if p.seen == nil {
		p.seen = &model.Pod{
			Name: p.name, UID: p.uid, Shape: p.workload.Shape, Created: p.created,
			Ready: p.ready, NotStarted: p.node != nil && !p.started, Terminating: p.terminating, GraceEnds: p.graceEnds, Nominated: p.nominated,
			Unschedulable: p.refusal,
		}
		if pin := p.workload.pin; pin != nil {
			p.seen.Pinned = pin(p)
		}
	}
	return p.seen
}

func merged(labels, more model.Labels) model.Labels {
	labels = maps.Clone(labels)
	maps.Copy(labels, more)
	return labels
}
