package manifest

import (
	"fmt"
	"strings"
	"testing"
)

func workloadYAML(apiVersion, kind, replicas string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: web}, spec: {%s selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c}]}}}}`, apiVersion, kind, replicas)
}

func hpaYAML(kind string, least, most int) string {
	return fmt.Sprintf(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {minReplicas: %d, maxReplicas: %d, metrics: [], scaleTargetRef: {kind: %s, name: web}}}`, least, most, kind)
}

func ownedPodYAML(name, kind, owner string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: web},
  ownerReferences: [{kind: %s, name: %s, controller: true}]}, spec: {containers: [{name: c}]}}`, name, kind, owner)
}

func TestHowManyPodsObjectsStandFor(t *testing.T) {
	const prometheus = "{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: p}, spec: {replicas: 2}}"
	deployment := func(replicas string) string { return workloadYAML("apps/v1", "Deployment", replicas) }
	rollout := workloadYAML("argoproj.io/v1alpha1", "Rollout", "replicas: 5,")
	ownedBy := func(document, kind, name string) string {
		return strings.Replace(document, "{name: web}", fmt.Sprintf("{name: web, ownerReferences: [{kind: %s, name: %s, controller: true}]}", kind, name), 1)
	}
	for name, test := range map[string]struct {
		documents []string
		pods      int
		uncounted string
	}{
		"an HPA's minimum":           {[]string{deployment(""), hpaYAML("Deployment", 10, 50)}, 10, ""},
		"replicas above the minimum": {[]string{deployment("replicas: 20,"), hpaYAML("Deployment", 10, 50)}, 20, ""},
		"replicas above the maximum": {[]string{deployment("replicas: 20,"), hpaYAML("Deployment", 1, 5)}, 5, ""},
		"scaled to nothing":          {[]string{deployment("replicas: 0,"), hpaYAML("Deployment", 10, 50)}, 0, ""},
		"an HPA of something else":   {[]string{deployment(""), hpaYAML("StatefulSet", 10, 50)}, 1, ""},
		"KEDA": {[]string{deployment(""),
			"{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: s}, spec: {minReplicaCount: 4, scaleTargetRef: {name: web}}}"}, 4, ""},
		"KEDA at rest": {[]string{deployment("replicas: 0,"), hpaYAML("Deployment", 10, 50),
			"{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: s}, spec: {idleReplicaCount: 0, minReplicaCount: 10, scaleTargetRef: {name: web}}}"}, 0, ""},
		"a borrowed template": {[]string{deployment("replicas: 0,"),
			"{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: r}, spec: {replicas: 4, workloadRef: {kind: Deployment, name: web}}}"}, 4, ""},
		"a custom kind":              {[]string{rollout}, 5, ""},
		"some of whose pods exist":   {[]string{rollout, ownedPodYAML("web-a", "ReplicaSet", "web-5d9")}, 5, ""},
		"with its ReplicaSet":        {[]string{rollout, ownedBy(workloadYAML("apps/v1", "ReplicaSet", "replicas: 5,"), "Rollout", "web")}, 5, ""},
		"with a Deployment it owns":  {[]string{workloadYAML("example.com/v1", "App", "replicas: 5,"), ownedBy(deployment("replicas: 5,"), "App", "web")}, 5, ""},
		"sized by an HPA":            {[]string{workloadYAML("apps.kruise.io/v1alpha1", "CloneSet", ""), hpaYAML("CloneSet", 3, 9)}, 3, ""},
		"with no replicas":           {[]string{workloadYAML("serving.knative.dev/v1", "Service", "")}, 0, "service/default/web"},
		"an operator's kind":         {[]string{prometheus}, 0, "prometheus/default/p"},
		"whose workload is there":    {[]string{prometheus, ownedBy(workloadYAML("apps/v1", "StatefulSet", "replicas: 2,"), "Prometheus", "p")}, 2, ""},
		"a kind that runs no pod":    {[]string{"{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: m}}"}, 0, ""},
		"nodes dumped without a pod": {[]string{"{apiVersion: v1, kind: Node, metadata: {name: node, uid: u}}"}, 0, "cluster"},
	} {
		in := parse(t, test.documents...)
		cluster, err := in.Cluster(now)
		uncounted := ""
		for _, warning := range cluster.LeftOut {
			uncounted += warning.Object
		}
		if err != nil || len(cluster.Pending) != test.pods || uncounted != test.uncounted || len(in.Warnings) > 0 {
			t.Errorf("%s: %d pods, leaving out %q; %q, %v", name, len(cluster.Pending), uncounted, in.Warnings, err)
		}
	}
}
