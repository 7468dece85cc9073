package translate

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/internal/model"
)

// Daemons returns the shapes of the pods that a new node would get. It leaves out, with a warning, each DaemonSet whose
// pods no node could run, and each for which the quotas have no room once the earlier ones have had a pod each.
func (t *Translator) Daemons(sets []*appsv1.DaemonSet, quotas Quotas) (daemons []*model.Shape, leftOut []model.Warning) {
	for _, set := range sets {
		pod := t.DaemonPod(set)
		shape, blocker := t.Daemon(set)
		if blocker != nil {
			leftOut = append(leftOut, model.Warning{
				Reason: model.DaemonBlocked, Object: shape.Owner, Detail: "gets no room on new nodes, as its pods cannot be scheduled: " + blocker.Detail,
			})
			continue
		}
		refusal := quotas.Take(pod, 1)
		if refusal == "" {
			daemons = append(daemons, shape)
			continue
		}
		leftOut = append(leftOut, model.Warning{
			Reason: model.DaemonOverQuota, Object: shape.Owner, Detail: "gets no room on new nodes, as its next pod would be refused: " + refusal,
		})
	}
	return daemons, leftOut
}

// Daemon returns the shape of the pod that a DaemonSet puts on each node, and what keeps that from being scheduled, if anything.
// The name of another scheduler is no such thing: nothing shows whether that one runs.
func (t *Translator) Daemon(set *appsv1.DaemonSet) (*model.Shape, *model.Blocker) {
	pod := t.DaemonPod(set)
	shape, ofClaims := t.shape(pod, nil)
	if len(pod.Spec.SchedulingGates) > 0 {
		return shape, refusal(pod, ofClaims)
	}
	return shape, ofClaims
}

// DaemonPod returns that pod as the API server would store it.
func (t *Translator) DaemonPod(set *appsv1.DaemonSet) *corev1.Pod {
	pod := t.Admit(FromTemplate("DaemonSet", set, &set.Spec.Template))
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	// The DaemonSet controller adds these.
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if pod.Spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return pod
}
