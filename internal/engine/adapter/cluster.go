// Package adapter is the contract between the engine and an orchestrator.
//
// Every orchestrator is a Cluster and a Store. What only some can do is an optional ability: a
// further interface, for which the engine looks with a type assertion.
package adapter

import (
	"context"
	"errors"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// Cluster is an orchestrator. Here and in every ability, methods that take a context may block, and the others never do.
// A write to a node or pod is refused with ErrGone if its UID is not the one given.
type Cluster interface {
	disrupt.Cluster

	// View returns the cluster as last seen. It is cheap when nothing has changed.
	View() View
	// Changed is signalled when the view has changed.
	Changed() <-chan struct{}

	// Mark records the mark on the node, and closes or opens it to new work accordingly.
	// Daemons can still start, unless it is Earmarked. It never lifts a cordon that someone else set.
	Mark(ctx context.Context, node *model.Node, mark model.Mark) error
	// Forget removes the record of a node whose machine is gone.
	Forget(ctx context.Context, node *model.Node, pool *v1alpha1.NodePool) error
}

// View is an orchestrator's state at one moment.
//
// Its nodes are sorted by name, are Ready or Unready, carry every taint but Neap's own, and have no
// Price, Due or Going: the engine adds what claims tell it. Pool is the pool that the node itself
// points to. A node that has not changed is the same pointer as in the view before.
type View struct {
	model.Cluster
	// Revision grows with every change.
	Revision uint64
	// DialectRevision grows whenever a Dialect has come to describe some machine otherwise.
	DialectRevision uint64
	// Stale, if set, is why the view may be incomplete or out of date. Nothing is removed on such a view.
	Stale error
}

// ErrGone says that an object no longer exists, or that another has taken its name.
var ErrGone = errors.New("the object is gone")
