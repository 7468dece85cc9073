package migrate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// autoscaler is the conversion of one Cluster Autoscaler. Each flag is taken as it is carried over.
type autoscaler struct {
	notebook
	flags map[string][]string
	err   error
}

// ClusterAutoscaler adds one pool for all the groups of the Cluster Autoscaler that is run with
// these arguments. Its priority ConfigMap, if it has one, is among the documents.
func (r *Result) ClusterAutoscaler(args []string, documents []manifest.Document) error {
	a := autoscaler{notebook: notebook{r, "Cluster Autoscaler"}}
	a.flags = a.parseFlags(args)
	pool := newPool(market.DefaultPool)
	if slices.ContainsFunc(r.Pools, func(other *v1alpha1.NodePool) bool { return other.Name == pool.Name }) {
		pool.Name = "groups"
	}
	pool.Spec.Groups.Match = []string{".*"}
	a.growAnyGroup(&pool.Spec)
	a.wiring()
	a.choice(&pool.Spec, documents)
	a.removal(&pool.Spec.Disruption)
	a.totals()
	for _, name := range slices.Sorted(maps.Keys(a.flags)) {
		setting := "--" + name + "=" + strings.Join(a.flags[name], ",")
		if remedy, ok := decisive[name]; ok {
			a.refuse(setting, remedy)
		} else {
			a.drop(setting, cmp.Or(whyNot[name], noEquivalent))
		}
	}
	if a.err != nil {
		return fmt.Errorf("%s: %w", a.object, a.err)
	}
	return a.addPool(pool)
}

const (
	alwaysOn      = "Neap always does this"
	logging       = "see --log-level and --log-format"
	byPrice       = "Neap removes a node when the saving repays the moves; a group's own threshold tag is honoured"
	noGlobalDelay = "no timer holds up the whole cluster; each node waits out disruption.consolidateAfter"
)

// whyNot explains the flags that are often set and not carried over.
var whyNot = map[string]string{
	"balance-similar-node-groups": "Neap always balances equal groups across zones",
	"balancing-label":             "Neap tells similar groups by their size and price",
	"balancing-ignore-label":      "Neap tells similar groups by their size and price",
	"leader-elect":                alwaysOn, "cordon-node-before-terminating": alwaysOn, "enforce-node-group-min-size": alwaysOn,
	"v": logging, "logtostderr": logging, "stderrthreshold": logging, "alsologtostderr": logging, "logging-format": logging,
	"scale-down-gpu-utilization-threshold": byPrice, "ignore-daemonsets-utilization": byPrice, "ignore-mirror-pods-utilization": byPrice,
	"scale-down-delay-after-add": noGlobalDelay, "scale-down-delay-after-delete": noGlobalDelay, "scale-down-delay-after-failure": noGlobalDelay,
	"write-status-configmap":                 "the status is in each NodePool's conditions",
	"max-graceful-termination-sec":           "each pod gets its own grace period, within disruption.drain.deadline",
	"new-pod-scale-up-delay":                 "annotate pods with cluster-autoscaler.kubernetes.io/pod-scale-up-delay, or set --timer batch-idle",
	"skip-nodes-with-custom-controller-pods": "Neap evicts a pod that has any controller; annotate those that must stay",
}

// decisive has the remedies for the flags that are not carried over, and without which other machines would be bought.
var decisive = map[string]string{
	"gpu-total":             "Neap caps GPUs by resource, not by type: add --max-resources nvidia.com/gpu=N to neap run",
	"scheduler-config-file": "Neap plans by the default scheduler's filters; check that the profile has no others",
	"startup-taint-prefix":  "list each taint that has the prefix in spec.startupTaints",
	"status-taint":          "give the taint a key under status-taint.cluster-autoscaler.kubernetes.io/, or Neap takes it for one that new nodes have too",
}

// choosing are the flags that say which groups there are, and which of them grows.
var choosing = []string{"nodes", "node-group-auto-discovery", "expander"}

func (a *autoscaler) parseFlags(args []string) map[string][]string {
	flags := map[string][]string{}
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			if len(flags) > 0 {
				a.drop(args[i], "it is not a flag")
			}
			continue
		}
		name, value, words := firstFlag(args[i:])
		i += words - 1
		name = strings.ReplaceAll(name, "_", "-")
		const unexpanded = "the variable's value is not in the input; fill it in"
		switch {
		case !strings.Contains(value, "$"):
		case slices.Contains(choosing, name):
			a.refuse("--"+name+"="+value, unexpanded)
		default:
			a.drop("--"+name+"="+value, unexpanded)
		}
		flags[name] = append(flags[name], strings.Trim(value, `"'`))
	}
	return flags
}

func (a *autoscaler) takeAll(name string) []string {
	values := a.flags[name]
	delete(a.flags, name)
	return values
}

// take returns a flag's last value, or else the fallback.
func (a *autoscaler) take(name, fallback string) string {
	values := append([]string{fallback}, a.takeAll(name)...)
	return values[len(values)-1]
}

func takeAs[T any](a *autoscaler, name, fallback string, parse func(string) (T, error)) T {
	text := a.take(name, fallback)
	value, err := parse(text)
	if err != nil {
		a.err = errors.Join(a.err, fmt.Errorf("--%s: %q is not a value like %s", name, text, fallback))
	}
	return value
}

// pass carries a flag over under another name, if it is set.
func (a *autoscaler) pass(name, as string) {
	for _, value := range a.takeAll(name) {
		a.flag(as, value)
	}
}

func (a *autoscaler) wiring() {
	switch provider := a.take("cloud-provider", "gce"); provider {
	case "aws":
		a.flag("cloud", provider)
		a.pass("nodes", "aws-group")
		a.pass(fromEnv("AWS_REGION"), "aws-region")
		a.discovery("asg:tag=", "aws-discovery-tags")
	case "gce":
		a.google()
	case "azure":
		a.azure()
	case "clusterapi":
		a.flag("cloud", provider)
		a.managementCluster()
		a.discovery("clusterapi:", "clusterapi-discovery")
	case "externalgrpc":
		a.flag("cloud", provider)
		a.pass("cloud-config", "externalgrpc-config")
	default:
		a.flag("cloud", "externalgrpc")
		a.drop("--cloud-provider="+provider, "Neap has no such provider; serve it through Cluster Autoscaler's gRPC wrapper, and add --externalgrpc-config")
	}
	for _, variable := range variables {
		a.takeAll(fromEnv(variable))
	}
	a.pass("cluster-name", "cluster-name")
	a.pass("kubeconfig", "kubeconfig")
	a.pass("namespace", "namespace")
	a.pass("address", "listen")
	a.pass("expendable-pods-priority-cutoff", "expendable-below")
	a.pass("ok-total-unready-count", "max-unready-nodes")
	a.pass("scale-down-unready-time", "unready-time")
	if a.flags["max-total-unready-percentage"] != nil {
		percent := takeAs(a, "max-total-unready-percentage", "45", parseFloat)
		a.flag("max-unready-percent", strconv.Itoa(int(percent)))
	}
	for _, timer := range [][2]string{
		{"scan-interval", "scan"}, {"max-node-provision-time", "join"},
		{"initial-node-group-backoff-duration", "backoff"}, {"max-node-group-backoff-duration", "backoff-max"},
	} {
		if a.flags[timer[0]] != nil {
			a.flag("timer", timer[1]+"="+takeAs(a, timer[0], "10m", time.ParseDuration).String())
		}
	}
}

// managementCluster follows Cluster Autoscaler, for which an empty --cloud-config means the scaled cluster or, if it is authoritative, its own.
func (a *autoscaler) managementCluster() {
	kubeconfig := a.take("cloud-config", "")
	if takeAs(a, "clusterapi-cloud-config-authoritative", "false", strconv.ParseBool) {
		kubeconfig = cmp.Or(kubeconfig, InCluster)
	}
	if kubeconfig != "" {
		a.flag("clusterapi-kubeconfig", kubeconfig)
	}
}

// InCluster stands, in place of a kubeconfig, for the cluster in which Neap's own pod runs.
const InCluster = "in-cluster"

func parseFloat(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

func (a *autoscaler) discovery(prefix, as string) {
	const name = "node-group-auto-discovery"
	for i, value := range a.takeAll(name) {
		spec, ok := strings.CutPrefix(value, prefix)
		if !ok || i > 0 && as == "clusterapi-discovery" {
			a.refuse("--"+name+"="+value, "Neap cannot discover groups in this way, and would leave them unscaled; change --"+as+" to find them")
			continue
		}
		a.flag(as, spec)
		// Neap needs a cluster's name, which Cluster Autoscaler's users mostly give only here.
		if found := clusterTag.FindAllStringSubmatch(spec, -1); a.flags["cluster-name"] == nil {
			if i := slices.IndexFunc(found, func(m []string) bool { return m[1] != "enabled" }); i >= 0 {
				a.flags["cluster-name"] = found[i][1:]
			}
		}
	}
}

var clusterTag = regexp.MustCompile(`(?:k8s\.io/cluster-autoscaler/|kubernetes\.io/cluster/|clusterName=)([-\w.]+)`)

// choice carries over how a group is chosen, and what its new nodes are like.
func (a *autoscaler) choice(spec *v1alpha1.NodePoolSpec, documents []manifest.Document) {
	expanders := a.take("expander", "")
	i := slices.IndexFunc(documents, func(doc manifest.Document) bool { return doc.Kind == "ConfigMap" })
	switch byPriority := slices.Contains(strings.Split(expanders, ","), "priority"); {
	case byPriority && i >= 0:
		var err error
		spec.Groups.Priorities, err = priorities(documents[i].JSON)
		if err != nil {
			a.err = errors.Join(a.err, fmt.Errorf("%s: ConfigMap %s: data.priorities: %w", documents[i].File, documents[i].Name, err))
		}
		if slices.Contains(a.RunFlags, "--cloud=gce") {
			a.googlePriorities(spec.Groups.Priorities)
		}
	case byPriority:
		a.refuse("--expander=priority", "its ConfigMap, cluster-autoscaler-priority-expander, was not among the files; import that too, or write spec.groups.priorities")
	case i >= 0:
		a.drop("ConfigMap "+documents[i].Name, "it is not in force, as --expander does not name priority")
	}
	if slices.Contains(strings.Split(expanders, ","), "grpc") {
		a.refuse("--expander=grpc", "Neap asks no server which group to grow; write its rules as spec.groups.priorities")
	}
	a.change("--expander="+cmp.Or(expanders, "least-waste (random before 1.33)"),
		"among groups of equal priority Neap buys the cheapest or, with no prices, the least wasteful")
	for _, key := range slices.Concat(a.takeAll("startup-taint"), a.takeAll("ignore-taint")) {
		// Cluster Autoscaler goes by the key alone.
		spec.StartupTaints = append(spec.StartupTaints,
			v1alpha1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}, v1alpha1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute})
	}
}

func priorities(configMap []byte) ([]v1alpha1.GroupPriority, error) {
	var doc corev1.ConfigMap
	if err := json.Unmarshal(configMap, &doc); err != nil {
		return nil, err
	}
	var patterns map[int32][]string
	if err := yaml.UnmarshalStrict([]byte(doc.Data["priorities"]), &patterns); err != nil || len(patterns) == 0 {
		return nil, cmp.Or(err, errors.New("is empty"))
	}
	levels := slices.Sorted(maps.Keys(patterns))
	var out []v1alpha1.GroupPriority
	for _, level := range slices.Backward(levels) {
		// A group that matches nothing has priority 0 in Neap, and must still come last.
		rule := v1alpha1.GroupPriority{Priority: level + max(0, 1-levels[0])}
		for _, pattern := range patterns[level] {
			// Cluster Autoscaler looks for a pattern anywhere in a name, and Neap matches the whole.
			rule.Match = append(rule.Match, ".*(?:"+pattern+").*")
		}
		out = append(out, rule)
	}
	return out, nil
}

// removal writes out Cluster Autoscaler's defaults too, wherever Neap's differ.
func (a *autoscaler) removal(to *v1alpha1.Disruption) {
	to.Paused = !takeAs(a, "scale-down-enabled", "true", strconv.ParseBool)
	to.ConsolidateAfter = duration(takeAs(a, "scale-down-unneeded-time", "10m", time.ParseDuration))
	to.Protect = v1alpha1.Protect{
		LocalStorage: new(takeAs(a, "skip-nodes-with-local-storage", "true", strconv.ParseBool)),
		SystemPods:   new(takeAs(a, "skip-nodes-with-system-pods", "true", strconv.ParseBool)),
	}
	// A threshold of 0 is the usual way to say that only empty nodes may go.
	if threshold := takeAs(a, "scale-down-utilization-threshold", "0.5", parseFloat); threshold == 0 {
		to.Consolidation = string(model.WhenEmpty)
	} else {
		a.drop(fmt.Sprint("--scale-down-utilization-threshold=", threshold), byPrice)
	}
	to.Budgets = []v1alpha1.Budget{
		{Nodes: new(intstr.FromInt(takeAs(a, "max-scale-down-parallelism", a.take("max-empty-bulk-delete", "10"), strconv.Atoi)))},
		{Nodes: new(intstr.FromInt(takeAs(a, "max-drain-parallelism", "1", strconv.Atoi))), Reasons: []string{string(model.Underutilized)}},
	}
	if a.flags["skip-nodes-with-custom-controller-pods"] == nil {
		a.change("--skip-nodes-with-custom-controller-pods=true", whyNot["skip-nodes-with-custom-controller-pods"])
	}
}

func (a *autoscaler) totals() {
	if nodes := takeAs(a, "max-nodes-total", "0", strconv.Atoi); nodes > 0 {
		a.flag("max-nodes", strconv.Itoa(nodes))
	}
	for _, total := range []struct{ flag, resource, unit string }{{"cores-total", "cpu", ""}, {"memory-total", "memory", "Gi"}} {
		if a.flags[total.flag] == nil {
			continue
		}
		bounds := takeAs(a, total.flag, "0:1000", func(text string) (b [2]uint, err error) {
			_, err = fmt.Sscanf(text+"\n", "%d:%d\n", &b[0], &b[1])
			return b, err
		})
		for i, flag := range []string{"min-resources", "max-resources"} {
			if bounds[i] > 0 {
				a.flag(flag, fmt.Sprintf("%s=%d%s", total.resource, bounds[i], total.unit))
			}
		}
		a.change("--"+total.flag, "counts what nodes have allocatable, not their capacity")
	}
}
