package disrupt

import (
	"context"

	"github.com/neap/neap/internal/model"
)

// Cluster is what a move needs of an orchestrator. It does as it is told: what may be evicted, and
// when, is decided here. Every read goes to the orchestrator itself, past every cache.
type Cluster interface {
	// ReadNode reads a node and its pods.
	ReadNode(ctx context.Context, node *model.Node) (*model.Node, error)
	// Serves reports whether that very pod still exists, is not terminating, and has been ready for as long as its workload asks.
	Serves(ctx context.Context, pod *model.Pod) (bool, error)
	// Replicas returns how many pods a workload, as Shape.Workload names it, is meant to have: 0 if
	// it is gone. It returns errors.ErrUnsupported for a kind of workload that does not say.
	Replicas(ctx context.Context, workload string) (int, error)
	// Evict asks that some pods stop, with their grace. It may be repeated.
	Evict(ctx context.Context, eviction Eviction) (Outcome, error)
	// Lingering lists what the pods that have left a node still need of its machine, such as a volume
	// that is attached or a disk that is being copied.
	Lingering(ctx context.Context, node *model.Node) ([]model.Blocker, error)
	// Undrain stops a drain, undoes what it set up, and puts the node back in service. It stays closed.
	Undrain(ctx context.Context, node *model.Node) error
}

// Balanced is a Cluster whose nodes may be the targets of load balancers.
type Balanced interface {
	// Withdraw takes a closed node out of service: load balancers stop using it, and it gets the
	// taint model.TaintDraining. Undrain, or opening the node, takes that back.
	Withdraw(ctx context.Context, node *model.Node) error
}

// Eviction is a request that some pods leave a closed node.
type Eviction struct {
	Node *model.Node
	// Pods are either all daemons or all work.
	Pods []*model.Pod
	// Force stops the pods whatever a disruption budget says. They are then all that the node has of their kind.
	Force bool
	// Surge starts the new pod of a single-replica workload before the old one is evicted.
	Surge bool
}

// Outcome is what came of an Eviction. It is valid beside an error too.
type Outcome struct {
	// Evicted are the pods that are now bound to stop.
	Evicted []*model.Pod
	// Surged are those that stay until their second pod, which exists already, is ready.
	Surged []*model.Pod
	// Blockers say why pods stay.
	Blockers []model.Blocker
}
