// Package kube is the Kubernetes side of the engine: its view of a cluster, its writes to nodes
// and pods, its store, its configuration and its leader election.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// tidyEvery is how often a leader looks for ProvisioningRequests that it does not serve, and for surges that are left over.
const tidyEvery = 10 * time.Second

// Options say how Neap uses a cluster. The zero value is enough to read one.
type Options struct {
	// Namespace holds the lease and the ledger.
	Namespace string
	// ClassKinds are the kinds of node class that the provider declares.
	ClassKinds []string
	// Files, while it has any pool, takes the place of the cluster's NodePools. Its node classes
	// take the place of those with the same kind and name.
	Files adapter.Pools
	// ExpendableBelow is the priority under which a pod is not worth a surge.
	ExpendableBelow int32
	// Shadow shows Karpenter's nodes in the pool that has the name of theirs, as adoption would leave them.
	Shadow bool
	Log    *slog.Logger
}

// Cluster is an adapter.Cluster and an adapter.Pools. It puts together parts that each have one job,
// and none of which can see it.
type Cluster struct {
	*configuration // Config and Report
	*reader        // ReadNode, Serves and Replicas
	*marker        // Mark, Join and SetFinalizer
	*steering      // JoinTaints and Admit
	*drainer       // Withdraw, Evict, Lingering, Undrain and Forget
	*requests      // Answer
	*events        // Record
	*reviewer      // Review and Requirement

	mirror  *mirror
	store   *Store
	lease   *lease
	options Options
}

// The engine finds the optional abilities by type assertions, so nothing else would notice the loss of one.
var _ interface {
	adapter.Cluster
	adapter.Pools
	adapter.Steerer
	adapter.Answerer
	adapter.Publisher
	adapter.Finalizer
	disrupt.Balanced
} = (*Cluster)(nil)

// New returns a cluster of which nothing has been read yet.
func New(config *rest.Config, options Options) (*Cluster, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	api, err := newClients(config)
	if err != nil {
		return nil, err
	}
	// The lease has a client to itself, so that a burst of other calls cannot hold up its renewal.
	leaseClient, err := Client(config)
	if err != nil {
		return nil, err
	}
	leadership := &lease{client: leaseClient.CoordinationV1(), namespace: options.Namespace}

	m := newMirror()
	m.shadow = options.Shadow
	pools := newConfiguration(api.pools, options.Files, m.signal)
	m.informers = newInformers(api, m, pools, options.ClassKinds)

	core := api.builtin.CoreV1()
	nodes := nodeClient{core.Nodes()}
	evictions := &evictor{core: core, budgets: func() []model.DisruptionBudget { return m.View().Budgets }}
	apps := api.builtin.AppsV1()
	surges := &surger{apps: apps, records: surgeRecords{nodes: nodes, apps: apps}, evictor: evictions, mirror: m, log: options.Log}
	return &Cluster{
		configuration: pools,
		reader:        &reader{nodes: nodes, pods: core, owners: ownerClient{api.builtin}, mirror: m},
		marker:        &marker{nodes: nodes},
		steering:      &steering{pods: core},
		drainer:       &drainer{nodes: nodes, evictor: evictions, surger: surges, expendableBelow: options.ExpendableBelow},
		requests:      &requests{client: api.dynamic.Resource(requestResource), mirror: m},
		events:        &events{client: core, poolUID: pools.poolUID},
		reviewer:      &reviewer{api: api.builtin},
		mirror:        m,
		store:         newStore(api, options.Namespace, leadership.lapsed),
		lease:         leadership,
		options:       options,
	}, nil
}

// View implements adapter.Cluster.
func (c *Cluster) View() adapter.View { return c.mirror.View() }

// Changed implements adapter.Cluster. A new configuration and a deleted claim signal it too.
func (c *Cluster) Changed() <-chan struct{} { return c.mirror.changed }

// Store returns the engine's state, as kept in the cluster.
func (c *Cluster) Store() *Store { return c.store }

// Read lists everything once, and writes nothing. View and Config then tell what it found.
// Custom resources whose definitions are not installed read as none.
func (c *Cluster) Read(ctx context.Context) error {
	lists, ctx := errgroup.WithContext(ctx)
	for _, i := range c.mirror.informers {
		lists.Go(func() error {
			if err := i.relist(ctx); err != nil {
				return fmt.Errorf("list %s: %w", i.name, err)
			}
			return nil
		})
	}
	return lists.Wait()
}

// Watch keeps View and Config up to date until the context ends. It carries on from Read.
func (c *Cluster) Watch(ctx context.Context) error {
	var watches sync.WaitGroup
	for _, i := range c.mirror.informers {
		watches.Go(func() { i.run(ctx, c.options.Log, time.Second) })
	}
	if !c.options.Shadow {
		watches.Go(func() { c.store.watch(ctx, c.mirror.signal) })
	}
	watches.Wait()
	return nil
}

// Leader returns who held the lease when it was last read, or else why it could not be.
func (c *Cluster) Leader() (string, error) { return c.lease.seen.Leader() }

// Lead waits to be elected, and then calls work with a context that ends when leadership does.
// Meanwhile it does what else only a leader may: it publishes events, and tidies up after requests and surges.
func (c *Cluster) Lead(ctx context.Context, identity string, duration time.Duration, work func(context.Context) error) error {
	return c.lease.lead(ctx, identity, duration, func(term context.Context) error {
		tidying, stopTidying := context.WithCancel(term)
		var background sync.WaitGroup
		defer background.Wait()
		defer stopTidying()
		background.Go(func() { wait.UntilWithContext(tidying, c.tidyRequests, tidyEvery) })
		background.Go(func() { wait.UntilWithContext(tidying, c.surger.endLeftovers, tidyEvery) })

		stopEvents := c.startRecording()
		defer stopEvents()
		return work(term)
	})
}

func (c *Cluster) tidyRequests(ctx context.Context) {
	if err := c.answerUnserved(ctx); err != nil && ctx.Err() == nil {
		c.options.Log.Warn("could not answer a provisioning request", "error", err)
	}
}
