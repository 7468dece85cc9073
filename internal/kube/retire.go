package kube

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// Retirer leaves requests to replace nodes. It reads no more than the nodes that it is asked about.
type Retirer struct{ nodes nodeClient }

// NewRetirer makes no request.
func NewRetirer(config *rest.Config) (*Retirer, error) {
	client, err := Client(config)
	if err != nil {
		return nil, err
	}
	return &Retirer{nodes: nodeClient{client.CoreV1().Nodes()}}, nil
}

// Retire asks the controller to replace a node, and returns the node as it was.
func (r *Retirer) Retire(ctx context.Context, name string, retire bool) (*model.Node, error) {
	source, err := r.nodes.api.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	node := translate.New().Node(source)
	if err := retirable(source, node, retire); err != nil {
		return nil, fmt.Errorf("node %s %w", name, err)
	}
	return node, r.nodes.edit(ctx, name, node.UID, func(n *corev1.Node) {
		delete(n.Annotations, translate.AnnotationRetire)
		if retire {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, translate.AnnotationRetire, "true")
		}
	})
}

func retirable(source *corev1.Node, node *model.Node, retire bool) error {
	switch {
	case !retire && source.DeletionTimestamp != nil:
		return errors.New("has been deleted, which Kubernetes cannot take back")
	case retire && node.Pool == "":
		return errors.New("belongs to no pool of Neap's; take it over with neap adopt")
	default:
		return nil
	}
}
