package kube

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// Withdraw implements disrupt.Balanced. Load balancers ignore cordons, and go by a label. The label
// and the note that it is Neap's go in the same write, so no crash can part them.
func (c *Cluster) Withdraw(ctx context.Context, node *model.Node) error {
	return c.editNode(ctx, node.Name, node.UID, func(n *corev1.Node) {
		if _, excluded := n.Labels[corev1.LabelNodeExcludeBalancers]; !excluded {
			metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, translate.AnnotationExcluded, "true")
		}
		if !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == model.TaintDraining }) {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: model.TaintDraining, Effect: corev1.TaintEffectNoSchedule})
		}
	})
}

// restore takes Withdraw back. It leaves a label that someone else has set, before or since.
func restore(node *corev1.Node) {
	if node.Annotations[translate.AnnotationExcluded] == "true" && !setByAnother(node.ManagedFields, `"f:`+corev1.LabelNodeExcludeBalancers+`"`) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	delete(node.Annotations, translate.AnnotationExcluded)
	dropTaint(node, model.TaintDraining)
}

// Undrain implements disrupt.Cluster.
func (c *Cluster) Undrain(ctx context.Context, node *model.Node) error {
	return errors.Join(c.editNode(ctx, node.Name, node.UID, restore), c.endSurges(ctx, node.UID))
}

// Evict implements disrupt.Cluster.
func (c *Cluster) Evict(ctx context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	var outcome disrupt.Outcome
	var errs []error
	for _, pod := range eviction.Pods {
		// Nothing would be bought for the second pod of an expendable one.
		if eviction.Surge && pod.Shape.Priority >= c.options.ExpendableBelow {
			errs = append(errs, c.surgeAndEvict(ctx, pod, eviction, &outcome))
		} else {
			errs = append(errs, c.evict(ctx, pod, eviction.Force, &outcome))
		}
	}
	return outcome, errors.Join(errs...)
}

// evict asks the Eviction API. With force, a pod that it refuses is deleted.
func (c *Cluster) evict(ctx context.Context, pod *model.Pod, force bool, outcome *disrupt.Outcome) error {
	key := splitName(pod.Name)
	options := metav1.NewPreconditionDeleteOptions(pod.UID)
	// The client would otherwise sit out the ten seconds that a budget without a fresh status asks for, ten times over.
	err := c.client.CoreV1().RESTClient().Post().Namespace(key.Namespace).Resource("pods").Name(key.Name).
		SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, DeleteOptions: options}).
		Do(ctx).Error()
	// A pod under two budgets is refused with status 500, and a webhook may refuse with any.
	refused := apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
	if refused && force {
		refused = false
		err = c.client.CoreV1().Pods(key.Namespace).Delete(ctx, key.Name, *options)
	}
	switch {
	case err == nil:
		outcome.Evicted = append(outcome.Evicted, pod)
	case refused:
		outcome.Blockers = append(outcome.Blockers, c.refusal(pod, err))
	case !errors.Is(goneOrReplaced(err), adapter.ErrGone):
		return err
	}
	return nil
}

// refusal blames a disruption budget that covers the pod, if any does.
func (c *Cluster) refusal(pod *model.Pod, err error) model.Blocker {
	for _, budget := range c.View().Budgets {
		if budget.Selector.Matches(pod.Shape, nil) {
			return model.Blocker{Reason: model.NotEnoughPdb, Object: "poddisruptionbudget/" + budget.Name, Detail: "pod " + pod.Name + ": " + err.Error()}
		}
	}
	return model.Blocker{Reason: model.EvictionRefused, Object: "pod/" + pod.Name, Detail: err.Error()}
}

// Lingering implements disrupt.Cluster. It waits for the volumes of the pods that left: until one is
// detached, its pod cannot start elsewhere, and a machine that is terminated first holds on to it for minutes.
// It also ends the surges that are left, as no pod on the node has need of one any more.
func (c *Cluster) Lingering(ctx context.Context, node *model.Node) ([]model.Blocker, error) {
	if err := c.endSurges(ctx, node.UID); err != nil {
		return nil, err
	}
	source, err := c.getNode(ctx, node.Name, node.UID)
	if err != nil {
		return nil, err
	}
	var blockers []model.Blocker
	for _, attached := range source.Status.VolumesAttached {
		driver, id, isCSI := strings.Cut(strings.TrimPrefix(string(attached.Name), "kubernetes.io/csi/"), "^")
		mounts := func(pod *model.Pod) bool {
			return slices.ContainsFunc(pod.Shape.Volumes, func(v model.Volume) bool { return v.Driver == driver && (v.ID == id || v.ID == "") })
		}
		if isCSI && !slices.ContainsFunc(node.Pods, mounts) {
			blockers = append(blockers, model.Blocker{Reason: model.VolumeAttached, Object: "volume/" + id, Detail: "is still attached"})
		}
	}
	return blockers, nil
}
