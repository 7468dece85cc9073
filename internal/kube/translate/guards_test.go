package translate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichPodsAreProtectedAsJobs(t *testing.T) {
	for name, test := range map[string]struct {
		kind        string
		restart     corev1.RestartPolicy
		safeToEvict string
		job         bool
	}{
		"a Job's":             {kind: "Job", job: true},
		"a step of a flow":    {kind: "Workflow", restart: corev1.RestartPolicyNever, job: true},
		"one that is retried": {kind: "Workflow", restart: corev1.RestartPolicyOnFailure, job: true},
		"a service's":         {kind: "ReplicaSet", restart: corev1.RestartPolicyAlways},
		"one that opts in":    {kind: "Job", restart: corev1.RestartPolicyNever, safeToEvict: "true"},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: test.restart}}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: test.kind, Name: "owner", Controller: new(true)}}
		if test.safeToEvict != "" {
			pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": test.safeToEvict}
		}
		if got := New().Pod(pod).Shape.Guards.Job; got != test.job {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
