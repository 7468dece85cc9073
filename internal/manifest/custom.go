package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/model"
)

// custom is an object of a kind that Neap has no type for, and that runs pods.
type custom struct {
	metav1.ObjectMeta
	kind string
	// replicas is nil if the object does not say, and template if it has no whole pod template where a Deployment has.
	replicas *int32
	template *corev1.PodTemplateSpec
	selector *metav1.LabelSelector
	// borrows is the Deployment whose template it runs, if it has none of its own.
	borrows string
	// claims are its volumeClaimTemplates.
	claims []corev1.PersistentVolumeClaim
}

// operated are the kinds, by API group, from which well-known operators make pods with no template that shows their size.
var operated = map[string][]string{
	"acid.zalan.do":                     {"postgresql"},
	"actions.summerwind.dev":            {"RunnerDeployment"},
	"apm.k8s.elastic.co":                {"ApmServer"},
	"argoproj.io":                       {"Rollout", "Workflow", "CronWorkflow", "ArgoCD", "EventBus", "Application", "ApplicationSet"},
	"clickhouse.altinity.com":           {"ClickHouseInstallation"},
	"cassandra.datastax.com":            {"CassandraDatacenter"},
	"ceph.rook.io":                      {"CephCluster"},
	"cluster.redpanda.com":              {"Redpanda"},
	"crdb.cockroachlabs.com":            {"CrdbCluster"},
	"databases.spotahome.com":           {"RedisFailover"},
	"elasticsearch.k8s.elastic.co":      {"Elasticsearch"},
	"flink.apache.org":                  {"FlinkDeployment"},
	"grafana.integreatly.org":           {"Grafana"},
	"helm.cattle.io":                    {"HelmChart"},
	"helm.toolkit.fluxcd.io":            {"HelmRelease"},
	"k8s.keycloak.org":                  {"Keycloak"},
	"k8s.mariadb.com":                   {"MariaDB"},
	"k8ssandra.io":                      {"K8ssandraCluster"},
	"kafka.strimzi.io":                  {"Kafka", "KafkaNodePool", "KafkaConnect", "KafkaMirrorMaker2", "KafkaBridge"},
	"kibana.k8s.elastic.co":             {"Kibana"},
	"kustomize.toolkit.fluxcd.io":       {"Kustomization"},
	"kubevirt.io":                       {"VirtualMachine", "VirtualMachineInstance"},
	"logstash.k8s.elastic.co":           {"Logstash"},
	"loki.grafana.com":                  {"LokiStack"},
	"minio.min.io":                      {"Tenant"},
	"mongodbcommunity.mongodb.com":      {"MongoDBCommunity"},
	"monitoring.coreos.com":             {"Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"},
	"mysql.oracle.com":                  {"InnoDBCluster"},
	"opensearch.opster.io":              {"OpenSearchCluster"},
	"opentelemetry.io":                  {"OpenTelemetryCollector"},
	"operator.victoriametrics.com":      {"VMCluster", "VMSingle", "VMAgent", "VMAlert", "VMAlertmanager"},
	"pingcap.com":                       {"TidbCluster"},
	"postgres-operator.crunchydata.com": {"PostgresCluster"},
	"postgresql.cnpg.io":                {"Cluster", "Pooler"},
	"psmdb.percona.com":                 {"PerconaServerMongoDB"},
	"pxc.percona.com":                   {"PerconaXtraDBCluster"},
	"rabbitmq.com":                      {"RabbitmqCluster"},
	"ray.io":                            {"RayCluster", "RayJob", "RayService"},
	"redis.redis.opstreelabs.in":        {"Redis", "RedisCluster", "RedisReplication"},
	"scylla.scylladb.com":               {"ScyllaCluster"},
	"serving.kserve.io":                 {"InferenceService"},
	"sparkoperator.k8s.io":              {"SparkApplication", "ScheduledSparkApplication"},
	"tekton.dev":                        {"PipelineRun", "TaskRun"},
}

// podless are the kinds that mention containers and run none.
var podless = []string{"ControllerRevision", "CustomResourceDefinition", "ClusterPolicy", "Policy", "PodMetrics", "ConfigMap", "Secret"}

// customOf returns nil for an object that runs no pods, as far as can be told.
func customOf(h *header, group string, data []byte) *custom {
	mayRunPods := !slices.Contains(podless, h.Kind) && !strings.HasSuffix(h.Kind, "Template") && bytes.Contains(data, []byte(`"containers":`))
	if !mayRunPods && !slices.Contains(operated[group], h.Kind) {
		return nil
	}
	var doc struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Replicas             *int32                         `json:"replicas"`
			Selector             json.RawMessage                `json:"selector"`
			Template             *corev1.PodTemplateSpec        `json:"template"`
			VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
			WorkloadRef          struct {
				Name string `json:"name"`
			} `json:"workloadRef"`
			Suspend bool `json:"suspend"`
		} `json:"spec"`
	}
	// Fields of these names may mean something else in this kind. It then has no template that can be counted.
	_, mismatch := decode(data, &doc, true)
	if doc.Spec.Suspend && h.Kind == "CronJob" {
		return nil
	}
	c := &custom{ObjectMeta: doc.Metadata, kind: h.Kind}
	if h.Kind == "Rollout" {
		c.replicas = cmp.Or(doc.Spec.Replicas, new(int32(1)))
		c.borrows = doc.Spec.WorkloadRef.Name
	}
	template := doc.Spec.Template
	// An operator's template only patches the pod that the operator makes.
	patch := slices.Contains(operated[group], h.Kind) && h.Kind != "Rollout"
	if mismatch != nil || patch || template == nil || check(&corev1.PodTemplate{Template: *template}) != nil {
		return c
	}
	c.template = template
	c.replicas = cmp.Or(c.replicas, doc.Spec.Replicas)
	c.claims = doc.Spec.VolumeClaimTemplates
	var selector metav1.LabelSelector
	if json.Unmarshal(doc.Spec.Selector, &selector) == nil && selector.Size() > 0 {
		c.selector = &selector
	}
	return c
}

// key is the object as Shape.Owner would name it.
func (c *custom) key() string { return ownerKey(c.kind, c.Namespace, c.Name) }

func ownerKey(kind, namespace, name string) string {
	return strings.ToLower(kind) + "/" + namespace + "/" + name
}

// weighCustom returns the workloads among objects of custom kinds, and warns of the pods that cannot be counted.
// An object whose own pods or workloads are in the input is counted through those.
func (b *builder) weighCustom(all []*custom, scalers scalers) (counted []*workload) {
	if len(all) == 0 {
		return nil
	}
	dumped := slices.ContainsFunc(each[*corev1.Pod](b.in), func(pod *corev1.Pod) bool { return pod.UID != "" })
	// owned has the kinds of what each object controls.
	owned := map[string][]string{}
	for _, object := range b.in.Objects {
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			key := ownerKey(owner.Kind, object.GetNamespace(), owner.Name)
			if kind := kindOfWorkload(object); !slices.Contains(owned[key], kind) {
				owned[key] = append(owned[key], kind)
			}
		}
	}
	for _, c := range all {
		c = c.withBorrowedTemplate(b.in)
		// Pods and ReplicaSets are matched to the object. Any other workload that it controls counts in its place.
		delegates := slices.ContainsFunc(owned[c.key()], func(kind string) bool { return kind != "" && kind != "ReplicaSet" })
		switch {
		case dumped && c.UID != "" && c.kind != "CronJob", delegates:
		case c.template != nil && (c.replicas != nil || scalers[c.key()] != nil):
			counted = append(counted, workloadOf(c))
		case len(owned[c.key()]) == 0:
			b.leaveOut(model.WorkNotCounted, c.key(), c.uncounted())
		}
	}
	return counted
}

func (c *custom) withBorrowedTemplate(in *Input) *custom {
	if c.borrows == "" {
		return c
	}
	for _, deployment := range each[*appsv1.Deployment](in) {
		if deployment.Namespace == c.Namespace && deployment.Name == c.borrows {
			c = new(*c)
			c.template = &deployment.Spec.Template
			c.selector = deployment.Spec.Selector
		}
	}
	return c
}

func kindOfWorkload(object metav1.Object) string {
	if w := workloadOf(object); w != nil {
		return w.kind
	}
	return ""
}

func (c *custom) uncounted() string {
	if c.kind == "CronJob" {
		return "its pods are not counted, as they run only now and then"
	}
	return "its pods are not counted, as Neap cannot tell what this " + c.kind + " runs; plan from a dump of a cluster that runs it"
}
