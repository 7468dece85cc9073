package kube

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// drainer carries out the steps of a drain, from taking a node out of service to deleting it. It
// remembers nothing: all that a drain sets up is noted on the node or the Deployment, for any process to undo.
type drainer struct {
	nodes   nodeClient
	evictor *evictor
	surger  *surger
	// expendableBelow is the priority under which a pod is not worth a surge.
	expendableBelow int32
}

// Withdraw implements disrupt.Balanced. Load balancers ignore cordons, and go by a label. The label
// and the note that it is Neap's go in the same write, so no crash can part them.
func (d *drainer) Withdraw(ctx context.Context, node *model.Node) error {
	return d.nodes.edit(ctx, node.Name, node.UID, func(n *corev1.Node) {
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
func (d *drainer) Undrain(ctx context.Context, node *model.Node) error {
	d.surger.tryEndAll(ctx, node)
	return d.nodes.edit(ctx, node.Name, node.UID, restore)
}

// Evict implements disrupt.Cluster.
func (d *drainer) Evict(ctx context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	var outcome disrupt.Outcome
	var errs []error
	for _, pod := range eviction.Pods {
		// Nothing would be bought for the second pod of an expendable one, and that of one which runs alone could not start.
		if eviction.Surge && pod.Shape.Priority >= d.expendableBelow && !pod.Shape.RunsAlone() {
			errs = append(errs, d.surger.evict(ctx, pod, eviction, &outcome))
		} else {
			errs = append(errs, d.evictor.evict(ctx, pod, eviction.Force, &outcome))
		}
	}
	return outcome, errors.Join(errs...)
}

// Lingering implements disrupt.Cluster. It waits for the volumes of the pods that left: until one is
// detached, its pod cannot start elsewhere, and a machine that is terminated first holds on to it for minutes.
// It also ends the surges that are left, as no pod on the node has need of one any more.
func (d *drainer) Lingering(ctx context.Context, node *model.Node) ([]model.Blocker, error) {
	d.surger.tryEndAll(ctx, node)
	source, err := d.nodes.get(ctx, node.Name, node.UID)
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

// Forget implements adapter.Cluster. The surges go first, as their record goes with the node.
func (d *drainer) Forget(ctx context.Context, node *model.Node, _ *v1alpha1.NodePool) error {
	d.surger.tryEndAll(ctx, node)
	if err := d.nodes.edit(ctx, node.Name, node.UID, dropFinalizer); err != nil {
		return err
	}
	return goneOrReplaced(d.nodes.api.Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(node.UID)))
}
