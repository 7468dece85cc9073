package kube

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/api/v1alpha1"
)

// fieldManager is the name under which the API server records Neap's writes.
const fieldManager = "neap"

type (
	poolClient  = gentype.ClientWithList[*v1alpha1.NodePool, *v1alpha1.NodePoolList]
	claimClient = gentype.ClientWithList[*v1alpha1.NodeClaim, *v1alpha1.NodeClaimList]
)

// clients reach the built-in resources, Neap's own, and those of other projects.
type clients struct {
	builtin kubernetes.Interface
	pools   *poolClient
	claims  *claimClient
	dynamic dynamic.Interface
}

// newClients makes no request.
func newClients(config *rest.Config) (*clients, error) {
	builtin, err := Client(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(tuned(config))
	if err != nil {
		return nil, err
	}
	kinds := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(kinds); err != nil {
		return nil, err
	}
	own := tuned(config)
	own.APIPath = "/apis"
	own.GroupVersion = &v1alpha1.GroupVersion
	own.NegotiatedSerializer = serializer.NewCodecFactory(kinds).WithoutConversion()
	ownClient, err := rest.RESTClientFor(own)
	if err != nil {
		return nil, err
	}
	codec := runtime.NewParameterCodec(kinds)
	return &clients{
		builtin: builtin,
		pools:   gentype.NewClientWithList("nodepools", ownClient, codec, "", blank[v1alpha1.NodePool], blank[v1alpha1.NodePoolList]),
		claims:  gentype.NewClientWithList("nodeclaims", ownClient, codec, "", blank[v1alpha1.NodeClaim], blank[v1alpha1.NodeClaimList]),
		dynamic: untyped,
	}, nil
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

// pluralOf returns the name under which a kind is served, or "" if it is not.
func (c *clients) pluralOf(ctx context.Context, kind schema.GroupVersionKind) (string, error) {
	var served metav1.APIResourceList
	err := c.builtin.Discovery().RESTClient().Get().AbsPath("/apis", kind.Group, kind.Version).Timeout(pageTimeout).Do(ctx).Into(&served)
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	for _, resource := range served.APIResources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return resource.Name, nil
		}
	}
	return "", err
}
