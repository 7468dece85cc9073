package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// steering guides the scheduler: a taint keeps pods off a new node, and a toleration lets the planned ones on.
type steering struct{ pods typedcorev1.PodsGetter }

// JoinTaints implements adapter.Steerer.
func (*steering) JoinTaints() []model.Taint {
	return []model.Taint{{Key: translate.TaintJoining, Effect: model.NoSchedule}}
}

// Admit implements adapter.Steerer. A toleration is the one rule that may be added to a pod that exists.
func (s *steering) Admit(ctx context.Context, pod *model.Pod, instance string) error {
	key := splitName(pod.Name)
	pods := s.pods.Pods(key.Namespace)
	toleration := corev1.Toleration{
		Key: translate.TaintEarmarked, Operator: corev1.TolerationOpEqual, Value: translate.Earmark(instance), Effect: corev1.TaintEffectNoSchedule,
	}
	return gone(retry.RetryOnConflict(conflictRetry, func() error {
		before, err := pods.Get(ctx, key.Name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case string(before.UID) != pod.UID:
			return fmt.Errorf("pod %s: %w", pod.Name, adapter.ErrGone)
		case before.Spec.NodeName != "", slices.Contains(before.Spec.Tolerations, toleration):
			return nil
		}
		after := before.DeepCopy()
		after.Spec.Tolerations = append(after.Spec.Tolerations, toleration)
		patch, err := patchBetween(before, after)
		if err == nil {
			_, err = pods.Patch(ctx, key.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	}))
}
