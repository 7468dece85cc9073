//go:build e2e

package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/model"
)

// zonesOf counts the zones in which a workload has a pod that is not ending.
func zonesOf(s *testbed.Sim, app string) int {
	zoneOf := map[string]string{}
	zones := map[string]bool{}
	for _, node := range s.Nodes() {
		zoneOf[node.Name] = node.Labels[model.LabelZone]
	}
	for _, pod := range s.Pods(app) {
		if zone := zoneOf[pod.Spec.NodeName]; zone != "" && pod.DeletionTimestamp == nil {
			zones[zone] = true
		}
	}
	return len(zones)
}

func TestAvailabilityOfSoftlySpreadReplicas(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(eagerPool)
	web := testbed.Deployment("web", 3, "250m", "256Mi")
	web.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: model.LabelZone, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: &metav1.LabelSelector{MatchLabels: web.Spec.Template.Labels},
	}}
	s.Create(web, testbed.Deployment("bulk", 6, "1200m", "1Gi"))
	testbed.Eventually(t, "all pods wait", func() error { return testbed.Equal(len(s.Pods("")), 9) })

	t.Log("Nodes join at different times, and the first could hold every replica")
	s.Run("--sim-boot-jitter=4s")
	s.WaitReady("web", 3)
	s.WaitReady("bulk", 6)
	s.WaitSettled()
	testbed.Must(t, testbed.Equal(zonesOf(s, "web"), 3))
	grown := s.HourlyCost()
	t.Logf("%s by zone, at %.2f an hour", nodesBy(s.Cluster, model.LabelZone), grown)

	// What is left would fit on fewer nodes than there are zones.
	for _, bulk := range []int{3, 0} {
		t.Logf("The other load falls to %d pods", bulk)
		s.Scale("bulk", bulk)
		testbed.Eventually(t, "the fleet is down to three small nodes", func() error {
			return testbed.Equal(nodesBy(s.Cluster, model.LabelInstanceType), "[small:3]")
		})
		s.WaitReady("web", 3)
		s.WaitSettled()
		testbed.Consistently(t, 10*time.Second, "the replicas are in three zones", func() error { return testbed.Equal(zonesOf(s, "web"), 3) })
	}
	if cost := s.HourlyCost(); cost >= grown {
		t.Errorf("the fleet costs %.2f an hour, and cost %.2f with all the load", cost, grown)
	}
}
