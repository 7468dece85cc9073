package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/neap/neap/internal/kube/translate"
)

const (
	karpenterLease     = "karpenter-leader-election"
	karpenterDisrupted = "karpenter.sh/disrupted"
)

var karpenterClaimResource = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}

// karpenterClaim is one of Karpenter's NodeClaims.
//
// Adoption disarms a claim and does not delete it. Karpenter terminates, without a drain, every
// instance of its own that has no claim: one accidental restart would end the adopted fleet.
type karpenterClaim = unstructured.Unstructured

// karpenterClaims returns Karpenter's claims by provider id. There are none without its CRDs.
func (h *Handover) karpenterClaims(ctx context.Context) (map[string]*karpenterClaim, error) {
	list, err := h.clients.dynamic.Resource(karpenterClaimResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, ignoreGone(err)
	}
	claims := map[string]*karpenterClaim{}
	for _, claim := range list.Items {
		if id, _, _ := unstructured.NestedString(claim.Object, "status", "providerID"); id != "" {
			claims[id] = &claim
		}
	}
	return claims, nil
}

func (h *Handover) checkKarpenterStopped(ctx context.Context) error {
	lease, err := h.liveLease(ctx, metav1.NamespaceAll, karpenterLease)
	if lease != nil {
		return fmt.Errorf("the lease %s shows that Karpenter is running; stop it first: kubectl -n %s scale deployment karpenter --replicas=0",
			keyOf(lease), lease.Namespace)
	}
	return err
}

// karpenterClaimChange gives a claim its finalizer or takes it away. Without it, deleting the
// claim, its pool or its definition neither hangs nor touches the machine.
func (h *Handover) karpenterClaimChange(claim *karpenterClaim, armed bool) Change {
	what := "drop Karpenter's finalizer"
	edit := controllerutil.RemoveFinalizer
	if armed {
		what = "restore Karpenter's finalizer"
		edit = controllerutil.AddFinalizer
	}
	claims := h.clients.dynamic.Resource(karpenterClaimResource)
	return Change{Object: "nodeclaim.karpenter.sh/" + claim.GetName(), What: what, Apply: func(ctx context.Context) error {
		return retry.RetryOnConflict(conflictRetry, func() error {
			fresh, err := claims.Get(ctx, claim.GetName(), metav1.GetOptions{})
			if err == nil && edit(fresh, translate.FinalizerKarpenter) {
				_, err = claims.Update(ctx, fresh, metav1.UpdateOptions{})
			}
			return err
		})
	}}
}

func detachFromKarpenter(node *corev1.Node) {
	controllerutil.RemoveFinalizer(node, translate.FinalizerKarpenter)
	node.OwnerReferences = slices.DeleteFunc(node.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return strings.HasPrefix(owner.APIVersion, karpenterClaimResource.Group+"/")
	})
	// Karpenter was stopped with a removal in mind, which nothing would now finish or call off.
	dropTaint(node, karpenterDisrupted)
}

// attachToKarpenter redoes what Karpenter does once, when a node registers.
func attachToKarpenter(node *corev1.Node, claim *karpenterClaim) {
	detachFromKarpenter(node)
	controllerutil.AddFinalizer(node, translate.FinalizerKarpenter)
	node.OwnerReferences = append(node.OwnerReferences, metav1.OwnerReference{
		APIVersion: claim.GetAPIVersion(), Kind: claim.GetKind(), Name: claim.GetName(), UID: claim.GetUID(), BlockOwnerDeletion: new(true),
	})
}
