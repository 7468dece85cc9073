package migrate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/neap/neap/internal/manifest"
)

// importPools imports a general pool, a tainted one for GPUs, and further documents.
func importPools(t *testing.T, documents ...string) *Result {
	t.Helper()
	documents = append(documents, "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: general}, spec: {}}",
		`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu},
  spec: {weight: 9, template: {metadata: {labels: {kind: gpu}}, spec: {taints: [{key: gpu, effect: NoSchedule}]}}}}`)
	var in manifest.Input
	var result Result
	err := in.Add("in.yaml", []byte(strings.Join(documents, "\n---\n")))
	if err == nil {
		err = result.Karpenter(in.Peers)
	}
	if err == nil {
		err = result.Buffers(&in)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &result
}

func TestCapacityBuffersBecomeHeadroom(t *testing.T) {
	const (
		ofTemplate = "podTemplateRef: {name: chunk}, "
		ofWorkload = "scalableRef: {apiGroup: apps, kind: Deployment, name: web}, "
		refused    = "refused"
	)
	for _, test := range []struct{ spec, rules, want string }{
		{ofTemplate + "replicas: 3", "", "general 3×2"},
		{ofTemplate + "limits: {cpu: 9}", "", "general 4×2"},
		{ofWorkload + "percentage: 25", "", "general 3×2"},
		{ofWorkload + "percentage: 25, replicas: 7, limits: {cpu: 10}", "", "general 5×2"},
		{ofTemplate + "replicas: 1", "nodeSelector: {kind: gpu, kubernetes.io/os: linux}, tolerations: [{key: gpu, operator: Exists}],", "gpu 1×2"},
		{ofTemplate + "replicas: 1", "nodeSelector: {topology.kubernetes.io/zone: a},", refused},
		{ofTemplate + "replicas: 1", "overhead: {nvidia.com/gpu: 1}, tolerations: [{key: gpu, operator: Exists}],", refused},
		{"podTemplateRef: {name: missing}, replicas: 1", "", refused},
		{ofTemplate + "replicas: 1, provisioningStrategy: example.com/standby", "", refused},
		{ofTemplate, "", refused},
	} {
		template := "template: {spec: {" + test.rules + " containers: [{name: c, resources: {requests: {cpu: 2}}}]}}"
		result := importPools(t,
			"{apiVersion: v1, kind: PodTemplate, metadata: {name: chunk, namespace: shop}, "+template+"}",
			"{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 10, "+template+"}}",
			"{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: b, namespace: shop}, spec: {"+test.spec+"}}")
		got := ""
		for _, pool := range result.Pools {
			for _, room := range pool.Spec.Headroom.Pods {
				got += fmt.Sprintf("%s %d×%s", pool.Name, room.Count, room.Requests.Cpu())
			}
			if len(result.annotationsOf(pool)) > 0 && result.Err() != nil {
				got += refused
			}
		}
		if got != test.want {
			t.Errorf("%s for pods with %q gives %q, want %q", test.spec, test.rules, got, test.want)
		}
	}
}

func TestAPoolThatWouldBuyOtherMachinesIsRefused(t *testing.T) {
	for requirement, refused := range map[string]bool{
		"{key: kubernetes.io/os, operator: In, values: [windows]}":                         true,
		"{key: karpenter.example.com/pool, operator: In, values: [a, b]}":                  false,
		"{key: kubernetes.io/os, operator: In, values: [linux]}":                           false,
		"{key: karpenter.k8s.aws/instance-tenancy, operator: In, values: [dedicated]}":     true,
		"{key: karpenter.k8s.aws/instance-colour, operator: NotIn, values: [red]}":         true,
		"{key: karpenter.k8s.aws/instance-capability-flex, operator: NotIn, values: [x]}":  false,
		"{key: eks.amazonaws.com/nodegroup, operator: In, values: [a, b]}":                 true,
		"{key: eks.amazonaws.com/nodegroup, operator: In, values: [a]}":                    false,
		"{key: karpenter.k8s.aws/instance-family, operator: Exists, minValues: 5}":         false,
		"{key: node-role.kubernetes.io/worker, operator: In, values: [first, the-second]}": false,
	} {
		result := importPools(t, "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, spec: {template: {spec: {requirements: ["+requirement+"]}}}}")
		if (result.Err() != nil) != refused {
			t.Errorf("%s gives %v", requirement, result.Notes)
		}
	}
}
