package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/neap/neap/internal/model"
)

// labelSurge is on a Deployment while Neap has raised it from one replica to two. Its value is the
// UID of the node being drained. It is written with the replicas, so any process can undo both.
const labelSurge = "neap.dev/surge"

// surge reports whether the pod can go without leaving its Deployment with nothing ready. If not,
// it sees to it that a second pod is on its way.
func (d *drain) surge(ctx context.Context, pod tenant) (covered bool, err error) {
	name, isDeployment := strings.CutPrefix(pod.Shape.Owner, "deployment/")
	if !isDeployment || !pod.Ready {
		return true, nil
	}
	key := splitName(name)
	deployment, err := d.client.AppsV1().Deployments(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return apierrors.IsNotFound(err), ignoreGone(err)
	}
	_, surged := deployment.Labels[labelSurge]
	switch {
	case deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		// Its owner has said that two of its pods must never run at once.
		return true, nil
	case *deployment.Spec.Replicas == 1:
		err = d.editDeployment(ctx, deployment, func(edited *appsv1.Deployment) {
			metav1.SetMetaDataLabel(&edited.ObjectMeta, labelSurge, d.Node.UID)
			edited.Spec.Replicas = new(int32(2))
		})
		if apierrors.IsForbidden(err) {
			d.progress.Blockers = append(d.progress.Blockers, model.Blocker{
				Reason: model.AwaitingSurge, Object: pod.Shape.Owner, Detail: err.Error(), Remedy: "install the chart with surge=true",
			})
			return false, nil
		}
	case !surged:
		return true, nil
	default:
		status := deployment.Status
		covered = deployment.Labels[labelSurge] == d.Node.UID && status.ObservedGeneration == deployment.Generation && status.AvailableReplicas >= 2
	}
	if covered {
		d.surged = append(d.surged, deployment)
	} else {
		d.waitFor(model.AwaitingSurge, pod.Shape.Owner, "its new pod is not ready yet")
	}
	return covered, err
}

// settleSurges ends the surges of workloads that have left the node.
//
// A ReplicaSet that shrinks before it has seen an eviction sheds the new pod, and is left with
// none. One that shrinks long after has made a third pod, for which a machine might be bought.
// So a surge ends as soon as the Deployment shows the eviction, or else at the next step.
func (d *drain) settleSurges(ctx context.Context, tenants []tenant) error {
	keep := map[string]bool{}
	for _, pod := range tenants {
		keep[pod.Shape.Owner] = keep[pod.Shape.Owner] || !pod.Terminating
	}
	for _, deployment := range d.surged {
		if !slices.ContainsFunc(d.progress.Evicted, func(pod *model.Pod) bool { return pod.Shape.Owner == workload(deployment) }) {
			continue
		}
		unseen := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Second, true, func(ctx context.Context) (bool, error) {
			fresh, err := d.client.AppsV1().Deployments(deployment.Namespace).Get(ctx, deployment.Name, metav1.GetOptions{})
			return err == nil && fresh.Status.AvailableReplicas < 2, err
		})
		keep[workload(deployment)] = unseen != nil
	}
	return d.endSurges(ctx, d.Node.UID, keep)
}

func workload(deployment *appsv1.Deployment) string {
	return "deployment/" + keyOf(deployment).String()
}

// endSurges takes back the replicas that were added for a node's drain, except from the
// workloads to keep. A ReplicaSet sheds the pod that is least ready.
func (c *Cluster) endSurges(ctx context.Context, uid string, keep map[string]bool) error {
	surged, err := c.client.AppsV1().Deployments("").List(ctx, metav1.ListOptions{LabelSelector: labelSurge + "=" + uid})
	if err != nil {
		return err
	}
	var errs []error
	for i := range surged.Items {
		if deployment := &surged.Items[i]; !keep[workload(deployment)] {
			errs = append(errs, c.editDeployment(ctx, deployment, func(edited *appsv1.Deployment) {
				// Any other number is someone else's doing.
				if _, still := edited.Labels[labelSurge]; still && *edited.Spec.Replicas == 2 {
					edited.Spec.Replicas = new(int32(1))
				}
				delete(edited.Labels, labelSurge)
			}))
		}
	}
	return errors.Join(errs...)
}

// editDeployment applies an edit unless the Deployment's spec has changed since it was read.
func (c *Cluster) editDeployment(ctx context.Context, read *appsv1.Deployment, edit func(*appsv1.Deployment)) error {
	deployments := c.client.AppsV1().Deployments(read.Namespace)
	return ignoreGone(retry.RetryOnConflict(conflictRetry, func() error {
		before, err := deployments.Get(ctx, read.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if before.UID != read.UID || before.Generation != read.Generation {
			return fmt.Errorf("deployment %s changed while it was being scaled", keyOf(read))
		}
		after := before.DeepCopy()
		edit(after)
		patch, err := patchBetween(before, after)
		if patch != nil {
			_, err = deployments.Patch(ctx, read.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	}))
}

func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
