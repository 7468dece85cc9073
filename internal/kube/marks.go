package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// marker writes what Neap keeps on a node: its mark, its labels and its finalizer.
type marker struct{ nodes nodeClient }

// Mark implements adapter.Cluster.
func (m *marker) Mark(ctx context.Context, node *model.Node, mark model.Mark) error {
	return m.nodes.edit(ctx, node.Name, node.UID, func(n *corev1.Node) { setMark(n, mark) })
}

// Join implements adapter.Labeler.
func (m *marker) Join(ctx context.Context, node *model.Node, labels, annotations model.Labels, mark model.Mark) error {
	return m.nodes.edit(ctx, node.Name, node.UID, func(n *corev1.Node) {
		for key, value := range labels {
			if key != model.LabelNodeName {
				metav1.SetMetaDataLabel(&n.ObjectMeta, key, value)
			}
		}
		for key, value := range annotations {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, value)
		}
		setMark(n, mark)
		dropTaint(n, translate.TaintJoining)
	})
}

// SetFinalizer implements adapter.Finalizer.
func (m *marker) SetFinalizer(ctx context.Context, node *model.Node, wait bool) error {
	if wait {
		return m.nodes.edit(ctx, node.Name, node.UID, addFinalizer)
	}
	return m.nodes.edit(ctx, node.Name, node.UID, dropFinalizer)
}

func addFinalizer(node *corev1.Node) {
	// The API server adds no finalizer to an object that is being deleted.
	if node.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(node, translate.Finalizer)
	}
}

func dropFinalizer(node *corev1.Node) { controllerutil.RemoveFinalizer(node, translate.Finalizer) }

// setMark closes a node with a cordon, which DaemonSets tolerate, or earmarks or discourages it with a taint. The
// cordon and the note that it is Neap's go in the same write, so no crash can part them.
func setMark(node *corev1.Node, mark model.Mark) {
	ours := node.Annotations[translate.AnnotationCordon] == "true" &&
		!setByAnother(node.ManagedFields, `"f:unschedulable"`)
	wasClosed := isClosed(node)
	delete(node.Annotations, translate.AnnotationCordon)
	delete(node.Annotations, translate.AnnotationMark)
	dropTaint(node, translate.TaintEarmarked)
	dropTaint(node, translate.TaintDiscouraged)
	if mark != model.Closed {
		restore(node)
	}
	if mark != model.Open {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, translate.AnnotationMark, string(mark))
	}
	// Closing a node begins its record of surges, and opening it drops one that is empty.
	if wasClosed != isClosed(node) {
		setSurges(node, surgesOf(node))
	}
	switch mark {
	case model.Held, model.Closed:
		if ours || !node.Spec.Unschedulable {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, translate.AnnotationCordon, "true")
			node.Spec.Unschedulable = true
		}
		return
	case model.Earmarked:
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: translate.TaintEarmarked, Value: translate.Earmark(node.Spec.ProviderID), Effect: corev1.TaintEffectNoSchedule})
	case model.Discouraged:
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: translate.TaintDiscouraged, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	dropTaint(node, translate.TaintJoining)
	if ours {
		node.Spec.Unschedulable = false
		// The node controller would lift it too, but the scheduler would meanwhile try the waiting pods in vain.
		dropTaint(node, corev1.TaintNodeUnschedulable)
	}
}

func dropTaint(node *corev1.Node, key string) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
