package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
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

// Cluster is one Nomad region. It is safe for concurrent use.
type Cluster struct {
	api     *api.Client
	vars    variables
	store   *store
	pools   adapter.Pools
	log     *slog.Logger
	self    self
	changed chan struct{}
	reads   atomic.Uint64
	// syncing lets one pass over jobs and notes run at a time. Unlike mu, it is held during requests.
	syncing sync.Mutex

	mu       sync.Mutex
	clients  map[string]*client
	jobs     map[jobKey]*demand
	shapes   shapes
	standing standing
	// repin has the jobs whose standing has changed since the last view.
	repin map[jobKey]bool
	notes map[note]bool
	// noted counts this process's changes to notes, which a listing that began earlier must not undo.
	noted   uint64
	listed  time.Time
	failure error

	// What follows is derived from the above by build.
	view          adapter.View
	outdated      bool
	poolsRevision uint64
	names         map[string]string
	contested     map[string]bool
	likeness      map[machineKind]*likeness
	relearn       bool
}

// self tells the client on which this process runs.
type self struct{ allocID, hostname string }

var (
	_ adapter.Cluster = (*Cluster)(nil)
	_ adapter.Dialect = (*Cluster)(nil)
)

func newCluster(options Options) *Cluster {
	c := &Cluster{
		pools:   options.Pools,
		log:     cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		changed: make(chan struct{}, 1),
		clients: map[string]*client{}, jobs: map[jobKey]*demand{}, shapes: shapes{}, notes: map[note]bool{},
		names: map[string]string{}, contested: map[string]bool{}, likeness: map[machineKind]*likeness{},
		standing: standing{rollouts: map[jobKey]rollout{}}, repin: map[jobKey]bool{},
		outdated: true,
	}
	if c.pools == nil {
		c.pools = FixedPools{}
	}
	c.self.allocID = os.Getenv("NOMAD_ALLOC_ID")
	c.self.hostname, _ = os.Hostname()
	return c
}

// NewAPI returns a client for the address, set up by the NOMAD_* environment variables.
func NewAPI(address string) (*api.Client, error) {
	config := api.DefaultConfig()
	config.Address = cmp.Or(address, config.Address)
	if !strings.Contains(config.Address, "://") {
		return nil, fmt.Errorf("the Nomad address %q needs a scheme, as in http://127.0.0.1:4646", config.Address)
	}
	if config.Namespace == api.AllNamespacesNamespace {
		config.Namespace = api.DefaultNamespace
	}
	return api.NewClient(config)
}

// open makes no request.
func open(options Options) (*Cluster, error) {
	client, err := NewAPI(options.Address)
	if err != nil {
		return nil, err
	}
	c := newCluster(options)
	c.api = client
	c.vars = variables{api: client.Variables(), root: "neap/" + pathElement(cmp.Or(options.Name, "default")) + "/"}
	c.store = newStore(c.vars)
	return c, nil
}

// Connect reads the cluster once, and writes nothing. Watch keeps it up to date.
func Connect(ctx context.Context, options Options) (*Cluster, error) {
	c, err := open(options)
	if err != nil {
		return nil, err
	}
	if err := c.list(ctx); err != nil {
		if status(err) == http.StatusForbidden {
			return nil, fmt.Errorf("%w; set NOMAD_TOKEN to a token that can read nodes, and jobs in every namespace", err)
		}
		return nil, err
	}
	return c, nil
}

// Changed is signalled when the view has changed.
func (c *Cluster) Changed() <-chan struct{} { return c.changed }

// change applies a change to what is known, and makes it known.
func (c *Cluster) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply()
	c.outdated = true
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func query(ctx context.Context, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: namespace}).WithContext(ctx)
}

func write(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// status returns the HTTP status with which Nomad refused a request, or 0.
func status(err error) int {
	if refusal, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return refusal.StatusCode()
	}
	return 0
}

// missing reports whether Nomad said that there is no such thing. Of a node, it may do so with status 500.
func missing(err error) bool {
	return status(err) == http.StatusNotFound || err != nil && strings.Contains(err.Error(), "node not found")
}
