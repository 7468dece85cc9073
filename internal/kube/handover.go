package kube

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// Handover works out how nodes pass between Neap and another owner, while neither runs. It
// changes nothing itself: its caller applies the changes that it returns.
type Handover struct {
	clients *clients
	nodes   nodeClient
	store   *Store
	surger  *surger
	// namespace holds Neap's lease. If it is empty, all are searched.
	namespace string
}

// NewHandover makes no request.
func NewHandover(config *rest.Config, namespace string) (*Handover, error) {
	api, err := newClients(config)
	if err != nil {
		return nil, err
	}
	nodes := nodeClient{api.builtin.CoreV1().Nodes()}
	apps := api.builtin.AppsV1()
	return &Handover{
		clients:   api,
		nodes:     nodes,
		store:     newStore(api, namespace, func() bool { return false }),
		surger:    &surger{apps: apps, records: surgeRecords{nodes: nodes, apps: apps}},
		namespace: namespace,
	}, nil
}

// Change is one step in handing nodes over. Each can be repeated, so a handover that was cut
// short is finished by running it again.
type Change struct {
	// Object is "kind/name".
	Object, What string
	Apply        func(ctx context.Context) error
}

func (h *Handover) nodeChange(node *corev1.Node, what string, edit func(*corev1.Node)) Change {
	return Change{Object: "node/" + node.Name, What: what, Apply: func(ctx context.Context) error {
		return h.nodes.edit(ctx, node.Name, string(node.UID), edit)
	}}
}

// liveLease returns a lease of that name which someone holds, or nil.
func (h *Handover) liveLease(ctx context.Context, namespace, name string) (*coordinationv1.Lease, error) {
	leases, err := h.clients.builtin.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil {
		return nil, err
	}
	for _, lease := range leases.Items {
		if held(lease.Spec) {
			return &lease, nil
		}
	}
	return nil, nil
}

func held(lease coordinationv1.LeaseSpec) bool {
	if ptr.Deref(lease.HolderIdentity, "") == "" || lease.RenewTime == nil || lease.LeaseDurationSeconds == nil {
		return false
	}
	return time.Since(lease.RenewTime.Time) < time.Duration(*lease.LeaseDurationSeconds)*time.Second
}
