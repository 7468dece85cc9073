// Package kube is the Kubernetes side of the engine: its view of a cluster, its writes to nodes
// and pods, its store, its configuration and its leader election.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
)

// fieldManager is the name under which the API server records Neap's writes.
const fieldManager = "neap"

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

// Cluster is an adapter.Cluster, an adapter.Store and an adapter.Pools.
type Cluster struct {
	*mirror
	options Options

	client  kubernetes.Interface
	dynamic dynamic.Interface
	pools   *gentype.ClientWithList[*v1alpha1.NodePool, *v1alpha1.NodePoolList]
	claims  *gentype.ClientWithList[*v1alpha1.NodeClaim, *v1alpha1.NodeClaimList]

	config configuration
	lease  lease
	// recorder is set while this process leads.
	recorder atomic.Pointer[record.EventRecorder]
	// deleted has the names of the claims whose deletion the engine has yet to hear of.
	deleted chan string
}

// The engine finds these abilities by type assertions, so nothing else would notice the loss of one.
var _ interface {
	adapter.Steerer
	adapter.Answerer
	adapter.Publisher
	adapter.Finalizer
	adapter.ClaimWatcher
	disrupt.Balanced
} = (*Cluster)(nil)

// New returns a cluster of which nothing has been read yet.
func New(config *rest.Config, options Options) (*Cluster, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	client, err := Client(config)
	if err != nil {
		return nil, err
	}
	// The lease has a client to itself, so that a burst of other calls cannot hold up its renewal.
	leaseClient, err := Client(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(tuned(config))
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	own := tuned(config)
	own.APIPath = "/apis"
	own.GroupVersion = &v1alpha1.GroupVersion
	own.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	ownClient, err := rest.RESTClientFor(own)
	if err != nil {
		return nil, err
	}
	codec := runtime.NewParameterCodec(scheme)
	c := &Cluster{
		mirror: newMirror(), options: options, client: client, dynamic: untyped, deleted: make(chan string, pageSize),
		pools:  gentype.NewClientWithList("nodepools", ownClient, codec, "", blank[v1alpha1.NodePool], blank[v1alpha1.NodePoolList]),
		claims: gentype.NewClientWithList("nodeclaims", ownClient, codec, "", blank[v1alpha1.NodeClaim], blank[v1alpha1.NodeClaimList]),
	}
	c.shadow = options.Shadow
	c.lease.client = leaseClient.CoordinationV1()
	c.config.pools = map[types.NamespacedName]*v1alpha1.NodePool{}
	c.config.classes = map[types.NamespacedName]cloud.NodeClass{}
	c.informers = c.newInformers()
	return c, nil
}

func blank[T any]() *T { return new(T) }

// Client returns a client that is fast enough for a launch of hundreds of machines. The API
// server's own flow control decides what it can bear.
func Client(config *rest.Config) (kubernetes.Interface, error) {
	return kubernetes.NewForConfig(tuned(config))
}

func tuned(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS = 500
	config.Burst = 1000
	config.UserAgent = fieldManager
	return config
}

// Read lists everything once, and writes nothing. View and Config then tell what it found.
// Custom resources whose definitions are not installed read as none.
func (c *Cluster) Read(ctx context.Context) error {
	lists, ctx := errgroup.WithContext(ctx)
	for _, i := range c.informers {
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
	for _, i := range c.informers {
		watches.Go(func() { i.run(ctx, c.options.Log, time.Second) })
	}
	if !c.options.Shadow {
		watches.Go(func() { c.watchClaims(ctx) })
	}
	watches.Wait()
	return nil
}
