package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/neap/neap/internal/engine/adapter"
)

// nodeClient reads and edits nodes past every cache. Given a UID, it never takes a later node of the name for that one.
type nodeClient struct{ api typedcorev1.NodeInterface }

func (c nodeClient) get(ctx context.Context, name, uid string) (*corev1.Node, error) {
	node, err := c.api.Get(ctx, name, metav1.GetOptions{})
	if err == nil && string(node.UID) != uid {
		return nil, fmt.Errorf("node %s: %w", name, adapter.ErrGone)
	}
	return node, gone(err)
}

func (c nodeClient) edit(ctx context.Context, name, uid string, edit func(*corev1.Node)) error {
	read := func() (*corev1.Node, error) { return c.get(ctx, name, uid) }
	return gone(editObject(ctx, c.api, read, edit))
}

// Selection picks nodes: those that are named, or else those that match a label selector.
type Selection struct {
	Names    []string
	Selector string
}

// selected returns an error if a node that is named does not exist.
func (c nodeClient) selected(ctx context.Context, selection Selection) ([]corev1.Node, error) {
	all, err := c.api.List(ctx, metav1.ListOptions{LabelSelector: selection.Selector})
	if err != nil {
		return nil, err
	}
	for _, name := range selection.Names {
		if !slices.ContainsFunc(all.Items, func(node corev1.Node) bool { return node.Name == name }) {
			return nil, fmt.Errorf("there is no node %s", name)
		}
	}
	return slices.DeleteFunc(all.Items, func(node corev1.Node) bool {
		return len(selection.Names) > 0 && !slices.Contains(selection.Names, node.Name)
	}), nil
}
