// Package workload generates seeded workloads for the benchmarks.
package workload

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Generate returns the objects of a workload with exactly that many pods, DaemonSets aside.
func Generate(kind string, pods int, seed uint64) ([]metav1.Object, error) {
	random := rand.New(rand.NewPCG(seed, 0))
	switch kind {
	case "mix":
		return mix(random, pods), nil
	case "services":
		return append(daemons(), deployments(random, pods, 12, service)...), nil
	case "batch":
		return deployments(random, pods, 120, batch), nil
	case "gpu":
		return deployments(random, pods, 100, training), nil
	}
	return nil, fmt.Errorf("no workload is called %q; there are mix, services, batch and gpu", kind)
}

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func podSpec(millicores, mib int64) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app", Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(millicores, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(mib<<20, resource.BinarySI),
		},
	}}}}
}

func spread(key string, labels map[string]string) []corev1.TopologySpreadConstraint {
	return []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: labels},
	}}
}

func term(key string, labels map[string]string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: labels}}}
}

func onePerNode(labels map[string]string) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term(corev1.LabelHostname, labels)}}
}

// shaper draws the pod of one Deployment.
type shaper func(random *rand.Rand, labels map[string]string, replicas int) corev1.PodSpec

// deployments draws replica counts around a mean, with a long tail.
func deployments(random *rand.Rand, pods int, mean float64, shape shaper) []metav1.Object {
	var objects []metav1.Object
	for pods > 0 {
		replicas := min(pods, 1+int(random.ExpFloat64()*mean))
		pods -= replicas
		name := fmt.Sprintf("app-%d", len(objects))
		labels := map[string]string{"app": name}
		objects = append(objects, &appsv1.Deployment{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
			Spec: appsv1.DeploymentSpec{
				Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: shape(random, labels, replicas)},
			},
		})
	}
	return objects
}

func service(random *rand.Rand, labels map[string]string, replicas int) corev1.PodSpec {
	millicores := pick[int64](random, 50, 100, 250, 250, 500, 500, 1000, 2000, 4000)
	spec := podSpec(millicores, millicores*pick[int64](random, 1, 2, 4, 4, 8, 16)*1024/1000)
	if random.IntN(4) > 0 {
		spec.NodeSelector = map[string]string{corev1.LabelArchStable: "amd64"}
	}
	if random.IntN(3) == 0 {
		spec.TopologySpreadConstraints = spread(corev1.LabelTopologyZone, labels)
	}
	if random.IntN(6) == 0 && replicas <= 12 {
		spec.Affinity = onePerNode(labels)
	}
	return spec
}

func batch(random *rand.Rand, _ map[string]string, _ int) corev1.PodSpec {
	cpus := pick[int64](random, 2, 4, 8, 8, 12, 16, 24, 32)
	return podSpec(cpus*1000, cpus*(1024+random.Int64N(5*1024)))
}

func training(random *rand.Rand, labels map[string]string, replicas int) corev1.PodSpec {
	gpus := pick[int64](random, 0, 1, 1, 1, 1, 1, 2, 4)
	if gpus == 0 {
		return batch(random, labels, replicas)
	}
	cpus := gpus * pick[int64](random, 2, 3, 4, 6, 7)
	spec := podSpec(cpus*1000, cpus*pick[int64](random, 1024, 2048, 3500))
	resources := &spec.Containers[0].Resources
	resources.Limits = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(gpus, resource.DecimalSI)}
	resources.Requests["nvidia.com/gpu"] = resources.Limits["nvidia.com/gpu"]
	return spec
}

func daemons() []metav1.Object {
	var objects []metav1.Object
	for _, name := range []string{"logs", "network"} {
		labels := map[string]string{"app": name}
		objects = append(objects, &appsv1.DaemonSet{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
			Spec: appsv1.DaemonSetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec(100, 160)},
			},
		})
	}
	return objects
}
