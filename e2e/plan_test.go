//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/model"
)

// dumpKinds is the list that docs/commands.md gives.
const dumpKinds = "nodes,pods,namespaces,deployments,replicasets,statefulsets,daemonsets,jobs,pdb,pvc,pv,storageclasses,csinodes"

func decodeOutput[T any](t *testing.T, args ...string) (value T) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(testbed.Neap(t, append(args, "-o", "json")...)), &value))
	return value
}

// TestPlanLive reads one running cluster in every way that plan, why and snapshot can.
func TestPlanLive(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{Audit: true}).Sim(testbed.SmallCatalog)
	catalog := testbed.File(t, "catalog.csv", testbed.SmallCatalog)
	s.Apply(`
{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: general}, spec: {disruption: {consolidateAfter: 1h}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader, namespace: default}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: reader, namespace: default}]`)
	address := testbed.Address(t)
	s.Run("--listen", address)
	web := testbed.Deployment("web", 6, "1500m", "1Gi")
	web.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}
	s.Create(web)
	s.WaitReady("web", 6)
	s.Scale("web", 1)
	testbed.Eventually(t, "one pod is left", func() error { return testbed.Equal(len(s.Pods("web")), 1) })
	s.WaitSettled()

	live := []string{"--kubeconfig", s.KubeconfigOf("default", "reader"), "--catalog", catalog}
	want := decodeOutput[model.Plan](t, append([]string{"plan"}, live...)...)
	if len(want.Remove) == 0 || want.Cost.After >= want.Cost.Before {
		t.Fatalf("the plan should save money: %+v", want)
	}
	files := map[string]string{"snapshot": testbed.Neap(t, append([]string{"snapshot"}, live...)...)}
	for _, format := range []string{"yaml", "json"} {
		dump, err := s.Kubectl("", "get", dumpKinds+",nodepools.neap.dev", "-A", "-o", format)
		testbed.Must(t, err)
		files[format] = dump
	}
	for name, content := range files {
		args := []string{"plan", "-f", testbed.File(t, name, content)}
		if name != "snapshot" {
			args = append(args, "--catalog", catalog)
		}
		if diff := cmp.Diff(want, decodeOutput[model.Plan](t, args...)); diff != "" {
			t.Errorf("the plan from the %s file differs from the live one: %s", name, diff)
		}
	}
	if writes := s.Writes("default", "reader"); len(writes) > 0 {
		t.Errorf("reading wrote: %+v", writes)
	}

	// The controller knows that the node has yet to wait out its hour, and so does its snapshot.
	subject := "node/" + want.Remove[0].Node
	testbed.Eventually(t, "the controller explains the node", func() error {
		return testbed.Equal(decodeOutput[model.Explanation](t, "why", subject, "--server", address).Reason, model.NotUnneededLongEnough)
	})
	saved := testbed.Neap(t, "snapshot", "--server", address)
	replayed := decodeOutput[model.Explanation](t, "why", subject, "-f", testbed.File(t, "saved.json", saved))
	if replayed.Reason != model.NotUnneededLongEnough || replayed.NextCheck.IsZero() {
		t.Errorf("the replay says %+v", replayed)
	}
	if strings.Contains(saved+files["snapshot"], "hunter2") {
		t.Error("a snapshot holds an environment value")
	}
}
