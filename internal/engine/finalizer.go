package engine

import (
	"context"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// lacksFinalizer reports whether a deletion of the claim's node would skip its drain, and should not.
// The nodes of a group get none: the group's own controller deletes them too, and must not wait for Neap.
func (e *Engine) lacksFinalizer(c *claim) bool {
	_, able := e.opts.Cluster.(Finalizer)
	inUse := c.is(v1alpha1.Registered) || c.is(v1alpha1.Ready) || c.is(v1alpha1.Draining)
	return able && inUse && c.Spec.Group == "" && c.node != nil && !c.node.Finalizer && !c.gone
}

func (e *Engine) keepFinalizer(c *claim) {
	if e.lacksFinalizer(c) {
		e.setFinalizer(&c.finalize, c.node, true)
	}
}

// liftFinalizer frees a node with no claim, once it is plain that it will not get one: nothing would finish its deletion.
func (e *Engine) liftFinalizer(m *member) {
	n := m.node
	if n.Finalizer && (n.Pool == "" || foreign(n) || e.past(e.stray(n.ProviderID).since, e.timers.Orphan)) {
		e.setFinalizer(&m.finalizer, n, false)
	}
}

func (e *Engine) setFinalizer(g *gate, node *model.Node, wait bool) {
	finalizer, able := e.opts.Cluster.(Finalizer)
	if !able || !g.open(e.now) {
		return
	}
	// The view needs a moment to show the write.
	g.next = e.now.Add(e.timers.Settle)
	e.do(g, "cluster.SetFinalizer", "node/"+node.Name, e.fenced(func(ctx context.Context) error {
		return unless(finalizer.SetFinalizer(ctx, node, wait), ErrGone)
	}), func(error) {})
}
