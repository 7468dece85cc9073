package manifest

import (
	"cmp"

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
		MinReplicas     *int32 `json:"minReplicas"`
		MaxReplicas     *int32 `json:"maxReplicas"`
		MinReplicaCount *int32 `json:"minReplicaCount"`
		MaxReplicaCount *int32 `json:"maxReplicaCount"`
	} `json:"spec"`
}

// scalers are by the key of their targets.
type scalers map[string]*scaler

func scalersOf(in *Input) scalers {
	byTarget := scalers{}
	for _, s := range each[*scaler](in) {
		target := s.Spec.ScaleTargetRef
		byTarget[ownerKey(cmp.Or(target.Kind, "Deployment"), s.Namespace, target.Name)] = s
	}
	return byTarget
}

// bound returns the replicas that the scaler would leave a workload with, whatever its metrics say.
func (s *scaler) bound(replicas int) int {
	// A HorizontalPodAutoscaler leaves alone a workload that someone has scaled to nothing.
	if replicas == 0 && s.Spec.MinReplicaCount == nil {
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
