package manifest

import (
	"cmp"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// scaler is what bears on a plan of a HorizontalPodAutoscaler, in any version, or of KEDA's ScaledObject.
type scaler struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ScaleTargetRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"scaleTargetRef"`
		MinReplicas      *int32 `json:"minReplicas"`
		MaxReplicas      *int32 `json:"maxReplicas"`
		MinReplicaCount  *int32 `json:"minReplicaCount"`
		MaxReplicaCount  *int32 `json:"maxReplicaCount"`
		IdleReplicaCount *int32 `json:"idleReplicaCount"`
	} `json:"spec"`
}

// scalers are by the key of their targets.
type scalers map[string]*scaler

func scalersOf(in *Input) scalers {
	byTarget := scalers{}
	for _, s := range each[*scaler](in) {
		target := s.Spec.ScaleTargetRef
		key := ownerKey(cmp.Or(target.Kind, "Deployment"), s.Namespace, target.Name)
		// KEDA makes an HPA for each ScaledObject, which knows less than that.
		if byTarget[key] == nil || s.Kind == "ScaledObject" {
			byTarget[key] = s
		}
	}
	return byTarget
}

// bound returns the replicas that the scaler would leave a workload with, whatever its metrics say.
func (s *scaler) bound(replicas int) int {
	if paused, err := strconv.ParseUint(s.Annotations["autoscaling.keda.sh/paused-replicas"], 10, 31); err == nil {
		return int(paused)
	}
	if s.Annotations["autoscaling.keda.sh/paused"] == "true" {
		return replicas
	}
	// An HPA leaves alone a workload that someone has scaled to nothing, and KEDA one that is idle.
	if replicas == 0 && (s.Spec.MinReplicaCount == nil || s.Spec.IdleReplicaCount != nil) {
		return 0
	}
	if most := cmp.Or(s.Spec.MaxReplicas, s.Spec.MaxReplicaCount); most != nil && *most > 0 {
		replicas = min(replicas, int(*most))
	}
	if least := cmp.Or(s.Spec.MinReplicas, s.Spec.MinReplicaCount); least != nil {
		replicas = max(replicas, int(*least))
	}
	return replicas
}
