package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// conflictRetry outlasts the flurry of writes that a new node gets from other controllers.
var conflictRetry = wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// ReadNode implements adapter.Cluster.
func (c *Cluster) ReadNode(ctx context.Context, node *model.Node) (*model.Node, error) {
	source, pods, err := c.read(ctx, node)
	if err != nil {
		return nil, err
	}
	fresh := c.translator.Node(source)
	fresh.PodsChanged = node.PodsChanged
	for i := range pods {
		c.mu.Lock()
		sizes := c.sizesFor(&pods[i])
		c.mu.Unlock()
		fresh.Pods = append(fresh.Pods, c.translator.PodOf(&pods[i], sizes))
	}
	slices.SortFunc(fresh.Pods, translate.ByName)
	return fresh, nil
}

// read returns a node and its unfinished pods.
func (c *Cluster) read(ctx context.Context, node *model.Node) (*corev1.Node, []corev1.Pod, error) {
	source, err := c.getNode(ctx, node.Name, node.UID)
	if err != nil {
		return nil, nil, err
	}
	pods, err := c.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name + "," + unfinished})
	if err != nil {
		return nil, nil, err
	}
	return source, pods.Items, nil
}

func (c *Cluster) getNode(ctx context.Context, name, uid string) (*corev1.Node, error) {
	node, err := c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err == nil && string(node.UID) != uid {
		return nil, fmt.Errorf("node %s: %w", name, adapter.ErrGone)
	}
	return node, gone(err)
}

// editNode applies an edit to the present node in one write. It is a patch, so that fields which
// this release does not know survive, and it holds only for the version that was edited.
func (c *Cluster) editNode(ctx context.Context, name, uid string, edit func(*corev1.Node)) error {
	return gone(retry.RetryOnConflict(conflictRetry, func() error {
		before, err := c.getNode(ctx, name, uid)
		if err != nil {
			return err
		}
		after := before.DeepCopy()
		edit(after)
		patch, err := patchBetween(before, after)
		if patch != nil {
			_, err = c.client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	}))
}

// patchBetween returns a patch that holds only for the version before, or nil if nothing differs.
// It clears that object's version.
func patchBetween[T metav1.Object](before, after T) ([]byte, error) {
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	if from, err := json.Marshal(before); err != nil || bytes.Equal(from, to) {
		return nil, err
	}
	before.SetResourceVersion("")
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, before)
}

// Mark implements adapter.Cluster.
func (c *Cluster) Mark(ctx context.Context, node *model.Node, mark model.Mark) error {
	return c.editNode(ctx, node.Name, node.UID, func(n *corev1.Node) { setMark(n, mark) })
}

// Join implements adapter.Labeler.
func (c *Cluster) Join(ctx context.Context, node *model.Node, labels model.Labels, mark model.Mark) error {
	return c.editNode(ctx, node.Name, node.UID, func(n *corev1.Node) {
		for key, value := range labels {
			if key != model.LabelNodeName {
				metav1.SetMetaDataLabel(&n.ObjectMeta, key, value)
			}
		}
		setMark(n, mark)
		dropTaint(n, translate.TaintJoining)
	})
}

// JoinTaints implements adapter.Steerer.
func (*Cluster) JoinTaints() []model.Taint {
	return []model.Taint{{Key: translate.TaintJoining, Effect: model.NoSchedule}}
}

// setMark closes a node with a cordon, which DaemonSets tolerate, or earmarks or discourages it with a taint. The
// cordon and the note that it is Neap's go in the same write, so no crash can part them.
func setMark(node *corev1.Node, mark model.Mark) {
	ours := node.Annotations[translate.AnnotationCordon] == "true" &&
		!setByAnother(node.ManagedFields, `"f:unschedulable"`)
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

// setByAnother reports whether the API server credits a field to someone other than Neap.
func setByAnother(entries []metav1.ManagedFieldsEntry, field string) bool {
	return slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != fieldManager && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.Raw, []byte(field))
	})
}

// Forget implements adapter.Cluster.
func (c *Cluster) Forget(ctx context.Context, node *model.Node, _ *v1alpha1.NodePool) error {
	if err := c.endSurges(ctx, node.UID); err != nil {
		return err
	}
	if err := c.SetFinalizer(ctx, node, false); err != nil {
		return err
	}
	return goneOrReplaced(c.client.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(node.UID)))
}

// SetFinalizer implements adapter.Finalizer.
func (c *Cluster) SetFinalizer(ctx context.Context, node *model.Node, wait bool) error {
	return c.editNode(ctx, node.Name, node.UID, func(n *corev1.Node) {
		// The API server adds no finalizer to an object that is being deleted.
		if !wait {
			controllerutil.RemoveFinalizer(n, translate.Finalizer)
		} else if n.DeletionTimestamp == nil {
			controllerutil.AddFinalizer(n, translate.Finalizer)
		}
	})
}

// Retire asks the controller to replace a node, and returns the node as it was.
func (c *Cluster) Retire(ctx context.Context, name string, retire bool) (*model.Node, error) {
	source, err := c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	node := c.translator.Node(source)
	if err := retirable(source, node, retire); err != nil {
		return nil, fmt.Errorf("node %s %w", name, err)
	}
	return node, c.editNode(ctx, name, node.UID, func(n *corev1.Node) {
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

// statusPatch returns a merge patch that holds only for that version of its object.
func statusPatch[T any](version string, status T) ([]byte, error) {
	return json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   T                 `json:"status"`
	}{metav1.ObjectMeta{ResourceVersion: version}, status})
}

func splitName(name string) types.NamespacedName {
	namespace, name, _ := strings.Cut(name, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func gone(err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: %w", adapter.ErrGone, err)
	}
	return err
}

// goneOrReplaced is gone for a call with a precondition on the UID, which fails as a conflict.
func goneOrReplaced(err error) error {
	if apierrors.IsConflict(err) {
		return fmt.Errorf("%w: %w", adapter.ErrGone, err)
	}
	return gone(err)
}
