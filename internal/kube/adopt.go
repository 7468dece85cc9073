package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// annotationAdopted is on a node that Neap did not launch, and that release is to give back.
const annotationAdopted = "neap.dev/adopted"

// Adoption returns the changes that give nodes to a pool. It refuses unless all can be adopted.
func (h *Handover) Adoption(ctx context.Context, selection Selection, pool string) ([]Change, error) {
	nodes, err := h.nodes.selected(ctx, selection)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("no node matches %s", selection.Selector)
	}
	claims, err := h.karpenterClaims(ctx)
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
		if why := unadoptable(&node, claim, pool); why != "" {
			refusals = append(refusals, fmt.Errorf("node %s %s", node.Name, why))
		}
		what := "join pool " + pool
		if claim != nil || slices.Contains(node.Finalizers, translate.FinalizerKarpenter) {
			what += ", and drop Karpenter's finalizer and ownership"
			fromKarpenter = true
		}
		// The node goes first: while the claim owns it, only the claim's finalizer keeps it from being collected.
		changes = append(changes, h.nodeChange(&node, what, func(n *corev1.Node) { adopt(n, pool) }))
		if claim != nil {
			changes = append(changes, h.karpenterClaimChange(claim, false))
		}
	}
	if fromKarpenter {
		refusals = append(refusals, h.checkKarpenterStopped(ctx))
	}
	return changes, errors.Join(refusals...)
}

// unadoptable says why a node cannot join the pool, or returns "".
func unadoptable(node *corev1.Node, claim *karpenterClaim, pool string) string {
	switch owner := node.Labels[model.LabelPool]; {
	case owner != "" && owner != pool:
		return "already belongs to pool " + owner
	case node.DeletionTimestamp != nil, claim != nil && claim.GetDeletionTimestamp() != nil:
		return "is being deleted"
	case node.Spec.ProviderID == "":
		return "has no spec.providerID, so its machine is unknown"
	case translate.New().Node(node).ControlPlane:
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

// CheckPool returns an error unless the cluster has a NodePool of that name.
func (h *Handover) CheckPool(ctx context.Context, name string) error {
	if _, err := h.clients.pools.Get(ctx, name, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("pool %s: %w", name, err)
	}
	return nil
}
