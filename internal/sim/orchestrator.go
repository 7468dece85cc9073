package sim

import (
	"context"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// basicPort is what a process can do in any orchestrator.
type basicPort struct {
	p         *process
	cluster   *cluster
	watch     *watch
	evictions *evictionAPI
	check     *checker
}

func (c basicPort) View() adapter.View {
	view := c.watch.current()
	c.p.viewed = view.Revision
	c.p.stale = view.Stale != nil
	c.p.shown = c.watch.shows
	return view
}

// Changed is never signalled: the world ticks the engine itself.
func (basicPort) Changed() <-chan struct{} { return nil }

func (c basicPort) find(target *model.Node) (*node, error) {
	n := c.cluster.node(target.Name)
	if n == nil || n.uid != target.UID {
		return nil, adapter.ErrGone
	}
	return n, nil
}

func (c basicPort) ReadNode(_ context.Context, target *model.Node) (*model.Node, error) {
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
func (c basicPort) change(verb string, target *model.Node, change func(*node)) error {
	return c.p.write(func() error {
		n, err := c.find(target)
		if err == nil {
			c.check.touched(verb, n.machine)
			change(n)
		}
		return err
	})
}

func (c basicPort) setMark(n *node, mark model.Mark) {
	c.p.log("mark", n.name, string(mark))
	c.check.removals.marked(n, mark)
	n.mark = mark
	if mark != model.Closed {
		n.restore()
	}
	c.cluster.nodeChanged(n)
}

func (c basicPort) Mark(_ context.Context, target *model.Node, mark model.Mark) error {
	return c.change("marked", target, func(n *node) { c.setMark(n, mark) })
}

func (c basicPort) Forget(_ context.Context, target *model.Node, _ *v1alpha1.NodePool) error {
	return c.change("deleted", target, func(n *node) {
		c.p.log("forget", n.name, "")
		c.check.removals.forgotten(n)
		c.cluster.removeNode(n)
	})
}
