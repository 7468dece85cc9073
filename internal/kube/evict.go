package kube

import (
	"context"
	"errors"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// evictor stops single pods.
type evictor struct {
	core typedcorev1.CoreV1Interface
	// budgets returns the disruption budgets as last seen. They serve only to explain a refusal.
	budgets func() []model.DisruptionBudget
}

// evict asks the Eviction API. With force, a pod that it refuses is deleted.
func (e *evictor) evict(ctx context.Context, pod *model.Pod, force bool, outcome *disrupt.Outcome) error {
	key := splitName(pod.Name)
	options := metav1.NewPreconditionDeleteOptions(pod.UID)
	// The client would otherwise sit out the ten seconds that a budget without a fresh status asks for, ten times over.
	err := e.core.RESTClient().Post().Namespace(key.Namespace).Resource("pods").Name(key.Name).
		SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, DeleteOptions: options}).
		Do(ctx).Error()
	// A pod under two budgets is refused with status 500, and a webhook may refuse with any.
	refused := apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
	if refused && force {
		refused = false
		err = e.core.Pods(key.Namespace).Delete(ctx, key.Name, *options)
	}
	switch {
	case err == nil:
		outcome.Evicted = append(outcome.Evicted, pod)
	case refused:
		outcome.Blockers = append(outcome.Blockers, e.refusal(pod, err))
	case !errors.Is(goneOrReplaced(err), adapter.ErrGone):
		return err
	}
	return nil
}

// refusal blames a disruption budget that covers the pod, if any does.
func (e *evictor) refusal(pod *model.Pod, err error) model.Blocker {
	for _, budget := range e.budgets() {
		if budget.Selector.Matches(pod.Shape, nil) {
			return model.Blocker{Reason: model.NotEnoughPdb, Object: "poddisruptionbudget/" + budget.Name, Detail: "pod " + pod.Name + ": " + err.Error()}
		}
	}
	return model.Blocker{Reason: model.EvictionRefused, Object: "pod/" + pod.Name, Detail: err.Error()}
}
