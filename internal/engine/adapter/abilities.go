package adapter

import (
	"context"
	"errors"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// Labeler is a Cluster whose nodes get labels once they have joined, and not only from their own configuration.
type Labeler interface {
	// Join gives a new node its labels, its annotations and its mark, and lifts any taint that a Steerer had it register with.
	Join(ctx context.Context, node *model.Node, labels, annotations model.Labels, mark model.Mark) error
}

// Steerer is a Cluster whose scheduler can be guided to the nodes that a plan has chosen.
type Steerer interface {
	Labeler
	// JoinTaints are the taints with which a machine must register, so that nothing lands on it before Join.
	JoinTaints() []model.Taint
	// Admit lets a pending pod onto the node of an instance while that is Earmarked. The scheduler still chooses.
	Admit(ctx context.Context, pod *model.Pod, instance string) error
}

// Answerer is a Cluster whose view may hold capacity requests.
type Answerer interface {
	// Answer records the outcome of a request, which books its room for a while if it was met.
	Answer(ctx context.Context, answer model.RequestAnswer) error
}

// Publisher is a Cluster that has a place for events, and for the status of pools.
type Publisher interface {
	Report(ctx context.Context, pool string, status v1alpha1.NodePoolStatus) error
	Record(event effect.Event)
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

// Introducer is a Cluster that may admit only those machines that bring a token.
type Introducer interface {
	// Introduce returns a token that is good for about that long, for machines that are launched with these labels.
	// The error is an ErrNoIntroduction if asking again would not help.
	Introduce(ctx context.Context, labels model.Labels, life time.Duration) (cloud.Secret, error)
}

// ErrNoIntroduction says that the orchestrator has refused to issue a token.
var ErrNoIntroduction = errors.New("no introduction token")
