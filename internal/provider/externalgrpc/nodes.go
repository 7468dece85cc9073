package externalgrpc

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// nodeIndex finds Nodes by provider id. One list serves a whole round of removals.
type nodeIndex struct {
	client corev1client.NodeInterface

	mu     sync.Mutex
	byID   map[string]*corev1.Node
	listed time.Time
}

// unregistered is the node that Cluster Autoscaler makes up for a machine that has none.
func unregistered(id string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: id}, Spec: corev1.NodeSpec{ProviderID: id}}
}

func (n *nodeIndex) find(ctx context.Context, id string) (*corev1.Node, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if age := time.Since(n.listed); n.client != nil && (age > time.Minute || n.byID[id] == nil && age > time.Second) {
		list, err := n.client.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return nil, err
		}
		n.byID = map[string]*corev1.Node{}
		n.listed = time.Now()
		for _, node := range list.Items {
			kept := unregistered(node.Spec.ProviderID)
			kept.Name = node.Name
			kept.Labels = node.Labels
			kept.Annotations = node.Annotations
			n.byID[node.Spec.ProviderID] = kept
		}
	}
	return cmp.Or(n.byID[id], unregistered(id)), nil
}
