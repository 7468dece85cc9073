package kube

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedappsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// A surge is stored in two places, and counts only if both agree.
const (
	// annotationSurges is on a node from when it is closed, and lists as "namespace/name" the Deployments
	// that Neap set out to surge for its drain. It is written first, where no tenant can write.
	annotationSurges = "neap.dev/surges"
	// labelSurge is on such a Deployment, and holds the node's UID. It is written with the replicas, so it
	// tells whether the second one is Neap's. Alone it means nothing, as the Deployment's owner can set it.
	labelSurge = "neap.dev/surge"
)

func surgesOf(node *corev1.Node) []string { return strings.Fields(node.Annotations[annotationSurges]) }

func setSurges(node *corev1.Node, surges []string) {
	if len(surges) == 0 && !isClosed(node) {
		delete(node.Annotations, annotationSurges)
		return
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, annotationSurges, strings.Join(surges, " "))
}

func isClosed(node *corev1.Node) bool {
	return model.Mark(node.Annotations[translate.AnnotationMark]) == model.Closed
}

// lacksRecord reports whether a node was closed by a release that stores a surge in the label alone.
func lacksRecord(node *corev1.Node) bool {
	_, recorded := node.Annotations[annotationSurges]
	return isClosed(node) && !recorded
}

// surgeRecords reads and writes annotationSurges.
type surgeRecords struct {
	nodes nodeClient
	apps  typedappsv1.DeploymentsGetter
}

// list returns the Deployments that are on a node's record.
func (r surgeRecords) list(ctx context.Context, node *model.Node) ([]string, error) {
	source, err := r.nodes.get(ctx, node.Name, node.UID)
	if err != nil {
		return nil, err
	}
	if lacksRecord(source) {
		return r.inherit(ctx, node)
	}
	return surgesOf(source), nil
}

// inherit makes the record of a node that lacks one. This is the one time that labels are believed,
// and only on Deployments that are exactly as a surge leaves them.
func (r surgeRecords) inherit(ctx context.Context, node *model.Node) ([]string, error) {
	labelled, err := r.apps.Deployments("").List(ctx, metav1.ListOptions{LabelSelector: labelSurge + "=" + node.UID})
	if err != nil {
		return nil, err
	}
	var surges []string
	for i := range labelled.Items {
		deployment := &labelled.Items[i]
		if *deployment.Spec.Replicas == 2 && !setByAnother(deployment.ManagedFields, `"f:`+labelSurge+`"`) {
			surges = append(surges, keyOf(deployment).String())
		}
	}
	return surges, r.nodes.edit(ctx, node.Name, node.UID, func(n *corev1.Node) {
		if lacksRecord(n) {
			setSurges(n, surges)
		}
	})
}

// has reports whether a Deployment is on a node's record.
func (r surgeRecords) has(ctx context.Context, node *model.Node, deployment *appsv1.Deployment) (bool, error) {
	surges, err := r.list(ctx, node)
	return slices.Contains(surges, keyOf(deployment).String()), err
}

func (r surgeRecords) add(ctx context.Context, node *model.Node, name string) error {
	// What an earlier release has left is found only while the node has no record.
	surges, err := r.list(ctx, node)
	if err != nil || slices.Contains(surges, name) {
		return err
	}
	return r.nodes.edit(ctx, node.Name, node.UID, func(n *corev1.Node) { setSurges(n, append(surgesOf(n), name)) })
}

func (r surgeRecords) remove(ctx context.Context, node *model.Node, name string) error {
	return r.nodes.edit(ctx, node.Name, node.UID, func(n *corev1.Node) {
		setSurges(n, slices.DeleteFunc(surgesOf(n), func(other string) bool { return other == name }))
	})
}
