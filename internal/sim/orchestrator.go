package sim

import (
	"context"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// joining is the taint with which a machine registers in order to be held.
var joining = model.Taint{Key: "neap.dev/joining", Effect: model.NoSchedule}

// clusterPort is a process's engine.Cluster.
type clusterPort struct{ p *process }

func (c clusterPort) View() engine.View {
	view := c.p.currentView()
	c.p.viewed, c.p.stale = view.Revision, view.Stale != nil
	return view
}

// Changed is never signalled: the world ticks the engine itself.
func (clusterPort) Changed() <-chan struct{} { return nil }

func (clusterPort) JoinTaints() []model.Taint { return []model.Taint{joining} }

func (clusterPort) Record(engine.Event) {}

func (c clusterPort) Answer(context.Context, model.RequestAnswer) error { return c.p.read() }

func (c clusterPort) Report(context.Context, string, v1alpha1.NodePoolStatus) error {
	return c.p.read()
}

func (c clusterPort) find(target *model.Node) (*node, error) {
	n := c.p.orch.node(target.Name)
	if n == nil || n.uid != target.UID {
		return nil, engine.ErrGone
	}
	return n, nil
}

func (c clusterPort) ReadNode(_ context.Context, target *model.Node) (*model.Node, error) {
	if err := c.p.read(); err != nil {
		return nil, err
	}
	n, err := c.find(target)
	if err != nil {
		return nil, err
	}
	c.p.remark("read", n.name, "")
	c.p.check.nodeRead(n)
	return n.show(), nil
}

// change writes to a node, if it is still the one meant.
func (c clusterPort) change(verb string, target *model.Node, change func(*node)) error {
	return c.p.write(func() error {
		n, err := c.find(target)
		if err == nil {
			c.p.check.touched(verb, n.machine)
			change(n)
		}
		return err
	})
}

func (c clusterPort) setMark(n *node, mark model.Mark) {
	c.p.log("mark", n.name, string(mark))
	c.p.check.marked(n, mark)
	n.mark = mark
	c.p.orch.nodeChanged(n)
}

func (c clusterPort) Mark(_ context.Context, target *model.Node, mark model.Mark) error {
	return c.change("marked", target, func(n *node) { c.setMark(n, mark) })
}

func (c clusterPort) Join(_ context.Context, target *model.Node, labels model.Labels, mark model.Mark) error {
	return c.change("labelled", target, func(n *node) {
		n.labels = merged(n.labels, labels)
		c.setMark(n, mark)
	})
}

func (c clusterPort) Nominate(_ context.Context, target *model.Pod, node string) error {
	return c.p.write(func() error {
		p := c.p.orch.pods[target.Name]
		if p == nil || p.uid != target.UID {
			return engine.ErrGone
		}
		if p.node == nil && !p.preempting {
			c.p.log("nominate", p.name, node)
			p.nominated, c.p.orch.stirred = node, true
			c.p.orch.podChanged(p)
		}
		return nil
	})
}

func (c clusterPort) Admit(_ context.Context, target *model.Pod, node *model.Node) error {
	return c.p.write(func() error {
		p := c.p.orch.pods[target.Name]
		n, err := c.find(node)
		if err != nil || p == nil || p.uid != target.UID {
			return engine.ErrGone
		}
		c.p.log("admit", p.name, n.name)
		p.admitted, c.p.orch.stirred = n, true
		return nil
	})
}

func (c clusterPort) Forget(_ context.Context, target *model.Node, _ *v1alpha1.NodePool) error {
	return c.change("deleted", target, func(n *node) {
		c.p.log("forget", n.name, "")
		c.p.check.forgotten(n)
		c.p.orch.removeNode(n)
	})
}

func (c clusterPort) Undrain(_ context.Context, target *model.Node) error {
	return c.change("undrained", target, func(n *node) {
		c.p.log("undrain", n.name, "")
		c.p.check.undrained(n)
		for _, p := range n.pods {
			if p.surged {
				p.surged, p.workload.dirty = false, true
			}
		}
	})
}

func (c clusterPort) Drain(_ context.Context, req engine.DrainRequest) (engine.DrainProgress, error) {
	var progress engine.DrainProgress
	err := c.change("drained", req.Node, func(n *node) {
		c.p.check.draining(n, req)
		progress = c.p.orch.drain(n, req)
	})
	if err != nil {
		return engine.DrainProgress{}, err
	}
	return progress, nil
}

func (c *cluster) drain(n *node, req engine.DrainRequest) engine.DrainProgress {
	progress := engine.DrainProgress{Done: true}
	largestFirst := func(a, b *pod) int { return model.LargestFirst(a.workload.Shape, b.workload.Shape) }
	for _, p := range slices.SortedStableFunc(slices.Values(n.pods), largestFirst) {
		if p.workload.Shape.Daemon {
			continue
		}
		// Force does not wait for a pod that cannot stop.
		if p.terminating && req.Force && (n.silent || c.elapsed < p.stuckUntil) {
			c.removePod(p)
			continue
		}
		progress.Done = false
		if len(req.Only) > 0 && !slices.Contains(req.Only, p.name) {
			continue
		}
		if blocker := c.hindrance(p, req); blocker != nil {
			progress.Blockers = append(progress.Blockers, *blocker)
			continue
		}
		c.log("evict", p.name, n.name)
		c.check.evicting(p)
		c.meter.evictions++
		progress.Evicted = append(progress.Evicted, p.show())
		if stuck := c.fault(scenario.StuckDrain); stuck != nil && c.rng.Float64() < stuck.Rate {
			p.stuckUntil = time.Duration(stuck.At + stuck.For)
		}
		c.stopPod(p)
		// Successors reach the scheduler in the order of the evictions.
		c.reconcileOne(p.workload)
	}
	return progress
}

// hindrance says why a pod is not evicted in this step, or is nil. It starts a surge that is due.
func (c *cluster) hindrance(p *pod, req engine.DrainRequest) *model.Blocker {
	blocked := func(reason model.Reason, detail string) *model.Blocker {
		return &model.Blocker{Reason: reason, Object: "pod/" + p.name, Detail: detail}
	}
	if p.terminating {
		return blocked(model.BlockedByPod, "it is terminating")
	}
	if req.Force {
		return nil
	}
	if reason := c.guard(p, req.Pool); reason != "" {
		return blocked(reason, "it is protected")
	}
	load := p.workload
	if req.Surge && load.Kind == scenario.Deployment && load.want == 1 && p.ready && !expendable(load) {
		if !p.surged {
			c.log("surge", p.name, "")
			p.surged, load.dirty = true, true
		}
		if load.ready < 2 {
			return blocked(model.BlockedByPod, "its successor is not ready")
		}
	}
	if c.overBudget(p) {
		return blocked(model.NotEnoughPdb, "its disruption budget allows no eviction")
	}
	return nil
}

// guard returns what protects a pod from eviction by choice, disruption budgets aside.
func (c *cluster) guard(p *pod, pool *v1alpha1.NodePool) model.Reason {
	var protect v1alpha1.Protect
	if pool != nil {
		protect = pool.Spec.Disruption.Protect
	}
	on := func(setting *bool) bool { return setting == nil || *setting }
	switch guards := p.workload.Shape.Guards; {
	case guards.Pinned != "":
		return model.NotSafeToEvictAnnotation
	case guards.RunToCompletion:
		return model.BlockedByOnCompletionPod
	case expendable(p.workload):
		return ""
	case guards.Bare:
		return model.NotReplicated
	case guards.LocalStorage != "" && on(protect.LocalStorage):
		return model.LocalStorageRequested
	case guards.System && on(protect.SystemPods) && len(c.budgetsOf(p)) == 0:
		return model.UnmovableKubeSystemPod
	}
	return ""
}

func expendable(load *workload) bool {
	return load.Shape.Priority < model.DefaultSettings().ExpendableBelow
}

// overBudget reports whether the Eviction API would refuse the pod. It refuses any that two budgets cover.
func (c *cluster) overBudget(p *pod) bool {
	budgets := c.budgetsOf(p)
	return len(budgets) > 1 || len(budgets) == 1 && p.ready && budgets[0].allowed() == 0
}
