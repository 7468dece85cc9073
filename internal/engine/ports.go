// Package engine is the loop: it observes, plans, and moves every claim one step.
//
// It runs on one goroutine and never blocks. Whatever takes time goes through an Executor, and
// time comes from a Clock, so that the simulator can drive the very same code.
package engine

import (
	"context"
	"errors"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// Clock tells the time.
type Clock interface {
	Now() time.Time
}

// Executor runs work away from the loop.
type Executor interface {
	// Go runs work at some later time, and then has the function that it returns called on the
	// loop's goroutine, between ticks. Work
	// touches none of the engine's state. The name says what kind of effect it is.
	Go(name string, work func(ctx context.Context) (done func()))
}

// Cluster is an orchestrator. Methods that take a context may block; the others never do.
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
	// Join gives a new node its labels and its mark, and lifts the taint that JoinTaints put on it.
	Join(ctx context.Context, node *model.Node, labels model.Labels, mark model.Mark) error
	// JoinTaints are the taints with which a machine must register if it is to be held, so that
	// nothing lands before Join. There are none if the scheduler cannot be steered.
	JoinTaints() []model.Taint
	// Admit lets a pending pod onto the node of an instance while that is Earmarked. The scheduler still chooses.
	Admit(ctx context.Context, pod *model.Pod, instance string) error
	// Forget removes the record of a node whose machine is gone.
	Forget(ctx context.Context, node *model.Node, pool *v1alpha1.NodePool) error
	// Answer records the outcome of a capacity request, which books its room for a while if it was met.
	Answer(ctx context.Context, answer model.RequestAnswer) error
	// Report publishes a pool's status, where the orchestrator has a place for it.
	Report(ctx context.Context, pool string, status v1alpha1.NodePoolStatus) error
	// Record publishes an event, where the orchestrator has a place for it.
	Record(event Event)
}

// Finalizer is a Cluster in which the deletion of a node can be made to wait for the engine.
// A node that is being deleted then shows as Retiring, until Forget.
type Finalizer interface {
	// SetFinalizer makes deletions of the node wait, or no longer.
	SetFinalizer(ctx context.Context, node *model.Node, wait bool) error
}

// Dialect is a Cluster whose machines are described otherwise than a catalog describes them.
type Dialect interface {
	// Describe rewrites a machine of the pool, whose maps are its own, as the orchestrator will see it.
	Describe(pool *v1alpha1.NodePool, machine *model.Machine)
	// LaunchLabels are what a new machine of the pool must be told in order to join it.
	LaunchLabels(pool *v1alpha1.NodePool) model.Labels
}

// View is an orchestrator's state at one moment.
//
// Its nodes are Ready or Unready, carry every taint but Neap's own, and have no Price, Due or
// Going: the engine adds what claims tell it. Pool is the pool that the node itself points to.
// A node that has not changed is the same pointer as in the view before.
type View struct {
	model.Cluster
	// Revision grows with every change.
	Revision uint64
	// Stale, if set, is why the view may be incomplete or out of date. Nothing is removed on such a view.
	Stale error
}

var (
	// ErrGone says that an object no longer exists, or that another has taken its name.
	ErrGone = errors.New("the object is gone")
	// ErrConflict says that a stored object is not at the version given.
	ErrConflict = errors.New("the stored object has changed")
)

// Store keeps the engine's state in the orchestrator. Every write is a compare-and-set.
type Store interface {
	// Claims reads all claims, past every cache.
	Claims(ctx context.Context) ([]*v1alpha1.NodeClaim, error)
	// PutClaim creates a claim that has no ResourceVersion, or else replaces that version.
	// It returns the claim as stored, or ErrConflict, and leaves its argument unchanged.
	PutClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (*v1alpha1.NodeClaim, error)
	// DeleteClaim deletes that version of a claim. A claim that is already gone is no error.
	DeleteClaim(ctx context.Context, claim *v1alpha1.NodeClaim) error

	// Ledger reads what the engine keeps beside its claims. At first it is the zero value.
	Ledger(ctx context.Context) (Ledger, error)
	// PutLedger replaces that version of the ledger. It returns the ledger as stored, or ErrConflict.
	PutLedger(ctx context.Context, ledger Ledger) (Ledger, error)
}

// ClaimWatcher is a Store that hears of deletions. In any other they are found within Timers.Catalog.
type ClaimWatcher interface {
	// DeletedClaims names the claims that anyone has deleted since the last call. It never blocks.
	DeletedClaims() []string
}

// Ledger is a JSON document of the engine's own, of at most 48 KiB.
type Ledger struct {
	Data    []byte
	Version string
}

// Pools is where the operator's configuration comes from: custom resources, or files.
type Pools interface {
	// Config returns the present configuration without blocking.
	Config() Config
}

// Config is the operator's configuration at one moment.
type Config struct {
	// Pools are sorted by name. They may be invalid.
	Pools   []*v1alpha1.NodePool
	Classes []cloud.NodeClass
	// Revision grows with every change of a spec.
	Revision uint64
}

// Floors is a source of least pool sizes, such as metric policies.
type Floors interface {
	// Floors returns the present floor of each pool that has one, without blocking.
	Floors() map[string]Floor
}

// Floor is the size that a metric policy asks of a pool.
type Floor struct {
	Nodes int
	// Max, if above 0, caps the pool's nodes.
	Max int
	// Order is the policy's strategy for picking the node to remove.
	Order string
}
