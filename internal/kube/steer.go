package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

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
	read := func() (*corev1.Pod, error) {
		present, err := pods.Get(ctx, key.Name, metav1.GetOptions{})
		if err == nil && string(present.UID) != pod.UID {
			return nil, fmt.Errorf("pod %s: %w", pod.Name, adapter.ErrGone)
		}
		return present, err
	}
	return gone(editObject(ctx, pods, read, func(p *corev1.Pod) {
		if p.Spec.NodeName == "" && !slices.Contains(p.Spec.Tolerations, toleration) {
			p.Spec.Tolerations = append(p.Spec.Tolerations, toleration)
		}
	}))
}
