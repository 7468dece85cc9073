package mark

import (
	"context"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
)

// SetFinalizer has deletions of a node wait for Neap, or no longer, if the cluster can do that and the gate is open.
// The gate then stays shut until the view has had time to show the write.
func SetFinalizer(turn *effect.Turn, cluster adapter.Cluster, gate *pace.Gate, node *model.Node, wait bool) {
	finalizer, able := cluster.(adapter.Finalizer)
	if !able || !turn.Open(gate) {
		return
	}
	gate.Next = turn.Now.Add(turn.Timers.ViewLag)
	call := &setFinalizer{finalizer: finalizer, node: node, wait: wait}
	turn.Ask(effect.Request{Name: "cluster.SetFinalizer", Object: "node/" + node.Name, Gate: gate, Fenced: true, Call: call})
}

type setFinalizer struct {
	effect.Unheeded
	finalizer adapter.Finalizer
	node      *model.Node
	wait      bool
}

func (s *setFinalizer) Run(ctx context.Context) error {
	return effect.Ignore(s.finalizer.SetFinalizer(ctx, s.node, s.wait), adapter.ErrGone)
}
