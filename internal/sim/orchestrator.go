package sim

import (
	"context"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// joining is the taint with which a machine registers in order to be held.
var joining = model.Taint{Key: "neap.dev/joining", Effect: model.NoSchedule}

// clusterPort is a process's adapter.Cluster.
type clusterPort struct {
	p         *process
	cluster   *cluster
	watch     *watch
	evictions *evictionAPI
	check     *checker
}

func (c clusterPort) View() adapter.View {
	view := c.watch.current()
	c.p.viewed = view.Revision
	c.p.stale = view.Stale != nil
	return view
}

// Changed is never signalled: the world ticks the engine itself.
func (clusterPort) Changed() <-chan struct{} { return nil }

func (clusterPort) JoinTaints() []model.Taint { return []model.Taint{joining} }

func (clusterPort) Record(effect.Event) {}

func (c clusterPort) Answer(context.Context, model.RequestAnswer) error { return c.p.read() }

func (c clusterPort) Report(context.Context, string, v1alpha1.NodePoolStatus) error {
	return c.p.read()
}

func (c clusterPort) find(target *model.Node) (*node, error) {
	n := c.cluster.node(target.Name)
	if n == nil || n.uid != target.UID {
		return nil, adapter.ErrGone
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
	c.check.removals.nodeRead(n)
	return n.show(), nil
}

// change writes to a node, if it is still the one meant.
func (c clusterPort) change(verb string, target *model.Node, change func(*node)) error {
	return c.p.write(func() error {
		n, err := c.find(target)
		if err == nil {
			c.check.touched(verb, n.machine)
			change(n)
		}
		return err
	})
}

func (c clusterPort) setMark(n *node, mark model.Mark) {
	c.p.log("mark", n.name, string(mark))
	c.check.removals.marked(n, mark)
	n.mark = mark
	if mark != model.Closed {
		n.restore()
	}
	c.cluster.nodeChanged(n)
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

func (c clusterPort) Admit(_ context.Context, target *model.Pod, instance string) error {
	return c.p.write(func() error {
		p := c.cluster.pods[target.Name]
		if p == nil || p.uid != target.UID {
			return adapter.ErrGone
		}
		if p.node == nil {
			c.p.log("admit", p.name, instance)
			p.admitted = append(p.admitted, instance)
			c.cluster.schedulingDue = true
		}
		return nil
	})
}

func (c clusterPort) Forget(_ context.Context, target *model.Node, _ *v1alpha1.NodePool) error {
	return c.change("deleted", target, func(n *node) {
		c.p.log("forget", n.name, "")
		c.check.removals.forgotten(n)
		c.cluster.removeNode(n)
	})
}
