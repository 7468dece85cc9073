package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
)

// mix follows the description of Karpenter's own scheduling benchmark: five equal parts, of plain
// pods, zone spread, hostname spread, zone affinity and hostname anti-affinity.
func mix(random *rand.Rand, pods int) []metav1.Object {
	label := func(key string) map[string]string {
		return map[string]string{key: pick(random, "a", "b", "c", "d", "e", "f", "g")}
	}
	objects := make([]metav1.Object, pods)
	for i := range objects {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprintf("pod-%d", i), Labels: label("team")},
			Spec:       podSpec(pick[int64](random, 100, 250, 500, 1000, 1500), pick[int64](random, 100, 256, 512, 1024, 2048, 4096)),
		}
		switch 5 * i / pods {
		case 1:
			pod.Spec.TopologySpreadConstraints = spread(corev1.LabelTopologyZone, label("team"))
		case 2:
			pod.Spec.TopologySpreadConstraints = spread(corev1.LabelHostname, label("team"))
		case 3:
			pod.Labels = label("cell")
			pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: term(corev1.LabelTopologyZone, pod.Labels),
			}}
		case 4:
			pod.Labels = map[string]string{"app": "proxy"}
			pod.Spec.Affinity = onePerNode(pod.Labels)
		}
		objects[i] = pod
	}
	return objects
}

// MixCatalog is the 400 incrementing types that go with the mix, on demand in three zones.
func MixCatalog() []cloud.MachineType {
	types := fake.Incrementing(400)
	for i := range types {
		types[i].Offerings = slices.DeleteFunc(types[i].Offerings, func(o cloud.Offering) bool { return o.CapacityType != cloud.OnDemand })
	}
	return types
}
