//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simcloud"
)

func TestUpgradeInTheMiddleOfALaunchAndADrain(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog + "arm,arm64,2,8192,0,30,zone-c,spot,0.03\n")
	s.RunKubelet()
	launch := func(token string, choice cloud.Choice, taints ...corev1.Taint) {
		before := len(s.Nodes())
		s.Do(func(c *simcloud.Cloud) {
			_, err := c.Launch(t.Context(), cloud.LaunchRequest{
				Token: token, Pool: cloud.Pool{Name: "general"}, Count: 1, Choices: []cloud.Choice{choice},
				Labels: map[string]string{model.LabelPool: "general", "team": "shop"}, Taints: taints,
			})
			testbed.Must(t, err)
		})
		s.WaitNodes(before + 1)
	}
	large := cloud.Choice{MachineType: "large", Zone: "zone-a", CapacityType: cloud.OnDemand}
	launch("draining", large)
	s.Create(testbed.Deployment("web", 2, "900m", "1Gi"))
	s.WaitReady("web", 2)
	launch("replacement", cloud.Choice{MachineType: "small", Zone: "zone-b", CapacityType: cloud.OnDemand})
	launch("staying", cloud.Choice{MachineType: "arm", Zone: "zone-c", CapacityType: cloud.Spot})
	still := testbed.Pod("still", onePerNode, "1Gi")
	still.Spec.NodeName = "sim-00003"
	// The cloud has delivered this machine, and the controller never heard the answer.
	launch("neap-qnrtqtbf6444whkrv5vc", large, corev1.Taint{Key: translate.TaintJoining, Effect: corev1.TaintEffectNoSchedule})
	s.Create(still, testbed.Pod("new", "7500m", "1Gi"))

	stored, err := os.ReadFile(testbed.Root("e2e", "testdata", "upgrade", "format-1.yaml"))
	testbed.Must(t, err)
	now := time.Now().UTC()
	times := strings.NewReplacer("NOW", now.Format(metav1.RFC3339Micro), "SOON", now.Add(15*time.Minute).Format(metav1.RFC3339Micro))
	_, err = s.Kubectl(times.Replace(string(stored)), "apply", "--server-side", "--force-conflicts", "--field-manager=neap", "-f", "-")
	testbed.Must(t, err)
	fewestReady := watchFewestReady(t, s, "web")

	neap := s.Run()
	s.WaitReady("new", 1)
	waitGone(t, s, "sim-00001")
	expectFleet(t, s, "web", 2, 2, 3, 4)
	testbed.Must(t, testbed.Equal(fewestReady(), 1))
	testbed.Consistently(t, 5*time.Second, "the fleet stays as it is", func() error {
		for _, node := range s.Nodes() {
			if len(node.Spec.Taints) > 0 || node.Annotations[translate.AnnotationMark] != "" || !slices.Contains(node.Finalizers, translate.Finalizer) {
				return fmt.Errorf("node %s has the taints %v, the annotations %v and the finalizers %v", node.Name, node.Spec.Taints, node.Annotations, node.Finalizers)
			}
		}
		return errors.Join(s.Settled(), testbed.Equal(len(s.Instances()), 3), testbed.Equal(s.ReadyPods("still"), 1))
	})
	if log := neap.Log(); strings.Contains(log, "due for replacement") || strings.Contains(log, "buying") {
		t.Errorf("the upgrade made a node drift, or bought a machine:\n%s", log)
	}
}
