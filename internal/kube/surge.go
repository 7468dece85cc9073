package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedappsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/util/retry"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// labelSurge is on a Deployment while Neap has raised it from one replica to two. Its value is the
// UID of the node being drained. It is written with the replicas, so any process can undo both.
const labelSurge = "neap.dev/surge"

// surger raises a Deployment from one replica to two while its pod is evicted, and lowers it again.
type surger struct {
	apps    typedappsv1.DeploymentsGetter
	evictor *evictor
}

// evict evicts a pod once that leaves its Deployment with one that is ready. Until then it
// sees to it that a second pod is on its way.
func (s *surger) evict(ctx context.Context, pod *model.Pod, eviction disrupt.Eviction, outcome *disrupt.Outcome) error {
	name, isDeployment := strings.CutPrefix(pod.Shape.Owner, "deployment/")
	if !isDeployment {
		return s.evictor.evict(ctx, pod, eviction.Force, outcome)
	}
	key := splitName(name)
	node := eviction.Node.UID
	deployment, err := s.apps.Deployments(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return s.evictor.evict(ctx, pod, eviction.Force, outcome)
	}
	if err != nil {
		return err
	}
	surgedFor, surged := deployment.Labels[labelSurge]
	status := deployment.Status
	switch {
	case !pod.Ready:
		// It serves nobody, so there is nothing to keep up.
	case deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		// Its owner has said that two of its pods must never run at once.
	case *deployment.Spec.Replicas == 1:
		return s.begin(ctx, deployment, pod, node, outcome)
	case surged && (surgedFor != node || status.ObservedGeneration != deployment.Generation || status.AvailableReplicas < 2):
		awaitSurge(pod, outcome)
		return nil
	}
	before := len(outcome.Evicted)
	if err := s.evictor.evict(ctx, pod, eviction.Force, outcome); err != nil {
		return err
	}
	if surgedFor != node || len(outcome.Evicted) == before {
		return nil
	}
	return s.settle(ctx, deployment)
}

func (s *surger) begin(ctx context.Context, deployment *appsv1.Deployment, pod *model.Pod, node string, outcome *disrupt.Outcome) error {
	err := s.edit(ctx, deployment, func(edited *appsv1.Deployment) {
		metav1.SetMetaDataLabel(&edited.ObjectMeta, labelSurge, node)
		edited.Spec.Replicas = new(int32(2))
	})
	switch {
	case apierrors.IsForbidden(err):
		outcome.Blockers = append(outcome.Blockers, model.Blocker{
			Reason: model.AwaitingSurge, Object: pod.Shape.Owner, Detail: err.Error(), Remedy: "install the chart with surge=true",
		})
		return nil
	case err == nil:
		awaitSurge(pod, outcome)
	}
	return err
}

func awaitSurge(pod *model.Pod, outcome *disrupt.Outcome) {
	outcome.Surged = append(outcome.Surged, pod)
	outcome.Blockers = append(outcome.Blockers, model.Blocker{Reason: model.AwaitingSurge, Object: pod.Shape.Owner, Detail: "has a new pod that is not ready yet"})
}

// settle ends the surge of a Deployment whose old pod has just been evicted.
//
// A ReplicaSet that shrinks before it has seen an eviction sheds the new pod, and is left with
// none. One that shrinks long after has made a third pod, for which a machine might be bought.
// So a surge ends as soon as the Deployment shows the eviction, or else once the node has no work.
func (s *surger) settle(ctx context.Context, deployment *appsv1.Deployment) error {
	unseen := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		fresh, err := s.apps.Deployments(deployment.Namespace).Get(ctx, deployment.Name, metav1.GetOptions{})
		return err == nil && fresh.Status.AvailableReplicas < 2, err
	})
	if unseen != nil {
		return nil
	}
	return s.edit(ctx, deployment, endSurge)
}

// endAll takes back the replicas that were added for a node's drain. A ReplicaSet sheds the pod that is least ready.
func (s *surger) endAll(ctx context.Context, uid string) error {
	surged, err := s.apps.Deployments("").List(ctx, metav1.ListOptions{LabelSelector: labelSurge + "=" + uid})
	if err != nil {
		return err
	}
	var errs []error
	for i := range surged.Items {
		errs = append(errs, s.edit(ctx, &surged.Items[i], endSurge))
	}
	return errors.Join(errs...)
}

func endSurge(deployment *appsv1.Deployment) {
	// Any other number is someone else's doing.
	if _, still := deployment.Labels[labelSurge]; still && *deployment.Spec.Replicas == 2 {
		deployment.Spec.Replicas = new(int32(1))
	}
	delete(deployment.Labels, labelSurge)
}

// edit applies an edit unless the Deployment's spec has changed since it was read.
func (s *surger) edit(ctx context.Context, read *appsv1.Deployment, edit func(*appsv1.Deployment)) error {
	deployments := s.apps.Deployments(read.Namespace)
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
