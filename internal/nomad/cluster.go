package nomad

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// Options say which Nomad to work with. Tokens, TLS, the region and the namespace of Neap's
// Variables come from the usual NOMAD_* environment variables.
type Options struct {
	Address string
	// Name keeps this cluster's Variables apart from another's.
	Name  string
	Pools adapter.Pools
	Log   *slog.Logger
}

// FixedPools is an adapter.Pools that never changes.
type FixedPools []*v1alpha1.NodePool

// Config returns the pools.
func (p FixedPools) Config() adapter.Config { return adapter.Config{Pools: p} }

// Cluster is one Nomad region. It puts together parts that each have one job, and none of which
// can see it. It is safe for concurrent use.
type Cluster struct {
	dialect     // Describe and LaunchLabels
	*jobReader  // Serves and Replicas
	*marker     // Mark and Forget
	*drainer    // Evict and Undrain
	*leftovers  // Lingering
	*reviewer   // Review and Requirement
	*introducer // Introduce

	mirror  *mirror
	clients *clientReader
	watcher *watcher
	store   *store
	vars    variables
	token   credential
	seen    adapter.Election
	log     *slog.Logger
}

// The engine finds abilities by type assertions, so nothing else would notice the loss of one.
var _ interface {
	adapter.Cluster
	adapter.Dialect
	adapter.Introducer
} = (*Cluster)(nil)

// newCluster makes no request.
func newCluster(server *api.Client, options Options) *Cluster {
	m := newMirror(options)
	m.live = true
	vars := variablesOf(server, options.Name)
	clients := &clientReader{api: server, mirror: m}
	jobs := &jobReader{api: server}
	clientNotes := &notes{vars: vars, mirror: m}
	drains := &drainer{api: server, clients: clients}
	listings := &lister{api: server, mirror: m, clients: clients, jobs: jobs, volumes: &volumeReader{api: server, mirror: m}, notes: clientNotes}
	return &Cluster{
		dialect:    dialect{m},
		jobReader:  jobs,
		marker:     &marker{api: server, clients: clients, notes: clientNotes, drainer: drains},
		drainer:    drains,
		leftovers:  &leftovers{api: server, jobs: jobs, mirror: m},
		reviewer:   &reviewer{api: server},
		introducer: &introducer{api: server, log: m.log},
		mirror:     m,
		clients:    clients,
		watcher:    &watcher{api: server, mirror: m, lister: listings, log: m.log},
		store:      newStore(vars),
		vars:       vars,
		token:      credentialOf(server),
		log:        m.log,
	}
}

// Connect reads the cluster once, and writes nothing. Watch keeps it up to date.
func Connect(ctx context.Context, options Options) (*Cluster, error) {
	server, err := NewAPI(options.Address)
	if err != nil {
		return nil, err
	}
	c := newCluster(server, options)
	if err := c.watcher.list(ctx); err != nil {
		if status(err) == http.StatusForbidden {
			return nil, fmt.Errorf("%w; set NOMAD_TOKEN to a token that can read nodes, and jobs in every namespace", err)
		}
		return nil, err
	}
	return c, nil
}

// Watch keeps the view up to date until the context ends. Without an event stream it polls.
func (c *Cluster) Watch(ctx context.Context) { c.watcher.run(ctx) }

// View returns the cluster as last seen.
func (c *Cluster) View() adapter.View { return c.mirror.View() }

// Changed is signalled when the view has changed.
func (c *Cluster) Changed() <-chan struct{} { return c.mirror.changed }

// Store returns the engine's state, as kept in the cluster's Variables.
func (c *Cluster) Store() adapter.Store { return c.store }

// ReadNode reads a client, its allocations and their jobs from the leader.
func (c *Cluster) ReadNode(ctx context.Context, node *model.Node) (*model.Node, error) {
	_, fresh, err := c.clients.readExisting(ctx, node.UID)
	if err != nil {
		return nil, err
	}
	jobs, err := c.rolloutsOn(ctx, fresh)
	if err != nil {
		return nil, err
	}
	return c.mirror.freshNode(fresh, jobs), nil
}

// Leader returns who held the lease when it was last read, or else why it could not be.
func (c *Cluster) Leader() (string, error) { return c.seen.Leader() }

// Lead calls work each time that this replica becomes the leader, with a context that ends before
// another can take over. It returns when ctx ends, or with what work returns while it still leads.
func (c *Cluster) Lead(ctx context.Context, identity string, duration time.Duration, work func(context.Context) error) error {
	if err := c.token.checkDrains(ctx); err != nil {
		return err
	}
	e := &election{vars: c.vars, log: c.log, seen: &c.seen, mine: lease{Holder: identity, Duration: duration}}
	return e.run(ctx, func(term context.Context) error {
		// The last leader's notes send no events. A failure here leaves the view stale, which is safe.
		_ = c.watcher.list(term)
		watching, stop := context.WithCancel(term)
		defer stop()
		go c.store.watchClaims(watching)
		return work(term)
	})
}
