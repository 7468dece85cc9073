package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/model"
)

const container = "containers: [{name: main, resources: {requests: {cpu: 500m}}}]"

// controller is a workload whose pods are labelled app=APP. Meta and spec are further fields.
func controller(kind, name, app, meta, spec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s, %s}, spec: {selector: {matchLabels: {app: %s}}, "+
		"template: {metadata: {labels: {app: %[4]s}}, spec: {%s}}, %s}}", kind, name, meta, app, container, spec)
}

func deployment(name string, replicas int) string {
	return controller("Deployment", name, name, "", fmt.Sprint("replicas: ", replicas))
}

func owner(kind, name string) string {
	return "ownerReferences: [{kind: " + kind + ", name: " + name + ", controller: true}]"
}

func pod(name, node, meta, status string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {nodeName: %q, %s}, status: {%s}}", name, meta, node, container, status)
}

func node(name, instanceType, labels string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %q, labels: {node.kubernetes.io/instance-type: %s, "+
		"topology.kubernetes.io/zone: zone-a, %s}}, status: {allocatable: {cpu: 4}}}", name, instanceType, labels)
}

func snapshotOf(t testing.TB, documents ...string) (*model.Snapshot, []string) {
	t.Helper()
	in := parse(t, documents...)
	s, err := in.Snapshot(catalog.Simulated(), now)
	if err != nil {
		t.Fatal(err)
	}
	return s, in.Warnings
}

func podNames(pods []*model.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, strings.TrimPrefix(pod.Name, "default/"))
	}
	return strings.Join(names, " ")
}

func TestWorkloadsStandForMissingReplicas(t *testing.T) {
	const web, hashed = "labels: {app: web}", "labels: {app: web, pod-template-hash: abc}, "
	job := func(spec, status string) string {
		return strings.TrimSuffix(controller("Job", "j", "j", "", spec), "}") + ", status: {" + status + "}}"
	}
	for name, c := range map[string]struct {
		documents []string
		want      string
	}{
		"none there":       {[]string{deployment("web", 2)}, "web-0 web-1"},
		"one by default":   {[]string{controller("Deployment", "web", "web", "", "")}, "web-0"},
		"by selector":      {[]string{deployment("web", 2), pod("web-0", "n", web, "")}, "web-1"},
		"by absent owner":  {[]string{deployment("web", 2), pod("p", "n", hashed+owner("ReplicaSet", "web-abc"), "")}, "web-0"},
		"another's pod":    {[]string{deployment("web", 1), pod("p", "n", web+", "+owner("Job", "j"), "")}, "web-0"},
		"a chart's test":   {[]string{deployment("web", 1), strings.Replace(pod("test", "", web, ""), "spec: {", "spec: {restartPolicy: Never, ", 1)}, "test web-0"},
		"finished pod":     {[]string{deployment("web", 1), pod("web-0", "n", web, "phase: Failed")}, "web-1"},
		"terminating pod":  {[]string{deployment("web", 1), pod("p", "n", web+`, deletionTimestamp: "2026-03-02T11:59:00Z"`, "")}, "web-0"},
		"its ReplicaSet":   {[]string{deployment("web", 2), controller("ReplicaSet", "rs", "web", owner("Deployment", "web"), "replicas: 2"), pod("p", "n", owner("ReplicaSet", "rs"), "")}, "web-0"},
		"a selected one":   {[]string{deployment("web", 1), controller("ReplicaSet", "rs", "web", "", "")}, "web-0"},
		"a ReplicaSet":     {[]string{controller("ReplicaSet", "web-abc", "web", owner("Deployment", "web"), "replicas: 2"), pod("p", "n", hashed+owner("ReplicaSet", "web-abc"), "")}, "web-abc-0"},
		"ordinals":         {[]string{controller("StatefulSet", "db", "db", "", "replicas: 3, ordinals: {start: 4}"), pod("db-5", "n", owner("StatefulSet", "db"), "")}, "db-4 db-6"},
		"one name twice":   {[]string{deployment("j", 1), job("", "")}, "j-0 j-1"},
		"parallel job":     {[]string{job("parallelism: 2, completions: 9", "")}, "j-0 j-1"},
		"nearly done":      {[]string{job("parallelism: 5, completions: 9", "succeeded: 8")}, "j-0"},
		"suspended":        {[]string{job("suspend: true", "")}, ""},
		"failed":           {[]string{job("", `conditions: [{type: Failed, status: "True"}]`)}, ""},
		"cron":             {[]string{"{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {jobTemplate: {spec: {template: {spec: {" + container + "}}}}}}"}, ""},
		"on a lacked node": {[]string{deployment("web", 1), pod("p", "elsewhere", web, "")}, "p"},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := snapshotOf(t, append(c.documents, node("n", "std-4", ""))...)
			if got := podNames(s.Pending); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestOwnersThatTheFilesLackExist(t *testing.T) {
	s, _ := snapshotOf(t, node("n", "std-4", ""), deployment("web", 1),
		pod("a", "n", owner("ReplicaSet", "gone"), ""), pod("b", "n", "labels: {app: web}", ""), pod("c", "n", "", ""))
	for i, want := range []model.Guards{{}, {}, {Bare: true}} {
		if got := s.Nodes[0].Pods[i]; got.Shape.Guards != want {
			t.Errorf("%s: got %+v", got.Name, got.Shape.Guards)
		}
	}
}

func TestDaemons(t *testing.T) {
	s, _ := snapshotOf(t, node("m", "std-4", ""), node("n", "std-4", ""), controller("DaemonSet", "logs", "logs", "", ""),
		pod("logs-x", "m", owner("DaemonSet", "logs"), ""), pod("cni-x", "m", owner("DaemonSet", "cni"), ""))
	got := []string{s.Daemons[0].Owner, s.Daemons[1].Owner, podNames(s.Nodes[0].Pods), podNames(s.Nodes[1].Pods), podNames(s.Pending)}
	if diff := cmp.Diff([]string{"daemonset/default/cni", "daemonset/default/logs", "cni-x logs-x", "logs-0", ""}, got); diff != "" {
		t.Error(diff)
	}
}

func TestANodeWithNoStatus(t *testing.T) {
	s, _ := snapshotOf(t, "{apiVersion: v1, kind: Node, metadata: {name: bare, labels: {node.kubernetes.io/instance-type: std-2}}}",
		controller("DaemonSet", "logs", "logs", "", ""))
	n := s.Nodes[0]
	if got := fmt.Sprintln(n.State, n.Allocatable[model.CPU], n.Labels[model.LabelHostname], podNames(n.Pods)); got != "Ready 1930 bare logs-0\n" {
		t.Errorf("got %q", got)
	}
}

func TestAnEditedDeploymentKeepsItsReplicaSetsHash(t *testing.T) {
	const revision = `annotations: {deployment.kubernetes.io/revision: "2"}, `
	s, _ := snapshotOf(t, strings.Replace(controller("Deployment", "web", "web", revision, ""), "500m", "700m", 1),
		controller("ReplicaSet", "rs", "web, pod-template-hash: abc", revision+owner("Deployment", "web"), ""))
	if shape := s.Pending[0].Shape; shape.Requests[model.CPU] != 700 || shape.Labels["pod-template-hash"] != "abc" {
		t.Errorf("got %+v", shape)
	}
}

func TestClaimTemplates(t *testing.T) {
	s, _ := snapshotOf(t,
		controller("StatefulSet", "db", "db", "", "replicas: 3, volumeClaimTemplates: [{metadata: {name: data}}]"),
		`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}},
		provisioner: ebs.csi.aws.com, allowedTopologies: [{matchLabelExpressions: [{key: topology.ebs.csi.aws.com/zone, values: [zone-b]}]}]}`,
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0}, spec: {volumeName: old}}",
		"{apiVersion: v1, kind: PersistentVolume, metadata: {name: old, labels: {failure-domain.beta.kubernetes.io/zone: zone-c}}}")
	for i, want := range []string{"zone-c", "zone-b", "zone-b"} {
		for _, offering := range s.Offerings {
			if admits(&model.Node{Machine: offering.Machine}, s.Pending[i].Shape) != (offering.Zone == want) {
				t.Fatalf("%s should run in %s alone; see %s", s.Pending[i].Name, want, offering.Zone)
			}
		}
	}
	if s.Pending[1].Shape != s.Pending[2].Shape {
		t.Error("pods with new claims should share a shape")
	}
}

func TestBudgetsWithNoStatusAreWorkedOut(t *testing.T) {
	const web = "labels: {app: web}"
	for fields, want := range map[string]int{
		"minAvailable: 1}":     2,
		"minAvailable: 60%}":   0,
		"maxUnavailable: 2}":   1,
		"maxUnavailable: 60%}": 2,
		"minAvailable: 1}, status: {disruptionsAllowed: 0}":                  0,
		"minAvailable: 1}, status: {disruptionsAllowed: 0, expectedPods: 0}": 2,
	} {
		s, _ := snapshotOf(t, node("n", "std-4", ""), deployment("web", 4), pod("a", "n", web, ""), pod("b", "n", web, ""), pod("c", "n", web, ""),
			"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, "+fields+"}")
		if got := s.Budgets[0].Allowed; got != want {
			t.Errorf("%s: with 3 of 4 ready it allows %d, want %d", fields, got, want)
		}
	}
}

func TestWhoOwnsNodes(t *testing.T) {
	nodes := []string{
		node("control", "std-2", `node-role.kubernetes.io/control-plane: ""`), node("labelled", "std-2", "neap.dev/pool: p"),
		node("odd", "unknown", ""), node("plain", "std-2", ""),
	}
	owners := func(s *model.Snapshot) (got []string) {
		for _, n := range s.Nodes {
			got = append(got, fmt.Sprint(n.Name, " ", n.Pool, " ", n.Price))
		}
		return got
	}
	s, _ := snapshotOf(t, nodes...)
	if diff := cmp.Diff([]string{"control  0", "labelled default 0.096", "odd  0", "plain default 0.096"}, owners(s)); diff != "" {
		t.Error(diff)
	}
	s, _ = snapshotOf(t, append(nodes, "{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: p}}")...)
	if diff := cmp.Diff([]string{"control  0", "labelled p 0.096", "odd  0", "plain  0"}, owners(s)); diff != "" {
		t.Error(diff)
	}
}

func TestAGroupsSizeCountsAsCapacity(t *testing.T) {
	s, _ := snapshotOf(t, node("a", "std-4", "neap.dev/group: g"),
		"{apiVersion: neap.dev/v1alpha1, kind: NodeGroup, metadata: {name: g}, spec: {instanceTypes: [std-4], zones: [zone-a], max: 5, size: 2}}")
	if len(s.Nodes) != 2 || s.Nodes[1].State != model.Upcoming || s.Nodes[1].Group != "g" {
		t.Errorf("got %+v", s.Nodes)
	}
}

func TestProvisioningRequests(t *testing.T) {
	const consumer = "annotations: {autoscaling.x-k8s.io/consume-provisioning-request: r}"
	booked := func(at string) string {
		return `conditions: [{type: Provisioned, status: "True", lastTransitionTime: "2026-03-02T` + at + `:00Z"}]`
	}
	for status, want := range map[string]string{
		"":              "waiting: ; open: r[0-1] waits",
		booked("11:55"): "waiting: waits; booked: r[0-1]",
		booked("11:45"): "waiting: waits",
	} {
		s, _ := snapshotOf(t, node("n", "std-4", ""), pod("runs", "n", consumer, ""), pod("waits", "", consumer, ""),
			"{apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {spec: {"+container+"}}}",
			"{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: r}, status: {"+status+"}, spec: "+
				"{provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io, podSets: [{count: 3, podTemplateRef: {name: t}}]}}")
		got := "waiting: " + podNames(s.Pending)
		for _, r := range s.Requests {
			got += map[bool]string{false: "; open: ", true: "; booked: "}[r.Booked] + podNames(r.Pods)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func BenchmarkCluster8000(b *testing.B) {
	var documents []string
	for i := range 200 {
		documents = append(documents, deployment(fmt.Sprint("app-", i), 40))
	}
	in := parse(b, documents...)
	for b.Loop() {
		if _, err := in.Cluster(now); err != nil {
			b.Fatal(err)
		}
	}
}

func TestASuccessorIsSizedByTheTemplateOfItsOwnReplicaSet(t *testing.T) {
	larger := func(document string) string { return strings.Replace(document, "500m", "800m", 1) }
	running := pod("web-abc-1", "a", "labels: {app: web, pod-template-hash: abc}, "+owner("ReplicaSet", "web-abc"), "")
	set := controller("ReplicaSet", "web-abc", "web", owner("Deployment", "web"), "")
	for name, test := range map[string]struct {
		documents []string
		shrunk    int64
	}{
		"no owner in the files":        {[]string{running}, 0},
		"a larger Deployment":          {[]string{running, larger(deployment("web", 1))}, 300},
		"the same, in a rollout":       {[]string{running, larger(deployment("web", 1)), set}, 0},
		"a larger ReplicaSet":          {[]string{running, deployment("web", 1), larger(set)}, 300},
		"a pod that has been enlarged": {[]string{larger(running), deployment("web", 1)}, 0},
	} {
		s, _ := snapshotOf(t, append(test.documents, node("a", "std-4", ""))...)
		if got := s.Nodes[0].Pods[0].Shape.Shrunk[model.CPU]; got != test.shrunk {
			t.Errorf("%s: the successor asks for %dm more, want %dm", name, got, test.shrunk)
		}
	}
}

func TestAStoredObjectIsReadAsAWrittenOneIs(t *testing.T) {
	const document = `{apiVersion: v1, kind: Pod, metadata: {name: web, %s creationTimestamp: "2026-01-02T03:04:05+01:00", deletionTimestamp: null,
  labels: {app: web}, annotations: {karpenter.sh/do-not-disrupt: 1h}},
  spec: {nodeName: a, priority: 7, nodeSelector: {team: shop}, tolerations: [{key: team, operator: Exists}],
    volumes: [{name: scratch, emptyDir: {}}, {name: token, projected: {sources: [{configMap: {name: ca}}]}}],
    containers: [{name: app, env: [{name: A, value: b}], livenessProbe: {httpGet: {port: 80}}, ports: [{containerPort: 80, hostPort: 80}],
      resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}}]},
  status: {phase: Running, startTime: "2026-01-02T03:04:06Z", conditions: [{type: Ready, status: "True"}],
    containerStatuses: [{name: app, state: {running: {}}, resources: {requests: {cpu: 1500m}}}]}}`
	read := func(uid string) *model.Pod {
		s, _ := snapshotOf(t, fmt.Sprintf(document, uid), node("a", "std-4", ""))
		return s.Nodes[0].Pods[0]
	}
	written := read("")
	stored := read("uid: u,")
	stored.UID = ""
	if diff := cmp.Diff(written, stored); diff != "" || stored.Shape.Requests[model.CPU] != 1500 {
		t.Errorf("got %+v: %s", stored.Shape, diff)
	}
}
