package cli

import (
	"context"
	"log/slog"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/web"
)

// orchestrator is what `neap run` needs of Kubernetes or Nomad.
type orchestrator struct {
	cluster  adapter.Cluster
	store    adapter.Store
	pools    adapter.Pools
	reviewer web.Reviewer
	// leader returns who held the lease when it was last read, or else why it could not be.
	leader func() (string, error)
	// watch keeps all of the above up to date until the context ends. It runs on every replica.
	watch func(ctx context.Context) error
	// lead waits to be elected, and then calls work with a context that ends when leadership does.
	// It gives leadership up once work has returned, and returns work's error. It is called again
	// for each term, and never in a dry run.
	lead func(ctx context.Context, work func(ctx context.Context) error) error
}

// orchestratorEnv is what an orchestrator may need from `neap run`.
type orchestratorEnv struct {
	// cluster is --cluster-name, and identity tells this process from every other replica.
	cluster, identity string
	// leaseDuration is how long after a leader's death another replica takes over.
	leaseDuration time.Duration
	// pools are those of -f, or nil if there is no -f.
	pools adapter.Pools
	// readOnly forbids every write.
	readOnly bool
	log      *slog.Logger
}
