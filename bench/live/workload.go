package main

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/e2e/testbed"
)

// drawDeployments returns services of different shapes, a few large and many small. A quarter
// spread over zones, and an eighth, which have few replicas, keep to one pod a node.
func drawDeployments(random *rand.Rand, count, pods int) []*appsv1.Deployment {
	var all []*appsv1.Deployment
	var tickets []int
	shapes := map[[2]int]bool{}
	for len(all) < count {
		millicores := []int{100, 200, 250, 300, 500, 750, 1000, 1500, 2000, 4000}[random.IntN(10)]
		mib := millicores * (4 + random.IntN(29)) / 4
		if shapes[[2]int{millicores, mib}] && len(shapes) < 200 {
			continue
		}
		shapes[[2]int{millicores, mib}] = true
		d := testbed.Deployment(fmt.Sprint("service-", len(all)), 2, fmt.Sprint(millicores, "m"), fmt.Sprint(mib, "Mi"))
		spec := &d.Spec.Template.Spec
		share := 1 + random.IntN(4)*random.IntN(4)
		switch len(all) % 8 {
		case 0, 4:
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: d.Spec.Selector,
			}}
		case 1:
			share = 1
			spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: d.Spec.Selector}},
			}}
		}
		for range share {
			tickets = append(tickets, len(all))
		}
		all = append(all, d)
	}
	for range pods - 2*count {
		*all[tickets[random.IntN(len(tickets))]].Spec.Replicas++
	}
	return all
}

// nodeAgent is the overhead that every node bears.
func nodeAgent() *appsv1.DaemonSet {
	d := testbed.Deployment("agent", 0, "200m", "256Mi")
	d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: d.Name, Namespace: d.Namespace},
		Spec:       appsv1.DaemonSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template},
	}
}
