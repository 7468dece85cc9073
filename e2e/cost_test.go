//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

var (
	costWorkload = flag.String("workload", "", "the `file` of workloads for TestRealisedCost; by default 300 pods are generated")
	costCatalog  = flag.String("catalog", "", "the catalog `file` for TestRealisedCost; by default the simulated one")
	costFlags    = flag.String("run-flags", "", "further `flags` of neap run for TestRealisedCost")
	costSteering = flag.Bool("steering", true, "whether TestRealisedCost steers pods; if not, it reports the cost and holds it to no target")
)

// TestRealisedCost shows that a plan's saving survives the real scheduler. Nothing is ever removed,
// so a second wave of machines cannot be hidden by consolidation.
func TestRealisedCost(t *testing.T) {
	t.Parallel()
	const target = 1.03
	var simulated strings.Builder
	testbed.Must(t, catalog.Write(&simulated, catalog.Simulated()))
	workload := fileOr(t, *costWorkload, mixedServices(t, 300))
	prices := fileOr(t, *costCatalog, simulated.String())

	var first model.Plan
	testbed.Must(t, json.Unmarshal([]byte(testbed.Neap(t, "plan", "-o", "json",
		"-f", testbed.File(t, "workload.yaml", workload), "--catalog", testbed.File(t, "catalog.csv", prices))), &first))
	planned := 0
	for _, launch := range first.Launch {
		planned += len(launch.Pods)
	}

	s := testbed.Start(t, testbed.Options{}).Sim(prices)
	s.Apply(`{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: default}, spec: {disruption: {consolidation: Never}}}`)
	s.Apply(workload)
	testbed.Eventually(t, "all pods wait", func() error { return testbed.Equal(len(s.Pods("")), planned) })
	s.RunNeap(append([]string{
		"--cloud=sim", "--catalog", s.CatalogPath, "--sim-boot=2s", "--sim-boot-jitter=10s", fmt.Sprint("--no-steering=", !*costSteering),
	}, strings.Fields(*costFlags)...)...)
	testbed.Eventually(t, "all pods but daemons run", func() error {
		// Listing hundreds of pods takes CPU from the scheduler, so it is done seldom.
		time.Sleep(2 * time.Second)
		return testbed.Equal(slices.ContainsFunc(s.Pods(""), func(pod corev1.Pod) bool {
			return translate.Waiting(&pod) || translate.Bound(&pod) && pod.Status.Phase != corev1.PodRunning
		}), false)
	})
	s.WaitSettled()

	realised := s.HourlyCost()
	starved := len(s.Pods("")) - s.ReadyPods("")
	t.Logf("%d pods: planned %.3f/h on %d nodes, realised %.3f/h on %d nodes, %+.1f%%; %d daemon pods do not run",
		planned, first.Cost.After, len(first.Launch), realised, len(s.Instances()), 100*(realised/first.Cost.After-1), starved)
	if !*costSteering {
		return
	}
	if realised > target*first.Cost.After {
		t.Fatalf("the fleet costs more than %.2f times the plan", target)
	}
	s.WaitReady("", len(s.Pods("")))
}

func fileOr(t *testing.T, path, otherwise string) string {
	if path == "" {
		return otherwise
	}
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(text)
}

// mixedServices returns a DaemonSet and Deployments of many sizes. Some keep their pods apart, and
// some are spread over zones.
func mixedServices(t *testing.T, pods int) string {
	r := rand.New(rand.NewPCG(1, 1))
	documents := []string{logDaemons}
	for i := 0; pods > 0; i++ {
		replicas := min(pods, 2+r.IntN(20))
		millicores := []int{100, 250, 500, 1000, 2000}[r.IntN(5)]
		d := testbed.Deployment(fmt.Sprint("service-", i), int32(replicas), fmt.Sprint(millicores, "m"), fmt.Sprint(millicores<<r.IntN(4), "Mi"))
		d.APIVersion = "apps/v1"
		d.Kind = "Deployment"
		switch spec := &d.Spec.Template.Spec; {
		case i%4 == 0:
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: model.LabelZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: d.Spec.Selector,
			}}
		case replicas <= 8:
			spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: model.LabelHostname, LabelSelector: d.Spec.Selector}},
			}}
		}
		document, err := yaml.Marshal(d)
		testbed.Must(t, err)
		documents = append(documents, string(document))
		pods = pods - replicas
	}
	return strings.Join(documents, "---\n")
}
