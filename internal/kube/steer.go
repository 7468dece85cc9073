package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// Admit implements adapter.Steerer. A toleration is the one rule that may be added to a pod that exists.
func (c *Cluster) Admit(ctx context.Context, pod *model.Pod, instance string) error {
	key := splitName(pod.Name)
	pods := c.client.CoreV1().Pods(key.Namespace)
	pass := corev1.Toleration{Key: translate.TaintEarmarked, Operator: corev1.TolerationOpEqual, Value: translate.Earmark(instance), Effect: corev1.TaintEffectNoSchedule}
	return gone(retry.RetryOnConflict(conflictRetry, func() error {
		before, err := pods.Get(ctx, key.Name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case string(before.UID) != pod.UID:
			return fmt.Errorf("pod %s: %w", pod.Name, adapter.ErrGone)
		case before.Spec.NodeName != "", slices.Contains(before.Spec.Tolerations, pass):
			return nil
		}
		after := before.DeepCopy()
		after.Spec.Tolerations = append(after.Spec.Tolerations, pass)
		patch, err := patchBetween(before, after)
		if err == nil {
			_, err = pods.Patch(ctx, key.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	}))
}
