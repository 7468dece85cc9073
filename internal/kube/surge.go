package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedappsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// endTimeout is how long a drain waits for its surges to be ended.
const endTimeout = 15 * time.Second

// surger raises a Deployment from one replica to two while its pod is evicted, and lowers it again.
type surger struct {
	apps    typedappsv1.DeploymentsGetter
	records surgeRecords
	evictor *evictor
	// mirror finds the nodes whose records are worth reading.
	mirror *mirror
	log    *slog.Logger
}

// evict evicts a pod once that leaves its Deployment with one that is ready. Until then it
// sees to it that a second pod is on its way.
func (s *surger) evict(ctx context.Context, pod *model.Pod, eviction disrupt.Eviction, outcome *disrupt.Outcome) error {
	kind, key := splitOwner(pod.Shape.Owner)
	if kind != "deployment" {
		return s.evictor.evict(ctx, pod, eviction.Force, outcome)
	}
	node := eviction.Node
	deployment, err := s.apps.Deployments(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return s.evictor.evict(ctx, pod, eviction.Force, outcome)
	}
	if err != nil {
		return err
	}
	surgedFor, err := s.surgedFor(ctx, deployment, node)
	if err != nil {
		return err
	}
	status := deployment.Status
	switch {
	case !pod.Ready:
		// It serves nobody, so there is nothing to keep up.
	case deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		// Its owner has said that two of its pods must never run at once.
	case *deployment.Spec.Replicas == 1:
		return s.begin(ctx, deployment, pod, node, outcome)
	case surgedFor != nil && (surgedFor != node || status.ObservedGeneration != deployment.Generation || status.AvailableReplicas < 2):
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
	s.settle(ctx, node, deployment)
	return nil
}

// surgedFor returns the node for whose drain a Deployment has been raised, which may be another than the one at hand, or nil.
func (s *surger) surgedFor(ctx context.Context, deployment *appsv1.Deployment, atHand *model.Node) (*model.Node, error) {
	uid, labelled := deployment.Labels[labelSurge]
	if !labelled {
		return nil, nil
	}
	node := atHand
	if uid != atHand.UID {
		nodes := s.mirror.View().Nodes
		i := slices.IndexFunc(nodes, func(n *model.Node) bool { return n.UID == uid })
		if i < 0 {
			return nil, nil
		}
		node = nodes[i]
	}
	recorded, err := s.records.has(ctx, node, deployment)
	if !recorded || err != nil {
		return nil, unlessGone(err)
	}
	return node, nil
}

func (s *surger) begin(ctx context.Context, deployment *appsv1.Deployment, pod *model.Pod, node *model.Node, outcome *disrupt.Outcome) error {
	name := keyOf(deployment).String()
	if err := s.records.add(ctx, node, name); err != nil {
		return err
	}
	err := s.edit(ctx, deployment, func(edited *appsv1.Deployment) {
		metav1.SetMetaDataLabel(&edited.ObjectMeta, labelSurge, node.UID)
		edited.Spec.Replicas = new(int32(2))
	})
	switch {
	case apierrors.IsForbidden(err):
		outcome.Blockers = append(outcome.Blockers, model.Blocker{
			Reason: model.AwaitingSurge, Object: pod.Shape.Owner, Detail: err.Error(), Remedy: "install the chart with surge=true",
		})
		return s.records.remove(ctx, node, name)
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
func (s *surger) settle(ctx context.Context, node *model.Node, deployment *appsv1.Deployment) {
	unseen := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		fresh, err := s.apps.Deployments(deployment.Namespace).Get(ctx, deployment.Name, metav1.GetOptions{})
		return err == nil && fresh.Status.AvailableReplicas < 2, err
	})
	if unseen == nil {
		s.warn(node, s.end(ctx, node, keyOf(deployment).String()))
	}
}

// tryEndAll is endAll for a step that must go ahead regardless. Whether a Deployment can be changed is up to
// its owner, who must not be able to hold a node that way. What fails stays on the node's record.
func (s *surger) tryEndAll(ctx context.Context, node *model.Node) {
	ctx, cancel := context.WithTimeout(ctx, endTimeout)
	defer cancel()
	s.warn(node, s.endAll(ctx, node))
}

func (s *surger) warn(node *model.Node, err error) {
	if unlessGone(err) != nil {
		s.log.Warn("could not take back the second replica of a surge", "node", node.Name, "error", err)
	}
}

// endLeftovers tries again to end the surges of drains that have been undone.
func (s *surger) endLeftovers(ctx context.Context) {
	for _, node := range s.mirror.openNodesWithSurges() {
		// The view may not show yet that another drain has begun.
		fresh, err := s.records.nodes.get(ctx, node.Name, node.UID)
		if err == nil && !isClosed(fresh) {
			s.tryEndAll(ctx, node)
		}
	}
}

// endAll takes back the replicas that were added for a node's drain. A ReplicaSet sheds the pod that is least ready.
func (s *surger) endAll(ctx context.Context, node *model.Node) error {
	surges, err := s.records.list(ctx, node)
	if err != nil {
		return err
	}
	var errs []error
	for _, name := range surges {
		errs = append(errs, s.end(ctx, node, name))
	}
	return errors.Join(errs...)
}

// end lowers a Deployment that is on the node's record, and then takes it off.
func (s *surger) end(ctx context.Context, node *model.Node, name string) error {
	key := splitName(name)
	deployment, err := s.apps.Deployments(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err == nil {
		err = s.edit(ctx, deployment, func(edited *appsv1.Deployment) { endSurge(edited, node.UID) })
	}
	if ignoreGone(err) != nil {
		return fmt.Errorf("deployment %s: %w", name, err)
	}
	return s.records.remove(ctx, node, name)
}

func endSurge(deployment *appsv1.Deployment, nodeUID string) {
	if deployment.Labels[labelSurge] != nodeUID {
		return
	}
	// Any other number is someone else's doing.
	if *deployment.Spec.Replicas == 2 {
		deployment.Spec.Replicas = new(int32(1))
	}
	delete(deployment.Labels, labelSurge)
}

// edit applies an edit unless the Deployment's spec has changed since it was read.
func (s *surger) edit(ctx context.Context, read *appsv1.Deployment, edit func(*appsv1.Deployment)) error {
	deployments := s.apps.Deployments(read.Namespace)
	reread := func() (*appsv1.Deployment, error) {
		present, err := deployments.Get(ctx, read.Name, metav1.GetOptions{})
		if err == nil && (present.UID != read.UID || present.Generation != read.Generation) {
			return nil, fmt.Errorf("deployment %s changed while it was being scaled", keyOf(read))
		}
		return present, err
	}
	return ignoreGone(editObject(ctx, deployments, reread, edit))
}
