package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// annotationAdopted is on a node that Neap did not launch, and that release is to give back.
const annotationAdopted = "neap.dev/adopted"

// Selection picks nodes: those that are named, or else those that match a label selector.
type Selection struct {
	Names    []string
	Selector string
}

// Change is one step in handing nodes over. Each can be repeated, so a handover that was cut
// short is finished by running it again.
type Change struct {
	// Object is "kind/name".
	Object, What string
	Apply        func(ctx context.Context) error
}

// Adoption returns the changes that give nodes to a pool. It refuses unless all can be adopted.
func (c *Cluster) Adoption(ctx context.Context, selection Selection, pool string) ([]Change, error) {
	nodes, err := c.selectNodes(ctx, selection)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("no node matches %s", selection.Selector)
	}
	claims, err := c.karpenterClaims(ctx)
	if err != nil {
		return nil, err
	}
	var (
		changes       []Change
		refusals      []error
		fromKarpenter bool
	)
	for _, node := range nodes {
		claim := claims[node.Spec.ProviderID]
		if why := c.unadoptable(&node, claim, pool); why != "" {
			refusals = append(refusals, fmt.Errorf("node %s %s", node.Name, why))
		}
		what := "join pool " + pool
		if claim != nil || slices.Contains(node.Finalizers, translate.FinalizerKarpenter) {
			what = what + ", and drop Karpenter's finalizer and ownership"
			fromKarpenter = true
		}
		// The node goes first: while the claim owns it, only the claim's finalizer keeps it from being collected.
		changes = append(changes, c.nodeChange(&node, what, func(n *corev1.Node) { adopt(n, pool) }))
		if claim != nil {
			changes = append(changes, c.karpenterClaimChange(claim, false))
		}
	}
	if fromKarpenter {
		refusals = append(refusals, c.checkKarpenterStopped(ctx))
	}
	return changes, errors.Join(refusals...)
}

func (c *Cluster) unadoptable(node *corev1.Node, claim *karpenterClaim, pool string) string {
	switch owner := node.Labels[model.LabelPool]; {
	case owner != "" && owner != pool:
		return "already belongs to pool " + owner
	case node.DeletionTimestamp != nil, claim != nil && claim.GetDeletionTimestamp() != nil:
		return "is being deleted"
	case node.Spec.ProviderID == "":
		return "has no spec.providerID, so its machine is unknown"
	case c.translator.Node(node).ControlPlane:
		return "runs the control plane"
	}
	return ""
}

func adopt(node *corev1.Node, pool string) {
	if node.Labels[model.LabelPool] == "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, annotationAdopted, "true")
	}
	metav1.SetMetaDataLabel(&node.ObjectMeta, model.LabelPool, pool)
	detachFromKarpenter(node)
}

func (c *Cluster) nodeChange(node *corev1.Node, what string, edit func(*corev1.Node)) Change {
	return Change{Object: "node/" + node.Name, What: what, Apply: func(ctx context.Context) error {
		return c.editNode(ctx, node.Name, string(node.UID), edit)
	}}
}

func (c *Cluster) selectNodes(ctx context.Context, selection Selection) ([]corev1.Node, error) {
	all, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selection.Selector})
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

// liveLease returns a lease of that name which someone holds, or nil.
func (c *Cluster) liveLease(ctx context.Context, namespace, name string) (*coordinationv1.Lease, error) {
	leases, err := c.client.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil {
		return nil, err
	}
	for _, lease := range leases.Items {
		if s := lease.Spec; s.HolderIdentity != nil && *s.HolderIdentity != "" && s.RenewTime != nil && s.LeaseDurationSeconds != nil &&
			time.Since(s.RenewTime.Time) < time.Duration(*s.LeaseDurationSeconds)*time.Second {
			return &lease, nil
		}
	}
	return nil, nil
}

// CheckPool returns an error unless the cluster has a NodePool of that name.
func (c *Cluster) CheckPool(ctx context.Context, name string) error {
	if _, err := c.pools.Get(ctx, name, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("pool %s: %w", name, err)
	}
	return nil
}
